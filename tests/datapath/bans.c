// The bans that limits impose.
#include "lanes.h"
#include "weir/records.h"

enum { BURST = 4, AFTER = 5, BAN_SECONDS = 600, PROXY = 60 };

#define BAN "ban: {after: 5, for: 10m"
#define PROVEN "per: source, rate: 4 cps, " BAN "}"
#define UNPROVEN(rate) "per: source, rate: " rate ", " BAN ", unproven: true}"

static unsigned granted_of(unsigned count, bool (*attempt)(struct tcp_connection),
			   const struct lane *lane, uint8_t sender)
{
	unsigned granted = 0;

	while (count--)
		granted += attempt(next_from(lane, sender));
	return granted;
}

// Returns the address of the lane's one ban, or "nobody". It holds until the next call.
static const char *banned_as(const struct lane *lane, const char *mark)
{
	static char address_text[PREFIX_TEXT_BYTES];
	AUTO_FREE char *cause = format_text("%s.l%s", lane->service, mark);
	json_auto_t *bans = listed_bans();
	const json_t *ban;
	unsigned found = 0;
	size_t i;

	json_array_foreach(bans, i, ban) {
		if (strcmp(json_text_at(ban, "cause"), cause) != 0)
			continue;
		snprintf(address_text, sizeof(address_text), "%s", json_text_at(ban, "address"));
		found++;
	}
	expect_lane_between(lane, found, 0, 1);
	return found ? address_text : "nobody";
}

#define banned_in(lane) banned_as(lane, "")
#define expect_banned(lane, v4, v6) \
	expect_text(banned_in(lane), (lane)->family == FAMILY_V4 ? (v4) : (v6), "In %s.", \
		    (lane)->service)
#define expect_first_client_banned(lane) expect_banned(lane, "198.18.1.1", "2001:db8:1:1::/64")
#define expect_nobody_banned(lane) expect_text(banned_in(lane), "nobody", "In %s.", (lane)->service)

static void expect_ban_from_start_to_end(const struct lane *lane)
{
	struct tcp_connection open = next_from(lane, 1);

	cr_assert(connects(open));
	expect_lane(lane, granted_of(BURST - 1 + AFTER - 1, connects, lane, 1), BURST - 1);
	expect_nobody_banned(lane);
	expect_lane(lane, connects(next_from(lane, 1)), false);
	expect_first_client_banned(lane);
	clock_advance(BAN_SECONDS * NS_PER_SECOND - 1);
	expect_lane(lane, connects(next_from(lane, 1)), false);
	expect_lane(lane, passes(lane_udp(lane, 1)), false);
	expect_lane(lane, passes(from_initiator(open, TCP_BIT_ACK)), true);
	expect_lane(lane, connects(next_from(lane, 2)), true);
	expect_lane(lane, lane_status(lane, "reasons.l"), AFTER);
	expect_lane(lane, lane_status(lane, "reasons.ban"), 2);
	clock_advance(1);
	expect_lane(lane, granted_of(BURST + 1, connects, lane, 1), BURST);
	expect_nobody_banned(lane);
}

static void expect_strikes_lapse_with_the_period(const struct lane *lane)
{
	for (unsigned second = 0; second < 5; second++) {
		expect_lane(lane, granted_of(BURST + AFTER - 1, connects, lane, 1), BURST);
		clock_advance(NS_PER_SECOND);
	}
	expect_nobody_banned(lane);
}

static bool guesses_last_ack(struct tcp_connection connection)
{
	bool granted = half_opens(connection);

	connection.responder_sequence += 0x12345678;
	passes(from_initiator(connection, TCP_BIT_ACK));
	return granted;
}

// The victim has a good record, and goes on connecting whenever the forger leaves it room.
static void expect_forged_syns_frame_nobody(const struct lane *lane)
{
	for (unsigned i = 0; i < 2 * BURST; i++) {
		cr_assert(connects(next_from(lane, 1)));
		clock_advance(500 * NS_PER_MS);
	}
	for (unsigned step = 0; step < 50; step++) {
		if (step % 3 == 0)
			connects(next_from(lane, 1));
		granted_of(2 * AFTER, step % 2 ? half_opens : guesses_last_ack, lane, 1);
		clock_advance(130 * NS_PER_MS);
	}
	expect_nobody_banned(lane);
	clock_advance(NS_PER_SECOND);
	expect_lane(lane, connects(next_from(lane, 1)), true);
}

static void expect_ban_waits_for_handshakes_under_way(const struct lane *lane)
{
	struct tcp_connection slow = next_from(lane, 1);

	cr_assert(half_opens(slow));
	granted_of(BURST + 2 * AFTER, connects, lane, 1);
	expect_nobody_banned(lane);
	passes(from_initiator(slow, TCP_BIT_ACK));
	connects(next_from(lane, 1));
	expect_first_client_banned(lane);
}

static void expect_lost_handshake_is_no_shield(const struct lane *lane)
{
	cr_assert(half_opens(next_from(lane, 1)));
	for (unsigned step = 0; step < 30; step++) {
		granted_of(AFTER, connects, lane, 1);
		clock_advance(100 * NS_PER_MS);
	}
	expect_first_client_banned(lane);
}

static struct frame syn_number(const struct lane *lane, unsigned number)
{
	return from_initiator(lane_connection(lane, 1, 50000 + number), TCP_BIT_SYN);
}

static void expect_syn_sent_again_is_no_strike(const struct lane *lane)
{
	cr_assert(granted_of(BURST, connects, lane, 1) == BURST);
	for (unsigned number = 1; number < AFTER; number++)
		expect_lane(lane, passed_of(10, syn_number(lane, number)), 0);
	expect_nobody_banned(lane);
	passes(syn_number(lane, AFTER));
	expect_first_client_banned(lane);
}

static void expect_granted_syn_takes_its_strike_back(const struct lane *lane)
{
	cr_assert(granted_of(BURST, connects, lane, 1) == BURST);
	for (unsigned number = 1; number < AFTER; number++)
		passes(syn_number(lane, number));
	clock_advance(NS_PER_SECOND / BURST + COARSE_TICK_NS);
	cr_assert(connects(lane_connection(lane, 1, 50001)));
	passes(syn_number(lane, AFTER));
	expect_nobody_banned(lane);
	passes(syn_number(lane, AFTER + 1));
	expect_first_client_banned(lane);
}

static void expect_endless_copies_ban(const struct lane *lane)
{
	cr_assert(granted_of(BURST, connects, lane, 1) == BURST);
	passed_of(15 + AFTER, syn_number(lane, 0));
	expect_first_client_banned(lane);
}

static void expect_data_sent_again_is_no_strike(const struct lane *lane)
{
	struct tcp_connection open = next_from(lane, 1);

	cr_assert(connects(open) && connects(next_from(lane, 1)));
	for (unsigned segment = 0; segment < AFTER; segment++) {
		expect_nobody_banned(lane);
		passed_of(10, with_ip_bytes(from_initiator(open, TCP_BIT_ACK), 500));
		open.initiator_sequence += 500;
	}
	expect_first_client_banned(lane);
}

static void expect_datagrams_frame_nobody(const struct lane *lane)
{
	cr_assert(connects(next_from(lane, 1)));
	passed_of(100, lane_udp(lane, 1));
	expect_nobody_banned(lane);
}

static void flood_a_connection(const struct lane *lane, uint8_t sender, bool with_a_refused_syn)
{
	struct tcp_connection open = next_from(lane, sender);

	cr_assert(connects(open) && connects(next_from(lane, sender)));
	drain(from_initiator(open, TCP_BIT_ACK));
	if (with_a_refused_syn)
		expect_lane(lane, half_opens(next_from(lane, sender)), false);
	passed_of(2 * AFTER, from_initiator(open, TCP_BIT_ACK));
}

static void expect_only_packets_of_connections_ban(const struct lane *lane)
{
	flood_a_connection(lane, 2, true);
	expect_nobody_banned(lane);
	flood_a_connection(lane, 1, false);
	expect_first_client_banned(lane);
}

static void expect_unproven_datagrams_ban(const struct lane *lane)
{
	expect_lane(lane, passed_of(BURST + AFTER - 1, lane_udp(lane, 1)), BURST);
	expect_nobody_banned(lane);
	passes(lane_udp(lane, 1));
	clock_advance(10 * NS_PER_SECOND);
	expect_first_client_banned(lane);
	expect_lane(lane, passes(lane_udp(lane, 1)), false);
	expect_lane(lane, passes(lane_udp(lane, 2)), true);
}

static void expect_unproven_syns_ban(const struct lane *lane)
{
	granted_of(BURST + AFTER, half_opens, lane, 1);
	expect_first_client_banned(lane);
}

static void expect_network_banned(const struct lane *lane)
{
	for (unsigned sender = 1; sender <= BURST + AFTER; sender++)
		connects(next_from(lane, (uint8_t)sender));
	clock_advance(10 * NS_PER_SECOND);
	expect_banned(lane, "198.18.1.0/24", "2001:db8:1::/48");
	expect_lane(lane, connects(next_from(lane, 200)), false);
	if (lane->direction == DIRECTION_IN)
		expect_lane(lane, granted_of(50, connects, lane, PROXY), 50);
}

static void expect_dry_run_shuts_nobody_out(const struct lane *lane)
{
	expect_lane(lane, passed_of(BURST + AFTER, lane_udp(lane, 1)), BURST + AFTER);
	clock_advance(10 * NS_PER_SECOND);
	expect_lane(lane, passes(lane_udp(lane, 1)), true);
	expect_lane(lane, lane_status(lane, "would_refuse_reasons.l"), AFTER);
	expect_lane(lane, lane_status(lane, "would_refuse_reasons.ban"), 1);
	expect_lane(lane, lane_status(lane, "refused"), 0);
	expect_nobody_banned(lane);
	expect_text_has(banned_as(lane, " (dry run)"),
			lane->family == FAMILY_V4 ? "198.18.1.1" : "2001:db8:1:1:");
}

Test(bans, fall_on_proven_sources_and_end_on_time)
{
	static const struct lane_case cases[] = {
		{ PROVEN, expect_ban_from_start_to_end },
		{ PROVEN, expect_strikes_lapse_with_the_period },
		{ PROVEN, expect_forged_syns_frame_nobody },
		{ PROVEN, expect_ban_waits_for_handshakes_under_way },
		{ PROVEN, expect_lost_handshake_is_no_shield },
		{ PROVEN, expect_syn_sent_again_is_no_strike },
		{ PROVEN, expect_granted_syn_takes_its_strike_back },
		{ PROVEN, expect_endless_copies_ban },
		{ "per: source, rate: 4 pps, " BAN "}", expect_data_sent_again_is_no_strike },
		{ "per: source, rate: 4 pps, " BAN "}", expect_datagrams_frame_nobody },
		{ "per: source, rate: 4 pps, " BAN "}", expect_only_packets_of_connections_ban },
		{ UNPROVEN("4 pps"), expect_unproven_datagrams_ban },
		{ UNPROVEN("4 pps, algorithm: sliding-window"), expect_unproven_datagrams_ban },
		{ UNPROVEN("4 cps"), expect_unproven_syns_ban },
		{ "per: network, rate: 4 cps, " BAN "}", expect_network_banned },
		{ UNPROVEN("4 pps, dry-run: true"), expect_dry_run_shuts_nobody_out },
	};

	check_lanes("proxies: [198.18.1.60, '2001:db8:1:3c::/64']", cases, ARRAY_LENGTH(cases));
}

// Twice as many sources as the tables have records, each banned for longer than the real ones.
Test(bans, of_a_dry_run_displace_no_enforced_ban_or_strike)
{
	enum { OFFENDERS = 100, CHURN = 2 * RECORD_SETS * SET_SLOTS };

	load_rules(COARSE_TICK_NS, "services:\n"
				   "  real:\n"
				   "    match: udp/1\n"
				   "    limits: {l: {per: source, rate: 0 packets/h, "
				   "ban: {after: 2, for: 10m, unproven: true}}}\n"
				   "  tried:\n"
				   "    match: udp/2\n"
				   "    dry-run: true\n"
				   "    limits: {l: {per: source, rate: 0 packets/d, "
				   "ban: {after: 2, for: 1d, unproven: true}}}\n");
	// Half of them are banned now, and the others have one strike.
	for (unsigned i = 0; i < OFFENDERS; i++)
		passed_of(1 + i % 2, udp_frame(flow_to(stranger(FAMILY_V4, i), 1)));
	for (unsigned i = 0; i < CHURN; i++)
		passed_of(1 + i % 2, udp_frame(flow_to(stranger(FAMILY_V6, i), 2)));
	for (unsigned i = 0; i < OFFENDERS; i++)
		passed_of(2 - i % 2, udp_frame(flow_to(stranger(FAMILY_V4, i), 1)));
	expect_status("services.real.reasons.ban", OFFENDERS);
}
