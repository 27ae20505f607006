// Usage: bench-cost [NAME...]
//
// Prints the cost of a decision under each set of rules, beside the textbook limiter's. Arguments
// select the rows whose names contain them. Run it from the top of the tree.
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "crowd.h"
#include "examples.h"
#include "target.h"

enum { MANY_SERVICES = 1000, MANY_ADDRESSES = 100000, LOADS = 20, LOADS_WITH_NEIGHBOURS = 5 };

#define CLIFF_FACTOR 2.0

static const uint32_t crowds[] = { 1, 1 << 10, FLOOD_MAX_SOURCES };

enum { QUERYING_SOURCES = 1 << 10 };

struct scenario {
	const char *name;
	const char *rules;
	enum target_class class;
	enum flood_kind kind;
	uint32_t exceptions;	// that take the place of %s
	bool is_of_queries;	// of DNS, from only the crowd whose queries are nearly all refused
	bool is_large;		// the rules gain many services and denied addresses
	bool denies_neighbours; // of the first source, too
	struct prefix (*banned)(enum family family, uint32_t number);
};

#define EACH_WITH(keys) "each: {per: source, rate: 100 packets/s, " keys "}"
#define TWO_MORE ", net: {per: network, rate: 8 Mbit/s}, " SHARED("50k packets/s")
#define ANSWERS_ALL "answers: 1G packets/s\nchallenge: false\n"
#define QUERIES(more_limits) \
	"services:\n  dns: {match: [udp/53, tcp/53], protocol: dns, limits: " \
	"{each: {per: source, rate: 100 requests/s}" more_limits "}}\n"
#define REJECTING "all: {rate: 5000 packets/s, refuse: reject}"

static const struct scenario scenarios[] = {
	{ "one per-source limit", DNS(EACH), .class = TARGET_CLASS_ONE_LIMIT },
	{ "among 1,000 services, 100,000 denied", DNS(EACH), TARGET_CLASS_LARGE_RULES,
	  .is_large = true },
	{ "a million bans by hand, of others", DNS(EACH), TARGET_CLASS_LARGE_RULES,
	  .banned = crowd_outsider },
	{ "a million bans by hand, of the flood", DNS(EACH), TARGET_CLASS_LARGE_RULES,
	  .banned = crowd_offender },
	{ "per source and in total, contested", DNS(EACH ", " SHARED("5000 packets/s")),
	  .class = TARGET_CLASS_CONTESTED },
	{ "no service matches", "services: {web: {match: tcp/80, limits: {" EACH "}}}",
	  .class = TARGET_CLASS_UNMATCHED },
	{ "three buckets, refusing", DNS(EACH TWO_MORE), .class = TARGET_CLASS_ANY_RULES },
	{ "three buckets, admitting",
	  DNS("each: {per: source, rate: 500M packets/s}, "
	      "net: {per: network, rate: 400 Gbit/s}, " SHARED("1G packets/s")),
	  .class = TARGET_CLASS_ANY_RULES },
	{ "three buckets, other keys",
	  DNS("flow: {per: [source, source-port], rate: 1 Mbit/s}, "
	      "host: {per: destination, rate: 200 Mbit/s}, port: {per: port, rate: 50k packets/s}"),
	  .class = TARGET_CLASS_ANY_RULES },
	{ "three buckets of connections",
	  "challenge: false\n" DNS("each: {per: source, rate: 30 connections/min}, "
				   "net: {per: network, rate: 100 connections/s}, "
				   "all: {rate: 3000 connections/s}"),
	  TARGET_CLASS_ANY_RULES, .kind = FLOOD_SYN },
	{ "three buckets, 1 exception", DNS(EACH_WITH("except: {%s}") TWO_MORE),
	  TARGET_CLASS_ANY_RULES, .exceptions = 1 },
	{ "three buckets, 10,000 exceptions", DNS(EACH_WITH("except: {%s}") TWO_MORE),
	  TARGET_CLASS_ANY_RULES, .exceptions = 10000 },
	{ "three buckets, a ban",
	  DNS(EACH_WITH("ban: {after: 200, for: 10m, unproven: true}") TWO_MORE),
	  .class = TARGET_CLASS_ANY_RULES },
	{ "rejections, past their budget", DNS(REJECTING), .class = TARGET_CLASS_ANY_RULES },
	{ "fixed window", DNS(EACH_WITH("algorithm: fixed-window")),
	  .class = TARGET_CLASS_ANY_RULES },
	{ "sliding window", DNS(EACH_WITH("algorithm: sliding-window")),
	  .class = TARGET_CLASS_ANY_RULES },
	{ "warm-up", DNS(EACH_WITH("warm-up: 10s")), .class = TARGET_CLASS_ANY_RULES },
	{ "concurrent, the check of a SYN", DNS("open: {per: source, concurrent: 10}"),
	  TARGET_CLASS_ANY_RULES, .kind = FLOOD_SYN },
	{ "answered by challenges", DNS(SHARED("1000 connections/s")), TARGET_CLASS_ANY_RULES,
	  .kind = FLOOD_SYN },
	{ "answered by resets", ANSWERS_ALL DNS(REJECTING), TARGET_CLASS_ANY_RULES,
	  .kind = FLOOD_SYN },
	{ "answered by ICMP errors", ANSWERS_ALL DNS(REJECTING), .class = TARGET_CLASS_ANY_RULES },
	{ "truncated answers, per source", QUERIES(""), TARGET_CLASS_ANY_RULES,
	  .is_of_queries = true },
	{ "truncated answers, and in total", QUERIES(", " SHARED("5000 requests/s")),
	  TARGET_CLASS_ANY_RULES, .is_of_queries = true },
	{ "queue, without the holding", DNS(EACH_WITH("queue: 100ms, dry-run: true")),
	  .class = TARGET_CLASS_NONE },
};

static const struct scenario reloaded = { "cliffs: 100,000 denied", DNS(EACH),
					  TARGET_CLASS_LARGE_RULES, .is_large = true };
static const struct scenario among_neighbours = { "cliffs: neighbours denied", DNS(EACH),
						  TARGET_CLASS_LARGE_RULES, .is_large = true,
						  .denies_neighbours = true };

struct line {
	const char *name;
	struct flood flood;
	struct reading reading;
	struct target target;
};

struct table {
	struct meter meter;
	char **selection;
	unsigned lines;
	unsigned misses;
	struct line worst_examples[2]; // with the largest crowd, and with the others
};

static void print_address(FILE *out, const char *before, struct prefix address, const char *after)
{
	char text[PREFIX_TEXT_BYTES];

	fprintf(out, "%s\"%s\"%s", before, prefix_format(&address, text), after);
}

// Each differs from the first source in one bit, so together they hem it in at every depth.
static void deny_neighbours(FILE *out, enum family family)
{
	unsigned bits = family_bits(family);

	for (unsigned bit = family == FAMILY_V4 ? 10 : 32; bit < bits; bit++) {
		struct prefix neighbour = crowd_address(family, 0);

		neighbour.address[bit / 8] ^= (uint8_t)(0x80U >> bit % 8);
		print_address(out, "- ", neighbour, "\n");
	}
}

static char *rules_text(const struct scenario *scenario, enum family family)
{
	char *text;
	size_t bytes;
	FILE *out = must_exist(open_memstream(&text, &bytes));
	const char *gap = strstr(scenario->rules, "%s");

	fwrite(scenario->rules, 1, gap ? (size_t)(gap - scenario->rules) : strlen(scenario->rules),
	       out);
	for (uint32_t i = 0; i < scenario->exceptions; i++)
		print_address(out, "", crowd_listed_address(family, i), ": 500 packets/s, ");
	fputs(gap ? gap + strlen("%s") : "", out);
	for (int i = 1; scenario->is_large && i < MANY_SERVICES; i++)
		fprintf(out, "  s%d: {match: udp/%d, limits: {" EACH "}}\n", i, 1000 + 7 * i);
	for (uint32_t i = 0; scenario->is_large && i < MANY_ADDRESSES; i++)
		print_address(out, i ? "- " : "deny:\n- ", crowd_listed_address(family, i), "\n");
	if (scenario->denies_neighbours)
		deny_neighbours(out, family);
	fclose(out);
	return text;
}

static bool is_selected(const struct table *table, const char *name)
{
	for (char **part = table->selection; *part; part++)
		if (strstr(name, *part))
			return true;
	return !*table->selection;
}

static struct line measure(struct table *table, const struct cell *cell, enum target_class class)
{
	struct reading reading = cell_measure(&table->meter, cell);

	return (struct line){ cell->name, cell->flood, reading,
			      target_of_reading(class, &cell->flood, &reading) };
}

static void print_line(const struct line *line)
{
	target_print_line(line->name, &line->flood, &line->reading, line->target);
}

static void add_line(struct table *table, const struct line *line)
{
	print_line(line);
	table->lines++;
	table->misses += !target_is_met(line->target, &line->reading);
}

static void add_crowds(struct table *table, struct cell cell, enum target_class class)
{
	for (size_t i = 0; i < ARRAY_LENGTH(crowds); i++) {
		cell.flood.sources = crowds[i];

		struct line line = measure(table, &cell, class);
		struct line *worst = &table->worst_examples[crowds[i] < FLOOD_MAX_SOURCES];

		add_line(table, &line);
		if (class == TARGET_CLASS_EXAMPLE && line.reading.ratio > worst->reading.ratio)
			*worst = line;
	}
}

static void add_scenario(struct table *table, const struct scenario *scenario, enum family family)
{
	AUTO_FREE char *rules = rules_text(scenario, family);
	struct cell cell = { scenario->name,
			     rules,
			     scenario->class == TARGET_CLASS_UNMATCHED ? NULL : "dns",
			     { family, .kind = scenario->kind,
			       .is_of_queries = scenario->is_of_queries },
			     scenario->banned };

	if (!scenario->is_of_queries) {
		add_crowds(table, cell, scenario->class);
		return;
	}
	cell.flood.sources = QUERYING_SOURCES;

	struct line line = measure(table, &cell, scenario->class);

	add_line(table, &line);
}

static int compare_lines(const void *a, const void *b)
{
	return THREE_WAY(((const struct line *)a)->reading.ratio,
			 ((const struct line *)b)->reading.ratio);
}

// Each load has other salts, so one source meets other slots. Leaves the lines in order of cost.
static void measure_loads(struct table *table, const struct scenario *scenario, enum family family,
			  struct line *lines, size_t count)
{
	AUTO_FREE char *rules = rules_text(scenario, family);
	struct cell cell = { scenario->name, rules, "dns", .flood = { family, .sources = 1 } };

	for (size_t i = 0; i < count; i++)
		lines[i] = measure(table, &cell, scenario->class);
	qsort(lines, count, sizeof(*lines), compare_lines);
}

static void add_load(struct table *table, struct line line, const char *rank, int loads)
{
	AUTO_FREE char *name = format_text("%s, %s of %d", line.name, rank, loads);

	line.name = name;
	add_line(table, &line);
}

static void add_cliffs(struct table *table, enum family family)
{
	struct line plain[LOADS], hemmed_in[LOADS_WITH_NEIGHBOURS];
	struct line *worst = &plain[LOADS - 1],
		    *worst_hemmed_in = &hemmed_in[LOADS_WITH_NEIGHBOURS - 1];

	measure_loads(table, &reloaded, family, plain, LOADS);
	measure_loads(table, &among_neighbours, family, hemmed_in, LOADS_WITH_NEIGHBOURS);
	worst->target = worst_hemmed_in->target =
		(struct target){ CLIFF_FACTOR * plain[LOADS / 2].reading.ratio,
				 "twice the median" };
	add_load(table, plain[LOADS / 2], "median", LOADS);
	add_load(table, *worst, "worst", LOADS);
	add_load(table, *worst_hemmed_in, "worst", LOADS_WITH_NEIGHBOURS);
}

static void add_examples(struct table *table, const struct examples *examples)
{
	vector_for_each(example, examples) {
		struct cell cell = *example;

		for (cell.flood.family = 0;
		     is_selected(table, example->name) && cell.flood.family < FAMILY_COUNT;
		     cell.flood.family++)
			add_crowds(table, cell, TARGET_CLASS_EXAMPLE);
	}
}

static void print_summary(const struct table *table)
{
	printf("\n%u of %u lines missed their targets.\n", table->misses, table->lines);
	if (!table->worst_examples[0].name)
		return;
	puts("The worst of the examples, with 4 Mi sources and with few:");
	for (size_t i = 0; i < ARRAY_LENGTH(table->worst_examples); i++)
		print_line(&table->worst_examples[i]);
}

int main(int argc, char **argv)
{
	CLEANUP(examples_free) struct examples examples = { 0 };
	struct table table = { meter_open(), .selection = argv + (argc > 0) };

	examples_read(&examples, "examples");
	target_print_heading("RULES");
	for (size_t i = 0; i < ARRAY_LENGTH(scenarios); i++)
		for (enum family family = 0; family < FAMILY_COUNT; family++)
			if (is_selected(&table, scenarios[i].name))
				add_scenario(&table, &scenarios[i], family);
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		if (is_selected(&table, reloaded.name) ||
		    is_selected(&table, among_neighbours.name))
			add_cliffs(&table, family);
	add_examples(&table, &examples);
	meter_close(&table.meter);
	if (!table.lines)
		errx(EXIT_FAILURE, "no row has such a name");
	print_summary(&table);
	return table.misses ? EXIT_FAILURE : EXIT_SUCCESS;
}
