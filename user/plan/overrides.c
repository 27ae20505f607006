#include "plan/overrides.h"

#include <string.h>
#include <zlib.h>

bool overrides_are_of_fleet(const struct overrides *overrides, const struct fleet_rule *fleet)
{
	AUTO_FREE char *identity = fleet_identity(fleet);

	return overrides->fleet_identity && strcmp(overrides->fleet_identity, identity) == 0;
}

uint32_t overrides_fleet_id(const struct overrides *overrides)
{
	const char *identity = overrides->fleet_identity;

	return identity ? (uint32_t)crc32(0, (const Bytef *)identity, (uInt)strlen(identity)) | 1
			: 0;
}

struct overrides overrides_carry(const struct overrides *overrides, const struct rules *rules,
				 struct arena *arena)
{
	const struct fleet_rule *fleet = &rules->fleet;
	char text[PREFIX_TEXT_BYTES];
	struct prefix redis;

	if (!fleet->node)
		return (struct overrides){ 0 };

	struct overrides carried = { .fleet_name = arena_copy_text(arena, fleet->name),
				     .fleet_identity = arena_adopt(arena, fleet_identity(fleet)) };
	const struct revision_note *note = &overrides->revision;

	if (overrides_are_of_fleet(overrides, fleet)) {
		carried.redis_addresses = texts_copy(arena, &overrides->redis_addresses);
		carried.revision = (struct revision_note){ note->number, note->stamp_ms,
							   arena_copy_text(arena, note->local_part),
							   arena_copy_text(arena, note->digest) };
	} else if (!prefix_parse(fleet->redis.host, &redis, &(struct error){ 0 })) {
		texts_add(arena, &carried.redis_addresses, prefix_format(&redis, text));
	}
	return carried;
}
