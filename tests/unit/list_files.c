#include <sys/stat.h>

#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/forest.h"
#include "../support/matching.h"
#include "../support/scratch.h"
#include "../support/text_builder.h"
#include "packets.h"
#include "plan/compile.h"
#include "plan/decision.h"

TestSuite(list_files, .init = scratch_enter, .fini = scratch_remove);

static void expect_entries(const struct rules *rules, const char *expected)
{
	AUTO_TEXT text = { 0 };
	char prefix[PREFIX_TEXT_BYTES];

	text_add(&text, "%s", "");
	vector_for_each(entry, &rules->file_entries)
		text_add(&text, "%s%c%s", text.bytes ? " " : "",
			 entry->listing == LISTING_ALLOW ? '+' : '-',
			 prefix_format(&entry->prefix, prefix));
	expect_text(text.data, expected);
}

Test(list_files, lie_beside_the_rules_and_are_shown_by_their_full_paths)
{
	AUTO_FREE char *dir = realpath(".", NULL);
	AUTO_FREE char *yaml = format_text(
		"deny-files: [bad, empty, %s/elsewhere]\nallow-files: [../good]\n", dir);
	AUTO_FREE char *full_path = format_text("%s/etc/bad", dir);
	AUTO_RULES rules = { 0 };
	struct error error;

	cr_assert(mkdir("etc", 0700) == 0);
	scratch_write("etc/bad", "198.18.0.1\n");
	scratch_write("etc/empty", "");
	scratch_write("elsewhere", "198.18.0.2\n");
	scratch_write("good", "198.18.0.3\n");
	assert_succeeds(rules_parse_text(&rules, "text", yaml, &error), error);
	for (int reading = 0; reading < 2; reading++) {
		assert_succeeds(rules_read_files(&rules, "etc/weir.yaml", &error), error);
		expect_entries(&rules, "+198.18.0.3 -198.18.0.1 -198.18.0.2");
	}
	expect_text(node_item(node_get(rules.document, "deny-files"), 0)->text, full_path);
	cr_expect(key_names_files("Deny-Files") && !key_names_files("deny"));
}

Test(list_files, hold_a_bounded_number_of_entries)
{
	AUTO_RULES rules = { 0 };
	struct error error;

	scratch_write("feed", "198.18.0.1\n198.18.0.2\n");
	assert_succeeds(rules_parse_text(&rules, "text", "deny-files: feed", &error), error);
	rules.inline_entries.count = MAX_LIST_ENTRIES - 1;
	cr_assert(rules_read_files(&rules, "weir.yaml", &error));
	expect_text_has(error.text,
			"/feed:2:1: one entry too many; the most in all lists is 4000000");
}

static struct packet packet_from(const char *source, uint16_t port)
{
	struct probe probe = { .flow = flow_to(address(source), port), .transport = TRANSPORT_UDP };

	return packet_of(&probe);
}

static enum listing listing_of(const struct plan *plan, const char *source)
{
	struct packet packet = packet_from(source, 0);

	return forest_look_up(&plan->forest, plan->settings.list_root[FAMILY_V4], &packet);
}

static bool is_shut_out(const struct rules *rules, const char *source, uint16_t port)
{
	AUTO_PLAN plan = plan_of(rules, NULL);
	struct packet packet = packet_from(source, port);

	return plan_shuts_out(&plan, &packet, DIRECTION_IN, (struct by_hand){ 0 });
}

Test(list_files, deny_nobody_who_is_allowed_or_a_proxy)
{
	scratch_write("bad", "198.18.0.0/15\n198.18.1.1\n198.18.2.1\n198.18.3.1\n198.18.4.1\n"
			     "198.18.1.2\n");
	scratch_write("good", "198.18.3.0/24\n");
	scratch_write("cdn", "198.18.4.0/24\n");

	AUTO_RULES rules =
		rules_of("{deny-files: bad, allow-files: good, proxies-files: cdn, "
			 "allow: 198.18.1.0/24, proxies: 198.18.2.0/24, deny: 198.18.1.2}");
	AUTO_PLAN plan = plan_of(&rules, NULL);

	expect_number(listing_of(&plan, "198.18.0.1"), LISTING_DENY);
	expect_number(listing_of(&plan, "198.18.1.1"), LISTING_ALLOW);
	expect_number(listing_of(&plan, "198.18.1.2"), LISTING_DENY);
	expect_number(listing_of(&plan, "198.18.2.1"), LISTING_PROXY);
	expect_number(listing_of(&plan, "198.18.3.1"), LISTING_ALLOW);
	expect_number(listing_of(&plan, "198.18.4.1"), LISTING_PROXY);
}

#define CLOSED "limits: {none: {rate: 0 packets/s}}"

Test(list_files, that_allow_spare_what_this_host_sends_too)
{
	struct packet packet = packet_from("198.18.9.1", 53);

	packet_swap_addresses(&packet);
	scratch_write("hosts", "198.18.9.1\n");
	for (int allows = 0; allows < 2; allows++) {
		AUTO_FREE char *yaml = format_text(
			"%s-files: [hosts]\nservices: {out: {direction: out, match: udp/53, " CLOSED
			"}}",
			allows ? "allow" : "deny");
		AUTO_RULES rules = rules_of(yaml);
		AUTO_PLAN plan = plan_of(&rules, NULL);

		expect_number(plan_shuts_out(&plan, &packet, DIRECTION_OUT, (struct by_hand){ 0 }),
			      !allows);
	}
}

Test(list_files, narrow_a_service_together_with_what_is_typed)
{
	scratch_write("one", "198.18.9.0/24\n198.18.1.0/24\n198.18.2.0/24\n198.18.1.7\n");
	scratch_write("two", "2001:db8:1::/48\n198.18.5.5\n");

	AUTO_RULES rules = rules_of("services: {out: {match: udp/53, from: 198.18.7.7, "
				    "from-files: [one, two], " CLOSED "}}");
	const char *const inside[] = { "198.18.1.0", "198.18.2.255", "198.18.9.9",
				       "198.18.5.5", "198.18.7.7",   "2001:db8:1::9" };
	const char *const outside[] = { "198.18.0.255", "198.18.3.0", "198.18.5.6",
					"2001:db8:2::" };
	AUTO_PLAN plan = plan_of(&rules, NULL);

	for_each_case(source, inside)
		cr_expect(is_shut_out(&rules, *source, 53) && !is_shut_out(&rules, *source, 54),
			  "%s", *source);
	for_each_case(source, outside)
		cr_expect(!is_shut_out(&rules, *source, 53), "%s", *source);
	expect_number(plan.settings.host_filter_shift, 0, "other packets look nothing up");
}

Test(list_files, never_make_a_service_invalid_by_what_they_hold)
{
	static const char *const contents[] = { "", "0.0.0.0/0\n::/0\n", "2001:db8::1\n" };
	struct error error;

	for_each_case(content, contents) {
		scratch_write("feed", *content);

		AUTO_RULES rules =
			rules_of("services: {a: {match: udp/53, from-files: feed, " CLOSED "},"
				 " b: {match: udp/53, from: 198.18.0.1},"
				 " c: {match: udp/53, from-files: feed, to: 198.18.0.2}}");

		expect_number(is_shut_out(&rules, "198.18.0.9", 53), content == &contents[1]);
	}
	cr_assert(try_check("services: {a: {match: udp}, b: {match: udp/53, to-files: feed}}",
			    &error));
	expect_text_has(error.text, "service 'b' can never match");
}

Test(list_files, that_are_lacking_lift_only_the_shut_outs_that_they_would_spare_from)
{
	scratch_write("admins", "");
	scratch_write("friends", "");
	scratch_write("bad", "198.18.1.0/24\n198.18.2.2\n");

	AUTO_RULES rules =
		rules_of("{allow-files: friends, deny-files: bad, services: {"
			 "in: {match: udp/22, from-files: admins},"
			 "rest: {match: udp/22, " CLOSED "}, db: {match: udp/5, " CLOSED "}}}");
	struct list_content *friends = &rules.list_files.items[0].content;
	struct list_content *admins = &rules.list_files.items[2].content;

	for (unsigned lacking = 4; lacking--;) {
		friends->is_incomplete = lacking & 1;
		admins->is_incomplete = lacking & 2;
		rules_join_lists(&rules);
		expect_number(is_shut_out(&rules, "198.18.0.1", 22), !lacking);
		expect_number(is_shut_out(&rules, "198.18.0.1", 5), !friends->is_incomplete);
		expect_number(is_shut_out(&rules, "198.18.1.1", 80), !friends->is_incomplete);
		cr_expect(is_shut_out(&rules, "198.18.2.2", 80));
	}
}

static struct plan plan_after(const struct rules *rules, const struct plan *previous)
{
	struct list_tables tables = { previous->lists, previous->forest.nodes.items,
				      previous->forest.slots.items };
	struct plan_inputs inputs = { .tick_ns = COARSE_TICK_NS, .lists = &tables };
	struct plan plan;
	struct error error;

	assert_succeeds(plan_compile(rules, &inputs, &plan, &error), error);
	return plan;
}

Test(list_files, of_services_are_classified_again_only_if_a_match_changes)
{
	static const char *const services[] = {
		"match: udp/53, from-files: one, dry-run: true",
		"match: udp/54, from-files: one",
		"match: udp/53, to-files: one",
		"match: udp/53, from-files: one, from: 198.18.7.7",
		"match: udp/53, from-files: one, to: 198.18.7.7",
		"match: udp/53, from-files: one, from-port: 7",
		"match: udp/53, from-files: one, direction: out",
	};

	scratch_write("one", "198.18.1.0/24\n2001:db8::1\n");

	AUTO_RULES first =
		rules_of("services: {a: {match: udp/53, from-files: one}, b: {match: any}}");
	AUTO_PLAN previous = plan_of(&first, NULL);

	for_each_case(service, services) {
		AUTO_FREE char *yaml =
			format_text("services: {a: {%s}, b: {match: any}}", *service);
		AUTO_RULES rules = rules_of(yaml);
		AUTO_PLAN afresh = plan_of(&rules, NULL);
		AUTO_PLAN plan = plan_after(&rules, &previous);

		expect_number(plan.forest.nodes.count == 0, service == services, "%s", *service);
		expect_number(plan.settings.tree_depth, afresh.settings.tree_depth);
		cr_expect(plan.settings.shares_ports);
		cr_expect(!memcmp(plan.ports, afresh.ports, DIRECTION_COUNT * sizeof(*plan.ports)));
	}
}
