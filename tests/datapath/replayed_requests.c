// Replays captures of HTTP, whole and with each of the flaws that real ones have.
#include <pcap/dlt.h>

#include "../support/scratch.h"
#include "../support/shell.h"
#include "../support/text_builder.h"
#include "captures.h"
#include "fixture.h"

TestSuite(replayed_requests, .init = scratch_enter, .fini = scratch_remove);

enum { WHOLE_BYTES = 262144, ROUNDS = 10, BURST = 4, BODY_BYTES = 20000 };

#define AGENT "User-Agent: a browser whose name goes on for well over the snap length\r\n"
#define SEARCH "GET /search?q=weir HTTP/1.1\r\nHost: test\r\n" AGENT "\r\n"
#define UPLOAD "POST /upload HTTP/1.1\r\nHost: test\r\n" AGENT "Content-Length: 20000\r\n\r\n"
#define ANSWER(status) "HTTP/1.1 " status "\r\nServer: " AGENT "Content-Length: 2\r\n\r\nok"

#define REPLAY "weir replay in.pcap -c rules.yaml --json"
#define LOCAL " --local 198.19.0.1 --local 2001:db8:ffff::1"

static const char rules_text[] =
	"services:\n"
	"  shop:\n"
	"    match: tcp/80\n"
	"    protocol: http\n"
	"    observe: true\n"
	"    routes:\n"
	"      search: {path: /search, limits: {l: {per: source, rate: 1 request/h, burst: 4}}}\n"
	"      upload: {path: /upload, limits: {l: {concurrent: 1 request}}}\n";

struct flaws {
	bool lacks_handshake;
	bool lacks_server;
	bool lacks_client_bodies;
	bool repeats;
	unsigned snap_bytes;
};

struct talk {
	struct flaws flaws;
	struct flow flow;
	uint32_t next[2]; // of the client and of the server
};

enum speaker { CLIENT, SERVER };

// Each test is a process of its own.
static struct records records;

// The text must last until the capture is written.
static void say(struct talk *talk, enum speaker speaker, uint8_t bits, const char *text,
		size_t zero_bytes)
{
	struct frame frame = with_numbers(
		tcp_frame(speaker == SERVER ? flow_reversed(talk->flow) : talk->flow, bits),
		talk->next[speaker], bits & TCP_BIT_ACK ? talk->next[!speaker] : 0);
	size_t bytes = strlen(text) + zero_bytes;
	bool is_missing = (speaker == SERVER && talk->flaws.lacks_server) ||
			  (!bytes && talk->flaws.lacks_handshake) ||
			  (!*text && zero_bytes && talk->flaws.lacks_client_bodies);

	talk->next[speaker] += (uint32_t)bytes + (bits & TCP_BIT_SYN ? 1 : 0);
	for (int copy = 0; !is_missing && copy <= talk->flaws.repeats; copy++) {
		uint64_t time_ns = NS_PER_HOUR + records.count * NS_PER_MS;

		*vector_append(&records) =
			(struct record){ with_ip_bytes(frame, frame_ip_bytes(&frame) + bytes),
					 time_ns, text };
	}
}

static struct talk open_talk(struct prefix source, struct flaws flaws)
{
	struct talk talk = { flaws, flow_to(source, 80), { UINT32_MAX - 5000, 7000 } };

	talk.flow.source_port += (uint16_t)records.count;
	say(&talk, CLIENT, TCP_BIT_SYN, "", 0);
	say(&talk, SERVER, TCP_BIT_SYN | TCP_BIT_ACK, "", 0);
	say(&talk, CLIENT, TCP_BIT_ACK, "", 0);
	return talk;
}

static void exchange(struct talk *talk, const char *request, const char *answer)
{
	say(talk, CLIENT, TCP_BIT_ACK, request, 0);
	say(talk, SERVER, TCP_BIT_ACK, answer, 0);
}

static void write_capture(unsigned snap_bytes)
{
	require_kernel();
	capture_write(&(struct capture_file){ "in.pcap", PCAP_NANOSECONDS, DLT_EN10MB,
					      snap_bytes ? snap_bytes : WHOLE_BYTES },
		      &records);
	free(records.items);
	records = (struct records){ 0 };
	scratch_write("rules.yaml", rules_text);
}

static void write_visits(struct flaws flaws)
{
	for_each_family(family) {
		struct talk talk = open_talk(client(family, 1, 1), flaws);

		if (flaws.lacks_handshake)
			exchange(&talk, "the end of an earlier body", ANSWER("200 OK"));
		for (int round = 0; round < ROUNDS; round++) {
			exchange(&talk, SEARCH, ANSWER("200 OK"));
			say(&talk, CLIENT, TCP_BIT_ACK, UPLOAD, BODY_BYTES / 2);
			say(&talk, CLIENT, TCP_BIT_ACK, "", BODY_BYTES / 2);
			say(&talk, SERVER, TCP_BIT_ACK, ANSWER("500 Broken"), 0);
		}
		say(&talk, CLIENT, TCP_BIT_ACK, "", 0);
	}
	write_capture(flaws.snap_bytes);
}

static uint64_t of_route(const json_t *report, const char *route, const char *member)
{
	AUTO_FREE char *name = format_text("shop.%s", route);

	return count_at_path(json_object_get(value_at_path(report, "services"), name), "%s",
			     member);
}

static void expect_visits_counted(const json_t *report)
{
	expect_number(of_route(report, "search", "requests.passed"), FAMILY_COUNT * BURST);
	expect_number(of_route(report, "search", "requests.refused"),
		      FAMILY_COUNT * (ROUNDS - BURST));
	expect_number(of_route(report, "upload", "requests.passed"), FAMILY_COUNT * ROUNDS);
	expect_number(of_route(report, "upload", "requests.refused"), 0);
}

static void expect_counted_despite(struct flaws flaws, const char *line)
{
	write_visits(flaws);

	json_auto_t *report = shell_json(line, .err = "");

	expect_visits_counted(report);
}

Test(replayed_requests, in_a_whole_capture)
{
	expect_counted_despite((struct flaws){ 0 }, REPLAY LOCAL);
	expect_shell("weir replay in.pcap -c rules.yaml --write passed.pcap" LOCAL,
		     .out = "*search*+( )8 +( )12*");
	expect_shell("grep -ao 'GET /search' passed.pcap | wc -l", .out = "8");
}

Test(replayed_requests, without_local)
{
	expect_counted_despite((struct flaws){ 0 }, REPLAY);
}

Test(replayed_requests, between_two_local_addresses)
{
	expect_counted_despite((struct flaws){ 0 }, REPLAY " --local 0.0.0.0/0 --local ::/0");
}

Test(replayed_requests, from_mid_connection)
{
	expect_counted_despite((struct flaws){ .lacks_handshake = true }, REPLAY LOCAL);
}

Test(replayed_requests, in_one_direction)
{
	expect_counted_despite((struct flaws){ .lacks_server = true }, REPLAY);
}

Test(replayed_requests, with_lost_and_repeated_packets)
{
	expect_counted_despite((struct flaws){ .lacks_client_bodies = true, .repeats = true },
			       REPLAY LOCAL);
}

Test(replayed_requests, with_a_short_snap_length)
{
	// In a request's version, and in its headers.
	static const unsigned snaps[] = { 96, 128 };

	for_each_case(snap, snaps) {
		write_visits((struct flaws){ .snap_bytes = *snap });

		json_auto_t *report =
			shell_json(REPLAY LOCAL, .err = "*cut off the heads of 40 requests*");

		expect_visits_counted(report);
		expect_number(of_route(report, "upload", "observed.errors"), FAMILY_COUNT * ROUNDS);
	}
}

Test(replayed_requests, under_the_client_that_a_proxy_names)
{
	static const char *const visits[][2] = {
		{ "PROXY TCP4 100.64.0.1 198.19.0.1 1 80\r\n", SEARCH },
		{ "PROXY TCP6 2001:db8:8000::1 2001:db8::1 1 80\r\n", SEARCH },
		{ "", "GET /search HTTP/1.1\r\nX-Forwarded-For: 100.64.0.2\r\n\r\n" },
		{ "", "GET /search HTTP/1.1\r\nX-Forwarded-For: 100.64.0.3\r\n\r\n" },
	};

	for_each_case(visit, visits) {
		struct talk talk =
			open_talk(client(FAMILY_V4, 1, 1), (struct flaws){ .lacks_server = true });

		say(&talk, CLIENT, TCP_BIT_ACK, (*visit)[0], 0);
		for (int round = 0; round < ROUNDS; round++)
			exchange(&talk, (*visit)[1], ANSWER("200 OK"));
	}
	write_capture(0);
	expect_shell("echo 'proxies: [198.18.1.1]' >>rules.yaml");

	json_auto_t *report = shell_json(REPLAY);

	expect_number(of_route(report, "search", "requests.passed"), ARRAY_LENGTH(visits) * BURST);
}

Test(replayed_requests, deep_in_an_aggregate)
{
	AUTO_TEXT pipeline = { 0 };

	for (int i = 0; i < 500; i++)
		text_add(&pipeline, "%s", SEARCH);
	for_each_family(family) {
		struct talk talk = open_talk(client(family, 1, 1), (struct flaws){ 0 });

		say(&talk, CLIENT, TCP_BIT_ACK, pipeline.data, 0);
	}
	write_capture(0);

	json_auto_t *report = shell_json(REPLAY);

	expect_number(of_route(report, "search", "requests.passed"), FAMILY_COUNT * BURST);
	expect_number(of_route(report, "search", "requests.refused"), FAMILY_COUNT * (500 - BURST));
}

Test(replayed_requests, pass_the_rules_suggested_from_them)
{
	AUTO_TEXT pipeline = { 0 };
	struct talk talk = open_talk(client(FAMILY_V6, 1, 1), (struct flaws){ 0 });

	for (int i = 0; i < 500; i++)
		text_add(&pipeline, "%s", SEARCH);
	for (int i = 0; i < 50; i++)
		exchange(&talk, pipeline.data, ANSWER("200 OK"));
	write_capture(0);
	expect_shell("weir suggest in.pcap --headroom 1" LOCAL " | sed /^dry-run/d >rules.yaml");

	json_auto_t *report = shell_json(REPLAY LOCAL);

	expect_number(count_at_path(report, "services.web.requests.passed"), 25000);
	expect_number(count_at_path(report, "services.web.requests.refused"), 0);
}
