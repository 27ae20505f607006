// `concurrent`, from packets alone: as for forwarded connections, there are no sockets to ask.
#include "lanes.h"
#include "race.h"
#include "weir/connections.h"

enum { SLOTS = 3, RACED_SLOTS = 200, RACED_HANDSHAKES = 500, SPARE = 900 };

#define IDLE_LIMIT_NS (15 * 60 * NS_PER_SECOND)
#define FIN (TCP_BIT_FIN | TCP_BIT_ACK)

static struct tcp_connection numbered(const struct lane *lane, unsigned number)
{
	return lane_connection(lane, 1, number);
}

static bool has_room(const struct lane *lane)
{
	return passes(from_initiator(numbered(lane, SPARE), TCP_BIT_SYN));
}

static void fill(const struct lane *lane)
{
	for (unsigned i = 0; i < SLOTS; i++)
		expect_lane(lane, connects(numbered(lane, i)), true);
	expect_lane(lane, has_room(lane), false);
}

static void expect_count_held(const struct lane *lane)
{
	fill(lane);
	expect_lane(lane, lane_status(lane, "concurrent"), SLOTS);
	expect_lane(lane, lane_status(lane, "reasons.l"), 1);
	expect_lane(lane, passed_of(10, from_initiator(numbered(lane, 0), TCP_BIT_ACK)), 10);
	expect_lane(lane, passes(lane_udp(lane, 1)), true);
	expect_lane(lane, connects(lane_connection(lane, 2, 0)), lane->keyed);
}

static void expect_forgeries_take_no_slot(const struct lane *lane)
{
	for (unsigned i = 100; i < 200; i++) {
		struct tcp_connection forged = numbered(lane, i);

		expect_lane(lane, half_opens(forged), true);
		forged.responder_sequence += i % 2 ? i * 40503 : -1U;
		passes(from_initiator(forged, TCP_BIT_ACK));
		passes(from_initiator(numbered(lane, i + 100), TCP_BIT_ACK));
	}
	expect_lane(lane, lane_status(lane, "concurrent"), 0);
	fill(lane);
}

static void expect_simultaneous_handshakes_held(const struct lane *lane)
{
	for (unsigned i = 0; i < 10; i++)
		expect_lane(lane, half_opens(numbered(lane, i)), true);
	for (unsigned round = 0; round < 2; round++)
		for (unsigned i = 0; i < 10; i++)
			expect_lane(lane, passes(from_initiator(numbered(lane, i), TCP_BIT_ACK)),
				    i < SLOTS);
	expect_lane(lane, lane_status(lane, "concurrent"), SLOTS);
	expect_lane(lane, lane_status(lane, "refused"), 2 * (10 - SLOTS));
	expect_lane(lane, lane_status(lane, "passed"), 10 + 2 * SLOTS);
	passes(from_responder(numbered(lane, 0), FIN));
	expect_lane(lane, passes(from_initiator(numbered(lane, 9), TCP_BIT_ACK)), true);
	expect_lane(lane, has_room(lane), false);
}

// Linux takes that for the last ACK if it has the first SYN's number and some data.
static void expect_a_syn_ack_takes_a_slot_too(const struct lane *lane)
{
	if (lane->direction == DIRECTION_OUT)
		return;
	for (unsigned i = 0; i < 2 * SLOTS; i++)
		expect_lane(lane, half_opens(numbered(lane, i)), true);
	for (unsigned i = 0; i < 2 * SLOTS; i++) {
		struct tcp_connection crossed = numbered(lane, i);
		struct frame last =
			with_numbers(from_initiator(crossed, TCP_BIT_SYN | TCP_BIT_ACK),
				     crossed.initiator_sequence, crossed.responder_sequence + 1);

		expect_lane(lane, passes(with_ip_bytes(last, 100)), i < SLOTS);
	}
}

// Each way frees one slot, however often it is repeated, and the same ports then connect again.
static void expect_each_close_frees_one_slot(const struct lane *lane)
{
	static const struct {
		struct frame (*from)(struct tcp_connection, uint8_t);
		uint8_t bits;
	} closes[] = { { from_responder, FIN },
		       { from_initiator, TCP_BIT_RST },
		       { from_responder, TCP_BIT_RST },
		       { from_responder, TCP_BIT_RST | TCP_BIT_ACK } };
	struct tcp_connection reused = numbered(lane, 0);

	fill(lane);
	for_each_case(close, closes) {
		passed_of(3, close->from(reused, close->bits));
		passes(from_initiator(reused, TCP_BIT_ACK));
		passes(from_responder(reused, TCP_BIT_ACK));
		expect_lane(lane, lane_status(lane, "concurrent"), SLOTS - 1);
		reused.initiator_sequence += 1000000;
		reused.responder_sequence += 2000000;
		expect_lane(lane, connects(reused), true);
		expect_lane(lane, has_room(lane), false);
	}
}

static void expect_reuse_without_a_close_counts_once(const struct lane *lane)
{
	struct tcp_connection reused = numbered(lane, 0);

	for (unsigned i = 0; i < 2 * SLOTS; i++) {
		expect_lane(lane, connects(reused), true);
		reused.initiator_sequence += 1000000;
	}
	expect_lane(lane, lane_status(lane, "concurrent"), 1);
	passes(from_responder(reused, FIN));
	passes(from_initiator(reused, TCP_BIT_ACK));
	expect_lane(lane, lane_status(lane, "concurrent"), 0);
}

static void expect_half_closed_keeps_its_slot(const struct lane *lane)
{
	struct tcp_connection leaving = numbered(lane, 0);

	fill(lane);
	passes(with_ip_bytes(from_initiator(leaving, TCP_BIT_ACK), 200));
	passes(with_ip_bytes(from_responder(leaving, TCP_BIT_ACK), 200));
	passed_of(3, from_initiator(leaving, FIN));
	// Outbound, the initiator is this host, which has let the connection go.
	expect_lane(lane, has_room(lane), lane->direction == DIRECTION_OUT);
	passes(from_responder(leaving, FIN));
	expect_lane(lane, lane_status(lane, "concurrent"), SLOTS - 1);
}

static void expect_silence_frees_slots(const struct lane *lane)
{
	fill(lane);
	clock_advance(IDLE_LIMIT_NS - NS_PER_SECOND);
	passes(from_responder(numbered(lane, 0), TCP_BIT_ACK));
	expect_lane(lane, has_room(lane), false);
	clock_advance(NS_PER_SECOND);
	expect_lane(lane, has_room(lane), true);
	expect_lane(lane, lane_status(lane, "concurrent"), 1);
}

static void expect_one_direction_is_enough(const struct lane *lane)
{
	for (unsigned i = 0; i < SLOTS; i++) {
		passes(from_initiator(numbered(lane, i), TCP_BIT_SYN));
		passes(with_ip_bytes(from_initiator(numbered(lane, i), TCP_BIT_ACK), 200));
	}
	expect_lane(lane, has_room(lane), false);
	passes(from_initiator(numbered(lane, 0), FIN));
	passes(from_initiator(numbered(lane, 1), TCP_BIT_RST));
	expect_lane(lane, lane_status(lane, "concurrent"), SLOTS - 2);
}

static void expect_dry_run_only_counts(const struct lane *lane)
{
	for (unsigned i = 0; i < SLOTS + 2; i++)
		expect_lane(lane, connects(numbered(lane, i)), true);
	expect_lane(lane, lane_status(lane, "would_refuse"), 2);
	expect_lane(lane, lane_status(lane, "concurrent"), SLOTS + 2);
}

static void expect_listed_sources_spared(const struct lane *lane)
{
	enum { ALLOWED = 50, PROXY = 60 };

	if (lane->direction == DIRECTION_OUT)
		return;
	for (unsigned i = 0; i < 2 * SLOTS; i++)
		expect_lane(lane, connects(lane_connection(lane, ALLOWED, i)), true);
	for (unsigned i = 0; i < 2 * SLOTS; i++)
		expect_lane(lane, connects(lane_connection(lane, PROXY, i)),
			    lane->keyed || i < SLOTS);
}

static struct lane raced_lane;

static struct frame last_ack_of(unsigned number)
{
	return from_initiator(numbered(&raced_lane, number), TCP_BIT_ACK);
}

static struct frame reset_of(unsigned number)
{
	return from_responder(numbered(&raced_lane, number), TCP_BIT_RST);
}

static void expect_exact_under_a_race(const struct lane *lane)
{
	raced_lane = *lane;
	for (unsigned round = 0; round < 2; round++) {
		struct race opening = { last_ack_of, .keys = RACED_HANDSHAKES,
					.packets_per_key = 1 };
		struct race closing = { reset_of, .keys = RACED_HANDSHAKES, .packets_per_key = 2 };

		for (unsigned i = 0; i < RACED_HANDSHAKES; i++)
			cr_assert(half_opens(numbered(lane, i)));
		run_race(&opening);
		expect_lane(lane, opening.passed, RACED_SLOTS);
		expect_lane(lane, lane_status(lane, "concurrent"), RACED_SLOTS);
		run_race(&closing);
		expect_lane(lane, lane_status(lane, "concurrent"), 0);
		clock_advance(IDLE_LIMIT_NS);
	}
}

Test(bulkheads, count_open_connections_and_nothing_else)
{
	static const struct lane_case cases[] = {
		{ "concurrent: 3", expect_count_held },
		{ "concurrent: 3", expect_forgeries_take_no_slot },
		{ "concurrent: 3, refuse: drop", expect_simultaneous_handshakes_held },
		{ "concurrent: 3, refuse: drop", expect_a_syn_ack_takes_a_slot_too },
		{ "concurrent: 3", expect_each_close_frees_one_slot },
		{ "concurrent: 3", expect_reuse_without_a_close_counts_once },
		{ "concurrent: 3", expect_half_closed_keeps_its_slot },
		{ "concurrent: 3", expect_silence_frees_slots },
		{ "concurrent: 3", expect_one_direction_is_enough },
		{ "concurrent: 3, dry-run: true", expect_dry_run_only_counts },
		{ "concurrent: 3", expect_listed_sources_spared },
		{ "concurrent: 200", expect_exact_under_a_race },
	};

	check_lanes("allow: [198.18.1.50, '2001:db8:1:32::/64']\n"
		    "proxies: [198.18.1.60, '2001:db8:1:3c::/64']",
		    cases, ARRAY_LENGTH(cases));
}

// The smallest tables have room for 4,096 connections and 8,192 counts.
enum { CROWD = 30000, MOST_EACH = 20 };

static struct tcp_connection crowded(struct prefix source, unsigned number)
{
	struct tcp_connection connection = { flow_to(source, 80), DIRECTION_IN, 1, 1 };

	connection.flow.source_port += (uint16_t)number;
	return connection;
}

static void open_for_crowd(enum family family)
{
	for (unsigned i = 0; i < CROWD; i++)
		cr_assert(connects(crowded(stranger(family, i), 0)), "Client %u.", i);
}

static unsigned opened_by(struct prefix source)
{
	unsigned opened = 0;

	for (unsigned i = 0; i < 2 * MOST_EACH; i++)
		opened += connects(crowded(source, i));
	return opened;
}

Test(bulkheads, hold_each_client_however_many_others_are_connected)
{
	load_rules(COARSE_TICK_NS,
		   "capacity: 1024\n"
		   "services: {web: {match: tcp/80, limits: {l: {per: source, concurrent: 20}}}}");
	for_each_family(family) {
		open_for_crowd(family);
		for (uint8_t host = 1; host <= 10; host++) {
			struct prefix heavy = client(family, 1, host);

			expect_number(opened_by(heavy), MOST_EACH);
			passes(from_responder(crowded(heavy, 0), FIN));
			cr_expect(connects(crowded(heavy, SPARE)));
			cr_expect(!connects(crowded(heavy, SPARE + 1)));
		}
		expect_status("services.web.concurrent", CROWD + 10 * MOST_EACH);
		expect_status("events.untracked", 0);

		clock_advance(IDLE_LIMIT_NS);
		passes(udp_frame(flow_to(client(family, 1, 1), 53)));
		expect_status("services.web.concurrent", 0);
		expect_number(opened_by(client(family, 1, 1)), MOST_EACH);
		clock_advance(IDLE_LIMIT_NS);
		passes(udp_frame(flow_to(client(family, 1, 1), 53)));
		expect_status("services.web.concurrent", 0);
	}
}

Test(bulkheads, the_memory_that_the_tables_grow_by_is_counted)
{
	load_rules(COARSE_TICK_NS,
		   "capacity: 1024\n"
		   "services: {web: {match: tcp/80, limits: {l: {per: source, concurrent: 1}}}}");
	expect_number(state_grown_bytes(loaded_state()), 0);
	open_for_crowd(FAMILY_V4);
	expect_between(state_grown_bytes(loaded_state()), CROWD * sizeof(struct connection),
		       4 * sizeof(struct connection) * CROWD);
}

// Each has a source of its own, so that the threads grow both tables at once.
static struct frame crowded_last_ack(unsigned number)
{
	return from_initiator(crowded(stranger(FAMILY_V4, number), 0), TCP_BIT_ACK);
}

Test(bulkheads, lose_no_connection_while_cpus_race_to_grow_the_tables)
{
	enum { HANDSHAKES = 1000 };
	struct race opening = { crowded_last_ack, .keys = HANDSHAKES, .packets_per_key = 1 };

	load_rules(COARSE_TICK_NS,
		   "capacity: 1024\n"
		   "services: {web: {match: tcp/80, limits: {l: {per: source, concurrent: 1}}}}");
	open_for_crowd(FAMILY_V6);
	for (unsigned i = 0; i < HANDSHAKES; i++)
		cr_assert(half_opens(crowded(stranger(FAMILY_V4, i), 0)));
	run_race(&opening);
	expect_status("services.web.concurrent", CROWD + HANDSHAKES);
	for (unsigned i = 0; i < HANDSHAKES; i++)
		cr_assert(!half_opens(crowded(stranger(FAMILY_V4, i), 1)), "Client %u.", i);
}
