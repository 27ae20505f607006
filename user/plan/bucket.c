#include "plan/bucket.h"

#include <sys/param.h>

#include "weir/state.h"

// Where a cost cannot be exact it is at least this, so that rounding it up loses under 0.013%.
#define MIN_ROUNDED_COST 8192
// A word wraps around sooner the finer its unit is. Keeping debts under this makes the odds that
// a bucket idle for a whole wrap reads as indebted 1 in 16,384 at most.
#define MAX_EXACT_DEBT (1ULL << 50)
// Covers CPUs whose clock readings differ, such as across a tick.
#define CLOCK_SLACK_NS (100 * NS_PER_MS)
#define MIN_SPARE_TICKS 4
#define MIN_TICKS_FOR_LONE_COST 2000
// A limit that takes this long to earn a packet uses the whole bucket table.
#define WHOLE_TABLE_PACKET_NS (80 * NS_PER_MS)
#define MIN_TABLE_SHARE_DIVISOR 8
#define MIN_LIMIT_SETS 8192
#define TYPICAL_PACKET_BYTES 1500
#define WARM_UP_STEPS 10
#define MIN_UNITS_PER_COUNT 16
#define MIN_TICKS_PER_WINDOW 2000

static uint128 greatest_common_divisor(uint128 a, uint128 b)
{
	while (b) {
		uint128 rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

static uint128 divide_up(uint128 dividend, uint128 divisor)
{
	return (dividend + divisor - 1) / divisor;
}

static uint64_t largest_packet(const struct limit *limit)
{
	return limit->rate.amount.unit == UNIT_BYTES ? MAX_PACKET_BYTES : MAX_PACKET_SEGMENTS;
}

static uint128 max_debt(const struct limit *limit, uint128 unit_cost, uint128 units_per_ns)
{
	uint64_t cold_factor = limit->warm_up_ns ? COLD_FACTOR : 1;
	uint64_t share_factor = limit->scope == SCOPE_FLEET ? SHARE_OF_ALL / LEAST_SHARE : 1;

	return (limit->burst.millionths / MILLIONTHS +
		largest_packet(limit) * cold_factor * share_factor) *
		       unit_cost +
	       (CLOCK_SLACK_NS + limit->queue_ns + limit->warm_up_ns) * units_per_ns;
}

// One packet or byte takes `cost` / `units_per_ns` nanoseconds to earn.
static void choose_unit(const struct limit *limit, struct limit_plan *compiled)
{
	uint128 time = (uint128)limit->rate.period_ns * MILLIONTHS;
	uint128 amount = limit->rate.amount.millionths;
	uint128 common = greatest_common_divisor(time, amount);
	uint128 cost = time / common, units_per_ns = amount / common;

	if (units_per_ns > 1 && max_debt(limit, cost, units_per_ns) > MAX_EXACT_DEBT) {
		uint128 rounded_units_per_ns = divide_up(MIN_ROUNDED_COST * amount, time);

		if (rounded_units_per_ns < units_per_ns) {
			units_per_ns = rounded_units_per_ns;
			cost = divide_up(time * units_per_ns, amount);
		}
	}
	// Dividing by a share rounds the cost again.
	if (limit->scope == SCOPE_FLEET) {
		units_per_ns *= divide_up(MIN_ROUNDED_COST, cost);
		cost *= divide_up(MIN_ROUNDED_COST, cost);
	}
	compiled->units_per_ns = (uint64_t)units_per_ns;
	compiled->unit_cost = (uint64_t)cost;
	compiled->depth = limit->burst.millionths / MILLIONTHS * compiled->unit_cost;
	compiled->max_debt = (uint64_t)max_debt(limit, cost, units_per_ns);
}

// On the coarse clock, what a bucket earns in a tick arrives at once. None of it is lost if the
// bucket has room for it beside a packet, and little if a tick is nothing beside a packet's cost.
static bool needs_precise_clock(const struct limit_plan *compiled, uint64_t tick_ns)
{
	uint128 tick = (uint128)tick_ns * compiled->units_per_ns;
	uint128 packet = (uint128)compiled->unit_cost *
			 (compiled->counts_bytes ? MAX_DATAGRAM_BYTES : 1) *
			 (compiled->warm_up.period ? COLD_FACTOR : 1);

	return compiled->depth < packet + MIN_SPARE_TICKS * tick &&
	       compiled->unit_cost < MIN_TICKS_FOR_LONE_COST * tick;
}

static uint64_t top_bits(unsigned count)
{
	return count >= 64 ? UINT64_MAX : ~(UINT64_MAX >> count);
}

// With a source in the key, `prefix` is that one's.
static void plan_destination(const struct limit *limit, struct limit_plan *compiled)
{
	const unsigned *lengths = limit->prefix_length;

	compiled->key_parts |= KEY_DESTINATION;
	if ((compiled->key_parts & KEY_SOURCE) || !(lengths[FAMILY_V4] || lengths[FAMILY_V6]))
		return;
	compiled->key_parts |= KEY_DESTINATION_PREFIX;
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		compiled->destination_lengths[family] =
			(uint8_t)(lengths[family] ? lengths[family] : family_bits(family));
}

static void plan_key(const struct limit *limit, struct limit_plan *compiled)
{
	if (limit->per & (PER_SOURCE | PER_NETWORK)) {
		unsigned v6_length = limit->prefix_length[FAMILY_V6];

		compiled->key_parts = KEY_SOURCE | (v6_length > 64 ? KEY_SOURCE_LOW : 0);
		compiled->exempt_traits |= TRAIT_FROM_PROXY;
		compiled->source_low_mask = v6_length > 64 ? top_bits(v6_length - 64) : 0;
		for (int family = 0; family < FAMILY_COUNT; family++)
			compiled->source_high_mask[family] = top_bits(limit->prefix_length[family]);
	}
	if (limit->per & PER_DESTINATION)
		plan_destination(limit, compiled);
	if (limit_counts_transports_apart(limit, limit->is_exception))
		compiled->key_parts |= KEY_TRANSPORT;
	if (limit->per & PER_PORT)
		compiled->key_parts |= KEY_PORT;
	if (limit->per & PER_SOURCE_PORT)
		compiled->key_parts |= KEY_SOURCE_PORT;
	if (limit->per & PER_TEXT) {
		compiled->key_parts |= KEY_TEXT;
		compiled->features |= FEATURE_TEXT_KEY;
		for (size_t i = 0; i < limit->texts.count; i++)
			compiled->text.values[i] = limit->texts.items[i].value;
	}
	if (compiled->key_parts > KEY_SOURCE)
		compiled->features |= FEATURE_WIDE_KEY;
}

uint128 packet_cost(const struct limit_plan *compiled)
{
	return (uint128)compiled->unit_cost * (compiled->counts_bytes ? TYPICAL_PACKET_BYTES : 1);
}

// Sentinel steps once a second. A step is also long enough for a cold limit to admit something,
// and spans the pauses of a sender that comes once for each burst, which would otherwise cool it.
static void plan_warm_up(const struct limit *limit, struct limit_plan *compiled)
{
	uint64_t burst_ns = compiled->depth / compiled->units_per_ns;
	uint64_t step_ns = MIN(MAX(NS_PER_SECOND, burst_ns), limit->warm_up_ns / WARM_UP_STEPS);
	uint128 cold_packet_ns = COLD_FACTOR * packet_cost(compiled) / compiled->units_per_ns;

	step_ns = (uint64_t)MIN(MAX(step_ns, cold_packet_ns), limit->warm_up_ns);

	uint64_t step = step_ns * compiled->units_per_ns, cold_work = step / COLD_FACTOR;

	compiled->warm_up = (struct warm_up_plan){
		.period = limit->warm_up_ns * compiled->units_per_ns,
		.step = step,
		.min_step_work =
			(uint64_t)MAX(cold_work - MIN(cold_work, packet_cost(compiled)), 1),
		.step_ns = step_ns,
	};
	compiled->warm_up.memory_ns = warm_up_memory(&compiled->warm_up) / compiled->units_per_ns;
}

static void plan_token_bucket(const struct limit *limit, uint64_t tick_ns,
			      struct limit_plan *compiled)
{
	choose_unit(limit, compiled);
	if (limit->warm_up_ns)
		plan_warm_up(limit, compiled);
	if (limit->queue_ns) {
		compiled->queue_lead = compiled->depth - compiled->unit_cost;
		compiled->depth = compiled->queue_lead + limit->queue_ns * compiled->units_per_ns;
	}
	// A share of a burst may be less than a tick's refill.
	if (limit->queue_ns || limit->scope == SCOPE_FLEET ||
	    needs_precise_clock(compiled, tick_ns))
		compiled->features |= FEATURE_PRECISE_CLOCK;
	else if (limit->warm_up_ns)
		compiled->features |= FEATURE_COARSE_CLOCK;
	compiled->features |= (limit->warm_up_ns ? FEATURE_WARM_UP : 0) |
			      (limit->queue_ns ? FEATURE_QUEUE : 0) |
			      (limit->scope == SCOPE_FLEET ? FEATURE_LEASE : 0);
}

static uint64_t window_max_debt(const struct limit *limit, const struct limit_plan *compiled)
{
	uint64_t most_periods = 4 + largest_packet(limit) / compiled->depth;

	return (most_periods * limit->rate.period_ns + CLOCK_SLACK_NS) * compiled->units_per_ns;
}

// A fixed window's word holds its count in the units of time after its end, so there must be many
// more of those in a window than it can count.
static void plan_window(const struct limit *limit, uint64_t tick_ns, struct limit_plan *compiled)
{
	bool slides = limit->algorithm == ALGORITHM_SLIDING_WINDOW;
	uint64_t window_ns =
		(uint64_t)divide_up(limit->rate.period_ns, slides ? WINDOW_CELLS - 1 : 1);

	compiled->unit_cost = 1;
	compiled->depth = limit->rate.amount.millionths / MILLIONTHS;
	compiled->units_per_ns =
		slides ? 1
		       : (uint64_t)divide_up(MIN_UNITS_PER_COUNT *
						     ((uint128)compiled->depth + MAX_PACKET_BYTES),
					     window_ns);
	compiled->window = window_ns * compiled->units_per_ns;
	compiled->max_debt = window_max_debt(limit, compiled);
	compiled->features |= slides ? FEATURE_SLIDING_WINDOW : FEATURE_FIXED_WINDOW;
	if (limit->rate.period_ns < MIN_TICKS_PER_WINDOW * tick_ns)
		compiled->features |= FEATURE_PRECISE_CLOCK;
}

void plan_bucket(const struct limit *limit, uint64_t tick_ns, struct limit_plan *compiled)
{
	enum unit unit = limit->rate.amount.unit;

	compiled->algorithm = (uint8_t)limit->algorithm;
	compiled->counts_bytes = unit == UNIT_BYTES;
	if (unit == UNIT_CONNECTIONS)
		compiled->exempt_traits |= TRAIT_NO_NEW_CONNECTION;
	if (unit != UNIT_BYTES)
		compiled->exempt_traits |= TRAIT_FOLLOWS_FIRST;
	plan_key(limit, compiled);
	if (!limit->rate.amount.millionths) {
		compiled->features |= FEATURE_ADMITS_NOTHING;
		return;
	}
	if (limit->algorithm == ALGORITHM_CONCURRENT) {
		compiled->features |= FEATURE_CONN_COUNT;
		compiled->unit_cost = 1;
		compiled->depth = limit->rate.amount.millionths / MILLIONTHS;
		return;
	}
	if (!compiled->key_parts && limit->algorithm != ALGORITHM_SLIDING_WINDOW)
		compiled->features |= FEATURE_SHARED;
	if (limit->algorithm == ALGORITHM_TOKEN_BUCKET)
		plan_token_bucket(limit, tick_ns, compiled);
	else
		plan_window(limit, tick_ns, compiled);
	compiled->units_per_clock_step =
		compiled->units_per_ns *
		(compiled->features & (FEATURE_PRECISE_CLOCK | FEATURE_COARSE_CLOCK) ? 1 : tick_ns);
}

// A limit on a clock of nanoseconds would have to count millions of units in each to be taken for
// one on the clock of ticks.
static void recall_clock(uint64_t tick_ns, struct limit_plan *previous)
{
	bool counts_ticks = previous->units_per_clock_step % tick_ns == 0 &&
			    !(previous->features & (FEATURE_WARM_UP | FEATURE_LEASE));

	previous->units_per_ns = previous->units_per_clock_step / (counts_ticks ? tick_ns : 1);
	if (counts_ticks)
		previous->features &= (uint16_t)~FEATURE_PRECISE_CLOCK;
	else if (!(previous->features & FEATURE_COARSE_CLOCK))
		previous->features |= FEATURE_PRECISE_CLOCK;
}

void plan_previous_bucket(const struct limit *limit, uint64_t tick_ns, struct limit_plan *previous)
{
	struct limit was = *limit;

	recall_clock(tick_ns, previous);
	if (previous->window) {
		was.rate.period_ns =
			previous->window / previous->units_per_ns *
			(limit->algorithm == ALGORITHM_SLIDING_WINDOW ? WINDOW_CELLS - 1 : 1);
		previous->max_debt = window_max_debt(&was, previous);
		return;
	}
	// The depth holds the queue and the burst, or with a queue all of the burst but one.
	was.burst.millionths = MILLIONTHS;
	was.queue_ns = 0;
	was.warm_up_ns = previous->warm_up.period / previous->units_per_ns;
	previous->max_debt = previous->depth +
			     (uint64_t)max_debt(&was, previous->unit_cost, previous->units_per_ns);
	if (was.warm_up_ns)
		plan_warm_up(&was, previous);
}

uint32_t plan_least_sets(uint32_t table_sets)
{
	return MIN(MAX(MIN_LIMIT_SETS, table_sets / MIN_TABLE_SHARE_DIVISOR), table_sets);
}

// A key is indebted only while it is admitted at the limit's rate, so the keys that a limit must
// remember number the admitted packets a second over that rate. A fast limit therefore keeps to a
// part of the table, which is small enough to stay in a processor's own cache under a flood.
static uint32_t count_sets(uint32_t table_sets, const struct limit_plan *compiled)
{
	uint128 sets = table_sets * packet_cost(compiled) / MAX(compiled->units_per_ns, 1) /
		       WHOLE_TABLE_PACKET_NS;

	// A window remembers a key for its whole period, however little the key sends.
	if (compiled->algorithm == ALGORITHM_FIXED_WINDOW)
		sets = table_sets;
	return (uint32_t)MIN(MAX(sets, plan_least_sets(table_sets)), table_sets);
}

static uint32_t count_starts(uint32_t table_sets, const struct limit_plan *compiled)
{
	return compiled->algorithm == ALGORITHM_SLIDING_WINDOW
		       ? 1
		       : table_sets - count_sets(table_sets, compiled) + 1;
}

void plan_bucket_place(uint32_t table_sets, struct limit_plan *compiled)
{
	compiled->set_count = count_sets(table_sets, compiled);
	compiled->first_set =
		(uint32_t)(compiled->salt[FAMILY_V4] % count_starts(table_sets, compiled));
}

uint64_t plan_bucket_salt(uint32_t table_sets, const struct limit_plan *compiled, uint64_t salt,
			  uint32_t first_set)
{
	uint32_t starts = count_starts(table_sets, compiled);

	return salt / 2 - salt / 2 % starts + (first_set < starts ? first_set : 0);
}

// A carried debt is rounded down, so that a bucket never loses its last whole packet.
static struct ratio ratio_of(uint64_t times, uint64_t per)
{
	if (!times || !per)
		return (struct ratio){ 1, 1 };

	uint64_t common = (uint64_t)greatest_common_divisor(times, per);
	struct ratio ratio = { times / common, per / common };

	while ((uint128)ratio.times * ratio.per > UINT64_MAX)
		ratio = (struct ratio){ ratio.times / 2, (ratio.per + 1) / 2 };
	return ratio;
}

void plan_carry(struct plan *plan, const struct limit_plan *previous,
		const struct limit_plan *limit)
{
	*vector_append(&plan->carries) = (struct carry){
		.previous = *previous,
		.limit = *limit,
		.depth = ratio_of(limit->depth, previous->depth),
		.cost = ratio_of(limit->unit_cost, previous->unit_cost),
		.window = ratio_of(limit->window, previous->window),
		.warm_up_period = ratio_of(limit->warm_up.period, previous->warm_up.period),
		.warm_up_step = ratio_of(limit->warm_up.step, previous->warm_up.step),
	};
}
