#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/fleet_actions.h"
#include "cli/list_refresh.h"
#include "cli/lockout.h"
#include "cli/reload.h"
#include "datapath/load/kernel.h"
#include "datapath/store/rollback.h"
#include "datapath/store/running.h"
#include "fleet/adopt.h"
#include "fleet/fleet_client.h"
#include "fleet/revision_cache.h"
#include "plan/overrides.h"
#include "report/events/journal.h"
#include "report/live.h"

static int install_revision(struct running_edit *edit, const struct bundle *bundle,
			    struct error *error)
{
	CLEANUP(adoption_free)
	struct adoption adoption = { .options = { .guard = check_lockout_of_anyone,
						  .allows_missing = true,
						  .is_edit = true,
						  .discards_rollback = true,
						  .running = edit->manifest } };
	const struct overrides *overrides = overrides_of(edit->manifest);
	AUTO_FREE char *local_part = local_part_of(edit->rules.document, overrides);
	AUTO_FREE char *cause = format_text("by revision %" PRIu64 " of the fleet, from %.100s",
					    bundle->id.number, bundle->author);

	if (trial_is_under_way(&edit->store))
		return fail(error, "this host's rules are on trial; run `weir confirm`");

	CLEANUP(list_refresh_free) struct list_refresh refresh = { 0 };
	CLEANUP(rules_free) struct rules local = { 0 };

	adoption.rules.lent_lists = &local.list_files;
	if (list_refresh_local(&refresh, local_part, &local, &edit->store, edit->manifest, error) ||
	    adoption_prepare(&adoption, bundle, local_part, overrides, error))
		return -1;

	AUTO_DROP struct manifest *manifest =
		reload_install(&edit->store, &adoption.rules, &adoption.options, cause, error);
	struct error unkept;

	if (!manifest)
		return -1;
	list_refresh_announce(&refresh, &local);
	journal_add(event_of(
		EVENT_TYPE_FLEET,
		json_pack("{ss sI}", "state", "applied", "revision", (json_int_t)bundle->id.number),
		"revision %" PRIu64 " is applied", bundle->id.number));
	if (revision_cache_put_revision(bundle, &adoption.rules, &unkept))
		journal_add(event_of(EVENT_TYPE_FLEET, NULL, "it will not outlive a reboot: %s",
				     unkept.text));
	reload_hand_over(&edit->store, manifest);
	return 0;
}

// A host and its fleet, as they stood when the command began.
struct pull {
	struct rules rules;
	struct fleet_client client;
	struct revision_id running;
	struct revision_id current;
};

static void pull_close(struct pull *pull)
{
	fleet_client_close(&pull->client);
	rules_free(&pull->rules);
}

static int read_host(struct pull *pull, struct error *error)
{
	struct rules *rules = &pull->rules;
	AUTO_DROP struct manifest *manifest =
		kernel_check_privileges(error) ? NULL : live_manifest_alone(error);

	if (!manifest || running_rules(manifest, rules, error))
		return -1;
	pull->running = revision_noted(overrides_of(manifest));
	return rules->fleet.node ? 0
				 : fail(error, "this host is in no fleet; add a fleet section to "
					       "its rules, and run `weir up`");
}

static int read_current(struct pull *pull, struct error *error)
{
	return fleet_client_current(&pull->client, pull->running, &pull->current, error);
}

// One that was refused as damaged is fetched again, since Redis may have been given it anew.
static bool recall_refused(const struct pull *pull, struct bundle *bundle)
{
	struct error ignored;

	if (!revision_cache_get(REVISION_CACHE_REFUSED, &pull->rules.fleet, bundle, &ignored) &&
	    !revision_compare(bundle->id, pull->current))
		return true;
	bundle_free(bundle);
	return false;
}

static int catch_up(struct pull *pull, struct error *error)
{
	CLEANUP(bundle_free) struct bundle bundle = { 0 };
	CLEANUP(running_edit_close) struct running_edit edit = { 0 };
	const struct fleet_rule *fleet = &pull->rules.fleet;
	bool was_refused = recall_refused(pull, &bundle);

	if (revision_cache_check_writable(error) ||
	    (!was_refused && fleet_client_catch_up(&pull->client, pull->running, &bundle, error)) ||
	    running_edit_open(&edit, error))
		return -1;

	const struct overrides *overrides = overrides_of(edit.manifest);

	pull->current = bundle.id;
	if (!overrides_are_of_fleet(overrides, fleet))
		return fail(error, "this host has left fleet %s", fleet->name);
	if (revision_compare(bundle.id, revision_noted(overrides)) <= 0 ||
	    !install_revision(&edit, &bundle, error))
		return 0;
	if (!was_refused)
		revision_cache_put_refused(&bundle, fleet);
	return -1;
}

// The complaint is read on other hosts, by whoever pushed.
static int blame(uint64_t number, struct error *error)
{
	char *advice = strstr(error->text, LOCKOUT_OVERRULING);

	if (advice)
		*advice = '\0';
	if (!revision_blamed_in(error->text)) {
		bool invalid_input = error->invalid_input;

		fail(error, "revision %" PRIu64 ": %s%s", number, error->text,
		     advice ? "push it again with --force" : "");
		error->invalid_input = invalid_input;
	}
	return -1;
}

static int give_back(struct pull *pull, struct error *error)
{
	CLEANUP(bundle_free) struct bundle bundle = { 0 };

	if (pull->running.stamp_ms == STAMP_CARRIED &&
	    revision_cache_get_carried(&pull->rules.fleet, &bundle)) {
		bundle.id.stamp_ms = STAMP_HANDED_OVER;
		return fleet_client_offer(&pull->client, &bundle, error);
	}
	if (revision_cache_get(REVISION_CACHE_APPLIED, &pull->rules.fleet, &bundle, error) ||
	    revision_compare(bundle.id, pull->running))
		return fail(error,
			    "Redis has lost revision %" PRIu64 ", and this host has no copy; push "
			    "the rules again",
			    pull->running.number);
	return fleet_client_offer(&pull->client, &bundle, error);
}

int run_fleet_pull(const struct arguments *arguments, struct error *error)
{
	CLEANUP(pull_close) struct pull pull = { 0 };

	if (read_host(&pull, error))
		return -1;
	pull.client = fleet_client_open(&pull.rules.fleet);
	if (read_current(&pull, error) || (revision_compare(pull.current, pull.running) < 0 &&
					   (give_back(&pull, error) || read_current(&pull, error))))
		return -1;

	int comparison = revision_compare(pull.current, pull.running);

	if (comparison > 0 && catch_up(&pull, error))
		return blame(pull.current.number, error);

	uint64_t number = comparison > 0 ? pull.current.number : pull.running.number;
	json_auto_t *report =
		json_pack("{sI sb}", "revision", (json_int_t)number, "changed", comparison > 0);

	if (!print_if_json(arguments, report))
		printf(number ? "This host runs revision %" PRIu64 ".\n"
			      : "Nothing has been pushed yet.\n",
		       number);
	return 0;
}
