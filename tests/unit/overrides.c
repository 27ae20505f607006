// Switches and bans by hand.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/text_builder.h"
#include "packets.h"

// As release 0.1.0 stores them. Later releases must read this, so it never changes.
static const char stored[] =
	"{\"switches\":{\"web\":\"off\",\"dns\":\"on\"},"
	"\"bans\":{\"2001:db8:1::/48\":{\"ends_ns\":7000},\"198.18.1.1\":{\"ends_ns\":5000},"
	"\"198.18.0.0/16\":{}}}";

static json_t *stored_overrides(void)
{
	return must_exist(json_loads(stored, 0, NULL));
}

static void expect_bans(const json_t *overrides, const char *expected)
{
	AUTO_FREE struct manual_bans bans = { 0 };
	AUTO_TEXT listed = { 0 };
	char text[PREFIX_TEXT_BYTES];

	overrides_list_bans(overrides, &bans);
	text_add(&listed, "%s", "");
	vector_for_each(ban, &bans) {
		text_add(&listed, "%s", prefix_format(&ban->prefix, text));
		if (ban->ends_ns != BAN_NEVER_ENDS)
			text_add(&listed, " until %llu", (unsigned long long)ban->ends_ns);
		text_add(&listed, "; ");
	}
	expect_text(listed.data, expected);
}

static void ban(json_t *overrides, const char *text, uint64_t ends_ns)
{
	struct prefix prefix = address(text);

	overrides_ban(overrides, &prefix, ends_ns);
}

static size_t unban(json_t *overrides, const char *text)
{
	struct prefix prefix = address(text);

	return overrides_unban(overrides, &prefix);
}

Test(overrides, are_read_as_the_first_release_stored_them)
{
	json_auto_t *overrides = stored_overrides();

	expect_number(overrides_switch(overrides, "web"), SWITCH_OFF);
	expect_number(overrides_switch(overrides, "dns"), SWITCH_ON);
	expect_number(overrides_switch(overrides, "other"), SWITCH_AUTO);
	expect_bans(overrides,
		    "198.18.0.0/16; 198.18.1.1 until 5000; 2001:db8:1::/48 until 7000; ");
	expect_number(overrides_switch(NULL, "web"), SWITCH_AUTO);
	expect_bans(NULL, "");
}

Test(overrides, are_still_written_that_way)
{
	json_auto_t *expected = stored_overrides();
	json_auto_t *overrides = json_object();

	overrides_set_switch(overrides, "web", SWITCH_OFF);
	overrides_set_switch(overrides, "dns", SWITCH_OFF);
	overrides_set_switch(overrides, "dns", SWITCH_ON);
	overrides_set_switch(overrides, "other", SWITCH_OFF);
	overrides_set_switch(overrides, "other", SWITCH_AUTO);
	ban(overrides, "198.18.0.0/16", 1);
	ban(overrides, "198.18.0.0/16", BAN_NEVER_ENDS);
	ban(overrides, "198.18.1.1/32", 5000);
	ban(overrides, "2001:DB8:1:0::/48", 7000);
	cr_expect(json_equal(overrides, expected));
}

Test(overrides, never_shorten_a_ban)
{
	json_auto_t *overrides = stored_overrides();

	ban(overrides, "198.18.0.0/16", 9000);
	ban(overrides, "198.18.1.1", 4999);
	ban(overrides, "2001:db8:1::/48", 7001);
	expect_bans(overrides,
		    "198.18.0.0/16; 198.18.1.1 until 5000; 2001:db8:1::/48 until 7001; ");
}

Test(overrides, lift_the_bans_within_a_prefix)
{
	json_auto_t *overrides = stored_overrides();

	expect_number(unban(overrides, "198.18.2.2"), 0);
	expect_number(unban(overrides, "198.18.0.0/15"), 2);
	expect_bans(overrides, "2001:db8:1::/48 until 7000; ");
	expect_number(unban(overrides, "2001:db8:1::/48"), 1);
	expect_bans(overrides, "");
}

Test(overrides, lapse_with_their_time_or_their_service)
{
	AUTO_RULES rules = rules_of("services: {web: {match: tcp/80}}");
	json_auto_t *overrides = stored_overrides();
	json_auto_t *kept = overrides_still_in_force(overrides, &rules, 5000);

	expect_number(overrides_switch(kept, "web"), SWITCH_OFF);
	expect_number(overrides_switch(kept, "dns"), SWITCH_AUTO);
	expect_bans(kept, "198.18.0.0/16; 2001:db8:1::/48 until 7000; ");
}

static struct packet syn_from(const char *source, unsigned port)
{
	return packet_of(&(struct probe){ .flow = flow_to(address(source), port),
					  .transport = TRANSPORT_TCP });
}

#define SERVICES "services: {web: {match: tcp/80}, dns: {match: tcp/53}}\n"

Test(overrides, shut_out_all_but_the_allowed_unless_it_is_a_dry_run)
{
	static const struct {
		const char *yaml;
		const char *source;
		unsigned port;
		bool shuts_out;
	} cases[] = {
		{ SERVICES, "100.64.0.1", 80, true },
		{ SERVICES, "100.64.0.1", 53, false },
		{ SERVICES, "198.18.9.9", 53, true },
		{ SERVICES, "2001:db8:1::9", 22, true },
		{ SERVICES, "2001:db8:2::9", 22, false },
		{ SERVICES "allow: 198.18.0.0/15", "198.18.1.1", 80, false },
		{ SERVICES "dry-run: true", "198.18.1.1", 80, false },
	};
	json_auto_t *overrides = stored_overrides();

	for_each_case(given, cases) {
		AUTO_RULES rules = rules_of(given->yaml);
		AUTO_PLAN plan = plan_overridden(&rules, overrides);
		struct packet syn = syn_from(given->source, given->port);

		expect_number(plan_shuts_out(&plan, &syn, DIRECTION_IN), given->shuts_out,
			      "%s to %u, under %s", given->source, given->port, given->yaml);
	}
}

Test(overrides, that_nest_hold_until_the_later_end)
{
	static const struct {
		const char *source;
		uint64_t ends_ns;
	} cases[] = { { "198.18.0.1", 200 }, { "198.18.1.1", 200 }, { "198.18.2.1", 300 } };
	AUTO_RULES rules = rules_of(SERVICES);
	json_auto_t *overrides = json_object();

	ban(overrides, "198.18.0.0/16", 200);
	ban(overrides, "198.18.1.0/24", 100);
	ban(overrides, "198.18.2.0/24", 300);

	AUTO_PLAN plan = plan_overridden(&rules, overrides);

	for_each_case(given, cases) {
		struct packet syn = syn_from(given->source, 80);
		uint32_t found = look_up_within(&plan, plan.settings.manual_ban_root[FAMILY_V4],
						plan.settings.tree_depth, &syn);

		cr_assert(found, "%s is not banned", given->source);
		expect_number(plan.manual_ban_ends_ns.items[found - 1], given->ends_ns, "For %s.",
			      given->source);
	}
}
