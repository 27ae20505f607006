// The last hour, with time as an input.
#include "report/history/history.h"

#include "../support/expect.h"
#include "../support/hosts.h"
#include "../support/random.h"
#include "../support/scratch.h"
#include "base/printable.h"

#define AT_S(seconds) ((100000 + (uint64_t)(seconds)) * NS_PER_SECOND)

enum { EACH, TOTAL, TRIED, PASSED };

static struct history *kept;
static struct packed *labels;

static struct history *keep(void)
{
	struct error error;
	struct history *history = history_keep(&error);

	cr_assert(history, "%s", error.text);
	return history;
}

static void begin(void)
{
	static const struct counter_label all[] = {
		[EACH] = { KIND_REFUSED, "dns", .reason = "each", .limit = "dns.each" },
		[TOTAL] = { KIND_REFUSED, "dns", .reason = "total", .limit = "dns.total" },
		[TRIED] = { KIND_WOULD_REFUSE, "web", .reason = "ban" },
		[PASSED] = { KIND_PASSED, .service = "dns" },
	};
	struct packer packer = { 0 };

	scratch_enter();
	setenv("WEIR_RUN_DIR", ".", true);
	kept = keep();
	kept->salt = 1;
	for_each_case(label, all)
		counter_labels_append(&packer, label);
	labels = packer_finish(&packer);
}

static void end(void)
{
	history_close(&kept);
	shared_drop(labels);
	scratch_remove();
}

TestSuite(history, .init = begin, .fini = end);

static void count(unsigned from_s, unsigned seconds, const char *service, uint64_t passed,
		  uint64_t refused)
{
	struct traffic traffic[] = { { NULL, { passed, refused } },
				     { service, { passed, refused } } };

	history_add_interval(kept, &(struct interval){ AT_S(from_s), AT_S(from_s + seconds),
						       .cpu = 0.25, .traffic = { traffic, 2, 2 } });
}

// Of a service, or of all traffic. It is "null" if the service is left out.
static void expect_column(unsigned now_s, const char *service, const char *kind,
			  const char *expected)
{
	CLEANUP(history_close) struct history *read = history_read();
	json_auto_t *wanted = service ? json_pack("{sb}", service, true) : NULL;
	json_auto_t *all = history_describe_traffic(read, wanted, AT_S(now_s));
	const json_t *column =
		json_object_get(service ? json_object_get(json_object_get(all, "services"), service)
					: json_object_get(all, "total"),
				kind);
	AUTO_FREE char *text = json_dumps(column ? column : json_null(), JSON_ENCODE_ANY);

	expect_text(text, expected, "%s of %s at %u s.", kind, service ? service : "all", now_s);
}

Test(history, rates_are_of_the_time_that_was_watched)
{
	count(0, 10, "dns", 1000, 50);
	count(10, 2, "dns", 600, 0);
	count(17, 3, "web", 100, 0);
	count(30, 10, "dns", 0, 70);
	expect_number(history_watched_s(kept, AT_S(45)), 25);
	expect_number(history_watched_s(kept, AT_S(3605)), 15);
	expect_column(45, NULL, "passed", "[100.0, 140.0, null, 0.0]");
	expect_column(45, "dns", "passed", "[100.0, 120.0, null, 0.0]");
	expect_column(45, "dns", "refused", "[5.0, 0.0, null, 7.0]");
	expect_column(45, "idle", "passed", "[0.0, 0.0, null, 0.0]");
}

Test(history, long_names_of_series_are_told_apart)
{
	AUTO_FREE char *packets = format_text("%0*d", MAX_NAME_LENGTH, 0);
	AUTO_FREE char *requests = format_text("%s" REQUESTS_SUFFIX, packets);

	count(0, 10, packets, 1000, 0);
	count(10, 10, requests, 50, 0);
	expect_column(20, packets, "passed", "[100.0, 0.0]");
	expect_column(20, requests, "passed", "[0.0, 5.0]");
}

Test(history, a_step_is_gone_after_an_hour)
{
	count(0, 10, "dns", 1000, 0);
	expect_column(3599, "dns", "passed", "[100.0]");
	expect_column(3600, "dns", "passed", "[]");
	count(3600, 10, "web", 10, 0);
	expect_column(3610, "dns", "passed", "[0.0]");
	expect_column(3610, NULL, "passed", "[1.0]");
}

Test(history, a_service_that_refuses_finds_room_among_too_many)
{
	struct interval interval = { AT_S(0), .ended_ns = AT_S(10) };
	char names[HISTORY_SERVICES + 1][8];

	for (unsigned i = 0; i < ARRAY_LENGTH(names); i++) {
		snprintf(names[i], sizeof(names[i]), "s%u", i);
		*vector_append(&interval.traffic) =
			(struct traffic){ names[i], { 10, i == 0 ? 20 : 0 } };
	}
	history_add_interval(kept, &interval);
	free(interval.traffic.items);
	expect_column(10, "s1023", "passed", "[1.0]");
	expect_column(10, "s1024", "passed", "null");
	count(10, 10, "s1024", 0, 30);
	expect_column(20, "s1024", "refused", "[0.0, 3.0]");
	expect_column(20, "s0", "refused", "[2.0, 0.0]");
	count(3620, 10, "late", 40, 0);
	expect_column(3630, "late", "passed", "[4.0]");
}

Test(history, it_outlasts_its_writer_but_not_a_boot_or_damage)
{
	count(0, 10, "dns", 1000, 0);
	history_close(&kept);
	kept = keep();
	expect_column(10, "dns", "passed", "[100.0]");

	kept->signature[strlen(kept->signature) - 2] ^= 1;
	expect_column(10, "dns", "passed", "[]");
	history_close(&kept);
	scratch_write("history", "too short");
	expect_column(10, "dns", "passed", "[]");
	kept = keep();
	count(0, 10, "dns", 20, 0);
	expect_column(10, "dns", "passed", "[2.0]");
}

Test(history, a_reader_changes_nothing)
{
	CLEANUP(history_close) struct history *read = history_read();

	read->floods[0].packets = 1;
	expect_number(kept->floods[0].packets, 0);
}

static json_t *floods_at(unsigned now_s)
{
	AUTO_FREE struct spells floods = { 0 };

	history_list_floods(kept, AT_S(now_s), &floods);
	return spells_to_json(&floods);
}

static void flood(struct counter_label label, unsigned from_s, uint64_t per_second,
		  const struct prefix *culprit)
{
	history_add_flooding(kept, &(struct flooding){ label, AT_S(from_s), AT_S(from_s + 1),
						       per_second, culprit });
}

Test(history, pulses_are_one_flood_until_a_minute_is_calm)
{
	struct prefix culprit = address("100.64.0.7");

	flood(counter_label_at(labels, EACH), 0, 500, NULL);
	flood(counter_label_at(labels, EACH), 50, 9000, &culprit);
	flood(counter_label_at(labels, TRIED), 60, 100, NULL);
	flood(counter_label_at(labels, EACH), 200, 300, NULL);

	json_auto_t *floods = floods_at(600);
	json_auto_t *later = floods_at(3700);
	const json_t *first = json_array_get(floods, 2), *tried = json_array_get(floods, 1);

	expect_number(json_array_size(floods), 3);
	expect_text(json_text_at(first, "rule"), "dns.each");
	expect_text(json_text_at(first, "address"), "100.64.0.7");
	expect_number(count_at_path(first, "packets"), 9500);
	expect_number(count_at_path(first, "peak_per_second"), 9000);
	expect_number(count_at_path(first, "first_seconds_ago"), 600);
	expect_number(count_at_path(first, "seconds_ago"), 549);
	expect_text(json_text_at(tried, "rule"), "web.ban");
	cr_expect(json_flag_at(tried, "dry_run") && !json_flag_at(first, "dry_run"));
	expect_number(json_array_size(later), 1);
}

Test(history, small_floods_never_displace_a_large_one)
{
	flood(counter_label_at(labels, EACH), 0, 9000, NULL);
	for (unsigned i = 0; i < 2 * HISTORY_FLOODS; i++) {
		AUTO_FREE char *path = format_text("s%u.each", i);

		flood((struct counter_label){ KIND_REFUSED, .limit = path }, 100, 200, NULL);
	}

	json_auto_t *floods = floods_at(200);

	expect_number(json_array_size(floods), HISTORY_FLOODS);
	expect_text(json_text_at(json_array_get(floods, HISTORY_FLOODS - 1), "rule"), "dns.each");
}

static void read_tally(unsigned now_s, uint64_t up_ns, struct heavy_source tally)
{
	history_add_refusals(kept,
			     &(struct tallies){ &(struct heavy_sources){ &tally, 1, 1 }, labels,
						up_ns, AT_S(now_s) },
			     HISTORY_S);
}

static void tally(unsigned now_s, struct prefix source, uint32_t counter, uint64_t packets)
{
	read_tally(now_s, 1, (struct heavy_source){ source, counter, .packets = packets });
}

// "RULE PACKETS FIRST-LAST;" for each spell, in seconds ago.
static void expect_refusals(unsigned now_s, struct prefix source, const char *expected)
{
	AUTO_FREE struct spells spells = { 0 };
	char text[512] = "";

	history_list_refusals(kept, &source, AT_S(now_s), &spells);
	vector_for_each(spell, &spells)
		snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s %u %u-%u;",
			 spell->rule, (unsigned)spell->packets, spell->first_seconds_ago,
			 spell->seconds_ago);
	expect_text(text, expected, "At %u s.", now_s);
}

Test(history, a_tally_is_counted_once_however_often_it_is_read)
{
	struct prefix customer = address("100.64.0.7");

	tally(0, customer, PASSED, 99);
	tally(0, customer, EACH, 5);
	tally(0, customer, EACH, 5);
	read_tally(9, 1, (struct heavy_source){ customer, EACH, 5, .seconds_ago = 9 });
	tally(10, customer, EACH, 8);
	expect_refusals(600, customer, "dns.each 8 600-590;");
	expect_refusals(600, address("100.64.0.8"), "");
}

Test(history, a_tally_that_starts_again_is_added)
{
	struct prefix customer = address("100.64.0.7");

	tally(0, customer, EACH, 5);
	tally(20, customer, EACH, 2);
	expect_refusals(20, customer, "dns.each 7 20-0;");
	read_tally(20, 2, (struct heavy_source){ customer, EACH, .packets = 10 });
	expect_refusals(20, customer, "dns.each 17 20-0;");
}

Test(history, spells_are_told_apart_and_last_an_hour)
{
	struct prefix network = address("2001:db8:1:2::/64"), host = address("2001:db8:1:2::9");

	tally(0, network, EACH, 500);
	tally(1000, network, TOTAL, 1);
	tally(1800, network, EACH, 503);
	expect_refusals(2400, host,
			"dns.each 3 600-600;dns.total 1 1400-1400;dns.each 500 2400-2400;");
	expect_refusals(4700, host, "dns.each 3 2900-2900;");
}

Test(history, forged_sources_do_not_displace_customers)
{
	struct prefix before = address("198.18.1.1"), during = address("198.18.1.2"),
		      after = address("198.18.1.3");

	tally(0, before, TOTAL, 1);
	for (uint32_t i = 0; i < 200000; i++) {
		tally(10 + i / 2000, stranger(FAMILY_V4, i), TOTAL, 1);
		if (i == 100000)
			tally(60, during, EACH, 1);
	}
	tally(200, after, TOTAL, 1);
	expect_refusals(600, before, "dns.total 1 600-600;");
	expect_refusals(600, during, "dns.each 1 540-540;");
	expect_refusals(600, after, "dns.total 1 400-400;");
}

Test(history, a_scanner_displaces_only_itself)
{
	enum { CUSTOMERS = 2000, RULES = 100 };
	struct packer packer = { 0 };

	for (uint32_t i = 0; i < CUSTOMERS; i++)
		tally(0, stranger(FAMILY_V4, i), EACH, 1);
	for (unsigned i = 0; i < RULES; i++) {
		AUTO_FREE char *path = format_text("s%u.each", i);

		counter_labels_append(
			&packer,
			&(struct counter_label){ KIND_REFUSED, .reason = "each", .limit = path });
	}
	shared_drop(labels);
	labels = packer_finish(&packer);
	for (uint32_t i = 0; i < RULES; i++)
		tally(10, address("198.18.1.1"), i, 5);
	for (uint32_t i = 0; i < CUSTOMERS; i++)
		expect_refusals(20, stranger(FAMILY_V4, i), "dns.each 1 20-20;");
}

static void expect_printable(const json_t *listed)
{
	const json_t *row;
	size_t i;

	json_array_foreach(listed, i, row) {
		AUTO_FREE char *rule = format_text("%s", json_text_at(row, "rule"));

		cr_assert_str_eq(json_text_at(row, "rule"), text_make_printable(rule));
	}
}

Test(history, rows_of_noise_harm_no_reader_or_writer_and_stay_text)
{
	struct prefix customer = address("100.64.0.7");

	for (uint8_t *byte = (uint8_t *)kept->steps; byte < (uint8_t *)(kept + 1); byte++)
		*byte = (uint8_t)random_next();
	for (size_t i = 0; i < HISTORY_STEPS; i++)
		kept->steps[i].number = history_second(AT_S(0)) / HISTORY_STEP_S - (uint32_t)i;
	kept->floods[0] = (struct past_flood){ .packets = UINT64_MAX,
					       .last_s = history_second(AT_S(0)),
					       .rule = "\033[2J" };
	count(10, 10, "dns", 1000, 5);
	tally(10, customer, EACH, 5);
	flood(counter_label_at(labels, EACH), 10, 1000, NULL);

	json_auto_t *floods = floods_at(20);
	json_auto_t *traffic = history_describe_traffic(kept, NULL, AT_S(20));
	AUTO_FREE char *text = json_dumps(traffic, 0);

	cr_expect(text && json_array_size(floods));
	expect_printable(floods);
	expect_refusals(20, customer, "dns.each 5 10-10;");
}
