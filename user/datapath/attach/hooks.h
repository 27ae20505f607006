// Attaches programs to interfaces. The entries of the store's hooks/ directory are the record of
// what is attached: a pinned link, or a symbolic link that stands for a clsact filter.
#pragma once

#include "datapath/attach/netlink.h"
#include "datapath/store/store.h"

// Where arrivals are decided: in native or generic XDP, or at tc with no XDP.
enum attach_mode { ATTACH_MODE_AUTO, ATTACH_MODE_NATIVE, ATTACH_MODE_GENERIC, ATTACH_MODE_TC };

const char *attach_mode_name(enum attach_mode mode);
// Null stands for ATTACH_MODE_AUTO.
int attach_mode_parse(const char *word, enum attach_mode *mode, struct error *error);

struct hook {
	enum hook_kind kind;
	unsigned ifindex;
};

NAMED_VECTOR(hooks, struct hook);

struct attachment {
	enum attach_mode mode; // what is asked for; hook_set() leaves what is running
	char why[320];	       // set only where the mode is a fallback
	struct error obstacle; // set only if something keeps a tc program from running first
};

// A hook may be listed twice.
int hooks_list(const struct store *store, struct hooks *hooks, struct error *error);

// Whether weir's program is on the hook now. It is not if the interface was deleted. Where the
// kernel cannot tell, it is taken to be.
bool hook_is_live(const struct store *store, struct hook hook);

// Whether weir's is a tc program behind another, whose verdict would keep packets from it.
bool hook_is_outranked(const struct store *store, struct hook hook);

// Whether every packet at the hook comes to weir's program.
static inline bool hook_is_sound(const struct store *store, struct hook hook)
{
	return hook_is_live(store, hook) && !hook_is_outranked(store, hook);
}

// The one that decides on arrivals: XDP if weir has a record of that, and else tc ingress.
struct hook hook_first_on(const struct store *store, unsigned ifindex);

// These two are for an interface that weir is not on. The first changes an automatic mode to tc if
// another program holds XDP.
void attachment_avoid_taken_xdp(struct attachment *attachment, unsigned ifindex);
int hooks_check_no_other_weir(const struct interface *interface, enum attach_mode mode,
			      struct error *error);

// Whether the interface that has this index in the caller's namespace is one that weir is on. An
// index may be given out again, and one that leaves takes its live hooks and its index along.
bool hooks_hold(const struct store *store, unsigned ifindex);

bool hooks_are_sound(const struct store *store);

// Replaces the program in one step, or else attaches it. Only a change between XDP's modes, or a
// move back to the front at tc, leaves a gap. An obstacle is no failure: it does what it can.
int hook_set(const struct store *store, enum hook_kind kind, const struct interface *interface,
	     int program, struct attachment *attachment, struct error *error);
int hook_remove(const struct store *store, struct hook hook, struct error *error);

// An interface that has left for another namespace, or come back under a new index, still has its
// old links, which would be in the way of new ones.
int hooks_remove_dead(const struct store *store, struct error *error);

// Attaches the next generation's guard of diverted connections to this network namespace, beside
// the running one's. Its link is among that generation's pins, and goes with them.
int hooks_attach_guard(const struct store *store, struct error *error);

// Attaches to the ingress of an interface that goes when this process does, so nothing is recorded.
// `link` is left -1 where there is no tcx.
int tc_attach_to_own_tap(unsigned ifindex, int program, int *link, struct error *error);

// For the files of this module.
int xdp_running_mode(const struct interface *interface, enum attach_mode *mode,
		     struct error *error);
// Each returns a link's descriptor. tcx_attach() fails with EINVAL where the kernel has no tcx.
int xdp_attach(const struct interface *interface, int program, struct attachment *attachment,
	       struct error *error);
int tcx_attach(struct hook hook, int program);
// Returns the id of the program there, or 0.
uint32_t xdp_occupant(unsigned ifindex);
bool tcx_has_weir(struct hook hook);
enum tcx_place { TCX_PLACE_UNKNOWN, TCX_PLACE_NONE, TCX_PLACE_FIRST, TCX_PLACE_BEHIND };
enum tcx_place tcx_place_of(struct hook hook, uint32_t program_id);
int clsact_set(const struct store *store, struct hook hook, const char *interface_name, int program,
	       struct error *obstacle, struct error *error);
bool clsact_is_live(struct hook hook);
bool clsact_is_outranked(struct hook hook);
int clsact_remove(const struct store *store, struct hook hook, struct error *error);
