#include "datapath/resolvers.h"

#include <string.h>

#include "base/file.h"
#include "base/memory.h"

// The second holds the real servers when the first names systemd's local stub.
static const char *const resolver_files[] = { "/etc/resolv.conf",
					      "/run/systemd/resolve/resolv.conf" };

static void add_those_in(const char *path, struct prefix_set *addresses)
{
	struct error ignored;
	struct prefix address;
	AUTO_FREE char *text = file_peek(path);

	for (char *lines = text; lines;) {
		char *rest;
		const char *keyword = strtok_r(strsep(&lines, "\n"), " \t\r", &rest);
		// An IPv6 zone follows a %.
		const char *word = keyword ? strtok_r(NULL, " \t\r#;%", &rest) : NULL;

		if (word && strcmp(keyword, "nameserver") == 0 &&
		    !prefix_parse(word, &address, &ignored))
			*vector_append(addresses) = address;
	}
}

void resolvers_list(struct prefix_set *addresses)
{
	for (size_t i = 0; i < ARRAY_LENGTH(resolver_files); i++)
		add_those_in(resolver_files[i], addresses);
}
