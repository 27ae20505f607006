// The checks of the layers and of the stack catch what they are there for.
#include "../support/scratch.h"
#include "../support/shell.h"
#include "../support/text_builder.h"
#include "base/text.h"

#define CHECK_STACK "\"$ROOT\"/scripts/check-stack program.o"

TestSuite(lint_scripts, .init = scratch_enter, .fini = scratch_remove);

Test(lint_scripts, name_breaches_of_the_layers)
{
	static const struct {
		const char *file, *added, *complaint;
	} cases[] = {
		{ "user/rules/units.c", "#include \"plan/plan.h\"",
		  "user/rules/units.c:*: rules may not include plan/*" },
		{ "user/cli/up.c", "#include <bpf/bpf.h>", "user/cli/up.c:*only user/datapath*" },
		{ "user/control/window.c", "#include <unistd.h>", "user/control/window.c:*pure*" },
		{ "user/rules/reader.c", "#include \"rules/rules.h\"",
		  "*in a circle*rules/reader*" },
		{ "user/extra/extra.c", "", "user/extra/: add it*" },
	};

	expect_shell("\"$ROOT\"/scripts/check-layers");
	for_each_case(breach, cases) {
		AUTO_FREE char *line =
			format_text("rm -rf tree; mkdir -p tree/\"$(dirname %s)\"\n"
				    "cp -r \"$ROOT\"/{CONTRIBUTING.md,bpf,include,user} tree\n"
				    "echo '%s' >>tree/%s\n"
				    "\"$ROOT\"/scripts/check-layers tree",
				    breach->file, breach->added, breach->file);

		expect_shell(line, 1, .err = breach->complaint);
	}
}

// One whose name starts with "own" is static.
struct function {
	const char *name;
	unsigned stack_bytes;
	const char *calls;
};

// Makes program.o, whose program calls the first function.
static void compile(const struct function *functions, size_t count)
{
	AUTO_TEXT source = { 0 };

	text_add(&source, "static long (*loop)(int, void *, void *, long) = (void *)181;\n"
			  "static long (*tail_call)(void *, void *, int) = (void *)12;\n");
	while (count--) {
		const struct function *function = &functions[count];

		text_add(&source,
			 "%s __attribute__((noinline)) int %s(void) { char room[%u];\n"
			 "asm volatile(\"\" :: \"r\"(room) : \"memory\"); return 1 + %s; }\n",
			 text_starts_with(function->name, "own") ? "static" : "", function->name,
			 function->stack_bytes, function->calls);
	}
	text_add(&source, "__attribute__((section(\"tc\"))) int entry(void) { return %s(); }\n",
		 functions->name);
	scratch_write("program.c", source.data);
	expect_shell("\"$(\"$ROOT\"/scripts/find-clang)\" -O2 -target bpf -mcpu=v3 -c program.c");
}

Test(lint_scripts, name_the_deepest_chain_and_the_largest)
{
	static const struct function functions[] = {
		{ "own_fork", 33, "wide() + own_deep()" },
		{ "wide", 200, "0" },
		{ "own_deep", 32, "loop(1, own_step, 0, 0)" },
		{ "own_step", 1, "0" },
	};

	compile(functions, ARRAY_LENGTH(functions));
	expect_shell(CHECK_STACK, .out = "*4 frames: entry > own_fork > own_deep > own_step\n"
					 "*320 bytes:  entry 32 > own_fork 64 > wide 224");
}

Test(lint_scripts, hold_a_chain_to_the_kernels_depth)
{
	static const struct function chain[] = {
		{ "a", 8, "b()" }, { "b", 8, "c()" }, { "c", 8, "d()" }, { "d", 8, "e()" },
		{ "e", 8, "f()" }, { "f", 8, "g()" }, { "g", 8, "h()" }, { "h", 8, "0" },
	};

	compile(chain + 1, ARRAY_LENGTH(chain) - 1);
	expect_shell(CHECK_STACK);
	compile(chain, ARRAY_LENGTH(chain));
	expect_shell(CHECK_STACK, 1, .err = "entry: 9 frames, and the most is 8*");
}

Test(lint_scripts, hold_a_stack_to_the_kernels_size)
{
	static const struct {
		struct function functions[2];
		const char *complaint;
	} cases[] = {
		{ { { "f", 448, "g()" }, { "g", 32, "0" } }, NULL },
		{ { { "f", 448, "g()" }, { "g", 33, "0" } },
		  "entry: 544 bytes of stack, and the most is 512*" },
		{ { { "f", 224, "g()" }, { "g", 8, "tail_call(0, 0, 0)" } },
		  "entry: 256 bytes of stack above a tail call*" },
	};

	for_each_case(program, cases) {
		compile(program->functions, ARRAY_LENGTH(program->functions));
		expect_shell(CHECK_STACK, program->complaint ? 1 : 0, .err = program->complaint);
	}
}
