// Demanding but honest clients, and floods, under the examples and under suggested rules.
#include <pcap/dlt.h>
#include <sys/param.h>

#include "../support/scratch.h"
#include "base/file.h"
#include "captures.h"
#include "enforced.h"
#include "fixture.h"
#include "suggest/suggest.h"

enum {
	MAX_RULES_BYTES = 1 << 16,
	STEPS_PER_SECOND = 10,
	MANY_COPIES = 3000,
	FIRST_PORT = 2000,
	PORTS = 60000
};

enum kind { SYNS, ACKS, DATAGRAMS };

// From idle, it sends `at_once` and then `per_second`.
struct load {
	const char *name;
	enum kind kind;
	unsigned port, ip_bytes, sources, at_once, per_second, seconds;
	unsigned most_passed; // 0 for an honest load, all of which must pass
};

static const struct load web_loads[] = {
	{ "an office", SYNS, 443, 0, 1, 1200, 100, 5, 0 },
	{ "a balancer", SYNS, 80, 0, 1, 100, 450, 20, 0 },
	{ "an office in cleartext", SYNS, 80, 0, 1, 1200, 100, 1, 0 },
	{ "a gigabit download", ACKS, 443, 0, 1, 2000, 85000, 3, 0 },
	{ "a gigabit upload", ACKS, 443, 1500, 1, 2000, 85000, 3, 0 },
	{ "a gigabit upload over QUIC", DATAGRAMS, 443, 1228, 1, 2000, 102000, 3, 0 },
	{ "a step in load", SYNS, 443, 0, 200, 0, 2500, 3, 0 },
	{ "a deployment script", SYNS, 22, 0, 1, 50, 20, 10, 0 },
	{ "one host's SYNs", SYNS, 443, 0, 1, 0, 3000, 2, 2500 },
	{ "many hosts' SYNs", SYNS, 443, 0, 200, 0, 10000, 1, 6000 },
	{ "one host's ACKs", ACKS, 443, 0, 1, 0, 600000, 1, 400000 },
	{ "one host's datagrams", DATAGRAMS, 443, 0, 1, 0, 600000, 1, 400000 },
	{ 0 },
};

static const struct load dns_loads[] = {
	{ "a resolver", DATAGRAMS, 53, 0, 1, 3000, 2000, 10, 0 },
	{ "a farm of resolvers", DATAGRAMS, 53, 0, 8, 0, 8000, 5, 0 },
	{ "a resolver over TCP", SYNS, 53, 0, 1, 500, 400, 5, 0 },
	{ "one host's queries", DATAGRAMS, 53, 0, 1, 0, 20000, 1, 7500 },
	{ "one network's queries", DATAGRAMS, 53, 0, 200, 0, 50000, 1, 40000 },
	{ "one host's SYNs", SYNS, 53, 0, 1, 0, 3000, 2, 2500 },
	{ 0 },
};

static const struct load game_loads[] = {
	{ "sixteen players at one address", DATAGRAMS, 27015, 300, 1, 0, 2048, 10, 0 },
	{ "a match of 128", DATAGRAMS, 27015, 300, 128, 0, 16384, 3, 0 },
	{ "one host's datagrams", DATAGRAMS, 27015, 0, 1, 0, 20000, 1, 7500 },
	{ "many hosts' datagrams", DATAGRAMS, 27015, 0, 200, 0, 50000, 1, 40000 },
	{ 0 },
};

static const struct load console_loads[] = {
	{ "a tool that polls", SYNS, 27015, 0, 1, 20, 1, 300, 0 },
	{ "password guessing", SYNS, 27015, 0, 1, 0, 100, 10, 140 },
	{ 0 },
};

static const struct load api_loads[] = {
	{ "a step in a balancer's load", SYNS, 8080, 0, 1, 200, 900, 5, 0 },
	{ "a stampede", SYNS, 8080, 0, 200, 0, 5000, 1, 2000 },
	{ 0 },
};

static struct frame frame_of(const struct load *load, enum family family, uint8_t network,
			     unsigned number)
{
	struct flow flow =
		flow_to(client(family, network, (uint8_t)(1 + number % load->sources)), load->port);

	if (load->kind == SYNS)
		flow.source_port = (uint16_t)(FIRST_PORT + number % PORTS);

	struct frame frame =
		load->kind == DATAGRAMS
			? udp_frame(flow)
			: tcp_frame(flow, load->kind == SYNS ? TCP_BIT_SYN : TCP_BIT_ACK);

	return load->ip_bytes ? with_ip_bytes(frame, load->ip_bytes) : frame;
}

// The kernel takes milliseconds to begin repeating a frame, so it does that only for many copies.
static void send_copies(unsigned copies, struct frame frame)
{
	// This one sets the clock.
	passes(frame);
	if (copies > MANY_COPIES)
		run_in_hook(first_hook(), &frame, copies - 1, NULL);
	else
		passed_of(copies - 1, frame);
}

// Each source sends its part in one go, unless the packets must differ.
static void send_step(const struct load *load, enum family family, uint8_t network, unsigned first,
		      unsigned count)
{
	unsigned frames = load->kind == SYNS ? count : MIN(count, load->sources);

	for (unsigned i = 0; i < frames; i++)
		send_copies((count - i + frames - 1) / frames,
			    frame_of(load, family, network, first + i));
}

static void expect_load(const struct load *load, enum family family, uint8_t network)
{
	uint64_t refused_before = count_at_path(status(), "refused");
	unsigned sent = 0;

	clock_advance(NS_PER_HOUR);
	for (unsigned step = 1; step <= load->seconds * STEPS_PER_SECOND; step++) {
		unsigned due = load->at_once + load->per_second * step / STEPS_PER_SECOND;

		send_step(load, family, network, sent, due - sent);
		sent = due;
		clock_advance(NS_PER_SECOND / STEPS_PER_SECOND);
	}

	uint64_t passed = sent - (count_at_path(status(), "refused") - refused_before);

	if (load->most_passed)
		expect_between(passed, 1, load->most_passed, "For %s.", load->name);
	else
		expect_number(passed, sent, "For %s.", load->name);
}

// The families take turns.
static void expect_loads(const struct load *loads)
{
	for (uint8_t i = 0; loads[i].name; i++)
		expect_load(&loads[i], (enum family)(i % FAMILY_COUNT), i + 1);
}

static void enforce(const char *rules)
{
	AUTO_FREE char *enforced = without_dry_run(rules);

	load_rules(COARSE_TICK_NS, enforced);
}

static void enforce_example(const char *name)
{
	AUTO_FREE char *path = format_text("examples/%s.yaml", name);
	struct error error;
	size_t bytes;
	AUTO_FREE char *rules = file_read(path, MAX_RULES_BYTES, &bytes, &error);

	cr_assert_not_null(rules, "%s", error.text);
	enforce(rules);
}

Test(honest, web_server)
{
	enforce_example("web-server");
	expect_loads(web_loads);
}

Test(honest, dns)
{
	enforce_example("dns");
	expect_loads(dns_loads);
}

Test(honest, game_server)
{
	enforce_example("game-server");
	expect_loads(game_loads);
	expect_loads(console_loads);
}

Test(honest, reflections_are_refused_only_from_ports_that_no_player_has)
{
	struct flow flow = flow_to(client(FAMILY_V4, 1, 1), 27015);

	enforce_example("game-server");
	flow.source_port = 1900;
	expect_number(passed_of_steady(1280, udp_frame(flow), 10 * NS_PER_SECOND), 1280);
	flow.source_port = 123;
	expect_number(passed_of(10, udp_frame(flow)), 0);
}

Test(honest, dependencies)
{
	enforce_example("dependencies");
	expect_loads(api_loads);
}

// One answered call for each load is all that the sample shows.
static void add_sample(struct records *records, const struct load *loads)
{
	for (const struct load *load = loads; load->name; load++) {
		struct flow flow = flow_to(client(FAMILY_V4, 1, 1), load->port);
		bool is_udp = load->kind == DATAGRAMS;

		flow.source_port = PORTS;
		vector_append(records)->frame =
			is_udp ? udp_frame(flow) : tcp_frame(flow, TCP_BIT_SYN);
		vector_append(records)->frame =
			is_udp ? udp_frame(flow_reversed(flow))
			       : tcp_frame(flow_reversed(flow), TCP_BIT_SYN | TCP_BIT_ACK);
	}
}

Test(honest, rules_suggested_from_a_quiet_sample, .init = scratch_enter, .fini = scratch_remove)
{
	static const struct capture_file file = { "in.pcap", PCAP_NANOSECONDS, DLT_EN10MB, 65535 };
	static const struct load *const all[] = { web_loads, dns_loads, game_loads };
	struct prefix host = server(FAMILY_V4, 1);
	struct suggest_options options = { .source = file.path,
					   .local = { &host, 1 },
					   .margins.headroom = DEFAULT_HEADROOM };
	AUTO_FREE struct records records = { 0 };
	AUTO_PROPOSAL proposal = { 0 };
	struct error error;

	for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
		add_sample(&records, all[i]);
	capture_write(&file, &records);
	assert_succeeds(suggest(&options, &proposal, &error), error);

	AUTO_FREE char *rules = proposal_as_rules(&proposal);

	enforce(rules);
	for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
		expect_loads(all[i]);
}
