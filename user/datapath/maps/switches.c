#include "datapath/maps/switches.h"

#include <string.h>

static uint8_t *byte_of(const struct mapping *index, const struct named_identity *service)
{
	return &((struct manual_index *)index->data)->switches[service->id];
}

int switches_read(struct state state, const struct manifest *manifest, struct switch_bytes *bytes,
		  struct error *error)
{
	CLEANUP(mapping_close) struct mapping index = { 0 };

	*bytes = (struct switch_bytes){ 0 };
	vector_for_each(op, &manifest->compiled_ops) {
		const struct named_identity *service =
			op->kind == OP_SWITCH ? identity_of_service(manifest->identities, op->text)
					      : NULL;

		if (service)
			bytes->of[service->id] = (uint8_t)op->position;
	}
	if (manifest_has_compiled_bans(manifest))
		return 0;
	if (manual_index_open(state, false, &index, error))
		return -1;
	memcpy(bytes->of, ((const struct manual_index *)index.data)->switches, sizeof(bytes->of));
	return 0;
}

enum switch_position switch_position_of(uint8_t byte)
{
	return (byte & SWITCH_POSITION_MASK) % SWITCH_POSITION_COUNT;
}

static struct op *find(const struct ops *ops, const char *service)
{
	vector_for_each(op, ops)
		if (strcmp(op->text, service) == 0)
			return op;
	return NULL;
}

static void replace(void *context, const struct op *op)
{
	if (op->kind != OP_SWITCH || !op->text || !op->text[0])
		return;

	struct op *held = find(context, op->text);
	const char *service = held ? held->text : NULL;

	if (!held) {
		ops_add(context, op);
		return;
	}
	*held = *op;
	held->text = service;
}

static struct manual_books *books_of(const struct switches *switches)
{
	return &((struct manual_index *)switches->index.data)->books;
}

static uint8_t *source_of(const struct mapping *index, const struct named_identity *service)
{
	struct manual_books *books = &((struct manual_index *)index->data)->books;

	return &books->switch_sources[service->id];
}

// The file lags behind the programs after a rollback, a kill or a fault of the disk. A switch of
// the fleet's that it lacks has no stamp, and so yields to any other.
static void add_those_in_force(struct switches *switches)
{
	vector_for_each(service, &switches->identities->services) {
		enum switch_position position =
			*byte_of(&switches->index, service) & SWITCH_POSITION_MASK;
		const struct op *held = find(&switches->ops, service->name);
		enum switch_source source = *source_of(&switches->index, service);
		enum op_origin origin = source == SWITCH_SOURCE_FLEET ? ORIGIN_FLEET : ORIGIN_HAND;

		if (position == (held ? held->position : SWITCH_AUTO) &&
		    (source != SWITCH_SOURCE_HAND || (held && held->origin != ORIGIN_FLEET)))
			continue;
		replace(&switches->ops,
			&(struct op){ OP_SWITCH, origin, position, .text = service->name,
				      .made_ns = monotonic_ns(), .ends_ns = BAN_NEVER_ENDS });
		switches->must_save = true;
	}
}

// Only a fleet has a use for one that is at auto, or whose service may come with a revision.
static void drop_the_idle(struct switches *switches)
{
	size_t kept = 0;

	vector_for_each(op, &switches->ops)
		if (op->position != SWITCH_AUTO &&
		    identity_of_service(switches->identities, op->text))
			switches->ops.items[kept++] = *op;
	switches->must_save |= kept < switches->ops.count;
	switches->ops.count = kept;
}

static void change_fleet(struct switches *switches)
{
	memset(books_of(switches)->switch_sources, SWITCH_SOURCE_UNKNOWN, LIMIT_ID_COUNT);
	drop_the_idle(switches);
	vector_for_each(op, &switches->ops) {
		op->origin = ORIGIN_BROUGHT;
		op->stamp = 0;
		switches->must_save = true;
	}
}

int switches_open(struct switches *switches, const struct store *store,
		  const struct manifest *manifest, bool waits, struct error *error)
{
	struct op_reading reading = { replace, .context = &switches->ops };
	int result = store_lock_part(store, STORE_PART_SWITCHES, waits, &switches->lock, error);

	if (result)
		return result;
	if (manual_index_open((struct state){ .dir = store->current }, true, &switches->index,
			      error))
		return -1;
	switches->identities = shared_hold(manifest->identities);
	switches->fleet_id = overrides_fleet_id(overrides_of(manifest));
	op_file_read(FILE_OF_SWITCHES, &reading);
	switches->must_save = reading.problem.text[0] || books_of(switches)->switches_are_unsaved;
	add_those_in_force(switches);
	if (reading.place.id && reading.fleet_id != switches->fleet_id)
		change_fleet(switches);
	return 0;
}

void switches_close(struct switches *switches)
{
	ops_free(&switches->ops);
	shared_drop(switches->identities);
	mapping_close(&switches->index);
	store_unlock_part(&switches->lock);
}

bool switches_put(struct switches *switches, const struct op *op)
{
	const struct op *held = find(&switches->ops, op->text);
	const struct named_identity *service = identity_of_service(switches->identities, op->text);
	bool is_known = op->origin == ORIGIN_FLEET && held && held->position == op->position &&
			(held->origin != ORIGIN_FLEET || held->stamp == op->stamp);

	switches->must_save |= !is_known || held->origin != ORIGIN_FLEET;
	replace(&switches->ops, op);
	if (service && switches->fleet_id)
		*source_of(&switches->index, service) =
			op->origin == ORIGIN_FLEET ? SWITCH_SOURCE_FLEET : SWITCH_SOURCE_HAND;
	if (is_known || !service)
		return !is_known;

	uint8_t *byte = byte_of(&switches->index, service);

	*byte = (uint8_t)((*byte & ~SWITCH_POSITION_MASK) + SWITCH_CHANGE + (int)op->position);
	__atomic_add_fetch(&books_of(switches)->switch_changes, 1, __ATOMIC_RELEASE);
	return true;
}

int switches_save(struct switches *switches, struct error *error)
{
	struct manual_books *books = books_of(switches);

	if (!switches->fleet_id)
		drop_the_idle(switches);
	books->has_pending_switches = false;
	vector_for_each(op, &switches->ops)
		books->has_pending_switches |= op->origin != ORIGIN_FLEET;
	if (!switches->must_save)
		return 0;
	books->switches_are_unsaved =
		switches->ops.count ? op_file_replace(FILE_OF_SWITCHES, switches->fleet_id,
						      &switches->ops, error)
				    : op_file_remove(FILE_OF_SWITCHES, error);
	return books->switches_are_unsaved ? -1 : 0;
}

int switches_restore(const struct program *program, const struct plan *plan,
		     const struct manifest *previous, const struct ops *ops, struct error *problem,
		     struct error *error)
{
	CLEANUP(mapping_close) struct mapping index = { 0 };
	CLEANUP(ops_free) struct ops stored = { 0 };
	struct op_reading reading = { replace, .context = &stored };
	const struct identities *running =
		previous && !manifest_has_compiled_bans(previous) ? previous->identities : NULL;

	if (manual_index_open((struct state){ .program = program }, true, &index, error))
		return -1;
	if (!previous || plan->fleet)
		op_file_read(FILE_OF_SWITCHES, &reading);
	if (!previous && reading.problem.text[0]) {
		op_file_set_aside(FILE_OF_SWITCHES, &reading);
		*problem = reading.problem;
	}
	vector_for_each(op, ops)
		replace(&stored, op);
	vector_for_each(service, &plan->identities->services) {
		const struct named_identity *before = identity_of_service(running, service->name);
		const struct op *op = find(&stored, service->name);

		if (before && before->id == service->id)
			continue;
		*byte_of(&index, service) = (uint8_t)(op ? op->position : SWITCH_AUTO);
		*source_of(&index, service) = SWITCH_SOURCE_UNKNOWN;
	}
	return 0;
}

void switches_mark_stored_off(const struct plan *plan, bool *is_off)
{
	CLEANUP(ops_free) struct ops stored = { 0 };

	op_file_read(FILE_OF_SWITCHES, &(struct op_reading){ replace, .context = &stored });
	vector_for_each(op, &stored) {
		const struct named_identity *service =
			identity_of_service(plan->identities, op->text);

		if (service)
			is_off[service->id] = op->position == SWITCH_OFF;
	}
}
