// What a limit is applied to. A charge knows nothing of packets: its maker gives a key and an
// amount, limit_check() says whether that fits, and limit_commit() then takes it.
#pragma once

#include "core/maps.h"

enum outcome {
	OUTCOME_FITS,
	OUTCOME_REFUSED,
	OUTCOME_RACED, // another CPU changed the limit between the check and the commit
};

// In place of the index of a slot in its set.
enum { SLOT_OF_NEW_KEY = SET_SLOTS };

// Times, costs and debts are in the limit's units.
struct charge {
	// From its maker.
	__u64 tag;	   // the key's hash over the limit's id; see limit_tag()
	__u64 amount;	   // packets, bytes or connections
	__u64 reserve;	   // what it must leave for lighter senders
	bool may_overdraw; // it is the rest of something that was admitted
	bool is_known;	   // its source is
	bool may_borrow;   // from a warm-up's next step

	// From the check.
	bool is_refusal_news; // to a warm-up, whose step has had none
	__u8 slot;
	__u32 set;
	__u64 now;
	__u64 cost;
	__u64 kept; // of the reserve, which a warm-up releases in the course of each step
	__u64 debt;
	__u64 used;    // of the limit's depth
	__u64 word;    // as it was read, and must still be at the commit
	__u64 charged; // what the commit makes of that word
};

// Copies all that is needed to commit or refund a charge to a plain token bucket. The compiler
// can then keep the rest of `from` in registers.
static __always_inline void charge_keep(struct charge *to, const struct charge *from)
{
	to->tag = from->tag;
	to->set = from->set;
	to->slot = from->slot;
	to->cost = from->cost;
	to->word = from->word;
	to->charged = from->charged;
}
