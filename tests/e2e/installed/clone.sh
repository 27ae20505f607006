# shellcheck shell=bash disable=SC2154
# The last commit, cloned, built and installed as the README says. `make test-install` runs this.

# shellcheck source=../lib/installed.sh
. "$ROOT/tests/e2e/lib/installed.sh"

test_a_clone_installs_and_does_the_main_job() {
	local commands
	make_scratch_machine
	# The checkout may belong to whoever ran sudo.
	export GIT_CONFIG_GLOBAL=$PWD/gitconfig
	git config --global safe.directory '*'
	succeeds git clone "file://$ROOT" clone
	hide_checkout
	commands=$(grep -m 1 '^sudo .*make install' clone/README.md) ||
		fail "the README has no line that installs from source"
	# The package's tests try the optimised binary, which takes twice as long to compile.
	succeeds env -C clone CFLAGS=-O0 MAKEFLAGS="-j$(nproc)" bash -c "${commands//sudo /}"
	mv clone moved
	expect_files_under /usr/local
	do_the_main_job
}
