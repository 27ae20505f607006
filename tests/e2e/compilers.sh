# shellcheck shell=bash disable=SC2154
# Which clang the build takes, and when a warning stops it.

# Leaves in bin/ only what the build needs before it compiles.
hide_compilers() {
	local name
	mkdir bin
	for name in make grep sort find mkdir nproc uname date; do
		ln -s "$(command -v "$name")" bin
	done
	ln -s /bin/true bin/llvm-strip
}

# fake_clang NAME VERSION
fake_clang() {
	install /dev/stdin "bin/$1" <<-END
		#!/bin/bash
		case \$1 in
		-E) echo $2 ;;
		-print-prog-name=*) echo "\${1#*=}" ;;
		esac
	END
}

# plan_build [VARIABLE=VALUE...]: the commands that would compile the programs and a C file.
plan_build() {
	env -i PATH="$PWD/bin" make --silent --dry-run -C "$ROOT" BUILD="$PWD/build" "$@" \
		"$PWD"/build/objects/{bpf/weir.bpf.o,user/base/text.o}
}

test_the_tested_clang_comes_first_and_then_the_newest() {
	hide_compilers
	fake_clang clang-14 14
	fake_clang clang 20
	prints $'*\nclang -std*\nllvm-strip -g *' plan_build
	fake_clang clang-21 21
	fake_clang clang-22 22
	prints $'*\nclang-22 -std*' plan_build
	fake_clang clang-19 19
	prints $'*\nclang-19 -std*' plan_build
	prints $'*\nclang-21 -std*' plan_build BPF_CLANG=clang-21
}

test_a_clang_that_will_not_do_is_named() {
	hide_compilers
	exits 2 plan_build
	expect_match "$err" 'find-clang: weir needs clang ?? or later. Install one*'
	fake_clang clang 14
	exits 2 plan_build
	expect_match "$err" 'find-clang: clang is clang 14, which is too old. weir needs clang ??*'
	fake_clang clang-19 19
	exits 2 plan_build BPF_CLANG=clang
	expect_match "$err" '*too old*'
	exits 2 plan_build BPF_CLANG=gcc
	expect_match "$err" '*gcc is not a clang*'
	rm bin/llvm-strip
	exits 2 plan_build
	expect_match "$err" '*clang-19 has no llvm-strip*'
}

test_warnings_stop_only_a_build_that_asks() {
	hide_compilers
	fake_clang clang-19 19
	prints '*-Wall*' plan_build
	[[ $out != *-Werror* ]] || fail "a user's build has -Werror: $out"
	prints $'*\nclang-19 *-Werror*\ncc *-Werror*' plan_build WERROR=1
}
