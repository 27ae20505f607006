# shellcheck shell=bash disable=SC2154
# The package that `make deb` has built, installed by dpkg. `make test-install` runs these.

# shellcheck source=../lib/installed.sh
. "$ROOT/tests/e2e/lib/installed.sh"

copy_package() {
	local version
	version=$(weir --version)
	cp "$ROOT/build/weir_${version#weir }_$(dpkg --print-architecture).deb" weir.deb
}

install_package() {
	copy_package
	make_scratch_machine
	hide_checkout
	succeeds dpkg --install weir.deb
}

# The same files, as a later version.
upgrade() {
	dpkg-deb --raw-extract weir.deb later
	sed -i 's/^Version: .*/&+1/' later/DEBIAN/control
	succeeds dpkg-deb -Znone --build later later.deb
	succeeds dpkg --install later.deb
}

test_lintian_finds_no_fault() {
	copy_package
	make_scratch_machine
	succeeds lintian --allow-root --fail-on error,warning weir.deb
}

test_it_installs_idle_and_does_the_main_job() {
	install_package
	exits 3 systemctl is-active weir
	exits 3 systemctl is-active weir-agent
	prints '' find /etc/systemd -name 'weir*'
	expect_files_under /usr
	do_the_main_job
}

test_an_upgrade_leaves_no_gap() {
	local program agent
	install_package
	start_units_under_flood
	program=$(xdp_program_id) agent=$(agent_process)
	upgrade
	expect_match "$(xdp_program_id)" "!($program)"
	expect_match "$(agent_process)" "!($agent)"
	expect_status agent.running=true
	expect_there_was_no_gap
}

test_an_upgrade_over_wrong_rules_keeps_the_old_ones() {
	install_package
	start_units_under_flood
	write_rules <<<'servics: {}'
	upgrade
	expect_match "$err" '*the old rules still run*'
	expect_there_was_no_gap
}

test_an_upgrade_does_not_end_a_trial() {
	install_package
	start_units_under_flood
	up --confirm-within 1h <<<"$(dns_rules 5)"$'\n  web: {match: tcp/80}'
	upgrade
	expect_match "$err" '*rules are on trial*'
	expect_status 'confirm_within_s>0' agent.running=true
	succeeds weir rollback
	prints '!(*web*)' weir show
	expect_there_was_no_gap
}

test_an_upgrade_leaves_alone_what_was_loaded_by_hand() {
	local program
	install_package
	write_rules <<<"$(dns_rules 5)"
	succeeds weir up server0 --total '5 packets/h'
	program=$(xdp_program_id)
	upgrade
	prints "$program" xdp_program_id
	exits 3 systemctl is-active weir-agent
}

variants test_removal_detaches units hand
test_removal_detaches() {
	install_package
	write_rules <<<"$(dns_rules 5)"
	case $1 in
	units) succeeds systemctl start weir ;;
	hand) succeeds weir up ;;
	esac
	succeeds weir ban "$OTHER" --for 1h
	succeeds dpkg --remove weir
	expect_nothing_left server0
	exits 3 systemctl is-active weir-agent
	prints "*$OTHER*" cat /var/lib/weir/bans
	succeeds dpkg --purge weir
	test -e "$RULES" -a ! -e /etc/default/weir -a ! -e /var/lib/weir -a ! -e /usr/sbin/weir
}

test_it_stays_while_it_cannot_detach() {
	install_package
	up <<<"$(dns_rules 5)"
	exits 1 on_client dpkg --remove weir
	expect_match "$err" '*still attached, so the package stays*'
	expect_status interfaces.0.attached=true
}
