#include "fleet/scripts.h"

#include <stdio.h>

#include "base/digest.h"
#include "base/memory.h"
#include "control/shares.h"
#include "fleet/oplog.h"

// A file may use what those before it define.
#define EMBED(name) ".incbin \"user/fleet/lua/" name ".lua\"\n"
// clang-format off
__asm__(".pushsection .rodata\n"
	"lua_files:\n"
	EMBED("common") EMBED("leases") EMBED("roster") EMBED("oplog") EMBED("revisions")
	EMBED("exchange")
	".byte 0\n"
	".popsection");
// clang-format on
extern const char lua_files[];

const char *const script_names[SCRIPT_COUNT] = {
	[SCRIPT_EXCHANGE] = "exchange",	    [SCRIPT_SIGN_OFF] = "sign_off",
	[SCRIPT_LIST_HOSTS] = "list_hosts", [SCRIPT_LIST_REVISIONS] = "list_revisions",
	[SCRIPT_PUBLISH] = "publish",	    [SCRIPT_CATCH_UP] = "catch_up",
	[SCRIPT_OFFER] = "offer",
};

#define CONSTANT(name) { #name, name }

static const struct {
	const char *name;
	unsigned long long value;
} constants[] = {
	CONSTANT(SHARE_OF_ALL),		  CONSTANT(LEAST_SHARE),
	CONSTANT(SHARE_HELD_MS),	  CONSTANT(EPOCH_LENGTH),
	CONSTANT(FLEET_OPS_PER_EXCHANGE), CONSTANT(FLEET_OP_KEY_BYTES),
	CONSTANT(FLEET_OP_TERMS_BYTES),	  CONSTANT(FLEET_OP_TIME_DIGITS),
	CONSTANT(MAX_STAMP_LEAD_MS),
};

const char *const fleet_key_names[FLEET_KEY_COUNT] = {
	"state", "bundles", "history", "live", "claims", "seen", "reports", "orders", "log", "ends",
};

char *fleet_key(const char *fleet_name, const char *key_name)
{
	return format_text("weir:{%s}:%s", fleet_name, key_name);
}

struct script_source script_source(void)
{
	static struct script_source source;

	if (source.text)
		return source;

	char *text = NULL;
	size_t bytes = 0;
	FILE *stream = must_exist(open_memstream(&text, &bytes));

	for (size_t i = 0; i < FLEET_KEY_COUNT; i++)
		fprintf(stream, "local %s = KEYS[%zu]\n", fleet_key_names[i], i + 1);
	for (size_t i = 0; i < ARRAY_LENGTH(constants); i++)
		fprintf(stream, "local %s = %llu\n", constants[i].name, constants[i].value);
	fputs(lua_files, stream);
	for (size_t i = 0; i < SCRIPT_COUNT; i++)
		fprintf(stream, "if ARGV[1] == '%s' then return %s(unpack(ARGV, 2)) end\n",
			script_names[i], script_names[i]);
	fclose(stream);
	source = (struct script_source){ text, digest_of("SHA1", must_exist(text), bytes) };
	return source;
}
