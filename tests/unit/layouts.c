// The values that one generation takes from another keep their layouts, or say that they have not.
#include <bpf/btf.h>
#include <inttypes.h>

#include "../support/expect.h"
#include "datapath/load/program.h"
#include "datapath/load/skeleton.h"

#define ADVICE \
	"Unless all that an earlier weir wrote there means the same, raise LAYOUT_VERSION, give " \
	"the " \
	"table that layout in user/datapath/maps/map_table.h, and write a migration"

static const struct held {
	const char *table;
	uint32_t layout;
	uint64_t digest;
} held[] = {
	{ "buckets", 3, 0xc523762c33593e8f },
	{ "shared_buckets", 3, 0xb553cf8d7cde516e },
	{ "windows", 3, 0x218b4385365eb9e3 },
	{ "warmths", 3, 0xbd90f444943ab7ee },
	{ "flows", 3, 0xbd90f444943ab7ee },
	{ "callers", 4, 0x283f7555ac5f9dae },
	{ "local_ports", 4, 0x9290416147d65979 },
	{ "bans", 3, 0xbd90f444943ab7ee },
	{ "offenders", 3, 0xbd90f444943ab7ee },
	{ "set_summaries", 8, 0xc20a9267c9fa884e },
	{ "handshakes", 3, 0xbd90f444943ab7ee },
	{ "struck", 4, 0x492ab8f5fa4c9d04 },
	{ "grants", 4, 0xbd90f444943ab7ee },
	{ "strains", 4, 0xbd90f444943ab7ee },
	{ "challenged_syns", 4, 0xbd90f444943ab7ee },
	{ "open_flows", 4, 0xd1e6d2622023aaf2 },
	{ "connection_tags", 3, 0xe8032f5956e16100 },
	{ "connections", 3, 0x3c720e4c1bb1c480 },
	{ "forwarded_ends", 7, 0x4ae99f2333c98e55 },
	{ "conn_counts", 3, 0x9e787e575fd6bb96 },
	{ "grown_connections", 4, 0x5dad92638e8419e6 },
	{ "grown_counts", 4, 0x9e787e575fd6bb96 },
	{ "growth", 4, 0x5572567f6b8d401c },
	{ "diversions", 3, 0xbd90f444943ab7ee },
	{ "queued_syns", 3, 0xbd90f444943ab7ee },
	{ "tickets", 3, 0xdfbfb1c09391eb5f },
	{ "calls", 3, 0x55ca684981e947a2 },
	{ "return_paths", 6, 0x3224940416e2f3f6 },
	{ "busy_sets", 3, 0x1d30be02d9ff2c42 },
	{ "call_events", 3, 0 },
	{ "breakers", 3, 0x61fb633b5e43ed23 },
	{ "peer_breakers", 3, 0xbd90f444943ab7ee },
	{ "new_work", 3, 0xde52e7455259ddc2 },
	{ "trust", 3, 0xd5639f44e369cd81 },
	{ "retries", 3, 0x95af33f46489443d },
	{ "dry_trust", 4, 0xd5639f44e369cd81 },
	{ "dry_retries", 4, 0x95af33f46489443d },
	{ "demands", 4, 0xd3199e54a090c240 },
	{ "manual", 5, 0x08807e81ed468000 },
	{ "manual_tables", 5, 0 },
	{ "key_contests", 4, 0x35fb3fe5db694189 },
	{ "delay_tap", 3, 0x5bfd8614edd90d16 },
	{ "agent", 3, 0x9fb6f18c765e9b65 },
	{ "journal", 3, 0x54c05f53d980de9d },
	{ "budgets", 4, 0x8824f0ecc9966e31 },
	{ "flood_samples", 3, 0x478414207c272266 },
	{ "sources", 3, 0xae04d039eefd49ba },
	// Members were moved within layout 7, to places where an earlier weir left 0. A stream of
	// that one has no time of last activity, and its service's older connections get their time
	// again.
	{ "streams", 6, 0x02858aa6ec1a122f },
	{ "copies", 7, 0x5a9cb24e8a5f6565 },
	{ "cgroups", 7, 0x5bfd8614edd90d16 },
	{ "cgroup_flows", 7, 0xbd90f444943ab7ee },
	{ "hot_keys", 6, 0x125e2e6953edee60 },
	{ "heads", 6, 0xa33d79be44857068 },
	{ "answered_names", 6, 0x009b89d4a418545d },
	{ "asked_names", 6, 0x63e4b2e9b680c194 },
	{ "favour_demands", 6, 0x24ca94610d9d5943 },
	{ "tree_nodes", 3, 0x2df2b87983a6083b },
	{ "tree_slots", 3, 0x5bfd8614edd90d16 },
};

// Of where each number lies and how wide it is, in bits. Names, the order of declaration and the
// nesting of structures are no part of it.
// NOLINTNEXTLINE(misc-no-recursion): types nest
static uint64_t digest_at(const struct btf *btf, uint32_t id, uint64_t offset, uint64_t bits)
{
	const struct btf_type *type = btf__type_by_id(btf, (uint32_t)btf__resolve_type(btf, id));
	uint64_t facts[] = { offset, bits ? bits : 8 * (uint64_t)btf__resolve_size(btf, id), 0 };
	uint64_t sum = 0;

	if (btf_is_array(type))
		facts[2] = btf_array(type)->nelems + digest_at(btf, btf_array(type)->type, 0, 0);
	if (!btf_is_composite(type))
		return hash_mix(hash_mix(hash_mix(facts[0] + 1) + facts[1]) + facts[2]);
	for (uint32_t i = 0; i < btf_vlen(type); i++)
		sum += digest_at(btf, btf_members(type)[i].type,
				 offset + btf_member_bit_offset(type, i),
				 btf_member_bitfield_size(type, i));
	return sum;
}

// A ring's values have no type.
static uint64_t digest_of(const struct btf *btf, uint32_t id)
{
	return id ? digest_at(btf, id, 0, 0) + (uint64_t)btf__resolve_size(btf, id) : 0;
}

// See PLAN_TABLE in bpf/core/arrays.h.
static uint32_t row_type_of(const struct btf *btf, const struct bpf_map *map)
{
	if (!map_is_plan_table(map))
		return bpf_map__btf_value_type_id(map);

	int variable = btf__find_by_name_kind(btf, bpf_map__name(map), BTF_KIND_VAR);
	const struct btf_type *type =
		btf__type_by_id(btf, btf__type_by_id(btf, (uint32_t)variable)->type);
	const struct btf_member *member = btf_members(type);

	while (strcmp(btf__name_by_offset(btf, member->name_off), "max_entries") != 0)
		member++;
	return btf_array(btf__type_by_id(btf, btf__type_by_id(btf, member->type)->type))->type;
}

static const struct held *held_for(const struct map_spec *table)
{
	for_each_case(row, held)
		if (strcmp(row->table, table->name) == 0 && row->layout == table->layout)
			return row;
	return NULL;
}

Test(layouts, of_carried_values_are_those_that_their_versions_had)
{
	size_t carried = 0;
	struct weir_bpf *skeleton = weir_bpf__open();

	cr_assert(skeleton);
	for (enum weir_map id = 0; id < WEIR_MAP_COUNT; id++) {
		const struct map_spec *table = &map_specs[id];
		const struct bpf_map *map = map_in(skeleton, id);
		const struct held *row = held_for(table);

		cr_expect(table->layout || table->scope != MAP_IS_SHARED, "%s", table->name);
		if (!table->layout)
			continue;
		carried++;

		const struct btf *btf = bpf_object__btf(skeleton->obj);
		uint64_t digest = digest_of(btf, row_type_of(btf, map));

		expect_between(table->layout, OLDEST_LAYOUT, LAYOUT_VERSION, "%s", table->name);
		cr_expect(row && row->digest == digest,
			  "%s. Hold it here as { \"%s\", %u, 0x%016" PRIx64 " },",
			  row ? "A value has changed. " ADVICE : "A table or its layout is new",
			  table->name, table->layout, digest);
	}
	expect_number(carried, ARRAY_LENGTH(held));
	weir_bpf__destroy(skeleton);
}

Test(layouts, of_values_that_no_table_declares_keep_their_sizes)
{
	expect_number(sizeof(struct manual_set), 4096, "manual_bans");
	expect_number(sizeof(struct call_event), 56, "the ring of calls");
	expect_number(sizeof(struct list_summary), 56, "list_summary");
	expect_number(sizeof(struct list_entry), 19, "file_entries");
}

struct pair {
	const char *name;
	uint32_t bytes;
	struct {
		uint32_t bytes, offset, bits, elements;
	} member[2];
};

static uint64_t digest_of_pair(const struct pair *pair)
{
	struct btf *btf = btf__new_empty();
	int types[ARRAY_LENGTH(pair->member)];

	for (size_t i = 0; i < ARRAY_LENGTH(types); i++) {
		types[i] = btf__add_int(btf, pair->name, pair->member[i].bytes, 0);
		if (pair->member[i].elements)
			types[i] =
				btf__add_array(btf, types[i], types[i], pair->member[i].elements);
	}

	int id = btf__add_struct(btf, pair->name, pair->bytes);

	for (size_t i = 0; i < ARRAY_LENGTH(types); i++)
		cr_assert(!btf__add_field(btf, pair->name, types[i], pair->member[i].offset,
					  pair->member[i].bits));

	uint64_t digest = digest_of(btf, (uint32_t)id);

	btf__free(btf);
	return digest;
}

Test(layouts, digest_follows_places_and_widths_but_not_names)
{
	const struct pair pairs[] = {
		{ "first", 8, { { 4, 0, 0, 0 }, { 2, 32, 0, 0 } } },
		{ "moved", 8, { { 4, 0, 0, 0 }, { 2, 48, 0, 0 } } },
		{ "widened", 8, { { 4, 0, 0, 0 }, { 4, 32, 0, 0 } } },
		{ "swapped", 8, { { 2, 0, 0, 0 }, { 4, 32, 0, 0 } } },
		{ "padded", 16, { { 4, 0, 0, 0 }, { 2, 32, 0, 0 } } },
		{ "nine_bits", 8, { { 4, 0, 0, 0 }, { 2, 32, 9, 0 } } },
		{ "ten_bits", 8, { { 4, 0, 0, 0 }, { 2, 32, 10, 0 } } },
		{ "two_shorts", 8, { { 4, 0, 0, 0 }, { 2, 32, 0, 2 } } },
		{ "four_bytes", 8, { { 4, 0, 0, 0 }, { 1, 32, 0, 4 } } },
	};

	for_each_case(pair, pairs) {
		struct pair renamed = *pair;

		renamed.name = "renamed";
		for_each_case(other, pairs)
			expect_number(digest_of_pair(&renamed) == digest_of_pair(other),
				      pair == other, "%s and %s", pair->name, other->name);
	}
}

Test(layouts, a_table_is_used_only_in_the_form_and_version_that_it_has_here)
{
	const struct map_form wanted = { 2, 1024, 4, 64 };
	const struct {
		uint32_t table_layout, running_layout;
		const struct map_form *pinned;
		const char *complaint;
	} cases[] = {
		{ 3, 3, &wanted, NULL },
		{ 3, 4, &wanted, NULL },
		{ 4, 4, &wanted, NULL },
		{ 4, 3, NULL, NULL },
		{ 4, 4, NULL, "is lost" },
		{ 3, 4, NULL, "is lost" },
		{ 4, 3, &wanted, "is of layout 3, and its values changed in layout 4" },
		{ 3, 3, &(struct map_form){ 6, 1024, 4, 64 }, "has type 6," },
		{ 3, 3, &(struct map_form){ 2, 0, 4, 64 }, "flags 0," },
		{ 3, 3, &(struct map_form){ 2, 1024, 8, 64 }, "keys of 8 bytes" },
		{ 3, 3, &(struct map_form){ 2, 1024, 4, 72 }, "values of 72, but" },
	};

	for_each_case(item, cases) {
		struct error error = { 0 };
		int result =
			layout_check_table(&(struct carried_table){ "calls", item->table_layout },
					   &wanted, item->pinned, item->running_layout, &error);

		expect_number(result, item->complaint ? -1 : 0, "case %td", item - cases);
		if (!item->complaint)
			continue;
		expect_text_has(error.text, item->complaint);
		expect_text_has(error.text, "calls table");
		expect_text_has(error.text, "weir down");
	}
}
