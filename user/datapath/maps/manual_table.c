#include "datapath/maps/manual_table.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/load/retune.h"
#include "datapath/store/store.h"

#define DRAFT_PIN MANUAL_TABLE_PIN "_next"
#define PUBLISH(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

// New sets have at least so many slots for each entry, and are replaced at the last.
enum { FRESH_SLOTS_PER_ENTRY = 3, FULL_SLOTS_PER_ENTRY = 2, SPARSE_SLOTS_PER_ENTRY = 16 };
enum { V4_NETWORK_LENGTH = 23, V6_NETWORK_LENGTH = 48, V6_RUN_LENGTH = 32 };

_Static_assert((MANUAL_SET_SLOTS << (MANUAL_ORDER_COUNT - 1)) / FULL_SLOTS_PER_ENTRY >
		       MAX_MANUAL_BANS,
	       "a table that takes no more bans still has room for lifts");

int manual_index_open(struct state state, bool writable, struct mapping *mapping,
		      struct error *error)
{
	if (state_map(state, MAP_MANUAL, writable, mapping, error))
		return -1;
	return mapping->bytes == sizeof(struct manual_index) ? 0 : fail(error, DAMAGED_STATE);
}

size_t manual_table_slot_count(const struct manual_table *table)
{
	return table->sets.bytes / sizeof(struct manual_slot);
}

static struct manual_slot *slots_of(const struct manual_table *table)
{
	return table->sets.data;
}

static uint64_t order_of(const struct manual_table *table)
{
	return (uint64_t)__builtin_ctzll(manual_table_slot_count(table) / MANUAL_SET_SLOTS);
}

int manual_table_open(struct manual_table *table, struct state state, bool writable,
		      struct error *error)
{
	*table = (struct manual_table){ .state = state, .is_published = true };
	if (manual_index_open(state, writable, &table->index_mapping, error))
		return -1;
	table->index = table->index_mapping.data;
	table->used_slots = table->index->books.used_slots;
	if (!state.dir || !pin_exists(state.dir, MANUAL_TABLE_PIN))
		return 0;

	AUTO_CLOSE int map = pin_open(state.dir, MANUAL_TABLE_PIN, error);

	if (map < 0 || mapping_open(&table->sets, map, writable, error))
		return -1;
	table->map = take_fd(&map);
	if (!writable || map_id(table->map) == table->index->books.table_id)
		return 0;
	// A writer was killed while it published these.
	table->is_published = false;
	table->used_slots = 0;
	for (size_t slot = 0; slot < manual_table_slot_count(table); slot++)
		table->used_slots += slots_of(table)[slot].head != 0;
	return manual_table_publish(table, error);
}

void manual_table_open_private(struct manual_table *table)
{
	*table = (struct manual_table){ .index = allocate_zeroed(1, sizeof(*table->index)),
					.is_private = true };
}

static void close_sets(struct manual_table *table)
{
	if (table->sets.data)
		close_pointed_to(&table->map);
	mapping_close(&table->sets);
}

void manual_table_close(struct manual_table *table)
{
	close_sets(table);
	mapping_close(&table->index_mapping);
	if (table->is_private)
		free(table->index);
	*table = (struct manual_table){ 0 };
}

static struct manual_slot entry_of(const struct op *op)
{
	uint128 first = prefix_first(&op->prefix);

	return (struct manual_slot){
		.head = manual_key(op->prefix.family, op->prefix.length) |
			(op->kind == OP_LIFT ? MANUAL_LIFT : 0) |
			(uint64_t)op->origin << MANUAL_ORIGIN_SHIFT |
			op->stamp << MANUAL_STAMP_SHIFT,
		.high = (uint64_t)(first >> 64),
		.low = (uint64_t)first,
		.ends_ns = op->ends_ns,
	};
}

static enum family family_of(const struct manual_slot *entry)
{
	return entry->head & MANUAL_V6 ? FAMILY_V6 : FAMILY_V4;
}

static enum op_kind kind_of(const struct manual_slot *entry)
{
	return entry->head & MANUAL_LIFT ? OP_LIFT : OP_BAN;
}

static bool is_in_force(const struct manual_slot *slot, uint64_t now_ns)
{
	return __atomic_load_n(&slot->head, __ATOMIC_ACQUIRE) && slot->ends_ns > now_ns;
}

// Returns the entry's slot, or the free one that it would take; null if there is neither.
static struct manual_slot *slot_for(const struct manual_table *table,
				    const struct manual_slot *entry)
{
	if (!table->sets.data)
		return NULL;

	uint64_t hash = manual_hash(table->index->salt, entry->head & MANUAL_KEY_MASK, entry->high,
				    entry->low);
	struct manual_set *set =
		(struct manual_set *)table->sets.data + manual_set_of(hash, order_of(table));

	for (size_t i = 0; i < MANUAL_SET_SLOTS; i++) {
		struct manual_slot *slot =
			&set->slot[(manual_first_slot(hash) + i) % MANUAL_SET_SLOTS];

		if (!slot->head ||
		    (!((slot->head ^ entry->head) & (MANUAL_KEY_MASK | MANUAL_LIFT)) &&
		     slot->high == entry->high && slot->low == entry->low))
			return slot;
	}
	return NULL;
}

bool manual_table_read(const struct manual_table *table, size_t slot, uint64_t now_ns,
		       struct op *op)
{
	const struct manual_slot *entry = &slots_of(table)[slot];

	if (!is_in_force(entry, now_ns))
		return false;
	*op = (struct op){
		.kind = kind_of(entry),
		.origin = (enum op_origin)((uint16_t)entry->head >> MANUAL_ORIGIN_SHIFT),
		.prefix = prefix_of_halves(family_of(entry), entry->high, entry->low),
		.stamp = entry->head >> MANUAL_STAMP_SHIFT,
		.made_ns = now_ns,
		.ends_ns = entry->ends_ns,
	};
	op->prefix.length = (uint8_t)entry->head;
	return true;
}

bool manual_table_find(const struct manual_table *table, enum op_kind kind,
		       const struct prefix *prefix, uint64_t now_ns, struct op *op, size_t *slot)
{
	struct manual_slot entry = entry_of(&(struct op){ kind, .prefix = *prefix });
	const struct manual_slot *found = slot_for(table, &entry);

	if (found && slot)
		*slot = (size_t)(found - slots_of(table));
	return found && manual_table_read(table, (size_t)(found - slots_of(table)), now_ns, op);
}

size_t manual_table_count(const struct manual_table *table, enum op_kind kind, uint64_t now_ns)
{
	size_t count = 0;

	for (size_t slot = 0; slot < manual_table_slot_count(table); slot++)
		count += (int)is_in_force(&slots_of(table)[slot], now_ns) &
			 (kind_of(&slots_of(table)[slot]) == kind);
	return count;
}

void manual_table_list_covering(const struct manual_table *table, const struct prefix *prefix,
				uint64_t now_ns, struct ops *bans)
{
	const uint8_t *shorter = table->index->shorter[prefix->family];
	struct prefix around = *prefix;
	uint64_t lift_stamp = 0;
	struct op op;

	for (unsigned next = shorter[prefix->length + 1]; next; next = shorter[next - 1]) {
		prefix_shorten(&around, next - 1);
		if (manual_table_find(table, OP_BAN, &around, now_ns, &op, NULL) &&
		    op.stamp >= lift_stamp)
			ops_add(bans, &op);
		if (manual_table_find(table, OP_LIFT, &around, now_ns, &op, NULL))
			lift_stamp = MAX(lift_stamp, op.stamp);
	}
}

void manual_table_list_lifted_out_of(const struct manual_table *table, const struct op *lift,
				     uint64_t now_ns, struct ops *bans)
{
	const uint8_t *shorter = table->index->shorter[lift->prefix.family];
	struct prefix around = lift->prefix;
	struct op ban;

	for (unsigned next = shorter[around.length]; next; next = shorter[next - 1]) {
		prefix_shorten(&around, next - 1);
		if (manual_table_find(table, OP_BAN, &around, now_ns, &ban, NULL) &&
		    ban.stamp < lift->stamp)
			ops_add(bans, &ban);
	}
}

static void mark_run(__u64 *filter, uint64_t first_bit, uint64_t bits)
{
	for (uint64_t i = first_bit, end = first_bit + bits; i < end;) {
		uint64_t count = MIN(64 - i % 64, end - i);

		filter[i / 64 % MANUAL_FILTER_WORDS] |= ~0ULL >> (64 - count) << i % 64;
		i += count;
	}
}

static void mark_networks(__u64 *filter, enum family family, uint64_t high, unsigned length)
{
	unsigned network_length = family == FAMILY_V4 ? V4_NETWORK_LENGTH : V6_NETWORK_LENGTH;
	unsigned run_length = family == FAMILY_V4 ? length : MAX(length, V6_RUN_LENGTH);
	uint64_t bits = 1ULL << (network_length - MIN(run_length, network_length));
	uint64_t runs = 1ULL << (run_length - length);

	if (runs >= MANUAL_FILTER_BITS / bits) {
		memset(filter, 0xff, MANUAL_FILTER_BITS / 8);
		return;
	}
	for (uint64_t i = 0; i < runs; i++)
		mark_run(filter, manual_network_bit(family, high + (i << (64 - V6_RUN_LENGTH))),
			 bits);
}

// Has the programs search for the entry. A lift matters only where a ban has set the filter's bits.
static void mark(struct manual_index *index, const struct manual_slot *entry)
{
	enum family family = family_of(entry);
	unsigned length = (uint8_t)entry->head;
	uint64_t hash = manual_host_hash(entry->high);
	uint8_t *shorter = index->shorter[family];

	for (unsigned i = length + 1; i <= MANUAL_PAST_LONGEST && shorter[i] <= length; i++)
		PUBLISH(shorter[i], (uint8_t)(length + 1));
	if (kind_of(entry) == OP_LIFT)
		return;
	if (length >= manual_host_length(family))
		index->filter[manual_host_word(hash)] |= manual_host_bits(hash);
	else
		mark_networks(index->filter, family, entry->high, length);
}

// A packet may see any mix of the old marks and the new, and each covers all that is in force.
static void mark_afresh(struct manual_table *table, uint64_t now_ns)
{
	AUTO_FREE struct manual_index *fresh = allocate_zeroed(1, sizeof(*fresh));

	for (size_t slot = 0; slot < manual_table_slot_count(table); slot++)
		if (is_in_force(&slots_of(table)[slot], now_ns))
			mark(fresh, &slots_of(table)[slot]);
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		for (size_t i = 0; i <= MANUAL_PAST_LONGEST; i++)
			PUBLISH(table->index->shorter[family][i], fresh->shorter[family][i]);
	for (size_t i = 0; i < MANUAL_FILTER_WORDS; i++)
		if (table->index->filter[i] != fresh->filter[i])
			PUBLISH(table->index->filter[i], fresh->filter[i]);
}

static size_t count_entries(const struct manual_table *table, uint64_t now_ns)
{
	return manual_table_count(table, OP_BAN, now_ns) +
	       manual_table_count(table, OP_LIFT, now_ns);
}

// Moves what is in force to new sets of a size to suit it.
static int rebuild(struct manual_table *table, uint64_t now_ns, struct error *error)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);
	struct manual_table fresh = { .index = table->index };
	size_t entries = count_entries(table, now_ns);
	uint32_t sets = 1U << MANUAL_LEAST_ORDER;

	while ((size_t)sets * MANUAL_SET_SLOTS < entries * FRESH_SLOTS_PER_ENTRY &&
	       sets < 1U << (MANUAL_ORDER_COUNT - 1))
		sets *= 2;
	if (entries >= (size_t)sets * MANUAL_SET_SLOTS / FULL_SLOTS_PER_ENTRY)
		return fail(error, "the table of bans is full; lift a prefix that holds many");

	AUTO_CLOSE int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, MANUAL_TABLE_PIN, sizeof(uint32_t),
					    sizeof(struct manual_set), sets, &options);

	if (map < 0)
		return fail(error, "cannot make room for more bans: %s", strerror(errno));
	if (mapping_open(&fresh.sets, map, true, error))
		return -1;
	for (size_t i = 0; i < manual_table_slot_count(table); i++) {
		const struct manual_slot *entry = &slots_of(table)[i];
		struct manual_slot *slot =
			is_in_force(entry, now_ns) ? slot_for(&fresh, entry) : NULL;

		if (slot)
			*slot = *entry;
	}
	close_sets(table);
	table->sets = fresh.sets;
	table->map = take_fd(&map);
	table->used_slots = entries;
	table->is_published = false;
	mark_afresh(table, now_ns);
	return 0;
}

int manual_table_write(struct manual_table *table, const struct op *op, uint64_t now_ns,
		       struct error *error)
{
	struct manual_slot entry = entry_of(op), *slot = slot_for(table, &entry);
	bool is_new = !slot || !slot->head;

	table->index->books.last_stamp = MAX(table->index->books.last_stamp, op->stamp);
	if (is_new && op->ends_ns <= now_ns)
		return 0;
	if (is_new &&
	    (!slot || table->used_slots >= manual_table_slot_count(table) / FULL_SLOTS_PER_ENTRY)) {
		if (rebuild(table, now_ns, error))
			return -1;
		slot = slot_for(table, &entry);
	}
	if (!slot)
		return fail(error, DAMAGED_STATE);
	table->used_slots += is_new;
	if (table->is_published)
		table->index->books.used_slots = table->used_slots;
	if (op->ends_ns > now_ns)
		mark(table->index, &entry);
	slot->high = entry.high;
	slot->low = entry.low;
	PUBLISH(slot->ends_ns, entry.ends_ns);
	PUBLISH(slot->head, entry.head);
	return 0;
}

int manual_table_tidy(struct manual_table *table, uint64_t now_ns, struct error *error)
{
	size_t slots = manual_table_slot_count(table);

	if (slots > MANUAL_SET_SLOTS << MANUAL_LEAST_ORDER &&
	    slots > count_entries(table, now_ns) * SPARSE_SLOTS_PER_ENTRY)
		return rebuild(table, now_ns, error);
	mark_afresh(table, now_ns);
	return 0;
}

static int replace_pin(const struct manual_table *table, struct error *error)
{
	const char *dir = table->state.dir;
	AUTO_FREE char *draft = format_text("%s/" DRAFT_PIN, dir);
	AUTO_FREE char *pin = format_text("%s/" MANUAL_TABLE_PIN, dir);

	if (pin_remove(dir, DRAFT_PIN, error) || pin_create(dir, DRAFT_PIN, table->map, error))
		return -1;
	return rename(draft, pin) ? fail(error, "cannot rename %s: %s", draft, strerror(errno)) : 0;
}

// A packet that has read the previous order must still find its table.
static int remove_other_orders(int tables, uint32_t order, struct error *error)
{
	for (uint32_t other = 0, id; other < MANUAL_ORDER_COUNT; other++) {
		if (other == order || bpf_map_lookup_elem(tables, &other, &id))
			continue;
		if (await_packets_in_flight(error))
			return -1;
		bpf_map_delete_elem(tables, &other);
	}
	return 0;
}

int manual_table_publish(struct manual_table *table, struct error *error)
{
	if (table->is_published || table->is_private)
		return 0;

	AUTO_CLOSE int tables = state_open(table->state, MAP_MANUAL_TABLES, error);
	uint32_t order = (uint32_t)order_of(table);

	if (tables < 0 || (table->state.dir && replace_pin(table, error)))
		return -1;
	if (bpf_map_update_elem(tables, &order, &table->map, BPF_ANY))
		return fail(error, "cannot hand the programs their bans: %s", strerror(errno));
	PUBLISH(table->index->order, order);
	table->index->books.used_slots = table->used_slots;
	PUBLISH(table->index->books.table_id, map_id(table->map));
	table->is_published = true;
	return remove_other_orders(tables, order, error);
}
