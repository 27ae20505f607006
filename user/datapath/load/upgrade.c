#include "datapath/load/upgrade.h"

#include <string.h>
#include <sys/param.h>

enum { FROM_THE_TOP = -1, START_LIMIT, START_REFUSAL, START_COUNT };

// As layout 3 pins them. Its express lane is closed before any of these is written, and a closed
// lane changes no verdict.
static const struct part {
	const char *live;
	const char *record;
	int start; // the word of tuned_starts that has the record's first row
} parts[] = {
	{ "services", "tuned_services", FROM_THE_TOP },
	{ "limit_by_id", "tuned_by_id", FROM_THE_TOP },
	{ "limits", "tuned_limits", START_LIMIT },
	{ "refusals", "tuned_refusals", START_REFUSAL },
};

static bool is_as_recorded(const char *dir, const struct part *part, const size_t *starts)
{
	CLEANUP(mapping_close) struct mapping live = { 0 };
	CLEANUP(blob_close) struct blob record = { 0 };
	struct error ignored;
	AUTO_CLOSE int map = pin_open(dir, part->live, &ignored);

	if (map < 0 || mapping_open(&live, map, false, &ignored) ||
	    pin_open_blob(dir, part->record, &record, &ignored))
		return false;

	size_t offset =
		part->start == FROM_THE_TOP ? 0 : starts[part->start] * map_form(map).value_bytes;

	return offset <= live.bytes && record.bytes <= live.bytes - offset &&
	       memcmp((const char *)live.data + offset, record.data, record.bytes) == 0;
}

bool upgrade_is_half_retuned(const struct store *store, uint64_t layout)
{
	CLEANUP(blob_close) struct blob starts = { 0 };

	if (layout != 3 || !store_was_interrupted(store) ||
	    !pin_exists(store->current, "tuned_starts"))
		return false;
	if (pin_open_blob(store->current, "tuned_starts", &starts, &(struct error){ 0 }) ||
	    starts.bytes != START_COUNT * sizeof(size_t))
		return true;
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		if (!is_as_recorded(store->current, &parts[i], starts.data))
			return true;
	return false;
}

int upgrade_forget_summaries(const struct program *program, struct error *error)
{
	CLEANUP(mapping_close) struct mapping summaries = { 0 };

	if (mapping_open(&summaries, program_map(program, MAP_SET_SUMMARIES), true, error))
		return -1;
	for (size_t i = 0; i < summaries.bytes / sizeof(uint32_t); i++)
		__atomic_store_n((uint32_t *)summaries.data + i, 0, __ATOMIC_RELAXED);
	return 0;
}

// The form of layouts 3 and 4:
//
//   {"switches": {SERVICE: "off" or "on"}, "bans": {PREFIX: {"ends_ns": N}},
//    "fleet": {"ledger": {"orders": [["KIND SUBJECT", "STAMP ENDS_MS POSITION", ENDS_NS]]},
//              "deeds": [{"ban" or "unban" or "switch": SUBJECT, "done_ns": N, "brought": B}]}}
//
// The first two are what is in force. The "ledger" adds the fleet's stamps and lifts, and the
// "deeds" are the ops that are pending. Returns false for a ban that is not in force.
static bool complete_op(const json_t *overrides, const char *subject, struct op *op)
{
	if (op->kind == OP_SWITCH) {
		const char *name = json_text_at(json_object_get(overrides, "switches"), subject);

		for (enum switch_position i = 0; name && i < SWITCH_POSITION_COUNT; i++)
			if (strcmp(name, switch_position_names[i]) == 0)
				op->position = i;
		op->text = subject;
		op->ends_ns = BAN_NEVER_ENDS;
		return true;
	}

	const json_t *ban = json_object_get(json_object_get(overrides, "bans"), subject);

	if (op->kind == OP_BAN)
		op->ends_ns = json_object_get(ban, "ends_ns") ? json_count_at(ban, "ends_ns")
							      : BAN_NEVER_ENDS;
	return (ban || op->kind == OP_LIFT) &&
	       !prefix_parse(subject, &op->prefix, &(struct error){ 0 });
}

static void add_op(const json_t *overrides, const char *subject, struct op op, struct ops *ops)
{
	if (subject && complete_op(overrides, subject, &op))
		ops_add(ops, &op);
}

// Returns the latest stamp.
static uint64_t add_oplog(const json_t *overrides, struct ops *ops)
{
	const json_t *oplog = json_object_get(json_object_get(overrides, "fleet"), "ledger"),
		     *saved;
	uint64_t last_stamp = 0;
	size_t i;

	json_array_foreach(json_object_get(oplog, "orders"), i, saved) {
		const char *key = json_string_value(json_array_get(saved, 0));
		const char *terms = json_string_value(json_array_get(saved, 1));
		struct op op = { .origin = ORIGIN_FLEET,
				 .ends_ns =
					 (uint64_t)json_integer_value(json_array_get(saved, 2)) };
		size_t word_bytes = key && terms ? strcspn(key, " ") : 0;
		char *rest;

		if (!word_bytes || !key[word_bytes])
			continue;
		while (op.kind < OP_SWITCH && strncmp(key, op_kind_names[op.kind], word_bytes) != 0)
			op.kind++;
		op.stamp = strtoull(terms, &rest, 10);
		op.fleet_ends_ms = strtoull(rest, NULL, 10);
		last_stamp = MAX(last_stamp, op.stamp);
		add_op(overrides, key + word_bytes + 1, op, ops);
	}
	return last_stamp;
}

static void add_pending_ops(const json_t *overrides, uint64_t last_stamp, struct ops *ops)
{
	static const char *const keys[] = {
		[OP_BAN] = "ban", [OP_LIFT] = "unban", [OP_SWITCH] = "switch"
	};
	const json_t *pending;
	size_t i;

	json_array_foreach(json_object_get(json_object_get(overrides, "fleet"), "deeds"), i,
			   pending) {
		bool is_brought = json_flag_at(pending, "brought");
		struct op op = { .origin = is_brought ? ORIGIN_BROUGHT : ORIGIN_HAND,
				 .stamp = is_brought ? 0 : ++last_stamp,
				 .made_ns = json_count_at(pending, "done_ns") };

		op.ends_ns = op.made_ns + LIFT_MEMORY_NS;
		for (; op.kind <= OP_SWITCH; op.kind++)
			add_op(overrides, json_text_at(pending, keys[op.kind]), op, ops);
	}
}

void upgrade_list_ops(const json_t *overrides, struct ops *ops)
{
	const char *subject;
	json_t *value;

	json_object_foreach(json_object_get(overrides, "bans"), subject, value)
		add_op(overrides, subject, (struct op){ .kind = OP_BAN }, ops);
	json_object_foreach(json_object_get(overrides, "switches"), subject, value)
		add_op(overrides, subject, (struct op){ .kind = OP_SWITCH }, ops);
	add_pending_ops(overrides, add_oplog(overrides, ops), ops);
}
