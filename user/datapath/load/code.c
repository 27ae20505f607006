#include "datapath/load/code.h"

#define REGISTER(number) (1U << (number))
// The first so many, which start at r1.
#define ARGUMENTS(count) (REGISTER((count) + 1) - REGISTER(1))

enum { MOST_ARGUMENTS = 5 };

struct code code_decode(const struct bpf_insn *insns, size_t count)
{
	struct code code = { allocate_zeroed(count + 1, sizeof(*code.items)), (uint32_t)count };

	for (uint32_t i = 0; i < count; i++) {
		int32_t distance = insn_names_function(&insns[i]) ? insns[i].imm : insns[i].off;

		code.items[i] =
			(struct instruction){ insns[i], .target = i + 1 + (uint32_t)distance };
	}
	return code;
}

struct bpf_insn *code_encode(struct code *code)
{
	struct bpf_insn *insns = allocate_zeroed(code->count, sizeof(*insns));
	struct instruction *items = code->items;

	for (uint32_t i = 0; i < code->count; i++)
		items[i + 1].place = items[i].place + !items[i].is_removed;
	for (const struct instruction *instruction = items; instruction < items + code->count;
	     instruction++) {
		struct bpf_insn *insn = &insns[instruction->place];

		if (instruction->is_removed)
			continue;
		*insn = instruction->insn;
		if (insn_jumps(insn))
			insn->off = (int16_t)(items[instruction->target].place -
					      instruction->place - 1);
		else if (insn_names_function(insn))
			insn->imm = (int32_t)(items[instruction->target].place -
					      instruction->place - 1);
	}
	return insns;
}

void code_free(struct code *code)
{
	free(code->items);
}

// It is safe to take a call to read more than it does, so only the commonest helpers are known.
static uint32_t arguments_of(const struct bpf_insn *call)
{
	if (!call->src_reg && call->imm == BPF_FUNC_jiffies64)
		return 0;
	if (!call->src_reg && call->imm == BPF_FUNC_map_lookup_elem)
		return ARGUMENTS(2);
	return ARGUMENTS(MOST_ARGUMENTS);
}

uint32_t insn_reads(const struct bpf_insn *insn)
{
	uint32_t destination = REGISTER(insn->dst_reg), source = REGISTER(insn->src_reg);
	uint32_t operand = BPF_SRC(insn->code) == BPF_X ? source : 0;

	if (insn->code == INSN_CALL)
		return arguments_of(insn);
	if (insn->code == INSN_EXIT)
		return REGISTER(BPF_REG_0);
	if (insn_jumps(insn))
		return insn->code == INSN_GOTO ? 0 : destination | operand;
	// Where others have the kind of operand, a swap of bytes has their order.
	if (insn_is_arithmetic(insn))
		return (BPF_OP(insn->code) == BPF_MOV ? 0 : destination) |
		       (BPF_OP(insn->code) == BPF_END ? 0 : operand);
	if (insn_is_atomic(insn) && insn->imm == BPF_CMPXCHG)
		return destination | source | REGISTER(BPF_REG_0);
	switch (BPF_CLASS(insn->code)) {
	case BPF_LDX:
		return source;
	case BPF_ST:
		return destination;
	case BPF_STX:
		return destination | source;
	default:
		return 0;
	}
}

uint32_t insn_writes(const struct bpf_insn *insn)
{
	if (insn->code == INSN_CALL)
		return REGISTER(BPF_REG_0) | ARGUMENTS(MOST_ARGUMENTS);
	if (insn_is_atomic(insn) && (insn->imm & BPF_FETCH))
		return REGISTER(insn->imm == BPF_CMPXCHG ? BPF_REG_0 : insn->src_reg);
	return insn_is_arithmetic(insn) || insn_is_wide(insn) || BPF_CLASS(insn->code) == BPF_LDX
		       ? REGISTER(insn->dst_reg)
		       : 0;
}

void instruction_remove(struct instruction *instruction)
{
	instruction->is_removed = true;
	if (insn_is_wide(&instruction->insn))
		instruction[1].is_removed = true;
}
