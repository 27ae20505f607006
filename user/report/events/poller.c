#include "report/events/poller.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "datapath/maps/hot_keys.h"
#include "datapath/store/store.h"
#include "report/events/changes.h"
#include "report/table.h"

#define FLOOD_PER_SECOND 100.0

enum { LONGEST_TOLD_KEY = 64 };

// So long below that rate ends a flood, which makes one event of a train of pulses.
#define FLOOD_CALM_NS (5 * NS_PER_SECOND)

// A rule that has lately refused something.
struct surge {
	struct packed *labels; // of the last generation that had the rule
	uint32_t counter;      // among those
	uint64_t refused;      // since the first `up`, as of the last look
	uint64_t looked_ns;
	uint64_t refused_before_flood;
	uint64_t began_ns;	    // 0 unless it is a flood
	uint64_t busy_ns;	    // when it last refused at a flood's rate
	struct heavy_source leader; // as of the last look
	bool is_announced;
	bool is_gone;
};

static json_t *ban_event(const struct automatic_ban *ban, uint64_t now_ns)
{
	uint64_t seconds = whole_seconds_until(ban->ends_ns, now_ns);
	char address[PREFIX_TEXT_BYTES], duration[SECONDS_TEXT_BYTES];

	prefix_format(&ban->prefix, address);
	return event_of(EVENT_TYPE_BAN,
			json_pack("{ss ss sI so* so*}", "address", address, "cause",
				  ban->limit_path, "seconds", (json_int_t)seconds, "dry_run",
				  ban->dry_run ? json_true() : NULL, "everywhere",
				  ban->is_everywhere ? json_true() : NULL),
			"%s is banned%s by %s, for %s%s", address,
			ban->is_everywhere ? " everywhere" : "", ban->limit_path,
			seconds_format(seconds, duration), ban->dry_run ? " (a dry run)" : "");
}

static void look_at_bans(struct event_poller *poller, bool are_news, uint64_t now_ns)
{
	AUTO_FREE struct automatic_bans changes = { 0 };

	ban_table_list_changes(&poller->bans, now_ns, SIZE_MAX, &changes);
	vector_for_each(ban, &changes)
		if (are_news && throttle_admits(&poller->ban_throttle, now_ns))
			poller->announce(ban->ends_ns ? ban_event(ban, now_ns)
						      : lifted_ban_event(&ban->prefix));
}

// A breaker, a switch and shedding refuse ordinary traffic, and have events of their own.
static bool can_be_flooded(const struct counter_label *label)
{
	return label->reason &&
	       (label->limit || label->budget ||
		strcmp(label->reason, fixed_counter_row(COUNTER_DENIED)->name) == 0 ||
		strcmp(label->reason, service_reason_name(REASON_BAN)) == 0);
}

static uint64_t refused_under(const struct event_poller *poller, uint32_t counter)
{
	return counter_label_at(poller->labels, counter).packets +
	       counter_read(poller->counters, counter).packets;
}

static struct heavy_source leader_of(const struct heavy_sources *sources, uint32_t counter)
{
	struct heavy_source leader = { 0 };

	vector_for_each(source, sources)
		if (source->counter == counter && source->per_second > leader.per_second)
			leader = *source;
	return leader;
}

// Reading every counter on every CPU would cost too much, so the samples say which to read.
static void add_surges(struct event_poller *poller, const struct heavy_sources *sources,
		       uint64_t now_ns)
{
	AUTO_FREE bool *is_watched =
		allocate_zeroed(counter_labels_count(poller->labels), sizeof(bool));

	vector_for_each(surge, &poller->surges)
		is_watched[surge->counter] = true;
	vector_for_each(source, sources) {
		struct counter_label label = counter_label_at(poller->labels, source->counter);

		if (source->seconds_ago > 1 || label.kind == KIND_COUNT ||
		    is_watched[source->counter])
			continue;
		is_watched[source->counter] = true;
		if (can_be_flooded(&label))
			*vector_append(&poller->surges) =
				(struct surge){ shared_hold(poller->labels),
						source->counter,
						refused_under(poller, source->counter),
						now_ns,
						.busy_ns = now_ns,
						.leader = leader_of(sources, source->counter) };
	}
}

static struct counter_label label_of(const struct surge *surge)
{
	return counter_label_at(surge->labels, surge->counter);
}

static const char *unit_of(const struct surge *surge)
{
	return counted_name(label_of(surge).is_of_requests);
}

static json_t *flood_details(const struct surge *surge, const char *rule, const char *state)
{
	return json_pack("{ss ss ss* ss}", "state", state, "rule", rule, "service",
			 label_of(surge).service, "unit", unit_of(surge));
}

// Whether the same source leads as before, and has sent over half of the `packets` since.
static bool is_culprit(const struct heavy_source *leader, const struct heavy_source *before,
		       uint64_t packets)
{
	return prefix_compare(&leader->prefix, &before->prefix) == 0 &&
	       leader->packets > before->packets + packets / 2;
}

// Adds the key that the limit refuses most, if it counts by text. Returns words for the event's
// text, for the caller to free.
static char *add_hottest_key(json_t *details, const struct surge *surge, struct state state,
			     uint64_t now_ns)
{
	AUTO_FREE struct hot_keys keys = { 0 };
	const struct hot_key *hottest = NULL;
	const char *limit = label_of(surge).limit;
	char text[KEY_TEXT_BYTES];

	if (limit && label_of(surge).is_of_requests)
		hot_keys_list(state, now_ns, &keys);
	vector_for_each(key, &keys) {
		const char *path = counter_label_at(surge->labels, key->counter).limit;

		if (path && strcmp(path, limit) == 0 &&
		    key->refused.per_second > (hottest ? hottest->refused.per_second : 0))
			hottest = key;
	}
	if (!hottest)
		return format_text("%s", "");
	json_add_count(details, "key_passed_per_second", (uint64_t)hottest->passed.per_second);
	json_add_count(details, "key_refused_per_second", (uint64_t)hottest->refused.per_second);
	json_object_set_new(details, "key", json_string(key_format(&hottest->sample, text)));
	return format_text("; its hottest key is \"%.*s\"", LONGEST_TOLD_KEY, text);
}

// `culprit` may be null.
static json_t *beginning_of(const struct surge *surge, uint64_t per_second,
			    const struct prefix *culprit, struct state state, uint64_t now_ns)
{
	char name[RULE_TEXT_BYTES];
	const char *rule = rule_format(label_of(surge), name);
	char address[PREFIX_TEXT_BYTES] = "", rate[COUNT_TEXT_BYTES];
	json_t *details = flood_details(surge, rule, "begun");

	json_add_count(details, "per_second", per_second);
	if (culprit)
		json_object_set_new(details, "address",
				    json_string(prefix_format(culprit, address)));

	AUTO_FREE char *key = add_hottest_key(details, surge, state, now_ns);

	return event_of(EVENT_TYPE_FLOOD, details, "the flood of %s has begun: %s %s/s %s%s%s%s",
			rule, count_format(per_second, rate), unit_of(surge),
			label_of(surge).kind == KIND_REFUSED ? "refused" : "would be refused",
			culprit ? ", most from " : "", address, key);
}

static json_t *end_of(const struct surge *surge)
{
	char name[RULE_TEXT_BYTES];
	const char *rule = rule_format(label_of(surge), name);
	uint64_t packets = surge->refused - surge->refused_before_flood;
	uint64_t seconds = (surge->busy_ns - surge->began_ns) / NS_PER_SECOND + 1;
	char count[COUNT_TEXT_BYTES], duration[SECONDS_TEXT_BYTES];
	json_t *details = flood_details(surge, rule, "ended");

	json_add_count(details, unit_of(surge), packets);
	json_add_count(details, "seconds", seconds);
	return event_of(EVENT_TYPE_FLOOD, details, "the flood of %s has ended: %s %s in %s", rule,
			count_format(packets, count), unit_of(surge),
			seconds_format(seconds, duration));
}

static void end_surge(const struct event_poller *poller, const struct surge *surge)
{
	if (surge->is_announced)
		poller->announce(end_of(surge));
	shared_drop(surge->labels);
}

static void measure(struct event_poller *poller, struct surge *surge,
		    const struct heavy_sources *sources, struct state state, uint64_t now_ns)
{
	uint64_t refused = refused_under(poller, surge->counter);
	struct heavy_source leader = leader_of(sources, surge->counter);
	uint64_t more = refused > surge->refused ? refused - surge->refused : 0;
	double per_second = (double)more * NS_PER_SECOND / (double)(now_ns - surge->looked_ns);

	if (per_second >= FLOOD_PER_SECOND) {
		const struct prefix *culprit =
			is_culprit(&leader, &surge->leader, more) ? &leader.prefix : NULL;

		surge->busy_ns = now_ns;
		if (poller->history)
			history_add_flooding(poller->history,
					     &(struct flooding){ label_of(surge), surge->looked_ns,
								 now_ns, more, culprit });
		if (!surge->began_ns) {
			surge->began_ns = surge->looked_ns;
			surge->refused_before_flood = surge->refused;
			surge->is_announced = throttle_admits(&poller->flood_throttle, now_ns);
			if (surge->is_announced)
				poller->announce(beginning_of(surge, (uint64_t)per_second, culprit,
							      state, now_ns));
		}
	}
	surge->refused += more;
	surge->leader = leader;
	surge->looked_ns = now_ns;
}

static void look_for_floods(struct event_poller *poller, const struct heavy_sources *sources,
			    struct state state, uint64_t now_ns)
{
	size_t kept = 0;

	vector_for_each(surge, &poller->surges) {
		if (!surge->is_gone)
			measure(poller, surge, sources, state, now_ns);
		if (!surge->is_gone && now_ns - surge->busy_ns < FLOOD_CALM_NS)
			poller->surges.items[kept++] = *surge;
		else
			end_surge(poller, surge);
	}
	poller->surges.count = kept;
	add_surges(poller, sources, now_ns);
}

static void write_refusals(struct event_poller *poller, const struct heavy_sources *sources,
			   uint64_t now_ns)
{
	// The tallies of a generation that has just come go by other labels.
	if (!poller->history || store_generation() != poller->generation)
		return;
	history_add_refusals(
		poller->history,
		&(struct tallies){ sources, poller->labels, poller->counting_since_ns, now_ns },
		MIN(history_second(now_ns - poller->written_ns) + 2, HISTORY_S));
	poller->written_ns = now_ns;
}

void event_poller_write_in(struct event_poller *poller, struct history *history,
			   uint64_t counting_since_ns)
{
	poller->history = history;
	poller->generation = store_generation();
	poller->counting_since_ns = counting_since_ns;
}

void event_poller_poll(struct event_poller *poller, struct state state, uint64_t now_ns)
{
	AUTO_FREE struct heavy_sources sources = { 0 };

	if (!poller->labels)
		return;
	look_at_bans(poller, true, now_ns);
	sources_list(state, now_ns, &sources);
	look_for_floods(poller, &sources, state, now_ns);
	write_refusals(poller, &sources, now_ns);

	throttle_sum_up(&poller->ban_throttle, EVENT_TYPE_BAN, "bans", poller->announce, now_ns);
	throttle_sum_up(&poller->flood_throttle, EVENT_TYPE_FLOOD, "floods", poller->announce,
			now_ns);
}

// A flood whose rule is gone ends at the next look.
static void carry_surge(struct surge *surge, struct packed *labels,
			const struct hash_index *indexes)
{
	surge->is_gone =
		!hash_index_get(indexes, counter_label_key(label_of(surge)), &surge->counter);
	if (surge->is_gone)
		return;
	shared_drop(surge->labels);
	surge->labels = shared_hold(labels);
}

static void leave_generation(struct event_poller *poller, struct packed *next_labels)
{
	CLEANUP(hash_index_free)
	struct hash_index indexes = counter_labels_index(poller->surges.count ? next_labels : NULL);

	vector_for_each(surge, &poller->surges)
		carry_surge(surge, next_labels, &indexes);
	if (poller->labels)
		close(poller->counters);
	shared_drop(poller->labels);
}

int event_poller_follow(struct event_poller *poller, struct state state, struct packed *labels,
			const struct identities *identities, struct error *error)
{
	bool is_first = !poller->labels;
	AUTO_CLOSE int counters = state_open(state, MAP_COUNTERS, error);

	if (counters < 0 || ban_table_follow(&poller->bans, state, identities, error) < 0) {
		event_poller_close(poller);
		return -1;
	}
	leave_generation(poller, labels);
	poller->counters = take_fd(&counters);
	poller->labels = shared_hold(labels);
	if (is_first)
		look_at_bans(poller, false, monotonic_ns());
	return 0;
}

void event_poller_close(struct event_poller *poller)
{
	leave_generation(poller, NULL);
	vector_for_each(surge, &poller->surges)
		shared_drop(surge->labels);
	free(poller->surges.items);
	ban_table_close(&poller->bans);
	*poller = (struct event_poller){ .announce = poller->announce };
}
