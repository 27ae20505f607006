#include "datapath/load/layout.h"

#include <inttypes.h>
#include <string.h>

#define CURE "; run `weir down`, then `weir up`, which forgets all debts, bans and counts"

static char *describe(const struct map_form *form)
{
	return format_text("type %u, flags %#x, keys of %u bytes and values of %u", form->type,
			   form->flags, form->key_bytes, form->value_bytes);
}

int layout_check_table(const struct carried_table *table, const struct map_form *wanted,
		       const struct map_form *pinned, uint64_t running_layout, struct error *error)
{
	bool is_newer = table->layout > running_layout;

	if (!pinned)
		return is_newer ? 0 : fail(error, "the running %s table is lost" CURE, table->name);
	if (is_newer)
		return fail(error,
			    "the running %s table is of layout %" PRIu64
			    ", and its values changed in layout %u" CURE,
			    table->name, running_layout, table->layout);
	if (memcmp(pinned, wanted, sizeof(*wanted)) == 0)
		return 0;

	AUTO_FREE char *found = describe(pinned);
	AUTO_FREE char *needed = describe(wanted);

	return fail(error, "the running %s table has %s, but this weir needs %s" CURE, table->name,
		    found, needed);
}
