// Compiles the table of the texts that the rules name; see enum word_kind.
#pragma once

#include "plan/plan.h"

uint64_t plan_hash_text(const struct plan *plan, const char *text);
// Of a path's segments.
uint64_t plan_hash_path(const struct plan *plan, const struct texts *segments);

// A word that is added again takes the new meaning.
void plan_add_word(struct plan *plan, unsigned kind, uint32_t scope, uint64_t text_hash,
		   uint32_t meaning);
// Returns 0 for one that has not been added.
uint32_t plan_word_meaning(const struct plan *plan, unsigned kind, uint32_t scope,
			   uint64_t text_hash);

// Lays them out, once all are added.
void plan_word_table(struct plan *plan);
