#include "plan/counters.h"

#include <string.h>

const char *const counter_kind_names[KIND_COUNT] = {
	[KIND_PASSED] = "passed",
	[KIND_REFUSED] = "refused",
	[KIND_WOULD_REFUSE] = "would_refuse",
	[KIND_EVICTED] = "evicted",
	[KIND_EVENT] = "event",
	[KIND_TIER_PASSED] = "tier_passed",
	[KIND_TIER_REFUSED] = "tier_refused",
};

const char *const tier_names[TIER_COUNT] = {
	[TIER_SUSPECT] = "suspects",   [TIER_SUSPECT_RETRY] = "retrying suspects",
	[TIER_STRANGER] = "strangers", [TIER_RETRY] = "retrying strangers",
	[TIER_KNOWN] = "known",
};

// It is pinned as it is, with the numbers of enum counter_kind.
struct row {
	uint64_t packets;
	uint64_t bytes;
	uint32_t owner;
	uint32_t reason;
	uint32_t limit;
	uint8_t kind;
	bool is_of_budget;
	bool is_by_hand;
	bool is_of_requests;
};

uint32_t counter_labels_append(struct packer *labels, const struct counter_label *label)
{
	struct row *row = packer_add_row(labels, sizeof(*row));

	row->packets = label->packets;
	row->bytes = label->bytes;
	row->owner = packer_add_text(labels, label->budget ? label->budget : label->service);
	row->reason = packer_add_text(labels, label->reason);
	row->limit = packer_add_text(labels, label->limit);
	row->kind = (uint8_t)label->kind;
	row->is_of_budget = label->budget;
	row->is_by_hand = label->is_by_hand;
	row->is_of_requests = label->is_of_requests;
	return (uint32_t)(row - (struct row *)labels->rows.items);
}

size_t counter_labels_count(const struct packed *labels)
{
	return packed_open(labels, sizeof(struct row)).count;
}

struct counter_label counter_label_at(const struct packed *labels, size_t index)
{
	struct packed_view table = packed_open(labels, sizeof(struct row));

	if (index >= table.count)
		return (struct counter_label){ .kind = KIND_COUNT };

	const struct row *row = (const struct row *)table.rows + index;
	const char *owner = packed_text(&table, row->owner);

	return (struct counter_label){
		.kind = row->kind,
		.service = row->is_of_budget ? NULL : owner,
		.budget = row->is_of_budget ? owner : NULL,
		.reason = packed_text(&table, row->reason),
		.limit = packed_text(&table, row->limit),
		.is_by_hand = row->is_by_hand,
		.is_of_requests = row->is_of_requests,
		.packets = row->packets,
		.bytes = row->bytes,
	};
}

static void add_to_row(struct packed_view table, size_t index, uint64_t packets, uint64_t bytes)
{
	struct row *rows = table.rows;

	if (index < table.count) {
		rows[index].packets += packets;
		rows[index].bytes += bytes;
	}
}

void counter_labels_add(struct packed *labels, size_t index, uint64_t packets, uint64_t bytes)
{
	add_to_row(packed_open(labels, sizeof(struct row)), index, packets, bytes);
}

uint64_t counter_label_key(struct counter_label label)
{
	const char *names[] = { label.service, label.budget, label.reason, label.limit };
	uint64_t key = label.kind + KIND_COUNT * (label.is_by_hand + 2ULL * label.is_of_requests);

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		key = hash_text(key, names[i]);
	return key;
}

struct hash_index counter_labels_index(const struct packed *labels)
{
	struct hash_index index = { 0 };

	hash_index_reserve(&index, counter_labels_count(labels));
	for (uint32_t i = 0; i < counter_labels_count(labels); i++)
		hash_index_set(&index, counter_label_key(counter_label_at(labels, i)), i);
	return index;
}

static bool has_service(const struct hash_index *index, const char *name, bool is_of_requests)
{
	struct counter_label passed = { KIND_PASSED, .service = name,
					.is_of_requests = is_of_requests };

	return name && hash_index_get(index, counter_label_key(passed), &(uint32_t){ 0 });
}

// What remains of a label whose limit, route or service is gone, so that totals never fall.
static struct counter_label remainder_of(struct counter_label label, const struct hash_index *index,
					 struct arena *arena)
{
	char *owner = arena_copy_text(arena, label.service);

	if (owner && !has_service(index, owner, label.is_of_requests))
		owner[strcspn(owner, ".")] = '\0';

	bool has_owner = has_service(index, owner, label.is_of_requests);

	// A ban or a switch that is over is still the reason for what it refused.
	return (struct counter_label){ label.kind, .service = has_owner ? owner : NULL,
				       .reason = has_owner && !label.limit ? label.reason : NULL,
				       .is_by_hand = label.is_by_hand,
				       .is_of_requests = label.is_of_requests };
}

struct packed *counter_labels_carry(const struct packed *from, const struct packed *to)
{
	CLEANUP(hash_index_free) struct hash_index index = counter_labels_index(to);
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct packer carried = { 0 };

	packer_resume(&carried, to);
	for (size_t i = 0; i < counter_labels_count(from); i++) {
		struct counter_label label = counter_label_at(from, i);
		uint32_t heir = 0;

		if (!label.packets)
			continue;
		if (!hash_index_get(&index, counter_label_key(label), &heir)) {
			struct counter_label remainder = remainder_of(label, &index, &arena);
			uint64_t key = counter_label_key(remainder);

			if (!hash_index_get(&index, key, &heir))
				heir = counter_labels_append(&carried, &remainder);
			hash_index_set(&index, key, heir);
		}
		add_to_row(packer_view(&carried, sizeof(struct row)), heir, label.packets,
			   label.bytes);
	}
	return packer_finish(&carried);
}
