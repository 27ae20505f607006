// The keys for algorithms, exceptions, bans and refusals: what they mean, and their mistakes.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/scratch.h"
#include "../support/text_builder.h"
#include "messages.h"

TestSuite(flow_control, .init = scratch_enter, .fini = scratch_remove);

#define SERVICE(keys) "services:\n  s: {" keys "}\n"
#define TCP(keys) SERVICE("match: tcp/80, limits: {l: {" keys "}}")
#define UDP(keys) SERVICE("match: udp/53, limits: {l: {" keys "}}")
#define EACH "per: source, rate: 5 cps, "

Test(flow_control, reads_every_key)
{
	scratch_write("busy.html", "Busy.\n");

	AUTO_RULES rules =
		rules_of("answers: 7 pps\n"
			 "services:\n"
			 "  s:\n"
			 "    match: tcp/80\n"
			 "    refuse: {Divert: 8080}\n"
			 "    limits:\n"
			 "      a: {rate: 5 cps, Algorithm: Sliding-Window, refuse: REJECT}\n"
			 "      b: {rate: 5 cps, algorithm: fixed-window, refuse: busy}\n"
			 "      c: {rate: 5 cps, warm-up: 1.5s, refuse: {busy: busy.html}}\n"
			 "      d: {rate: 5 cps, queue: 550ms, refuse: drop}\n"
			 "      e: {concurrent: 10k}\n"
			 "      f: {" EACH "ban: {after: 200, for: 10m, unproven: true}}\n");
	const struct service *service = rules.services.items;
	const struct limit *limits = service->limits.items;

	expect_number(rules.answer_rate.amount.millionths, 7 * MILLIONTHS);
	cr_expect(service->refusal.action == REFUSE_DIVERT && service->refusal.divert_port == 8080);
	expect_number(limits[0].algorithm, ALGORITHM_SLIDING_WINDOW);
	expect_number(limits[0].refusal.action, REFUSE_REJECT);
	expect_number(limits[1].algorithm, ALGORITHM_FIXED_WINDOW);
	cr_expect(limits[1].refusal.action == REFUSE_BUSY && !limits[1].refusal.busy_body);
	expect_number(limits[2].warm_up_ns, 1500 * NS_PER_MS);
	expect_number(limits[2].burst.millionths, 5 * MILLIONTHS);
	expect_text_has(limits[2].refusal.busy_body->text, "/busy.html");
	expect_number(limits[3].queue_ns, 550 * NS_PER_MS);
	expect_number(limits[3].burst.millionths, MILLIONTHS);
	expect_number(limits[3].refusal.action, REFUSE_DROP);
	expect_number(limits[4].algorithm, ALGORITHM_CONCURRENT);
	expect_number(limits[4].rate.amount.millionths, 10000 * MILLIONTHS);
	expect_number(limits[4].refusal.action, REFUSE_NONE);
	expect_number(limits[5].algorithm, ALGORITHM_TOKEN_BUCKET);
	expect_number(limits[5].ban.duration_ns, 600 * NS_PER_SECOND);
	cr_expect(limits[5].ban.after == 200 && limits[5].ban.unproven);
}

Test(flow_control, knows_which_part_of_per_is_excepted)
{
	static const struct {
		const char *yaml;
		enum field field;
		size_t count;
	} cases[] = {
		{ TCP(EACH "except: {}"), FIELD_SOURCE_HIGH, 0 },
		{ TCP("per: [network, port], concurrent: 1, except: {198.18.0.0/16: 2, "
		      "'2001:db8::1': 3}"),
		  FIELD_SOURCE_HIGH, 2 },
		{ TCP("per: [destination, port], concurrent: 1, except: {198.19.0.1: 2}"),
		  FIELD_DESTINATION_HIGH, 1 },
		{ TCP("per: [source, port], concurrent: 1, except: {90-99: 2, 80: 0, 100: 2}"),
		  FIELD_DESTINATION_PORT, 3 },
		{ TCP("per: source-port, concurrent: 1, except: {53: 2}"), FIELD_SOURCE_PORT, 1 },
	};

	for_each_case(given, cases) {
		AUTO_RULES rules = rules_of(given->yaml);
		const struct limit *limit = rules.services.items->limits.items;

		expect_number(limit->except_field, given->field, "%s", given->yaml);
		expect_number(limit->exceptions.count, given->count, "%s", given->yaml);
	}
}

Test(flow_control, accepts_the_ends_of_each_range)
{
	static const char *const cases[] = {
		TCP("rate: 0 cps, algorithm: sliding-window"),
		TCP("rate: 0 cps, warm-up: 1s, queue: 1s"),
		TCP("rate: 1 packet/ms, algorithm: fixed-window"),
		TCP("rate: 500 GB/d, algorithm: fixed-window"),
		TCP("rate: 1 packet/d, warm-up: 100ms, queue: 1m"),
		TCP("rate: 400 Gbit/s, warm-up: 1h, queue: 1m"),
		TCP("concurrent: 0"),
		TCP("concurrent: 4M"),
		TCP("per: network, rate: 30 connections/30d, ban: {after: 1G, for: 365d}"),
	};
	struct error error;

	for_each_case(yaml, cases)
		cr_expect(try_check(*yaml, &error) == 0, "%s: %s", *yaml, error.text);
}

Test(flow_control, explains_wrong_algorithms)
{
	static const refusal cases[] = {
		{ TCP("rate: 5 cps, algorithm: ^sliding-windw"), "did you mean sliding-window?" },
		{ TCP("rate: 5 cps, algorithm: ^[fixed-window]"), "expected one value here" },
		{ TCP("rate: 5 cps, algorithm: fixed-window, burst: ^9"),
		  "burst belongs to the token" },
		{ TCP("rate: 5 cps, algorithm: fixed-window, queue: ^1s"),
		  "queue belongs to the token" },
		{ TCP("rate: 5 cps, algorithm: sliding-window, warm-up: ^1s"),
		  "warm-up belongs to" },
		{ TCP("rate: ^2.5 pps, algorithm: fixed-window"), "a window holds whole packets" },
		{ TCP("rate: ^0.5 cps, algorithm: sliding-window"), "like 5 connections/10s" },
		{ TCP("rate: ^501 GB/s, algorithm: fixed-window"), "holds at most 500 billion" },
		{ TCP("rate: 5 cps, warm-up: ^99ms"), "write a duration from 100ms to 1h" },
		{ TCP("rate: 5 cps, warm-up: ^61m"), "'61m' is out of range" },
		{ TCP("rate: 5 cps, warm-up: ^10"), "10s" },
		{ TCP("rate: 5 cps, queue: ^61s"), "write a duration up to 1m" },
		{ TCP("rate: 5 cps, queue: ^{}"), "like 500ms or 10s" },
		{ TCP("concurrent: ^1.5"), "a whole number from 0 to 4000000" },
		{ TCP("concurrent: ^4000001"), "a whole number from 0 to 4000000" },
		{ TCP("concurrent: ^[5]"), "a whole number" },
		{ TCP("concurrent: 5, rate: ^5 cps"), "rate does not go with concurrent" },
		{ TCP("concurrent: 5, burst: ^5"), "burst does not go with concurrent" },
		{ TCP("concurrent: 5, queue: ^1s"), "queue does not go with concurrent" },
		{ TCP("concurrent: 5, warm-up: ^1s"), "warm-up does not go with concurrent" },
		{ TCP("concurrent: 5, algorithm: ^fixed-window"), "algorithm does not go with" },
		{ UDP("concurrent: ^5"), "only TCP has connections" },
		{ "limits: {a: {concurrent: 1}, b: {concurrent: 2}, c: ^{concurrent: 3}}",
		  "one concurrent limit too many; the most here is 2" },
		{ SERVICE("match: tcp, limits: {a: {concurrent: 1}, b: {concurrent: 1}, "
			  "c: {concurrent: 1}, d: {concurrent: 1}, e: ^{concurrent: 1}}"),
		  "the most here is 4" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(flow_control, explains_wrong_exceptions)
{
	static const refusal cases[] = {
		{ TCP(EACH "except: ^[198.18.1.1]"), "write each exception with its own rate" },
		{ TCP("rate: 5 cps, except: {^198.18.1.1: 9 cps}"), "add 'per: source'" },
		{ TCP(EACH "except: {^80: 9 cps}"), "add 'per: port'" },
		{ TCP("per: [source, destination], rate: 5 cps, except: {^198.18.1.1: 9 cps}"),
		  "could be the source's or the destination's" },
		{ TCP(EACH "except: {198.18.1.1: 9 cps, ^80: 9 cps}"), "'80' is not an address" },
		{ TCP(EACH "except: {198.18.1.1: ^9 pps}"), "the limit counts connections" },
		{ TCP(EACH "except: {198.18.1.1: ^{rate: 9 cps}}"), "expected one value here" },
		{ TCP(EACH "algorithm: fixed-window, except: {198.18.1.1: ^0.5 cps}"),
		  "a window holds whole connections" },
		{ TCP("per: source, concurrent: 5, except: {198.18.1.1: ^9 cps}"),
		  "a whole number" },
		{ TCP(EACH "except: {198.18.1.1: 9 cps, ^198.18.1.1/32: 8 cps}"),
		  "name the same addresses" },
		{ TCP("per: port, rate: 5 cps, except: {^85: 9 cps, 80-90: 8 cps}"),
		  "'85' and '80-90' name the same port" },
	};
	AUTO_TEXT many = { 0 };

	expect_refusals(cases, ARRAY_LENGTH(cases));
	text_add(&many, "limits: {l: {per: port, rate: 1 pps, except: ^{");
	for (unsigned i = 1; i <= MAX_LIMITS; i++)
		text_add(&many, "%u: %u pps,\n", i, i);
	text_add(&many, "}}}");
	expect_refusal(many.data, "each different rate here counts as a limit");
}

Test(flow_control, explains_wrong_bans)
{
	static const refusal cases[] = {
		{ TCP(EACH "ban: ^10m"), "like {after: 200, for: 10m}" },
		{ TCP(EACH "ban: ^{after: 5}"), "a ban needs both its keys" },
		{ TCP(EACH "ban: ^{for: 1m}"), "a ban needs both its keys" },
		{ TCP(EACH "ban: {after: ^0, for: 1m}"), "a whole number from 1" },
		{ TCP(EACH "ban: {^aftr: 5, for: 1m}"), "did you mean after?" },
		{ TCP("rate: 5 cps, ban: ^{after: 5, for: 1m}"), "a ban needs someone to ban" },
		{ TCP("per: [source, port], rate: 5 cps, ban: ^{after: 5, for: 1m}"),
		  "write 'per: source' or 'per: network'" },
		{ TCP("per: source, rate: 99 connections/31d, ban: ^{after: 5, for: 1m}"),
		  "a period of at most 30 days" },
		{ TCP("per: source, concurrent: 5, ban: ^{after: 5, for: 1m}"),
		  "ban does not go with concurrent" },
		{ UDP("per: source, rate: 5 pps, ban: ^{after: 5, for: 1m}"),
		  "add 'unproven: true'" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(flow_control, explains_wrong_refusals)
{
	static const refusal cases[] = {
		{ SERVICE("match: tcp, refuse: ^rejekt"), "did you mean reject?" },
		{ SERVICE("match: tcp, refuse: ^divert"), "{divert: PORT}" },
		{ SERVICE("match: tcp, refuse: ^[drop]"),
		  "write one of drop, reject, truncate, busy" },
		{ SERVICE("match: tcp, refuse: ^{divert: 80, busy: a}"), "write one of" },
		{ SERVICE("match: tcp, refuse: {divert: ^0}"), "from 1 to 65535" },
		{ SERVICE("match: tcp, refuse: {^divrt: 80}"), "did you mean divert?" },
		{ SERVICE("match: tcp, refuse: {busy: ^missing.html}"), "missing.html" },
		{ SERVICE("match: tcp, refuse: {busy: ^large.html}"), "large.html" },
		{ SERVICE("match: udp, refuse: ^busy"), "service 's' matches no TCP" },
		{ UDP("rate: 5 pps, refuse: ^{divert: 80}"), "write reject or drop" },
		{ "answers: ^5 MB/s\n" SERVICE("match: tcp"), "packets" },
	};
	static const char large[MAX_BUSY_BODY_BYTES + 1] = "Busy.";

	scratch_write_bytes("large.html", large, sizeof(large));
	expect_refusals(cases, ARRAY_LENGTH(cases));
}
