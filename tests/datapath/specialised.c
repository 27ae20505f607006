// Random programs give the same results in the kernel whether or not they have been specialised.
#include <bpf/bpf.h>

#include "../support/random.h"
#include "datapath/load/constants.h"
#include "datapath/load/dead_code.h"
#include "fixture.h"

enum { PROGRAMS = 1500, STATEMENTS = 16, WORDS = 16, LOOP_TURNS = 3 };
// The registers below these hold numbers.
enum { TURNS = BPF_REG_7, VARIABLES, CONSTANTS };

struct draft {
	VECTOR(struct bpf_insn) insns;
	int constants_map;
	int variables_map;
};

// Mostly those at which a width or a sign makes a difference.
static uint64_t random_number(void)
{
	static const uint64_t edges[] = { 0, 1, 32, 64, 1ULL << 31, 1ULL << 32, 1ULL << 63 };

	return random_one_in(5) ? random_next() : RANDOM_ITEM(edges) - random_one_in(3);
}

static uint8_t random_register(void)
{
	return (uint8_t)random_below(TURNS);
}

static void add(struct draft *draft, int code, uint8_t to, uint8_t from, int offset, int32_t number)
{
	struct bpf_insn *insn = vector_append(&draft->insns);

	*insn = (struct bpf_insn){ (uint8_t)code, .off = (int16_t)offset, .imm = number };
	insn->dst_reg = to & 0xfU;
	insn->src_reg = from & 0xfU;
}

static void add_wide(struct draft *draft, uint8_t to, uint8_t kind, uint64_t number)
{
	add(draft, BPF_LD | BPF_IMM | BPF_DW, to, kind, 0, (int32_t)number);
	add(draft, 0, 0, 0, 0, (int32_t)(number >> 32));
}

static int random_offset(void)
{
	return (int)(random_below(WORDS) * sizeof(uint64_t));
}

static void add_load(struct draft *draft, uint8_t to)
{
	static const int sizes[] = { BPF_B, BPF_H, BPF_W, BPF_DW };

	if (random_one_in(5))
		add_wide(draft, to, 0, random_number());
	else
		add(draft, BPF_LDX | BPF_MEM | RANDOM_ITEM(sizes), to,
		    random_one_in(3) ? VARIABLES : CONSTANTS, random_offset(), 0);
}

static void add_with_operand(struct draft *draft, int code, int offset, int32_t number)
{
	if (random_one_in(2))
		add(draft, code | BPF_X, random_register(), random_register(), offset, 0);
	else
		add(draft, code | BPF_K, random_register(), 0, offset, number);
}

static void add_arithmetic(struct draft *draft)
{
	static const int operations[] = { BPF_MOV, BPF_MOV, BPF_AND, BPF_AND, BPF_ADD,
					  BPF_SUB, BPF_MUL, BPF_OR,  BPF_XOR, BPF_DIV,
					  BPF_MOD, BPF_LSH, BPF_RSH, BPF_ARSH };
	size_t choice = random_below(ARRAY_LENGTH(operations));
	bool takes_any_number = choice <= 8;

	if (random_one_in(20))
		add(draft, BPF_ALU | BPF_END | BPF_TO_BE, random_register(), 0, 0, 32);
	else
		add_with_operand(draft,
				 operations[choice] | (random_one_in(2) ? BPF_ALU : BPF_ALU64), 0,
				 takes_any_number ? (int32_t)random_number()
						  : (int32_t)random_between(1, 31));
}

static void add_store(struct draft *draft)
{
	static const int atomics[] = { BPF_ADD, BPF_ADD | BPF_FETCH, BPF_XCHG, BPF_CMPXCHG };
	bool is_atomic = random_one_in(2);

	add(draft, BPF_STX | BPF_DW | (is_atomic ? BPF_ATOMIC : BPF_MEM), VARIABLES,
	    random_register(), random_offset(), is_atomic ? RANDOM_ITEM(atomics) : 0);
}

static void add_simple_statement(struct draft *draft)
{
	if (random_one_in(6))
		add_store(draft);
	else if (random_one_in(3))
		add_load(draft, random_register());
	else
		add_arithmetic(draft);
}

// To the next instruction that is added.
static void land(struct draft *draft, size_t jump)
{
	draft->insns.items[jump].off = (int16_t)(draft->insns.count - jump - 1);
}

static void add_choice(struct draft *draft)
{
	static const int tests[] = { BPF_JEQ, BPF_JNE,	BPF_JGT,  BPF_JGE, BPF_JLT,
				     BPF_JLE, BPF_JSET, BPF_JSGT, BPF_JSLE };
	size_t jump = draft->insns.count;

	add_with_operand(draft, RANDOM_ITEM(tests) | (random_one_in(2) ? BPF_JMP : BPF_JMP32), 0,
			 (int32_t)random_number());
	add_simple_statement(draft);
	if (random_one_in(2)) {
		add(draft, INSN_GOTO, 0, 0, 0, 0);
		land(draft, jump);
		jump = draft->insns.count - 1;
		add_simple_statement(draft);
	}
	land(draft, jump);
}

static void add_loop(struct draft *draft)
{
	add(draft, BPF_ALU64 | BPF_MOV | BPF_K, TURNS, 0, 0, 0);

	size_t start = draft->insns.count;

	add_simple_statement(draft);
	add_simple_statement(draft);
	add(draft, BPF_ALU64 | BPF_ADD, TURNS, 0, 0, 1);
	add(draft, BPF_JMP | BPF_JLT | BPF_K, TURNS, 0, (int)start - (int)draft->insns.count - 1,
	    LOOP_TURNS);
}

// The registers below `first` are set already.
static void add_function(struct draft *draft, uint8_t first, bool calls)
{
	size_t call = 0;

	add_wide(draft, CONSTANTS, BPF_PSEUDO_MAP_VALUE, (uint32_t)draft->constants_map);
	add_wide(draft, VARIABLES, BPF_PSEUDO_MAP_VALUE, (uint32_t)draft->variables_map);
	add_load(draft, BPF_REG_0);
	for (int i = first; i < TURNS; i++)
		add_load(draft, (uint8_t)i);
	for (int i = 0; i < STATEMENTS; i++) {
		if (random_one_in(4))
			add_choice(draft);
		else if (random_one_in(12))
			add_loop(draft);
		else
			add_simple_statement(draft);
	}
	if (calls) {
		add(draft, BPF_JMP | BPF_JEQ | BPF_K, random_register(), 0, 1, 0);
		call = draft->insns.count;
		add(draft, INSN_CALL, 0, BPF_PSEUDO_CALL, 0, 0);
	}
	add(draft, BPF_STX | BPF_MEM | BPF_DW, VARIABLES, BPF_REG_0, random_offset(), 0);
	add(draft, BPF_STX | BPF_MEM | BPF_DW, VARIABLES, BPF_REG_6, random_offset(), 0);
	add(draft, INSN_EXIT, 0, 0, 0, 0);
	if (calls)
		draft->insns.items[call].imm = (int32_t)(draft->insns.count - call - 1);
}

struct words {
	uint64_t of[WORDS];
};

static struct words random_words(void)
{
	struct words words;

	for (size_t i = 0; i < WORDS; i++)
		words.of[i] = random_number();
	return words;
}

static int map_of(struct words words, uint32_t flags)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | flags);
	int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "words", sizeof(uint32_t), sizeof(words), 1,
				 &options);

	cr_assert(map > 0 && !bpf_map_update_elem(map, &(uint32_t){ 0 }, &words, BPF_ANY));
	return map;
}

// Returns what the program leaves in the variables.
static struct words run(const struct draft *draft, const struct bpf_insn *insns, size_t count,
			struct words variables)
{
	AUTO_CLOSE int program = bpf_prog_load(BPF_PROG_TYPE_XDP, "random", "", insns, count, NULL);
	struct frame frame = frame_ethernet();
	LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = frame.data,
		    .data_size_in = ETHER_MIN_LEN);

	cr_assert(program >= 0, "the kernel refuses it: %s", strerror(-program));
	cr_assert(
		!bpf_map_update_elem(draft->variables_map, &(uint32_t){ 0 }, &variables, BPF_ANY));
	cr_assert(!bpf_prog_test_run_opts(program, &options));
	cr_assert(!bpf_map_lookup_elem(draft->variables_map, &(uint32_t){ 0 }, &variables));
	return variables;
}

Test(specialised, programs_do_the_same_in_fewer_instructions)
{
	size_t drafted = 0, kept = 0;

	require_kernel();
	for (int i = 0; i < PROGRAMS; i++) {
		struct words variables = random_words();
		AUTO_CLOSE int constants_map = map_of(random_words(), BPF_F_RDONLY_PROG);
		AUTO_CLOSE int variables_map = map_of(variables, 0);
		struct draft draft = { .constants_map = constants_map,
				       .variables_map = variables_map };

		add_function(&draft, BPF_REG_1, true);
		add_function(&draft, BPF_REG_6, false);

		CLEANUP(code_free)
		struct code code = code_decode(draft.insns.items, draft.insns.count);

		cr_assert(!constants_fold(&code));
		dead_code_remove(&code);

		AUTO_FREE struct bpf_insn *insns = code_encode(&code);
		size_t count = code.items[code.count].place;
		struct words expected =
			run(&draft, draft.insns.items, draft.insns.count, variables);
		struct words found = run(&draft, insns, count, variables);

		cr_assert(memcmp(&found, &expected, sizeof(found)) == 0, "program %d differs", i);
		drafted += draft.insns.count;
		kept += count;
		free(draft.insns.items);
	}
	expect_between(kept, PROGRAMS, drafted * 3 / 4);
}
