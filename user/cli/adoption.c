#include "cli/adoption.h"

#include "fleet/adopt.h"
#include "fleet/revision_cache.h"

int adoption_prepare(struct adoption *adoption, const struct bundle *bundle, const char *local_part,
		     const struct overrides *overrides, struct error *error)
{
	if (revision_adopt(bundle, local_part, revision_cache_put_file, &adoption->rules, error))
		return -1;
	adoption->overrides = overrides_carry(overrides, &adoption->rules, &adoption->rules.arena);
	adoption->overrides.revision = revision_note(bundle->id, local_part, &adoption->rules);
	adoption->options.overrides = &adoption->overrides;
	adoption->options.force |= bundle->is_forced;
	return 0;
}

void adoption_free(struct adoption *adoption)
{
	rules_free(&adoption->rules);
}
