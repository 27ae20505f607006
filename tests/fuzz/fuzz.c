#include "fuzz.h"
#include "plan/compile.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define SAME_ITEMS(a, b) \
	((a).count == (b).count && \
	 (!(a).count || memcmp((a).items, (b).items, (a).count * sizeof(*(a).items)) == 0))

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
	abort();
}

char *fuzz_text(const uint8_t *data, size_t bytes)
{
	return memcpy(allocate_zeroed(bytes + 1, 1), data, bytes);
}

const char *fuzz_file(const void *data, size_t bytes)
{
	static char *path;
	static int file;

	if (!path) {
		file = memfd_create("input", 0);
		path = format_text("/proc/self/fd/%d", file);
	}
	REQUIRE(ftruncate(file, 0) == 0 && pwrite(file, data, bytes, 0) == (ssize_t)bytes);
	return path;
}

void require_clear(const struct error *error)
{
	json_auto_t *as_json = json_string(error->text);

	REQUIRE(as_json && error->text[0]);
	for (const char *c = error->text; *c; c++)
		REQUIRE(!iscntrl((unsigned char)*c));
}

static int compile(struct rules *rules, struct plan *plan, struct error *error)
{
	const struct plan_inputs inputs = { .tick_ns = 4 * NS_PER_MS };

	return rules_read(rules, error) ? -1 : plan_compile(rules, &inputs, plan, error);
}

void require_sound_rules(struct rules *rules)
{
	CLEANUP(rules_free) struct rules reread = { 0 };
	CLEANUP(plan_free) struct plan plan = { 0 };
	CLEANUP(plan_free) struct plan replan = { 0 };
	struct error error;

	if (compile(rules, &plan, &error)) {
		REQUIRE(error.invalid_input);
		require_clear(&error);
		return;
	}

	vector_for_each(limit, &plan.limits)
		REQUIRE(limit->algorithm != ALGORITHM_TOKEN_BUCKET ||
			(limit->depth <= limit->max_debt && limit->max_debt <= INT64_MAX));

	AUTO_FREE char *shown = document_format(rules->document);

	REQUIRE(rules_parse_text(&reread, "shown", shown, &error) == 0);
	REQUIRE(compile(&reread, &replan, &error) == 0);

	AUTO_FREE char *shown_again = document_format(reread.document);
	AUTO_DROP struct packed *packed = document_pack(rules->document);
	AUTO_FREE char *unpacked =
		document_format(document_unpack(&reread.arena, "packed", packed));

	REQUIRE(strcmp(shown, shown_again) == 0);
	REQUIRE(strcmp(shown, unpacked) == 0);
	REQUIRE(packed_equal(plan.identities->registry, replan.identities->registry));
	REQUIRE(identities_have_same_bans(plan.identities, replan.identities));
	REQUIRE(packed_equal(plan.counter_labels, replan.counter_labels));
	REQUIRE(SAME_ITEMS(plan.services, replan.services));
	REQUIRE(SAME_ITEMS(plan.forest.slots, replan.forest.slots));
	REQUIRE(memcmp(plan.ports, replan.ports, DIRECTION_COUNT * sizeof(*plan.ports)) == 0);
}
