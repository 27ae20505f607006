// Usage: bench-random [NUMBER | FIRST-LAST]
//
// Times random rules under random floods, and prints those that cost the most for their targets.
// $WEIR_SEED names another sequence of cases. A case that is run alone has its rules printed whole.
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "draw.h"
#include "target.h"

enum { USUAL_SEED = 1, USUAL_CASES = 120, WORST_CASES = 10, RULES_COLUMNS = 140 };

struct outcome {
	uint32_t number;
	struct reading reading;
	struct target target;
};

struct numbers {
	uint32_t first;
	uint32_t last;
};

static uint32_t number_of(const char *text)
{
	unsigned long number;

	if (!text_to_number(text, INT32_MAX, &number))
		errx(EXIT_FAILURE, "'%s' is not a number", text);
	return (uint32_t)number;
}

static struct numbers numbers_of(char *text)
{
	uint32_t first = number_of(strsep(&text, "-")), last = text ? number_of(text) : first;

	if (last < first)
		errx(EXIT_FAILURE, "the last case comes before the first");
	return (struct numbers){ first, last };
}

static struct outcome measure(struct meter *meter, uint32_t seed, uint32_t number)
{
	struct cell cell = { .service = DRAWN_SERVICE };
	AUTO_FREE char *rules = draw_case(seed, number, &cell.flood);
	AUTO_FREE char *name = format_text("case %u", number);

	cell.name = name;
	cell.rules = rules;

	struct reading reading = cell_measure(meter, &cell);

	return (struct outcome){ number, reading,
				 target_of_reading(TARGET_CLASS_ANY_RULES, &cell.flood, &reading) };
}

static double share_of_target(const struct outcome *outcome)
{
	return outcome->reading.ratio / outcome->target.ratio;
}

static int compare_worst_first(const void *a, const void *b)
{
	return THREE_WAY(share_of_target(b), share_of_target(a));
}

static void print_rules(char *rules, bool is_whole)
{
	for (const char *line; (line = strsep(&rules, "\n")) && *line;)
		if (is_whole || strlen(line) <= RULES_COLUMNS)
			printf("    %s\n", line);
		else
			printf("    %.*s...\n", RULES_COLUMNS, line);
}

static void print_outcome(uint32_t seed, const struct outcome *outcome, bool is_alone)
{
	struct flood flood;
	AUTO_FREE char *rules = draw_case(seed, outcome->number, &flood);
	AUTO_FREE char *name = format_text("case %u, at %.2f of its target", outcome->number,
					   share_of_target(outcome));

	target_print_line(name, &flood, &outcome->reading, outcome->target);
	printf("    # %s to port %u from %s, in frames of %u bytes%s\n",
	       flood_kind_name(flood.kind), flood.port,
	       flood.varies_source_port ? "varying ports" : "one port",
	       flood_layout_of(&flood).frame_bytes, flood.has_vlan_tag ? " with a VLAN tag" : "");
	print_rules(rules, is_alone);
	putchar('\n');
}

int main(int argc, char **argv)
{
	const char *seed_text = getenv("WEIR_SEED");
	uint32_t seed = seed_text ? number_of(seed_text) : USUAL_SEED;
	struct numbers numbers =
		argc > 1 ? numbers_of(argv[1]) : (struct numbers){ 1, USUAL_CASES };
	CLEANUP(meter_close) struct meter meter = meter_open();
	size_t count = numbers.last - numbers.first + 1, misses = 0;
	AUTO_FREE struct outcome *outcomes = allocate_zeroed(count, sizeof(*outcomes));

	for (uint32_t i = 0; i < count; i++) {
		outcomes[i] = measure(&meter, seed, numbers.first + i);
		misses += !target_is_met(outcomes[i].target, &outcomes[i].reading);
	}
	qsort(outcomes, count, sizeof(*outcomes), compare_worst_first);
	target_print_heading("THE WORST CASES");
	for (size_t i = 0; i < count && i < WORST_CASES; i++)
		print_outcome(seed, &outcomes[i], count == 1);
	printf("%zu of %zu cases missed their targets, and the median is at %.2f of its own.\n",
	       misses, count, share_of_target(&outcomes[count / 2]));
	printf("To run the worst alone: make bench BENCH=random WEIR_SEED=%u CASES=%u\n", seed,
	       outcomes[0].number);
	return misses ? EXIT_FAILURE : EXIT_SUCCESS;
}
