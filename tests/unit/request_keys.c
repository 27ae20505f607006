// Protocols, routes and limits on requests, as the rules' model holds them.
#include "../support/compile.h"
#include "../support/expect.h"
#include "base/text.h"
#include "plan/decision.h"
#include "rules/rules.h"

#define SHOP(keys) "services: {shop: {match: tcp/80, protocol: http, " keys "}}"

static const char shop[] =
	"services:\n"
	"  shop:\n"
	"    match: tcp/8000\n"
	"    protocol: HTTP\n"
	"    priority: high\n"
	"    refuse: reject\n"
	"    limits:\n"
	"      each: {per: [source, header X-User, header Host], rate: 10r/s, burst: 21 reqs}\n"
	"    routes:\n"
	"      sale:\n"
	"        method: [POST, m-Search]\n"
	"        host: [Shop.Example, b.example., '[2001:DB8::1]']\n"
	"        path: ['//Sale%20x/:sku/', '/s/:sku/*']\n"
	"        limits:\n"
	"          user: {per: [param sku, HEADER x-user, cookie x-user, path], rate: 1k rps}\n"
	"          open: {concurrent: 50 requests, per: source, except: {198.18.0.1: 7}}\n"
	"      rest: {priority: low, refuse: {status: 200}}\n"
	"  ssh: {match: tcp/22}\n";

static void expect_texts(const struct texts *texts, const char *expected)
{
	AUTO_FREE char *joined = texts_join(texts, "|");

	expect_text(joined, expected);
}

Test(request_keys, routes_follow_their_service_and_inherit_from_it)
{
	AUTO_RULES rules = rules_of(shop);
	const struct service *service = rules.services.items, *sale = service + 1,
			     *rest = service + 2;

	cr_assert(rules.services.count == 4 && service->route_count == 2);
	expect_text(service->client_header, "x-forwarded-for");
	expect_text(sale->name, "shop.sale");
	expect_text(service[3].name, "ssh");
	cr_expect(sale->parent == service && rest->parent == service && !service[3].parent);
	cr_expect(sale->protocol == APP_HTTP && !sale->matches.count && !service[3].protocol);
	cr_expect(sale->priority == PRIORITY_HIGH && sale->refusal.action == REFUSE_REJECT);
	cr_expect(rest->priority == PRIORITY_LOW && rest->refusal.action == REFUSE_BUSY);
	expect_number(rest->refusal.status, 200);

	AUTO_RULES outbound = rules_of(SHOP("direction: out, dry-run: true, observe: false, "
					    "refuse: {divert: 81}, routes: {a: {dry-run: false}}"));
	const struct service *route = outbound.services.items + 1;

	cr_expect(route->direction == DIRECTION_OUT && route->dry_run && route->ignores_calls);
	cr_expect(!route->refusal.action && !route->parent->client_header);
}

Test(request_keys, a_match_is_kept_as_the_parser_leaves_a_request)
{
	AUTO_RULES rules = rules_of(shop);
	const struct route_match *match = &rules.services.items[1].route;
	const struct path_pattern *paths = match->paths.items;

	expect_texts(&match->methods, "m-search|post");
	expect_texts(&match->hosts, "[2001:db8::1].|b.example.|shop.example.");
	cr_assert(match->paths.count == 2 && paths[0].count == 2 && paths[1].count == 2);
	expect_text(paths[0].segments[0].text, "Sale x");
	expect_text(paths[0].segments[1].text, "sku");
	cr_expect(!paths[0].segments[0].is_param && paths[0].segments[1].is_param);
	cr_expect(!paths[0].takes_rest && paths[1].takes_rest);
}

Test(request_keys, a_value_has_one_number_throughout_its_service)
{
	AUTO_RULES rules = rules_of(shop);
	const struct service *service = rules.services.items;
	const struct limit *each = service->limits.items, *user = service[1].limits.items;

	cr_assert(each->texts.count == 2 && user->texts.count == 4);
	expect_number(each->per, PER_SOURCE | PER_TEXT);
	expect_number(each->texts.items[0].value, FIRST_NAMED_VALUE);
	expect_number(each->texts.items[1].value, VALUE_HOST);
	expect_number(user->texts.items[0].value, FIRST_NAMED_VALUE + 1);
	expect_number(user->texts.items[1].value, FIRST_NAMED_VALUE);
	expect_number(user->texts.items[2].value, FIRST_NAMED_VALUE + 2);
	expect_number(user->texts.items[3].value, VALUE_PATH);
	cr_assert(service->named_values.count == 3 && !service[1].named_values.count);
	expect_text(service->named_values.items[0].name, "x-user");
}

Test(request_keys, requests_are_a_unit_of_every_amount)
{
	AUTO_RULES rules = rules_of(shop);
	const struct limit *each = rules.services.items->limits.items,
			   *open = rules.services.items[1].limits.items + 1;

	cr_expect(limit_counts_requests(each) && each->burst.unit == UNIT_REQUESTS);
	expect_number(each->burst.millionths, 21 * MILLIONTHS);
	cr_expect(limit_counts_requests(open) && open->algorithm == ALGORITHM_CONCURRENT);
	expect_number(open->exceptions.items->rate.amount.unit, UNIT_REQUESTS);
	expect_number(open->exceptions.items->rate.amount.millionths, 7 * MILLIONTHS);
}

Test(request_keys, an_exception_is_kept_as_the_parser_leaves_a_value)
{
	static const char *const cases[][3] = {
		{ "header K", "Bearer a%41 \"b\"", "Bearera%41\"b\"" },
		{ "header K", "007", "007" },
		{ "header K", "True", "True" },
		{ "header K", "198.18.0.1", "198.18.0.1" },
		{ "cookie k", "'\"a b%20c+\"'", "ab c+" },
		{ "query k", "a+b%2B%2f%zz%4", "a b+/%zz%4" },
		{ "param k", "a+%C3%a9", "a+\u00e9" },
		{ "host", "Shop.Example", "shop.example." },
		{ "path", "/a//b%3A/", "a|b:" },
		{ "path", "/", "" },
	};

	for_each_case(given, cases) {
		AUTO_FREE char *yaml = format_text(
			SHOP("routes: {a: {path: '/:k', limits: {l: {per: %s, rate: 1 rps, except: "
			     "{%s: 2 rps}}}}}"),
			(*given)[0], (*given)[1]);
		AUTO_RULES rules = rules_of(yaml);

		expect_texts(&rules.services.items[1].limits.items->exceptions.items->texts,
			     (*given)[2]);
	}
}

Test(request_keys, a_service_and_its_routes_are_observed_together)
{
	static const struct {
		const char *yaml;
		bool is_observed;
	} cases[] = {
		{ SHOP("routes: {a: {path: /a}, b: {}}"), false },
		{ SHOP("observe: true, routes: {a: {path: /a}, b: {}}"), true },
		{ SHOP("routes: {a: {path: /a, observe: true}, b: {}}"), true },
		{ SHOP("routes: {a: {path: /a}, b: {breaker: {error-count: 1}}}"), true },
	};

	for_each_case(given, cases) {
		AUTO_RULES rules = rules_of(given->yaml);

		vector_for_each(service, &rules.services)
			expect_number(service_is_observed(&rules, service), given->is_observed,
				      "%s in %s", service->name, given->yaml);
	}
}

Test(request_keys, a_route_that_keeps_some_requests_may_follow_a_wider_one)
{
	static const char *const cases[] = {
		SHOP("routes: {a: {path: /a/b}, b: {path: '/a/:x'}, c: {path: /a/*}, d: {}}"),
		SHOP("routes: {a: {path: /a}, b: {path: [/a, /A]}}"),
		SHOP("routes: {a: {path: '/a/:x/*'}, b: {path: /a/*}}"),
		SHOP("routes: {a: {path: '/:x'}, b: {path: /}}"),
		SHOP("routes: {a: {method: HEAD}, b: {method: GET}, c: {}}"),
		SHOP("routes: {a: {host: a.example}, b: {host: [a.example, b.example]}}"),
		SHOP("routes: {a: {method: GET, path: /a}, b: {method: [GET, PUT], path: /a}}"),
	};

	for_each_case(yaml, cases) {
		struct error error;

		assert_succeeds(try_check(*yaml, &error), error);
	}
}

Test(request_keys, a_full_name_has_one_dot_at_most)
{
	static const char *const wrong[] = { ".a", "a.", "a..b", "a.b.c", "a.-b", "." };
	char folded[MAX_NAME_LENGTH + 1];

	cr_assert(name_fold("Shop.Sale-1", folded));
	expect_text(folded, "shop.sale-1");
	for_each_case(name, wrong)
		cr_expect(!name_fold(*name, folded), "%s", *name);
}

// The lock-out check asks this of an SSH client.
Test(request_keys, a_port_that_is_read_as_http_takes_nothing_else)
{
	static const struct {
		const char *yaml;
		bool demands_http;
	} cases[] = {
		{ SHOP("routes: {a: {}}"), true },
		{ SHOP("dry-run: true"), false },
		{ SHOP("direction: out"), false },
		{ "dry-run: true\n" SHOP(""), false },
		{ "allow: 198.18.0.1\n" SHOP(""), false },
		{ "services: {tls: {match: tcp/80, protocol: https}}", false },
		{ "services: {shop: {match: tcp/81, protocol: http}}", false },
	};
	const struct packet packet = {
		.transport = TRANSPORT_TCP,
		.field = { [FIELD_SOURCE_HIGH] = 0xc6120001ULL << 32,
			   [FIELD_DESTINATION_PORT] = 80,
			   [FIELD_FAMILY] = FAMILY_V4 },
	};

	for_each_case(given, cases) {
		AUTO_RULES rules = rules_of(given->yaml);
		AUTO_PLAN plan = plan_of(&rules, NULL);

		expect_number(plan_demands_http(&plan, &packet), given->demands_http, "%s",
			      given->yaml);
	}
}

Test(request_keys, a_closed_route_gives_way_while_a_list_that_spares_is_missing)
{
	AUTO_RULES rules = rules_of("services:\n"
				    "  office: {match: tcp/80, protocol: http, from: 198.18.0.1,\n"
				    "           routes: {a: {limits: {shut: {rate: 0 rps}}}}}\n"
				    "  rest: {match: tcp/80, protocol: http, routes: {a: {limits: "
				    "{shut: {rate: 0 rps}}}}}\n"
				    "  other: {match: tcp/81, protocol: http, routes: {a: {limits: "
				    "{shut: {rate: 0 rps}}}}}");
	struct service *services = rules.services.items;

	services->from_files = node_new_scalar(&rules.arena, "/office", "rules.yaml");
	list_files_add(&rules.list_files, LISTING_NONE, "/office")->content.is_incomplete = true;
	rules_lift_shut_outs(&rules);
	cr_expect(!services[1].limits.items->dry_run && !services[5].limits.items->dry_run);
	cr_expect(services[3].limits.items->dry_run);
	list_files_add(&rules.list_files, LISTING_ALLOW, "/allow")->content.is_incomplete = true;
	rules_lift_shut_outs(&rules);
	cr_expect(services[1].limits.items->dry_run && services[5].limits.items->dry_run);
}

Test(request_keys, a_rate_of_zero_per_source_would_shut_out_a_listed_proxys_clients)
{
	AUTO_RULES rules = rules_of(SHOP("limits: {shut: {per: source, rate: 0 rps}}"));

	rules.services.items->from_files = node_new_scalar(&rules.arena, "/country", "rules.yaml");
	cr_expect(service_shuts_out_listed(rules.services.items));
}
