#include "plan/services.h"

#include <string.h>
#include <sys/param.h>

#include "plan/budgets.h"
#include "plan/everywhere.h"
#include "plan/limits.h"
#include "plan/protection.h"
#include "plan/refusals.h"
#include "plan/requests.h"
#include "plan/secrets.h"
#include "weir/connections.h"
#include "weir/proof.h"
#include "weir/state.h"

enum { SLOTS_PER_CONNECTION_SLOT = 4, MIN_CONNECTION_SETS = 256, MAX_RETRY_AFTER_S = 86400 };

static const char *const budget_names[BUILTIN_SERVICE_COUNT] = {
	[SERVICE_STRAY] = STRAY_BUDGET_NAME,
	[SERVICE_NEIGHBOUR_DISCOVERY] = "neighbour-discovery",
	[SERVICE_MULTICAST_MEMBERSHIP] = "multicast-membership",
	[SERVICE_DHCP] = "dhcp",
	[SERVICE_ICMP_ERRORS] = "icmp-errors",
};

// `owner` and `separator` go in front of the limit's name to make its path.
static struct member *add_member(struct layout *layout, struct members *members, const char *owner,
				 const char *separator, const struct limit *limit, bool dry_run)
{
	struct limit effective = *limit;
	struct member *member = &members->items[members->count++];

	stpcpy(stpcpy(stpcpy(member->path, owner), separator), limit->name);
	member->limit = limit;
	member->dry_run = effective.dry_run = limit->dry_run || dry_run || layout->rules->dry_run;
	member->compiled = plan_limit(layout, &effective, member->path);
	return member;
}

static void add_contests(struct layout *layout, struct members *members, size_t first)
{
	for (struct member *member = members->items + first;
	     member < members->items + members->count; member++)
		plan_contest(layout->plan, member->limit, member->path, &member->compiled);
}

// The longest that a refused client can have to wait for its turn.
static uint32_t retry_after_s(const struct limit *limit)
{
	uint128 wait_ns = limit->rate.period_ns;

	if (limit->algorithm == ALGORITHM_TOKEN_BUCKET && limit->rate.amount.millionths)
		wait_ns = wait_ns * MILLIONTHS / limit->rate.amount.millionths;
	return (uint32_t)MIN(MAX((wait_ns + NS_PER_SECOND - 1) / NS_PER_SECOND, 1),
			     MAX_RETRY_AFTER_S);
}

static void add_to_group(struct plan *plan, struct draft *draft, const struct member *member,
			 struct limit_group *group)
{
	const struct limit *limit = member->limit;
	struct limit_plan compiled = member->compiled;
	struct reason reason = { limit->name,
				 member->path,
				 &limit->refusal,
				 REFUSE_DROP,
				 .dry_run = member->dry_run,
				 .caps_bytes = compiled.counts_bytes };

	reason.status = limit->algorithm == ALGORITHM_CONCURRENT ? 0 : STATUS_TOO_MANY;
	compiled.refused_counter = add_reason(plan, draft, reason);
	reason.status = 0;
	compiled.place = group->count;
	compiled.shown_values = plan_shown_values(limit, draft->rule);
	// "Everywhere" leaves out a critical service, but its own limit still guards it.
	if (draft->rule->priority == PRIORITY_CRITICAL && strchr(member->path, '.'))
		compiled.ban.reach |= BAN_IN_OWN_SERVICES;
	plan_add_limit(plan, &compiled);

	struct refusal *refusal = &plan->refusals.items[compiled.refused_counter];

	refusal->is_rate = limit->algorithm != ALGORITHM_CONCURRENT;
	refusal->retry_after_s = retry_after_s(limit);
	reason.name = service_reason_name(REASON_BAN);
	reason.limit_path = NULL;
	if (limit->ban.after && !group->ban_counter) {
		group->ban_counter = add_reason(plan, draft, reason);
		group->first_banning = group->count;
	}
	group->count++;
	if (limit->ban.after)
		group->banning_count = group->count - group->first_banning;
	group->has_budget |= compiled.contest > 0;
	draft->compiled.queues |= limit->queue_ns && !member->dry_run;
	draft->compiled.follows_handshakes |= compiled.ban.proofs_needed > 0;
	if (limit->algorithm == ALGORITHM_CONCURRENT)
		add_connlimit(&draft->compiled, compiled.salt[FAMILY_V4]);
}

static struct limit_group add_group(struct plan *plan, struct draft *draft, bool dry_run)
{
	struct limit_group group = { .first = (uint32_t)plan->limits.count };

	for (size_t i = 0; i < draft->members.count; i++)
		if (draft->members.items[i].dry_run == dry_run)
			add_to_group(plan, draft, &draft->members.items[i], &group);
	plan->settings.largest_group = MAX(plan->settings.largest_group, group.count);
	plan->settings.most_banning = MAX(plan->settings.most_banning, group.banning_count);
	plan->settings.has_dry_limits |= dry_run && group.count;
	return group;
}

static bool takes_tcp(const struct service *rule)
{
	vector_for_each(match, &rule->matches)
		if (match->first_target < PORT_COUNT)
			return true;
	return !rule->name;
}

// A grant is lent only for an answer to a challenge, and is used by a completed handshake.
static void add_proof_uses(struct layout *layout, struct draft *draft)
{
	struct plan *plan = layout->plan;
	struct service_plan *compiled = &draft->compiled;

	if (draft->rule->direction != DIRECTION_IN || !takes_tcp(draft->rule))
		return;
	for (uint32_t i = 0; i < compiled->enforced.count; i++)
		compiled->proof_uses |=
			(uint8_t)limit_proof_use(&plan->limits.items[compiled->enforced.first + i]);
	if (!layout->rules->challenges)
		compiled->proof_uses &= (uint8_t)~PROOF_FOR_GRANTS;
	compiled->follows_handshakes |= (compiled->proof_uses & PROOF_FOR_GRANTS) != 0;
	plan->settings.proof_uses |= compiled->proof_uses;
	plan->watches_egress |= (compiled->proof_uses & PROOF_FOR_RESERVE) ||
				compiled->enforced.has_budget || compiled->dry.has_budget ||
				compiled->dry.ban_counter || compiled->connlimit_hash ||
				compiled->breaker_id;
	plan->settings.has_open_flows |= plan->watches_egress;
}

static bool ignores_udp(const struct draft *draft)
{
	for (size_t i = 0; i < draft->members.count; i++)
		if (!(draft->members.items[i].compiled.exempt_traits & TRAIT_NO_NEW_CONNECTION))
			return false;
	return draft->rule->protocol == APP_DNS && !draft->compiled.imposes_bans;
}

// Whether all of its IPv6 sources lie in prefixes such as a NAT64's, with an IPv4 address at the
// end.
static bool takes_translated_sources(const struct service *rule)
{
	enum { SOURCE_BITS = 64, TRANSLATOR_BITS = 96 };
	const struct service *service = rule->parent ? rule->parent : rule;
	bool has_any = false;

	vector_for_each(prefix, &service->from) {
		if (prefix->family != FAMILY_V6)
			continue;
		if (prefix->length <= SOURCE_BITS || prefix->length > TRANSLATOR_BITS)
			return false;
		has_any = true;
	}
	return has_any && !service->from_files;
}

static void add_service(struct layout *layout, struct draft *draft, const struct members *top)
{
	struct plan *plan = layout->plan;
	struct service_plan *compiled = &draft->compiled;

	for (size_t i = 0; top && i < top->count; i++)
		draft->members.items[draft->members.count++] = top->items[i];
	if (draft->label.service || draft->label.budget)
		compiled->passed_counter = plan_add_counter(plan, KIND_PASSED, draft->label);
	compiled->priority = (uint8_t)draft->rule->priority;
	compiled->enforced = add_group(plan, draft, false);
	compiled->dry = add_group(plan, draft, true);
	if (top || draft->rule->name)
		add_manual_reasons(layout, draft);
	if (draft->rule->name && service_is_observed(layout->rules, draft->rule))
		add_protection(layout, draft);
	if ((top || draft->rule->name) && !draft->label.is_of_requests)
		add_proof_uses(layout, draft);
	compiled->direction = (uint8_t)draft->rule->direction;
	compiled->imposes_bans = compiled->enforced.ban_counter || compiled->dry.ban_counter;
	if (layout->has_dry_ban_everywhere && !compiled->dry.ban_counter &&
	    everywhere_includes(compiled, HTTP_PORT))
		compiled->dry.ban_counter = add_reason(
			plan, draft,
			(struct reason){ service_reason_name(REASON_BAN), .dry_run = true });
	compiled->is_translated = takes_translated_sources(draft->rule);
	plan->settings.has_translated |= compiled->is_translated;
	compiled->ignores_udp = ignores_udp(draft);
	compiled->detour_traits = service_detour_traits(compiled);
	compiled->follows_handshakes |=
		compiled->connlimit_hash || service_has_streams(draft->rule);
	compiled->is_tracked = compiled->follows_handshakes || compiled->breaker_id;
	plan->settings.follows_handshakes |= compiled->follows_handshakes;
	plan->settings.has_conntrack |= compiled->is_tracked;
	*vector_append(&plan->services) = *compiled;
}

// Adds those of the service's limits that count requests, or those that do not.
static void add_members(struct layout *layout, struct members *members,
			const struct service *service, bool of_requests)
{
	size_t first = members->count;

	vector_for_each(limit, &service->limits)
		if (limit_counts_requests(limit) == of_requests)
			add_member(layout, members, service->name, ".", limit, service->dry_run);
	if (service->direction == DIRECTION_IN)
		add_contests(layout, members, first);
}

// The row for a service's own requests, which waits for those of the rules to be added.
NAMED_VECTOR(drafts, struct draft);

// `defaults` ends with the draft of a route's service.
static void add_ruled_service(struct layout *layout, const struct service *service,
			      const struct members *top, struct drafts *defaults)
{
	struct draft draft = { .rule = service, .label.service = service->name };

	draft.compiled.id =
		registry_identify(&layout->registry, IDENTITY_SERVICE, service->name, "").id;
	if (service->parent && defaults->count) {
		const struct draft *parent = &defaults->items[defaults->count - 1];

		draft.label.is_of_requests = true;
		draft.compiled.parent_id = parent->compiled.id;
		draft.members = parent->members;
	} else if (service->protocol) {
		struct draft *own = vector_append(defaults);

		*own = draft;
		own->label.is_of_requests = true;
		add_members(layout, &own->members, service, true);
		draft.compiled.protocol = plan_protocol(layout, service);
	}
	add_members(layout, &draft.members, service, draft.label.is_of_requests);
	add_service(layout, &draft,
		    service->direction == DIRECTION_IN && !service->parent ? top : NULL);
}

static void add_default_service(struct layout *layout, struct draft *draft,
				struct protocol_plan *protocol)
{
	struct reason malformed = { MALFORMED_NAME, .dry_run = protocol->is_dry_run,
				    .status = STATUS_MALFORMED, .is_fixed = true };
	struct reason oversized = { OVERSIZED_NAME, .dry_run = protocol->is_dry_run,
				    .status = STATUS_OVERSIZED, .is_fixed = true };

	protocol->default_service = (uint32_t)layout->plan->services.count;
	if (!protocol->strictest_service)
		protocol->strictest_service = protocol->default_service;
	add_service(layout, draft, NULL);
	protocol->malformed_counter = add_reason(layout->plan, draft, malformed);
	protocol->oversized_counter = add_reason(layout->plan, draft, oversized);
	if (protocol->protocol != APP_DNS)
		return;

	struct counter_label datagrams = { .service = draft->label.service,
					   .reason = REFUSED_REQUESTS_NAME };

	protocol->dns.refused_counter = plan_add_counter(layout->plan, KIND_REFUSED, datagrams);
	protocol->dns.dry_refused_counter =
		plan_add_counter(layout->plan, KIND_WOULD_REFUSE, datagrams);
}

static struct limit budget_limit(const char *name, struct rate rate)
{
	return (struct limit){ .name = name, .rate = rate, .burst = default_burst(&rate) };
}

static void add_builtin_service(struct layout *layout, enum builtin_service service,
				const struct members *top)
{
	static const struct service no_rule;
	const struct rules *rules = layout->rules;
	bool is_stray = service == SERVICE_STRAY;
	bool is_set = is_stray ? rules->sets_stray : rules->sets_essential;
	struct limit budget = budget_limit(budget_names[service],
					   is_stray ? rules->stray_rate : rules->essential_rate);
	struct draft draft = { .rule = &no_rule, .label.budget = budget.name };

	// One that the rules do not set refuses nothing; sparing_charge() alone draws on it.
	if (budget.name)
		add_member(layout, &draft.members, "budgets", "/", &budget, false)
			->compiled.exempt_traits |= is_set ? 0 : TRAIT_ALWAYS;
	add_service(layout, &draft, service == SERVICE_UNMATCHED || is_stray ? top : NULL);
}

static uint32_t add_answer_budget(struct layout *layout, const char *path)
{
	struct limit budget = budget_limit(path, layout->rules->answer_rate);
	struct limit_plan compiled = plan_limit(layout, &budget, path);

	compiled.refused_counter = COUNTER_UNANSWERED;
	return plan_add_limit(layout->plan, &compiled);
}

// Room for twice the largest count, so that the table seldom has to grow.
static void size_connection_table(const struct rules *rules, struct plan *plan)
{
	uint64_t slots = (uint64_t)(2 * rules->system.thresholds[SIGNAL_CONCURRENT]);

	vector_for_each(limit, &plan->limits)
		if (limit->algorithm == ALGORITHM_CONCURRENT)
			slots = MAX(slots, MAX(2 * limit->depth, 1));
	if (!slots)
		return;
	slots = MAX(slots, rules->capacity / SLOTS_PER_CONNECTION_SLOT);
	for (plan->settings.connection_sets = MIN_CONNECTION_SETS;
	     (uint64_t)plan->settings.connection_sets * CONNECTION_SET_SLOTS < slots;)
		plan->settings.connection_sets *= 2;
}

static uint64_t salt_of(struct layout *layout, const char *name)
{
	return registry_identify(&layout->registry, IDENTITY_LIMIT, name, "").salt;
}

// It outlasts a reload, since answers to challenges are on their way.
static uint64_t cookie_key_of(struct layout *layout, const char *name, uint64_t fresh_key)
{
	struct identity identity = registry_identify(&layout->registry, IDENTITY_LIMIT, name, "");

	if (!identity.fresh)
		return identity.salt;
	registry_resalt(&layout->registry, fresh_key);
	return fresh_key;
}

static bool has_protocol(const struct rules *rules)
{
	vector_for_each(service, &rules->services)
		if (service->protocol)
			return true;
	return false;
}

void plan_services(const struct rules *rules, const struct plan_inputs *inputs, struct plan *plan)
{
	struct layout layout = { .rules = rules, .inputs = inputs, .plan = plan };
	struct members top = { 0 };
	AUTO_FREE struct drafts defaults = { 0 };

	registry_open(&layout.registry, inputs->identities, inputs->seed);
	layout.has_dry_ban_everywhere = everywhere_has_dry_run(rules);
	vector_for_each(limit, &rules->limits)
		add_member(&layout, &top, "", "", limit, false)->compiled.exempt_traits |=
			TRAIT_SPARED;
	add_contests(&layout, &top, 0);
	for (enum builtin_service service = 0; service < BUILTIN_SERVICE_COUNT; service++)
		add_builtin_service(&layout, service, &top);
	if (has_protocol(rules))
		plan->settings.text_salt = salt_of(&layout, "tables/texts");
	vector_for_each(service, &rules->services)
		add_ruled_service(&layout, service, &top, &defaults);
	for (size_t i = 0; i < defaults.count; i++)
		add_default_service(&layout, &defaults.items[i], &plan->protocols.items[i]);
	plan->settings.reject_budget = add_answer_budget(&layout, "budgets/rejections");
	plan->settings.divert_budget = add_answer_budget(&layout, "budgets/diversions");
	plan->settings.flow_salt = salt_of(&layout, "tables/flows");
	plan->settings.trust_salt = salt_of(&layout, "tables/trust");
	plan->settings.cookie_key[0] =
		cookie_key_of(&layout, "cookie-key/0", inputs->cookie_key[0]);
	plan->settings.cookie_key[1] =
		cookie_key_of(&layout, "cookie-key/1", inputs->cookie_key[1]);
	plan->settings.challenges =
		rules->challenges && (plan->settings.trust_sets || plan->settings.proof_uses);
	plan->settings.has_open_flows |= plan->settings.has_bans;
	size_connection_table(rules, plan);
	identities_complete(plan->identities, registry_close(&layout.registry));
}
