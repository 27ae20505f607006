// The bans that hold everywhere.
#include "../support/text_builder.h"
#include "datapath/maps/ban_table.h"
#include "lanes.h"

#define BANNING(keys) \
	"{l: {rate: 1 connection/h, ban: {after: 2, for: 10m, everywhere: true}, " keys "}}"
#define SHOP(keys) "  shop: {match: tcp/8000, limits: " BANNING(keys) "}\n"
#define OTHERS \
	"  dns: {match: udp/53}\n" \
	"  mail: {match: tcp/25}\n" \
	"  ssh: {match: tcp/22}\n" \
	"  vpn: {match: udp/1194, priority: critical}\n"

enum { BAN_SECONDS = 600, AFTER = 2 };

static struct frame syn(struct prefix source, unsigned port)
{
	return tcp_frame(flow_to(source, port), TCP_BIT_SYN);
}

static bool tries(struct prefix source, unsigned port)
{
	static unsigned number;
	struct flow flow = flow_to(source, port);

	flow.source_port = (uint16_t)(2000 + number++ % 20000);
	return connects((struct tcp_connection){ flow, DIRECTION_IN, number * 100003, number });
}

static void earn_ban(struct prefix source, unsigned port)
{
	cr_assert(tries(source, port));
	for (unsigned i = 0; i < AFTER; i++)
		tries(source, port);
}

Test(everywhere, shuts_out_of_all_but_critical_services_and_unnamed_ports)
{
	load_rules(COARSE_TICK_NS, "services:\n" SHOP("per: source") OTHERS
		   "  calls: {match: tcp/80, direction: out}\n");
	for_each_family(family) {
		struct prefix banned = client(family, 1, 1);

		expect_action(syn(banned, 25), "mail: passed");
		earn_ban(banned, 8000);
		clock_advance(BAN_SECONDS * NS_PER_SECOND - 1);
		expect_action(syn(banned, 8000), "shop: refused by ban");
		expect_action(tcp_frame(flow_to(banned, 25), TCP_BIT_ACK), "mail: refused by ban");
		expect_action(udp_frame(flow_to(banned, 53)), "dns: refused by ban");
		cr_expect(!passes(syn(banned, 80)) && !passes(syn(banned, 443)));
		cr_expect(!passes(udp_frame(flow_to(banned, 443))));
		expect_action(syn(banned, 22), "ssh: passed");
		expect_action(udp_frame(flow_to(banned, 1194)), "vpn: passed");
		cr_expect(passes(syn(banned, 2222)) && passes(outbound(syn(banned, 80))));
		expect_action(syn(client(family, 1, 2), 25), "mail: passed");

		json_auto_t *bans = listed_bans();

		expect_number(json_array_size(bans), 1);
		expect_text(json_text_at(json_array_get(bans, 0), "cause"), "shop.l (everywhere)");
		cr_expect(json_is_true(json_object_get(json_array_get(bans, 0), "everywhere")));
		clock_advance(1);
		expect_action(syn(banned, 25), "mail: passed");
	}
}

Test(everywhere, spares_proxies_allowed_hosts_essential_traffic_and_replies)
{
	load_rules(COARSE_TICK_NS,
		   "proxies: 198.18.1.2\nallow: 198.18.1.3\nservices:\n" SHOP(
			   "per: network") "  high: {match: [tcp/9000-65535, udp/68]}\n");
	earn_ban(client(FAMILY_V4, 1, 1), 8000);

	struct prefix neighbour = client(FAMILY_V4, 1, 4);
	struct flow reply = flow_to(neighbour, 40000), dhcp = flow_to(neighbour, DHCP_CLIENT_PORT);

	cr_expect(passes(syn(client(FAMILY_V4, 1, 2), 9000)));
	cr_expect(passes(syn(client(FAMILY_V4, 1, 3), 9000)));
	cr_expect(!passes(tcp_frame(reply, TCP_BIT_ACK)) && !passes(udp_frame(dhcp)));
	cr_assert(passes(outbound(tcp_frame(flow_reversed(reply), TCP_BIT_SYN))));
	cr_expect(passes(tcp_frame(reply, TCP_BIT_SYN | TCP_BIT_ACK)));
	dhcp.source_port = DHCP_SERVER_PORT;
	cr_expect(passes(udp_frame(dhcp)));
}

Test(everywhere, a_critical_service_is_guarded_by_its_own_limit_alone)
{
	struct prefix first = client(FAMILY_V4, 1, 1), second = client(FAMILY_V4, 2, 1);

	load_rules(COARSE_TICK_NS, "limits: {top: {per: source, rate: 4 connections/min, "
				   "ban: {after: 1, for: 1h, everywhere: true}}}\n"
				   "services:\n"
				   "  ssh: {match: tcp/22, limits: " BANNING("per: source") "}\n");
	earn_ban(first, 22);
	for (unsigned i = 0; i < 5; i++)
		tries(second, 2222);
	clock_advance(60 * NS_PER_SECOND);
	cr_expect(!passes(syn(first, 80)) && !passes(syn(second, 80)));
	expect_action(syn(first, 22), "ssh: refused by ban");
	expect_action(tcp_frame(flow_to(first, 22), TCP_BIT_ACK), "ssh: passed");
	cr_expect(tries(second, 22) && tries(second, 2222));
}

Test(everywhere, a_dry_run_changes_no_verdict)
{
	struct prefix source = client(FAMILY_V6, 1, 1);

	load_rules(COARSE_TICK_NS, "services:\n" SHOP("per: source, dry-run: true") OTHERS
		   "  real: {match: tcp/9000, limits: " BANNING("per: source") "}\n");
	earn_ban(source, 8000);
	expect_action(syn(source, 8000), "shop: passed, would be refused by ban");
	expect_action(syn(source, 25), "mail: passed, would be refused by ban");
	expect_action(syn(source, 22), "ssh: passed");
	cr_expect(passes(syn(source, 443)));
	earn_ban(source, 9000);
	expect_action(syn(source, 25), "mail: refused by ban");
}

// Service number N is on port N, and has the prefix lengths that follow from that.
static void load_many(unsigned count, bool varies_lengths)
{
	AUTO_TEXT yaml = { 0 };

	text_add(&yaml, "services:\n");
	for (unsigned i = 1; i <= count; i++)
		text_add(&yaml,
			 "  s%u: {match: tcp/%u, priority: normal, limits: " BANNING(
				 "per: source, prefix: {v6: %u}") "}\n",
			 i, i, varies_lengths ? i : 64);
	load_rules(COARSE_TICK_NS, yaml.data);
}

Test(everywhere, a_thousand_limits_take_one_look_up_and_keep_their_own_strikes)
{
	struct prefix source = client(FAMILY_V4, 1, 1);

	load_many(1000, false);
	expect_number(loaded_simulator()->plan.settings.everywhere_length_count, 1);
	for (unsigned port = 1; port <= 100; port++)
		cr_assert(tries(source, port) && !tries(source, port));
	cr_assert(!tries(source, 1));
	expect_action(syn(source, 1000), "s1000: refused by ban");
}

Test(everywhere, takes_every_length_of_prefix)
{
	load_many(128, true);
	earn_ban(address("2001:db8:1::"), 128);
	earn_ban(address("2001:db8:2::"), 100);
	earn_ban(address("2001:db8:3::"), 48);
	cr_expect(!passes(syn(address("2001:db8:1::"), 1)));
	cr_expect(passes(syn(address("2001:db8:1::1"), 2)));
	cr_expect(!passes(syn(address("2001:db8:2::fff:ffff"), 3)));
	cr_expect(passes(syn(address("2001:db8:2::1000:0"), 4)));
	cr_expect(!passes(syn(address("2001:db8:3:ffff::1"), 5)));
}

// As a fleet and a start after a clean stop do.
static void write_ban(struct prefix source, uint64_t ends_ns)
{
	CLEANUP(ban_table_close) struct ban_table table = { 0 };
	struct error error;

	cr_assert(ban_table_follow(&table, loaded_state(), loaded_simulator()->plan.identities,
				   &error) >= 0);
	ban_table_write(&table, &(struct automatic_ban){ source, "shop.l", .ends_ns = ends_ns });
}

Test(everywhere, lasts_until_it_is_lifted_or_its_limit_goes)
{
	struct prefix earned = client(FAMILY_V4, 1, 1), told = client(FAMILY_V4, 1, 2);

	load_rules(COARSE_TICK_NS, "services:\n" SHOP("per: source"));
	earn_ban(earned, 8000);
	cr_expect(passes(syn(told, 8000)));
	write_ban(told, clock_now_ns() + NS_PER_HOUR);
	begin_reload("services:\n  new: {match: tcp/1, limits: " BANNING(
		"per: source") "}\n" OTHERS SHOP("per: source, algorithm: fixed-window"));
	finish_reload();
	cr_expect(!passes(syn(earned, 25)) && !passes(syn(told, 25)));
	write_ban(told, 0);
	cr_expect(!passes(syn(earned, 25)) && passes(syn(told, 25)));
	begin_reload(
		"services:\n  new: {match: tcp/1, limits: " BANNING("per: source") "}\n" OTHERS);
	finish_reload();
	cr_expect(passes(syn(earned, 25)));
}
