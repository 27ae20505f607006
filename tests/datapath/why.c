// `weir why` and the lock-out guard, against the programs' verdicts on random rules and packets.
#include "../support/matching.h"
#include "../support/random.h"
#include "datapath/maps/manual_bans.h"
#include "lanes.h"
#include "plan/decision.h"
#include "report/why/collect.h"

#define AUTO_FINDINGS CLEANUP(findings_free) struct findings

// The size that `why` assumes.
enum { PACKET_BYTES = 1500 };
enum { RULE_SETS = 3, SERVICES = 12, STEPS = 250 };

// Only pinned bans can be listed.
static struct state state;

static void load(const char *yaml)
{
	load_rules(EXACT_TICK_NS, yaml);
	state = pin_loaded_state();
}

static struct findings findings_of(struct why_question question)
{
	const struct simulator *simulator = loaded_simulator();
	const struct manifest *manifest =
		&(struct manifest){ .identities = simulator->plan.identities,
				    .counters = simulator->plan.counter_labels };
	AUTO_SNAPSHOT *snapshot = take_snapshot();
	struct evidence evidence = { &simulator->plan,
				     program_entry(&simulator->program, INSPECT_PROGRAM),
				     snapshot,
				     manifest,
				     state,
				     clock_now_ns(),
				     &(struct heavy_sources){ 0 },
				     -1 };
	struct findings findings = { 0 };
	struct error error;

	assert_succeeds(findings_collect(&question, &evidence, &findings, &error), error);
	return findings;
}

// None is a budget, whose verdict in a contest depends on the sender's rank too.
static void add_random_limit(struct text *yaml, const char *name, unsigned number, unsigned scale)
{
	static const char *const keys[] = { "source", "network", "[source, port]",
					    "[source, destination, source-port]" };
	static const char *const algorithms[] = { "token-bucket", "fixed-window",
						  "sliding-window" };
	unsigned amount = scale == 1 && random_one_in(6) ? 0 : scale * random_between(1, 3);
	bool counts_bytes = random_one_in(4);

	text_add(yaml, "%s%u: {per: %s, dry-run: %s, rate: %u %s/10s", name, number,
		 RANDOM_ITEM(keys), random_one_in(5) ? "true" : "false",
		 counts_bytes ? 2 * amount : amount, counts_bytes ? "kB" : "packets");
	if (!counts_bytes && amount)
		text_add(yaml, ", algorithm: %s", RANDOM_ITEM(algorithms));
	if (!counts_bytes && random_one_in(4))
		text_add(yaml, ", except: {198.18.1.0/24: %u packets/10s}", random_between(0, 1));
	if (random_one_in(3))
		text_add(yaml, ", ban: {after: 1, for: 20s, unproven: true}");
	text_add(yaml, "}, ");
}

static void load_random_rules(bool is_dry_run)
{
	AUTO_TEXT yaml = { 0 };
	struct error error;

	text_add(&yaml,
		 "dry-run: %s\n"
		 "allow: [198.18.1.7, '2001:db8:1:7::9']\n"
		 "deny: [198.18.2.0/24, '2001:db8:1:7::8/127']\n"
		 "proxies: [198.18.1.128/25, '2001:db8:1:7::c']\n"
		 "limits: {top: {per: network, rate: 20 packets/10s}}\n"
		 "services:\n",
		 is_dry_run ? "true" : "false");
	for (unsigned kept = 0, tries = 0; kept < SERVICES && tries < 20 * SERVICES; tries++) {
		size_t valid_bytes = yaml.bytes;

		text_add(&yaml, "  s%u: {", kept);
		add_random_match(&yaml);
		text_add(&yaml, ", dry-run: %s, limits: {", random_one_in(8) ? "true" : "false");
		for (unsigned i = random_between(0, 2); i; i--)
			add_random_limit(&yaml, "own", i, 1);
		text_add(&yaml, "}}\n");
		if (try_check(yaml.data, &error))
			text_cut(&yaml, valid_bytes);
		else
			kept++;
	}
	load(yaml.data);
}

static void change_by_hand(struct manual_bans *bans)
{
	const struct plan *plan = &loaded_simulator()->plan;
	struct prefix prefix =
		world_host(random_one_in(2) ? FAMILY_V4 : FAMILY_V6, random_below(WORLD_HOSTS));
	CLEANUP(ops_free) struct ops around = { 0 };
	uint16_t id = plan->services
			      .items[random_between(BUILTIN_SERVICE_COUNT,
						    (unsigned)plan->services.count - 1)]
			      .id;
	struct error error;

	bans->table.index->switches[id] = random_one_in(3) ? SWITCH_OFF : SWITCH_AUTO;
	bans->now_ns = clock_now_ns();
	prefix_shorten(&prefix, prefix.length - random_between(0, 11));
	if (random_one_in(2))
		cr_assert(manual_bans_add(bans, &prefix, bans->now_ns + 20 * NS_PER_SECOND, NULL,
					  &error) >= 0);
	else
		assert_succeeds(manual_bans_lift(bans, &prefix, &around, &error), error);
	assert_succeeds(manual_table_publish(&bans->table, &error), error);
}

static struct probe random_probe(void)
{
	enum family family = random_one_in(2) ? FAMILY_V4 : FAMILY_V6;

	return (struct probe){
		.flow = { world_host(family, random_below(WORLD_HOSTS)),
			  world_host(family, random_below(WORLD_HOSTS)),
			  (uint16_t)random_between(WORLD_FIRST_SOURCE_PORT, WORLD_LAST_SOURCE_PORT),
			  (uint16_t)random_between(WORLD_FIRST_PORT, WORLD_LAST_PORT) },
		.transport = random_one_in(2) ? TRANSPORT_TCP : TRANSPORT_UDP,
		.direction = random_one_in(5) ? DIRECTION_OUT : DIRECTION_IN,
	};
}

static struct frame frame_of(const struct probe *probe)
{
	struct frame frame = probe->transport == TRANSPORT_TCP ? tcp_frame(probe->flow, TCP_BIT_SYN)
							       : udp_frame(probe->flow);

	frame.direction = probe->direction;
	return with_ip_bytes(frame, PACKET_BYTES);
}

static struct why_question question_of(const struct probe *probe)
{
	const struct flow *flow = &probe->flow;
	bool is_inbound = probe->direction == DIRECTION_IN;

	return (struct why_question){ is_inbound ? flow->source : flow->destination,
				      is_inbound ? flow->destination : flow->source,
				      flow->destination_port, flow->source_port, .head = NULL };
}

// A question is of both transports and both directions. This takes the findings that bear on one
// packet, and returns whether any has the verdict; and is of the rule, unless that is null.
static bool finds(const struct findings *findings, const struct probe *probe,
		  enum why_verdict verdict, const char *rule)
{
	const struct service *owner = model_service(loaded_rules(), probe);

	vector_for_each(finding, &findings->all)
		if (finding->verdict == verdict && (!rule || strcmp(finding->rule, rule) == 0) &&
		    (finding->service ? finding->service == owner
				      : probe->direction == DIRECTION_IN))
			return true;
	return false;
}

static const char *text_after(const char *text, const char *words)
{
	return strstr(text, words) ? strstr(text, words) + strlen(words) : NULL;
}

static bool guard_objects(const struct manual_table *table, const struct probe *probe)
{
	static bool is_off[LIMIT_ID_COUNT];
	CLEANUP(ops_free) struct ops bans = { 0 };
	struct packet packet = { .field[FIELD_SOURCE_PORT] = probe->flow.source_port,
				 .field[FIELD_DESTINATION_PORT] = probe->flow.destination_port,
				 .transport = (uint8_t)probe->transport,
				 .traits = probe->transport == TRANSPORT_UDP
						   ? TRAIT_NO_NEW_CONNECTION
						   : 0 };

	prefix_to_fields(&probe->flow.source, &packet, FIELD_SOURCE_HIGH);
	prefix_to_fields(&probe->flow.destination, &packet, FIELD_DESTINATION_HIGH);
	for (size_t id = 0; id < LIMIT_ID_COUNT; id++)
		is_off[id] = table->index->switches[id] == SWITCH_OFF;
	manual_table_list_covering(table, &probe->flow.source, clock_now_ns(), &bans);
	return plan_shuts_out(&loaded_simulator()->plan, &packet, probe->direction,
			      (struct by_hand){ bans.count, is_off });
}

// Returns whether the packet was refused.
static bool expect_explained(const struct probe *probe)
{
	AUTO_FINDINGS findings = findings_of(question_of(probe));
	struct action action = action_of(frame_of(probe));
	const char *reason = text_after(action.text, ": refused by "),
		   *dry_reason = text_after(action.text, "would be refused by ");

	if (finds(&findings, probe, WHY_REFUSES, reason) == (reason != NULL) &&
	    (reason ||
	     finds(&findings, probe, WHY_WOULD_REFUSE, dry_reason) == (dry_reason != NULL)))
		return reason;
	vector_for_each(finding, &findings.all)
		cr_log_error("%s %s %s: %s", finding->service ? finding->service->name : "",
			     finding->rule, why_verdict_names[finding->verdict], finding->text);
	cr_assert_fail("%s, going %s", action.text,
		       probe->direction == DIRECTION_IN ? "in" : "out");
	return reason;
}

Test(why, tells_the_verdict_of_the_next_packet)
{
	unsigned asked = 0, refused = 0;

	for (unsigned set = 0; set < RULE_SETS; set++) {
		CLEANUP(manual_bans_close) struct manual_bans bans = { 0 };
		struct error error;

		load_random_rules(set == 0);
		assert_succeeds(manual_table_open(&bans.table, state, true, &error), error);
		for (unsigned step = 0; step < STEPS; step++) {
			struct probe probe = random_probe();

			clock_advance(random_below(NS_PER_SECOND / 2));
			if (random_one_in(8))
				change_by_hand(&bans);
			// The first also sets the programs' clock.
			passed_of(random_between(1, 3), frame_of(&probe));
			if (random_one_in(2))
				probe.flow.source = world_host(probe.flow.source.family,
							       random_below(WORLD_HOSTS));
			refused += expect_explained(&probe);
			asked++;
		}
	}
	expect_between(refused, asked / 10, asked - asked / 10);
}

// After a pause in which every bucket fills and every ban by a limit ends, a refused packet is one
// that is always refused.
Test(why, the_guard_objects_to_just_the_packets_that_never_pass)
{
	unsigned sent = 0, refused = 0;

	for (unsigned set = 0; set < RULE_SETS; set++) {
		CLEANUP(manual_bans_close) struct manual_bans bans = { 0 };
		struct error error;

		load_random_rules(set == 0);
		assert_succeeds(manual_table_open(&bans.table, state, true, &error), error);
		for (unsigned step = 0; step < 4 * STEPS; step++, sent++) {
			struct probe probe = random_probe();

			clock_advance(60 * NS_PER_SECOND);
			change_by_hand(&bans);

			bool is_refused = !passes(frame_of(&probe));

			cr_assert(guard_objects(&bans.table, &probe) == is_refused, "%s",
				  action_of(frame_of(&probe)).text);
			refused += is_refused;
		}
	}
	expect_between(refused, sent / 10, sent - sent / 10);
}

// Of every transport and port.
static void mark_owners(struct probe probe, bool owns[SERVICES])
{
	for (probe.transport = 0; probe.transport <= TRANSPORT_OTHER; probe.transport++) {
		for (int from = WORLD_FIRST_SOURCE_PORT; from <= WORLD_LAST_SOURCE_PORT; from++) {
			for (int to = WORLD_FIRST_PORT; to <= WORLD_LAST_PORT; to++) {
				probe.flow.source_port = (uint16_t)from;
				probe.flow.destination_port = (uint16_t)to;

				const struct service *owner = model_service(loaded_rules(), &probe);

				if (owner)
					owns[owner - loaded_rules()->services.items] = true;
			}
		}
	}
}

// With the address alone, a service bears on it if it owns any packet to or from it.
Test(why, names_just_the_services_that_could_own_a_packet)
{
	for (unsigned set = 0; set < RULE_SETS; set++) {
		load_random_rules(false);
		for (unsigned host = 0; host < FAMILY_COUNT * WORLD_HOSTS; host++) {
			struct prefix peer = world_host(host % FAMILY_COUNT, host / FAMILY_COUNT);
			AUTO_FINDINGS findings =
				findings_of((struct why_question){ .address = peer });
			bool owns[SERVICES] = { 0 };

			for (size_t i = 0; i < WORLD_HOSTS; i++) {
				struct prefix local = world_host(peer.family, i);

				mark_owners((struct probe){ { peer, local, 0, 0 },
							    .direction = DIRECTION_IN },
					    owns);
				mark_owners((struct probe){ { local, peer, 0, 0 },
							    .direction = DIRECTION_OUT },
					    owns);
			}
			vector_for_each(service, &loaded_rules()->services)
				expect_number(findings_service(&findings, service->name) != NULL,
					      owns[service - loaded_rules()->services.items],
					      "Of %s, for host %u.", service->name, host);
		}
	}
}

Test(why, knows_that_a_networks_ban_spares_a_proxy_in_it)
{
	load("proxies: 198.18.1.2\n"
	     "services: {dns: {match: udp/53, limits: {each: {per: network, rate: 1 packet/h, "
	     "ban: {after: 1, for: 1h, unproven: true}}}}}");
	expect_number(passed_of(3, udp_frame(flow_to(client(FAMILY_V4, 1, 1), 53))), 1);

	AUTO_FINDINGS of_proxy =
		findings_of((struct why_question){ .address = client(FAMILY_V4, 1, 2) });
	AUTO_FINDINGS of_other =
		findings_of((struct why_question){ .address = client(FAMILY_V4, 1, 3) });

	cr_expect(!of_proxy.is_refused && of_other.is_refused);
	expect_action(udp_frame(flow_to(client(FAMILY_V4, 1, 2), 53)), "dns: passed");
	expect_action(udp_frame(flow_to(client(FAMILY_V4, 1, 3), 53)), "dns: refused by ban");
}

// Each port has the same owner for TCP and UDP, since a question is of both.
Test(why, knows_where_a_ban_that_holds_everywhere_does)
{
	static const uint16_t ports[] = { 1, 2, 3, 4, 22, 25, 80, 443, 2222 };

	load("proxies: 198.18.1.9\n"
	     "services:\n"
	     "  own: {match: [tcp/1, udp/1], limits: {l: {per: network, rate: 1 cps, "
	     "ban: {after: 1, for: 1h, everywhere: true}}}}\n"
	     "  vital: {match: [tcp/2, udp/2], priority: critical, limits: {l: {per: source, "
	     "rate: 1 cps, ban: {after: 1, for: 1h, everywhere: true}}}}\n"
	     "  tried: {match: [tcp/3, udp/3], dry-run: true, limits: {l: {per: source, "
	     "rate: 1 cps, ban: {after: 1, for: 1h, everywhere: true}}}}\n"
	     "  leaving: {match: tcp/4, direction: out}\n"
	     "  ssh: {match: [tcp/22, udp/22]}\n"
	     "  mail: {match: [tcp/25, udp/25]}\n");
	for_each_family(family) {
		unsigned refused = 0;

		for (uint8_t network = 1; network <= 3; network++) {
			struct tcp_connection connection = {
				.flow = flow_to(client(family, network, 1), network)
			};

			cr_assert(connects(connection));
			connection.flow.source_port++;
			connects(connection);
		}
		clock_advance(10 * NS_PER_SECOND);
		for (uint8_t network = 1; network <= 4; network++)
			for (uint8_t host = 1; host <= 9; host += 8)
				for (size_t i = 0; i < 2 * ARRAY_LENGTH(ports); i++) {
					clock_advance(NS_PER_SECOND);
					// It sets the programs' clock.
					passes(udp_frame(flow_to(client(family, 9, 1), 9)));
					refused += expect_explained(&(struct probe){
						flow_to(client(family, network, host),
							ports[i / 2]),
						.transport = i % 2 });
				}
		// Five ports for each transport, and in `vital` its own client.
		expect_number(refused, family == FAMILY_V4 ? 10 + 12 : 2 * 10 + 12);
	}
}

Test(why, leaves_out_a_service_for_addresses_of_the_other_family)
{
	load("services: {six: {match: udp/53, to: '2001:db8::/32', limits: {none: {rate: 0 "
	     "pps}}}}");
	for_each_family(family) {
		AUTO_FINDINGS findings =
			findings_of((struct why_question){ .address = client(family, 1, 1) });

		cr_expect(findings.is_refused == (family == FAMILY_V6));
		cr_expect(passes(udp_frame(flow_to(client(family, 1, 1), 53))) !=
			  findings.is_refused);
	}
}
