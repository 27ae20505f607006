// The words of `weir set`: a line for the path, which may be empty, one for the key, and the value.
#include "../fuzz.h"

static const char running[] =
	"deny: [198.18.0.0/24]\n"
	"limits: {any: {per: source, rate: 50k pps}}\n"
	"services:\n"
	"  dns: {match: udp/53, limits: {each: {per: source, rate: 100 pps}, all: {rate: 1 "
	"MB/s}}}\n"
	"  web: {match: tcp/80, breaker: {error-ratio: 50%}, limits: {open: {concurrent: 5}}}\n"
	"  shop: {match: tcp/81, protocol: http, routes: {item: {path: '/item/:id', limits: "
	"{each: {per: param id, rate: 5 rps}}}}}\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	AUTO_FREE char *text = fuzz_text(data, bytes);
	char *value = text;
	const char *path = strsep(&value, "\n"), *key = strsep(&value, "\n");
	struct error error;

	if (!value)
		return 0;
	REQUIRE(rules_parse_text(&rules, "the running rules", running, &error) == 0);
	if (rules_edit(&rules, path[0] ? path : NULL, key, value, &error))
		require_clear(&error);
	else
		require_sound_rules(&rules);
	return 0;
}
