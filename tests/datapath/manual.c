// Bans by hand and switches, written while the programs run.
#include "../support/random.h"
#include "datapath/maps/manual_bans.h"
#include "fixture.h"

#define RULES "allow: 198.18.9.9\nservices: {dns: {match: udp/53}, web: {match: tcp/80}}"
#define AUTO_BANS CLEANUP(manual_bans_close) struct manual_bans

static struct manual_bans open_bans(void)
{
	struct manual_bans bans = { 0 };
	struct error error;

	load_rules(1, RULES);
	assert_succeeds(manual_table_open(&bans.table, loaded_state(), true, &error), error);
	return bans;
}

static void publish(struct manual_bans *bans)
{
	struct error error;

	if (bans->must_tidy)
		assert_succeeds(manual_table_tidy(&bans->table, bans->now_ns, &error), error);
	bans->must_tidy = false;
	assert_succeeds(manual_table_publish(&bans->table, &error), error);
}

static bool ban(struct manual_bans *bans, struct prefix prefix, uint64_t ends_ns)
{
	struct error error;

	bans->now_ns = clock_now_ns();

	int result = manual_bans_add(bans, &prefix, ends_ns, NULL, &error);

	cr_assert(result >= 0, "%s", error.text);
	publish(bans);
	return result;
}

static void lift(struct manual_bans *bans, struct prefix prefix)
{
	CLEANUP(ops_free) struct ops around = { 0 };
	struct error error;

	bans->now_ns = clock_now_ns();
	assert_succeeds(manual_bans_lift(bans, &prefix, &around, &error), error);
	publish(bans);
}

static bool is_served(struct prefix source)
{
	return passes(udp_frame(flow_to(source, 53)));
}

enum { HOSTS = 24, STEPS = 500 };

// Each shares a prefix of any length with an earlier one.
static void draw_hosts(struct prefix hosts[HOSTS])
{
	for (unsigned i = 0; i < HOSTS; i++) {
		hosts[i] = i < FAMILY_COUNT ? client(i, 1, 1) : hosts[random_below(i)];

		unsigned bit = random_between(8, family_bits(hosts[i].family) - 1);

		hosts[i].address[bit / 8] ^= (uint8_t)(0x80 >> bit % 8);
	}
}

// For each length of the host's prefixes, when that one's ban ends for the host, and for the rest.
struct host_model {
	uint64_t ends_ns[MANUAL_PAST_LONGEST];
	uint64_t whole_ends_ns[MANUAL_PAST_LONGEST];
};

static void model_lift(struct host_model *model, unsigned length)
{
	memset(model->ends_ns, 0, sizeof(model->ends_ns));
	memset(&model->whole_ends_ns[length], 0, (MANUAL_PAST_LONGEST - length) * sizeof(uint64_t));
}

static void model_ban(struct host_model *model, unsigned length, uint64_t until_ns)
{
	bool is_excepted = model->whole_ends_ns[length] > clock_now_ns() && !model->ends_ns[length];

	model->whole_ends_ns[length] = until_ns;
	model->ends_ns[length] = is_excepted ? 0 : until_ns;
}

static bool model_is_banned(const struct host_model *model)
{
	for_each_case(end_ns, model->ends_ns)
		if (*end_ns > clock_now_ns())
			return true;
	return false;
}

static struct prefix either(struct prefix a, struct prefix b)
{
	return random_one_in(2) ? a : b;
}

Test(manual, bans_and_lifts_of_any_length_agree_with_a_model)
{
	AUTO_BANS bans = open_bans();
	struct prefix hosts[HOSTS], last_banned = address("100.64.0.0/10");
	static struct host_model models[HOSTS];
	unsigned refused = 0;

	draw_hosts(hosts);
	for (int step = 0; step < STEPS; step++) {
		struct prefix prefix = RANDOM_ITEM(hosts);
		uint64_t until_ns =
			random_one_in(8) ? BAN_NEVER_ENDS
					 : clock_now_ns() + random_between(1, 40) * NS_PER_SECOND;
		bool lifts = random_one_in(2);

		if (!random_one_in(lifts ? 2 : 4))
			prefix_shorten(&prefix, (unsigned)random_below(prefix.length + 1U));
		if (lifts)
			lift(&bans, prefix);
		else
			prefix = last_banned = either(prefix, last_banned);

		bool is_made = !lifts && ban(&bans, prefix, until_ns);

		for (unsigned i = 0; i < HOSTS; i++) {
			if (!prefix_contains(&prefix, &hosts[i]))
				continue;
			if (lifts)
				model_lift(&models[i], prefix.length);
			else if (is_made)
				model_ban(&models[i], prefix.length, until_ns);
		}
		clock_advance(NS_PER_SECOND);
		for (unsigned i = 0; i < HOSTS; i++) {
			bool is_banned = model_is_banned(&models[i]);

			cr_assert(is_served(hosts[i]) != is_banned, "host %u at step %d", i, step);
			refused += is_banned;
		}
	}
	expect_between(refused, HOSTS * STEPS / 10, HOSTS * STEPS * 9 / 10);
}

Test(manual, the_table_grows_and_shrinks_without_losing_a_ban)
{
	enum { COUNT = 20000 };
	AUTO_BANS bans = open_bans();

	for (uint32_t i = 0; i < COUNT; i++) {
		ban(&bans, stranger(i % 2, 2 * i), BAN_NEVER_ENDS);
		cr_assert(!is_served(stranger(i / 2 % 2, i / 2 * 2)), "%u", i);
	}
	for (uint32_t i = 0; i < COUNT; i += 7)
		cr_assert(!is_served(stranger(i % 2, 2 * i)) &&
			  is_served(stranger(i % 2, 2 * i + 1)));
	ban(&bans, client(FAMILY_V4, 1, 1), BAN_NEVER_ENDS);
	lift(&bans, address("100.64.0.0/10"));
	lift(&bans, address("::/0"));
	expect_number(manual_table_slot_count(&bans.table), MANUAL_SET_SLOTS << MANUAL_LEAST_ORDER);
	cr_expect(!is_served(client(FAMILY_V4, 1, 1)) && is_served(stranger(FAMILY_V4, 0)));
}

Test(manual, bans_that_have_ended_give_up_their_room)
{
	AUTO_BANS bans = open_bans();

	for (uint32_t i = 0; i < 20000; i++) {
		ban(&bans, stranger(FAMILY_V4, i), clock_now_ns() + 100 * NS_PER_SECOND);
		clock_advance(NS_PER_SECOND);
	}
	expect_number(manual_table_slot_count(&bans.table), MANUAL_SET_SLOTS << MANUAL_LEAST_ORDER);
}

Test(manual, a_ban_spares_the_allowed_and_what_leaves)
{
	AUTO_BANS bans = open_bans();
	struct flow flow = flow_to(client(FAMILY_V4, 1, 1), 80);

	ban(&bans, address("0.0.0.0/0"), BAN_NEVER_ENDS);
	expect_action(tcp_frame(flow, TCP_BIT_ACK), "web: refused by ban");
	expect_action(udp_frame(flow), "none: refused by ban");
	cr_expect(is_served(address("198.18.9.9")));
	cr_expect(is_served(client(FAMILY_V6, 1, 1)));
	cr_expect(passes(outbound(tcp_frame(flow_reversed(flow), TCP_BIT_SYN))));
}

Test(manual, a_switch_that_is_off_refuses_only_new_work)
{
	AUTO_BANS bans = open_bans();
	uint16_t id = identity_of_service(loaded_simulator()->plan.identities, "web")->id;
	uint8_t *web = &bans.table.index->switches[id];
	struct flow flow = flow_to(client(FAMILY_V4, 1, 1), 80);

	*web = SWITCH_OFF + SWITCH_CHANGE;
	expect_action(tcp_frame(flow, TCP_BIT_SYN), "web: refused by switch");
	expect_action(tcp_frame(flow, TCP_BIT_ACK), "web: passed");
	cr_expect(passes(tcp_frame(flow_to(address("198.18.9.9"), 80), TCP_BIT_SYN)));
	cr_expect(is_served(flow.source));
	*web = SWITCH_ON;
	expect_action(tcp_frame(flow, TCP_BIT_SYN), "web: passed");
}
