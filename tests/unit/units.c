#include "rules/units.h"

#include "../support/expect.h"

Test(units, rates_are_read_as_people_write_them)
{
	static const struct {
		const char *text;
		enum unit unit;
		double amount;
		uint64_t period_ns;
	} cases[] = {
		{ "100 packets/s", UNIT_PACKETS, 100, NS_PER_SECOND },
		{ "1 packet/h", UNIT_PACKETS, 1, NS_PER_HOUR },
		{ "100 packets/10s", UNIT_PACKETS, 100, 10 * NS_PER_SECOND },
		{ "  100   Packets / Second ", UNIT_PACKETS, 100, NS_PER_SECOND },
		{ "100pkts per 1.5 min", UNIT_PACKETS, 100, 90 * NS_PER_SECOND },
		{ "10k pps", UNIT_PACKETS, 1e4, NS_PER_SECOND },
		{ "1.5Mpps", UNIT_PACKETS, 1.5e6, NS_PER_SECOND },
		{ "1_000 packets/100ms", UNIT_PACKETS, 1000, 100 * NS_PER_MS },
		{ "0.25 packets/s", UNIT_PACKETS, 0.25, NS_PER_SECOND },
		{ "0 packets/s", UNIT_PACKETS, 0, NS_PER_SECOND },
		{ "5 connections/min", UNIT_CONNECTIONS, 5, 60 * NS_PER_SECOND },
		{ "1 conn/day", UNIT_CONNECTIONS, 1, NS_PER_DAY },
		{ "20 cps", UNIT_CONNECTIONS, 20, NS_PER_SECOND },
		{ "2 MB/s", UNIT_BYTES, 2e6, NS_PER_SECOND },
		{ "2 MiB/s", UNIT_BYTES, 2 << 20, NS_PER_SECOND },
		{ "50 Mbit/s", UNIT_BYTES, 6.25e6, NS_PER_SECOND },
		{ "50 Mbps", UNIT_BYTES, 6.25e6, NS_PER_SECOND },
		{ "1 bit/s", UNIT_BYTES, 0.125, NS_PER_SECOND },
		{ "400 Gbit/s", UNIT_BYTES, 50e9, NS_PER_SECOND },
		{ "3 gigabytes/hour", UNIT_BYTES, 3e9, NS_PER_HOUR },
	};

	for_each_case(good, cases) {
		struct rate rate;
		struct error error;

		assert_succeeds(rate_parse(good->text, &rate, &error), error);
		expect_number(rate.amount.unit, good->unit, "In '%s'.", good->text);
		expect_number(rate.amount.millionths, good->amount * 1e6L, "In '%s'.", good->text);
		expect_number(rate.period_ns, good->period_ns, "In '%s'.", good->text);
	}
}

Test(units, a_wrong_rate_is_told_what_to_write)
{
	static const char *const cases[][2] = {
		{ "100/s", "write 100 packets/s, 100 connections/s, 100 requests/s, 100 kB/s or "
			   "100 Mbit/s" },
		{ "5/min", "write 5 packets/min, 5 connections/min" },
		{ "100", "has no unit" },
		{ "100 packets", "needs a period; write 100 packets/s" },
		{ "100 packets/", "needs a period" },
		{ "100 packets/0s", "needs a period" },
		{ "100 packets/fortnight", "needs a period" },
		{ "100 packets/s/s", "needs a period" },
		{ "100 pps/s", "has two periods; write 100 pps" },
		{ "100 visits/s", "'visits' is not a unit" },
		{ "1,500 packets/s", "could mean thousands or decimals" },
		{ "10 Mb/s", "could mean bits or bytes" },
		{ "10 MBps", "could mean bits or bytes" },
		{ "-1 pps", "must start with a number" },
		{ "", "must start with a number" },
		{ "0.0000001 pps", "must start with a number" },
		{ "1e3 pps", "is not a unit" },
		{ "999999999999999999 TB/s", "is too large" },
		{ "2T pps", "is too fast" },
		{ "1 packet/2d", "is too slow; write at least 1 a day" },
		{ "1 B/d", "is too slow; write at least 1 B/h" },
		{ "1 packet/s and then a great many more words than any rate could ever need, so "
		  "many "
		  "that they overflow",
		  "...' is not a rate" },
	};

	for_each_case(bad, cases) {
		struct rate rate;
		struct error error;

		cr_assert(rate_parse((*bad)[0], &rate, &error), "'%s' was accepted", (*bad)[0]);
		expect_text_has(error.text, (*bad)[1]);
		cr_expect(error.invalid_input);
	}
}

Test(units, amounts_may_have_a_unit_but_no_period)
{
	static const struct {
		const char *text;
		enum unit unit;
		uint64_t whole;
	} cases[] = {
		{ "200", UNIT_NONE, 200 },
		{ "10k", UNIT_NONE, 10000 },
		{ "64 KiB", UNIT_BYTES, 65536 },
		{ "800 kbit", UNIT_BYTES, 100000 },
		{ "1.5 kB", UNIT_BYTES, 1500 },
		{ "5 connections", UNIT_CONNECTIONS, 5 },
		{ "2k packets", UNIT_PACKETS, 2000 },
	};
	struct amount amount;
	struct error error;

	for_each_case(good, cases) {
		assert_succeeds(amount_parse(good->text, &amount, &error), error);
		expect_number(amount.unit, good->unit, "In '%s'.", good->text);
		expect_number(amount.millionths, good->whole * MILLIONTHS, "In '%s'.", good->text);
	}
	cr_assert(amount_parse("5 pps", &amount, &error));
	expect_text_has(error.text, "'5 pps' is a rate");
	cr_assert(amount_parse("5 packets/s", &amount, &error));
	expect_text_has(error.text, "'5 packets/s' is a rate");
}

Test(units, durations_lie_between_zero_and_a_year)
{
	static const struct {
		const char *text;
		uint64_t ns; // 0 if it is wrong
	} cases[] = {
		{ "500ms", 500 * NS_PER_MS },
		{ "10s", 10 * NS_PER_SECOND },
		{ "5m", 300 * NS_PER_SECOND },
		{ "1.5 h", 5400 * NS_PER_SECOND },
		{ "366d", 366 * NS_PER_DAY },
		{ "1h30m", 5400 * NS_PER_SECOND },
		{ "9m 58s", 598 * NS_PER_SECOND },
		{ "1d 0h", NS_PER_DAY },
		{ "1w", 7 * NS_PER_DAY },
		{ "1h30", 0 },
		{ "1h 5M", 0 },
		{ "30m1h", 0 },
		{ "1h m", 0 },
		{ "367d", 0 },
		{ "999999999999999999d", 0 },
		{ "0s", 0 },
		{ "10", 0 },
		{ "s", 0 },
	};

	for_each_case(duration, cases) {
		struct error error;
		uint64_t ns;

		if (duration_parse(duration->text, &ns, &error)) {
			expect_text_has(error.text, "is not a duration");
			ns = 0;
		}
		expect_number(ns, duration->ns, "In '%s'.", duration->text);
	}
}
