// The lookup trees of allow, deny and proxies, against a search of every entry.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/matching.h"
#include "../support/random.h"
#include "packets.h"

static struct prefix prefix_of(enum family family, uint128 value, unsigned length)
{
	struct prefix prefix = { .family = (uint8_t)family };

	for (size_t i = 0; i < sizeof(prefix.address); i++)
		prefix.address[i] = (uint8_t)(value >> (120 - 8 * i));
	prefix_shorten(&prefix, length);
	return prefix;
}

static uint128 random_address(void)
{
	uint128 high = random_next();

	return high << 64 | random_next();
}

// Entries crowd around a few addresses, among them both ends of the space and of a 64-bit half.
static void add_random_entries(struct rules *rules, unsigned count)
{
	uint128 centres[] = { 0, ~(uint128)0, random_address(), random_address() | UINT64_MAX,
			      random_address() << 64 };

	while (count--) {
		enum family family = random_one_in(2) ? FAMILY_V4 : FAMILY_V6;
		unsigned bits = family_bits(family), kept = random_between(0, bits - 1);
		uint128 value = RANDOM_ITEM(centres);

		value ^= random_address() >> kept;
		*vector_append(&rules->inline_entries) = (struct list_entry){
			prefix_of(family, value, random_between(random_one_in(4) ? 0 : kept, bits)),
			(uint8_t)random_between(LISTING_DENY, LISTING_ALLOW),
		};
	}
}

static enum listing listing_of(const struct plan *plan, struct prefix host)
{
	struct packet packet = packet_of(&(struct probe){ .flow = flow_to(host, 0) });

	return look_up_within(plan, plan->settings.list_root[host.family],
			      plan->settings.tree_depth, &packet);
}

static void assert_edges_agree(const struct rules *rules, const struct plan *plan,
			       const struct prefix *prefix)
{
	unsigned bits = family_bits(prefix->family);
	uint128 first = prefix_first(prefix), last = prefix_last(prefix);
	uint128 edges[] = { first - 1, first, last, last + 1, random_address() };

	for_each_case(edge, edges) {
		struct prefix host = prefix_of(prefix->family, *edge, bits);
		char text[PREFIX_TEXT_BYTES];

		if (listing_of(plan, host) != model_listing(rules, &host))
			cr_assert_fail("%s has listing %d, not %d", prefix_format(&host, text),
				       listing_of(plan, host), model_listing(rules, &host));
	}
}

Test(lists, agree_with_a_search_of_every_entry)
{
	for (unsigned round = 0; round < 60; round++) {
		AUTO_RULES rules = rules_of("deny: []");

		add_random_entries(&rules, round % 20 ? round : 500);

		AUTO_PLAN plan = plan_of(&rules, NULL);

		vector_for_each(entry, &rules.inline_entries)
			assert_edges_agree(&rules, &plan, &entry->prefix);
	}
}

Test(lists, the_longer_prefix_wins_and_then_the_kinder)
{
	AUTO_RULES rules =
		rules_of("deny: [198.18.0.0/15, 198.18.1.1, 198.18.2.0/24, 198.18.3.0/24]\n"
			 "allow: [198.18.1.0/24, 198.18.2.0/24]\n"
			 "proxies: [198.18.1.2, 198.18.3.0/24]\n");
	AUTO_PLAN plan = plan_of(&rules, NULL);

	expect_number(listing_of(&plan, address("198.18.1.0")), LISTING_ALLOW);
	expect_number(listing_of(&plan, address("198.18.1.1")), LISTING_DENY);
	expect_number(listing_of(&plan, address("198.18.1.2")), LISTING_ALLOW);
	expect_number(listing_of(&plan, address("198.18.2.0")), LISTING_ALLOW);
	expect_number(listing_of(&plan, address("198.18.3.0")), LISTING_PROXY);
	expect_number(listing_of(&plan, address("198.18.4.0")), LISTING_DENY);
	// The same leading bits in the other family.
	expect_number(listing_of(&plan, address("c612:400::")), LISTING_NONE);
}

Test(lists, a_long_list_makes_a_shallow_tree)
{
	enum { ENTRIES = 200000 };
	AUTO_RULES rules = rules_of("deny: []");

	for (unsigned i = 0; i < ENTRIES; i++)
		*vector_append(&rules.inline_entries) =
			(struct list_entry){ prefix_of(FAMILY_V4, random_address(), 32),
					     LISTING_DENY };

	AUTO_PLAN plan = plan_of(&rules, NULL);
	unsigned found = 0;

	vector_for_each(entry, &rules.inline_entries)
		found += listing_of(&plan, entry->prefix) == LISTING_DENY;
	expect_number(found, ENTRIES);
	expect_between(plan.settings.tree_depth, 1, 6);
}
