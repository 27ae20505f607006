// Replays captures through the real programs, under the rules that were suggested from them.
#include <glob.h>
#include <pcap/dlt.h>

#include "../support/random.h"
#include "../support/scratch.h"
#include "captures.h"
#include "enforced.h"
#include "fixture.h"
#include "replayed.h"
#include "suggest/packet_summary.h"
#include "suggest/suggest.h"

TestSuite(suggested, .init = scratch_enter, .fini = scratch_remove);

enum {
	ROUNDS = 8,
	EPISODES = 40,
	MAX_EPISODE_PACKETS = 1500,
	ESSENTIAL_PACKETS = 25000,
	DAMAGED_FRAMES = 30000
};

#define START_NS (1700000000 * NS_PER_SECOND)

// Its rules are enforced.
static json_t *suggestion_for(const char *path, struct prefixes local, double headroom)
{
	struct suggest_options options = { .source = path,
					   .local = local,
					   .margins.headroom = headroom };
	AUTO_PROPOSAL proposal = { 0 };
	struct error error;

	assert_succeeds(suggest(&options, &proposal, &error), error);

	json_t *suggestion = proposal_as_json(&proposal);
	AUTO_FREE char *enforced = without_dry_run(json_text_at(suggestion, "rules"));

	json_object_set_new(suggestion, "rules", json_string(enforced));
	return suggestion;
}

static json_t *replayed_under(const char *text, const char *path, struct prefixes local)
{
	AUTO_RULES rules = rules_of(text);
	struct replay_options options = { .capture_path = path, .local = local };
	json_t *snapshot = NULL;
	struct error error;

	require_kernel();
	assert_succeeds(replay_to_json(&rules, &options, &snapshot, &error), error);
	return snapshot;
}

static uint64_t refused_under(const char *text, const char *path, struct prefixes local)
{
	json_auto_t *snapshot = replayed_under(text, path, local);

	return count_at_path(snapshot, "refused");
}

// With no headroom, any miscount shows. Returns how many services were found.
static size_t expect_nothing_refused(const char *path, struct prefixes local)
{
	json_auto_t *suggestion = suggestion_for(path, local, 1);
	const char *rules = json_text_at(suggestion, "rules");

	expect_number(refused_under(rules, path, local), 0, "In %s, under:\n%s", path, rules);
	return json_object_size(json_object_get(suggestion, "services"));
}

enum kind { DATAGRAMS, SYNS, PINGS, ICMP_OF_ANY_TYPE, FRAGMENTS, MANGLED, EPISODE_KINDS };

struct episode {
	enum kind kind;
	enum family family;
	unsigned sources;
	unsigned first_port;
	unsigned ports;
	unsigned tags;
	bool has_extension;
	bool is_outbound;
};

static struct episode random_episode(void)
{
	static const unsigned ports[] = { 22, 53, 68, 80, 546, 8080, 27000, 50000 };
	static const unsigned sources[] = { 1, 1, 3, 200 };

	return (struct episode){ .kind = (enum kind)random_below(EPISODE_KINDS),
				 .family = (enum family)random_below(FAMILY_COUNT),
				 .sources = RANDOM_ITEM(sources),
				 .first_port = RANDOM_ITEM(ports),
				 .ports = random_one_in(4) ? 20 : 1,
				 .tags = random_one_in(3) ? random_between(1, 3) : 0,
				 .has_extension = random_one_in(4),
				 .is_outbound = random_one_in(6) };
}

static struct flow random_flow(const struct episode *episode)
{
	struct prefix peer = client(episode->family, 1, (uint8_t)random_below(episode->sources));

	if (episode->family == FAMILY_V6)
		peer.address[15] = (uint8_t)random_next();

	struct flow flow =
		flow_to(peer, episode->first_port + (unsigned)random_below(episode->ports));

	if (episode->is_outbound) {
		flow.source = flow.destination;
		flow.destination = peer;
	}
	flow.source_port =
		random_one_in(10) ? DHCP_SERVER_PORT : (uint16_t)random_between(32768, 60999);
	return flow;
}

static void mangle(struct frame *frame)
{
	frame->data[random_between(ETHER_HDR_LEN - 2, (unsigned)frame->header_bytes - 1)] =
		(uint8_t)random_next();
}

static struct frame random_frame(const struct episode *episode, unsigned number)
{
	struct flow flow = random_flow(episode);
	struct frame frame = frame_ethernet();

	for (unsigned tag = 0; tag < episode->tags; tag++)
		frame_add_vlan(&frame, ETH_P_8021Q);
	frame_add_ip(&frame, flow);
	if (episode->has_extension && episode->family == FAMILY_V4)
		frame_add_ipv4_options(&frame, 8);
	else if (episode->has_extension)
		frame_add_extension_header(&frame, IPPROTO_DSTOPTS, 16);
	if (episode->kind == FRAGMENTS)
		frame_add_fragment(&frame, (uint16_t)(number / 3), number % 3 * 8, number % 3 < 2);
	if (episode->kind == SYNS)
		frame_add_tcp(&frame, flow, random_one_in(4) ? TCP_BIT_ACK : TCP_BIT_SYN);
	else if (episode->kind == PINGS)
		frame_add_icmp(&frame, episode->family == FAMILY_V4 ? 8 : 128);
	else if (episode->kind == ICMP_OF_ANY_TYPE)
		frame_add_icmp(&frame, (uint8_t)random_below(144));
	else
		frame_add_udp(&frame, flow);
	if (episode->kind == MANGLED)
		mangle(&frame);
	return frame;
}

static struct packet_summary packet_summary_of_frame(const struct frame *frame)
{
	struct ethernet_frame held = { .held_bytes = frame->header_bytes,
				       .full_bytes = frame->full_bytes };

	memcpy(held.data, frame->data, held.held_bytes);
	return packet_summary_of(&held, 0, ETHERMTU);
}

// It leaves out the frames that no rules let through.
static void add_episode(struct records *records, uint64_t *now_ns)
{
	static const uint64_t max_gaps_ns[] = { 1, 100000, 3 * NS_PER_MS };
	struct episode episode = random_episode();
	uint64_t max_gap_ns = RANDOM_ITEM(max_gaps_ns);

	for (unsigned i = random_between(1, MAX_EPISODE_PACKETS); i; i--) {
		struct frame frame = random_frame(&episode, MAX_EPISODE_PACKETS - i);

		*now_ns += random_below(max_gap_ns);
		if (!packet_summary_of_frame(&frame).hides_header)
			*vector_append(records) = (struct record){ frame, *now_ns, NULL };
	}
	if (random_one_in(4))
		*now_ns -= random_below(3 * NS_PER_SECOND);
	else if (random_one_in(2))
		*now_ns += random_below(2 * NS_PER_SECOND);
}

Test(suggested, random_captures_lose_nothing)
{
	static const struct capture_file files[] = {
		{ "whole.pcap", PCAP_NANOSECONDS, DLT_EN10MB, 65535 },
		{ "whole.pcapng", PCAPNG, DLT_EN10MB, 65535 },
		{ "cooked.pcap", PCAP_MICROSECONDS, DLT_LINUX_SLL, 128 },
		{ "cut.pcap", PCAP_MICROSECONDS, DLT_EN10MB, 50 },
	};
	struct prefix addresses[] = { server(FAMILY_V4, 1), server(FAMILY_V6, 1) };

	for (size_t round = 0; round < ROUNDS; round++) {
		const struct capture_file *file = &files[round / 2 % ARRAY_LENGTH(files)];
		struct prefixes local = { addresses, round % 2 ? ARRAY_LENGTH(addresses) : 0 };
		AUTO_FREE struct records records = { 0 };
		uint64_t now_ns = START_NS;

		for (int i = 0; i < EPISODES; i++)
			add_episode(&records, &now_ns);
		capture_write(file, &records);
		expect_between(expect_nothing_refused(file->path, local), 1, SIZE_MAX);
	}
}

static const struct capture_file plain = { "in.pcap", PCAP_NANOSECONDS, DLT_EN10MB, 65535 };

static void add_burst(struct records *records, struct frame frame, unsigned count, uint64_t at_ns)
{
	while (count--)
		*vector_append(records) = (struct record){ frame, START_NS + at_ns, NULL };
}

// Of a thousand further frames at the peak, all but one are refused.
static void expect_room_for_one_more(struct records *records, struct frame frame)
{
	capture_write(&plain, records);
	expect_nothing_refused(plain.path, (struct prefixes){ 0 });

	json_auto_t *suggestion = suggestion_for(plain.path, (struct prefixes){ 0 }, 1);

	add_burst(records, frame, 1000, NS_PER_SECOND);
	capture_write(&plain, records);
	expect_number(refused_under(json_text_at(suggestion, "rules"), plain.path,
				    (struct prefixes){ 0 }),
		      999);
}

Test(suggested, a_burst_across_two_seconds_fits_and_a_flood_does_not)
{
	AUTO_FREE struct records records = { 0 };
	struct frame query = udp_frame(flow_to(client(FAMILY_V4, 1, 1), 53));

	add_burst(&records, query, 1, 0);
	add_burst(&records, query, 2999, NS_PER_SECOND - 1);
	add_burst(&records, query, 3000, NS_PER_SECOND);
	expect_room_for_one_more(&records, query);
}

Test(suggested, a_kept_alive_client_fits_and_a_flood_from_it_does_not)
{
	AUTO_FREE struct records records = { 0 };
	struct flow flow = flow_to(client(FAMILY_V4, 1, 1), 443);

	add_burst(&records, tcp_frame(flow, TCP_BIT_SYN), 1, 0);
	add_burst(&records, tcp_frame(flow, TCP_BIT_ACK), 199999, NS_PER_SECOND - 1);
	add_burst(&records, tcp_frame(flow, TCP_BIT_ACK), 200000, NS_PER_SECOND);
	expect_room_for_one_more(&records, tcp_frame(flow, TCP_BIT_ACK));
}

// Floors would hide a small difference between how suggestions and the programs read a frame.
Test(suggested, damaged_frames_are_sorted_as_the_programs_sort_them)
{
	AUTO_FREE struct records records = { 0 };
	const char *name;
	json_t *service;

	for (unsigned i = 0; i < DAMAGED_FRAMES; i++) {
		struct episode episode = random_episode();

		episode.kind = random_one_in(2) ? DATAGRAMS : ICMP_OF_ANY_TYPE;

		struct frame frame =
			with_hop_limit(random_frame(&episode, 0), random_one_in(2) ? 1 : 255);

		mangle(&frame);
		// So far apart that no fragment finds a first.
		add_burst(&records, frame, 1, 3 * NS_PER_SECOND * i);
	}
	capture_write(&plain, &records);

	json_auto_t *suggestion = suggestion_for(plain.path, (struct prefixes){ 0 }, 1);
	AUTO_FREE char *rules = format_text("%sstray: 0 pps\n", json_text_at(suggestion, "rules"));
	json_auto_t *snapshot = replayed_under(rules, plain.path, (struct prefixes){ 0 });
	uint64_t strays = 0, hidden = 0;

	json_object_foreach(json_object_get(suggestion, "services"), name, service)
		if (strcmp(json_text_at(service, "unit"), "packets") == 0)
			expect_number(json_count_at(service, "seen"),
				      count_at_path(snapshot, "services.%s.passed", name), "In %s.",
				      name);
	expect_between(count_at_path(suggestion, "services.icmp.seen"), 1, DAMAGED_FRAMES);
	vector_for_each(record, &records) {
		struct packet_summary summary = packet_summary_of_frame(&record->frame);

		strays += summary.builtin == SERVICE_STRAY;
		hidden += summary.hides_header;
	}
	expect_number(strays, count_at_path(snapshot, "refused"));
	expect_between(hidden, 1, strays);
	expect_number(refused_under(json_text_at(suggestion, "rules"), plain.path,
				    (struct prefixes){ 0 }),
		      hidden);
}

Test(suggested, no_built_in_budget_is_made_a_limit)
{
	for_each_family(family) {
		struct flow flow = flow_to(client(family, 1, 1), 53);
		struct frame orphan = ip_frame(flow);
		AUTO_FREE struct records records = { 0 };

		frame_add_fragment(&orphan, 1, 64, false);
		frame_add_udp(&orphan, flow);
		add_burst(&records, orphan, 3000, 0);
		add_burst(&records, icmp_frame(flow, 3), ESSENTIAL_PACKETS, 0);
		capture_write(&plain, &records);
		expect_number(
			refused_under("services: {s: {match: icmp, limits: {l: {rate: 0 pps}}}}",
				      plain.path, (struct prefixes){ 0 }),
			ESSENTIAL_PACKETS - 10000);
		expect_nothing_refused(plain.path, (struct prefixes){ 0 });

		json_auto_t *suggestion = suggestion_for(plain.path, (struct prefixes){ 0 }, 1);
		AUTO_RULES rules = rules_of(json_text_at(suggestion, "rules"));

		cr_expect(!rules.sets_essential && !rules.sets_stray);
	}
}

Test(suggested, time_goes_on_past_2038)
{
	AUTO_FREE struct records records = { 0 };
	struct frame query = udp_frame(flow_to(client(FAMILY_V4, 1, 1), 53));
	uint64_t last_signed_ns = INT32_MAX * NS_PER_SECOND - START_NS;

	add_burst(&records, query, 1, last_signed_ns);
	add_burst(&records, query, 1, last_signed_ns + 2 * NS_PER_SECOND);
	capture_write(&plain, &records);

	json_auto_t *suggestion = suggestion_for(plain.path, (struct prefixes){ 0 }, 1);

	expect_number(json_real_value(json_object_get(suggestion, "seconds")), 2);
}

// Apart from the suite above, since the directory's path may be relative.
Test(suggested_for_real, captures_lose_nothing)
{
	const char *shared = getenv("WEIR_SHARED");
	AUTO_FREE char *pattern = format_text("%s/captures/*.pcap*", shared ? shared : "../shared");
	size_t services = 0;
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		skip_because("nothing matches %s; set WEIR_SHARED", pattern);
	for (size_t i = 0; i < found.gl_pathc; i++)
		services += expect_nothing_refused(found.gl_pathv[i], (struct prefixes){ 0 });
	expect_between(services, 1, SIZE_MAX);
	globfree(&found);
}
