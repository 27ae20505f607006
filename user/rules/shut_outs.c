// Keeps list files from shutting out those whom the operator means to serve.
//
// A list that spares some hosts may be missing at boot, with no copy. The rules that would shut
// those hosts out then give way, and all others hold.
#include "rules/prefix_set.h"
#include "rules/reader.h"
#include "rules/rules.h"

// A dry run counts too, so that it shows what enforcing would do. A proxy's packets are exempt from
// limits per source, but the requests of its clients are not. A route shuts nobody out of a
// service.
bool service_shuts_out_listed(const struct service *service)
{
	if (!service->from_files || service->direction != DIRECTION_IN)
		return false;
	vector_for_each(limit, &service->limits)
		if (!limit->rate.amount.millionths &&
		    (limit_counts_requests(limit) || !(limit->per & (PER_SOURCE | PER_NETWORK))))
			return true;
	return false;
}

void rules_spared_proxies(const struct rules *rules, const struct service *service,
			  struct prefix_set *proxies)
{
	const struct list_entries *lists[] = { &rules->inline_entries, &rules->file_entries };

	if (!service_shuts_out_listed(service))
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
		vector_for_each(entry, lists[i])
			if (entry->listing == LISTING_PROXY)
				*vector_append(proxies) = entry->prefix;
	prefix_set_seal(proxies);
}

bool rules_lack_list(const struct rules *rules, enum listing listing)
{
	vector_for_each(file, &rules->list_files)
		if (file->listing == listing && file->content.is_incomplete)
			return true;
	return false;
}

static void give_way(struct limits *limits, bool gives_way)
{
	vector_for_each(limit, limits) {
		if (limit->rate.amount.millionths || (limit->dry_run && !limit->gives_way))
			continue;
		limit->dry_run = limit->gives_way = gives_way;
	}
}

static bool lacks_any_of(const struct rules *rules, struct node *names)
{
	const struct list_file *file;

	for (size_t i = 0; (file = rules_service_list(rules, names, i)); i++)
		if (file->content.is_incomplete)
			return true;
	return false;
}

static bool has_zero_rate(const struct limits *limits)
{
	vector_for_each(limit, limits)
		if (!limit->rate.amount.millionths)
			return true;
	return false;
}

static bool share_packets(const struct service *one, const struct service *other)
{
	vector_for_each(a, &one->matches)
		vector_for_each(b, &other->matches)
			if (a->first_target <= b->last_target && b->first_target <= a->last_target)
				return one->direction == other->direction;
	return false;
}

// The hosts that a service has lost fall to the services below it, and to their routes.
static void spare_hosts_of(struct rules *rules, struct service *service)
{
	for (struct service *later = service + 1 + service->route_count;
	     later < rules->services.items + rules->services.count; later++)
		if (share_packets(service, service_or_parent(later)))
			give_way(&later->limits, true);
}

void rules_lift_shut_outs(struct rules *rules)
{
	bool lacks_allowed = rules_lack_list(rules, LISTING_ALLOW);
	bool lacks_proxies = rules_lack_list(rules, LISTING_PROXY);

	give_way(&rules->limits, lacks_allowed);
	vector_for_each(service, &rules->services)
		give_way(&service->limits,
			 lacks_allowed || (lacks_proxies && service_shuts_out_listed(service)));
	vector_for_each(service, &rules->services)
		if ((lacks_any_of(rules, service->from_files) ||
		     lacks_any_of(rules, service->to_files)) &&
		    !has_zero_rate(&service->limits))
			spare_hosts_of(rules, service);
}
