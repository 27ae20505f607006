#include "plan/zones.h"

#include <string.h>
#include <sys/param.h>

#include "plan/routes.h"
#include "plan/words.h"
#include "rules/dns_texts.h"

uint64_t plan_hash_dns_name(const struct plan *plan, const char *name)
{
	uint64_t hash = plan->settings.text_salt;
	size_t bytes = strlen(name) + 1;

	for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
		uint64_t word = 0;

		memcpy(&word, name + at, MIN(bytes - at, sizeof(word)));
		hash = dns_hash_add(hash, word, bytes - at);
	}
	return hash;
}

uint64_t plan_hash_dns_type(const struct plan *plan, const char *type)
{
	return dns_hash_type(plan->settings.text_salt, dns_type_number(type));
}

// The first route to name something keeps it.
static void add_word(struct plan *plan, uint32_t number, uint64_t hash, const struct service *route)
{
	if (!plan_word_meaning(plan, WORD_ZONE, number, hash))
		plan_add_word(plan, WORD_ZONE, number, hash, plan_row_of(plan, route));
}

static void add_zone(struct plan *plan, uint32_t number, const struct service *route,
		     const char *zone, struct dns_plan *dns)
{
	uint64_t hash = plan_hash_dns_name(plan, zone), bit = dns_filter_bit(strlen(zone) + 1);

	if (!route->route.types.count) {
		add_word(plan, number, hash, route);
		dns->zone_filter |= bit;
	}
	vector_for_each(type, &route->route.types) {
		add_word(plan, number, dns_hash_type(hash, dns_type_number(*type)), route);
		dns->type_filter |= dns_filter_bit(dns_type_number(*type));
		dns->typed_zone_filter |= bit;
	}
}

void plan_zones(struct plan *plan, const struct service *service, uint32_t number,
		struct dns_plan *dns)
{
	for (const struct service *route = service + 1; route <= service + service->route_count;
	     route++) {
		vector_for_each(zone, &route->route.zones)
			add_zone(plan, number, route, *zone, dns);
		if (!route->route.zones.count)
			add_zone(plan, number, route, "", dns);
	}
}
