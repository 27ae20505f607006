// A guard's veto names every peer that a change would cut off. Its text is stored once it has been
// overruled:
//
//   CHANGE would cut off ROLE, ADDRESS; also ROLE, ADDRESS; add them to allow, or pass --force
#pragma once

#include "base/error.h"
#include "rules/address.h"

#define LOCKOUT_OVERRULING "pass --force"

// `veto` starts zeroed, and keeps the first `change`. Returns -1.
int veto_add(struct error *veto, const char *change, const char *role,
	     const struct prefix *address);
// Whether `veto` objects to nothing that `old_veto` does not. They may be other errors too.
bool veto_is_within(const char *veto, const char *old_veto);
