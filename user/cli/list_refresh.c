#include "cli/list_refresh.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "cli/list_copies.h"
#include "datapath/attach/netlink.h"
#include "datapath/install.h"
#include "datapath/load/kernel.h"
#include "datapath/store/kept_lists.h"
#include "datapath/store/running.h"
#include "plan/compile.h"
#include "report/events/journal.h"
#include "rules/prefix_set.h"

#define FORCING "if that is meant, run `weir lists reload --force`"

// A list is absurdly wide if it has more than doubled, and by as much as a prefix of this length.
static const int widening_length[FAMILY_COUNT] = { [FAMILY_V4] = 8, [FAMILY_V6] = 12 };

// So many entries may always go, however short the list.
enum { FREELY_LOST_ENTRIES = 2 };

void list_refresh_read(struct list_refresh *refresh, const struct rules *named)
{
	// There is room for the later files after one that has grown too long.
	struct list_allowance allowance = { 2 * (size_t)MAX_LIST_ENTRIES,
					    MAX_ALL_LIST_FILES_BYTES };

	vector_for_each(name, &named->list_files) {
		struct list_file *file =
			list_files_add(&refresh->fresh, name->listing,
				       arena_copy_text(&refresh->arena, name->path));
		struct error error;

		file->name = name->name;

		int result = list_file_read(file, &allowance, &error);

		if (!result || (result == FEED_GARBLED && refresh->force))
			continue;
		file->content.is_incomplete = true;
		file->content.problem = arena_copy_text(&refresh->arena, error.text);
	}
}

static const struct list_content *content_in(const struct list_files *files,
					     const struct list_file *file)
{
	const struct list_file *found = list_files_find(files, file->listing, file->path);

	return found ? &found->content : NULL;
}

static void find_last_good(struct list_refresh *refresh, const struct list_file *file)
{
	const struct list_content *running = content_in(&refresh->running.list_files, file);
	struct list_file found = { .path = file->path, .listing = file->listing };

	if (running)
		found.content = list_content_borrow(running);
	if (running || list_copy_read(&found))
		*list_files_add(&refresh->good, file->listing, file->path) = found;
}

// Of all addresses. Entries that overlap count twice.
static double share_covered(const struct list_entries *entries, enum family family)
{
	size_t counts[128 + 1] = { 0 };
	double share = 0;

	vector_for_each(entry, entries)
		counts[entry->prefix.length] += entry->prefix.family == family;
	for (size_t length = 0; length < ARRAY_LENGTH(counts); length++)
		share += ldexp((double)counts[length], -(int)length);
	return share;
}

// With nothing to compare it with, only a list of everyone is.
static bool is_absurdly_wide(const struct list_entries *fresh, const struct list_entries *good)
{
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		double share = share_covered(fresh, family), before = share_covered(good, family);

		if (good->count ? share > 2 * before &&
					  share - before >= ldexp(1, -widening_length[family])
				: share >= 1)
			return true;
	}
	return false;
}

// Whether, in either family, most entries are gone. Those that were merged into wider ones are not,
// nor are those that others have replaced.
static bool has_collapsed(const struct list_entries *fresh, const struct list_entries *good)
{
	AUTO_FREE struct prefix_set covered = { 0 };
	size_t now[FAMILY_COUNT] = { 0 }, before[FAMILY_COUNT] = { 0 }, lost[FAMILY_COUNT] = { 0 };

	vector_for_each(entry, fresh) {
		now[entry->prefix.family]++;
		*vector_append(&covered) = entry->prefix;
	}
	prefix_set_seal(&covered);
	vector_for_each(entry, good) {
		before[entry->prefix.family]++;
		lost[entry->prefix.family] += !prefix_set_covers(&covered, &entry->prefix);
	}
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		if (2 * now[family] < before[family] && 2 * lost[family] > before[family] &&
		    lost[family] > FREELY_LOST_ENTRIES)
			return true;
	return false;
}

static bool has_entry(const struct list_entries *entries, const struct prefix *prefix)
{
	vector_for_each(entry, entries)
		if (!prefix_compare(&entry->prefix, prefix))
			return true;
	return false;
}

// Many lists end without a line end, so that alone says nothing. This one also ends in a new entry
// that is the start of a lost one, as 192.0.2.1 is of 192.0.2.17, and has lost its old end.
static bool is_cut_in_entry(const struct list_content *fresh, const struct list_entries *good)
{
	const struct prefix *end = &fresh->open_end;
	char start[PREFIX_TEXT_BYTES], whole[PREFIX_TEXT_BYTES];

	if (!end->length || !good->count || has_entry(good, end) ||
	    has_entry(&fresh->entries, &good->items[good->count - 1].prefix))
		return false;
	prefix_format(end, start);
	for (size_t i = good->count - 1; i-- > 0;) {
		const struct prefix *old = &good->items[i].prefix;

		if (old->address[0] == end->address[0] &&
		    text_starts_with(prefix_format(old, whole), start))
			return !has_entry(&fresh->entries, old);
	}
	return false;
}

// `room` is for its entries.
static int judge(const struct list_refresh *refresh, const struct list_file *file, size_t room,
		 struct error *problem)
{
	const struct list_content *fresh = content_in(&refresh->fresh, file);
	const struct list_content *good = content_in(&refresh->good, file);
	const struct list_entries none = { 0 };

	if (fresh->problem)
		return fail_invalid(problem, "%s", fresh->problem);
	if (fresh->entries.count > room)
		return fail_invalid(problem,
				    "%s would make more than %d entries in all lists; shorten it",
				    file->path, MAX_LIST_ENTRIES);
	if (refresh->force)
		return 0;
	if (good && (good->entries.count || good->is_incomplete) && !fresh->entries.count)
		return fail_invalid(problem, "%s has become empty; " FORCING, file->path);
	if (is_absurdly_wide(&fresh->entries,
			     good && !good->is_incomplete ? &good->entries : &none))
		return fail_invalid(problem, "%s has come to cover far more addresses; " FORCING,
				    file->path);
	if (good && is_cut_in_entry(fresh, &good->entries))
		return fail_invalid(problem, "%s seems cut off in its last line; " FORCING,
				    file->path);
	// A shorter deny list refuses nobody.
	if (good && file->listing != LISTING_DENY && has_collapsed(&fresh->entries, &good->entries))
		return fail_invalid(problem, "%s has shrunk from %zu entries to %zu; " FORCING,
				    file->path, good->entries.count, fresh->entries.count);
	return 0;
}

// Null content is no entries at all.
static void give(const struct list_refresh *refresh, struct list_file *file,
		 const struct list_content *content, const char *problem)
{
	const struct list_content *running = content_in(&refresh->running.list_files, file);

	file->content = content ? list_content_borrow(content)
				: (struct list_content){ .is_incomplete = true };
	file->content.problem = problem;
	if (refresh->keeps_origin && running)
		file->content.origin = running->origin;
}

static int choose_for(struct list_refresh *refresh, struct list_file *file, size_t room,
		      struct error *error)
{
	const struct list_content *fresh = content_in(&refresh->fresh, file);
	const struct list_content *good = content_in(&refresh->good, file);

	// Another command has named it in the meantime, and read it.
	if (!fresh) {
		give(refresh, file, good, good ? good->problem : NULL);
		return 0;
	}

	if (!judge(refresh, file, room, error)) {
		give(refresh, file, fresh, NULL);
		return 0;
	}
	if (!good && refresh->manifest)
		return -1;

	// With no copy, the lines that could be read are better than none.
	bool has_remains = fresh->is_incomplete && fresh->entries.count <= room &&
			   !is_absurdly_wide(&fresh->entries, &(struct list_entries){ 0 });

	give(refresh, file, !good && has_remains ? fresh : good,
	     arena_copy_text(&refresh->arena, error->text));
	return 0;
}

int list_refresh_choose(struct list_refresh *refresh, struct rules *rules,
			const struct store *store, const struct manifest *manifest,
			struct error *error)
{
	size_t total = rules->inline_entries.count;
	struct error ignored;

	refresh->store = store;
	refresh->manifest = manifest;
	if (manifest && (running_rules(manifest, &refresh->running, &ignored) ||
			 kept_file_entries(store, &refresh->running, &ignored)))
		rules_free(&refresh->running);
	vector_for_each(file, &rules->list_files)
		find_last_good(refresh, file);
	vector_for_each(file, &refresh->good)
		total += file->content.entries.count;
	vector_for_each(file, &rules->list_files) {
		const struct list_content *good = content_in(&refresh->good, file);

		total -= good ? good->entries.count : 0;
		if (choose_for(refresh, file,
			       total < MAX_LIST_ENTRIES ? MAX_LIST_ENTRIES - total : 0, error))
			return -1;
		total += file->content.entries.count;
	}
	rules_join_lists(rules);
	return 0;
}

int list_refresh_local(struct list_refresh *refresh, const char *local_part, struct rules *local,
		       const struct store *store, const struct manifest *manifest,
		       struct error *error)
{
	if (rules_parse_text(local, "this host's own rules", local_part, error) ||
	    rules_name_lists(local, "/", error))
		return -1;
	list_refresh_read(refresh, local);
	return list_refresh_choose(refresh, local, store, manifest, error);
}

static bool names_loopback(const struct rules *rules)
{
	struct interface interface;

	vector_for_each(name, &rules->interfaces)
		if (!interface_find(*name, &interface, &(struct error){ 0 }) &&
		    interface.is_loopback)
			return true;
	return false;
}

// Its text is empty if nothing speaks against the rules with the entries that their files have now.
static struct error veto_of(const struct list_refresh *refresh, struct rules *rules,
			    install_guard *guard)
{
	CLEANUP(plan_free) struct plan plan = { 0 };
	struct plan_inputs inputs = { .identities = refresh->manifest
							    ? refresh->manifest->identities
							    : NULL };
	struct error veto;

	rules_join_lists(rules);
	if (kernel_plan_inputs(&inputs, &veto) || plan_outline(rules, &inputs, &plan, &veto) ||
	    (guard && guard(refresh->store, &plan, names_loopback(rules), &veto)))
		return veto;
	return (struct error){ 0 };
}

// Gives the file this content unless that brings another veto than `old_veto`.
static bool try_content(struct list_refresh *refresh, struct rules *rules, struct list_file *file,
			const struct list_content *content, install_guard *guard,
			const struct error *old_veto)
{
	give(refresh, file, content, file->content.problem);

	struct error veto = veto_of(refresh, rules, guard);

	if (!veto.text[0] || veto_is_within(veto.text, old_veto->text))
		return true;
	fail(&veto, "with %s, %s", file->path, veto.text);
	if (!file->content.problem)
		file->content.problem = arena_copy_text(&refresh->arena, veto.text);
	return false;
}

// What a file falls back on while the others are tried. If even the last good entries are refused
// at boot, they go too, but for those that spare.
static const struct list_content *fallback_of(const struct list_refresh *refresh,
					      const struct list_file *file, bool is_bare)
{
	const struct list_content *good = content_in(&refresh->good, file);

	if (file->listing != LISTING_ALLOW && file->listing != LISTING_PROXY)
		return is_bare ? NULL : good;
	return good || file->content.problem ? good : content_in(&refresh->fresh, file);
}

static struct error fall_back(struct list_refresh *refresh, struct rules *rules,
			      install_guard *guard, bool is_bare)
{
	vector_for_each(file, &rules->list_files)
		give(refresh, file, fallback_of(refresh, file, is_bare), file->content.problem);
	return veto_of(refresh, rules, guard);
}

bool list_refresh_decline_culprits(struct list_refresh *refresh, struct rules *rules,
				   install_guard *guard)
{
	struct error old_veto = fall_back(refresh, rules, guard, false);
	bool is_bare = old_veto.text[0] && !refresh->manifest, has_declined = false;
	bool lacks_copy = false;

	if (is_bare)
		old_veto = fall_back(refresh, rules, guard, true);
	vector_for_each(file, &rules->list_files) {
		const struct list_content *fresh = content_in(&refresh->fresh, file);
		const struct list_content *good = content_in(&refresh->good, file);
		const struct list_content *fallback = fallback_of(refresh, file, is_bare);

		if (fresh && !file->content.problem) {
			if (fallback && fallback->digest == fresh->digest)
				give(refresh, file, fresh, NULL);
			else
				has_declined |=
					!try_content(refresh, rules, file, fresh, guard, &old_veto);
		}
		if (!file->content.problem)
			continue;
		lacks_copy |= !good;
		if (good == fallback || !good ||
		    !try_content(refresh, rules, file, good, guard, &old_veto)) {
			has_declined |= good && good != fallback;
			give(refresh, file, fallback, file->content.problem);
		}
	}
	rules_join_lists(rules);
	// Rules that run are a better stand-in than an empty list.
	return has_declined && !(lacks_copy && refresh->manifest);
}

void list_refresh_announce(const struct list_refresh *refresh, const struct rules *rules)
{
	vector_for_each(file, &rules->list_files) {
		const struct list_content *before = content_in(&refresh->running.list_files, file);
		const char *problem = file->content.problem;
		const char *previous_problem = before ? before->problem : NULL;

		if (problem && !(previous_problem && strcmp(problem, previous_problem) == 0))
			journal_add(event_of(
				EVENT_TYPE_LIST,
				json_pack("{ss ss}", "file", file->path, "state", "declined"),
				"a list is declined, %s: %s",
				file->content.is_incomplete ? "and has no good copy"
							    : "and its last good entries stay",
				problem));
		else if (!problem && before &&
			 (previous_problem || before->digest != file->content.digest))
			journal_add(event_of(
				EVENT_TYPE_LIST,
				json_pack("{ss ss}", "file", file->path, "state", "refreshed"),
				"%s is refreshed: %zu -> %zu entries", file->path,
				before->entries.count, file->content.entries.count));
	}
}

void list_refresh_free(struct list_refresh *refresh)
{
	list_files_free(&refresh->fresh);
	list_files_free(&refresh->good);
	rules_free(&refresh->running);
	arena_free(&refresh->arena);
}
