#include "plan/compile.h"

#include "plan/budgets.h"
#include "plan/lists.h"
#include "plan/port_tables.h"
#include "plan/services.h"
#include "plan/words.h"
#include "weir/state.h"

// Diverted connections outlive their rule. Forgotten, a mirrored one would break, and any other be
// counted as its service's.
static void plan_open_diversions(struct open_diversions open, struct settings *settings)
{
	settings->has_outbound_diverts |= open.mirrored;
	settings->has_diverts |= open.mirrored || (open.any && settings->has_conntrack);
}

static uint8_t transports_of(const struct match *match)
{
	uint8_t transports = 0;

	for (enum transport transport = 0; transport <= TRANSPORT_OTHER; transport++)
		if (match->first_target <= target_of(transport, PORT_COUNT - 1) &&
		    target_of(transport, 0) <= match->last_target)
			transports |= (uint8_t)(1 << transport);
	return transports;
}

// Whether a ban that holds everywhere could take replies for the service's traffic.
static bool may_shut_out_replies(const struct settings *settings, const struct service *service,
				 const struct match *match)
{
	return settings->everywhere_length_count && service->priority != PRIORITY_CRITICAL &&
	       match->first_target % PORT_COUNT <= settings->last_ephemeral_port &&
	       match->last_target % PORT_COUNT >= settings->first_ephemeral_port;
}

// Replies are spared only by broad rules and by bans that hold everywhere, so only those call for
// remembering what leaves.
static void plan_hooks(const struct rules *rules, struct plan *plan)
{
	plan->settings.reply_transports = rules->limits.count ? ALL_TRANSPORTS : 0;
	vector_for_each(service, &rules->services) {
		plan->needs_egress |= service->direction == DIRECTION_OUT;
		vector_for_each(match, &service->matches)
			if (service->direction == DIRECTION_IN &&
			    (match->broad || may_shut_out_replies(&plan->settings, service, match)))
				plan->settings.reply_transports |= transports_of(match);
	}
	plan->settings.tracks_replies = plan->settings.reply_transports;
	plan->needs_egress |= plan->settings.tracks_replies || plan->settings.has_conntrack ||
			      plan->settings.has_outbound_diverts || plan->settings.ranks_names;
	plan->needs_ingress = plan->settings.has_conntrack || plan->settings.has_queues ||
			      plan->settings.has_diverts;
	plan->watches_egress |= plan->settings.has_diverts;
	plan->settings.only_watches_egress = plan->watches_egress && !plan->needs_egress;
}

int plan_outline(const struct rules *rules, const struct plan_inputs *inputs, struct plan *plan,
		 struct error *error)
{
	*plan = (struct plan){
		.rules = rules,
		.settings.tick_ns = inputs->tick_ns,
		.settings.ticks_per_second = NS_PER_SECOND / inputs->tick_ns,
		.settings.first_ephemeral_port = inputs->ephemeral_ports.first,
		.settings.last_ephemeral_port = inputs->ephemeral_ports.last,
		.settings.dry_deny = rules->dry_run,
		.ports = allocate_zeroed(DIRECTION_COUNT, sizeof(*plan->ports)),
		.bucket_sets = (rules->capacity + SET_SLOTS - 1) / SET_SLOTS,
		.fleet = rules->fleet.node ? &rules->fleet : NULL,
		.identities = identities_new(),
	};
	for (enum fixed_counter i = 0; i < FIXED_COUNTER_COUNT; i++)
		plan_add_counter(plan,
				 i == COUNTER_DENIED && rules->dry_run ? KIND_WOULD_REFUSE
								       : fixed_counter_row(i)->kind,
				 (struct counter_label){ .reason = fixed_counter_row(i)->name });
	plan_lists(inputs->lists, plan);
	plan_redis(inputs->overrides, plan);
	plan_services(rules, inputs, plan);
	plan_word_table(plan);

	// The second half is for an edit's new numbers.
	plan->settings.limit_rows = 2 * (uint32_t)plan->limits.count;
	plan_tier_places(plan);
	plan_open_diversions(inputs->diversions, &plan->settings);
	plan_hooks(rules, plan);
	if (plan_port_tables(rules, plan, error) || plan_check_sizes(plan, error))
		return -1;
	plan_host_filter(plan);
	plan->settings.looks_up_peers = plan->settings.host_filter_shift ||
					plan->settings.redis_port || plan->settings.tracks_replies;
	return 0;
}

void plan_complete(struct plan *plan)
{
	plan_tier_counters(plan);
	plan->counter_labels = packer_finish(&plan->unfinished_labels);
	plan_host_filter_bits(plan);
}

int plan_compile(const struct rules *rules, const struct plan_inputs *inputs, struct plan *plan,
		 struct error *error)
{
	if (plan_outline(rules, inputs, plan, error))
		return -1;
	plan_complete(plan);
	return 0;
}
