// What reports say of requests: their counts, their hottest keys, and `weir why`.
#include "../support/random.h"
#include "../support/text_builder.h"
#include "datapath/load/skeleton.h"
#include "datapath/maps/ask.h"
#include "datapath/maps/hot_keys.h"
#include "fixture.h"
#include "report/status/text.h"
#include "report/why/collect.h"

#define AUTO_FINDINGS CLEANUP(findings_free) struct findings
#define SECRET "open-sesame"

static const char shop[] =
	"proxies: [198.18.9.9]\n"
	"services:\n"
	"  shop:\n"
	"    match: tcp/443\n"
	"    protocol: https\n"
	"    limits: {each-client: {per: source, rate: 6 requests/h, burst: 6, except: "
	"{198.18.1.1: 1000000 requests/s}}}\n"
	"    routes:\n"
	"      sale:\n"
	"        method: POST\n"
	"        path: /sale/:sku\n"
	"        limits: {user: {per: header X-User-Id, rate: 2 requests/h, burst: 2}}\n"
	"      product:\n"
	"        path: /product/:id\n"
	"        limits: {each: {per: param id, rate: 1000 requests/s, burst: 10}}\n"
	"      page: {path: /page/*, limits: {each: {per: path, rate: 9 requests/h, burst: 9}}}\n"
	"      reset:\n"
	"        path: /reset/:token\n"
	"        limits: {each: {per: [path, param token], rate: 9 requests/h, burst: 9}}\n"
	"      login:\n"
	"        path: /login\n"
	"        limits:\n"
	"          each:\n"
	"            per: [query tenant, cookie user, header Authorization, query t]\n"
	"            rate: 1 request/h\n"
	"            dry-run: true\n";

static void load_shop(void)
{
	sample_sources();
	load_rules(EXACT_TICK_NS, shop);
}

static int asked_program(void)
{
	return program_entry(&loaded_simulator()->program, ASK_PROGRAM);
}

// A server asks, and names the client after the head's first line.
static struct question ruling_on(struct prefix client, const char *head)
{
	struct question question = { .service = BUILTIN_SERVICE_COUNT };
	int line_bytes = (int)strcspn(head, "\n") + 1;
	char text[PREFIX_TEXT_BYTES];
	AUTO_FREE char *named = format_text("%.*sX-Forwarded-For: %s\r\n%s", line_bytes, head,
					    prefix_format(&client, text), head + line_bytes);
	struct error error;

	loaded_simulator()->program.skeleton->bss->simulation.now_ns = clock_now_ns();
	assert_succeeds(ask(asked_program(), &question, named, strlen(named), &error), error);
	return question;
}

// From the client whom the service's own limit lets by.
static void request(unsigned copies, const char *line, const char *headers)
{
	AUTO_FREE char *head = format_text("%s HTTP/1.1\r\n%s\r\n", line, headers);

	while (copies--)
		ruling_on(client(FAMILY_V4, 1, 1), head);
}

static struct snapshot *snapshot_with_keys(void)
{
	struct snapshot *snapshot = take_snapshot();

	snapshot_add_sources(snapshot, loaded_state(), loaded_simulator()->plan.counter_labels,
			     clock_now_ns());
	return snapshot;
}

static char *listed_keys(void)
{
	AUTO_SNAPSHOT *snapshot = snapshot_with_keys();
	struct text text = { 0 };

	vector_for_each(key, &snapshot->keys)
		text_add(&text, "%s [%s] %d %d\n", key->limit, key->key, (int)key->passed,
			 (int)key->refused);
	return text.data;
}

Test(request_reports, count_routes_within_their_service_and_apart_from_packets)
{
	load_shop();
	request(5, "POST /sale/1", "X-User-Id: 7\r\n");
	request(4, "GET /elsewhere", "");

	AUTO_SNAPSHOT *snapshot = take_snapshot();
	const struct service_report *service = snapshot_service(snapshot, "shop");
	const struct service_report *sale = snapshot_service(snapshot, "shop.sale");

	expect_number(service->requests.of[MEASURE_PASSED], 6);
	expect_number(service->requests.of[MEASURE_REFUSED], 3);
	expect_number(sale->requests.of[MEASURE_PASSED], 2);
	expect_number(named_count(&sale->requests.reasons, "user"), 3);
	expect_number(snapshot_limit(snapshot, "shop.sale.user")->refused, 3);
	expect_status("requests.refused", 3);
	expect_status("services.shop.passed", 0);
	expect_status("passed", 0);
	expect_status("refused", 0);
}

Test(request_reports, show_keys_as_plain_text)
{
	load_shop();
	request(5, "POST /sale/1", "X-User-Id:  7 \r\n");
	request(4, "POST /sale/1", "");
	request(3, "POST /sale/1", "X-User-Id: \xe2\x80\xae<b>\xff\"\\#\r\n");
	request(2, "GET /page/a%20b?q=1", "");
	request(1, "GET /page/0123456789012345678901234567890123456789012345678901234567", "");

	AUTO_FREE char *keys = listed_keys();

	expect_text(keys, "shop.sale.user [7] 2 3\n"
			  "shop.sale.user [(none) from 198.18.1.1] 2 2\n"
			  "shop.sale.user [\\xe2\\x80\\xae<b>\\xff\\x22\\x5c\\x23] 2 1\n"
			  "shop.page.each [/page/a%20b] 2 0\n"
			  "shop.page.each [/page/01234567890123456789012345678901234567890123456789"
			  "...] 1 0\n");
}

Test(request_reports, keep_no_secret)
{
	CLEANUP(mapping_close) struct mapping table = { 0 };
	struct error error;

	load_shop();
	request(4, "GET /login?tenant=acme&t=" SECRET,
		"Cookie: user=" SECRET "\r\nAuthorization: " SECRET "\r\n");
	request(3, "GET /reset/" SECRET, "");
	request(2, "GET /page/a;jsessionid=" SECRET, "");
	request(1, "GET /page/b?token=" SECRET, "");

	AUTO_FREE char *keys = listed_keys();

	expect_text_has(keys, "shop.login.each [acme, #");
	expect_text_has(keys, "] 1 3\nshop.reset.each [#");
	expect_text_has(keys, "[/page/a...] 2 0\nshop.page.each [/page/b] 1 0\n");
	assert_succeeds(state_map(loaded_state(), MAP_HOT_KEYS, false, &table, &error), error);
	cr_expect(memmem(table.data, table.bytes, "acme", strlen("acme")));
	cr_expect(!memmem(table.data, table.bytes, "sesame", strlen("sesame")));
}

Test(request_reports, take_a_keys_text_from_a_request_that_has_it_at_hand)
{
	AUTO_FREE char *long_headers =
		format_text("X-User-Id: 7\r\nPadding: %0*d\r\n", QUESTION_PART_BYTES, 0);

	load_shop();
	request(1, "POST /sale/1", long_headers);

	AUTO_FREE char *before = listed_keys();

	request(1, "POST /sale/1", "X-User-Id: 7\r\n");

	AUTO_FREE char *after = listed_keys();

	expect_text_has(before, "[#");
	expect_text(after, "shop.sale.user [7] 2 0\n");
}

Test(request_reports, estimate_a_hot_key_among_random_ones)
{
	enum { MILLISECONDS = 1500, HOT_PER_MS = 5, RANDOM_PER_MS = 15 };

	load_shop();
	for (unsigned ms = 0; ms < MILLISECONDS; ms++) {
		request(HOT_PER_MS, "GET /product/hot", "");
		for (unsigned i = 0; i < RANDOM_PER_MS; i++) {
			AUTO_FREE char *line = format_text("GET /product/%u-%u", ms, i);

			request(1, line, "");
		}
		clock_advance(NS_PER_MS);
	}

	AUTO_SNAPSHOT *snapshot = snapshot_with_keys();
	const struct key_report *hottest = snapshot->keys.items;

	expect_text(hottest->key, "hot");
	expect_between(hottest->passed_per_second, 700, 1300);
	expect_between(hottest->refused_per_second, 3400, 4600);
	expect_number(snapshot->keys.items[1].passed, 1);
}

static struct findings findings_of(struct state state, struct why_question question)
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
				     asked_program() };
	struct findings findings = { 0 };
	struct error error;

	simulator->program.skeleton->bss->simulation.now_ns = clock_now_ns();
	assert_succeeds(findings_collect(&question, &evidence, &findings, &error), error);
	return findings;
}

// Had `why` charged or counted anything, the totals would differ too.
Test(request_reports, why_tells_the_route_and_the_verdict_of_each_request)
{
	static const char *const lines[] = { "POST /sale/1", "POST //x/../sale/%31", "GET /sale/1",
					     "GET /page/a",  "GET /login?tenant=a",  "GET /" };
	static const char *const users[] = { "", "X-User-Id: 7\r\n", "x-user-id:8\r\n" };
	enum { STEPS = 150 };
	uint64_t refused = 0;

	load_shop();

	struct state state = pin_loaded_state();

	for (unsigned step = 0; step < STEPS; step++) {
		struct prefix sender = client((enum family)random_below(FAMILY_COUNT), 2,
					      (uint8_t)random_below(12));
		AUTO_FREE char *head = format_text("%s HTTP/1.1\r\n%s\r\n", RANDOM_ITEM(lines),
						   RANDOM_ITEM(users));
		AUTO_FINDINGS findings =
			findings_of(state, (struct why_question){ sender, .head = head });
		struct question ruling = ruling_on(sender, head);
		const struct plan *plan = &loaded_simulator()->plan;

		expect_number(findings.is_refused, ruling.ruling == RULING_REFUSED, "For %s", head);
		expect_text(findings_taker(&findings, findings.services.items[0])->name,
			    counter_label_at(plan->counter_labels,
					     plan->services.items[ruling.route].passed_counter)
				    .service);
		refused += findings.is_refused;
	}
	expect_between(refused, STEPS / 5, STEPS * 4 / 5);
	expect_status("requests.refused", refused);
	expect_status("requests.passed", STEPS - refused);
}

Test(request_reports, why_believes_only_a_proxy_about_the_client)
{
	static const char head[] = "GET / HTTP/1.1\r\nX-Forwarded-For: 198.18.2.1\r\n\r\n";
	struct prefix spent = client(FAMILY_V4, 2, 1);

	load_shop();

	struct state state = pin_loaded_state();

	for (unsigned i = 0; i < 6; i++)
		ruling_on(spent, "GET / HTTP/1.1\r\n\r\n");

	AUTO_FINDINGS of_proxy =
		findings_of(state, (struct why_question){ address("198.18.9.9"), .head = head });
	AUTO_FINDINGS of_other =
		findings_of(state, (struct why_question){ address("198.18.9.8"), .head = head });
	AUTO_FINDINGS of_client = findings_of(state, (struct why_question){ .address = spent });

	cr_expect(of_proxy.is_refused && prefix_compare(&of_proxy.client, &spent) == 0);
	cr_expect(!of_other.is_refused);
	cr_expect(of_client.is_refused);
}
