// Months and years of uptime: the moments at which narrow clocks and fine words wrap around, and
// keys that have been idle for all that time.
#include "agent.h"
#include "forger.h"

#define WRAP_OF_32_BITS(unit_ns) ((1ULL << 32) * (unit_ns))
#define WRAP_OF_MS_NS WRAP_OF_32_BITS(NS_PER_MS)

static const uint64_t moments_ns[] = {
	WRAP_OF_32_BITS(1000),		     // microseconds: 72 minutes
	WRAP_OF_MS_NS / 2,		     // signed milliseconds: 25 days
	WRAP_OF_MS_NS,			     // 50 days
	WRAP_OF_32_BITS(COARSE_TICK_NS),     // 199 days
	WRAP_OF_32_BITS(NS_PER_SECOND) / 16, // the seconds of known sources: 8.5 years
	WRAP_OF_32_BITS(NS_PER_SECOND) / 2,  // signed seconds: 68 years
};

static void advance_to(uint64_t time_ns)
{
	cr_assert(time_ns >= clock_now_ns());
	clock_advance(time_ns - clock_now_ns());
}

static void advance_to_second_before(uint64_t time_ns, uint64_t seconds)
{
	advance_to((time_ns / NS_PER_SECOND - seconds) * NS_PER_SECOND);
}

static void load_limit(const char *limit)
{
	load_lanes(COARSE_TICK_NS, "", &limit, 1);
}

// Every lane has a sender that always has traffic, for the same time.
static void saturate_lanes(uint64_t duration_ns, unsigned passed[LANES_PER_LIMIT])
{
	enum { ROUNDS = 200 };

	memset(passed, 0, LANES_PER_LIMIT * sizeof(*passed));
	for (int round = 0; round < ROUNDS; round++) {
		for_each_lane(lane, 0)
			passed[lane.variant] += drain(with_ip_bytes(lane_udp(&lane, 1), 1000));
		clock_advance(duration_ns / ROUNDS);
	}
}

// The first run, an hour after boot, is the measure of the others. Each later one finds its keys
// idle since the one before, and has the moment in its middle.
static void expect_same_at_every_moment(const char *limit)
{
	unsigned at_first[LANES_PER_LIMIT], passed[LANES_PER_LIMIT];

	load_limit(limit);
	saturate_lanes(4 * NS_PER_SECOND, at_first);
	for_each_case(moment_ns, moments_ns) {
		advance_to_second_before(*moment_ns, 2);
		saturate_lanes(4 * NS_PER_SECOND, passed);
		for_each_lane(lane, 0) {
			expect_lane_between(&lane, at_first[lane.variant], 40, 120);
			expect_lane(&lane, passed[lane.variant], at_first[lane.variant]);
		}
	}
}

Test(uptime, leaves_token_buckets_exact)
{
	expect_same_at_every_moment("rate: 20 packets/s");
	expect_same_at_every_moment("rate: 20 packets/s, burst: 1");
	expect_same_at_every_moment("rate: 20 kB/s, burst: 20 kB");
}

Test(uptime, leaves_windows_exact)
{
	expect_same_at_every_moment("rate: 20 packets/s, algorithm: fixed-window");
	expect_same_at_every_moment("rate: 20 packets/s, algorithm: sliding-window");
}

Test(uptime, leaves_warm_ups_and_queues_exact)
{
	expect_same_at_every_moment("rate: 30 packets/s, warm-up: 4s");
	expect_same_at_every_moment("rate: 20 packets/s, queue: 1s");
}

// A prime rate needs as many units in a nanosecond, so its word wraps within a month.
enum { PRIME_RATE = 7919, PRIME_BURST = 200 };

static uint64_t load_wrapping_limit(void)
{
	load_limit("rate: 7919 packets/s, burst: 200");

	bool is_that_fine = false;

	vector_for_each(limit, &loaded_simulator()->plan.limits)
		is_that_fine |= limit->units_per_ns == PRIME_RATE;
	cr_assert(is_that_fine);
	return UINT64_MAX / PRIME_RATE;
}

Test(uptime, keeps_the_rate_while_a_word_wraps)
{
	uint64_t wrap_ns = load_wrapping_limit();

	for_each_lane(lane, 0) {
		advance_to((lane.variant + 1) * wrap_ns - NS_PER_HOUR);
		expect_lane(&lane, drain(lane_udp(&lane, 1)), PRIME_BURST);
		clock_advance(NS_PER_HOUR - NS_PER_SECOND / 2);
		expect_lane(&lane, drain(lane_udp(&lane, 1)), PRIME_BURST);
		clock_advance(COARSE_TICK_NS);
		expect_lane_between(
			&lane,
			passed_of_saturating(lane_udp(&lane, 1), NS_PER_SECOND, COARSE_TICK_NS),
			PRIME_RATE - 1, PRIME_RATE + 1);
	}
}

// A word that lies a little ahead cannot be told from the debt of the largest aggregate.
Test(uptime, holds_back_a_key_idle_for_a_whole_wrap_only_briefly)
{
	uint64_t wrap_ns = load_wrapping_limit();
	uint64_t doubt_ns =
		(MAX_PACKET_SEGMENTS + PRIME_BURST) * NS_PER_SECOND / PRIME_RATE + 110 * NS_PER_MS;
	const uint64_t idle_ns[] = { wrap_ns / 2, wrap_ns / 2 + NS_PER_SECOND, wrap_ns - doubt_ns,
				     wrap_ns + NS_PER_SECOND / 10 };

	for_each_lane(lane, 0) {
		drain(lane_udp(&lane, 1));
		for_each_case(idle, idle_ns) {
			clock_advance(*idle);
			expect_lane(&lane, drain(lane_udp(&lane, 1)), PRIME_BURST);
		}
	}
}

Test(uptime, holds_back_a_key_idle_for_a_sliding_windows_lap_for_one_period)
{
	uint64_t cell_ns = NS_PER_SECOND / (WINDOW_CELLS - 1) + 1,
		 lap_ns = cell_ns << (64 - CELL_COUNT_BITS);
	const uint64_t idle_ns[] = { lap_ns - 2 * cell_ns, lap_ns + NS_PER_SECOND + 2 * cell_ns };

	load_limit("rate: 20 packets/s, algorithm: sliding-window");
	for_each_lane(lane, 0) {
		for_each_case(idle, idle_ns) {
			clock_advance(NS_PER_HOUR);
			expect_lane(&lane, drain(lane_udp(&lane, 1)), 20);
			clock_advance(*idle);
			expect_lane(&lane, drain(lane_udp(&lane, 1)), 20);
		}
	}
}

static size_t count_bans(void)
{
	json_auto_t *bans = listed_bans();

	return json_array_size(bans);
}

Test(uptime, leaves_bans_exact)
{
	struct frame query = udp_frame(flow_to(client(FAMILY_V4, 1, 1), 53));

	load_rules(COARSE_TICK_NS,
		   "services: {dns: {match: udp/53, limits: {l: {per: source, "
		   "rate: 1 packet/min, ban: {after: 4, for: 10m, unproven: true}}}}}");
	for_each_case(moment_ns, moments_ns) {
		advance_to_second_before(*moment_ns, 1);
		expect_number(passed_of(4, query), 1);
		expect_number(count_bans(), 0);
		clock_advance(2 * NS_PER_SECOND);
		passes(query);
		clock_advance(599 * NS_PER_SECOND);
		expect_action(query, "dns: refused by ban");
		clock_advance(2 * NS_PER_SECOND);
		expect_number(passed_of(4, query), 1);
	}
	// Those three strikes are as old as the clock that they were noted on can count.
	clock_advance(WRAP_OF_MS_NS);
	expect_number(passed_of(4, query), 1);
	expect_number(count_bans(), 0);
}

Test(uptime, leaves_open_connections_counted)
{
	load_limit("concurrent: 1");
	for_each_case(moment_ns, moments_ns) {
		unsigned number = 2 * (unsigned)(moment_ns - moments_ns);

		advance_to_second_before(*moment_ns, 1);
		for_each_lane(lane, 0) {
			// The sweep before a status goes by the clock of the last frame.
			passes(lane_udp(&lane, 1));
			expect_lane(&lane, lane_status(&lane, "concurrent"), 0);
			expect_lane(&lane, connects(lane_connection(&lane, 1, number)), true);
		}
		clock_advance(60 * NS_PER_SECOND);
		for_each_lane(lane, 0) {
			expect_lane(&lane, connects(lane_connection(&lane, 1, number + 1)), false);
			expect_lane(&lane, lane_status(&lane, "concurrent"), 1);
		}
	}
}

Test(uptime, leaves_sources_known_and_then_forgotten)
{
	load_for_flood(OBVIOUS_SERVICES);
	for_each_case(moment_ns, moments_ns) {
		unsigned number = (unsigned)(moment_ns - moments_ns);

		advance_to_second_before(*moment_ns, 2);
		make_known(client_query(number));
		flood_for(&(struct forger){ forged_query, .per_second = FLOOD_PER_SECOND },
			  NS_PER_SECOND / 10);
		cr_expect(counts_as_known("dns.all", client_query(number)));
		expect_number(counts_as_known("dns.all", client_query(0)), number == 0);
	}
}

static bool call_is_answered(const struct lane *lane, uint8_t sender, const char *answer)
{
	static unsigned number;
	struct tcp_connection connection = lane_connection(lane, sender, number++);

	return connects(connection) && initiator_sends(&connection, "GET / HTTP/1.1\r\n\r\n") &&
	       responder_sends(&connection, answer);
}

Test(uptime, leaves_breakers_opening_and_closing)
{
	const char *service = "breaker: {error-count: 4, min-calls: 4, open: 2s, probes: 1}";

	load_supervised_lanes("", &service, 1);
	for_each_case(moment_ns, moments_ns) {
		advance_to_second_before(*moment_ns, 1);
		agent_run_ms(500);
		for_each_supervised_lane(lane, 0) for (uint8_t sender = 1; sender <= 4; sender++)
			expect_lane(&lane,
				    call_is_answered(&lane, sender, "HTTP/1.1 500 No\r\n\r\n"),
				    true);
		agent_run_ms(1600);
		for_each_supervised_lane(lane, 0)
			expect_lane(&lane, half_opens(lane_connection(&lane, 9, 0)), false);
		agent_run_ms(600);
		for (int call = 0; call < 3; call++) {
			for_each_supervised_lane(lane, 0) expect_lane(
				&lane, call_is_answered(&lane, 9, "HTTP/1.1 200 OK\r\n\r\n"), true);
			agent_run_ms(100);
		}
	}
}
