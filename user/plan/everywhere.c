#include "plan/everywhere.h"

#include <sys/param.h>

static void add_length(struct settings *settings, enum family family, uint8_t length)
{
	uint8_t place = 0;

	while (settings->everywhere_lengths[place][family] &&
	       settings->everywhere_lengths[place][family] != length)
		place++;
	settings->everywhere_lengths[place][family] = length;
	settings->everywhere_length_count =
		MAX(settings->everywhere_length_count, (uint8_t)(place + 1));
}

uint64_t plan_everywhere_ban(struct plan *plan, struct registry *registry,
			     const struct limit *limit, uint16_t ban_id)
{
	while (plan->everywhere_bans.count <= ban_id)
		*vector_append(&plan->everywhere_bans) = (struct everywhere_ban){ 0 };

	struct everywhere_ban *ban = &plan->everywhere_bans.items[ban_id];

	ban->is_dry_run = limit->dry_run;
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		ban->prefix_length[family] = (uint8_t)limit->prefix_length[family];
		add_length(&plan->settings, family, ban->prefix_length[family]);
	}
	plan->settings.everywhere_salt =
		registry_identify(registry, IDENTITY_LIMIT, "tables/bans", "").salt;
	return plan->settings.everywhere_salt;
}

static bool has_dry_run(const struct limits *limits, bool are_all_dry)
{
	vector_for_each(limit, limits)
		if (limit->ban.everywhere && (limit->dry_run || are_all_dry))
			return true;
	return false;
}

bool everywhere_has_dry_run(const struct rules *rules)
{
	vector_for_each(service, &rules->services)
		if (has_dry_run(&service->limits, service->dry_run || rules->dry_run))
			return true;
	return has_dry_run(&rules->limits, rules->dry_run);
}
