#include "fleet/revision_cache.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/state_dir.h"
#include "base/text.h"

static const char *const slot_prefixes[] = {
	[REVISION_CACHE_APPLIED] = "revision-", [REVISION_CACHE_REFUSED] = "refused-"
};

static char *slot_name(enum revision_cache_slot slot, const struct fleet_rule *fleet)
{
	AUTO_FREE char *identity = fleet_identity(fleet);
	AUTO_FREE char *digest = sha256_of_text(identity);

	return format_text("%s%s", slot_prefixes[slot], digest);
}

int revision_cache_check_writable(struct error *error)
{
	AUTO_FREE char *path = state_dir_writable_path("", "", error);

	return path ? 0 : -1;
}

char *revision_cache_put_file(struct bytes content, const char *label, struct error *error)
{
	AUTO_FREE char *digest = digest_of("SHA256", content.data, content.count);
	AUTO_FREE char *name = format_text("%s-%s", digest, label);
	char *path = state_dir_writable_path(REVISION_CACHE_FILE_PREFIX, name, error);

	if (path && state_dir_replace(path, content, OUTLASTS_KILL, error) == 0)
		return path;
	free(path);
	return NULL;
}

static bool is_cache_file(const char *name)
{
	bool matches = text_starts_with(name, REVISION_CACHE_FILE_PREFIX);

	for (size_t i = 0; i < ARRAY_LENGTH(slot_prefixes); i++)
		matches |= text_starts_with(name, slot_prefixes[i]);
	return matches;
}

static void remove_files_but(const struct rules *rules)
{
	AUTO_FREE char *applied = slot_name(REVISION_CACHE_APPLIED, &rules->fleet);
	AUTO_FREE struct file_names names = { 0 };
	AUTO_DIR *dir = opendir(state_dir());

	rules_list_file_names(rules, &names);
	for (const char *entry; (entry = dir_next(dir));) {
		bool stays = !is_cache_file(entry) || strcmp(entry, applied) == 0;

		vector_for_each(name, &names)
			stays |= strcmp(basename((*name)->text), entry) == 0;

		AUTO_FREE char *path = format_text("%s/%s", state_dir(), entry);

		if (!stays)
			unlink(path);
	}
}

static int put(enum revision_cache_slot slot, const struct fleet_rule *fleet,
	       const struct bundle *bundle, struct error *error)
{
	AUTO_FREE char *name = slot_name(slot, fleet);
	AUTO_FREE char *path = state_dir_writable_path("", name, error);

	return path ? state_dir_replace(path, bundle->numbered, OUTLASTS_POWER_CUT, error) : -1;
}

int revision_cache_put_revision(const struct bundle *bundle, const struct rules *rules,
				struct error *error)
{
	if (put(REVISION_CACHE_APPLIED, &rules->fleet, bundle, error))
		return -1;
	remove_files_but(rules);
	return 0;
}

void revision_cache_put_refused(const struct bundle *bundle, const struct fleet_rule *fleet)
{
	struct error ignored;

	put(REVISION_CACHE_REFUSED, fleet, bundle, &ignored);
}

static char *slot_path(enum revision_cache_slot slot, const struct fleet_rule *fleet)
{
	AUTO_FREE char *name = slot_name(slot, fleet);

	return format_text("%s/%s", state_dir(), name);
}

bool revision_cache_has(enum revision_cache_slot slot, const struct fleet_rule *fleet)
{
	AUTO_FREE char *path = slot_path(slot, fleet);

	return access(path, F_OK) == 0;
}

static int read_bundle(const char *path, struct bundle *bundle, struct error *error)
{
	size_t bytes = 0;
	char *text = file_read(path, MAX_NUMBERED_BYTES, &bytes, error);

	return bundle_take(text, bytes, bundle, error);
}

int revision_cache_get(enum revision_cache_slot slot, const struct fleet_rule *fleet,
		       struct bundle *bundle, struct error *error)
{
	AUTO_FREE char *path = slot_path(slot, fleet);

	return read_bundle(path, bundle, error);
}

bool revision_cache_get_carried(const struct fleet_rule *fleet, struct bundle *bundle)
{
	const char *prefix = slot_prefixes[REVISION_CACHE_APPLIED];
	AUTO_DIR *dir = opendir(state_dir());
	struct error ignored;

	for (const char *entry; (entry = dir_next(dir));) {
		AUTO_FREE char *path = format_text("%s/%s", state_dir(), entry);

		if (text_starts_with(entry, prefix) && !read_bundle(path, bundle, &ignored) &&
		    strcmp(bundle->fleet_name, fleet->name) == 0)
			return true;
		bundle_free(bundle);
	}
	return false;
}
