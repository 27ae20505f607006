#include "report/why/protection.h"

#include "plan/lookup.h"

static bool text_covers(const char *text, const struct prefix *address)
{
	struct prefix prefix;

	return !prefix_parse(text, &prefix, &(struct error){ 0 }) &&
	       prefix_contains(&prefix, address);
}

// `taker` is the service itself, or a route that has no breaker of its own.
static void add_breakers(const struct search *search, const struct service *service,
			 const struct service *taker)
{
	const struct service_health *health = search_status_of(search, service)->health;
	struct finding finding = { service, .rule = "breaker" };
	size_t found_before = search->findings->all.count;

	for (size_t i = 0; health && i < health->circuits.count; i++) {
		const struct circuit_status *breaker = &health->circuits.items[i];
		const char *source = breaker->source,
			   *peer = source ? source : breaker->destination;
		bool is_local = peer && !source && service->direction == DIRECTION_IN;

		if (peer && !is_local && !text_covers(peer, &search->question->address))
			continue;
		finding.is_of_peer = peer;
		finding.wait_ns = breaker->seconds_left * NS_PER_SECOND;
		finding.verdict =
			finding.wait_ns && !is_local
				? search_refusal_under(
					  search, search_plan_of(search, taker)->breaker_counter)
				: WHY_MAY_REFUSE;
		search_add(search, finding, "%s%s%s", breaker->state, peer ? " for " : "",
			   peer ? peer : "");
	}
	if (service->breaker.node && found_before == search->findings->all.count)
		search_add(search, finding, health ? "closed" : "inactive without the agent");
}

static void add_shedding(const struct search *search, const struct service *service)
{
	double share = agent_status_shed(&search->evidence->snapshot->agent_status,
					 search_status_of(search, service)->health);
	bool sheds =
		plan_refuses(search->evidence->plan, search_plan_of(search, service)->shed_counter);

	if (share > 0)
		search_add(search,
			   (struct finding){ service, "system",
					     .verdict = sheds ? WHY_MAY_REFUSE : WHY_PASSES },
			   "%s %.0f%% of new work of %s priority", sheds ? "sheds" : "would shed",
			   100 * share, priority_name(service->priority));
}

static void add_switch(const struct search *search, const struct service *service,
		       const struct service *taker)
{
	search_add(search,
		   (struct finding){ service, "switch",
				     search_refusal_under(
					     search, search_plan_of(search, taker)->switch_counter),
				     .wait_ns = WAIT_WITHOUT_END },
		   "off, until `weir switch %s auto`", service->name);
}

void protection_add_all(const struct search *search, const struct service *taker)
{
	const struct service *service = service_or_parent(taker);
	enum switch_position own = search_status_of(search, taker)->position;
	enum switch_position inherited = search_status_of(search, service)->position;

	if (inherited == SWITCH_OFF)
		add_switch(search, service, taker);
	if (own == SWITCH_OFF && taker != service)
		add_switch(search, taker, taker);
	if (own == SWITCH_AUTO && inherited == SWITCH_AUTO) {
		add_breakers(search, taker->breaker.node ? taker : service, taker);
		add_shedding(search, taker);
	}
}

void protection_add_own(const struct search *search, const struct service *route)
{
	enum switch_position own = search_status_of(search, route)->position;

	if (own == SWITCH_OFF)
		add_switch(search, route, route);
	if (own != SWITCH_AUTO || search_status_of(search, route->parent)->position != SWITCH_AUTO)
		return;
	if (route->breaker.node)
		add_breakers(search, route, route);
	if (route->priority != route->parent->priority)
		add_shedding(search, route);
}
