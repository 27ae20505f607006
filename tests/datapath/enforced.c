#include "enforced.h"

#include <string.h>

#include "../support/expect.h"
#include "base/text.h"

#define DRY_RUN "\ndry-run: true"

char *without_dry_run(const char *rules)
{
	const char *line = strstr(rules, DRY_RUN);

	cr_assert_not_null(line, "These rules do not start in a dry run:\n%s", rules);
	return format_text("%.*s%s", (int)(line - rules), rules, line + strlen(DRY_RUN));
}
