// The running programs say which list decides and how each bucket stands. The plan says which
// services could own the packets, and which refusals are in a dry run.
#include "report/why/collect.h"

#include <string.h>

#include "base/text.h"
#include "report/why/addresses.h"
#include "report/why/buckets.h"
#include "report/why/protection.h"
#include "report/why/takers.h"
#include "rules/origins.h"

static bool meets_packets(const struct search *search, const struct service *service)
{
	return prefix_compare(&search->sender, &search->question->address) == 0 &&
	       (!service || search->may_own[search_index_of(search, service)]);
}

static void add_hottest(const struct search *search, const struct service *service, bool of_zones)
{
	enum { TOLD_NAMES = 3 };
	AUTO_FREE char *label = hot_names_label(service->name, of_zones);
	const char *names[TOLD_NAMES];
	struct texts hottest = { names, 0, TOLD_NAMES };

	vector_for_each(key, &search->evidence->snapshot->keys)
		if (hottest.count < TOLD_NAMES && strcmp(key->limit, label) == 0)
			names[hottest.count++] = key->key;

	AUTO_FREE char *joined = texts_join(&hottest, ", ");

	if (hottest.count)
		search_add(search,
			   (struct finding){ service, .rule = of_zones ? "zones" : "names",
					     .is_remark = true },
			   "the hottest, from all clients: %s", joined);
}

static int add_service(const struct search *search, const struct service *service,
		       struct error *error)
{
	struct inquiry inquiry = search_inquiry_for(search, service);

	if (service->direction == DIRECTION_OUT &&
	    service_matches_transport(service, TRANSPORT_TCP) &&
	    inspect(search->evidence->program, &inquiry, error))
		return -1;
	if (inquiry.listing == LISTING_ALLOW) {
		search_add(search, (struct finding){ service, .rule = "fleet" },
			   "calls to Redis are never refused or charged");
		return 0;
	}
	if (service->protocol == APP_DNS) {
		add_hottest(search, service, true);
		add_hottest(search, service, false);
	}
	protection_add_all(search, findings_taker(search->findings, service));
	if (meets_packets(search, service) && buckets_add(search, service, false, error))
		return -1;
	return service->protocol ? buckets_add(search, service, true, error) : 0;
}

static int add_route(const struct search *search, const struct service *route, struct error *error)
{
	if (!search->question->head)
		protection_add_own(search, route);
	return buckets_add(search, route, true, error);
}

int findings_collect(const struct why_question *asked, const struct evidence *evidence,
		     struct findings *findings, struct error *error)
{
	AUTO_FREE bool *may_own = allocate_zeroed(evidence->plan->services.count, sizeof(bool));
	struct why_question question = *asked;
	struct search search = {
		&question, asked->address,	   evidence, evidence->plan->rules, may_own,
		findings,  .listing = LISTING_NONE
	};

	if (asked->interface && !rules_attach_to(search.rules, asked->interface))
		return fail_invalid(error,
				    "--interface: weir is not on '%.60s'; name one of its own",
				    asked->interface);
	findings->client = asked->address;
	findings->has_request = asked->head;
	if (takers_find(&search, error))
		return -1;

	struct inquiry inquiry = search_inquiry_for(&search, NULL);

	if (inspect(evidence->program, &inquiry, error))
		return -1;
	search.listing = inquiry.listing;
	addresses_add_listing(&search);
	if (search.listing == LISTING_ALLOW)
		return 0;
	if (addresses_add_bans(&search, DIRECTION_IN, error) ||
	    (question.local.length && addresses_add_bans(&search, DIRECTION_OUT, error)))
		return -1;
	// A NAT64's client is known only to the services for such.
	vector_for_each(service, &findings->services) {
		inquiry.service = plan_row_of(evidence->plan, *service);
		if (!inquiry.is_known &&
		    evidence->plan->services.items[inquiry.service].is_translated &&
		    inspect(evidence->program, &inquiry, error))
			return -1;
	}
	if (evidence->snapshot->contests.count)
		search_add(&search, (struct finding){ .rule = "tier" },
			   inquiry.is_known
				   ? "known: in a contest it goes first, unless it "
				     "sends far more"
				   : "a stranger: in a contest the known go first, unless they "
				     "send far more");
	if (meets_packets(&search, NULL) && buckets_add(&search, NULL, false, error))
		return -1;
	vector_for_each(service, &findings->services)
		if ((*service)->parent ? add_route(&search, *service, error)
				       : add_service(&search, *service, error))
			return -1;
	return 0;
}
