#include "datapath/load/constants.h"

#include <errno.h>
#include <string.h>

#include "datapath/maps/map_io.h"

// What is known of a register, on every path to some instruction.
struct value {
	enum { VALUE_AT_MOST, VALUE_EXACT, VALUE_CONSTANTS_ADDRESS } kind;
	uint64_t bits; // those that it may have, those that it has, or its offset in the constants
};

#define UNKNOWN ((struct value){ VALUE_AT_MOST, UINT64_MAX })

struct registers {
	struct value of[MAX_BPF_REG];
};

struct folding {
	struct code *code;
	int constants_map; // or 0, if the program reads none
	struct mapping constants;
	struct registers **at_targets; // by instruction; null unless some path jumps there
	VECTOR(uint32_t) unsettled;
};

static struct value exactly(uint64_t number)
{
	return (struct value){ VALUE_EXACT, number };
}

static struct value at_most(uint64_t bits)
{
	return (struct value){ bits ? VALUE_AT_MOST : VALUE_EXACT, bits };
}

static uint64_t possible_bits(struct value value)
{
	return value.kind == VALUE_CONSTANTS_ADDRESS ? UINT64_MAX : value.bits;
}

static uint64_t width_mask(const struct bpf_insn *insn)
{
	return BPF_CLASS(insn->code) == BPF_ALU || BPF_CLASS(insn->code) == BPF_JMP32 ? UINT32_MAX
										      : UINT64_MAX;
}

static struct value operand_of(const struct bpf_insn *insn, const struct registers *registers)
{
	return BPF_SRC(insn->code) == BPF_X ? registers->of[insn->src_reg]
					    : exactly((uint64_t)(int64_t)insn->imm);
}

static struct value calculate(const struct bpf_insn *insn, struct value left, struct value right)
{
	uint64_t mask = width_mask(insn), a = left.bits & mask, b = right.bits & mask;
	bool are_exact = left.kind == VALUE_EXACT && right.kind == VALUE_EXACT;
	bool is_short_shift = are_exact && b < (uint64_t)__builtin_popcountll(mask);

	// The signed forms of operations have an offset.
	if (insn->off)
		return UNKNOWN;
	switch (BPF_OP(insn->code)) {
	case BPF_MOV:
		if (right.kind == VALUE_CONSTANTS_ADDRESS)
			return mask == UINT64_MAX ? right : UNKNOWN;
		return (struct value){ right.kind, b };
	case BPF_AND:
		return are_exact ? exactly(a & b)
				 : at_most(possible_bits(left) & possible_bits(right) & mask);
	case BPF_ADD:
		if (left.kind == VALUE_AT_MOST || right.kind != VALUE_EXACT ||
		    (!are_exact && mask != UINT64_MAX))
			return UNKNOWN;
		return (struct value){ left.kind, (a + b) & mask };
	case BPF_DIV:
		return are_exact && b ? exactly(a / b) : UNKNOWN;
	case BPF_LSH:
		return is_short_shift ? exactly(a << b & mask) : UNKNOWN;
	case BPF_RSH:
		return is_short_shift ? exactly(a >> b) : UNKNOWN;
	default:
		return UNKNOWN;
	}
}

static struct value load(const struct folding *folding, const struct bpf_insn *insn,
			 struct value address)
{
	static const uint8_t sizes[] = { [BPF_B] = 1, [BPF_H] = 2, [BPF_W] = 4, [BPF_DW] = 8 };
	uint64_t offset = address.bits + (uint64_t)insn->off, number = 0;
	size_t bytes = sizes[BPF_SIZE(insn->code)];

	if (address.kind != VALUE_CONSTANTS_ADDRESS || BPF_MODE(insn->code) != BPF_MEM ||
	    offset > folding->constants.bytes || bytes > folding->constants.bytes - offset)
		return UNKNOWN;
	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes come first");
	memcpy(&number, (const char *)folding->constants.data + offset, bytes);
	return exactly(number);
}

// What an instruction leaves in each register that it writes.
static struct value result_of(const struct folding *folding, const struct instruction *instruction,
			      const struct registers *registers)
{
	const struct bpf_insn *insn = &instruction->insn;

	if (insn_is_arithmetic(insn))
		return calculate(insn, registers->of[insn->dst_reg], operand_of(insn, registers));
	if (BPF_CLASS(insn->code) == BPF_LDX)
		return load(folding, insn, registers->of[insn->src_reg]);
	if (!insn_is_wide(insn))
		return UNKNOWN;

	uint64_t high = (uint32_t)instruction[1].insn.imm;

	if (insn->src_reg == BPF_PSEUDO_MAP_VALUE && insn->imm == folding->constants_map)
		return (struct value){ VALUE_CONSTANTS_ADDRESS, high };
	return insn->src_reg ? UNKNOWN : exactly(high << 32 | (uint32_t)insn->imm);
}

static void write_result(struct registers *registers, const struct bpf_insn *insn,
			 struct value result)
{
	for (uint32_t written = insn_writes(insn); written; written &= written - 1)
		registers->of[__builtin_ctz(written)] = result;
}

enum outcome { JUMPS_NEVER, JUMPS_ALWAYS, JUMPS_SOMETIMES };

static enum outcome outcome_of(const struct bpf_insn *insn, const struct registers *registers)
{
	struct value left = registers->of[insn->dst_reg], right = operand_of(insn, registers);
	uint64_t a = left.bits & width_mask(insn), b = right.bits & width_mask(insn);

	if (insn->code == INSN_GOTO)
		return JUMPS_ALWAYS;
	if (left.kind != VALUE_EXACT || right.kind != VALUE_EXACT)
		return JUMPS_SOMETIMES;
	switch (BPF_OP(insn->code)) {
	case BPF_JEQ:
		return a == b;
	case BPF_JNE:
		return a != b;
	case BPF_JGT:
		return a > b;
	case BPF_JGE:
		return a >= b;
	case BPF_JLT:
		return a < b;
	case BPF_JLE:
		return a <= b;
	default:
		return JUMPS_SOMETIMES;
	}
}

// Adds a path to those that reach an instruction.
static void reach(struct folding *folding, uint32_t index, const struct registers *registers)
{
	struct registers *known = folding->at_targets[index];
	bool is_news = !known;

	if (!known) {
		known = folding->at_targets[index] = allocate_zeroed(1, sizeof(*known));
		*known = *registers;
	}
	for (int i = 0; i < MAX_BPF_REG; i++) {
		struct value *value = &known->of[i], other = registers->of[i];

		if ((value->kind != other.kind || value->bits != other.bits) &&
		    (value->kind != VALUE_AT_MOST || value->bits != UINT64_MAX)) {
			*value = UNKNOWN;
			is_news = true;
		}
	}
	if (is_news)
		*vector_append(&folding->unsettled) = index;
}

static void reach_function(struct folding *folding, uint32_t index)
{
	struct registers registers;

	for (int i = 0; i < MAX_BPF_REG; i++)
		registers.of[i] = UNKNOWN;
	reach(folding, index, &registers);
}

// Follows the instructions from a target, up to the next or to where the path ends.
static void explore(struct folding *folding, uint32_t index, const bool *is_target)
{
	struct registers registers = *folding->at_targets[index];

	do {
		const struct instruction *instruction = &folding->code->items[index++];
		const struct bpf_insn *insn = &instruction->insn;
		enum outcome outcome =
			insn_jumps(insn) ? outcome_of(insn, &registers) : JUMPS_NEVER;

		if (outcome != JUMPS_NEVER)
			reach(folding, instruction->target, &registers);
		if (insn_names_function(insn))
			reach_function(folding, instruction->target);
		if (outcome == JUMPS_ALWAYS || insn->code == INSN_EXIT)
			return;
		write_result(&registers, insn, result_of(folding, instruction, &registers));
	} while (!is_target[index]);
	reach(folding, index, &registers);
}

// Whether an instruction's 32 bits, with their sign extended, give the number.
static bool is_immediate(struct value value, uint64_t mask)
{
	return value.kind == VALUE_EXACT &&
	       !((value.bits ^ (uint64_t)(int64_t)(int32_t)value.bits) & mask);
}

// The kernel refuses a constant divisor of 0, or a constant shift of all bits.
static bool takes_any_immediate(const struct bpf_insn *insn)
{
	uint8_t operation = BPF_OP(insn->code);

	return insn_jumps(insn) ||
	       (insn_is_arithmetic(insn) &&
		(operation == BPF_ADD || operation == BPF_SUB || operation == BPF_MUL ||
		 operation == BPF_AND || operation == BPF_OR || operation == BPF_XOR));
}

// Returns whether the path goes on to the next instruction.
static bool rewrite(const struct folding *folding, struct instruction *instruction,
		    struct registers *registers)
{
	struct bpf_insn *insn = &instruction->insn;
	enum outcome outcome = insn_jumps(insn) ? outcome_of(insn, registers) : JUMPS_SOMETIMES;
	struct value result = result_of(folding, instruction, registers);

	if (outcome == JUMPS_ALWAYS) {
		*insn = (struct bpf_insn){ .code = INSN_GOTO };
	} else if (outcome == JUMPS_NEVER) {
		instruction_remove(instruction);
	} else if (is_immediate(result, UINT64_MAX)) {
		instruction[1].is_removed |= insn_is_wide(insn);
		*insn = (struct bpf_insn){ BPF_ALU64 | BPF_MOV | BPF_K, insn->dst_reg,
					   .imm = (int32_t)result.bits };
	} else if (takes_any_immediate(insn) && BPF_SRC(insn->code) == BPF_X &&
		   is_immediate(registers->of[insn->src_reg], width_mask(insn))) {
		*insn = (struct bpf_insn){ insn->code ^ BPF_X, insn->dst_reg,
					   .imm = (int32_t)registers->of[insn->src_reg].bits };
	}
	// Without BPF_X, the operand is the number.
	if (insn->code == (BPF_ALU64 | BPF_ADD) && !insn->imm)
		instruction_remove(instruction);
	write_result(registers, insn, result);
	return insn_falls_through(insn);
}

// The map of the read-only variables, or 0.
static int find_constants_map(const struct code *code)
{
	for (uint32_t i = 0; i < code->count; i++) {
		const struct bpf_insn *insn = &code->items[i].insn;

		if (insn_is_wide(insn) && insn->src_reg == BPF_PSEUDO_MAP_VALUE &&
		    (map_form(insn->imm).flags & BPF_F_RDONLY_PROG))
			return insn->imm;
	}
	return 0;
}

int constants_fold(struct code *code)
{
	struct folding folding = { code, .constants_map = find_constants_map(code) };

	if (folding.constants_map &&
	    mapping_open(&folding.constants, folding.constants_map, false, &(struct error){ 0 }))
		return -ENOMEM;

	AUTO_FREE bool *is_target = allocate_zeroed(code->count + 1, sizeof(bool));
	struct registers registers;
	bool is_reached = false;

	for (const struct instruction *instruction = code->items;
	     instruction < code->items + code->count; instruction++)
		if (insn_jumps(&instruction->insn))
			is_target[instruction->target] = true;
	folding.at_targets = allocate_zeroed(code->count + 1, sizeof(*folding.at_targets));
	reach_function(&folding, 0);
	while (folding.unsettled.count)
		explore(&folding, folding.unsettled.items[--folding.unsettled.count], is_target);
	for (uint32_t i = 0; i < code->count; i++) {
		if (folding.at_targets[i])
			registers = *folding.at_targets[i];
		is_reached = (is_reached || folding.at_targets[i]) &&
			     rewrite(&folding, &code->items[i], &registers);
		free(folding.at_targets[i]);
	}
	free(folding.at_targets);
	free(folding.unsettled.items);
	mapping_close(&folding.constants);
	return 0;
}
