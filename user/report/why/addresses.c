#include "report/why/addresses.h"

#include <string.h>

#include "report/bans.h"

// Returns null for a limit of the top level too.
static const struct service *owner_of_limit(const struct findings *findings, const char *path)
{
	const char *dot = strrchr(path, '.');
	AUTO_FREE char *name = must_exist(strndup(path, dot ? (size_t)(dot - path) : 0));

	return findings_service(findings, name);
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

void addresses_add_listing(const struct search *search)
{
	static const struct {
		const char *key, *effect;
	} lists[] = {
		[LISTING_DENY] = { "deny", "dropped on arrival" },
		[LISTING_PROXY] = { "proxies", "spared the limits for each source" },
		[LISTING_ALLOW] = { "allow", "never refused or charged" },
	};
	enum listing listing = search->listing;
	const struct rules *rules = search->rules;
	const struct prefix *address = &search->question->address;
	const struct list_entry *written = longest_entry(&rules->inline_entries, address, listing);
	const struct list_entry *filed = longest_entry(&rules->file_entries, address, listing);
	bool is_filed = filed && (!written || filed->prefix.length > written->prefix.length);
	struct finding finding = { .rule = lists[listing].key, .wait_ns = WAIT_WITHOUT_END };
	char entry[PREFIX_TEXT_BYTES];

	if (listing == LISTING_DENY)
		finding.verdict = search_refusal_under(search, COUNTER_DENIED);
	if (written || filed)
		search_add(search, finding, "%s is in %s: %s",
			   prefix_format(&(is_filed ? filed : written)->prefix, entry),
			   is_filed ? file_with(rules, filed) : "the rules", lists[listing].effect);
}

// Returns null if the address has not been lifted out of the ban.
static const struct prefix *lift_out_of(const struct prefix *address, const struct ban_row *ban)
{
	vector_for_each(lift, &ban->lifts)
		if (prefix_contains(lift, address))
			return lift;
	return NULL;
}

static void add_ban(const struct search *search, const struct service *service,
		    const struct ban_list *bans, const struct ban_row *ban)
{
	const char *limit = ban->limit, *reason = ban->reason;
	const struct prefix *lift = lift_out_of(&search->question->address, ban);
	struct finding finding = { service, "ban", .is_of_peer = true,
				   .wait_ns = WAIT_WITHOUT_END };
	bool is_everywhere = ban->is_everywhere && !service;
	char banned[PREFIX_TEXT_BYTES], lifted[PREFIX_TEXT_BYTES];

	prefix_format(&ban->prefix, banned);
	if (ban->ends_ns != BAN_NEVER_ENDS)
		finding.wait_ns = whole_seconds_until(ban->ends_ns, bans->now_ns) * NS_PER_SECOND;
	if (lift) {
		search_add(search, finding, "%s is lifted out of the ban of %s",
			   prefix_format(lift, lifted), banned);
	} else if (limit && search->listing == LISTING_PROXY &&
		   search_direction_of(service) == DIRECTION_IN) {
		search_add(search, finding, "the ban of %s by %s is not for proxies", banned,
			   limit);
	} else if (is_everywhere && !search->meets_bans_everywhere) {
		search_add(search, finding, "%s is banned everywhere by %s, but not from this %s",
			   banned, limit, search->question->head ? "route" : "port");
	} else {
		finding.verdict =
			ban->dry_run
				? WHY_WOULD_REFUSE
				: search_refusal_under(
					  search, search_plan_of(search, NULL)->manual_ban_counter);
		search_add(search, finding, "by %s%s%s%s%s; `weir unban %s` lifts it",
			   limit ? limit : "hand",
			   is_everywhere ? ", everywhere but in critical services" : "",
			   reason ? " (" : "", reason ? reason : "", reason ? ")" : "", banned);
	}
}

int addresses_add_bans(const struct search *search, enum direction direction, struct error *error)
{
	const struct why_question *question = search->question;
	const struct evidence *evidence = search->evidence;
	struct ban_query query = { .prefix = direction == DIRECTION_IN ? &question->address
								       : &question->local };
	CLEANUP(ban_list_free) struct ban_list bans = { 0 };

	if (bans_find(evidence->state, evidence->manifest, &query, evidence->now_ns, &bans, error))
		return -1;
	vector_for_each(ban, &bans.rows) {
		bool is_of_service = ban->limit && strchr(ban->limit, '.');
		const struct service *service =
			is_of_service ? owner_of_limit(search->findings, ban->limit) : NULL;
		bool is_in_own_service =
			ban->is_everywhere
				? service && findings_taker(search->findings, service)->priority ==
						     PRIORITY_CRITICAL
				: service || !is_of_service;

		if (!prefix_contains(&ban->prefix, query.prefix))
			continue;
		if (is_in_own_service &&
		    (search_direction_of(service) == direction || !question->local.length))
			add_ban(search, service, &bans, ban);
		if (ban->is_everywhere && direction == DIRECTION_IN)
			add_ban(search, NULL, &bans, ban);
	}
	return 0;
}
