// The commands ban and unban.
#include <stdio.h>
#include <string.h>

#include "cli/ban_requests.h"
#include "cli/by_hand.h"
#include "cli/lockout.h"
#include "cli/reload.h"
#include "datapath/carry_bans.h"
#include "datapath/maps/ban_table.h"
#include "datapath/maps/inspect.h"
#include "datapath/maps/manual_bans.h"
#include "datapath/store/kept_lists.h"
#include "datapath/store/running.h"
#include "report/table.h"

static const struct option_spec ban_options[] = {
	{ "for", 0, "DURATION", "how long, like 10m or 600 (until it is lifted)", false },
	{ "reason", 0, "TEXT", "what `weir bans`, `weir why` and events say of it", false },
	{ "force", 0, NULL, "even a proxy, your SSH client or the DNS resolver", false },
	{ 0 },
};

static const struct option_spec unban_options[] = {
	{ "reason", 0, "TEXT", "lift only the bans whose reason starts with this", false },
	{ 0 },
};

struct job {
	const struct arguments *arguments;
	struct request_reader reader;
	struct ban_requests requests;
	struct by_hand_target target;
	struct rules lists; // the running rules, without their services
	struct prefix_set allowed;
	struct prefix_set proxies;
	struct peers peers;
	struct change_throttles throttles;
	bool lifts;
	size_t done; // bans made or lifted
	struct error unsaved;
};

typedef int request_handler(struct job *job, struct manual_bans *bans, struct error *error);

static void forget_lists(struct job *job)
{
	rules_free(&job->lists);
	job->allowed.count = job->proxies.count = 0;
}

static void job_close(struct job *job)
{
	changes_sum_up(&job->throttles, UINT64_MAX);
	forget_lists(job);
	free(job->allowed.items);
	free(job->proxies.items);
	free(job->peers.items);
	by_hand_close(&job->target);
	free(job->requests.items);
	request_reader_close(&job->reader);
}

static void add_listed(struct job *job, const struct list_entries *entries)
{
	vector_for_each(entry, entries) {
		if (entry->listing == LISTING_ALLOW)
			*vector_append(&job->allowed) = entry->prefix;
		if (entry->listing == LISTING_PROXY)
			*vector_append(&job->proxies) = entry->prefix;
	}
}

static int read_lists(struct job *job, struct error *error)
{
	struct rules *lists = &job->lists;

	forget_lists(job);
	running_document(job->target.manifest, lists);
	node_set(&lists->arena, lists->document, "services", node_new(&lists->arena, NODE_MAP, ""));
	node_set(&lists->arena, lists->document, "system", NULL);
	if (rules_read(lists, error) || kept_file_entries(&job->target.store, lists, error))
		return -1;
	add_listed(job, &lists->inline_entries);
	add_listed(job, &lists->file_entries);
	prefix_set_seal(&job->allowed);
	prefix_set_seal(&job->proxies);
	return 0;
}

static int check_ban(struct job *job, const struct ban_request *request, struct error *error)
{
	const struct prefix *prefix = &request->prefix;
	const struct prefix *proxy = prefix_set_overlap(&job->proxies, prefix);
	char text[PREFIX_TEXT_BYTES], proxy_text[PREFIX_TEXT_BYTES];

	if (prefix_set_overlap(&job->allowed, prefix) && rules_allow_all_of(&job->lists, prefix))
		return fail_invalid(
			error, "%s is in allow, which no ban overrides; take it out of allow first",
			prefix_format(prefix, text));
	if (option_value(job->arguments, "force"))
		return 0;
	if (request->host[0])
		return fail_invalid(
			error,
			"%s/%u stands for all of %s; write that, or %s for the one host, or "
			"pass --force",
			request->host, prefix->length, prefix_format(prefix, text), request->host);
	if (proxy)
		return fail_invalid(
			error,
			"a ban of %s would shut out every client behind the proxy %s; ban the "
			"client in the proxy, or pass --force",
			prefix_format(prefix, text), prefix_format(proxy, proxy_text));
	return lockout_check_ban(&job->peers, &job->target.store, prefix, error);
}

static int drop_the_declined(struct job *job, struct error *error)
{
	size_t kept = 0;

	vector_for_each(request, &job->requests) {
		if (!check_ban(job, request, error))
			job->requests.items[kept++] = *request;
		else if (request_decline(&job->reader, request, error))
			return -1;
	}
	job->requests.count = kept;
	return 0;
}

static int ban_all(struct job *job, struct manual_bans *bans, struct error *error)
{
	char text[PREFIX_TEXT_BYTES];

	if (drop_the_declined(job, error) || manual_bans_reserve(bans, job->requests.count, error))
		return -1;
	vector_for_each(request, &job->requests) {
		int is_made = manual_bans_add(bans, &request->prefix,
					      request->duration_ns == BAN_NEVER_ENDS
						      ? BAN_NEVER_ENDS
						      : bans->now_ns + request->duration_ns,
					      request->reason, error);

		if (is_made < 0)
			return -1;
		job->done++;
		request->is_outlasted = !is_made;
		if (is_made)
			changes_announce(&job->throttles,
					 &bans->changes.items[bans->changes.count - 1],
					 bans->now_ns);
		else if (!job->reader.is_stream)
			fprintf(stderr,
				"%s keeps the longer ban that it has; to shorten it, unban it "
				"first.\n",
				prefix_format(&request->prefix, text));
	}
	return 0;
}

static int lift(struct job *job, struct manual_bans *bans, const struct ban_request *request,
		struct error *error)
{
	CLEANUP(ops_free) struct ops around = { 0 };
	char inner[PREFIX_TEXT_BYTES], outer[PREFIX_TEXT_BYTES];
	size_t first = bans->changes.count;

	if (request->host[0])
		fprintf(stderr, "%s/%u stands for all of %s; for the one host, write %s.\n",
			request->host, request->prefix.length,
			prefix_format(&request->prefix, inner), request->host);
	if (manual_bans_lift(bans, &request->prefix, &around, error))
		return -1;
	for (const struct op *op = bans->changes.items + first; first++ < bans->changes.count;
	     op++) {
		if (op->kind == OP_BAN || (op->ends_ns && around.count)) {
			changes_announce(&job->throttles, op, bans->now_ns);
			job->done++;
		}
	}
	vector_for_each(ban, &around)
		fprintf(stderr, "%s is lifted out of the ban of %s, whose rest stays.\n",
			prefix_format(&request->prefix, inner), prefix_format(&ban->prefix, outer));
	return 0;
}

// The running programs know best which list decides.
static void warn_of_denied(const struct job *job)
{
	struct error ignored;
	AUTO_CLOSE int program = job->target.manifest->list_entries
					 ? inspect_open(&job->target.store, &ignored)
					 : -1;
	char text[PREFIX_TEXT_BYTES];

	for (size_t i = 0; program >= 0 && i < job->requests.count; i++) {
		const struct prefix *prefix = &job->requests.items[i].prefix;
		struct inquiry inquiry = { 0 };
		bool is_typed = false;

		prefix_to_fields(prefix, &inquiry.packet, FIELD_SOURCE_HIGH);
		if (inspect(program, &inquiry, &ignored) || inquiry.listing != LISTING_DENY)
			continue;
		vector_for_each(entry, &job->lists.inline_entries)
			is_typed |= entry->listing == LISTING_DENY &&
				    prefix_contains(&entry->prefix, prefix);
		prefix_format(prefix, text);
		fprintf(stderr,
			is_typed ? "%s is still dropped, since `deny` lists it; take it out of "
				   "there.\n"
				 : "%s is still dropped, since a feed under `deny-files` lists it; "
				   "`weir "
				   "why` names the file, and `allow` overrides it.\n",
			text);
	}
}

static int lift_all(struct job *job, struct manual_bans *bans, struct error *error)
{
	AUTO_FREE struct automatic_bans automatic = { 0 };
	AUTO_FREE struct prefix_set lifted = { 0 };

	vector_for_each(request, &job->requests) {
		if (lift(job, bans, request, error))
			return -1;
		*vector_append(&lifted) = request->prefix;
	}
	prefix_set_seal(&lifted);
	if (job->target.is_down) {
		struct error problem = { 0 };
		int result = stored_imposed_lift(&lifted, &job->done, &problem, error);

		stored_problem_print(problem.text);
		return result;
	}
	if (automatic_bans_lift(bans->table.state, job->target.manifest->identities, bans->now_ns,
				&lifted, &automatic, error))
		return -1;
	job->done += automatic.count;
	warn_of_denied(job);
	return 0;
}

// Those of just the prefixes that are asked for, or all if none is.
static void list_asked_bans(const struct job *job, const struct manual_bans *bans, struct ops *ops)
{
	struct op ban;

	if (!job->arguments->operands.count) {
		manual_bans_list(bans, false, NULL, ops);
		return;
	}
	vector_for_each(request, &job->requests)
		if (manual_table_find(&bans->table, OP_BAN, &request->prefix, bans->now_ns, &ban,
				      NULL))
			ops_add(ops, &ban);
	manual_bans_complete(&bans->table, ops);
}

// For a program that shares the bans with others, and must lift none of theirs.
static int lift_by_reason(struct job *job, struct manual_bans *bans, struct error *error)
{
	CLEANUP(ops_free) struct ops asked = { 0 };
	const char *reason = job->reader.defaults.reason;
	char text[PREFIX_TEXT_BYTES];

	list_asked_bans(job, bans, &asked);
	vector_for_each(ban, &asked) {
		if (ban->kind != OP_BAN || !ban->text ||
		    strncmp(ban->text, reason, strlen(reason)) != 0)
			continue;

		int is_ended_for_all = manual_bans_end(bans, ban, error);

		if (is_ended_for_all < 0)
			return -1;
		if (!is_ended_for_all)
			fprintf(stderr,
				"%s overlaps another ban, so it is lifted on this host only.\n",
				prefix_format(&ban->prefix, text));
		changes_announce(&job->throttles, &bans->changes.items[bans->changes.count - 1],
				 bans->now_ns);
		job->done++;
	}
	return 0;
}

static int open_bans(struct job *job, struct manual_bans *bans, struct error *error)
{
	struct by_hand_target *target = &job->target;
	struct error problem = { 0 };

	if ((job->lifts ? by_hand_open_even_if_down : by_hand_open)(target, error) ||
	    (target->is_new && read_lists(job, error)))
		return -1;
	if (!target->is_down)
		return manual_bans_open(bans, &target->store, target->manifest, true, error);
	if (manual_bans_open_stored(bans, true, &problem, error))
		return -1;
	stored_problem_print(problem.text);
	return 0;
}

// What has been done before a failure is saved all the same.
static int take_turn(struct job *job, request_handler *handler, struct error *error)
{
	CLEANUP(manual_bans_close) struct manual_bans bans = { 0 };
	struct error of_saving;

	if (open_bans(job, &bans, error))
		return -1;

	int result = handler(job, &bans, error);
	int saved = manual_bans_save(&bans, OUTLASTS_POWER_CUT, &of_saving);

	changes_sum_up(&job->throttles, bans.now_ns);
	if (saved == BANS_UNSAVED && job->target.is_down)
		saved = -1;
	if (saved == BANS_UNSAVED && job->reader.is_stream && !job->unsaved.text[0])
		fprintf(stderr, "%s in force, but not stored: %s\n",
			job->lifts ? "Lifts are" : "Bans are", of_saving.text);
	job->unsaved = saved == BANS_UNSAVED ? of_saving : (struct error){ 0 };
	if (saved < 0 && !result)
		*error = of_saving;
	return result || saved < 0 ? -1 : 0;
}

// While it waits for lines, it holds no lock.
static int run_job(struct job *job, request_handler *handler, struct error *error)
{
	if (request_reader_open(&job->reader, job->arguments, &job->requests, error) ||
	    take_turn(job, handler, error))
		return -1;
	by_hand_warn(&job->target);

	int result = 0;

	while (job->reader.is_stream &&
	       (result = request_reader_read(&job->reader, &job->requests, error)) > 0) {
		if (take_turn(job, handler, error))
			return -1;
		by_hand_release(&job->target);
	}
	if (result || !job->unsaved.text[0])
		return result;
	if (job->lifts)
		return fail(error, "that is lifted, but the ban would come back at a reboot: %s",
			    job->unsaved.text);
	*error = job->unsaved;
	return fail_unsaved(error);
}

static void print_bans(const struct job *job)
{
	const char *caveat = job->lists.dry_run ? DRY_RUN_CAVEAT : "";
	const char *duration = option_value(job->arguments, "for");
	uint64_t duration_ns = job->reader.defaults.duration_ns;
	char text[PREFIX_TEXT_BYTES], seconds[SECONDS_TEXT_BYTES];

	if (job->reader.is_stream)
		printf("Bans made: %zu%s.\n", job->done, caveat);
	if (duration_ns == BAN_NEVER_ENDS)
		duration = NULL;
	else if (!duration[strspn(duration, "0123456789")])
		duration = seconds_format(duration_ns / NS_PER_SECOND, seconds);
	vector_for_each(request, &job->requests)
		if (!request->is_outlasted)
			printf("%s is banned %s%s%s.\n", prefix_format(&request->prefix, text),
			       duration ? "for " : "until `weir unban`", duration ? duration : "",
			       caveat);
	fleet_reach_print(overrides_of(job->target.manifest), stdout);
}

static int run_ban(const struct arguments *arguments, struct error *error)
{
	CLEANUP(job_close) struct job job = { .arguments = arguments };
	char text[PREFIX_TEXT_BYTES];

	peers_find(&job.peers);
	if (run_job(&job, ban_all, error))
		return -1;

	json_auto_t *report = json_pack("{s[] sI}", "banned", "count", (json_int_t)job.done);

	vector_for_each(request, &job.requests)
		json_array_append_new(json_object_get(report, "banned"),
				      json_string(prefix_format(&request->prefix, text)));
	if (!print_if_json(arguments, report))
		print_bans(&job);
	return request_reader_finish(&job.reader, error);
}

static int run_unban(const struct arguments *arguments, struct error *error)
{
	CLEANUP(job_close) struct job job = { .arguments = arguments, .lifts = true };
	const char *reason = option_value(arguments, "reason");

	if (reason && !reason[strspn(reason, " \t\r\n")])
		return fail_invalid(error, "--reason is empty; give its text, or leave it out");
	if (!reason && !arguments->operands.count)
		return fail_invalid(error, "write `weir unban ADDRESS...`");
	if (run_job(&job, reason ? lift_by_reason : lift_all, error))
		return -1;

	json_auto_t *report = json_pack("{sI}", "lifted", (json_int_t)job.done);

	if (!print_if_json(arguments, report)) {
		printf(job.done ? "Bans lifted: %zu.\n" : "There was no such ban.\n", job.done);
		if (!job.target.manifest)
			puts("weir is not running; its stored bans return at the next `weir up`.");
		fleet_reach_print(overrides_of(job.target.manifest), stdout);
	}
	return request_reader_finish(&job.reader, error);
}

COMMAND(ban_command) = {
	.name = "ban",
	.topic = TOPIC_BY_HAND,
	.operands = "ADDRESS...",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.summary = "shut addresses or prefixes out of every inbound service",
	.examples = "  weir ban 203.0.113.7 --for 10m --reason 'scraping the shop'\n"
		    "  weir ban 198.51.100.0/24 2001:db8:bad::/48\n"
		    "  weir ban - <offenders     # lines of ADDRESS [DURATION] [REASON]\n",
	.options = { ban_options },
	.run = run_ban,
};

COMMAND(unban_command) = {
	.name = "unban",
	.topic = TOPIC_BY_HAND,
	.operands = "[ADDRESS...]",
	.max_operands = ANY_NUMBER,
	.summary = "lift the bans on addresses or within prefixes",
	.examples = "  weir unban 203.0.113.7\n"
		    "  weir unban 0.0.0.0/0 ::/0     # all of them\n"
		    "  weir unban - <forgiven        # an address on each line\n"
		    "  weir unban --reason scraping  # all that were made for that reason\n",
	.options = { unban_options },
	.run = run_unban,
};
