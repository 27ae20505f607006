// Random rules and traffic, through the programs and through a plain model.
#include "../support/random.h"
#include "bucket_model.h"
#include "fixture.h"

enum { SERVICES = 30, PACKETS = 20000, MAX_TRAIN = 12, ICMP_UNASSIGNED = 99 };

// Each rate is one that the programs represent without rounding.
static void add_random_limit(struct text *yaml, const char *name, unsigned number, unsigned scale)
{
	static const char *const periods[] = { "s", "500ms", "3s", "10s" };
	static const char *const keys[] = {
		"",
		", per: source",
		", per: network",
		", per: destination",
		", per: port",
		", per: source-port",
		", per: [source, port]",
		", per: [network, destination, source-port]",
		", per: source, prefix: {v4: 29, v6: 126}",
		", per: network, prefix: {v4: 15, v6: 33}",
	};
	unsigned amount = scale == 1 && random_one_in(40) ? 0 : scale * random_between(1, 30);

	text_add(yaml, "%s%u: {", name, number);
	if (random_one_in(3))
		text_add(yaml, "rate: %u kB/%s, burst: %u B", amount, RANDOM_ITEM(periods),
			 scale * random_between(1000, 9000));
	else
		text_add(yaml, "rate: %u %s/%s, burst: %u", amount,
			 random_one_in(4) ? "connections" : "packets", RANDOM_ITEM(periods),
			 scale * random_between(1, 15));
	text_add(yaml, "%s%s}, ", random_one_in(3) ? ", per: source" : RANDOM_ITEM(keys),
		 random_one_in(6) ? ", dry-run: true" : "");
}

static void add_top_level_rules(struct text *yaml)
{
	text_add(yaml, "allow: [198.18.1.7, '2001:db8:1:7::9']\n"
		       "deny: [198.18.1.4/30, 198.18.2.0/24, '2001:db8:1:7::8/127']\n"
		       "proxies: [198.18.1.128/25, '2001:db8:2::/48']\n"
		       "limits: {");
	for (unsigned i = random_between(1, MAX_TOP_LIMITS); i; i--)
		add_random_limit(yaml, "top", i, 20);
	text_add(yaml, "}\nservices:\n");
}

// Follows rules that end within `services`.
static void add_random_services(struct text *yaml)
{
	struct error error;

	for (unsigned kept = 0, tries = 0; kept < SERVICES && tries < 4 * SERVICES; tries++) {
		size_t valid_bytes = yaml->bytes;

		text_add(yaml, "  s%u: {", kept);
		add_random_match(yaml);
		text_add(yaml, ", dry-run: %s, limits: {", random_one_in(10) ? "true" : "false");
		for (unsigned i = random_between(0, random_one_in(4) ? MAX_SERVICE_LIMITS : 2); i;
		     i--)
			add_random_limit(yaml, "own", i, 1);
		text_add(yaml, "}}\n");
		if (try_check(yaml->data, &error))
			text_cut(yaml, valid_bytes);
		else
			kept++;
	}
}

// No packet is a reply, since source ports and destination ports never meet, and frame_of() gives
// each direction another protocol without ports.
static struct model_packet random_packet(void)
{
	static const enum transport transports[] = { TRANSPORT_TCP,  TRANSPORT_TCP,  TRANSPORT_TCP,
						     TRANSPORT_UDP,  TRANSPORT_UDP,  TRANSPORT_UDP,
						     TRANSPORT_ICMP, TRANSPORT_OTHER };
	enum family family = random_one_in(2) ? FAMILY_V4 : FAMILY_V6;
	struct model_packet packet = { .bytes = random_between(60, 1500) };
	struct probe *probe = &packet.probe;

	probe->transport = RANDOM_ITEM(transports);
	probe->direction = random_one_in(5) ? DIRECTION_OUT : DIRECTION_IN;
	probe->flow.source = world_host(family, random_below(WORLD_HOSTS));
	probe->flow.destination = world_host(family, random_below(WORLD_HOSTS));
	if (probe->transport <= TRANSPORT_UDP) {
		probe->flow.source_port =
			(uint16_t)random_between(WORLD_FIRST_SOURCE_PORT, WORLD_LAST_SOURCE_PORT);
		probe->flow.destination_port =
			(uint16_t)random_between(WORLD_FIRST_PORT, WORLD_LAST_PORT);
	}
	packet.new_connection = probe->transport == TRANSPORT_TCP && random_one_in(2);
	return packet;
}

static struct frame frame_of(const struct model_packet *packet)
{
	const struct probe *probe = &packet->probe;
	struct frame frame = ip_frame(probe->flow);

	if (probe->transport == TRANSPORT_TCP)
		frame_add_tcp(&frame, probe->flow,
			      packet->new_connection ? TCP_BIT_SYN : TCP_BIT_ACK);
	else if (probe->transport == TRANSPORT_UDP)
		frame_add_udp(&frame, probe->flow);
	else if (probe->transport == TRANSPORT_ICMP)
		frame_add_icmp(&frame, ICMP_UNASSIGNED);
	else
		frame_add_protocol(&frame,
				   probe->direction == DIRECTION_IN ? IPPROTO_GRE : IPPROTO_ESP, 4);
	frame.direction = probe->direction;
	return with_ip_bytes(frame, packet->bytes);
}

// Keeps the counts under their paths in the status.
static void tally(json_t *counts, const struct model_verdict *verdict)
{
	const char *kind = verdict->denied || verdict->refusing ? "refused" : "passed";
	const struct limit *reason = verdict->refusing ? verdict->refusing : verdict->would_refuse;

	json_add_count(counts, kind, 1);
	json_add_count(counts, "would_refuse", verdict->would_refuse != NULL);
	if (verdict->denied)
		json_add_count(counts, "reasons.deny", 1);
	if (!verdict->service)
		return;

	AUTO_FREE char *path = format_text("services.%s.%s", verdict->service->name, kind);
	AUTO_FREE char *reason_path =
		format_text("services.%s.%sreasons.%s", verdict->service->name,
			    verdict->refusing ? "" : "would_refuse_", reason ? reason->name : "");

	json_add_count(counts, path, 1);
	if (reason)
		json_add_count(counts, reason_path, 1);
}

static uint64_t refusals_by(const struct service *service, const struct limit *limit)
{
	bool is_top = !strncmp(limit->name, "top", strlen("top"));
	const struct plan *plan = &loaded_simulator()->plan;
	uint64_t packets = 0;

	for (size_t i = 0; i < counter_labels_count(plan->counter_labels); i++) {
		struct counter_label label = counter_label_at(plan->counter_labels, i);

		if (!label.reason || strcmp(label.reason, limit->name) != 0)
			continue;
		if (is_top || (label.service && !strcmp(label.service, service->name)))
			packets += counted_packets(i);
	}
	return packets;
}

// Packets arrive on whole ticks, where the coarse clock and the precise one agree.
static void compare_with_model(uint64_t tick_ns, void (*add_first_rules)(struct text *yaml))
{
	AUTO_TEXT yaml = { 0 };
	json_auto_t *counts = json_object();

	add_first_rules(&yaml);
	add_random_services(&yaml);
	load_rules(tick_ns, yaml.data);

	struct model model = { .rules = loaded_rules(), .refusals_by = refusals_by };

	for (unsigned sent = 0; sent < PACKETS;) {
		struct model_packet packet = random_packet();

		for (unsigned train = random_between(1, MAX_TRAIN); train; train--, sent++) {
			uint64_t gap_ns = random_below(random_one_in(8) ? 10 * NS_PER_MS : 1000);

			clock_advance(gap_ns - gap_ns % tick_ns);
			packet.time_ns = clock_now_ns();

			bool passed = passes(frame_of(&packet));
			struct model_verdict verdict = model_decide(&model, &packet);

			if (passed != !(verdict.denied || verdict.refusing))
				cr_assert_fail(
					"the model disagrees on packet %u, of service %s:\n%s",
					sent, verdict.service ? verdict.service->name : "none",
					yaml.data);
			tally(counts, &verdict);
		}
	}

	const json_t *reported = status(), *count;
	const char *path;

	json_object_foreach(counts, path, count)
		expect_number(count_at_path(reported, "%s", path), json_integer_value(count),
			      "At %s.", path);
	expect_between(json_count_at(counts, "refused"), PACKETS / 100, PACKETS - PACKETS / 100);
	free(model.buckets.items);
	free(model.refusals.items);
}

Test(random_rules, agree_with_the_model_in_exact_time)
{
	compare_with_model(EXACT_TICK_NS, add_top_level_rules);
}

Test(random_rules, agree_with_the_model_on_the_coarse_clock)
{
	random_next(); // for other rules than the test above
	compare_with_model(COARSE_TICK_NS, add_top_level_rules);
}

// Services that own whole ports and meet no other rule are the ones with the shortest path.
static void add_plain_services(struct text *yaml)
{
	text_add(yaml, "services:\n");
	for (unsigned port = WORLD_FIRST_PORT; port < WORLD_LAST_PORT; port++) {
		text_add(yaml, "  port%u: {match: [tcp/%u, udp/%u], limits: {", port, port, port);
		text_add(yaml, "first: {per: source, rate: %s}, ",
			 (const char *[]){ "3 pps", "2 cps", "4 kB/s, burst: 70 kB" }[port % 3]);
		if (port % 2)
			add_random_limit(yaml, "own", 1, 1);
		text_add(yaml, "}}\n");
	}
}

Test(random_rules, agree_with_the_model_for_plain_services)
{
	compare_with_model(COARSE_TICK_NS, add_plain_services);
}
