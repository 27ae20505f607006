// Services that are narrowed by interface, cgroup and protocol, and keys by a destination's prefix.
#include "../support/scratch.h"
#include "../support/shell.h"
#include "fixture.h"
#include "plan/lookup.h"
#include "rules/origins.h"

static bool passes_from(struct frame frame, uint64_t origin)
{
	return simulated_frame_passes((struct simulated_frame){ .data = frame.data,
								.held_bytes = frame.header_bytes,
								.full_bytes = frame.full_bytes,
								.direction = frame.direction,
								.origin = origin });
}

Test(narrowing, gives_a_packet_to_the_first_service_that_takes_its_origin)
{
	static const char *const names[] = { "both", "unit", "card", "slice", "rest" };
	static const struct {
		const char *interface, *cgroup;
		unsigned owner;
	} cases[] = {
		{ "eth1", "a/b", 0 },  { "eth1", "a/b/c/d", 0 }, { "eth0", "a/b/c", 1 },
		{ "eth2", "a/b", 1 },  { "eth1", "a/bc", 2 },	 { "eth2", "none", 2 },
		{ "eth0", "a/bc", 3 }, { "eth0", "z", 3 },	 { "eth0", "ab", 4 },
	};

	load_rules(
		COARSE_TICK_NS,
		"services:\n"
		"  both: {direction: out, match: udp/1, interface: eth1, cgroup: a/b}\n"
		"  unit: {direction: out, match: udp/1, cgroup: /a/b/}\n"
		"  card: {direction: out, match: udp, interface: [eth1, eth2], to: 198.19.0.0/24}\n"
		"  slice: {direction: out, match: udp/1, cgroup: [a, z]}\n"
		"  rest: {direction: out, match: udp/1}\n"
		"  deep: {direction: out, match: udp/2, interface: eth0, cgroup: a/b/c}\n");

	const struct rules *rules = loaded_rules();
	const struct plan *plan = &loaded_simulator()->plan;
	struct flow flow = flow_to(client(FAMILY_V4, 1, 1), 1);
	uint64_t counts[ARRAY_LENGTH(names)] = { 0 };

	for_each_case(sent, cases) {
		struct packet packet = {
			.field[FIELD_DESTINATION_PORT] = 1,
			.origin = origin_of(rules_interface_number(rules, sent->interface),
					    rules_cgroup_number(rules, sent->cgroup)),
		};
		AUTO_FREE bool *may_own = allocate_zeroed(plan->services.count, sizeof(bool));

		counts[sent->owner]++;
		cr_expect(passes_from(outbound(udp_frame(flow)), packet.origin));
		expect_number(count_at_path(status(), "services.%s.passed", names[sent->owner]),
			      counts[sent->owner], "On %s from %s.", sent->interface, sent->cgroup);
		prefix_to_fields(&flow.destination, &packet, FIELD_DESTINATION_HIGH);
		plan_find_owners(plan, &packet, DIRECTION_OUT, 0, may_own);
		for (unsigned i = 0; i < ARRAY_LENGTH(names); i++)
			expect_number(may_own[BUILTIN_SERVICE_COUNT + i], i == sent->owner);
	}
}

Test(narrowing, tells_protocols_apart)
{
	static const struct {
		uint8_t protocol;
		const char *action;
	} cases[] = {
		{ 47, "tunnels: passed" },	  { 50, "tunnels: passed" },
		{ 4, "tunnels: passed" },	  { 89, "routing: passed" },
		{ 112, "routing: passed" },	  { 255, "last: passed" },
		{ 132, "sctp: refused by none" }, { 48, "rest: passed" },
	};

	load_rules(COARSE_TICK_NS, "services:\n"
				   "  tunnels: {match: [gre, esp, proto/4]}\n"
				   "  routing: {match: [OSPF, vrrp]}\n"
				   "  sctp: {match: sctp, limits: {none: {rate: 0 pps}}}\n"
				   "  last: {match: proto/255}\n"
				   "  rest: {match: any}\n");
	for_each_case(sent, cases)
		for_each_family(family)
			expect_action(
				protocol_frame(flow_to(client(family, 1, 1), 0), sent->protocol),
				sent->action, "Of protocol %u.", sent->protocol);
}

Test(narrowing, keys_a_destination_by_its_prefix)
{
	static const struct {
		unsigned port;
		const char *first, *same, *other;
	} cases[] = {
		{ 1, "100.64.2.1", "100.64.3.255", "100.64.4.1" },
		{ 1, "2001:db8:2::1", "2001:db8:3:ffff::9", "2001:db8:4::1" },
		{ 2, "100.64.2.1", "100.64.2.1", "100.64.2.0" },
		{ 2, "2001:db8::1:0:1", "2001:db8::1:ffff:2", "2001:db8::2:0:1" },
		{ 2, "2001:db8:1::1", "2001:db8:1::2", "2001:db8:1:1::1" },
		{ 3, "2001:db8::1", "2001:db8::ffff:0:0:1", "2001:db8:0:1::1" },
		{ 4, "2001:db8::1", "2001:db8::1", "2001:db8::" },
	};

#define SIZED(port, prefix) \
	"  s" #port ": {direction: out, match: udp/" #port \
	", limits: {l: {rate: 1 packet/h, per: destination, prefix: " prefix "}}}\n"
	load_rules(COARSE_TICK_NS, "services:\n" SIZED(1, "{v4: 23, v6: 47}") SIZED(2, "{v6: 96}")
					   SIZED(3, "{v6: 64}") SIZED(4, "{v4: 8}"));
	for_each_case(key, cases) {
		const char *destinations[] = { key->first, key->same, key->other };

		for (size_t i = 0; i < ARRAY_LENGTH(destinations); i++) {
			struct flow flow = { .destination = address(destinations[i]),
					     .destination_port = (uint16_t)key->port };

			flow.source = server(flow.destination.family, 1);
			expect_number(passes(outbound(udp_frame(flow))), i != 1, "To %s.",
				      destinations[i]);
		}
	}
}

Test(narrowing, is_replayed_as_the_options_say, .init = scratch_enter, .fini = scratch_remove)
{
	static const struct shell_case cases[] = {
		{ .line = "traffic frames --pcap a.pcap --port 53 --count 9 --rate 100 "
			  "--from 198.18.0.2 --to 100.64.0.1" },
		{ "weir replay a.pcap -c rules.yaml --local 198.18.0.2 --interface eth1 --cgroup "
		  "a/b",
		  .out = "*unit*outbound+( )9 *", .err = "" },
		{ "weir replay a.pcap -c rules.yaml --local 198.18.0.2 --interface eth1",
		  .out = "*unit*outbound+( )0 *", .err = "*'cgroup' match nothing*--cgroup" },
		{ "weir replay a.pcap -c rules.yaml --interface eth7", 2, .err = "*no 'eth7'*" },
	};

	require_kernel();
	scratch_write(
		"rules.yaml",
		"interfaces: [eth0, eth1]\n"
		"services: {unit: {direction: out, match: udp/53, interface: eth1, cgroup: a}}");
	expect_shell_cases(cases);
}
