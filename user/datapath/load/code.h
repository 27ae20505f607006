// A program's instructions, in a form from which any can be removed.
#pragma once

#include <linux/bpf.h>
#include <stdint.h>

#include "base/memory.h"

// One for each struct bpf_insn, so a load of 64 bits has two.
struct instruction {
	struct bpf_insn insn;
	uint32_t target; // of a jump, or of a reference to a function
	uint32_t place;	 // in the encoded program; that of the next, if this is removed
	bool is_removed;
};

struct code {
	struct instruction *items; // with one more after the last
	uint32_t count;
};

struct code code_decode(const struct bpf_insn *insns, size_t count);
// Gives each instruction its place. The caller frees the result.
struct bpf_insn *code_encode(struct code *code);
void code_free(struct code *code);

enum {
	INSN_GOTO = BPF_JMP | BPF_JA,
	INSN_CALL = BPF_JMP | BPF_CALL,
	INSN_EXIT = BPF_JMP | BPF_EXIT
};

static inline bool insn_is_wide(const struct bpf_insn *insn)
{
	return insn->code == (BPF_LD | BPF_IMM | BPF_DW);
}

static inline bool insn_is_arithmetic(const struct bpf_insn *insn)
{
	return BPF_CLASS(insn->code) == BPF_ALU || BPF_CLASS(insn->code) == BPF_ALU64;
}

static inline bool insn_is_atomic(const struct bpf_insn *insn)
{
	return BPF_CLASS(insn->code) == BPF_STX && BPF_MODE(insn->code) == BPF_ATOMIC;
}

// With a condition or without.
static inline bool insn_jumps(const struct bpf_insn *insn)
{
	return (BPF_CLASS(insn->code) == BPF_JMP || BPF_CLASS(insn->code) == BPF_JMP32) &&
	       insn->code != INSN_CALL && insn->code != INSN_EXIT;
}

// As a call, or as a helper's callback.
static inline bool insn_names_function(const struct bpf_insn *insn)
{
	return insn_is_wide(insn) ? insn->src_reg == BPF_PSEUDO_FUNC
				  : insn->code == INSN_CALL && insn->src_reg == BPF_PSEUDO_CALL;
}

static inline bool insn_falls_through(const struct bpf_insn *insn)
{
	return insn->code != INSN_GOTO && insn->code != INSN_EXIT;
}

// Both return sets of registers, with a bit for each.
uint32_t insn_reads(const struct bpf_insn *insn);
uint32_t insn_writes(const struct bpf_insn *insn);

// With its second half, if it has one.
void instruction_remove(struct instruction *instruction);
