// What `weir set` does to the running rules.
#include "../support/compile.h"
#include "../support/expect.h"
#include "rules/differences.h"

static const char before[] = "limits:\n"
			     "  top: {rate: 9 pps}\n"
			     "services:\n"
			     "  shop:\n"
			     "    match: tcp/80\n"
			     "    protocol: http\n"
			     "    limits: {all: {rate: 9 rps}}\n"
			     "    routes:\n"
			     "      sale: {path: /sale, limits: {paced: {rate: 5 rps}}}\n"
			     "      rest: {}\n"
			     "  dns:\n"
			     "    match: udp/53\n"
			     "    limits:\n"
			     "      each: {per: source, rate: 1 pps, burst: 2}\n";

struct edit {
	const char *path;
	const char *key;
	const char *value;
	const char *expected;
};

static int try_edit(const struct edit *edit, struct rules *rules, struct error *error)
{
	assert_succeeds(rules_parse_text(rules, "the running rules", before, error), *error);
	if (rules_edit(rules, edit->path, edit->key, edit->value, error))
		return -1;
	return rules_read(rules, error);
}

Test(edit, changes_adds_and_removes_one_key)
{
	static const struct edit cases[] = {
		{ "dns.each", "rate", "200 packets/s",
		  "{per: source, rate: 200 packets/s, burst: 2}" },
		{ "DNS.Each", "Burst", "5", "{per: source, rate: 1 pps, burst: 5}" },
		{ "dns.each", "per", "", "each: {rate: 1 pps, burst: 2}" },
		{ "dns.each", "dry-run", "true", "burst: 2, dry-run: true}" },
		{ "dns", "match", "[udp/53, tcp/53]", "    match: [udp/53, tcp/53]\n    limits:" },
		{ "top", "rate", "8 pps", "top: {rate: 8 pps}" },
		{ "limits.top", "rate", "7 pps", "top: {rate: 7 pps}" },
		{ NULL, "deny", "2001:db8::/32", "burst: 2}\ndeny: 2001:db8::/32\n" },
	};

	for_each_case(edit, cases) {
		AUTO_RULES rules = { 0 };
		struct error error;

		assert_succeeds(try_edit(edit, &rules, &error), error);

		AUTO_FREE char *shown = document_format(rules.document);

		expect_text_has(shown, edit->expected);
	}
}

Test(edit, a_mistake_is_named_without_a_line_number)
{
	static const struct edit cases[] = {
		{ "dnss.each", "rate", "1 pps", "is named 'dnss'; did you mean dns?" },
		{ "website", "rate", "1 pps", "choose from shop, dns, top" },
		{ "dns.eahc", "rate", "1 pps",
		  "'dns' has no limit named 'eahc'; did you mean each?" },
		{ "each", "rate", "1 pps", "in front of 'each'; choose from dns.each" },
		{ "dns", "burst", "5", "and dns is a service; choose from dns.each" },
		{ "sale", "priority", "low", "in front of 'sale'; choose from shop.sale" },
		{ "paced", "rate", "1 rps", "choose from shop.sale.paced" },
		{ "shop.paced", "rate", "1 rps", "write the route in front of the limit 'paced'" },
		{ "shop.sael", "priority", "low",
		  "no limit or route named 'sael'; did you mean sale?" },
		{ "shop.sale.pacd", "rate", "1 rps", "'shop.sale' has no limit named 'pacd'" },
		{ "shop.sale.paced.x", "rate", "1 rps", "has no limit named 'paced.x'" },
		{ "shop.sale.", "rate", "1 rps", "has no limit named ''" },
		{ "shop.sale", "rate", "1 rps",
		  "shop.sale is a route; choose from shop.sale.paced" },
		{ "shop.sale", "path", "", "route 'shop.rest' can never match" },
		{ "shop", "protocol", "", "add 'protocol: http'" },
		{ "limits.other", "rate", "1 pps", "choose from top" },
		{ "dns.each", "rate", "5/s", "dns.each rate: '5/s' has no unit" },
		{ "dns.each", "rte", "5 pps", "dns.each rte: 'rte' is not a key of a limit" },
		{ "dns.each", "brust", "5",
		  "'brust' is not a key of a limit; did you mean burst?" },
		{ "dns.each", "rate", "", "limit 'each' has no rate" },
		{ "dns.each", "prefix", "", "dns.each prefix: this key is not set" },
		{ "dns", "match", "[udp/53", "dns match: did not find expected" },
	};

	for_each_case(edit, cases) {
		AUTO_RULES rules = { 0 };
		struct error error;

		cr_assert(try_edit(edit, &rules, &error), "accepted: %s", edit->expected);
		expect_text_has(error.text, edit->expected);
		cr_expect(error.invalid_input && !error.located);
	}
}

Test(edit, leaves_the_previous_document_to_compare_with)
{
	static const struct edit cases[] = {
		{ "dns.each", "rate", "2 pps", "[\"dns.each rate: 1 pps -> 2 pps\"]" },
		{ "dns.each", "per", "", "[\"dns.each per: source -> unset\"]" },
		{ "dns.each", "burst", "2", "[]" },
		{ "dns.breaker", "error-count", "5", "[\"dns breaker: added\"]" },
		{ "Shop.Sale.Paced", "rate", "6 rps",
		  "[\"shop.sale.paced rate: 5 rps -> 6 rps\"]" },
		{ "shop.all", "burst", "3", "[\"shop.all burst: unset -> 3\"]" },
		{ "shop.sale", "path", "/sale/*", "[\"shop.sale path: /sale -> /sale/*\"]" },
		{ "shop.rest.breaker", "error-count", "5", "[\"shop.rest breaker: added\"]" },
		{ "shop", "routes", "", "[\"shop.sale: removed\", \"shop.rest: removed\"]" },
		{ "dns", "limits", "", "[\"dns.each: removed\"]" },
		{ "top", "rate", "8 pps", "[\"top rate: 9 pps -> 8 pps\"]" },
		{ "limits.top", "rate", "7 pps", "[\"top rate: 9 pps -> 7 pps\"]" },
		{ NULL, "limits", "", "[\"top: removed\"]" },
	};

	for_each_case(edit, cases) {
		AUTO_RULES rules = rules_of(before);
		const struct node *previous = rules.document;
		struct error error;

		assert_succeeds(rules_edit(&rules, edit->path, edit->key, edit->value, &error),
				error);

		json_auto_t *lines = document_differences(previous, rules.document);
		AUTO_FREE char *text = json_dumps(lines, 0);

		expect_text(text, edit->expected);
	}
}
