# shellcheck shell=bash disable=SC2154
# What weir needs of the machine, and the one line that it gives when that is missing.

# From a copy, since the checkout may lie where only its owner can read.
as_nobody() {
	[[ -e weir ]] || cp "$ROOT/build/weir" weir
	setpriv --reuid 65534 --regid 65534 --clear-groups ./weir "$@"
}

with_only() {
	setpriv --bounding-set "-all,$1" --inh-caps -all weir "${@:2}"
}

test_without_privileges() {
	write_rules <<<"$(dns_rules 5)"
	chmod a+r "$RULES"
	traffic frames --pcap one.pcap --from "$CLIENT" --to "$SERVER" >/dev/null
	prints 'The rules are valid*' as_nobody check
	fails 1 '*needs root*sudo' as_nobody up
	fails 1 '*root*' as_nobody replay - <one.pcap
	expect_nothing_left server0
	succeeds weir up
	fails 1 '*sudo' as_nobody status
	fails 1 '*sudo' as_nobody set dns.each burst 9
	fails 1 '*sudo' as_nobody down
	expect_status interfaces.0.attached=true
}

test_the_capabilities_that_it_names_are_enough() {
	write_rules <<<"limits: {all: {rate: 1000 pps}}"$'\n'"$(dns_rules 5)"
	fails 1 '*CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN*' with_only +bpf,+perfmon up
	fails 1 '*CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN*' with_only +bpf,+net_admin up
	succeeds with_only +bpf,+perfmon,+net_admin up
	succeeds with_only +bpf,+perfmon,+net_admin set dns.each burst 6
	send 53 10
	expect_counts dns 6 4
	succeeds with_only +bpf,+perfmon,+net_admin down
	expect_nothing_left server0
}

test_without_bpffs_it_gives_the_cure() {
	write_rules <<<"$(dns_rules 5)"
	umount /sys/fs/bpf
	fails 1 '*run ?mount -t bpf bpf /sys/fs/bpf?,*' weir up
	expect_nothing_left server0
	mount -t bpf bpf /sys/fs/bpf
	succeeds weir up
}

test_an_ordinary_folder_is_left_alone() {
	mkdir -p folder/current
	: >folder/current/precious
	write_rules <<<"$(dns_rules 5)"
	export WEIR_PIN_DIR=$PWD/folder
	fails 1 '*not on a BPF filesystem*' weir up
	prints 'weir was not running.' weir down
	test -e folder/current/precious
}

test_an_older_kernel_is_told_what_it_lacks() {
	write_rules <<<"$(dns_rules 5)"
	fails 1 'weir: kernel 5.15.0 lacks multi-buffer XDP*Linux 6.1 or later' played_by 5.15 weir up
	fails 1 'weir: kernel 5.4.0 lacks bpf_jiffies64*Linux 6.1 or later' played_by 5.4 weir up
	expect_nothing_left server0
}
