#include "datapath/load/dead_code.h"

// Of jumps that lead to jumps, which may go round in a circle.
enum { LONGEST_CHAIN = 16 };

static void remove_unreached(struct code *code)
{
	AUTO_FREE bool *is_reached = allocate_zeroed(code->count + 1, sizeof(bool));
	AUTO_VECTOR(uint32_t) starts = { 0 };

	*vector_append(&starts) = 0;
	while (starts.count) {
		for (uint32_t i = starts.items[--starts.count]; !is_reached[i]; i++) {
			const struct instruction *instruction = &code->items[i];

			is_reached[i] = true;
			if (instruction->is_removed)
				continue;
			if (insn_jumps(&instruction->insn) ||
			    insn_names_function(&instruction->insn))
				*vector_append(&starts) = instruction->target;
			if (!insn_falls_through(&instruction->insn))
				break;
		}
	}
	for (uint32_t i = 0; i < code->count; i++)
		code->items[i].is_removed |= !is_reached[i];
}

static uint32_t first_kept(const struct code *code, uint32_t index)
{
	while (code->items[index].is_removed)
		index++;
	return index;
}

// The first instruction from that one on that does more than jump.
static uint32_t landing_of(const struct code *code, uint32_t index)
{
	index = first_kept(code, index);
	for (int i = 0; i < LONGEST_CHAIN && code->items[index].insn.code == INSN_GOTO; i++)
		index = first_kept(code, code->items[index].target);
	return index;
}

// Returns whether it has removed any.
static bool shorten_jumps(struct code *code)
{
	bool has_removed = false;

	for (uint32_t i = code->count; i--;) {
		struct instruction *instruction = &code->items[i];

		if (instruction->is_removed || !insn_jumps(&instruction->insn))
			continue;

		uint32_t landing = landing_of(code, instruction->target),
			 next = first_kept(code, i + 1);

		if (labs((long)landing - i) < INT16_MAX)
			instruction->target = landing;
		if (landing ==
		    (instruction->insn.code == INSN_GOTO ? next : landing_of(code, next)))
			has_removed = instruction->is_removed = true;
	}
	return has_removed;
}

// `live` has the registers whose values matter before each instruction.
static uint32_t live_after(const struct code *code, const uint32_t *live, uint32_t index)
{
	const struct instruction *instruction = &code->items[index];

	if (instruction->is_removed)
		return live[index + 1];
	return (insn_falls_through(&instruction->insn) ? live[index + 1] : 0) |
	       (insn_jumps(&instruction->insn) ? live[instruction->target] : 0);
}

static bool is_useless(const struct bpf_insn *insn, uint32_t live)
{
	return (insn_is_arithmetic(insn) || insn_is_wide(insn) ||
		BPF_CLASS(insn->code) == BPF_LDX) &&
	       !(insn_writes(insn) & live);
}

static void remove_unused(struct code *code)
{
	AUTO_FREE uint32_t *live = allocate_zeroed(code->count + 1, sizeof(*live));

	for (bool has_changed = true; has_changed;) {
		has_changed = false;
		for (uint32_t i = code->count; i--;) {
			const struct instruction *instruction = &code->items[i];
			uint32_t before = live_after(code, live, i);

			if (!instruction->is_removed && !is_useless(&instruction->insn, before))
				before = (before & ~insn_writes(&instruction->insn)) |
					 insn_reads(&instruction->insn);
			has_changed |= before != live[i];
			live[i] = before;
		}
	}
	for (uint32_t i = 0; i < code->count; i++)
		if (is_useless(&code->items[i].insn, live[i + 1]))
			instruction_remove(&code->items[i]);
}

void dead_code_remove(struct code *code)
{
	do {
		remove_unreached(code);
		remove_unused(code);
	} while (shorten_jumps(code));
	// The verifier refuses even a jump that nothing reaches.
	remove_unreached(code);
}
