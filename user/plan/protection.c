#include "plan/protection.h"

#include "plan/refusals.h"
#include "plan/requests.h"

// A proxy marks a server down that refuses its connections, but not one that answers 503.
static bool leaves_all_to_requests(const struct draft *draft)
{
	return (draft->rule->protocol == APP_HTTP || draft->rule->protocol == APP_DNS) &&
	       draft->rule->direction == DIRECTION_IN && !draft->label.is_of_requests;
}

void add_manual_reasons(struct layout *layout, struct draft *draft)
{
	struct plan *plan = layout->plan;
	const struct service *rule = draft->rule;
	bool is_of_requests = draft->label.is_of_requests;
	// A service in a dry run holds back nothing of its streams.
	bool dry_run =
		layout->rules->dry_run || (is_of_requests && service_or_parent(rule)->dry_run);

	if (rule->direction == DIRECTION_IN && is_of_requests)
		draft->compiled.deny_counter =
			add_reason(plan, draft,
				   (struct reason){ fixed_counter_row(COUNTER_DENIED)->name,
						    .dry_run = dry_run, .status = STATUS_DENIED,
						    .is_fixed = true });
	if (rule->direction == DIRECTION_IN)
		draft->compiled.manual_ban_counter =
			add_reason(plan, draft,
				   (struct reason){ service_reason_name(REASON_BAN),
						    .inbound_default = REFUSE_DROP, dry_run,
						    .is_by_hand = true,
						    .is_fixed = rule->protocol != APP_NONE });
	if (rule->name && !leaves_all_to_requests(draft))
		draft->compiled.switch_counter =
			add_reason(plan, draft,
				   (struct reason){ service_reason_name(REASON_SWITCH),
						    .inbound_default = REFUSE_REJECT,
						    dry_run || rule->dry_run });
}

// A breaker starts afresh when its rule changes.
static uint16_t identify_breaker(struct layout *layout, const struct service *rule)
{
	AUTO_FREE char *breaker = rule->breaker.node ? document_format(rule->breaker.node) : NULL;
	// The 0 keeps the signatures of layouts 3 and 4.
	AUTO_FREE char *signature = format_text("%u 0 %s", rule->direction, breaker ? breaker : "");
	struct identity identity =
		registry_identify(&layout->registry, IDENTITY_BREAKER, rule->name, signature);

	if (identity.fresh)
		*vector_append(&layout->plan->fresh_breaker_ids) = identity.id;
	return identity.id;
}

// A service's packets and its own requests have one breaker id, and its calls are whichever of them
// the wire shows.
static void add_cut(struct plan *plan, const struct draft *draft,
		    const struct breaker_rule *breaker)
{
	const struct refusal_rule *rule =
		breaker->refusal.action ? &breaker->refusal : &draft->rule->refusal;
	bool has_fallback = rule->busy_body;

	while (plan->cut_plans.count <= draft->compiled.breaker_id)
		*vector_append(&plan->cut_plans) = (struct cut_plan){ 0 };

	struct cut_plan *cut = &plan->cut_plans.items[draft->compiled.breaker_id];

	if (cut->counter && draft->rule->protocol != APP_HTTP)
		return;
	cut->counter = draft->compiled.breaker_counter;
	cut->answer =
		plan_answer(plan, has_fallback && rule->status ? rule->status : STATUS_TIMED_OUT,
			    rule->busy_body);
	plan->settings.cuts_calls = plan->settings.has_answers = true;
}

// `governing` has the breaker that holds for the draft, if any does.
static void add_protection_reasons(struct layout *layout, struct draft *draft,
				   const struct service *governing)
{
	struct service_plan *compiled = &draft->compiled;
	const struct rules *rules = layout->rules;
	const struct breaker_rule *breaker = &governing->breaker;

	compiled->offers_work = rules->system.node && draft->rule->direction == DIRECTION_IN;
	if (breaker->node)
		compiled->breaker_counter = add_reason(
			layout->plan, draft,
			(struct reason){ service_reason_name(REASON_BREAKER), NULL,
					 &breaker->refusal, REFUSE_REJECT,
					 .dry_run = draft->rule->dry_run ||
						    service_dry_runs_breaker(rules, governing) });
	if (service_cuts_calls(rules, draft->rule))
		add_cut(layout->plan, draft, breaker);
	if (compiled->offers_work && compiled->priority != PRIORITY_CRITICAL)
		compiled->shed_counter =
			add_reason(layout->plan, draft,
				   (struct reason){ service_reason_name(REASON_SYSTEM),
						    .inbound_default = REFUSE_REJECT,
						    rules->dry_run || draft->rule->dry_run ||
							    rules->system.dry_run });
	layout->plan->sheds |= compiled->offers_work;
	layout->plan->has_breakers |= breaker->node != NULL;
}

void add_protection(struct layout *layout, struct draft *draft)
{
	struct plan *plan = layout->plan;
	struct service_plan *compiled = &draft->compiled;
	const struct service *rule = draft->rule;
	const struct service *governing = service_with_breaker(rule);
	const struct system_rule *system = &layout->rules->system;
	bool is_of_requests = draft->label.is_of_requests;
	uint16_t of_service =
		is_of_requests ? plan->services.items[plan_row_of(plan, service_or_parent(rule))]
					 .breaker_id
			       : 0;

	compiled->breaker_id =
		is_of_requests && !rule->parent ? of_service : identify_breaker(layout, rule);
	compiled->governing_breaker_id = governing == rule ? compiled->breaker_id : of_service;
	compiled->breaks_per_destination = governing->breaker.per == PER_DESTINATION;
	compiled->cuts = governing->breaker.cuts;
	if (!leaves_all_to_requests(draft))
		add_protection_reasons(layout, draft, governing);
	if (!is_of_requests && rule->direction == DIRECTION_IN &&
	    system->thresholds[SIGNAL_CONCURRENT] > 0)
		add_connlimit(compiled, 0);
	plan->settings.observes = true;
}
