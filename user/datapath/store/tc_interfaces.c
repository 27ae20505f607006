#include "datapath/store/tc_interfaces.h"

#include <net/if.h>

#include "base/file.h"
#include "base/state_dir.h"
#include "base/text.h"
#include "rules/model.h"

#define FILE_NAME "tc-interfaces"

// Returns null if there is no file.
static char *read_lines(void)
{
	AUTO_FREE char *path = format_text("%s/" FILE_NAME, state_dir());
	size_t bytes;

	return file_read(path, (size_t)MAX_INTERFACES * IF_NAMESIZE, &bytes, &(struct error){ 0 });
}

bool tc_interfaces_include(const char *name)
{
	AUTO_FREE char *lines = read_lines();

	for (char *rest = lines; rest;)
		if (strcmp(strsep(&rest, "\n"), name) == 0)
			return true;
	return false;
}

void tc_interfaces_keep(const struct texts *names)
{
	AUTO_FREE char *kept = read_lines();
	AUTO_FREE char *lines = texts_join(names, "\n");
	struct error ignored;

	if (strcmp(kept ? kept : "", lines) == 0)
		return;

	AUTO_FREE char *path = state_dir_writable_path("", FILE_NAME, &ignored);

	if (path && names->count)
		state_dir_replace(path, (struct bytes){ lines, strlen(lines) }, OUTLASTS_POWER_CUT,
				  &ignored);
	else if (path)
		state_dir_remove(path, &ignored);
}
