#include "plan/identity.h"

#include <string.h>

#include "weir/state.h"

static const char *const identity_kind_names[IDENTITY_KIND_COUNT] = {
	[IDENTITY_LIMIT] = "limits",  [IDENTITY_BAN] = "bans",	 [IDENTITY_SERVICE] = "services",
	[IDENTITY_BREAKER] = "gates", [IDENTITY_NOTE] = "notes",
};

// It is pinned as it is.
struct row {
	uint64_t salt;
	uint32_t name;
	uint32_t signature;
	uint16_t id;
	uint8_t kind;
};

static uint64_t next_random(uint64_t *state)
{
	uint64_t mixed = hash_mix(*state += 0x9e3779b97f4a7c15ULL);

	return mixed ^ mixed >> 31;
}

static void identities_destroy(void *object)
{
	struct identities *identities = object;

	shared_drop(identities->registry);
	hash_index_free(&identities->places);
	arena_free(&identities->arena);
}

struct identities *identities_new(void)
{
	return shared_new(sizeof(struct identities), identities_destroy);
}

static void set_place(struct identities *identities, enum identity_kind kind, const char *name,
		      size_t place)
{
	hash_index_set(&identities->places, hash_text(kind, name), (uint32_t)place);
}

void identities_complete(struct identities *identities, struct packed *registry)
{
	struct packed_view table = packed_open(registry, sizeof(struct row));

	identities->registry = registry;
	for (size_t i = 0; i < table.count; i++) {
		const struct row *row = (const struct row *)table.rows + i;
		typeof(identities->services) *list = row->kind == IDENTITY_SERVICE
							     ? &identities->services
							     : &identities->breakers;

		if (row->kind == IDENTITY_SERVICE || row->kind == IDENTITY_BREAKER)
			*arena_append(&identities->arena, list) =
				(struct named_identity){ packed_text(&table, row->name), row->id,
							 row->salt };
	}
	hash_index_reserve(&identities->places, identities->services.count +
							identities->breakers.count +
							identities->bans.count);
	for (size_t i = 0; i < identities->services.count; i++)
		set_place(identities, IDENTITY_SERVICE, identities->services.items[i].name, i);
	for (size_t i = 0; i < identities->breakers.count; i++)
		set_place(identities, IDENTITY_BREAKER, identities->breakers.items[i].name, i);
	for (size_t i = 0; i < identities->bans.count; i++)
		set_place(identities, IDENTITY_BAN, identities->bans.items[i].limit_path, i);
}

static const struct named_identity *find_named(const struct identities *identities,
					       enum identity_kind kind, const char *name)
{
	uint32_t place = 0;

	if (!identities || !hash_index_get(&identities->places, hash_text(kind, name), &place))
		return NULL;
	return &(kind == IDENTITY_SERVICE ? identities->services : identities->breakers)
			.items[place];
}

const struct named_identity *identity_of_service(const struct identities *identities,
						 const char *name)
{
	return find_named(identities, IDENTITY_SERVICE, name);
}

const struct named_identity *identity_of_breaker(const struct identities *identities,
						 const char *service)
{
	return find_named(identities, IDENTITY_BREAKER, service);
}

const struct ban_identity *identity_of_ban(const struct identities *identities,
					   const char *limit_path)
{
	uint32_t place = 0;

	if (!identities ||
	    !hash_index_get(&identities->places, hash_text(IDENTITY_BAN, limit_path), &place))
		return NULL;
	return &identities->bans.items[place];
}

// The salt changes with the prefix lengths, with `dry_run` and with `everywhere`.
bool identities_have_same_bans(const struct identities *a, const struct identities *b)
{
	vector_for_each(ban, &a->bans) {
		const struct ban_identity *other = identity_of_ban(b, ban->limit_path);

		if (!other || other->salt != ban->salt || other->duration_ns != ban->duration_ns)
			return false;
	}
	return a->bans.count == b->bans.count;
}

void registry_open(struct registry *registry, const struct identities *previous, uint64_t seed)
{
	*registry = (struct registry){ .previous = packed_open(previous ? previous->registry : NULL,
							       sizeof(struct row)) };
	for (enum identity_kind kind = 0; kind < IDENTITY_KIND_COUNT; kind++) {
		registry->kinds[kind].random_state =
			hash_mix(seed + (uint8_t)identity_kind_names[kind][0]);
		registry->kinds[kind].next_id = 1;
		registry->kinds[kind].taken = allocate_zeroed(LIMIT_ID_COUNT, sizeof(bool));
	}
	hash_index_reserve(&registry->previous_rows, registry->previous.count);
	hash_index_reserve(&registry->current_rows, registry->previous.count);
	for (uint32_t i = 0; i < registry->previous.count; i++) {
		const struct row *row = (const struct row *)registry->previous.rows + i;

		registry->kinds[row->kind].taken[row->id] = true;
		hash_index_set(&registry->previous_rows,
			       hash_text(row->kind, packed_text(&registry->previous, row->name)),
			       i);
	}
}

static void registry_record(struct registry *registry, enum identity_kind kind, const char *name,
			    const char *signature, struct identity identity)
{
	size_t earlier = packer_view(&registry->current, sizeof(struct row)).count;
	struct row *row = packer_add_row(&registry->current, sizeof(*row));

	row->salt = identity.salt;
	row->name = packer_add_text(&registry->current, name);
	row->signature = packer_add_text(&registry->current, signature);
	row->id = identity.id;
	row->kind = (uint8_t)kind;
	hash_index_set(&registry->current_rows, hash_text(kind, name), (uint32_t)earlier);
}

static struct identity new_identity(struct registry *registry, enum identity_kind kind)
{
	typeof(registry->kinds[0]) *source = &registry->kinds[kind];

	while (source->taken[source->next_id])
		source->next_id++;
	return (struct identity){ (uint16_t)source->next_id++, next_random(&source->random_state),
				  true };
}

// Returns the name's signature, or null.
static const char *look_up(const struct packed_view *table, const struct hash_index *rows,
			   uint64_t hash, struct identity *identity)
{
	uint32_t number = 0;

	if (!hash_index_get(rows, hash, &number))
		return NULL;

	const struct row *row = (const struct row *)table->rows + number;

	if (identity)
		*identity = (struct identity){ row->id, row->salt, false };
	return packed_text(table, row->signature);
}

const char *registry_recall(const struct registry *registry, enum identity_kind kind,
			    const char *name, struct identity *identity)
{
	return look_up(&registry->previous, &registry->previous_rows, hash_text(kind, name),
		       identity);
}

struct identity registry_identify(struct registry *registry, enum identity_kind kind,
				  const char *name, const char *signature)
{
	struct packed_view current = packer_view(&registry->current, sizeof(struct row));
	struct identity identity = { 0 };
	const char *given =
		look_up(&current, &registry->current_rows, hash_text(kind, name), &identity);
	const char *known = given ? given : registry_recall(registry, kind, name, &identity);
	bool is_kept = known && strcmp(known, signature) == 0;

	if (!is_kept)
		identity = new_identity(registry, kind);
	if (!given || !is_kept)
		registry_record(registry, kind, name, signature, identity);
	return identity;
}

void registry_note(struct registry *registry, const char *name, const char *text)
{
	registry_record(registry, IDENTITY_NOTE, name, text, (struct identity){ 0 });
}

void registry_resalt(struct registry *registry, uint64_t salt)
{
	struct packed_view table = packer_view(&registry->current, sizeof(struct row));

	((struct row *)table.rows)[table.count - 1].salt = salt;
}

struct packed *registry_close(struct registry *registry)
{
	hash_index_free(&registry->previous_rows);
	hash_index_free(&registry->current_rows);
	for (enum identity_kind kind = 0; kind < IDENTITY_KIND_COUNT; kind++)
		free(registry->kinds[kind].taken);
	return packer_finish(&registry->current);
}
