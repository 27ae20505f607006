#include "framing_rules.h"

#define ROUTES \
	"protocol: http, routes: {a: {path: /a}, b: {path: /b}, " \
	"one: {path: /one, limits: {l: {per: source, concurrent: 1 request}}}, " \
	"shut: {path: /shut, limits: {l: {rate: 1 request/d}}}}"
#define RULES \
	"proxies: [198.18.9.1]\n" \
	"services:\n" \
	"  s: {match: tcp/80, " ROUTES "}\n" \
	"  single:\n" \
	"    match: tcp/81\n" \
	"    protocol: http\n" \
	"    limits: {l: {per: source, concurrent: 1 request}}\n" \
	"  hundred:\n" \
	"    match: tcp/83\n" \
	"    protocol: http\n" \
	"    limits: {l: {per: source, concurrent: 100 requests}}\n" \
	"  out: {match: tcp/82, direction: out, " ROUTES "}\n"

struct prefix newcomer(void)
{
	static uint32_t count;

	count++;
	return stranger(count % FAMILY_COUNT, count);
}

struct http_ends connect_outbound(void)
{
	struct http_ends ends = http_ends_of(newcomer(), OUTBOUND_PORT);

	ends.direction = DIRECTION_OUT;
	return http_shake_hands(ends);
}

void load_framing_rules(void)
{
	load_http_rules(RULES);

	struct http_ends outbound_ends = connect_outbound();

	cr_assert(http_status(newcomer(), PORT, SHUT) == ADMITTED);
	cr_assert(http_exchange(&outbound_ends, SHUT) == ADMITTED);
}

void reload_framing_rules(void)
{
	reload_http_rules(RULES);
}
