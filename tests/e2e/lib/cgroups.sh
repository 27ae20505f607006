# shellcheck shell=bash disable=SC2034
# Cgroups of a test's own, which go when it ends.

remove_slice() {
	find "/sys/fs/cgroup/$SLICE" -depth -type d -exec rmdir {} + 2>/dev/null || true
}

# Sets SLICE to a cgroup of this test's own, which does not exist yet.
choose_slice() {
	mount -t cgroup2 cgroup2 /sys/fs/cgroup 2>/dev/null || skip "cgroup2 cannot be mounted"
	SLICE=weir-test-$(</proc/sys/kernel/random/uuid)
	# shellcheck disable=SC2016
	IN_CGROUP=(bash -c 'echo 0 >"/sys/fs/cgroup/$0/cgroup.procs" && exec "$@"')
	trap remove_slice EXIT
}
