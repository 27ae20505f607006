// Bans, lifts and switches on their way between hosts.
#include "fleet/ledger.h"
#include "../support/expect.h"
#include "../support/hosts.h"
#include "../support/random.h"
#include "plan/deeds.h"

#define REDIS_MS 1800000000000ULL
#define NEVER "99999999999999"

// Each host's monotonic clock has an origin of its own.
struct host {
	struct ledger ledger;
	struct moment now;
	json_t *overrides;
	int imposed; // the bans of limits that it was told to write, less those to erase
};

static struct host host_up_for(uint64_t uptime_ns)
{
	struct host host = { .now = { REDIS_MS, uptime_ns },
			     .overrides = json_pack("{s{s[]}}", "fleet", "deeds") };

	ledger_open(&host.ledger);
	return host;
}

static void host_free(struct host *host)
{
	ledger_close(&host->ledger);
	json_decref(host->overrides);
}

#define AUTO_HOST CLEANUP(host_free) struct host

static void pass_ms(struct host *host, uint64_t duration_ms)
{
	host->now.redis_ms += duration_ms;
	host->now.local_ns += duration_ms * NS_PER_MS;
}

static void count_imposed(void *context, const struct order *order, bool stands)
{
	(void)order;
	((struct host *)context)->imposed += stands ? 1 : -1;
}

static void settle(struct host *host)
{
	ledger_add_deeds(&host->ledger, json_object_get(overrides_fleet(host->overrides), "deeds"),
			 host->now);
	ledger_settle(&host->ledger, host->now.local_ns, count_imposed, host);
}

static void record(struct host *host, enum deed_kind kind, const char *prefix, uint64_t ends_ns)
{
	overrides_record_deed(host->overrides,
			      &(struct deed){ kind, ++host->now.local_ns, .prefix = address(prefix),
					      .ends_ns = ends_ns });
}

static void act(struct host *host, enum deed_kind kind, const char *prefix)
{
	record(host, kind, prefix, BAN_NEVER_ENDS);
	settle(host);
}

static void impose(struct host *host, const char *text)
{
	struct prefix prefix = address(text);
	uint64_t now_ns = ++host->now.local_ns;

	ledger_add_imposed(&host->ledger, &prefix, "dns.each", now_ns, now_ns + NS_PER_HOUR,
			   host->now);
	settle(host);
}

static void tell(const struct host *from, struct host *to)
{
	vector_for_each(order, &from->ledger.orders) {
		json_auto_t *pair = order_encode(order);
		struct order heard;

		cr_assert(order_decode(pair, &heard));
		ledger_hear(&to->ledger, heard, to->now);
	}
	settle(to);
}

static json_t *bans_of_host(struct host *host)
{
	json_auto_t *saved = ledger_save(&host->ledger);

	ledger_enforce(saved, host->overrides);
	return json_object_at(host->overrides, "bans");
}

Test(ledger, that_is_full_says_so_and_keeps_its_own_hosts_bans)
{
	AUTO_HOST host = host_up_for(NS_PER_SECOND);
	AUTO_HOST other = host_up_for(NS_PER_SECOND);
	struct order order = { ORDER_BAN, .stamp_ms = 1, .ends_ms = ORDER_NEVER_ENDS_MS };

	for (unsigned i = 0; i <= MAX_ORDERS_FOR_BANS; i++) {
		AUTO_FREE char *text =
			format_text("100.%u.%u.%u", 64 + (i >> 16), i >> 8 & 255, i & 255);

		cr_assert(!host.ledger.has_left_out);
		order.prefix = address(text);
		ledger_hear(&host.ledger, order, host.now);
	}
	cr_expect(host.ledger.has_left_out && !ledger_has_room_again(&host.ledger));
	act(&host, DEED_BAN, "192.0.2.1");
	expect_number(host.ledger.orders.count, MAX_ORDERS_FOR_BANS + 1);
	act(&other, DEED_UNBAN, "100.64.0.0/10");
	tell(&other, &host);
	cr_expect(ledger_has_room_again(&host.ledger));
	expect_number(json_object_size(bans_of_host(&host)), 1);
}

Test(ledger, stamps_its_orders_anew_when_the_clock_of_redis_is_set_far_back)
{
	AUTO_HOST host = host_up_for(NS_PER_SECOND);

	act(&host, DEED_BAN, "192.0.2.1");
	act(&host, DEED_BAN, "192.0.2.2");
	host.now.redis_ms -= 2 * MAX_STAMP_LEAD_MS;
	act(&host, DEED_UNBAN, "192.0.2.1");
	expect_number(json_object_size(bans_of_host(&host)), 1);
	vector_for_each(order, &host.ledger.orders)
		expect_between(order->stamp_ms, host.now.redis_ms, host.now.redis_ms + 1);
}

Test(ledger, keeps_a_bans_length_on_a_host_with_another_clock)
{
	AUTO_HOST old = host_up_for(400 * NS_PER_DAY);
	AUTO_HOST young = host_up_for(NS_PER_SECOND);

	record(&old, DEED_BAN, "192.0.2.1", old.now.local_ns + 1 + NS_PER_HOUR);
	settle(&old);
	tell(&old, &young);
	expect_number(json_count_at(json_object_get(bans_of_host(&young), "192.0.2.1"), "ends_ns"),
		      NS_PER_SECOND + NS_PER_HOUR);
	pass_ms(&young, NS_PER_HOUR / NS_PER_MS);
	settle(&young);
	expect_number(young.ledger.orders.count, 0);
}

Test(ledger, lifts_only_earlier_bans_within_the_prefix)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);

	act(&host, DEED_BAN, "192.0.2.1");
	act(&host, DEED_BAN, "192.0.0.0/16");
	act(&host, DEED_BAN, "2001:db8::1");
	act(&host, DEED_UNBAN, "192.0.2.0/24");
	act(&host, DEED_BAN, "192.0.2.2");
	expect_number(json_object_size(bans_of_host(&host)), 3);
	cr_expect(!json_object_get(bans_of_host(&host), "192.0.2.1"));
	expect_number(json_array_size(host.ledger.voided), 1);
}

Test(ledger, lifts_an_imposed_ban_around_the_address_too)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);

	impose(&host, "2001:db8::/64");
	impose(&host, "2001:db8::/64");
	impose(&host, "2001:db8:1::/64");
	expect_number(host.imposed, 2);
	act(&host, DEED_UNBAN, "2001:db8::7");
	expect_number(host.imposed, 1);
	impose(&host, "2001:db8::/64");
	expect_number(host.imposed, 2);
}

Test(ledger, puts_a_deed_after_what_its_host_knew_though_rediss_clock_went_back)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);

	act(&host, DEED_BAN, "192.0.2.1");
	host.now.redis_ms -= 3600000;
	act(&host, DEED_UNBAN, "192.0.2.1");
	expect_number(json_object_size(bans_of_host(&host)), 0);
}

Test(ledger, keeps_a_deed_that_was_done_while_it_was_being_enforced)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);

	act(&host, DEED_BAN, "192.0.2.1");
	record(&host, DEED_UNBAN, "192.0.2.1", 0);
	record(&host, DEED_BAN, "192.0.2.2", BAN_NEVER_ENDS);
	expect_number(json_object_size(bans_of_host(&host)), 1);
	cr_expect(json_object_get(bans_of_host(&host), "192.0.2.2"));
	expect_number(json_array_size(json_object_get(overrides_fleet(host.overrides), "deeds")),
		      2);
}

Test(ledger, sends_orders_by_hand_first_and_only_until_redis_has_them)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);

	impose(&host, "192.0.2.1");
	act(&host, DEED_BAN, "192.0.2.2");

	json_auto_t *first = ledger_list_unsent(&host.ledger, 1);

	expect_text(json_string_value(json_array_get(json_array_get(first, 0), 0)),
		    "ban 192.0.2.2");
	ledger_mark_sent(&host.ledger, first);

	json_auto_t *rest = ledger_list_unsent(&host.ledger, 9);

	expect_number(json_array_size(rest), 1);
}

Test(ledger, is_the_same_on_every_host_whatever_they_heard_when)
{
	static const char *const prefixes[] = { "192.0.2.1",	"192.0.2.2",	"192.0.2.0/30",
						"192.0.2.0/24", "198.51.100.1", "2001:db8::/32" };

	for (int trial = 0; trial < 200; trial++) {
		struct host hosts[] = { host_up_for(NS_PER_HOUR), host_up_for(NS_PER_DAY),
					host_up_for(NS_PER_SECOND) };

		for (int step = 0; step < 30; step++) {
			struct host *host = &RANDOM_ITEM(hosts), *other = &RANDOM_ITEM(hosts);

			pass_ms(host, random_below(3));
			act(host, random_one_in(3) ? DEED_UNBAN : DEED_BAN, RANDOM_ITEM(prefixes));
			if (host != other && random_one_in(2))
				tell(host, other);
		}
		tell(&hosts[1], &hosts[0]);
		tell(&hosts[2], &hosts[0]);
		tell(&hosts[0], &hosts[1]);
		tell(&hosts[1], &hosts[2]);
		cr_expect(json_equal(bans_of_host(&hosts[0]), bans_of_host(&hosts[1])));
		cr_expect(json_equal(bans_of_host(&hosts[0]), bans_of_host(&hosts[2])));
		for_each_case(host, hosts)
			host_free(host);
	}
}

Test(ledger, takes_only_orders_that_are_written_as_weir_writes_them)
{
	static const struct {
		const char *key;
		const char *terms;
		bool is_valid;
	} cases[] = {
		{ "switch dns", "00000000000001 " NEVER " 2", true },
		{ "imposed 2001:db8::/64 dns.each", "00000000000001 " NEVER " 0", true },
		{ "switch dns", "00000000000001 " NEVER " 3", false },
		{ "switch dns", NEVER " " NEVER " 0", false },
		{ "switch dns", "1 2 0", false },
		{ "switch dns", "", false },
		{ "switch \033[2J", "00000000000001 " NEVER " 0", false },
		{ "switch", "00000000000001 " NEVER " 0", false },
		{ "ban 192.0.2.1/32", "00000000000001 " NEVER " 0", false },
		{ "ban 192.0.2.1 dns", "00000000000001 " NEVER " 0", false },
		{ "imposed 192.0.2.1", "00000000000001 " NEVER " 0", false },
		{ "pardon 192.0.2.1", "00000000000001 " NEVER " 0", false },
	};

	for_each_case(tried, cases) {
		json_auto_t *pair = json_pack("[ss]", tried->key, tried->terms);
		struct order order;

		expect_number(order_decode(pair, &order), tried->is_valid, "For %s.", tried->key);
	}
}
