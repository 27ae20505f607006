#include <string.h>

#include "plan/stages.h"
#include "weir/state.h"

static uint64_t next_random(uint64_t *state)
{
	uint64_t mixed = hash_mix(*state += 0x9e3779b97f4a7c15ULL);

	return mixed ^ mixed >> 31;
}

void registry_open(struct registry *registry, const json_t *previous, json_t *current,
		   uint64_t seed)
{
	const char *name;
	json_t *entry;

	*registry = (struct registry){
		.previous = previous,
		.current = current,
		.random_state = seed,
		.next_id = 1,
		.taken = allocate_zeroed(LIMIT_ID_COUNT, 1),
	};
	json_object_foreach((json_t *)previous, name, entry)
		registry->taken[(uint16_t)json_count_at(entry, "id")] = true;
}

struct identity registry_identify(struct registry *registry, const char *name,
				  const char *signature)
{
	const json_t *given = json_object_get(registry->current, name);
	const json_t *entry = given ? given : json_object_get(registry->previous, name);
	struct identity identity = { (uint16_t)json_count_at(entry, "id"),
				     json_count_at(entry, "salt"), false };

	if (!entry || strcmp(json_text_at(entry, "signature"), signature) != 0) {
		while (registry->taken[registry->next_id])
			registry->next_id++;
		identity = (struct identity){ (uint16_t)registry->next_id++,
					      next_random(&registry->random_state), true };
	}
	json_object_set_new(registry->current, name,
			    json_pack("{si sI ss}", "id", identity.id, "salt",
				      (json_int_t)identity.salt, "signature", signature));
	return identity;
}

void registry_close(struct registry *registry)
{
	free(registry->taken);
}
