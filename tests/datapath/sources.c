// The estimate of the heaviest sources, which comes from samples.
#include "datapath/maps/sources.h"

#include "forger.h"

#define RULES "services: {dns: {match: udp/53, limits: {each: {per: source, rate: 100 pps}}}}"

static void load_with_sampling(void)
{
	sample_sources();
	load_for_flood(RULES);
}

// It has no packets if the source is not listed.
static struct heavy_source tally_of(struct prefix source, enum counter_kind kind)
{
	AUTO_FREE struct heavy_sources sources = { 0 };
	const struct packed *labels = loaded_simulator()->plan.counter_labels;

	sources_list(loaded_state(), clock_now_ns(), &sources);
	vector_for_each(listed, &sources)
		if (prefix_contains(&listed->prefix, &source) &&
		    counter_label_at(labels, listed->counter).kind == kind)
			return *listed;
	return (struct heavy_source){ 0 };
}

static struct frame query_of(struct prefix source)
{
	return udp_frame(flow_to(source, DNS_PORT));
}

Test(sources, slow_traffic_is_counted_exactly)
{
	load_with_sampling();
	for_each_family(family) {
		struct prefix source = client(family, 1, 1);
		unsigned passed = passed_of_steady(1200, query_of(source), 3 * NS_PER_SECOND);
		struct heavy_source refused = tally_of(source, KIND_REFUSED);

		expect_number(tally_of(source, KIND_PASSED).packets, passed);
		expect_number(refused.packets, 1200 - passed);
		expect_between(refused.per_second, 295, 305);
		expect_number(refused.prefix.length, family == FAMILY_V4 ? 32 : 64);
	}
}

Test(sources, senders_that_take_turns_are_told_apart_and_every_verdict_is_counted)
{
	enum { ROUNDS = 40000 };
	struct prefix heavy = client(FAMILY_V4, 1, 1), light = client(FAMILY_V6, 1, 1);

	load_with_sampling();
	for (int i = 0; i < ROUNDS; i++) {
		passed_of(3, query_of(heavy));
		passes(query_of(light));
		clock_advance(NS_PER_SECOND / ROUNDS);
	}
	expect_between(tally_of(heavy, KIND_REFUSED).packets, 27 * ROUNDS / 10, 33 * ROUNDS / 10);
	expect_between(tally_of(light, KIND_REFUSED).packets, 8 * ROUNDS / 10, 12 * ROUNDS / 10);
	expect_between(count_at_path(status(), "passed"), 396, 400);
	expect_status("refused", 4 * ROUNDS - count_at_path(status(), "passed"));
}

Test(sources, a_heavy_sender_stands_out_from_a_forged_flood)
{
	enum { ROUNDS = 2000 };
	struct forger forger = { .forge = forged_query, .per_second = FLOOD_PER_SECOND };
	struct prefix heavy = client(FAMILY_V4, 1, 1);

	load_with_sampling();
	for (int i = 0; i < ROUNDS; i++) {
		flood_for(&forger, NS_PER_MS);
		passed_of(5, query_of(heavy));
	}
	expect_between(tally_of(heavy, KIND_REFUSED).per_second, 4400, 5400);

	AUTO_FREE struct heavy_sources sources = { 0 };
	size_t overrated = 0;

	sources_list(loaded_state(), clock_now_ns(), &sources);
	vector_for_each(listed, &sources)
		overrated += listed->packets > 1;
	expect_between(overrated, 2, 5, "Only the heavy sender's two tallies, but for chance.");
}

Test(sources, a_later_sender_is_not_blamed_for_a_flood)
{
	struct prefix flooder = client(FAMILY_V4, 1, 1), later = client(FAMILY_V4, 1, 2);

	load_with_sampling();
	passed_of(50000, query_of(flooder));
	clock_advance(10 * NS_PER_SECOND);

	unsigned refused = 3000 - passed_of_steady(3000, query_of(later), 5 * NS_PER_SECOND);

	expect_number(tally_of(later, KIND_REFUSED).packets, refused);
	expect_between(tally_of(flooder, KIND_REFUSED).packets, 48000, 49900);
	expect_number(tally_of(flooder, KIND_REFUSED).per_second, 0);
}
