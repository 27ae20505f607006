// Lays out each service with its limits and counters.
#include <sys/param.h>

#include "plan/stages.h"
#include "weir/state.h"

static const char *const budget_names[BUILTIN_SERVICE_COUNT] = {
	[SERVICE_STRAY] = "stray",
	[SERVICE_NEIGHBOUR_DISCOVERY] = "neighbour-discovery",
	[SERVICE_MULTICAST_MEMBERSHIP] = "multicast-membership",
	[SERVICE_DHCP] = "dhcp",
	[SERVICE_ICMP_ERRORS] = "icmp-errors",
};

// A top-level limit is compiled once, and then stands in the groups of many services.
struct member {
	const struct limit *limit;
	const char *path;
	struct limit_plan compiled;
	bool dry_run;
};

struct members {
	struct member items[MAX_PACKET_LIMITS];
	size_t count;
};

struct layout {
	const struct rules *rules;
	const struct plan_inputs *inputs;
	struct plan *plan;
	struct registry registry;
	struct members top;
	struct arena arena;
};

// Everything that gives a stored word or tag its meaning.
static char *signature_of(const struct limit *limit, const struct limit_plan *compiled)
{
	return format_text("%s %llu %llu %llu %u %u %u", unit_name(limit->rate.amount.unit),
			   compiled->units_per_clock_step, compiled->unit_cost, compiled->depth,
			   compiled->key_parts, limit->prefix_length[FAMILY_V4],
			   limit->prefix_length[FAMILY_V6]);
}

// `owner` goes in front of the limit's name to make its path.
static struct member *add_member(struct layout *layout, struct members *members, const char *owner,
				 const struct limit *limit)
{
	struct member *member = &members->items[members->count++];
	struct limit_plan *compiled = &member->compiled;

	*member = (struct member){
		.limit = limit,
		.path = arena_adopt(&layout->arena, format_text("%s%s", owner, limit->name)),
		.dry_run = limit->dry_run || layout->rules->dry_run,
	};
	plan_bucket(limit, layout->inputs->tick_ns, compiled);

	AUTO_FREE char *signature = signature_of(limit, compiled);
	struct identity identity = registry_identify(&layout->registry, member->path, signature);

	compiled->id = identity.id;
	compiled->salt[FAMILY_V4] = identity.salt;
	// A key without addresses is one key for both families.
	compiled->salt[FAMILY_V6] = compiled->key_parts & (KEY_SOURCE | KEY_DESTINATION)
					    ? hash_mix(identity.salt)
					    : identity.salt;
	plan_bucket_place(layout->plan->bucket_sets, compiled);
	if (identity.fresh)
		*vector_append(&layout->plan->fresh_ids) = identity.id;
	if (compiled->key_parts)
		compiled->evicted_counter =
			plan_add_counter(layout->plan, KIND_EVICTED,
					 (struct counter_label){ .limit = member->path });
	return member;
}

static struct limit_group add_group(struct plan *plan, const struct members *members, bool dry_run,
				    struct counter_label label)
{
	struct limit_group group = { .first = (uint32_t)plan->limits.count };

	for (const struct member *member = members->items; member < members->items + members->count;
	     member++) {
		if (member->dry_run != dry_run)
			continue;
		while (plan->limit_by_id.count <= member->compiled.id)
			*vector_append(&plan->limit_by_id) = 0;
		plan->limit_by_id.items[member->compiled.id] = (uint32_t)plan->limits.count;
		label.reason = member->limit->name;
		label.limit = member->path;

		struct limit_plan *compiled = vector_append(&plan->limits);

		*compiled = member->compiled;
		compiled->refused_counter =
			plan_add_counter(plan, dry_run ? KIND_WOULD_REFUSE : KIND_REFUSED, label);
		group.count++;
	}
	plan->settings.largest_group = MAX(plan->settings.largest_group, group.count);
	plan->settings.has_dry_limits |= dry_run && group.count;
	return group;
}

static void add_service(struct layout *layout, struct members *members, bool with_top_limits,
			struct counter_label label)
{
	struct plan *plan = layout->plan;
	struct service_plan service = { .passed_counter = COUNTER_UNMATCHED };

	for (size_t i = 0; with_top_limits && i < layout->top.count; i++)
		members->items[members->count++] = layout->top.items[i];
	if (label.service || label.budget)
		service.passed_counter = plan_add_counter(plan, KIND_PASSED, label);
	service.enforced = add_group(plan, members, false, label);
	service.dry = add_group(plan, members, true, label);
	*vector_append(&plan->services) = service;
}

static void add_builtin_service(struct layout *layout, enum builtin_service service)
{
	const struct rules *rules = layout->rules;
	struct members members = { 0 };
	struct limit budget = {
		.name = budget_names[service],
		.rate = service == SERVICE_STRAY ? rules->stray_rate : rules->essential_rate,
	};

	budget.burst = default_burst(&budget.rate);
	if (budget.name)
		add_member(layout, &members, "budgets/", &budget);
	add_service(layout, &members, service == SERVICE_UNMATCHED || service == SERVICE_STRAY,
		    (struct counter_label){ .budget = budget.name });
}

void plan_services(const struct rules *rules, const struct plan_inputs *inputs, struct plan *plan)
{
	struct layout layout = { .rules = rules, .inputs = inputs, .plan = plan };

	registry_open(&layout.registry, json_object_get(inputs->identities, "limits"),
		      json_object_at(plan->identities, "limits"), inputs->seed);
	vector_for_each(limit, &rules->limits)
		add_member(&layout, &layout.top, "", limit)->compiled.exempt_traits |= TRAIT_SPARED;
	for (enum builtin_service service = 0; service < BUILTIN_SERVICE_COUNT; service++)
		add_builtin_service(&layout, service);
	vector_for_each(service, &rules->services) {
		AUTO_FREE char *owner = format_text("%s.", service->name);
		struct members members = { 0 };

		vector_for_each(limit, &service->limits)
			add_member(&layout, &members, owner, limit)->dry_run |= service->dry_run;
		add_service(&layout, &members, service->direction == DIRECTION_IN,
			    (struct counter_label){ .service = service->name });
	}
	plan->settings.flow_salt = registry_identify(&layout.registry, "tables/flows", "").salt;
	registry_close(&layout.registry);
	arena_free(&layout.arena);
}
