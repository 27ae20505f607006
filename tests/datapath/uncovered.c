// Whatever the rules, and whatever floods come beside it, traffic that no rule covers passes.
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <pcap/dlt.h>

#include "../support/matching.h"
#include "../support/random.h"
#include "../support/scratch.h"
#include "captures.h"
#include "fixture.h"
#include "replayed.h"

TestSuite(uncovered, .init = scratch_enter, .fini = scratch_remove);

// A flood outlasts the largest built-in burst, and comes much faster than that refills.
enum { ROUNDS = 6, SERVICES = 8, FLOODS = 3, FLOOD_PACKETS = 14000, GAP_NS = 2000 };
enum { BYSTANDER_ODDS = 4, PIECE_BYTES = 1000, MARK = 0x77, MARK_OFFSET = 2 * ETH_ALEN - 1 };

#define MARKED "ether[11] == 0x77"

enum shape {
	SHAPE_SYN,
	SHAPE_SEGMENT,
	SHAPE_DATAGRAM,
	SHAPE_FIRST_FRAGMENT,
	SHAPE_ECHO,
	SHAPE_TUNNEL,
	// These have built-in budgets.
	SHAPE_LATER_FRAGMENT,
	SHAPE_ICMP_ERROR,
	SHAPE_ON_LINK, // neighbour discovery or IGMP
	SHAPE_DHCP,
	SHAPE_COUNT,
};

static enum transport transport_of(enum shape shape, enum family family)
{
	if (shape <= SHAPE_SEGMENT)
		return TRANSPORT_TCP;
	if (shape == SHAPE_TUNNEL || (shape == SHAPE_ON_LINK && family == FAMILY_V4))
		return TRANSPORT_OTHER;
	return shape == SHAPE_ECHO || shape == SHAPE_ICMP_ERROR || shape == SHAPE_ON_LINK
		       ? TRANSPORT_ICMP
		       : TRANSPORT_UDP;
}

// Each datagram has an identifier of its own, or a later fragment could follow another's first.
static struct frame piece(struct flow flow, bool is_first)
{
	static uint16_t id;
	struct frame frame = ip_frame(flow);

	frame_add_fragment(&frame, (uint16_t)(2 * id++ + is_first), is_first ? 0 : PIECE_BYTES,
			   is_first);
	if (!is_first) {
		frame_add_protocol(&frame, IPPROTO_UDP, 8);
		return frame;
	}
	frame_add_udp(&frame, flow);
	return claiming_udp_bytes(frame, 2 * PIECE_BYTES);
}

static struct frame frame_of(enum shape shape, struct flow flow)
{
	bool v4 = flow.source.family == FAMILY_V4;

	switch (shape) {
	case SHAPE_SYN:
		return tcp_frame(flow, TCP_BIT_SYN);
	case SHAPE_SEGMENT:
		return tcp_frame(flow, TCP_BIT_ACK);
	case SHAPE_FIRST_FRAGMENT:
	case SHAPE_LATER_FRAGMENT:
		return piece(flow, shape == SHAPE_FIRST_FRAGMENT);
	case SHAPE_ECHO:
		return icmp_frame(flow, v4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST);
	case SHAPE_TUNNEL:
		return protocol_frame(flow, IPPROTO_GRE);
	case SHAPE_ICMP_ERROR:
		return icmp_frame(flow, v4 ? ICMP_DEST_UNREACH : ICMP6_PACKET_TOO_BIG);
	case SHAPE_ON_LINK:
		return v4 ? with_hop_limit(protocol_frame(flow, IPPROTO_IGMP), 1)
			  : with_hop_limit(icmp_frame(flow, ND_NEIGHBOR_ADVERT), 255);
	default:
		return udp_frame(flow);
	}
}

static struct probe random_probe(enum shape shape)
{
	enum family family = random_one_in(2) ? FAMILY_V4 : FAMILY_V6;
	struct probe probe = {
		.flow = { world_host(family, random_below(WORLD_HOSTS)),
			  world_host(family, random_below(WORLD_HOSTS)),
			  (uint16_t)random_between(WORLD_FIRST_SOURCE_PORT, WORLD_LAST_SOURCE_PORT),
			  (uint16_t)random_between(WORLD_FIRST_PORT, WORLD_LAST_PORT) },
		.transport = transport_of(shape, family),
	};

	if (shape == SHAPE_DHCP) {
		probe.flow.source_port =
			family == FAMILY_V4 ? DHCP_SERVER_PORT : DHCPV6_SERVER_PORT;
		probe.flow.destination_port =
			family == FAMILY_V4 ? DHCP_CLIENT_PORT : DHCPV6_CLIENT_PORT;
	}
	return probe;
}

// The only top-level limits here count connections.
static bool is_covered(const struct rules *rules, enum shape shape, const struct probe *probe)
{
	return model_listing(rules, &probe->flow.source) == LISTING_DENY ||
	       model_service(rules, probe) || (rules->limits.count && shape == SHAPE_SYN);
}

static void add_random_rules(struct text *yaml)
{
	static const char *const limits[] = {
		"rate: 0 pps",
		"rate: 100 pps",
		"rate: 20 kB/s",
		"per: source, rate: 5 pps, ban: {after: 3, for: 1h, unproven: true}",
		"per: network, rate: 10 cps, refuse: reject",
		"per: port, rate: 50 pps, algorithm: sliding-window",
		"per: source, rate: 10 pps, queue: 1s",
		"per: source, concurrent: 2",
	};
	struct error error;

	if (random_one_in(2))
		text_add(yaml, "deny: [198.18.1.128/25, '2001:db8:2::/48']\n");
	if (random_one_in(3))
		text_add(yaml, "limits: {top: {rate: 10 cps}}\n");
	text_add(yaml, "services:\n");
	for (unsigned left = random_between(1, SERVICES); left;) {
		size_t valid_bytes = yaml->bytes;

		text_add(yaml, "  s%u: {", left);
		add_random_match(yaml);
		text_add(yaml, ", limits: {l: {%s}}}\n", RANDOM_ITEM(limits));
		if (try_check(yaml->data, &error))
			text_cut(yaml, valid_bytes);
		else
			left--;
	}
}

static void add_record(struct records *records, struct frame frame)
{
	uint64_t time_ns = NS_PER_DAY + records->count * GAP_NS;

	*vector_append(records) = (struct record){ frame, time_ns, NULL };
}

static void add_bystander(struct records *records, const struct rules *rules)
{
	enum shape shape = (enum shape)random_below(SHAPE_COUNT);
	struct probe probe = random_probe(shape);
	struct frame frame = frame_of(shape, probe.flow);

	frame.data[MARK_OFFSET] = MARK;
	if (!is_covered(rules, shape, &probe))
		add_record(records, frame);
}

// Each round has a flood of the next shape that has a budget.
static void write_traffic(const struct capture_file *file, const struct rules *rules,
			  unsigned round)
{
	AUTO_FREE struct records records = { 0 };
	enum shape floods[FLOODS] = { SHAPE_LATER_FRAGMENT +
				      round % (SHAPE_COUNT - SHAPE_LATER_FRAGMENT) };

	for (size_t i = 1; i < FLOODS; i++)
		floods[i] = (enum shape)random_below(SHAPE_COUNT);
	for (unsigned sent = 0; sent < FLOODS * FLOOD_PACKETS; sent++) {
		enum shape shape = floods[sent % FLOODS];
		struct flow flow = random_probe(shape).flow;

		if (random_one_in(2))
			flow.source = stranger(flow.source.family, (uint32_t)random_next());
		add_record(&records, frame_of(shape, flow));
		if (random_one_in(BYSTANDER_ODDS))
			add_bystander(&records, rules);
	}
	capture_write(file, &records);
}

Test(uncovered, traffic_passes_under_random_rules_and_floods)
{
	const struct capture_file file = { "in.pcap", PCAP_NANOSECONDS, DLT_EN10MB, 128 };
	const struct replay_options options = { .capture_path = file.path,
						.passed_path = "passed.pcap" };
	uint64_t bystanders = 0, refused = 0;

	require_kernel();
	for (unsigned round = 0; round < ROUNDS; round++) {
		AUTO_TEXT yaml = { 0 };
		json_auto_t *snapshot = NULL;
		struct error error;

		add_random_rules(&yaml);

		AUTO_RULES rules = rules_of(yaml.data);

		write_traffic(&file, &rules, round);
		assert_succeeds(replay_to_json(&rules, &options, &snapshot, &error), error);

		uint64_t sent = capture_total(file.path, MARKED).packets;

		expect_number(capture_total(options.passed_path, MARKED).packets, sent,
			      "Under these rules:\n%s", yaml.data);
		bystanders += sent;
		refused += count_at_path(snapshot, "refused");
	}
	cr_expect(bystanders > FLOOD_PACKETS / 10 && refused > 0, "the rounds tried nothing");
}
