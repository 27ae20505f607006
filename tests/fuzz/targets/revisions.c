// A revision as Redis holds it, which must change nothing that the host's own file settles. One
// that starts with no number is taken for bare rules, and is packed with a list file.
#include <ctype.h>

#include "../fuzz.h"
#include "fleet/adopt.h"

#define LIST "198.18.0.0/15\n198.18.0.1\n"
#define REDIS_HOST "198.18.0.9"

static const char local_part[] = "interfaces: [eth0]\n"
				 "allow: [198.18.0.0/24]\n"
				 "fleet: {redis: 'redis://" REDIS_HOST "', name: edge}\n";

static const char *kept_path;

static char *keep(struct bytes content, const char *label, struct error *error)
{
	(void)error;
	REQUIRE(!strchr(label, '/'));
	kept_path = fuzz_file(content.data, content.count);
	return format_text("%s", kept_path);
}

static void require_local_part_in_force(const struct rules *rules)
{
	AUTO_FREE struct file_names names = { 0 };
	struct prefix allowed;
	struct error error;

	rules_list_file_names(rules, &names);
	vector_for_each(name, &names)
		REQUIRE(kept_path && strcmp((*name)->text, kept_path) == 0);
	REQUIRE(rules->interfaces.count == 1 && strcmp(rules->interfaces.items[0], "eth0") == 0);
	REQUIRE(strcmp(rules->fleet.redis.host, REDIS_HOST) == 0 && !rules->fleet.password_file);
	REQUIRE(prefix_parse("198.18.0.0/24", &allowed, &error) == 0);
	REQUIRE(rules_allow_all_of(rules, &allowed));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	CLEANUP(bundle_free) struct bundle bundle = { 0 };
	CLEANUP(rules_free) struct rules rules = { 0 };
	AUTO_FREE char *text = fuzz_text(data, bytes);
	AUTO_FREE char *packed = format_text("1 1\n{\"format\": 1, \"fleet\": \"edge\", "
					     "\"author\": \"\", \"bytes\": [%zu, %zu]}\n%s" LIST,
					     strlen(text), strlen(LIST), text);
	struct bytes numbered = isdigit((unsigned char)text[0])
					? (struct bytes){ (const char *)data, bytes }
					: bytes_of_text(packed);
	struct error error;

	if (bundle_read(numbered, &bundle, &error) ||
	    revision_adopt(&bundle, local_part, keep, &rules, &error))
		require_clear(&error);
	else
		require_local_part_in_force(&rules);
	return 0;
}
