// What Redis answers an agent's exchange, and `weir fleet status`.
#include "../fuzz.h"
#include "fleet/exchange.h"
#include "fleet/fleet_client.h"
#include "fleet/oplog.h"

static void on_settled(void *bans, const struct fleet_op *op, bool stands)
{
	char key[FLEET_OP_KEY_BYTES];

	if (op->kind == OP_BAN && stands)
		json_add_count(bans, fleet_op_key(op, key), op->ends_ms);
}

// Hosts must come to hold the same ops in whatever sequence they hear them.
static json_t *bans_from(const struct answer *answer, bool backwards)
{
	CLEANUP(oplog_close) struct oplog oplog;
	struct moment now = { answer->now_ms, NS_PER_HOUR };
	size_t count = answer->ops.count;
	json_t *bans = json_object();

	oplog_open(&oplog);
	for (size_t i = 0; i < count; i++)
		oplog_hear(&oplog, answer->ops.items[backwards ? count - 1 - i : i], now);
	oplog_settle(&oplog, now.local_ns, on_settled, bans);
	return bans;
}

static void require_printable(const char *text)
{
	for (; *text; text++)
		REQUIRE(*text >= ' ' && *text <= '~');
}

static void check_listing(const json_t *answer)
{
	CLEANUP(fleet_listing_free) struct fleet_listing listing = fleet_listing_decode(answer);

	vector_for_each(revision, &listing.revisions)
		require_printable(revision->author);
	vector_for_each(host, &listing.hosts) {
		require_printable(host->id);
		require_printable(host->report.name);
		require_printable(host->report.problem ? host->report.problem : "");
		vector_for_each(budget, &host->report.budgets) {
			require_printable(budget->path);
			require_printable(budget->unit);
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	CLEANUP(answer_free) struct answer answer;
	json_auto_t *any = json_loadb((const char *)data, bytes, 0, NULL);
	struct error error;

	check_listing(any);
	if (answer_decode((struct bytes){ (const char *)data, bytes }, &answer, &error)) {
		require_clear(&error);
		return 0;
	}

	json_auto_t *forwards = bans_from(&answer, false), *backwards = bans_from(&answer, true);

	REQUIRE(json_equal(forwards, backwards));
	return 0;
}
