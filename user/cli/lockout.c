#include "cli/lockout.h"

#include <string.h>

#include "datapath/interface_numbers.h"
#include "datapath/maps/manual_bans.h"
#include "datapath/maps/switches.h"
#include "datapath/store/running.h"
#include "plan/decision.h"

enum { LOOPBACK_INDEX = 1 };

const struct option_spec lockout_options[] = {
	{ "force", 0, NULL, "even if it cuts off your SSH client or the DNS resolver", false },
	{ 0 },
};

// What peers are checked against.
struct guarded_plan {
	const struct store *store;
	const struct plan *plan;
	bool guards_loopback;
};

struct generation {
	struct manifest *manifest;
	struct rules rules;
	struct running_plan compiled;
	struct guarded_plan guarded;
};

static bool cuts_off_at(const struct plan *plan, const struct peer *peer, uint32_t interface,
			struct by_hand by_hand)
{
	struct packet arrival = peer->packet, answer = peer->packet;

	arrival.origin = origin_of(interface, 0);
	packet_reverse(&answer);
	answer.field[FIELD_SPARED] = 0;
	answer.traits = TRAIT_NO_NEW_CONNECTION;
	answer.origin = origin_of(interface, peer_cgroup_number(peer, plan->rules));
	return plan_shuts_out(plan, &arrival, DIRECTION_IN, by_hand) ||
	       plan_demands_http(plan, &arrival) ||
	       plan_shuts_out(plan, &answer, DIRECTION_OUT, by_hand);
}

static bool cuts_off(const struct guarded_plan *guarded, const struct peer *peer,
		     struct by_hand by_hand)
{
	const struct rules *rules = guarded->plan->rules;
	AUTO_FREE struct interface_numbers interfaces = { 0 };

	if (!guarded->guards_loopback && prefix_is_loopback(&peer->address))
		return false;
	// Without a store the plan is for other hosts, whose routes are not known here.
	if (guarded->store)
		interface_numbers_toward(rules, &peer->address, &peer->local, &interfaces);
	else
		interface_numbers_list(rules, &interfaces);
	vector_for_each(interface, &interfaces)
		if (cuts_off_at(guarded->plan, peer, *interface, by_hand))
			return true;
	return false;
}

static int conclude(const struct error *vetoes, struct error *error)
{
	if (!vetoes->text[0])
		return 0;
	*error = *vetoes;
	return -1;
}

static int generation_open(struct generation *running, const struct store *store,
			   struct error *error)
{
	running->manifest = manifest_read(store, error);
	running->guarded = (struct guarded_plan){ store, &running->compiled.plan, false };
	if (!running->manifest)
		return -1;
	vector_for_each(interface, &running->manifest->interfaces)
		running->guarded.guards_loopback |= interface->index == LOOPBACK_INDEX;
	if (running_rules(running->manifest, &running->rules, error))
		return -1;
	return running_plan_open(&running->compiled, store, running->manifest, &running->rules,
				 error);
}

static void generation_close(struct generation *running)
{
	running_plan_close(&running->compiled);
	rules_free(&running->rules);
	shared_drop(running->manifest);
}

// `is_off` has room for every id, which a service keeps from one plan to the next.
static struct by_hand read_by_hand(const struct store *store, const struct peer *peer, bool *is_off)
{
	CLEANUP(manual_table_close) struct manual_table table = { 0 };
	CLEANUP(ops_free) struct ops bans = { 0 };

	if (!store_is_up(store) ||
	    manual_table_open(&table, (struct state){ .dir = store->current }, false,
			      &(struct error){ 0 }))
		return (struct by_hand){ 0 };
	for (size_t id = 0; id < LIMIT_ID_COUNT; id++)
		is_off[id] = (table.index->switches[id] & SWITCH_POSITION_MASK) == SWITCH_OFF;
	manual_table_list_covering(&table, &peer->address, monotonic_ns(), &bans);
	return (struct by_hand){ bans.count, is_off };
}

// Returns what would cut the peer off, or null.
static const char *threat_to(const struct guarded_plan *guarded, const struct peer *peer)
{
	CLEANUP(generation_close) struct generation running = { 0 };
	AUTO_FREE bool *is_off = allocate_zeroed(LIMIT_ID_COUNT, sizeof(*is_off));
	struct by_hand by_hand = read_by_hand(guarded->store, peer, is_off);

	if (cuts_off(guarded, peer, (struct by_hand){ 0 }))
		return "these rules";
	if (!cuts_off(guarded, peer, by_hand) ||
	    (!generation_open(&running, guarded->store, &(struct error){ 0 }) &&
	     cuts_off(&running.guarded, peer, by_hand)))
		return NULL;
	return "with the bans and switches in force, these rules";
}

// One of them may be why the operator took weir down.
static void check_stored(const struct guarded_plan *guarded, const struct peers *peers,
			 struct error *vetoes)
{
	AUTO_FREE bool *is_off = allocate_zeroed(LIMIT_ID_COUNT, sizeof(*is_off));

	switches_mark_stored_off(guarded->plan, is_off);
	vector_for_each(peer, peers)
		if (cuts_off(guarded, peer,
			     (struct by_hand){ manual_bans_stored_cover(&peer->address), is_off }))
			veto_add(vetoes,
				 "the stored bans and switches, which `weir unban` lifts and `weir "
				 "down` forgets,",
				 peer->role, &peer->address);
}

static int check_plan(const struct guarded_plan *guarded, bool guards_logins, struct error *error)
{
	AUTO_FREE struct peers peers = { 0 };
	struct error vetoes = { 0 };
	bool may_get_through = false;

	peers_find(&peers);
	if (guards_logins)
		peers_add_logins(&peers);
	vector_for_each(peer, &peers) {
		const char *threat = may_get_through ? NULL : threat_to(guarded, peer);

		if (threat && !peer->or_next)
			veto_add(&vetoes, threat, peer->role, &peer->address);
		may_get_through = !threat && peer->or_next;
	}
	if (!guards_logins && !store_is_up(guarded->store))
		check_stored(guarded, &peers, &vetoes);
	return conclude(&vetoes, error);
}

int check_lockout(const struct store *store, const struct plan *plan, bool guards_loopback,
		  struct error *error)
{
	return check_plan(&(struct guarded_plan){ store, plan, guards_loopback }, false, error);
}

int check_lockout_of_anyone(const struct store *store, const struct plan *plan,
			    bool guards_loopback, struct error *error)
{
	return check_plan(&(struct guarded_plan){ store, plan, guards_loopback }, true, error);
}

int lockout_check_peers(const struct peers *peers, const struct plan *plan, struct error *error)
{
	struct guarded_plan guarded = { .plan = plan };
	struct error vetoes = { 0 };

	vector_for_each(peer, peers)
		if (cuts_off(&guarded, peer, (struct by_hand){ 0 }))
			veto_add(&vetoes, "these rules", peer->role, &peer->address);
	return conclude(&vetoes, error);
}

static void check_change(const struct generation *running, const char *change,
			 struct by_hand by_hand, const struct peer *peer, struct error *vetoes)
{
	if (cuts_off(&running->guarded, peer, by_hand) &&
	    !cuts_off(&running->guarded, peer, (struct by_hand){ 0 }))
		veto_add(vetoes, change, peer->role, &peer->address);
}

int lockout_check_ban(const struct peers *peers, const struct store *store,
		      const struct prefix *prefix, struct error *error)
{
	CLEANUP(generation_close) struct generation running = { 0 };
	struct error vetoes = { 0 };

	vector_for_each(peer, peers) {
		if (!prefix_contains(prefix, &peer->address))
			continue;
		if (!running.manifest && generation_open(&running, store, error))
			return -1;
		check_change(&running, "this ban", (struct by_hand){ .is_banned = true }, peer,
			     &vetoes);
	}
	return conclude(&vetoes, error);
}

int lockout_check_switch(const struct store *store, const char *service, struct error *error)
{
	AUTO_FREE struct peers peers = { 0 };
	CLEANUP(generation_close) struct generation running = { 0 };
	AUTO_FREE bool *is_off = allocate_zeroed(LIMIT_ID_COUNT, sizeof(*is_off));
	struct error vetoes = { 0 };

	peers_find(&peers);
	if (generation_open(&running, store, error))
		return -1;

	const struct named_identity *identity =
		identity_of_service(running.compiled.plan.identities, service);

	is_off[identity ? identity->id : 0] = true;
	vector_for_each(peer, &peers)
		check_change(&running, "this switch", (struct by_hand){ .is_off = is_off }, peer,
			     &vetoes);
	return conclude(&vetoes, error);
}
