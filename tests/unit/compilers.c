// Which clang the build takes, and when a warning stops it.
#include "../support/scratch.h"
#include "../support/shell.h"

#define FAKE_CLANG(name, version) "sed s/VERSION/" #version "/ fake | install /dev/stdin bin/" name
// Prints the commands that would compile the programs and a C file.
#define PLAN_BUILD \
	"env -i PATH=$PWD/bin make --silent --dry-run -C \"$ROOT\" BUILD=$PWD/build " \
	"$PWD/build/objects/{bpf/weir.bpf.o,user/base/text.o} "

// Leaves in bin/ only what the build needs before it compiles.
static void hide_compilers(void)
{
	scratch_enter();
	scratch_write("fake", "#!/bin/bash\n"
			      "case $1 in\n"
			      "-E) echo VERSION ;;\n"
			      "-print-prog-name=*) echo \"${1#*=}\" ;;\n"
			      "esac\n");
	expect_shell("mkdir bin\n"
		     "ln -s $(type -P make grep sort find mkdir nproc uname date) bin\n"
		     "ln -s /bin/true bin/llvm-strip");
}

TestSuite(compilers, .init = hide_compilers, .fini = scratch_remove);

Test(compilers, the_tested_clang_comes_first_and_then_the_newest)
{
	static const struct shell_case cases[] = {
		{ .line = FAKE_CLANG("clang-14", 14) },
		{ .line = FAKE_CLANG("clang", 20) },
		{ PLAN_BUILD, .out = "*\nclang -std*\nllvm-strip -g *" },
		{ .line = FAKE_CLANG("clang-21", 21) },
		{ .line = FAKE_CLANG("clang-22", 22) },
		{ PLAN_BUILD, .out = "*\nclang-22 -std*" },
		{ .line = FAKE_CLANG("clang-19", 19) },
		{ PLAN_BUILD, .out = "*\nclang-19 -std*" },
		{ PLAN_BUILD "BPF_CLANG=clang-21", .out = "*\nclang-21 -std*" },
	};

	expect_shell_cases(cases);
}

// The last line of each error is make's.
Test(compilers, a_clang_that_will_not_do_is_named)
{
	static const struct shell_case cases[] = {
		{ PLAN_BUILD, 2,
		  .err = "find-clang: weir needs clang ?? or later. Install one*\n*" },
		{ .line = FAKE_CLANG("clang", 14) },
		{ PLAN_BUILD, 2,
		  .err = "find-clang: clang is clang 14, which is too old. weir needs clang "
			 "??*\n*" },
		{ .line = FAKE_CLANG("clang-19", 19) },
		{ PLAN_BUILD "BPF_CLANG=clang", 2, .err = "*too old*\n*" },
		{ PLAN_BUILD "BPF_CLANG=gcc", 2, .err = "*gcc is not a clang*\n*" },
		{ .line = "rm bin/llvm-strip" },
		{ PLAN_BUILD, 2, .err = "*clang-19 has no llvm-strip*\n*" },
	};

	expect_shell_cases(cases);
}

Test(compilers, warnings_stop_only_a_build_that_asks)
{
	expect_shell(FAKE_CLANG("clang-19", 19));

	AUTO_FREE char *plain = shell_output(PLAN_BUILD, .out = "*-Wall*");

	cr_expect(!strstr(plain, "-Werror"), "a user's build has -Werror: %s", plain);
	expect_shell(PLAN_BUILD "WERROR=1", .out = "*\nclang-19 *-Werror*\ncc *-Werror*");
}
