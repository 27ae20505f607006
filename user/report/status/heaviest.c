// The part of a snapshot that comes from samples: the heaviest sources and the hottest keys.
#include <math.h>
#include <string.h>

#include "datapath/maps/hot_keys.h"
#include "datapath/maps/sources.h"
#include "report/status/snapshot.h"

enum { LISTED_SOURCES = 20, SOURCE_MEMORY_S = 3600, LISTED_KEYS = 50, KEYS_PER_LIMIT = 10 };

// Those that are sending now come first.
static int compare_rates(const void *a, const void *b)
{
	const struct heavy_source *first = a, *second = b;

	if (first->per_second != second->per_second)
		return THREE_WAY(second->per_second, first->per_second);
	if (first->packets != second->packets)
		return THREE_WAY(second->packets, first->packets);
	return prefix_compare(&first->prefix, &second->prefix);
}

static int compare_totals(const void *a, const void *b)
{
	const struct heavy_source *first = a, *second = b;

	return first->packets != second->packets ? THREE_WAY(second->packets, first->packets)
						 : compare_rates(a, b);
}

static double in_tenths(double rate)
{
	return round(rate * 10) / 10;
}

static struct source_reports first_sources(struct arena *arena, const struct heavy_sources *sources,
					   const struct packed *counters, bool admitted)
{
	struct source_reports listed = { 0 };
	char address[PREFIX_TEXT_BYTES];

	vector_for_each(source, sources) {
		struct counter_label label = counter_label_at(counters, source->counter);

		if (label.kind == KIND_COUNT || (label.kind == KIND_PASSED) != admitted ||
		    source->seconds_ago >= SOURCE_MEMORY_S || listed.count == LISTED_SOURCES)
			continue;
		*arena_append(arena, &listed) = (struct source_report){
			.address = arena_copy_text(arena, prefix_format(&source->prefix, address)),
			.service = arena_copy_text(arena, label.service),
			.reason = arena_copy_text(arena, label.reason),
			.dry_run = label.kind == KIND_WOULD_REFUSE,
			.is_of_requests = label.is_of_requests,
			.packets = source->packets,
			.per_second = in_tenths(source->per_second),
			.seconds_ago = source->seconds_ago,
		};
	}
	return listed;
}

char *hot_names_label(const char *service, bool of_zones)
{
	return format_text("%s (%s)", service, of_zones ? "zones" : "names");
}

static size_t count_keys_of(const struct key_reports *keys, const char *limit)
{
	size_t count = 0;

	vector_for_each(key, keys)
		count += strcmp(key->limit, limit) == 0;
	return count;
}

static void add_keys(struct snapshot *snapshot, struct state state, const struct packed *counters,
		     uint64_t now_ns)
{
	AUTO_FREE struct hot_keys keys = { 0 };
	struct arena *arena = &snapshot->arena;
	char text[KEY_TEXT_BYTES];

	hot_keys_list(state, now_ns, &keys);
	vector_for_each(key, &keys) {
		struct counter_label label = counter_label_at(counters, key->counter);
		AUTO_FREE char *of_names =
			key->sample.form != KEY_OF_VALUES && label.service
				? hot_names_label(label.service, key->sample.form == KEY_OF_ZONE)
				: NULL;
		const char *path = of_names ? of_names : label.limit;
		const struct limit_report *limit =
			label.limit ? snapshot_limit(snapshot, label.limit) : NULL;

		if ((!limit && !of_names) || key->seconds_ago >= SOURCE_MEMORY_S ||
		    snapshot->keys.count == LISTED_KEYS ||
		    count_keys_of(&snapshot->keys, path) == KEYS_PER_LIMIT)
			continue;
		*arena_append(arena, &snapshot->keys) = (struct key_report){
			.limit = arena_copy_text(arena, path),
			.key = arena_copy_text(arena, key_format(&key->sample, text)),
			.dry_run = limit && limit->dry_run,
			.passed = key->passed.requests,
			.refused = key->refused.requests,
			.passed_per_second = in_tenths(key->passed.per_second),
			.refused_per_second = in_tenths(key->refused.per_second),
			.seconds_ago = key->seconds_ago,
		};
	}
}

void snapshot_add_sources(struct snapshot *snapshot, struct state state,
			  const struct packed *counters, uint64_t now_ns)
{
	AUTO_FREE struct heavy_sources sources = { 0 };

	add_keys(snapshot, state, counters, now_ns);
	sources_list(state, now_ns, &sources);
	vector_sort(&sources, compare_rates);
	snapshot->refused_sources = first_sources(&snapshot->arena, &sources, counters, false);
	snapshot->admitted_sources = first_sources(&snapshot->arena, &sources, counters, true);
	vector_sort(&sources, compare_totals);
	snapshot->most_refused_sources = first_sources(&snapshot->arena, &sources, counters, false);
}
