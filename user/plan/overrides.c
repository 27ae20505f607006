#include "plan/overrides.h"

#include <string.h>
#include <sys/param.h>
#include <zlib.h>

json_t *overrides_fleet(const json_t *overrides)
{
	return json_object_get(overrides, "fleet");
}

bool overrides_are_of_fleet(const json_t *overrides, const struct fleet_rule *fleet)
{
	const char *joined = json_text_at(overrides_fleet(overrides), "identity");
	AUTO_FREE char *identity = fleet_identity(fleet);

	return joined && strcmp(joined, identity) == 0;
}

uint32_t overrides_fleet_id(const json_t *overrides)
{
	const char *identity = json_text_at(overrides_fleet(overrides), "identity");

	return identity ? (uint32_t)crc32(0, (const Bytef *)identity, (uInt)strlen(identity)) | 1
			: 0;
}

static json_t *join_fleet(const struct fleet_rule *fleet)
{
	AUTO_FREE char *identity = fleet_identity(fleet);
	char text[PREFIX_TEXT_BYTES];
	struct error ignored;
	struct prefix redis;
	bool is_named = prefix_parse(fleet->redis.host, &redis, &ignored);

	return json_pack("{ss ss s[s*]}", "name", fleet->name, "identity", identity,
			 "redis_addresses", is_named ? NULL : prefix_format(&redis, text));
}

json_t *overrides_carry(const json_t *overrides, const struct rules *rules)
{
	if (!rules->fleet.node)
		return json_object();

	json_t *fleet = overrides_are_of_fleet(overrides, &rules->fleet)
				? json_copy(overrides_fleet(overrides))
				: join_fleet(&rules->fleet);

	json_object_del(fleet, "ledger");
	json_object_del(fleet, "deeds");
	return json_pack("{so}", "fleet", fleet);
}

// The form of layouts 3 and 4:
//
//   {"switches": {SERVICE: "off" or "on"}, "bans": {PREFIX: {"ends_ns": N}},
//    "fleet": {"ledger": {"orders": [["KIND SUBJECT", "STAMP ENDS_MS POSITION", ENDS_NS]]},
//              "deeds": [{"ban" or "unban" or "switch": SUBJECT, "done_ns": N, "brought": B}]}}
//
// The first two are what is in force. The oplog adds the fleet's stamps and lifts, and the pending
// ops are the ops that are pending. Returns false for a ban that is not in force.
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
	const json_t *oplog = json_object_get(overrides_fleet(overrides), "ledger"), *saved;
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

	json_array_foreach(json_object_get(overrides_fleet(overrides), "deeds"), i, pending) {
		bool is_brought = json_flag_at(pending, "brought");
		struct op op = { .origin = is_brought ? ORIGIN_BROUGHT : ORIGIN_HAND,
				 .stamp = is_brought ? 0 : ++last_stamp,
				 .made_ns = json_count_at(pending, "done_ns") };

		op.ends_ns = op.made_ns + LIFT_MEMORY_NS;
		for (; op.kind <= OP_SWITCH; op.kind++)
			add_op(overrides, json_text_at(pending, keys[op.kind]), op, ops);
	}
}

void overrides_list_ops(const json_t *overrides, struct ops *ops)
{
	const char *subject;
	json_t *value;

	json_object_foreach(json_object_get(overrides, "bans"), subject, value)
		add_op(overrides, subject, (struct op){ .kind = OP_BAN }, ops);
	json_object_foreach(json_object_get(overrides, "switches"), subject, value)
		add_op(overrides, subject, (struct op){ .kind = OP_SWITCH }, ops);
	add_pending_ops(overrides, add_oplog(overrides, ops), ops);
}
