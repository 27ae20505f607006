# shellcheck shell=bash disable=SC2154
# Installing weir for real, into layers that end with the test.

# From here on /etc, /usr and /var may be written, and systemd seems to run, but no weir is installed.
make_scratch_machine() {
	local dir lower
	mkdir -p /run/bin /run/systemd/system
	for dir in etc usr var; do
		lower=/$dir
		[[ $dir != etc ]] || lower=/run/etc
		mkdir -p /run/layers/$dir/{upper,work}
		mount -t overlay overlay "/$dir" -o \
			"lowerdir=$lower,upperdir=/run/layers/$dir/upper,workdir=/run/layers/$dir/work"
	done
	[[ $(realpath /lib) == /usr/lib ]] || skip "/lib is not in /usr, so it has no layer"
	cp "$ROOT/tests/e2e/lib/systemctl" "$TOOLS"/{traffic,json-words} /run/bin
	PATH=/run/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin
	rm -rf /etc/{weir,default/weir,resolv.conf} /var/lib/weir /usr/sbin/{weir,policy-rc.d} \
		/usr/local/sbin/weir {/usr/local,}/lib/systemd/system/weir*.service
	unset MAKEFLAGS MAKELEVEL DESTDIR PREFIX
}

hide_checkout() {
	mount -t tmpfs nothing "$ROOT"
}

# What a new user does first, with the command of the README.
do_the_main_job() {
	expect_nothing_left server0
	serve 5353
	succeeds weir up server0 --match udp/5353 --per-source '100 packets/h'
	send 5353 1000
	send 5353 10 --from "$OTHER"
	expect_counts main 110 900
	expect_served 5353 datagrams=110
	prints '*per-source*900*' weir status
	succeeds weir down
	expect_nothing_left server0
}

# expect_files_under PREFIX
expect_files_under() {
	prints "$1/sbin/weir" command -v weir
	prints '*weir up*' man 8 weir
	prints '*interfaces*' man 5 weir.yaml
	test -s "$1/share/bash-completion/completions/weir"
	succeeds weir check "$1/share/doc/weir/examples/dns.yaml"
	succeeds systemd-analyze verify weir.service weir-agent.service
	expect_match "$out$err" ''
}

agent_process() {
	cat /run/systemd/weir-agent.service.active
}

xdp_program_id() {
	bpftool prog show pinned /sys/fs/bpf/weir/current/weir_xdp | grep -oP '^\d+'
}

# Leaves a flood running of which five packets have passed, and a ban.
start_units_under_flood() {
	mkdir -p /etc/weir
	write_rules <<<"$(dns_rules 5)"
	serve 53
	succeeds systemctl start weir
	succeeds weir ban "$OTHER"
	start_flood 53
	expect_status 'services.dns.refused>0' agent.running=true
}

# With one packet an hour, a gap or a forgotten debt would each have let a sixth packet in.
expect_there_was_no_gap() {
	stop flood
	expect_counts dns 5 $((got[sent] - 5))
	expect_served 53 datagrams=5
	prints "*$OTHER*" weir bans
}
