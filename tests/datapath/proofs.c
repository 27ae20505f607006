// TCP that is forged from a real client's address, against that client's own limits.
#include <netinet/tcp.h>

#include "../support/random.h"
#include "forger.h"
#include "lanes.h"

enum {
	BURST = 10,
	PACKETS_PER_SECOND = 1000,
	SEGMENT_BYTES = 1000,
	VICTIM = 1,
	NEIGHBOUR = 2,
	FIXED_CONNECTION = 55000,
};

#define SLOW "per: source, rate: 10 connections/h"
#define PACKETS "per: source, rate: 1000 pps"
#define NETWORK_PACKETS "per: network, rate: 1000 pps"

// Inbound lanes are enough, and each limit here has its own `per`.
static void check_inbound(const char *top_keys, const struct lane_case *cases, size_t count)
{
	AUTO_FREE const char **limits = (const char **)allocate_zeroed(count, sizeof(*limits));

	for (size_t i = 0; i < count; i++)
		limits[i] = cases[i].limit;
	load_lanes(COARSE_TICK_NS, top_keys, limits, count);
	for (size_t i = 0; i < count; i++) {
		for_each_family(family) {
			struct lane lane = lane_of(i, family);

			cases[i].check(&lane);
		}
	}
}

enum greeting { ADMITTED, CHALLENGED, REFUSED };

// The sender's host resets a challenge, unless it did send the SYN and the challenge acknowledges
// it.
static enum greeting greet(struct tcp_connection connection, bool is_forged)
{
	struct simulated_outcome outcome;
	struct tcphdr tcp;

	if (passes_with(from_initiator(connection, TCP_BIT_SYN), &outcome)) {
		passes(from_responder(connection, TCP_BIT_SYN | TCP_BIT_ACK));
		return ADMITTED;
	}
	if (!outcome.answer_bytes)
		return REFUSED;
	memcpy(&tcp, outcome.answer + outcome.answer_bytes - sizeof(tcp), sizeof(tcp));
	if (tcp.th_flags != TH_ACK)
		return REFUSED;
	if (is_forged || ntohl(tcp.th_ack) != connection.initiator_sequence + 1)
		passes(with_numbers(tcp_frame(connection.flow, TCP_BIT_RST), ntohl(tcp.th_ack), 0));
	return CHALLENGED;
}

static enum greeting send_syn(struct tcp_connection connection)
{
	return greet(connection, false);
}

// As Linux does after a challenge, it sends its SYN again at once, and then after a second.
static bool gets_syn_in(struct tcp_connection connection)
{
	enum greeting greeting = send_syn(connection);

	if (greeting == CHALLENGED)
		greeting = send_syn(connection);
	if (greeting != CHALLENGED)
		return greeting == ADMITTED;
	clock_advance(NS_PER_SECOND);
	return send_syn(connection) == ADMITTED;
}

static bool completes(struct tcp_connection connection)
{
	return passes(from_initiator(connection, TCP_BIT_ACK));
}

static unsigned logins_of(unsigned count, const struct lane *lane)
{
	unsigned logins = 0;

	while (count--) {
		struct tcp_connection connection = next_from(lane, VICTIM);

		logins += gets_syn_in(connection) && completes(connection);
	}
	return logins;
}

static void forge_syns(const struct lane *lane, uint8_t sender, unsigned seconds)
{
	for (unsigned i = 0; i < 50 * seconds; i++) {
		greet(next_from(lane, sender), true);
		clock_advance(20 * NS_PER_MS);
	}
}

static void expect_whole_burst_and_no_more(const struct lane *lane)
{
	forge_syns(lane, VICTIM, 3);
	expect_lane(lane, logins_of(2 * BURST, lane), BURST);
	forge_syns(lane, VICTIM, 3);
	expect_lane(lane, logins_of(BURST, lane), 0);
}

static void expect_copies_of_one_syn_take_nothing(const struct lane *lane)
{
	struct tcp_connection forged = next_from(lane, VICTIM);

	for (unsigned i = 0; i < 300; i++) {
		greet(forged, true);
		clock_advance(20 * NS_PER_MS);
	}
	expect_lane(lane, logins_of(2 * BURST, lane), BURST);
}

static void expect_forged_neighbour_takes_nothing(const struct lane *lane)
{
	forge_syns(lane, NEIGHBOUR, 3);
	expect_lane(lane, logins_of(2 * BURST, lane), BURST);
}

static void expect_first_login_is_not_delayed(const struct lane *lane)
{
	forge_syns(lane, VICTIM, 3);

	uint64_t start_ns = clock_now_ns();

	expect_lane(lane, logins_of(1, lane), 1);
	expect_lane(lane, clock_now_ns() - start_ns, 0);
}

// Every 10 ms the forger sends the SYN of each of its `ports` again, and renews one of them. In
// each other second the client makes a connection.
static void expect_logins_despite_repeats(const struct lane *lane, unsigned ports)
{
	struct tcp_connection real;
	unsigned logins = 0;
	bool is_waiting = false;

	forge_syns(lane, VICTIM, 3);
	for (unsigned step = 0; step < 200 * BURST / 2; step++) {
		for (unsigned port = 0; port < ports; port++) {
			struct tcp_connection forged =
				lane_connection(lane, VICTIM, FIXED_CONNECTION + port);

			forged.initiator_sequence += 1000 * ((step + port) / 120);
			greet(forged, true);
		}
		if (step % 200 == 0) {
			real = next_from(lane, VICTIM);
			is_waiting = true;
		}
		if (is_waiting && step % 100 <= 1 && send_syn(real) == ADMITTED) {
			logins += completes(real);
			is_waiting = false;
		}
		clock_advance(10 * NS_PER_MS);
	}
	expect_lane(lane, logins, BURST / 2);
}

static void expect_one_port_keeps_nobody_out(const struct lane *lane)
{
	expect_logins_despite_repeats(lane, 1);
}

static void expect_repeated_syns_keep_nobody_out(const struct lane *lane)
{
	expect_logins_despite_repeats(lane, 3 * BURST);
}

static void expect_held_handshakes_gain_nothing(const struct lane *lane)
{
	struct tcp_connection held[BURST];
	unsigned completed = 0;

	for (unsigned i = 0; i < BURST; i++)
		cr_assert(gets_syn_in(held[i] = next_from(lane, VICTIM)));
	clock_advance(3 * NS_PER_SECOND);
	expect_lane(lane, logins_of(BURST - 3, lane), BURST - 3);
	for (unsigned i = 0; i < BURST; i++)
		completed += completes(held[i]) + completes(held[i]);
	expect_lane(lane, completed, 2 * 3);
	expect_lane(lane, logins_of(BURST, lane), 0);
}

enum { LOST_ACKS = 3 };

// The client uses up its limit, and the last ACKs of a few handshakes are lost for two seconds. Its
// other connections take what the limit gains meanwhile, and borrow those handshakes' grants.
static void lose_acks_and_borrow(const struct lane *lane, struct tcp_connection *late)
{
	for (unsigned i = 0; i < LOST_ACKS; i++)
		cr_assert(gets_syn_in(late[i] = next_from(lane, VICTIM)));
	expect_lane(lane, logins_of(BURST, lane), BURST - LOST_ACKS);
	clock_advance(2 * NS_PER_SECOND);
	expect_lane(lane, logins_of(BURST, lane), LOST_ACKS);
}

static void expect_late_handshakes_get_the_next_room(const struct lane *lane)
{
	struct tcp_connection late[LOST_ACKS];
	struct simulated_outcome outcome;

	lose_acks_and_borrow(lane, late);
	for (unsigned i = 0; i < LOST_ACKS; i++) {
		expect_lane(lane, passes_with(from_initiator(late[i], TCP_BIT_ACK), &outcome),
			    false);
		expect_lane(lane, outcome.answer_bytes, 0);
		clock_advance(6 * NS_PER_SECOND);
		expect_lane(lane, completes(late[i]) && completes(late[i]), true);
		expect_lane(lane, logins_of(1, lane), 0);
	}
}

static void expect_late_handshake_is_reset_if_no_room_will_come(const struct lane *lane)
{
	struct tcp_connection late[LOST_ACKS];
	struct simulated_outcome outcome;
	struct tcphdr tcp;

	lose_acks_and_borrow(lane, late);
	cr_assert(!passes_with(from_initiator(late[0], TCP_BIT_ACK), &outcome));
	cr_assert(outcome.answer_bytes);
	memcpy(&tcp, outcome.answer + outcome.answer_bytes - sizeof(tcp), sizeof(tcp));
	expect_lane(lane, tcp.th_flags, TH_RST);
}

static void expect_grants_are_not_saved_up(const struct lane *lane)
{
	forge_syns(lane, VICTIM, 3);
	clock_advance(NS_PER_HOUR / 2);
	expect_lane(lane, logins_of(3 * BURST, lane), BURST);
}

static void expect_honest_client_is_not_challenged(const struct lane *lane)
{
	struct tcp_connection slow[BURST];

	for (unsigned i = 0; i < BURST; i++)
		expect_lane(lane, send_syn(slow[i] = next_from(lane, VICTIM)), ADMITTED);
	clock_advance(900 * NS_PER_MS);
	expect_lane(lane, send_syn(next_from(lane, VICTIM)), REFUSED);
	clock_advance(5 * NS_PER_SECOND);
	for (unsigned i = 0; i < BURST; i++)
		expect_lane(lane, completes(slow[i]), true);
	expect_lane(lane, send_syn(next_from(lane, VICTIM)), REFUSED);
}

static void expect_rejected_syns_leave_no_grants(const struct lane *lane)
{
	for (unsigned i = 0; i < BURST; i++) {
		struct tcp_connection connection = next_from(lane, VICTIM);

		cr_assert(passes(from_initiator(connection, TCP_BIT_SYN)));
		passes(from_responder(connection, TCP_BIT_RST | TCP_BIT_ACK));
	}
	clock_advance(3 * NS_PER_SECOND);
	expect_lane(lane, send_syn(next_from(lane, VICTIM)), REFUSED);
}

// A queue lets a SYN through again without a charge.
static void expect_free_repeats_earn_nothing(const struct lane *lane)
{
	for (unsigned i = 0; i < BURST; i++) {
		struct tcp_connection connection = next_from(lane, VICTIM);

		for (unsigned copy = 0; copy < 4; copy++)
			cr_assert(send_syn(connection) == ADMITTED);
		cr_assert(completes(connection));
	}
	clock_advance(3 * NS_PER_SECOND);
	expect_lane(lane, logins_of(3 * BURST, lane), 0);
}

static void expect_unanswered_challenge_lets_nothing_in(const struct lane *lane)
{
	struct tcp_connection connection = next_from(lane, VICTIM);

	forge_syns(lane, VICTIM, 3);
	expect_lane(lane, passes(from_initiator(connection, TCP_BIT_SYN)), false);
	passes(from_initiator(connection, TCP_BIT_RST));
	expect_lane(lane, send_syn(connection), REFUSED);
}

// The forger's strikes make a ban due, and the client's handshakes would be its proof.
static void expect_loans_frame_nobody(const struct lane *lane)
{
	forge_syns(lane, VICTIM, 3);
	expect_lane(lane, logins_of(BURST, lane), BURST);
	forge_syns(lane, VICTIM, 1);
	expect_status("bans", 0);
}

Test(proofs, forged_syns_leave_a_client_its_limit_and_no_more)
{
	static const struct lane_case cases[] = {
		{ SLOW, expect_whole_burst_and_no_more },
		{ SLOW ", refuse: reject", expect_whole_burst_and_no_more },
		{ SLOW ", algorithm: fixed-window", expect_whole_burst_and_no_more },
		{ SLOW ", algorithm: sliding-window", expect_whole_burst_and_no_more },
		{ "per: network, rate: 10 connections/h", expect_forged_neighbour_takes_nothing },
		{ SLOW, expect_copies_of_one_syn_take_nothing },
		{ SLOW, expect_first_login_is_not_delayed },
		{ SLOW, expect_one_port_keeps_nobody_out },
		{ SLOW, expect_repeated_syns_keep_nobody_out },
		{ SLOW, expect_held_handshakes_gain_nothing },
		{ SLOW, expect_grants_are_not_saved_up },
		{ SLOW, expect_honest_client_is_not_challenged },
		{ SLOW, expect_rejected_syns_leave_no_grants },
		{ SLOW ", burst: 10, queue: 1s", expect_whole_burst_and_no_more },
		{ SLOW ", burst: 10, queue: 1s", expect_free_repeats_earn_nothing },
		{ SLOW, expect_unanswered_challenge_lets_nothing_in },
		{ SLOW ", ban: {after: 5, for: 1h}", expect_loans_frame_nobody },
	};

	check_inbound("", cases, ARRAY_LENGTH(cases));
}

Test(proofs, a_handshake_whose_grant_was_lent_does_not_hang)
{
	static const struct lane_case cases[] = {
		{ "per: source, rate: 10 connections/min",
		  expect_late_handshakes_get_the_next_room },
		{ "per: network, rate: 10 connections/min",
		  expect_late_handshakes_get_the_next_room },
		{ SLOW, expect_late_handshake_is_reset_if_no_room_will_come },
	};

	check_inbound("", cases, ARRAY_LENGTH(cases));
}

// The first limit has room after 6 and 12 seconds, and the second after 10.
Test(proofs, a_late_handshake_that_waits_for_one_limit_spends_no_other)
{
	struct lane lane = { .service = "ssh", .port = 22 };
	struct tcp_connection late[LOST_ACKS];

	load_rules(COARSE_TICK_NS,
		   "services: {ssh: {match: tcp/22, limits: {\n"
		   "  each: {per: source, rate: 10 connections/min},\n"
		   "  network: {per: network, rate: 6 connections/min, burst: 10}}}}\n");

	uint64_t start_ns = clock_now_ns();

	lose_acks_and_borrow(&lane, late);
	clock_advance(start_ns + 7 * NS_PER_SECOND - clock_now_ns());
	cr_expect(!completes(late[0]));
	clock_advance(4 * NS_PER_SECOND);
	cr_expect(completes(late[0]));
}

Test(proofs, a_loan_is_still_held_to_the_other_limits)
{
	struct lane lane = { .service = "ssh", .port = 22 };

	load_rules(COARSE_TICK_NS, "services: {ssh: {match: tcp/22, limits: {\n"
				   "  each: {" SLOW "},\n"
				   "  network: {per: network, rate: 10 connections/h},\n"
				   "  all: {rate: 14 connections/h}}}}\n");
	forge_syns(&lane, VICTIM, 3);
	expect_number(logins_of(BURST, &lane), 4);
}

static void expect_no_challenge(const struct lane *lane)
{
	forge_syns(lane, VICTIM, 3);
	expect_status("events.challenged", 0);
}

Test(proofs, are_not_asked_for_in_a_dry_run_or_without_challenges)
{
	check_inbound("", &(struct lane_case){ SLOW ", dry-run: true", expect_no_challenge }, 1);
	check_inbound("challenge: false", &(struct lane_case){ SLOW, expect_no_challenge }, 1);
}

static struct frame segment_of(struct tcp_connection connection, uint8_t bits)
{
	return with_ip_bytes(from_initiator(connection, bits), SEGMENT_BYTES);
}

struct passed {
	unsigned real;
	unsigned forged;
};

struct forgery {
	uint8_t sender;
	uint8_t tcp_bits;
	unsigned per_ms;
	bool is_host_live;     // and so resets each challenge
	uint8_t other_senders; // after `sender`
};

// The real connection sends a window of `window` segments in each 100 ms, after the forger's.
static struct passed contend(const struct lane *lane, struct tcp_connection open, unsigned window,
			     struct forgery forgery, unsigned duration_ms)
{
	struct passed passed = { 0 };

	for (unsigned ms = 1; ms <= duration_ms; ms++) {
		for (unsigned i = 0; i < forgery.per_ms; i++) {
			uint64_t sender =
				forgery.sender + random_next() % (forgery.other_senders + 1U);
			struct tcp_connection forged = lane_connection(lane, (uint8_t)sender, 0);

			forged.flow.source_port = (uint16_t)(1 + random_next() % 9000);
			forged.initiator_sequence = (uint32_t)random_next();
			passed.forged += forgery.is_host_live
						 ? greet(forged, true) == ADMITTED
						 : passes(segment_of(forged, forgery.tcp_bits));
		}
		if (ms % 100 == 0)
			passed.real += passed_of(window, segment_of(open, TCP_BIT_ACK));
		clock_advance(NS_PER_MS);
	}
	return passed;
}

static void expect_connection_survives(const struct lane *lane, struct forgery forgery)
{
	struct tcp_connection open = lane_connection(lane, VICTIM, 1);

	cr_assert(connects(open));
	clock_advance(NS_PER_HOUR);

	struct passed onset = contend(lane, open, 40, forgery, 1000);
	struct passed steady = contend(lane, open, 40, forgery, 2000);

	expect_lane(lane, steady.real, 20 * 40);
	expect_lane_between(lane, onset.real + onset.forged + steady.real + steady.forged,
			    2 * PACKETS_PER_SECOND, 4 * PACKETS_PER_SECOND);

	struct tcp_connection another = lane_connection(lane, VICTIM, 2);

	expect_lane(lane, gets_syn_in(another) && completes(another), true);
}

static void expect_survives_acks(const struct lane *lane)
{
	expect_connection_survives(
		lane, (struct forgery){ .sender = VICTIM, .tcp_bits = TCP_BIT_ACK, .per_ms = 10 });
}

static void expect_survives_resets(const struct lane *lane)
{
	expect_connection_survives(
		lane, (struct forgery){ .sender = VICTIM, .tcp_bits = TCP_BIT_RST, .per_ms = 10 });
}

static void expect_survives_syns(const struct lane *lane)
{
	expect_connection_survives(
		lane, (struct forgery){ .sender = VICTIM, .tcp_bits = TCP_BIT_SYN, .per_ms = 10 });
}

static void expect_survives_own_hosts_resets(const struct lane *lane)
{
	expect_connection_survives(
		lane, (struct forgery){ .sender = VICTIM, .per_ms = 10, .is_host_live = true });
}

static void expect_survives_neighbours_acks(const struct lane *lane)
{
	expect_connection_survives(
		lane,
		(struct forgery){ .sender = NEIGHBOUR, .tcp_bits = TCP_BIT_ACK, .per_ms = 10 });
}

static void expect_survives_whole_networks_acks(const struct lane *lane)
{
	expect_connection_survives(lane, (struct forgery){ .sender = NEIGHBOUR,
							   .other_senders = 250,
							   .tcp_bits = TCP_BIT_ACK,
							   .per_ms = 10 });
}

static void expect_survives_whole_networks_syns(const struct lane *lane)
{
	expect_connection_survives(lane, (struct forgery){ .sender = NEIGHBOUR,
							   .other_senders = 250,
							   .tcp_bits = TCP_BIT_SYN,
							   .per_ms = 10 });
}

// The neighbour tries 2,000 short connections a second.
static void expect_light_client_is_not_challenged(const struct lane *lane)
{
	unsigned admitted = 0;

	for (unsigned step = 1; step <= 8000; step++) {
		struct tcp_connection heavy = lane_connection(lane, NEIGHBOUR, step);

		if (send_syn(heavy) == ADMITTED)
			passed_of(4, from_initiator(heavy, TCP_BIT_ACK));
		if (step > 4000 && step % 400 == 0)
			admitted += connects(next_from(lane, VICTIM));
		clock_advance(NS_PER_MS / 2);
	}
	expect_lane(lane, admitted, 10);
}

static void expect_open_connection_is_held_to_the_limit(const struct lane *lane)
{
	struct tcp_connection open = lane_connection(lane, VICTIM, 1);
	struct forgery acks = { .sender = VICTIM, .tcp_bits = TCP_BIT_ACK, .per_ms = 5 };

	cr_assert(connects(open));
	contend(lane, open, 300, acks, 1000);
	expect_lane_between(lane, contend(lane, open, 300, acks, 2000).real,
			    2 * PACKETS_PER_SECOND * 99 / 100, 2 * PACKETS_PER_SECOND);
}

// As all of a forwarded connection's segments are.
static void expect_strays_alone_get_the_rate(const struct lane *lane)
{
	struct passed passed = contend(
		lane, lane_connection(lane, VICTIM, 1), 0,
		(struct forgery){ .sender = VICTIM, .tcp_bits = TCP_BIT_ACK, .per_ms = 5 }, 3000);

	expect_lane_between(lane, passed.forged, PACKETS_PER_SECOND * 39 / 10,
			    4 * PACKETS_PER_SECOND);
}

Test(proofs, forged_segments_get_what_open_connections_leave)
{
	static const struct lane_case cases[] = {
		{ PACKETS, expect_survives_acks },
		{ PACKETS, expect_survives_resets },
		{ PACKETS, expect_survives_syns },
		{ PACKETS, expect_survives_own_hosts_resets },
		{ PACKETS ", algorithm: fixed-window", expect_survives_acks },
		{ PACKETS ", algorithm: sliding-window", expect_survives_acks },
		{ "per: source, rate: 1 MB/s", expect_survives_acks },
		{ NETWORK_PACKETS, expect_survives_acks },
		{ NETWORK_PACKETS, expect_survives_neighbours_acks },
		{ NETWORK_PACKETS, expect_survives_whole_networks_acks },
		{ NETWORK_PACKETS, expect_survives_whole_networks_syns },
		{ NETWORK_PACKETS, expect_light_client_is_not_challenged },
		{ PACKETS, expect_open_connection_is_held_to_the_limit },
		{ PACKETS, expect_strays_alone_get_the_rate },
	};

	check_inbound("", cases, ARRAY_LENGTH(cases));
}

// Each tick's forged segments use up all that a CPU asks the kernel about strangers.
Test(proofs, an_idle_connection_is_found_in_a_flood_of_any_size)
{
	struct lane lane = { .service = "web", .port = 80 };
	struct tcp_connection idle = lane_connection(&lane, VICTIM, 1);
	struct frame forged = segment_of(lane_connection(&lane, VICTIM, 2), TCP_BIT_ACK);
	unsigned passed = 0;

	load_for_flood("services: {web: {match: tcp/80, limits: {each: {" PACKETS "}}}}");
	cr_assert(connects(idle));
	clock_advance(24 * NS_PER_HOUR);
	for (unsigned tick = 0; tick < 100; tick++) {
		passes(forged);
		run_in_hook(first_hook(), &forged, 20000, NULL);
		if (tick >= 50)
			passed += passes(segment_of(idle, TCP_BIT_ACK));
		clock_advance(COARSE_TICK_NS);
	}
	expect_number(passed, 50);
}

Test(proofs, challenges_take_a_bounded_part_of_a_cpu)
{
	enum { FLOOD = 20000, RATIONED_PER_SECOND = 125000 };
	struct lane lane = { .service = "ssh", .port = 22 };

	load_for_flood("services: {ssh: {match: tcp/22, limits: {each: {" SLOW "}}}}");
	for (unsigned i = 0; i < BURST; i++)
		cr_assert(half_opens(next_from(&lane, VICTIM)));
	clock_advance(3 * NS_PER_SECOND);
	for (unsigned i = 0; i < FLOOD; i++)
		passes(from_initiator(next_from(&lane, VICTIM), TCP_BIT_SYN));
	expect_status("events.challenged", RATIONED_PER_SECOND * COARSE_TICK_NS / NS_PER_SECOND);
}
