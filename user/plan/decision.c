// decide() gets the plan's tables and none that remember anything. So each bucket is full, and no
// limit has banned anyone.
#include "plan/decision.h"

#include <string.h>

#include "plan/hosted.h"

#include "decide.h"

// What the programs' maps hold.
static struct {
	const struct plan *plan;
	struct manual_index manual;
	struct manual_set manual_bans;
	uint32_t tree_slot;
	struct shared_bucket bucket;
} held;

static const void *row_of(const void *map, uint32_t index)
{
	// A plan's outline has no filter yet. This one sends every address on to the trees.
	static const uint64_t may_be_listed = UINT64_MAX;
	const struct plan *plan = held.plan;

	if (map == &tree_nodes)
		return forest_node(&plan->forest, TREE_NODE | index);
	if (map == &tree_slots) {
		held.tree_slot = forest_slot(&plan->forest, index);
		return &held.tree_slot;
	}
	if (map == &host_filter)
		return &may_be_listed;
	if (map == &limits)
		return &plan->limits.items[index];
	if (map == &refusals)
		return index < plan->refusals.count ? &plan->refusals.items[index] : NULL;
	if (map == &manual)
		return &held.manual;
	if (map == &manual_tables || map == &held.manual_bans)
		return &held.manual_bans;
	if (map != &shared_buckets)
		return NULL;
	held.bucket = (struct shared_bucket){ 0 };
	return &held.bucket;
}

static void *bpf_map_lookup_elem(const void *map, const void *key)
{
	uint32_t index;

	memcpy(&index, key, sizeof(index));
	return (void *)row_of(map, index);
}

static void hold_plan(const struct plan *plan)
{
	held.plan = plan;
	lookup_tables.services = plan->services.items;
	lookup_tables.ports = plan->ports;
	settings = plan->settings;
	settings.simulated = true;
	settings.limit_rows = (uint32_t)plan->limits.count;
	// A refusal is all that is asked about, and there is no frame to make its answer of.
	settings.has_answers = settings.challenges = false;
	// Then one hook decides on all that arrives.
	tc_mode.is_used = true;
}

// The source's ban is one of all addresses.
static void hold_by_hand(const struct packet *packet, struct by_hand by_hand)
{
	uint64_t family = packet->field[FIELD_FAMILY];
	uint64_t hash = manual_host_hash(packet->field[FIELD_SOURCE_HIGH]);

	vector_for_each(service, &held.plan->services)
		held.manual.switches[service->id] =
			by_hand.is_off && by_hand.is_off[service->id] ? SWITCH_OFF : SWITCH_AUTO;
	held.manual.shorter[family][MANUAL_PAST_LONGEST] = by_hand.is_banned;
	held.manual.filter[manual_host_word(hash)] = manual_host_bits(hash);
	for (size_t i = 0; i < MANUAL_SET_SLOTS; i++)
		held.manual_bans.slot[i] =
			(struct manual_slot){ manual_key(family, 0), .ends_ns = UINT64_MAX };
}

static enum action decide_on(const struct plan *plan, struct workspace *work,
			     enum direction direction, struct by_hand by_hand)
{
	struct frame frame = { &(struct __sk_buff){ 0 }, .hook = HOOK_TC };

	hold_plan(plan);
	hold_by_hand(&work->packet, by_hand);
	work->is_in_tc_mode = true;
	work->packet.traits |= TRAIT_ALWAYS;
	work->packet.segments = work->packet.bytes = 1;
	clock_set(&work->clock);
	return decide(&frame, work, direction);
}

bool plan_shuts_out(const struct plan *plan, const struct packet *packet, enum direction direction,
		    struct by_hand by_hand)
{
	struct workspace work = { .packet = *packet };

	return decide_on(plan, &work, direction, by_hand) != ACTION_PASS;
}

bool plan_demands_http(const struct plan *plan, const struct packet *packet)
{
	struct workspace work = { .packet = *packet };

	decide_on(plan, &work, DIRECTION_IN, (struct by_hand){ 0 });
	if (work.verdict.service < BUILTIN_SERVICE_COUNT || (work.packet.traits & TRAIT_ALLOWED))
		return false;

	const struct service *rule =
		&plan->rules->services.items[work.verdict.service - BUILTIN_SERVICE_COUNT];

	return rule->protocol == APP_HTTP && !rule->dry_run && !plan->rules->dry_run;
}
