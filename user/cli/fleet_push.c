#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/fleet_actions.h"
#include "cli/fleet_target.h"
#include "cli/lockout.h"
#include "fleet/adopt.h"
#include "fleet/host.h"
#include "plan/compile.h"
#include "report/notices.h"
#include "rules/differences.h"

enum { WAIT_STEP_US = 200000, WAIT_PATIENCE_S = 60 };

// The revision that is current as the command begins, unless --replacing names one.
static int find_replaced(const struct arguments *arguments, struct target *target,
			 uint64_t *replaced, struct error *error)
{
	if (option_value(arguments, "replacing"))
		return revision_parse(option_value(arguments, "replacing"), replaced, error);

	CLEANUP(fleet_listing_free) struct fleet_listing history;
	int result = fleet_client_list(&target->client, SCRIPT_LIST_REVISIONS, &history, error);

	*replaced = history.revision;
	return result;
}

static int outline(struct target *target, uint64_t number, struct rules *rules)
{
	CLEANUP(bundle_free) struct bundle bundle = { 0 };
	struct error ignored;

	return fleet_client_fetch(&target->client, number, &bundle, &ignored) ||
	       bundle_outline(&bundle, node_get(target->rules.document, "fleet"), rules, &ignored);
}

// Returns null unless Redis has a sound copy of both.
static json_t *changes_between(struct target *target, uint64_t replaced, uint64_t number)
{
	CLEANUP(rules_free) struct rules before = { 0 }, after = { 0 };

	if (!replaced || outline(target, replaced, &before) || outline(target, number, &after))
		return NULL;
	return document_differences(before.document, after.document);
}

// Of the hosts that are in touch.
struct uptake {
	size_t running;
	size_t refusing;
	size_t undecided;
	struct error first_refusal;
};

static struct uptake uptake_of(const struct fleet_listing *listing, uint64_t number)
{
	struct uptake uptake = { 0 };

	vector_for_each(host, &listing->hosts) {
		const struct host_report *report = &host->report;

		if (host->health == HOST_SILENT)
			continue;
		if (listing->revision >= number && report->revision == listing->revision)
			uptake.running++;
		else if (!report->problem || revision_blamed_in(report->problem) < number)
			uptake.undecided++;
		else if (!uptake.refusing++)
			fail(&uptake.first_refusal, "%s refuses %s", report->name, report->problem);
	}
	return uptake;
}

// Returns how many hosts run it; 0 on failure.
static size_t await_hosts(struct target *target, uint64_t number, struct error *error)
{
	uint64_t ends_ns = monotonic_ns() + WAIT_PATIENCE_S * NS_PER_SECOND;
	struct uptake uptake;

	for (;; usleep(WAIT_STEP_US)) {
		CLEANUP(fleet_listing_free) struct fleet_listing listing;

		if (fleet_client_list(&target->client, SCRIPT_LIST_HOSTS, &listing, error))
			return 0;
		uptake = uptake_of(&listing, number);
		if (!uptake.undecided || monotonic_ns() >= ends_ns)
			break;
	}
	if (uptake.refusing)
		fail(error, "hosts that keep their rules: %zu; %s", uptake.refusing,
		     uptake.first_refusal.text);
	else if (uptake.undecided)
		fail(error, "hosts that have not applied it in %d s: %zu; see `weir fleet status`",
		     WAIT_PATIENCE_S, uptake.undecided);
	else if (!uptake.running)
		fail(error, "no host is in touch to apply it; see `weir fleet status`");
	return uptake.refusing || uptake.undecided ? 0 : uptake.running;
}

static void print_outcome(const char *fleet_name, uint64_t number, uint64_t replaced,
			  bool has_hosts, const json_t *changes)
{
	printf("Fleet %s is at revision %" PRIu64, fleet_name, number);
	if (replaced)
		printf(", which replaces revision %" PRIu64, replaced);
	puts(has_hosts
		     ? ". `weir fleet status` shows who runs it."
		     : ". No host has joined it; check its name, or run `weir up` and `weir agent` "
		       "on each.");
	if (json_array_size(changes)) {
		printf("Changes, which `weir fleet restore %" PRIu64 "` undoes:\n", replaced);
		differences_print(changes, stdout);
	}
}

static int publish(const struct arguments *arguments, struct target *target,
		   struct publication publication, struct error *error)
{
	publication.least_number = target->running_number + 1;

	uint64_t number = fleet_client_publish(&target->client, &publication, error);

	if (!number)
		return -1;

	CLEANUP(fleet_listing_free) struct fleet_listing listing;
	const char *name = target->rules.fleet.name;
	bool has_hosts = fleet_client_list(&target->client, SCRIPT_LIST_HOSTS, &listing, error) ||
			 listing.hosts.count;
	json_auto_t *changes = changes_between(target, publication.replaced, number);
	json_auto_t *report = json_pack(
		"{ss sI sI sb sO*}", "fleet", name, "revision", (json_int_t)number, "replaced",
		(json_int_t)publication.replaced, "has_hosts", has_hosts, "changes", changes);

	if (!print_if_json(arguments, report))
		print_outcome(name, number, publication.replaced, has_hosts, changes);
	if (!option_value(arguments, "wait"))
		return 0;
	fflush(stdout);

	size_t running = await_hosts(target, number, error);

	if (running && !option_value(arguments, "json"))
		printf("Every host in touch runs it: %zu.\n", running);
	return running ? 0 : -1;
}

// A host guards only its own logins, so this is what keeps the operator's way in to the others.
// From outside the fleet, the operator's address says nothing of how its hosts are reached.
static int check_operator(const struct target *target, const struct plan *plan, struct error *error)
{
	AUTO_FREE struct peers found = { 0 };
	AUTO_FREE struct peers guarded = { 0 };

	if (target->local_part)
		peers_add_operator(&found);
	vector_for_each(peer, &found)
		if (!local_part_allows(target->local_part, &peer->address))
			*vector_append(&guarded) = *peer;
	return lockout_check_peers(&guarded, plan, error);
}

// A host's own file often has only its local keys, and would lift every rule in the fleet.
static int check_not_idle(const struct rules *rules, struct error *error)
{
	const struct list_entries *lists[] = { &rules->inline_entries, &rules->file_entries };

	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
		vector_for_each(entry, lists[i])
			if (entry->listing == LISTING_DENY)
				return 0;
	if (rules->services.count || rules->limits.count)
		return 0;
	return fail_at(error, &rules->document->place,
		       "there are no rules here to push, so every host would lose its own; name a "
		       "file with services, limits or deny, or push 'services: {}' with --force");
}

static int validate(const struct target *target, const struct rules *rules, bool is_forced,
		    struct error *error)
{
	CLEANUP(plan_free) struct plan plan = { 0 };

	if (plan_compile(rules, &(struct plan_inputs){ .tick_ns = NS_PER_MS }, &plan, error))
		return -1;
	return !is_forced && (check_not_idle(rules, error) || check_operator(target, &plan, error))
		       ? -1
		       : 0;
}

static int open_target_of_push(struct target *target, const char *fleet_path,
			       const char *pushed_path, const struct rules *pushed,
			       struct error *error)
{
	if (fleet_path)
		return target_open(target, fleet_path, NULL, error);
	if (node_get(pushed->document, "fleet"))
		return target_open(target, pushed_path, NULL, error);
	return target_open(target, NULL, pushed_path, error);
}

int run_fleet_push(const struct arguments *arguments, struct error *error)
{
	CLEANUP(target_close) struct target target = { 0 };
	CLEANUP(rules_free) struct rules rules = { 0 };
	const char *configured = option_value(arguments, "config");
	const char *operand = arguments->operands.count > 1 ? arguments->operands.items[1] : NULL;
	const char *path = operand ? operand : configured;
	AUTO_FREE char *author = host_author();
	struct publication publication = { .author = author };
	struct error unreachable;

	path = path ? path : DEFAULT_RULES_PATH;
	if (rules_parse_file(&rules, path, error))
		return -1;

	// -c names the fleet, unless it had to name the file to push.
	if (open_target_of_push(&target, operand ? configured : NULL, path, &rules, error))
		return -1;
	if (rules.document->kind == NODE_MAP)
		node_set(&rules.arena, rules.document, "fleet",
			 node_get(target.rules.document, "fleet"));

	// A mistake in the rules is reported even if Redis is away.
	bool is_unreachable =
		find_replaced(arguments, &target, &publication.replaced, &unreachable);

	if (rules_read(&rules, error) || rules_read_files(&rules, path, error) ||
	    validate(&target, &rules, option_value(arguments, "force"), error))
		return -1;
	if (is_unreachable) {
		*error = unreachable;
		return -1;
	}

	AUTO_FREE char *text = bundle_pack(&rules, author, option_value(arguments, "force"),
					   &publication.bundle.count, error);

	publication.bundle.data = text;
	return text ? publish(arguments, &target, publication, error) : -1;
}

int run_fleet_restore(const struct arguments *arguments, struct error *error)
{
	CLEANUP(target_close) struct target target = { 0 };
	CLEANUP(bundle_free) struct bundle bundle = { 0 };
	AUTO_FREE char *author = host_author();
	struct publication publication = { .author = author };
	uint64_t number = 0;

	if (revision_parse(arguments->operands.items[1], &number, error) ||
	    target_open(&target, option_value(arguments, "config"), NULL, error) ||
	    find_replaced(arguments, &target, &publication.replaced, error) ||
	    fleet_client_fetch(&target.client, number, &bundle, error))
		return -1;

	AUTO_FREE char *text = bundle_repack(&bundle, author, option_value(arguments, "force"),
					     &publication.bundle.count);

	publication.bundle.data = text;
	return publish(arguments, &target, publication, error);
}
