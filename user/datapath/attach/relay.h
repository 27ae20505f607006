// What is attached to XDP is one small program, the relay, which jumps to whichever is in its slot.
// A reload changes only the slot, since drivers take a replacement badly: bnxt_en and gve stop the
// card for it, and bonding never lets go of the old program.
#pragma once

#include "base/error.h"

// Returns the descriptor of the relay that is pinned in `dir`, and that now jumps to `program`.
int relay_to(const char *dir, int program, struct error *error);
// Empties the slot of each relay in `dir` but the one that is attached.
void relay_release_others(const char *dir, int attached);
int relay_remove(const char *dir, struct error *error);
