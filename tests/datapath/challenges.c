// A flood of SYNs, and the challenge by which a real client proves its address.
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "forger.h"

enum { CLIENTS = 400 };

static struct forger syn_flood = { forged_syn, .per_second = FLOOD_PER_SECOND };

static void start_flood(void)
{
	flood_for(&syn_flood, NS_PER_SECOND / 5);
}

static struct frame syn_of(struct flow flow)
{
	return tcp_frame(flow, TCP_BIT_SYN);
}

static struct frame reset_of(struct flow flow, uint32_t sequence)
{
	return with_numbers(tcp_frame(flow, TCP_BIT_RST), sequence, 0);
}

static uint32_t cookie_in(const struct simulated_outcome *outcome)
{
	struct tcphdr tcp;

	cr_assert(outcome->answer_bytes >= sizeof(tcp), "there was no challenge");
	memcpy(&tcp, outcome->answer + outcome->answer_bytes - sizeof(tcp), sizeof(tcp));
	return ntohl(tcp.th_ack);
}

// Strangers take what this tick has for them, and leave the next one to be refused.
static void use_up_the_tick(void)
{
	for (int i = 0; i < WEB_BUDGET; i++)
		passes(forged_syn());
}

static uint32_t cookie_for(struct flow flow)
{
	struct simulated_outcome outcome;

	use_up_the_tick();
	cr_assert(!passes_with(syn_of(flow), &outcome));
	return cookie_in(&outcome);
}

static struct frame challenge_to(struct flow flow, bool is_tagged, uint32_t cookie)
{
	struct frame challenge = frame_ethernet(), request = challenge;

	memcpy(challenge.data, request.data + ETH_ALEN, ETH_ALEN);
	memcpy(challenge.data + ETH_ALEN, request.data, ETH_ALEN);
	if (is_tagged)
		frame_add_vlan(&challenge, ETH_P_8021Q);
	frame_add_ip(&challenge, flow_reversed(flow));
	if (challenge.family == FAMILY_V4)
		challenge.data[challenge.network_offset + offsetof(struct ip, ip_off)] = IP_DF >> 8;
	frame_add_tcp(&challenge, flow_reversed(flow), TCP_BIT_ACK);
	return with_checksums(with_numbers(challenge, 0, cookie), IPPROTO_TCP);
}

Test(challenges, are_correct_to_the_byte_and_no_larger_than_the_syn)
{
	static const size_t extra_bytes[] = { 0, 1, 20, 1200 };
	unsigned number = 0;

	load_for_flood(OBVIOUS_SERVICES);
	start_flood();
	use_up_the_tick();
	for_each_case(extra, extra_bytes) {
		for (unsigned variant = 0; variant < 2 * FAMILY_COUNT; variant++) {
			struct flow flow = client_flow(number++, WEB_PORT);
			struct frame syn = frame_ethernet();
			struct simulated_outcome outcome;
			bool is_tagged = variant >= FAMILY_COUNT;

			if (is_tagged)
				frame_add_vlan(&syn, ETH_P_8021Q);
			frame_add_ip(&syn, flow);
			frame_add_tcp(&syn, flow, TCP_BIT_SYN);
			syn = with_ip_bytes(syn, frame_ip_bytes(&syn) + *extra);
			cr_assert(!passes_with(syn, &outcome));

			struct frame expected = challenge_to(flow, is_tagged, cookie_in(&outcome));

			expect_number(outcome.answer_bytes, expected.full_bytes);
			expect_between(outcome.answer_bytes, 0, syn.full_bytes);
			cr_expect(!memcmp(outcome.answer, expected.data, expected.full_bytes),
				  "with %zu more bytes, in variant %u", *extra, variant);
		}
	}
}

static bool is_known(struct flow flow)
{
	return counts_as_known("web.all", syn_of(flow));
}

Test(challenges, only_a_reset_with_the_cookie_of_its_own_flow_proves_an_address)
{
	load_for_flood(OBVIOUS_SERVICES);
	start_flood();
	for_each_family(family) {
		struct flow flow = client_flow(family, WEB_PORT), other_port = flow;
		struct flow other_source = client_flow(FAMILY_COUNT + family, WEB_PORT);
		uint32_t cookie = cookie_for(flow);

		other_port.source_port++;
		for (int bit = 0; bit < 32; bit++)
			passes(reset_of(flow, cookie ^ 1U << bit));
		passes(reset_of(other_port, cookie));
		passes(reset_of(other_source, cookie));
		passes(with_numbers(tcp_frame(flow, TCP_BIT_ACK), cookie, cookie));
		expect_status("events.proved", family);

		passes(reset_of(flow, cookie));
		expect_status("events.proved", family + 1);
		cr_expect(is_known(flow) && !is_known(other_port));
		cr_expect(!is_known(other_source));
	}
}

Test(challenges, a_cookie_is_good_for_eight_seconds_and_never_for_sixteen)
{
	load_for_flood(OBVIOUS_SERVICES);
	for (unsigned number = 0; number < 8; number += 2) {
		struct flow prompt = client_flow(number, WEB_PORT);
		struct flow late = client_flow(number + 1, WEB_PORT);

		start_flood();

		uint32_t cookies[] = { cookie_for(prompt), cookie_for(late) };

		clock_advance(8 * NS_PER_SECOND);
		passes(reset_of(prompt, cookies[0]));
		expect_status("events.proved", number / 2 + 1);
		clock_advance(8 * NS_PER_SECOND);
		passes(reset_of(late, cookies[1]));
		expect_status("events.proved", number / 2 + 1);
		clock_advance(5 * NS_PER_SECOND);
	}
}

static bool opens(struct flow flow)
{
	return passes(with_numbers(syn_of(flow), 1, 0)) &&
	       passes(with_numbers(tcp_frame(flow, TCP_BIT_ACK), 2, 0));
}

// As Linux does, it resets a challenge and soon sends its SYN again.
static bool opens_despite_challenge(struct flow flow)
{
	struct simulated_outcome outcome;

	if (passes_with(syn_of(flow), &outcome))
		return true;
	passes(reset_of(flow, cookie_in(&outcome)));
	flood_for(&syn_flood, 10 * NS_PER_MS);
	return passes(syn_of(flow));
}

Test(challenges, returning_and_first_time_clients_connect_during_a_flood)
{
	unsigned returned = 0, newly_served = 0;

	load_for_flood(OBVIOUS_SERVICES);
	for (unsigned number = 0; number < CLIENTS; number++)
		cr_assert(opens(client_flow(number, WEB_PORT)));
	clock_advance(NS_PER_SECOND);

	uint64_t start_ns = clock_now_ns();

	flood_for(&syn_flood, 20 * NS_PER_MS);
	for (unsigned number = 0; number < CLIENTS; number++) {
		returned += opens(client_flow(number, WEB_PORT));
		newly_served += opens_despite_challenge(client_flow(CLIENTS + number, WEB_PORT));
	}
	expect_number(returned, CLIENTS);
	expect_number(newly_served, CLIENTS);
	expect_budget_spent(returned + newly_served + syn_flood.passed, WEB_BUDGET, start_ns);
	expect_between(count_at_path(status(), "events.challenged"), 0.9 * (double)syn_flood.sent,
		       syn_flood.sent + CLIENTS);
}

Test(challenges, live_hosts_that_reset_stray_ones_displace_nobody)
{
	enum { RETURNING = 50, LIVE_HOSTS = 20000 };
	struct simulated_outcome outcome;

	load_for_flood("capacity: 8192\n" OBVIOUS_SERVICES);
	for (unsigned number = 0; number < RETURNING; number++)
		cr_assert(opens(client_flow(number, WEB_PORT)));
	clock_advance(2 * NS_PER_SECOND);
	start_flood();
	for (unsigned i = 0; i < LIVE_HOSTS; i++) {
		struct flow forged = forged_flow(WEB_PORT);

		if (!passes_with(syn_of(forged), &outcome))
			passes(reset_of(forged, cookie_in(&outcome)));
	}
	expect_between(count_at_path(status(), "events.proved"), LIVE_HOSTS * 9 / 10, LIVE_HOSTS);
	for (unsigned number = 0; number < RETURNING; number++)
		cr_expect(is_known(client_flow(number, WEB_PORT)));
}

// Each sends its SYN again after a second.
static void expect_retransmissions_served(void)
{
	enum { GAP_MS = 5, BEHIND = 1000 / GAP_MS };
	bool is_served[CLIENTS];
	unsigned served = 0;

	for (unsigned step = 0; step < CLIENTS + BEHIND; step++) {
		flood_for(&syn_flood, GAP_MS * NS_PER_MS);
		if (step < CLIENTS)
			is_served[step] = opens(client_flow(step, WEB_PORT));
		if (step >= BEHIND)
			served += is_served[step - BEHIND] ||
				  opens(client_flow(step - BEHIND, WEB_PORT));
	}
	expect_between(served, 0.99 * (double)CLIENTS, CLIENTS);
}

Test(challenges, a_client_whose_firewall_eats_the_challenge_gets_in_by_retransmitting)
{
	load_for_flood(OBVIOUS_SERVICES);
	expect_retransmissions_served();
}

Test(challenges, can_be_turned_off)
{
	struct simulated_outcome outcome;

	load_for_flood("challenge: false\n" OBVIOUS_SERVICES);
	start_flood();
	use_up_the_tick();
	for_each_family(family) {
		cr_expect(!passes_with(syn_of(client_flow(family, WEB_PORT)), &outcome));
		expect_number(outcome.answer_bytes, 0);
	}
	expect_status("events.challenged", 0);
}

Test(challenges, replace_only_a_drop_while_there_is_no_flood)
{
	static const struct {
		const char *action;
		unsigned challenged;
	} cases[] = { { "drop", 1 }, { "reject", 0 } };

	for_each_case(item, cases) {
		AUTO_FREE char *yaml = format_text("services: {web: {match: tcp/80, limits: {all: "
						   "{rate: 10 cps, refuse: %s}}}}",
						   item->action);
		struct frame known = syn_of(client_flow(0, WEB_PORT));

		load_for_flood(yaml);
		cr_assert(passes(with_numbers(known, 1, 0)));
		passes(with_numbers(tcp_frame(client_flow(0, WEB_PORT), TCP_BIT_ACK), 2, 1));
		expect_number(drain(known), 9);
		cr_expect(!passes(syn_of(client_flow(1, WEB_PORT))));
		expect_status("events.challenged", item->challenged);
	}
}

Test(challenges, are_not_sent_in_calm_or_for_a_source_over_its_own_limit_or_to_a_group)
{
	struct flow group = client_flow(0, WEB_PORT);
	struct simulated_outcome outcome;

	load_for_flood(OBVIOUS_SERVICES);
	for_each_family(family)
		expect_number(passed_of(2000, syn_of(client_flow(family, WEB_PORT))), 20);
	use_up_the_tick();
	expect_status("services.web.reasons.all", 2 * 20);
	expect_status("events.challenged", 0);

	start_flood();
	use_up_the_tick();
	group.source = address("224.0.0.251");
	cr_expect(!passes_with(syn_of(group), &outcome));
	expect_number(outcome.answer_bytes, 0);
}
