// Replays generated captures.
#include "replay/replay.h"

#include <pcap/dlt.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../support/scratch.h"
#include "captures.h"
#include "lanes.h"
#include "replayed.h"

// After criterion.h, without which it declares other assertions.
#include <criterion/redirect.h>

TestSuite(replay, .init = scratch_enter, .fini = scratch_remove);

#define START_NS (1700000000 * NS_PER_SECOND)

enum { WHOLE_BYTES = 262144, FLOOD_PACKETS = 101, FLOOD_PASSED = 2 + 10, LARGE_BYTES = 60000 };

static const char rules_text[] =
	"services:\n"
	"  dns: {match: udp/53, limits: {l: {per: source, rate: 10 pps, burst: 2}}}\n"
	"  bulk: {match: tcp/80}\n"
	"  answers: {match: udp, direction: out, limits: {l: {rate: 1 pps}}}\n";

static void add_record(struct records *records, struct frame frame, uint64_t time_ns)
{
	*vector_append(records) = (struct record){ frame, time_ns, NULL };
}

// A second of ten times the limit in each family, then a frame of many pages in each.
static void write_traffic(const struct capture_file *file)
{
	AUTO_FREE struct records records = { 0 };

	for (unsigned i = 0; i < FLOOD_PACKETS; i++)
		for_each_family(family)
			add_record(&records,
				   with_ip_bytes(udp_frame(flow_to(client(family, 1, 1), 53)), 300),
				   START_NS + 10 * NS_PER_MS * i);
	for_each_family(family)
		add_record(&records,
			   with_ip_bytes(tcp_frame(flow_to(client(family, 1, 1), 80), TCP_BIT_ACK),
					 LARGE_BYTES),
			   START_NS + NS_PER_SECOND + 1234);
	capture_write(file, &records);
}

static int try_replay(struct replay_options options, json_t **snapshot, struct error *error)
{
	AUTO_RULES rules = rules_of(rules_text);

	require_kernel();
	return replay_to_json(&rules, &options, snapshot, error);
}

static json_t *replayed(struct replay_options options)
{
	json_t *snapshot = NULL;
	struct error error;

	assert_succeeds(try_replay(options, &snapshot, &error), error);
	return snapshot;
}

static void expect_traffic_replayed(struct capture_file file)
{
	write_traffic(&file);

	json_auto_t *snapshot = replayed(
		(struct replay_options){ .capture_path = file.path, .passed_path = "passed.pcap" });
	struct capture_totals saved = capture_total("passed.pcap", "");

	expect_number(count_at_path(snapshot, "services.dns.passed"), 2 * FLOOD_PASSED, "In %s.",
		      file.path);
	expect_number(count_at_path(snapshot, "refused"), 2 * (FLOOD_PACKETS - FLOOD_PASSED),
		      "In %s.", file.path);
	expect_number(count_at_path(snapshot, "services.bulk.passed_bytes"), 2 * LARGE_BYTES,
		      "In %s.", file.path);
	expect_number(saved.packets, 2 * FLOOD_PASSED + 2, "In %s.", file.path);
	expect_number(saved.last_time_ns, capture_total(file.path, "").last_time_ns);
	expect_number(capture_total("passed.pcap", "tcp port 80").bytes,
		      capture_total(file.path, "tcp port 80").bytes);
}

Test(replay, reads_every_link_type_format_and_snap_length)
{
	static const struct capture_file files[] = {
		{ "ethernet.pcap", PCAP_MICROSECONDS, DLT_EN10MB, WHOLE_BYTES },
		{ "short.pcapng", PCAPNG, DLT_EN10MB, 68 },
		{ "cooked.pcap", PCAP_NANOSECONDS, DLT_LINUX_SLL, 96 },
		{ "cooked2.pcapng", PCAPNG, DLT_LINUX_SLL2, WHOLE_BYTES },
		{ "raw.pcap", PCAP_MICROSECONDS, DLT_RAW, 5000 },
		{ "null.pcap", PCAP_NANOSECONDS, DLT_NULL, WHOLE_BYTES },
		{ "loop.pcap", PCAP_MICROSECONDS, DLT_LOOP, 128 },
	};

	for_each_case(file, files)
		expect_traffic_replayed(*file);
}

static const struct capture_file plain = { "in.pcap", PCAP_NANOSECONDS, DLT_EN10MB, WHOLE_BYTES };

Test(replay, follows_local_prefixes_and_a_clock_that_steps_back)
{
	AUTO_FREE struct records records = { 0 };
	struct prefix local[] = { address("198.19.0.0/24"), address("2001:db8:ffff::/48") };
	struct frame query = udp_frame(flow_to(client(FAMILY_V4, 1, 1), 53));

	for_each_family(family)
		add_record(&records, udp_frame(flow_reversed(flow_to(client(family, 1, 1), 53))),
			   START_NS);
	add_record(&records, query, START_NS);
	add_record(&records, query, START_NS);
	// Neither step back earns or costs anything; the 100 ms after the second earn one packet.
	add_record(&records, query, START_NS - 500 * NS_PER_MS);
	add_record(&records, query, START_NS - NS_PER_DAY);
	add_record(&records, query, START_NS - NS_PER_DAY + 100 * NS_PER_MS - 1);
	add_record(&records, query, START_NS - NS_PER_DAY + 100 * NS_PER_MS);
	capture_write(&plain, &records);

	json_auto_t *snapshot = replayed((struct replay_options){
		.capture_path = plain.path, .local = { local, ARRAY_LENGTH(local) } });

	expect_number(count_at_path(snapshot, "services.answers.passed"), 1);
	expect_number(count_at_path(snapshot, "services.answers.refused"), 1);
	expect_number(count_at_path(snapshot, "services.dns.passed"), 3);
	expect_number(count_at_path(snapshot, "services.dns.refused"), 3);
}

Test(replay, writes_queued_packets_at_their_slots_and_reports_state)
{
	enum { FIRST_PORT = 5000, AT_ONCE = 10, ADMITTED = 6 };
	AUTO_FREE struct records records = { 0 };
	AUTO_RULES rules = rules_of("services:\n"
				    "  paced:\n"
				    "    match: tcp/80\n"
				    "    limits:\n"
				    "      l: {per: source, rate: 10 cps, queue: 550ms,\n"
				    "          ban: {after: 4, for: 1h, unproven: true}}\n"
				    "      open: {concurrent: 100}\n");
	struct replay_options options = { .capture_path = plain.path, .passed_path = "out.pcap" };
	json_auto_t *snapshot = NULL;
	struct error error;

	for_each_family(family) {
		struct flow flow = flow_to(client(family, 1, 1), 80);

		for (unsigned i = 0; i < AT_ONCE; i++) {
			flow.source_port = (uint16_t)(FIRST_PORT + i);
			add_record(&records, tcp_frame(flow, TCP_BIT_SYN), START_NS);
		}
	}
	for_each_family(family) {
		struct flow flow = flow_to(client(family, 1, 1), 80);

		flow.source_port = FIRST_PORT;
		add_record(&records, tcp_frame(flow, TCP_BIT_ACK), START_NS + 250 * NS_PER_MS);
	}
	capture_write(&plain, &records);
	require_kernel();
	assert_succeeds(replay_to_json(&rules, &options, &snapshot, &error), error);
	for (unsigned i = 1; i < ADMITTED; i++) {
		AUTO_FREE char *filter = format_text("src port %u", FIRST_PORT + i);
		struct capture_totals saved = capture_total("out.pcap", filter);

		expect_number(saved.packets, FAMILY_COUNT, "For %s.", filter);
		expect_number(saved.last_time_ns, START_NS + 100 * NS_PER_MS * i, "For %s.",
			      filter);
	}
	expect_number(capture_total("out.pcap", "src port 5000").last_time_ns,
		      START_NS + 250 * NS_PER_MS);
	expect_number(capture_total("out.pcap", "").packets, FAMILY_COUNT * (ADMITTED + 1));
	expect_number(capture_total("out.pcap", "").steps_back, 0);
	expect_number(count_at_path(snapshot, "events.held"), FAMILY_COUNT * (ADMITTED - 1));
	expect_number(count_at_path(snapshot, "services.paced.concurrent"), FAMILY_COUNT);
	expect_number(count_at_path(snapshot, "bans"), FAMILY_COUNT);
}

Test(replay, says_so_when_ports_were_not_captured)
{
	char note[256] = "";

	require_kernel();
	cr_redirect_stderr();
	write_traffic(&(struct capture_file){ "cut.pcap", PCAP_MICROSECONDS, DLT_EN10MB, 54 });
	json_decref(replayed((struct replay_options){ .capture_path = "cut.pcap" }));
	fflush(stderr);
	expect_text_has(fgets(note, sizeof(note), cr_get_redirected_stderr()),
			"102 packets were captured without their ports");
}

Test(replay, reports_what_came_before_the_damage)
{
	json_auto_t *snapshot = NULL;
	struct error error;
	struct stat file;

	write_traffic(&plain);
	cr_assert(stat(plain.path, &file) == 0 && truncate(plain.path, file.st_size - 1) == 0);
	cr_assert(try_replay((struct replay_options){ .capture_path = plain.path }, &snapshot,
			     &error));
	expect_text_has(error.text, "in.pcap cannot be read past packet 203");
	expect_number(count_at_path(snapshot, "services.bulk.passed"), 1);
}

Test(replay, explains_files_that_it_cannot_use)
{
	static const struct {
		struct replay_options options;
		const char *message;
	} cases[] = {
		{ { .capture_path = "missing.pcap" }, "cannot read missing.pcap: No such file" },
		{ { .capture_path = "notes.txt" }, "cannot read notes.txt as pcap or pcapng" },
		{ { .capture_path = "radio.pcap" }, "holds 802.11 frames" },
		{ { .capture_path = "in.pcap", .passed_path = "./in.pcap" }, "would destroy" },
	};

	write_traffic(&plain);
	write_traffic(
		&(struct capture_file){ "radio.pcap", PCAP_MICROSECONDS, DLT_IEEE802_11, 99 });
	scratch_write("notes.txt", "These words are no capture.\n");
	for_each_case(bad, cases) {
		json_t *snapshot = NULL;
		struct error error;

		cr_assert(try_replay(bad->options, &snapshot, &error) && !snapshot);
		expect_text_has(error.text, bad->message);
	}
	expect_number(capture_total(plain.path, "").packets, 2 * FLOOD_PACKETS + 2);
}

// The capture has the whole call, whatever the rules would have made of its SYN.
static void add_call(struct records *records, struct tcp_connection connection, const char *answer,
		     uint64_t time_ns)
{
	struct frame request = from_initiator(connection, TCP_BIT_ACK),
		     response = from_responder(connection, TCP_BIT_ACK);

	frame_add_data(&request, "GET /\n\n", strlen("GET /\n\n"));
	frame_add_data(&response, answer, strlen(answer));
	add_record(records, from_initiator(connection, TCP_BIT_SYN), time_ns);
	add_record(records, from_responder(connection, TCP_BIT_SYN | TCP_BIT_ACK), time_ns);
	add_record(records, request, time_ns);
	add_record(records, response, time_ns + NS_PER_MS);
}

Test(replay, runs_breakers_on_the_clock_of_the_capture)
{
	enum { ATTEMPTS = 30, MIN_CALLS = 5, SENT_BEFORE_FIVE_TIME_OUT = 14, LATER_CALLS = 8 };
	struct prefix local[] = { address("198.18.0.0/16"), address("2001:db8:1::/48") };
	AUTO_RULES rules = rules_of("services:\n"
				    "  dead: {match: tcp/1, direction: out, "
				    "breaker: {error-ratio: 100%, min-calls: 5}}\n"
				    "  failing: {match: tcp/2, direction: out, "
				    "breaker: {error-ratio: 100%, min-calls: 5}}\n");

	require_kernel();
	for_each_family(family) {
		AUTO_FREE struct records records = { 0 };
		struct lane dead = { .port = 1, .family = family },
			    failing = { .port = 2, .family = family };
		struct replay_options options = { .capture_path = plain.path,
						  .local = { local, ARRAY_LENGTH(local) } };
		json_auto_t *snapshot = NULL;
		struct error error;

		for (unsigned i = 0; i < ATTEMPTS; i++) {
			uint64_t time_ns = START_NS + 100 * NS_PER_MS * i;

			add_record(&records,
				   from_initiator(lane_connection(&dead, 1, i), TCP_BIT_SYN),
				   time_ns);
			add_call(&records, lane_connection(&failing, 1, i), "HTTP/1.1 500",
				 time_ns);
		}
		for (unsigned i = 0; i < LATER_CALLS; i++)
			add_call(&records, lane_connection(&failing, 2, i), "HTTP/1.1 200",
				 START_NS + NS_PER_DAY + 10 * NS_PER_MS * i);
		capture_write(&plain, &records);
		assert_succeeds(replay_to_json(&rules, &options, &snapshot, &error), error);
		expect_number(count_at_path(snapshot, "services.dead.passed"),
			      SENT_BEFORE_FIVE_TIME_OUT);
		expect_text(json_string_value(value_at_path(snapshot, "services.dead.breaker")),
			    "half-open");
		expect_number(count_at_path(snapshot, "services.failing.reasons.breaker"),
			      ATTEMPTS - MIN_CALLS);
		expect_number(count_at_path(snapshot, "services.failing.observed.total.calls"),
			      MIN_CALLS + LATER_CALLS);
		expect_text(json_string_value(value_at_path(snapshot, "services.failing.breaker")),
			    "closed");
	}
}
