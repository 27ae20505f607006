// Bans, lifts and switches on their way between hosts.
#include "../support/expect.h"
#include "../support/hosts.h"
#include "../support/random.h"
#include "fleet/exchange.h"

#define REDIS_MS 1800000000000ULL
#define NEVER "99999999999999"

// Each host's monotonic clock has an origin of its own.
struct host {
	struct oplog oplog;
	struct moment now;
	json_t *bans; // each that it was told to write, with its end
	int imposed;  // the bans of limits that it was told to write, less those to erase
};

static struct host host_up_for(uint64_t uptime_ns)
{
	struct host host = { .now = { REDIS_MS, uptime_ns }, .bans = json_object() };

	oplog_open(&host.oplog);
	return host;
}

static void host_free(struct host *host)
{
	oplog_close(&host->oplog);
	json_decref(host->bans);
}

#define AUTO_HOST CLEANUP(host_free) struct host

static void pass_ms(struct host *host, uint64_t duration_ms)
{
	host->now.redis_ms += duration_ms;
	host->now.local_ns += duration_ms * NS_PER_MS;
}

static void on_settled(void *context, const struct fleet_op *op, bool stands)
{
	struct host *host = context;
	char text[PREFIX_TEXT_BYTES];

	prefix_format(&op->prefix, text);
	if (op->kind == OP_IMPOSED)
		host->imposed += stands ? 1 : -1;
	else if (op->kind == OP_BAN && stands)
		json_object_set_new(host->bans, text, json_integer((json_int_t)op->ends_ns));
	else if (op->kind == OP_BAN)
		json_object_del(host->bans, text);
}

static void settle(struct host *host)
{
	oplog_settle(&host->oplog, host->now.local_ns, on_settled, host);
}

static void take(struct host *host, struct op op)
{
	op.made_ns = ++host->now.local_ns;
	oplog_add_ops(&host->oplog, &(struct ops){ &op, .count = 1 }, host->now);
	settle(host);
}

static void act(struct host *host, enum op_kind kind, const char *prefix)
{
	take(host, (struct op){ kind, .prefix = address(prefix), .ends_ns = BAN_NEVER_ENDS });
}

static void impose(struct host *host, const char *text)
{
	struct prefix prefix = address(text);
	uint64_t now_ns = ++host->now.local_ns;

	oplog_add_imposed(&host->oplog, &prefix, "dns.each", now_ns, now_ns + NS_PER_HOUR,
			  host->now);
	settle(host);
}

static void tell(const struct host *from, struct host *to)
{
	vector_for_each(op, &from->oplog.ops) {
		json_auto_t *pair = fleet_op_encode(op);
		struct fleet_op heard;

		cr_assert(fleet_op_decode(pair, &heard));
		oplog_hear(&to->oplog, heard, to->now);
	}
	settle(to);
}

Test(oplog, that_is_full_says_so_and_keeps_its_own_hosts_bans)
{
	AUTO_HOST host = host_up_for(NS_PER_SECOND);
	AUTO_HOST other = host_up_for(NS_PER_SECOND);
	struct fleet_op op = { OP_BAN, .stamp_ms = 1, .ends_ms = FLEET_OP_NEVER_ENDS_MS };

	for (unsigned i = 0; i <= MAX_FLEET_OPS_FOR_BANS; i++) {
		AUTO_FREE char *text =
			format_text("100.%u.%u.%u", 64 + (i >> 16), i >> 8 & 255, i & 255);

		cr_assert(!host.oplog.has_left_out);
		op.prefix = address(text);
		oplog_hear(&host.oplog, op, host.now);
	}
	cr_expect(host.oplog.has_left_out && !oplog_has_room_again(&host.oplog));
	act(&host, OP_BAN, "192.0.2.1");
	expect_number(host.oplog.ops.count, MAX_FLEET_OPS_FOR_BANS + 1);
	act(&other, OP_LIFT, "100.64.0.0/10");
	tell(&other, &host);
	cr_expect(oplog_has_room_again(&host.oplog));
	expect_number(json_object_size(host.bans), 1);
}

Test(oplog, stamps_its_ops_anew_when_the_clock_of_redis_is_set_far_back)
{
	AUTO_HOST host = host_up_for(NS_PER_SECOND);

	act(&host, OP_BAN, "192.0.2.1");
	act(&host, OP_BAN, "192.0.2.2");
	host.now.redis_ms -= 2 * MAX_STAMP_LEAD_MS;
	act(&host, OP_LIFT, "192.0.2.1");
	expect_number(json_object_size(host.bans), 1);
	vector_for_each(op, &host.oplog.ops)
		expect_between(op->stamp_ms, host.now.redis_ms, host.now.redis_ms + 1);
}

Test(oplog, keeps_a_bans_length_on_a_host_with_another_clock)
{
	AUTO_HOST old = host_up_for(400 * NS_PER_DAY);
	AUTO_HOST young = host_up_for(NS_PER_SECOND);

	take(&old, (struct op){ OP_BAN, .prefix = address("192.0.2.1"),
				.ends_ns = old.now.local_ns + 1 + NS_PER_HOUR });
	tell(&old, &young);
	expect_number(json_count_at(young.bans, "192.0.2.1"), NS_PER_SECOND + NS_PER_HOUR);
	pass_ms(&young, NS_PER_HOUR / NS_PER_MS);
	settle(&young);
	expect_number(young.oplog.ops.count, 0);
}

Test(oplog, lifts_only_earlier_bans_within_the_prefix)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);

	act(&host, OP_BAN, "192.0.2.1");
	act(&host, OP_BAN, "192.0.0.0/16");
	act(&host, OP_BAN, "2001:db8::1");
	act(&host, OP_LIFT, "192.0.2.0/24");
	act(&host, OP_BAN, "192.0.2.2");
	expect_number(json_object_size(host.bans), 3);
	cr_expect(!json_object_get(host.bans, "192.0.2.1"));
	expect_number(host.oplog.voided.count, 1);
}

Test(oplog, lifts_an_imposed_ban_around_the_address_too)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);

	impose(&host, "2001:db8::/64");
	impose(&host, "2001:db8::/64");
	impose(&host, "2001:db8:1::/64");
	expect_number(host.imposed, 2);
	act(&host, OP_LIFT, "2001:db8::7");
	expect_number(host.imposed, 1);
	impose(&host, "2001:db8::/64");
	expect_number(host.imposed, 2);
}

Test(oplog, puts_an_op_after_what_its_host_knew_though_rediss_clock_went_back)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);

	act(&host, OP_BAN, "192.0.2.1");
	host.now.redis_ms -= 3600000;
	act(&host, OP_LIFT, "192.0.2.1");
	expect_number(json_object_size(host.bans), 0);
}

Test(oplog, tells_a_host_what_stands_in_place_of_a_ban_that_it_brought)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);

	act(&host, OP_BAN, "192.0.2.1");
	json_object_clear(host.bans);
	take(&host, (struct op){ OP_BAN, ORIGIN_BROUGHT, .prefix = address("192.0.2.1"),
				 .ends_ns = 2 * NS_PER_DAY });
	expect_number(json_count_at(host.bans, "192.0.2.1"), BAN_NEVER_ENDS);
}

Test(oplog, ends_a_ban_with_the_fleet_though_a_boot_has_prolonged_it)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);

	take(&host, (struct op){ OP_BAN, ORIGIN_FLEET, .prefix = address("192.0.2.1"),
				 .stamp = REDIS_MS - 1, .ends_ns = 2 * NS_PER_DAY,
				 .fleet_ends_ms = REDIS_MS + NS_PER_HOUR / NS_PER_MS });
	expect_number(json_count_at(host.bans, "192.0.2.1"), host.now.local_ns + NS_PER_HOUR);
}

Test(oplog, passes_on_a_bans_reason)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);
	AUTO_HOST other = host_up_for(NS_PER_HOUR);

	take(&host, (struct op){ OP_BAN, .prefix = address("192.0.2.1"), .text = "100% née",
				 .ends_ns = BAN_NEVER_ENDS });
	tell(&host, &other);
	expect_text(other.oplog.ops.items[0].name, "100% née");
}

Test(oplog, sends_ops_by_hand_first_and_only_until_redis_has_them)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);

	impose(&host, "192.0.2.1");
	act(&host, OP_BAN, "192.0.2.2");

	AUTO_FREE struct fleet_ops first = oplog_list_unsent(&host.oplog, 1);
	char key[FLEET_OP_KEY_BYTES];

	expect_text(fleet_op_key(first.items, key), "ban 192.0.2.2");
	oplog_mark_sent(&host.oplog, &first);

	AUTO_FREE struct fleet_ops rest = oplog_list_unsent(&host.oplog, 9);

	expect_number(rest.count, 1);
}

Test(oplog, sends_each_op_once_wherever_it_left_off)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);
	size_t sent = 0;

	for (int i = 0; i < 10; i++) {
		AUTO_FREE char *text = format_text("192.0.2.%d", i);

		act(&host, OP_BAN, text);
	}
	for (int turn = 0; turn < 9; turn++) {
		AUTO_FREE struct fleet_ops unsent = oplog_list_unsent(&host.oplog, 3);

		sent += unsent.count;
		oplog_mark_sent(&host.oplog, &unsent);
		if (turn == 1)
			act(&host, OP_BAN, "192.0.2.0");
	}
	expect_number(sent, 11);
}

static void ban_for(struct host *host, const char *prefix, uint64_t duration_ns)
{
	take(host, (struct op){ OP_BAN, .prefix = address(prefix),
				.ends_ns = host->now.local_ns + 1 + duration_ns });
}

// Returns 0 if there is no such ban.
static uint64_t end_ms_of(const struct host *host, const char *text)
{
	struct prefix prefix = address(text);

	vector_for_each(op, &host->oplog.ops)
		if (op->kind == OP_BAN && prefix_compare(&op->prefix, &prefix) == 0)
			return op->ends_ms;
	return 0;
}

static void tell_everyone(struct host hosts[static 3])
{
	tell(&hosts[1], &hosts[0]);
	tell(&hosts[2], &hosts[0]);
	tell(&hosts[0], &hosts[1]);
	tell(&hosts[1], &hosts[2]);
}

Test(oplog, keeps_the_longest_ban_since_the_last_lift_on_every_host)
{
	for (int trial = 0; trial < 300; trial++) {
		struct host hosts[] = { host_up_for(NS_PER_HOUR), host_up_for(NS_PER_DAY),
					host_up_for(NS_PER_SECOND) };
		uint64_t longest_ms = 0;

		for (int step = 0; step < 12; step++) {
			struct host *host = &RANDOM_ITEM(hosts), *other = &RANDOM_ITEM(hosts);
			uint64_t duration_ms = random_between(1, 1000) * 1000;

			for_each_case(each, hosts)
				pass_ms(each, 10);
			if (random_one_in(6)) {
				act(host, OP_LIFT, random_one_in(2) ? "192.0.2.1" : "192.0.2.0/24");
				longest_ms = 0;
			} else {
				ban_for(host, "192.0.2.1", duration_ms * NS_PER_MS);
				if (host->now.redis_ms + duration_ms > longest_ms)
					longest_ms = host->now.redis_ms + duration_ms;
			}
			// A lift is heard no later than the bans that follow it.
			for_each_case(each, hosts)
				vector_for_each(op, &host->oplog.ops)
					if (each != host && op->kind == OP_LIFT)
						oplog_hear(&each->oplog, *op, each->now);
			if (host != other && random_one_in(2))
				tell(host, other);
		}
		tell_everyone(hosts);
		for_each_case(host, hosts) {
			expect_number(end_ms_of(host, "192.0.2.1"), longest_ms);
			host_free(host);
		}
	}
}

Test(oplog, waits_for_the_rest_of_the_log_before_it_issues_a_ban_again)
{
	AUTO_HOST host = host_up_for(NS_PER_DAY);
	struct fleet_op ban = { OP_BAN, address("192.0.2.1"), .stamp_ms = REDIS_MS + 9,
				.ends_ms = REDIS_MS + 3000 };
	struct fleet_op lift = { OP_LIFT, ban.prefix, .stamp_ms = REDIS_MS + 5,
				 .ends_ms = FLEET_OP_NEVER_ENDS_MS };

	act(&host, OP_BAN, "192.0.2.1");
	host.oplog.has_more_to_hear = true;
	oplog_hear(&host.oplog, ban, host.now);
	settle(&host);
	host.oplog.has_more_to_hear = false;
	oplog_hear(&host.oplog, lift, host.now);
	settle(&host);
	expect_number(end_ms_of(&host, "192.0.2.1"), ban.ends_ms);
}

Test(oplog, is_the_same_on_every_host_whatever_they_heard_when)
{
	static const char *const prefixes[] = { "192.0.2.1",	"192.0.2.2",	"192.0.2.0/30",
						"192.0.2.0/24", "198.51.100.1", "2001:db8::/32" };

	for (int trial = 0; trial < 200; trial++) {
		struct host hosts[] = { host_up_for(NS_PER_HOUR), host_up_for(NS_PER_DAY),
					host_up_for(NS_PER_SECOND) };

		for (int step = 0; step < 30; step++) {
			struct host *host = &RANDOM_ITEM(hosts), *other = &RANDOM_ITEM(hosts);

			pass_ms(host, random_below(3));
			act(host, random_one_in(3) ? OP_LIFT : OP_BAN, RANDOM_ITEM(prefixes));
			if (host != other && random_one_in(2))
				tell(host, other);
		}
		tell_everyone(hosts);
		cr_expect(json_equal(hosts[0].bans, hosts[1].bans));
		cr_expect(json_equal(hosts[0].bans, hosts[2].bans));
		for_each_case(host, hosts)
			host_free(host);
	}
}

Test(oplog, takes_only_ops_that_are_written_as_weir_writes_them)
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
		{ "ban 192.0.2.1", "00000000000001 " NEVER " 0 a%20scan", true },
		{ "ban 192.0.2.1", "00000000000001 " NEVER " 0 %1B[2J", false },
		{ "lift 192.0.2.1", "00000000000001 " NEVER " 0 scan", false },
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
		struct fleet_op op;

		expect_number(fleet_op_decode(pair, &op), tried->is_valid, "For %s.", tried->key);
	}
}
