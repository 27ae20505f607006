#include "matching.h"

#include "random.h"

static const char *const world_prefixes[] = {
	"198.18.0.0/16",       "198.18.1.0/24",	  "198.18.1.0/25",   "198.18.1.128/25",
	"198.18.1.7",	       "2001:db8::/33",	  "2001:db8:1::/48", "2001:db8:1:7::/64",
	"2001:db8:1:7::8/126", "2001:db8:1:7::9",
};

static const char *const world_hosts[FAMILY_COUNT][WORLD_HOSTS] = {
	{ "198.19.0.0", "198.18.0.255", "198.18.1.0", "198.18.1.7", "198.18.1.8", "198.18.1.128",
	  "198.18.2.0" },
	{ "2001:db8:8000::", "2001:db8:2::", "2001:db8:1:8::", "2001:db8:1:7::7", "2001:db8:1:7::8",
	  "2001:db8:1:7::9", "2001:db8:1:7::c" },
};

struct prefix world_host(enum family family, size_t index)
{
	static struct prefix parsed[FAMILY_COUNT][WORLD_HOSTS];

	if (!parsed[family][index].length)
		parsed[family][index] = address(world_hosts[family][index]);
	return parsed[family][index];
}

static bool is_within(const struct prefixes *prefixes, const struct prefix *host)
{
	vector_for_each(prefix, prefixes)
		if (prefix_contains(prefix, host))
			return true;
	return !prefixes->count;
}

static bool matches_source_port(const struct service *service, const struct probe *probe)
{
	vector_for_each(range, &service->from_ports)
		if (probe->transport <= TRANSPORT_UDP && range->first <= probe->flow.source_port &&
		    probe->flow.source_port <= range->last)
			return true;
	return !service->from_ports.count;
}

static bool matches_target(const struct service *service, const struct probe *probe)
{
	uint32_t target = target_of(probe->transport, probe->flow.destination_port);

	vector_for_each(match, &service->matches)
		if (match->first_target <= target && target <= match->last_target &&
		    !(match->broad && probe->spared))
			return true;
	return false;
}

const struct service *model_service(const struct rules *rules, const struct probe *probe)
{
	vector_for_each(service, &rules->services)
		if (service->direction == probe->direction && matches_target(service, probe) &&
		    matches_source_port(service, probe) &&
		    is_within(&service->from, &probe->flow.source) &&
		    is_within(&service->to, &probe->flow.destination))
			return service;
	return NULL;
}

enum listing model_listing(const struct rules *rules, const struct prefix *host)
{
	enum listing kindest_by_length[129] = { LISTING_NONE }, listing = LISTING_NONE;

	vector_for_each(entry, &rules->inline_entries)
		if (prefix_contains(&entry->prefix, host) &&
		    entry->listing > kindest_by_length[entry->prefix.length])
			kindest_by_length[entry->prefix.length] = entry->listing;
	for (size_t length = 0; length < ARRAY_LENGTH(kindest_by_length); length++) {
		enum listing longer = kindest_by_length[length];

		if (longer && !(longer == LISTING_PROXY && listing == LISTING_ALLOW))
			listing = longer;
	}
	return listing;
}

static void add_random_range(struct text *yaml, unsigned before, unsigned after)
{
	unsigned first = random_between(before + 1, after - 1);

	text_add(yaml, "%u-%u", first, random_one_in(2) ? first : random_between(first, after - 1));
}

static void add_random_prefixes(struct text *yaml, const char *key)
{
	text_add(yaml, ", %s: [", key);
	for (unsigned i = random_between(1, 3); i; i--)
		text_add(yaml, "'%s', ", RANDOM_ITEM(world_prefixes));
	text_add(yaml, "]");
}

void add_random_match(struct text *yaml)
{
	static const char *const broad[] = { "tcp", "udp", "icmp", "any" };

	text_add(yaml, "match: [");
	for (unsigned i = random_between(1, 2); i; i--) {
		if (random_one_in(5)) {
			text_add(yaml, "%s", RANDOM_ITEM(broad));
		} else {
			text_add(yaml, "%s/", random_one_in(2) ? "tcp" : "udp");
			add_random_range(yaml, WORLD_FIRST_PORT, WORLD_LAST_PORT);
		}
		text_add(yaml, ", ");
	}
	text_add(yaml, "], direction: %s", random_one_in(5) ? "out" : "in");
	if (random_one_in(2))
		add_random_prefixes(yaml, "from");
	if (random_one_in(3))
		add_random_prefixes(yaml, "to");
	if (random_one_in(4)) {
		text_add(yaml, ", from-port: ");
		add_random_range(yaml, WORLD_FIRST_SOURCE_PORT, WORLD_LAST_SOURCE_PORT);
	}
}
