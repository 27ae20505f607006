#include "fleet/scripts.h"

#include <stdio.h>

#include "base/digest.h"
#include "base/memory.h"
#include "control/shares.h"
#include "fleet/oplog.h"

#define EMBED(name) \
	__asm__(".pushsection .rodata\n" \
		"lua_" #name ": .incbin \"user/fleet/lua/" #name ".lua\"\n" \
		".byte 0\n" \
		".popsection"); \
	extern const char lua_##name[]

EMBED(common);
EMBED(exchange);
EMBED(leases);
EMBED(oplog);
EMBED(revisions);
EMBED(roster);

enum { MAX_PARTS = 4 };

static const struct {
	const char *function;
	const char *parts[MAX_PARTS];
} recipes[SCRIPT_COUNT] = {
	[SCRIPT_EXCHANGE] = { "exchange", { lua_leases, lua_roster, lua_oplog, lua_exchange } },
	[SCRIPT_SIGN_OFF] = { "sign_off", { lua_leases, lua_roster, lua_exchange } },
	[SCRIPT_LIST_HOSTS] = { "list_hosts", { lua_roster } },
	[SCRIPT_LIST_REVISIONS] = { "list_revisions", { lua_revisions } },
	[SCRIPT_PUBLISH] = { "publish", { lua_revisions } },
	[SCRIPT_CATCH_UP] = { "catch_up", { lua_revisions } },
	[SCRIPT_OFFER] = { "offer", { lua_revisions } },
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

static struct script_source assemble(enum script script)
{
	char *text = NULL;
	size_t bytes = 0;
	FILE *stream = must_exist(open_memstream(&text, &bytes));

	for (size_t i = 0; i < FLEET_KEY_COUNT; i++)
		fprintf(stream, "local %s = KEYS[%zu]\n", fleet_key_names[i], i + 1);
	for (size_t i = 0; i < ARRAY_LENGTH(constants); i++)
		fprintf(stream, "local %s = %llu\n", constants[i].name, constants[i].value);
	fputs(lua_common, stream);
	for (size_t i = 0; i < MAX_PARTS && recipes[script].parts[i]; i++)
		fputs(recipes[script].parts[i], stream);
	fprintf(stream, "return %s(unpack(ARGV))\n", recipes[script].function);
	fclose(stream);
	return (struct script_source){ text, digest_of("SHA1", must_exist(text), bytes) };
}

struct script_source script_source(enum script script)
{
	static struct script_source assembled[SCRIPT_COUNT];

	if (!assembled[script].text)
		assembled[script] = assemble(script);
	return assembled[script];
}
