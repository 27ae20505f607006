#include "report/why.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/load/kept_lists.h"
#include "datapath/maps/inspect.h"
#include "datapath/store/running.h"
#include "report/bans.h"
#include "report/live.h"

const char *const ruling_names[RULING_COUNT] = {
	[RULING_PASSES] = "passes",
	[RULING_UNSURE] = "may refuse",
	[RULING_WOULD_REFUSE] = "would refuse",
	[RULING_REFUSES] = "refuses",
};

void inquest_add(struct inquest *inquest, struct finding finding, const char *format, ...)
{
	char text[sizeof(((struct error *)0)->text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (inquest->is_far_fetched && !finding.singles_it_out && finding.ruling > RULING_UNSURE)
		finding.ruling = RULING_UNSURE;

	json_t *added =
		json_pack("{ss* ss ss so*}", "service", finding.service, "rule", finding.rule,
			  "verdict", ruling_names[finding.ruling], "text", json_string(text));

	if (finding.ruling >= RULING_WOULD_REFUSE)
		json_object_set_new(added, "seconds_left",
				    finding.wait_ns == WAIT_WITHOUT_END
					    ? json_null()
					    : json_real((double)finding.wait_ns / NS_PER_SECOND));
	if (finding.ruling >= RULING_WOULD_REFUSE && finding.awaits_close)
		json_object_set_new(added, "awaits_close", json_true());
	json_array_append_new(inquest->findings, added);
}

static bool text_covers(const char *text, const struct prefix *address)
{
	struct prefix prefix;
	struct error ignored;

	return text && !prefix_parse(text, &prefix, &ignored) && prefix_contains(&prefix, address);
}

static const struct list_entry *longest_entry(const struct list_entries *entries,
					      const struct prefix *address, enum listing listing)
{
	const struct list_entry *longest = NULL;

	vector_for_each(entry, entries)
		if (entry->listing == listing && prefix_contains(&entry->prefix, address) &&
		    (!longest || entry->prefix.length > longest->prefix.length))
			longest = entry;
	return longest;
}

static const char *file_with(const struct rules *rules, const struct list_entry *entry)
{
	vector_for_each(file, &rules->list_files)
		if (entry >= file->content.entries.items &&
		    entry < file->content.entries.items + file->content.entries.count)
			return file->content.modified_s || rules->list_files.count == 1
				       ? file->path
				       : "a list file";
	return "a list file";
}

static void add_listing(struct inquest *inquest, enum listing listing)
{
	static const struct {
		const char *key, *effect;
	} lists[] = {
		[LISTING_DENY] = { "deny", "dropped on arrival" },
		[LISTING_PROXY] = { "proxies", "spared the limits for each source" },
		[LISTING_ALLOW] = { "allow", "never refused or charged" },
	};
	const struct rules *rules = inquest->rules;
	const struct prefix *address = &inquest->question->address;
	const struct list_entry *written = longest_entry(&rules->inline_entries, address, listing);
	const struct list_entry *filed = longest_entry(&rules->file_entries, address, listing);
	bool is_filed = filed && (!written || filed->prefix.length > written->prefix.length);
	char entry[PREFIX_TEXT_BYTES];

	if (!written && !filed)
		return;
	inquest_add(inquest,
		    (struct finding){ NULL, lists[listing].key,
				      listing == LISTING_DENY ? refusal_ruling(rules->dry_run)
							      : RULING_PASSES,
				      .wait_ns = WAIT_WITHOUT_END },
		    "%s is in %s: %s", prefix_format(&(is_filed ? filed : written)->prefix, entry),
		    is_filed ? file_with(rules, filed) : "the rules", lists[listing].effect);
}

// Returns null if the address has not been lifted out of the ban.
static const char *exception_for(const struct prefix *address, const struct ban_list *bans,
				 const struct ban_row *ban)
{
	const json_t *exception;
	size_t i;

	json_array_foreach(ban_exceptions(bans, ban), i, exception)
		if (text_covers(json_string_value(exception), address))
			return json_string_value(exception);
	return NULL;
}

static void add_ban(struct inquest *inquest, const struct ban_list *bans, const struct ban_row *ban)
{
	const char *limit = ban->limit, *reason = ban->reason;
	AUTO_FREE char *service = limit && strchr(limit, '.')
					  ? format_text("%.*s", (int)strcspn(limit, "."), limit)
					  : NULL;
	struct finding finding = {
		service,
		"ban",
		refusal_ruling(inquest->rules->dry_run || ban->dry_run),
		.wait_ns =
			ban->ends_ns == BAN_NEVER_ENDS
				? WAIT_WITHOUT_END
				: whole_seconds_until(ban->ends_ns, bans->now_ns) * NS_PER_SECOND,
	};
	const char *exception = exception_for(&inquest->question->address, bans, ban);
	char address[PREFIX_TEXT_BYTES];

	prefix_format(&ban->prefix, address);
	if (exception)
		inquest_add(inquest, (struct finding){ .rule = "ban" },
			    "%s is lifted out of the ban of %s", exception, address);
	else if (!service || json_object_get(inquest->services, service))
		inquest_add(inquest, finding, "by %s%s%s%s; `weir unban %s` lifts it",
			    limit ? limit : "hand", reason ? " (" : "", reason ? reason : "",
			    reason ? ")" : "", address);
}

static void add_breakers(struct inquest *inquest, const struct service *service,
			 const json_t *state)
{
	size_t found_before = json_array_size(inquest->findings), i;
	struct finding finding = { .service = service->name, .rule = "breaker" };
	const json_t *breaker;

	json_array_foreach(json_object_get(state, "breakers"), i, breaker) {
		const char *source = json_text_at(breaker, "source"),
			   *peer = source ? source : json_text_at(breaker, "destination");
		bool is_of_ours = peer && !source && service->direction == DIRECTION_IN;

		if (peer && !is_of_ours && !text_covers(peer, &inquest->question->address))
			continue;
		finding.singles_it_out = peer;
		finding.wait_ns = json_count_at(breaker, "seconds_left") * NS_PER_SECOND;
		finding.ruling = finding.wait_ns && !is_of_ours
					 ? refusal_ruling(json_object_get(state, "breaker_dry_run"))
					 : RULING_UNSURE;
		inquest_add(inquest, finding, "%s%s%s", json_text_at(breaker, "state"),
			    peer ? " for " : "", peer ? peer : "");
	}
	if (service->breaker.node && found_before == json_array_size(inquest->findings))
		inquest_add(inquest, finding,
			    json_object_get(state, "breakers") ? "closed"
							       : "inactive without the agent");
}

static void add_verdicts(struct inquest *inquest, const struct service *service)
{
	const json_t *state =
		json_object_get(json_object_get(inquest->snapshot, "services"), service->name);
	const char *position = json_text_at(state, "switch"),
		   *priority = json_text_at(state, "priority");
	const json_t *shares =
		json_object_get(json_object_get(inquest->snapshot, "system"), "shed");
	bool is_dry = inquest->rules->dry_run || inquest->rules->system.dry_run || service->dry_run;
	double shed = priority ? json_real_at(shares, priority) : 0;

	if (position && strcmp(position, switch_position_names[SWITCH_OFF]) == 0)
		inquest_add(inquest,
			    (struct finding){
				    service->name, "switch",
				    refusal_ruling(inquest->rules->dry_run || service->dry_run),
				    .wait_ns = WAIT_WITHOUT_END },
			    "off, until `weir switch %s auto`", service->name);
	if (!position || strcmp(position, switch_position_names[SWITCH_AUTO]) != 0)
		return;
	add_breakers(inquest, service, state);
	if (shed > 0)
		inquest_add(inquest,
			    (struct finding){ service->name, "system",
					      .ruling = is_dry ? RULING_PASSES : RULING_UNSURE },
			    "%s %.0f%% of new work of %s priority", is_dry ? "would shed" : "sheds",
			    100 * shed, priority);
}

static void keep_sources_of(struct heavy_sources *sources, const struct prefix *address)
{
	size_t kept = 0;

	vector_for_each(source, sources)
		if (prefix_contains(&source->prefix, address))
			sources->items[kept++] = *source;
	sources->count = kept;
}

static int add_findings(struct inquest *inquest, const struct ban_list *bans, struct error *error)
{
	struct inquiry inquiry = { 0 };

	prefix_to_fields(&inquest->question->address, &inquiry.packet, FIELD_SOURCE_HIGH);
	if (inspect(inquest->program, &inquiry, error))
		return -1;
	add_listing(inquest, inquiry.listing);
	if (inquiry.listing == LISTING_ALLOW)
		return 0;
	vector_for_each(ban, &bans->rows)
		if (prefix_contains(&ban->prefix, &inquest->question->address))
			add_ban(inquest, bans, ban);
	if (json_object_get(inquest->snapshot, "contests"))
		inquest_add(inquest, (struct finding){ .rule = "tier" },
			    inquiry.is_known ? "known: in a contest it goes before strangers, "
					       "unless it sends far more"
					     : "a stranger: in a contest the known go first, "
					       "unless they send far more");
	if (inquest_add_limits(inquest, NULL, error))
		return -1;
	vector_for_each(service, &inquest->rules->services) {
		if (!json_object_get(inquest->services, service->name))
			continue;
		inquest->is_far_fetched = service->direction == DIRECTION_OUT &&
					  !service->to.count && !service->to_files &&
					  !inquest->question->port;
		add_verdicts(inquest, service);
		if (inquest_add_limits(inquest, service, error))
			return -1;
	}
	return 0;
}

static json_t *conclude(const struct question *question, json_t *findings, const json_t *snapshot)
{
	char address[PREFIX_TEXT_BYTES];
	bool is_refused = false, has_end = true;
	double seconds_left = 0;
	const json_t *finding;
	size_t i;

	json_array_foreach(findings, i, finding) {
		if (strcmp(json_text_at(finding, "verdict"), ruling_names[RULING_REFUSES]) != 0)
			continue;
		is_refused = true;
		has_end &= !json_is_null(json_object_get(finding, "seconds_left"));
		seconds_left = MAX(seconds_left, json_real_at(finding, "seconds_left"));
	}
	return json_pack("{ss sb so sO sO sO sO*}", "address",
			 prefix_format(&question->address, address), "refused", is_refused,
			 "seconds_left", has_end ? json_real(seconds_left) : json_null(),
			 "findings", findings, "interfaces",
			 json_object_get(snapshot, "interfaces"), "interrupted",
			 json_object_get(snapshot, "interrupted"), "confirm_within_s",
			 json_object_get(snapshot, "confirm_within_s"));
}

json_t *why_answer(const struct question *question, struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };
	CLEANUP(rules_free) struct rules rules = { 0 };
	json_auto_t *manifest = live_manifest(&store, error);
	AUTO_CLOSE int program = manifest ? inspect_open(&store, error) : -1;
	struct state state = { .dir = store.current };
	json_auto_t *snapshot =
		program < 0 ? NULL : live_snapshot_of(&store, manifest, &rules, error);
	struct ban_query query = { .prefix = &question->address };
	CLEANUP(ban_list_free) struct ban_list bans = { 0 };

	if (!snapshot || bans_find(state, manifest, &query, monotonic_ns(), &bans, error) ||
	    kept_file_entries(&store, &rules, error))
		return NULL;

	json_auto_t *findings = json_array();
	json_auto_t *services = services_in_question(&rules, question);
	struct inquest inquest = { question,
				   &rules,
				   snapshot,
				   json_object_get(manifest, "counters"),
				   .program = program,
				   .services = services,
				   .findings = findings };

	uint64_t now_ns = monotonic_ns();

	sources_list(state, now_ns, &inquest.sources);
	keep_sources_of(&inquest.sources, &question->address);

	json_t *answer = add_findings(&inquest, &bans, error)
				 ? NULL
				 : conclude(question, findings, snapshot);

	if (answer)
		json_object_update_new(
			answer,
			inquest_look_back(&inquest, json_count_at(manifest, "counting_since_ns"),
					  now_ns));
	free(inquest.sources.items);
	return answer;
}
