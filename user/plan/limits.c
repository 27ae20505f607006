#include "plan/limits.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "plan/bucket.h"
#include "plan/everywhere.h"
#include "plan/words.h"
#include "plan/zones.h"
#include "weir/state.h"

enum {
	LIMIT_IDS_PER_STEP = 1024,
	MOST_DIGITS = 20,
	MOST_SPARE_TIERS = 512,
	SIGNATURE_BYTES = 256,
};

_Static_assert(MAX_LIMITS + MOST_SPARE_TIERS < LIMIT_ID_COUNT / 2 - 100,
	       "the built-in ones fit too");

// printf() would take a tenth of the time of a large edit.
static char *append_number(char *end, uint64_t number)
{
	char digits[MOST_DIGITS], *first = digits + sizeof(digits);

	do
		*--first = (char)('0' + number % 10);
	while (number /= 10);
	*end++ = ' ';
	return mempcpy(end, first, (size_t)(digits + sizeof(digits) - first));
}

// Everything that gives a stored word or tag its meaning. A count of connections keeps its meaning
// whatever it is held to.
static void write_signature(const struct limit *limit, const struct limit_plan *compiled,
			    char signature[SIGNATURE_BYTES])
{
	bool is_connlimit = limit->algorithm == ALGORITHM_CONCURRENT;
	const uint64_t numbers[] = {
		limit->algorithm,
		compiled->units_per_clock_step,
		is_connlimit ? 0 : compiled->unit_cost,
		is_connlimit ? 0 : compiled->depth,
		compiled->window,
		compiled->warm_up.period,
		compiled->key_parts,
		limit->prefix_length[FAMILY_V4],
		limit->prefix_length[FAMILY_V6],
	};
	char *end = stpcpy(signature, unit_name(limit->rate.amount.unit));

	_Static_assert(sizeof("connections fleet") + ARRAY_LENGTH(numbers) * (MOST_DIGITS + 1) <=
			       SIGNATURE_BYTES,
		       "the longest fits");
	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
		end = append_number(end, numbers[i]);
	stpcpy(end, limit->scope == SCOPE_FLEET ? " fleet" : "");
}

// Puts a signature's numbers in place of those of `previous`, which comes as a copy of the limit's.
// Returns false if the signature differs in more than numbers, and so its state means nothing now.
static bool read_signature(const char *signature, const struct limit *limit,
			   struct limit_plan *previous)
{
	__u64 *const numbers[] = { &previous->units_per_clock_step, &previous->unit_cost,
				   &previous->depth, &previous->window, &previous->warm_up.period };
	char *rest = strchr(signature, ' '), rewritten[SIGNATURE_BYTES];

	// Past the unit and the algorithm.
	rest = rest ? strchr(rest + 1, ' ') : NULL;
	if (!rest)
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
		*numbers[i] = strtoull(rest, &rest, 10);
	write_signature(limit, previous, rewritten);
	return strcmp(rewritten, signature) == 0 && previous->unit_cost &&
	       !previous->warm_up.period == !limit->warm_up_ns;
}

static struct identity identify(struct layout *layout, const char *name, const char *signature)
{
	struct identity identity =
		registry_identify(&layout->registry, IDENTITY_LIMIT, name, signature);

	if (identity.fresh)
		*vector_append(&layout->plan->fresh_ids) = identity.id;
	return identity;
}

static bool uses_bucket_table(const struct limit_plan *compiled)
{
	return !(compiled->features &
		 (FEATURE_SHARED | FEATURE_CONN_COUNT | FEATURE_ADMITS_NOTHING));
}

static void place_state(const struct layout *layout, struct identity identity,
			struct limit_plan *compiled)
{
	compiled->id = identity.id;
	compiled->salt[FAMILY_V4] = identity.salt;
	// A key without addresses is one key for both families.
	compiled->salt[FAMILY_V6] = compiled->key_parts & (KEY_SOURCE | KEY_DESTINATION)
					    ? hash_mix(identity.salt)
					    : identity.salt;
	plan_bucket_place(layout->plan->bucket_sets, compiled);
}

// Finds the limit whose levels a fresh one takes on. Returns false if there is none.
static bool recall_previous(const struct layout *layout, const struct limit *limit,
			    const char *name, struct limit_plan *previous)
{
	struct identity identity;
	const char *signature = registry_recall(&layout->registry, IDENTITY_LIMIT, name, &identity);

	if (!signature || !previous->max_debt || !read_signature(signature, limit, previous))
		return false;
	plan_previous_bucket(limit, layout->inputs->tick_ns, previous);
	place_state(layout, identity, previous);
	return true;
}

// `previous_name` is the name under which its keys were limited in the plan before.
static void compile_state(struct layout *layout, const struct limit *limit, const char *name,
			  const char *previous_name, struct limit_plan *compiled)
{
	char signature[SIGNATURE_BYTES];

	plan_bucket(limit, layout->inputs->tick_ns, compiled);
	layout->plan->settings.sizes_destinations |= compiled->key_parts & KEY_DESTINATION_PREFIX;
	compiled->is_dry_run = limit->dry_run;
	write_signature(limit, compiled, signature);

	// A rate of 0 touches no state, so it leaves that as it is for the rate that comes next.
	const char *dormant =
		!compiled->unit_cost && limit->algorithm != ALGORITHM_CONCURRENT
			? registry_recall(&layout->registry, IDENTITY_LIMIT, name, NULL)
			: NULL;
	struct identity identity = identify(layout, name, dormant ? dormant : signature);
	struct limit_plan previous = *compiled;
	bool carries = identity.fresh && recall_previous(layout, limit, previous_name, &previous);

	// Limits that meet one flood had best not share sets, where a choice among their debts
	// costs as much as all the rest of a decision. So each new one starts where the last one
	// ended.
	if (carries)
		identity.salt = previous.salt[FAMILY_V4];
	else if (identity.fresh && uses_bucket_table(compiled))
		identity.salt = plan_bucket_salt(layout->plan->bucket_sets, compiled, identity.salt,
						 layout->next_set);
	if (identity.fresh)
		registry_resalt(&layout->registry, identity.salt);
	place_state(layout, identity, compiled);
	if (carries)
		plan_carry(layout->plan, &previous, compiled);
	if (uses_bucket_table(compiled))
		layout->next_set = compiled->first_set + compiled->set_count;
}

// A source that is refused has just been granted a bucketful, so half of one is proof enough and
// far more than a bystander has made of its own accord.
static uint32_t proofs_needed(const struct limit *limit)
{
	uint64_t granted = MIN(limit->burst.millionths, limit->rate.amount.millionths) / MILLIONTHS;

	if (limit->ban.unproven || limit_counts_requests(limit))
		return 0;
	return limit->rate.amount.unit == UNIT_CONNECTIONS
		       ? (uint32_t)MIN(MAX(granted / 2, 1), INT32_MAX)
		       : 1;
}

static void compile_ban(struct layout *layout, const struct limit *limit, const char *path,
			struct limit_plan *compiled)
{
	AUTO_FREE char *name = format_text("bans/%s", path);
	AUTO_FREE char *signature = format_text("%u %u %d%s", limit->prefix_length[FAMILY_V4],
						limit->prefix_length[FAMILY_V6], limit->dry_run,
						limit->ban.everywhere ? " everywhere" : "");
	struct identity identity =
		registry_identify(&layout->registry, IDENTITY_BAN, name, signature);
	struct identities *identities = layout->plan->identities;

	*arena_append(&identities->arena, &identities->bans) = (struct ban_identity){
		.limit_path = arena_copy_text(&identities->arena, path),
		.id = identity.id,
		.salt = identity.salt,
		.everywhere_salt = limit->ban.everywhere
					   ? plan_everywhere_ban(layout->plan, &layout->registry,
								 limit, identity.id)
					   : 0,
		.duration_ns = limit->ban.duration_ns,
		.dry_run = limit->dry_run,
		.prefix_length = { [FAMILY_V4] = limit->prefix_length[FAMILY_V4],
				   [FAMILY_V6] = limit->prefix_length[FAMILY_V6] },
	};
	if (identity.fresh)
		*vector_append(&layout->plan->fresh_ban_ids) = identity.id;
	compiled->ban = (struct ban_plan){
		.salt = identity.salt,
		.duration_ns = limit->ban.duration_ns,
		.period_ms = (uint32_t)MAX(limit->rate.period_ns / NS_PER_MS, 1),
		.after = (uint32_t)limit->ban.after,
		.proofs_needed = proofs_needed(limit),
		.id = identity.id,
		.reach = limit->ban.everywhere ? BAN_EVERYWHERE : BAN_IN_OWN_SERVICES,
		.needs_tcp = limit->counts_queries && !limit->ban.unproven,
	};
}

// The agent learns from the identities all that it needs to lease a share.
static void plan_lease(struct layout *layout, const struct limit *limit, const char *path,
		       struct limit_plan *compiled)
{
	const struct rate *rate = &limit->rate;

	if (!compiled->unit_cost)
		return;
	compiled->fallback_share = SHARE_OF_ALL / fleet_assumed_hosts(&layout->rules->fleet);

	struct identities *identities = layout->plan->identities;

	*arena_append(&identities->arena, &identities->leases) = (struct lease_terms){
		.path = arena_copy_text(&identities->arena, path),
		.unit = unit_name(rate->amount.unit),
		.per_second = (double)rate->amount.millionths / MILLIONTHS * NS_PER_SECOND /
			      (double)rate->period_ns,
		.queues = limit->queue_ns > 0,
		.id = compiled->id,
		.units_per_ns = compiled->units_per_ns,
		.depth = compiled->depth,
		.warm_up_period = compiled->warm_up.period,
		.warm_up_step = compiled->warm_up.step,
	};
}

uint32_t plan_add_limit(struct plan *plan, const struct limit_plan *compiled)
{
	// It grows in steps, so that a new id seldom changes the plan's shape.
	while (plan->limit_by_id.count <= (compiled->id | (LIMIT_IDS_PER_STEP - 1U)))
		*vector_append(&plan->limit_by_id) = 0;
	plan->limit_by_id.items[compiled->id] = (uint32_t)plan->limits.count;

	struct limit_plan *row = vector_append(&plan->limits);

	*row = *compiled;
	row->detour_traits = limit_detour_traits(row);
	row->banning_limit = row->ban.after ? (uint32_t)plan->limits.count : 0;
	// Those that come and go with a limit's numbers are always allowed for, so that an edit of
	// the numbers keeps the programs.
	plan->settings.limit_features |=
		row->features | FEATURE_PRECISE_CLOCK | FEATURE_ADMITS_NOTHING | FEATURE_CARRIES |
		(row->features & FEATURE_WARM_UP ? FEATURE_COARSE_CLOCK : 0);
	return (uint32_t)plan->limits.count - 1;
}

// Exceptions that have always had one rate share a tier: one limit, in which each key still has its
// own bucket.
struct excepted {
	struct layout *layout;
	const struct limit *limit;
	const char *path;
	const struct limit_plan *compiled;
	struct hash_index tiers;       // the reference to each, by its name
	struct hash_index first_tiers; // the place in `names` of the first at each rate
	struct texts names;
};

static uint64_t hash_of_text(const struct excepted *parent, const struct exception *exception)
{
	const struct plan *plan = parent->layout->plan;

	switch (parent->limit->texts.items[0].kind) {
	case TEXT_PATH:
		return plan_hash_path(plan, &exception->texts);
	case TEXT_NAME:
		return plan_hash_dns_name(plan, exception->texts.items[0]);
	case TEXT_TYPE:
		return plan_hash_dns_type(plan, exception->texts.items[0]);
	default:
		return plan_hash_text(plan, exception->texts.items[0]);
	}
}

// The name by which an exception's tier is noted for the next plan. The caller frees it.
static char *exception_name(const struct excepted *parent, const struct exception *exception)
{
	char prefix[PREFIX_TEXT_BYTES];

	if (parent->limit->per & PER_TEXT)
		return format_text("%s/=%" PRIx64, parent->path, hash_of_text(parent, exception));
	return limit_excepts_ports(parent->limit)
		       ? format_text("%s/%u", parent->path, exception->ports.first)
		       : format_text("%s/%s", parent->path,
				     prefix_format(&exception->prefix, prefix));
}

// A tier takes its levels from one other, so exceptions that come to a rate from different ones
// stay apart, while there are ids to spare. `previous` may be null. The caller frees the name.
static char *choose_tier(struct excepted *parent, const struct rate *rate, const char *previous)
{
	AUTO_FREE char *at_rate = format_text("%s/%" PRIu64 "/%" PRIu64, parent->path,
					      rate->amount.millionths, rate->period_ns);
	size_t length = strlen(at_rate);
	bool keeps_rate = previous && strncmp(previous, at_rate, length) == 0 &&
			  (!previous[length] || previous[length] == '/');
	AUTO_FREE char *name = previous && !keeps_rate
				       ? format_text("%s/%" PRIx64, at_rate, hash_text(0, previous))
				       : format_text("%s", previous ? previous : at_rate);
	uint32_t first = (uint32_t)parent->names.count;

	if (!parent->names.items ||
	    !hash_index_get(&parent->first_tiers, hash_text(0, at_rate), &first)) {
		hash_index_set(&parent->first_tiers, hash_text(0, at_rate), first);
		texts_add(&parent->layout->plan->arena, &parent->names, name);
	} else if (!hash_index_get(&parent->tiers, hash_text(0, name), &(uint32_t){ 0 }) &&
		   (!previous || parent->layout->spare_tiers++ >= MOST_SPARE_TIERS)) {
		return format_text("%s", parent->names.items[first]);
	}
	return format_text("%s", name);
}

static uint32_t reference_to_variant(struct excepted *parent, const struct exception *exception)
{
	struct registry *registry = &parent->layout->registry;
	const struct rate *rate = &exception->rate;
	bool is_connlimit = parent->limit->algorithm == ALGORITHM_CONCURRENT;
	AUTO_FREE char *name = exception_name(parent, exception);
	const char *previous = registry_recall(registry, IDENTITY_NOTE, name, NULL);
	AUTO_FREE char *tier = choose_tier(parent, rate, is_connlimit ? NULL : previous);
	struct limit variant = *parent->limit;
	struct limit_plan compiled = { .evicted_counter = parent->compiled->evicted_counter };
	uint32_t reference = 0;

	registry_note(registry, name, tier);
	if (hash_index_get(&parent->tiers, hash_text(0, tier), &reference))
		return reference;
	variant.is_exception = true;
	variant.rate = *rate;
	variant.burst = variant.queue_ns ? queue_burst(rate) : default_burst(rate);
	compile_state(parent->layout, &variant, is_connlimit ? parent->path : tier,
		      previous ? previous : tier, &compiled);
	compiled.ban.proofs_needed = proofs_needed(&variant);
	reference = plan_add_limit(parent->layout->plan, &compiled) + 1;
	hash_index_set(&parent->tiers, hash_text(0, tier), reference);
	return reference;
}

static uint32_t add_port_tree(struct excepted *parent)
{
	AUTO_FREE struct steps steps = { 0 };

	steps_add(&steps, 0, 0);
	vector_for_each(exception, &parent->limit->exceptions) {
		steps_add(&steps, (uint128)exception->ports.first << 64,
			  reference_to_variant(parent, exception));
		steps_add(&steps, ((uint128)exception->ports.last + 1) << 64, 0);
	}
	return forest_add(&parent->layout->plan->forest, &steps, parent->limit->except_field);
}

static uint32_t add_prefix_tree(struct excepted *parent, enum family family)
{
	struct prefix_sweep sweep = { 0 };

	vector_for_each(exception, &parent->limit->exceptions) {
		if (exception->prefix.family != family)
			continue;
		prefix_sweep_reach(&sweep, &exception->prefix);
		prefix_sweep_add(&sweep, &exception->prefix,
				 reference_to_variant(parent, exception));
	}
	return prefix_sweep_finish(&sweep, &parent->layout->plan->forest,
				   parent->limit->except_field);
}

// Returns their scope.
static uint32_t add_exception_words(struct excepted *parent)
{
	uint32_t scope = ++parent->layout->excepted_texts;

	vector_for_each(exception, &parent->limit->exceptions)
		plan_add_word(parent->layout->plan, WORD_EXCEPTION, scope,
			      hash_of_text(parent, exception),
			      reference_to_variant(parent, exception));
	return scope;
}

static void compile_exceptions(struct layout *layout, const struct limit *limit, const char *path,
			       struct limit_plan *compiled)
{
	struct excepted parent = { layout, limit, path, .compiled = compiled };
	struct plan *plan = layout->plan;

	compiled->features |= FEATURE_EXCEPTIONS;
	if (limit->per & PER_TEXT)
		compiled->text.exceptions = add_exception_words(&parent);
	for (enum family family = 0; !(limit->per & PER_TEXT) && family < FAMILY_COUNT; family++) {
		uint32_t root = limit_excepts_ports(limit) ? add_port_tree(&parent)
							   : add_prefix_tree(&parent, family);

		compiled->exceptions[family] = root;
		plan_note_depth(plan, forest_depth(&plan->forest, root));
	}
	hash_index_free(&parent.tiers);
	hash_index_free(&parent.first_tiers);
}

struct limit_plan plan_limit(struct layout *layout, const struct limit *limit, const char *path)
{
	struct settings *settings = &layout->plan->settings;
	struct limit_plan compiled = { 0 };

	if (limit->per || limit->algorithm == ALGORITHM_SLIDING_WINDOW)
		compiled.evicted_counter = plan_add_counter(
			layout->plan, KIND_EVICTED, (struct counter_label){ .limit = path });
	compile_state(layout, limit, path, path, &compiled);
	if (limit->ban.after)
		compile_ban(layout, limit, path, &compiled);
	if (limit->scope == SCOPE_FLEET)
		plan_lease(layout, limit, path, &compiled);
	if (limit->exceptions.count)
		compile_exceptions(layout, limit, path, &compiled);
	settings->has_queues |= limit->queue_ns > 0;
	settings->has_bans |= limit->ban.after > 0;
	return compiled;
}
