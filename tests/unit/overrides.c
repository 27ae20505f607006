// Bans by hand and switches as layouts 3 and 4 kept them, and what they do to a plan.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/text_builder.h"
#include "datapath/load/upgrade.h"
#include "packets.h"
#include "plan/decision.h"

// Later releases must read these, so they never change.
static const char of_one_host[] =
	"{\"switches\":{\"web\":\"off\",\"dns\":\"on\"},"
	"\"bans\":{\"2001:db8:1::/48\":{\"ends_ns\":7000},\"198.18.0.0/16\":{}}}";
static const char of_a_member[] =
	"{\"switches\":{\"web\":\"off\"},\"bans\":{\"198.18.0.1\":{},\"198.18.0.3\":{\"ends_ns\":9}"
	"},"
	"\"fleet\":{\"ledger\":{\"last_deed_ns\":1,\"orders\":["
	"[\"ban 198.18.0.1\",\"00000000000050 99999999999999 0\",-1,1],"
	"[\"ban 198.18.0.2\",\"00000000000051 99999999999999 0\",-1,1],"
	"[\"lift 198.18.1.0/24\",\"00000000000052 00000000000099 0\",800,1],"
	"[\"switch web\",\"00000000000053 99999999999999 1\",-1,1]]},"
	"\"deeds\":[{\"unban\":\"198.18.0.2\",\"done_ns\":2},"
	"{\"ban\":\"198.18.0.3\",\"done_ns\":3,\"ends_ns\":9}]}}";

static void expect_ops(const char *stored, const char *expected)
{
	json_auto_t *overrides = must_exist(json_loads(stored, 0, NULL));
	CLEANUP(ops_free) struct ops ops = { 0 };
	AUTO_TEXT listed = { 0 };
	char text[PREFIX_TEXT_BYTES];

	upgrade_list_ops(overrides, &ops);
	vector_for_each(op, &ops) {
		text_add(&listed, "%s %s", op_kind_names[op->kind],
			 op->kind == OP_SWITCH ? op->text : prefix_format(&op->prefix, text));
		if (op->kind == OP_SWITCH)
			text_add(&listed, " %s", switch_position_names[op->position]);
		if (op->ends_ns != BAN_NEVER_ENDS)
			text_add(&listed, " until %llu", (unsigned long long)op->ends_ns);
		if (op->stamp)
			text_add(&listed, ", %s %llu",
				 op->origin == ORIGIN_FLEET ? "fleet" : "hand",
				 (unsigned long long)op->stamp);
		text_add(&listed, "\n");
	}
	expect_text(listed.data, expected);
}

Test(overrides, of_one_host_are_read_as_they_were_stored)
{
	expect_ops(of_one_host, "ban 2001:db8:1::/48 until 7000\nban 198.18.0.0/16\n"
				"switch web off\nswitch dns on\n");
}

Test(overrides, of_a_member_keep_the_fleets_stamps_and_what_is_pending)
{
	expect_ops(of_a_member, "ban 198.18.0.1\nban 198.18.0.3 until 9\nswitch web off\n"
				"ban 198.18.0.1, fleet 50\n"
				"lift 198.18.1.0/24 until 800, fleet 52\n"
				"switch web off, fleet 53\n"
				"lift 198.18.0.2 until 604800000000002, hand 54\n"
				"ban 198.18.0.3 until 9, hand 55\n");
}

#define SERVICES "services: {web: {match: tcp/80}, dns: {match: tcp/53}}\n"

Test(overrides, shut_out_all_but_the_allowed_unless_it_is_a_dry_run)
{
	static const struct {
		const char *yaml;
		bool is_banned;
		unsigned port;
		bool shuts_out;
	} cases[] = {
		{ SERVICES, false, 80, true },
		{ SERVICES, false, 53, false },
		{ SERVICES, true, 53, true },
		{ SERVICES, true, 22, true },
		{ SERVICES "allow: 198.18.0.0/15", true, 80, false },
		{ SERVICES "dry-run: true", true, 80, false },
	};

	for_each_case(given, cases) {
		AUTO_RULES rules = rules_of(given->yaml);
		AUTO_PLAN plan = plan_of(&rules, NULL);
		AUTO_FREE bool *is_off = allocate_zeroed(LIMIT_ID_COUNT, sizeof(*is_off));
		struct packet syn = packet_of(
			&(struct probe){ .flow = flow_to(address("198.18.1.1"), given->port),
					 .transport = TRANSPORT_TCP });

		is_off[plan.services.items[BUILTIN_SERVICE_COUNT].id] = true;
		expect_number(plan_shuts_out(&plan, &syn, DIRECTION_IN,
					     (struct by_hand){ given->is_banned, is_off }),
			      given->shuts_out, "To %u, under %s", given->port, given->yaml);
	}
}
