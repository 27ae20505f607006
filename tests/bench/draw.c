// No expression makes two draws, since compilers would order them differently.
#include "draw.h"

#include <stdio.h>

#include "base/hash.h"
#include "base/memory.h"
#include "crowd.h"

// Lists leave the first sources alone, or a small crowd might never reach its service.
enum { MAX_DRAWN_LIMITS = 3, UNLISTED_SOURCES = 16 };

#define ONE_OF(draw, type, ...) \
	((const type[]){ \
		__VA_ARGS__ })[below(draw, sizeof((const type[]){ __VA_ARGS__ }) / sizeof(type))]
#define WORD_OF(draw, ...) ONE_OF(draw, word, __VA_ARGS__)
#define NUMBER_OF(draw, ...) ONE_OF(draw, uint32_t, __VA_ARGS__)

typedef const char *word;

struct draw {
	unsigned short state[3];
	struct flood flood;
	FILE *out;
};

enum excepted { EXCEPTS_NOTHING, EXCEPTS_SOURCES, EXCEPTS_NETWORKS, EXCEPTS_PORTS };

static const struct key {
	const char *per;
	enum excepted excepted;
	bool may_ban;
} keys[] = {
	{ "source", EXCEPTS_SOURCES, true },
	{ "source", EXCEPTS_SOURCES, true },
	{ "source", EXCEPTS_SOURCES, true },
	{ "source, prefix: {v4: 30, v6: 56}", EXCEPTS_NETWORKS, true },
	{ "network", EXCEPTS_NETWORKS, true },
	{ "network", EXCEPTS_NETWORKS, true },
	{ "destination", EXCEPTS_NOTHING, false },
	{ "port", EXCEPTS_PORTS, false },
	{ "source-port", EXCEPTS_PORTS, false },
	{ "[source, port]", EXCEPTS_SOURCES, false },
	{ "[source, source-port]", EXCEPTS_SOURCES, false },
	{ "[network, destination]", EXCEPTS_NOTHING, false },
	{ "[destination, port]", EXCEPTS_PORTS, false },
};

enum measure { MEASURE_PACKETS, MEASURE_BYTES, MEASURE_CONNECTIONS, MEASURE_CONCURRENT };

static uint32_t below(struct draw *draw, size_t bound)
{
	return (uint32_t)((uint64_t)nrand48(draw->state) * bound >> 31);
}

static bool one_in(struct draw *draw, uint32_t odds)
{
	return below(draw, odds) == 0;
}

static void draw_flood(struct draw *draw)
{
	struct flood *flood = &draw->flood;

	flood->family = below(draw, FAMILY_COUNT);
	flood->kind = NUMBER_OF(draw, FLOOD_UDP, FLOOD_UDP, FLOOD_UDP, FLOOD_SYN, FLOOD_SYN,
				FLOOD_SYN, FLOOD_ACK, FLOOD_RST);
	flood->sources = NUMBER_OF(draw, 1, 1, 16, 256, 1 << 10, 1 << 10, FLOOD_MAX_SOURCES,
				   FLOOD_MAX_SOURCES);
	flood->port = (uint16_t)NUMBER_OF(draw, 53, 443, 5060, 27015);
	flood->has_vlan_tag = one_in(draw, 5);
	flood->varies_source_port = one_in(draw, 2);
	if (flood->kind == FLOOD_UDP || flood->kind == FLOOD_ACK)
		flood->frame_bytes = (uint16_t)NUMBER_OF(draw, 0, 0, 128, 512, 1514);
}

static void write_prefix(struct draw *draw, struct prefix prefix)
{
	char text[PREFIX_TEXT_BYTES];

	fprintf(draw->out, "\"%s\"", prefix_format(&prefix, text));
}

static void write_rate(struct draw *draw, enum measure measure)
{
	if (measure == MEASURE_CONCURRENT)
		fprintf(draw->out, "%u", NUMBER_OF(draw, 5, 30, 200, 10000));
	else if (measure == MEASURE_BYTES)
		fputs(WORD_OF(draw, "64 KiB/s", "4 Mbit/s", "20 MB/s", "200 Mbit/s", "1 Gbit/s",
			      "100 Gbit/s", "100 MB/min"),
		      draw->out);
	else if (measure == MEASURE_CONNECTIONS)
		fputs(WORD_OF(draw, "10 connections/min", "100 connections/h", "20 connections/s",
			      "300 connections/s", "3000 connections/s", "50k connections/s"),
		      draw->out);
	else
		fputs(WORD_OF(draw, "60 packets/min", "10 packets/s", "100 packets/s",
			      "500 packets/10s", "2000 packets/s", "50k packets/s", "1M packets/s",
			      "100M packets/s"),
		      draw->out);
}

static void write_algorithm(struct draw *draw, enum measure measure)
{
	if (one_in(draw, 4))
		fputs(WORD_OF(draw, ", algorithm: fixed-window", ", algorithm: sliding-window",
			      ", warm-up: 10s"),
		      draw->out);
	else if (one_in(draw, 3))
		fprintf(draw->out, ", burst: %s",
			measure == MEASURE_BYTES ? WORD_OF(draw, "16 KiB", "256 KiB", "10 MB")
						 : WORD_OF(draw, "1", "20", "200", "5000"));
}

// Half of the time, those of sources and ports begin with the flood's own.
static void write_exceptions(struct draw *draw, enum excepted excepted, enum measure measure)
{
	enum family family = draw->flood.family;
	uint32_t count = NUMBER_OF(draw, 1, 1, 3, 20, 1000), first = below(draw, 2);

	fprintf(draw->out, ",\n        # %u exceptions\n        except: {", count);
	for (uint32_t i = first; i < first + count; i++) {
		fputs(i == first ? "" : ", ", draw->out);
		if (excepted == EXCEPTS_PORTS)
			fprintf(draw->out, "%u", draw->flood.port + 3 * i);
		else if (excepted == EXCEPTS_NETWORKS)
			write_prefix(draw, crowd_network(family, i));
		else
			write_prefix(draw, i ? crowd_listed_address(family, i)
					     : crowd_address(family, 0));
		fputs(": ", draw->out);
		write_rate(draw, measure);
	}
	fputs("}", draw->out);
}

static void write_ban(struct draw *draw)
{
	fprintf(draw->out, ", ban: {after: %u, for: 10m", NUMBER_OF(draw, 10, 200));
	fputs(draw->flood.kind == FLOOD_UDP || one_in(draw, 3) ? ", unproven: true}" : "}",
	      draw->out);
}

static void write_limit(struct draw *draw, const char *indent, uint32_t number)
{
	const struct key *key = one_in(draw, 3) ? NULL : &keys[below(draw, ARRAY_LENGTH(keys))];
	enum measure measure =
		draw->flood.kind == FLOOD_UDP
			? NUMBER_OF(draw, MEASURE_PACKETS, MEASURE_PACKETS, MEASURE_BYTES)
			: NUMBER_OF(draw, MEASURE_PACKETS, MEASURE_PACKETS, MEASURE_BYTES,
				    MEASURE_CONNECTIONS, MEASURE_CONNECTIONS, MEASURE_CONNECTIONS,
				    MEASURE_CONCURRENT);

	fprintf(draw->out, "%slimit%u: {%s: ", indent, number,
		measure == MEASURE_CONCURRENT ? "concurrent" : "rate");
	write_rate(draw, measure);
	if (key)
		fprintf(draw->out, ", per: %s", key->per);
	if (measure != MEASURE_CONCURRENT)
		write_algorithm(draw, measure);
	if (key && key->may_ban && measure != MEASURE_CONCURRENT && one_in(draw, 4))
		write_ban(draw);
	if (one_in(draw, 10))
		fputs(", refuse: reject", draw->out);
	if (one_in(draw, 8))
		fputs(", dry-run: true", draw->out);
	if (key && key->excepted && one_in(draw, 4))
		write_exceptions(draw, key->excepted, measure);
	fputs("}\n", draw->out);
}

static bool covers_a_first_source(const struct prefix *prefix)
{
	for (uint32_t turn = 0; turn < UNLISTED_SOURCES; turn++) {
		struct prefix source = crowd_address(prefix->family, turn);

		if (prefix_contains(prefix, &source))
			return true;
	}
	return false;
}

// Of both families, and mostly of single addresses.
static void write_list(struct draw *draw, const char *name, uint32_t count)
{
	fprintf(draw->out, "# %u entries\n%s: [", count, name);
	while (count) {
		enum family family = below(draw, FAMILY_COUNT);
		uint32_t entry = below(draw, FLOOD_MAX_SOURCES);
		struct prefix prefix = one_in(draw, count > 100 ? 100 : 3)
					       ? crowd_network(family, entry)
					       : crowd_address(family, entry);

		if (covers_a_first_source(&prefix))
			continue;
		write_prefix(draw, prefix);
		fputs(--count ? ", " : "]\n", draw->out);
	}
}

static void write_settings(struct draw *draw)
{
	if (one_in(draw, 6))
		fputs("dry-run: true\n", draw->out);
	if (one_in(draw, 6))
		fputs("challenge: false\n", draw->out);
	if (one_in(draw, 4))
		write_list(draw, "allow", NUMBER_OF(draw, 1, 5, 50));
	if (one_in(draw, 4))
		write_list(draw, "deny", NUMBER_OF(draw, 3, 300, 20000));
	if (one_in(draw, 8))
		write_list(draw, "proxies", NUMBER_OF(draw, 1, 20));
}

// It comes first and shares the port, but the flood is not its own.
static void write_other_service(struct draw *draw)
{
	fprintf(draw->out, "  other: {match: [udp/%u, tcp/%u], %s, limits: {" EACH "}}\n",
		draw->flood.port, draw->flood.port,
		WORD_OF(draw, "from-port: [19, 123, 1900]",
			"from: [198.19.0.0/16, \"2001:db8:1::/48\"]",
			"to: [198.18.0.3, \"2001:db8::3\"]"));
}

static void write_match(struct draw *draw)
{
	const char *transport = draw->flood.kind == FLOOD_UDP ? "udp" : "tcp";
	unsigned port = draw->flood.port;

	if (one_in(draw, 8))
		fprintf(draw->out, "    match: %s\n", WORD_OF(draw, transport, "any"));
	else if (one_in(draw, 4))
		fprintf(draw->out, "    match: %s/%u-%u\n", transport, port, port + 15);
	else if (one_in(draw, 4))
		fprintf(draw->out, "    match: [udp/%u, tcp/%u]\n", port, port);
	else
		fprintf(draw->out, "    match: %s/%u\n", transport, port);
	if (one_in(draw, 8))
		fputs("    to: [198.18.0.0/24, \"2001:db8::/64\"]\n", draw->out);
}

static void write_rules(struct draw *draw)
{
	uint32_t limits = 1 + below(draw, MAX_DRAWN_LIMITS);

	write_settings(draw);
	if (one_in(draw, 5)) {
		fputs("limits:\n", draw->out);
		write_limit(draw, "  ", limits--);
	}
	fputs("services:\n", draw->out);
	if (one_in(draw, 4))
		write_other_service(draw);
	fputs("  " DRAWN_SERVICE ":\n", draw->out);
	write_match(draw);
	if (one_in(draw, 8))
		fputs("    refuse: reject\n", draw->out);
	fputs(limits ? "    limits:\n" : "", draw->out);
	for (uint32_t number = 1; number <= limits; number++)
		write_limit(draw, "      ", number);
}

char *draw_case(uint32_t seed, uint32_t number, struct flood *flood)
{
	uint64_t hash = hash_bytes(0, (uint32_t[]){ seed, number }, 2 * sizeof(seed));
	char *text;
	size_t bytes;
	struct draw draw = {
		{ (uint16_t)hash, (uint16_t)(hash >> 16), (uint16_t)(hash >> 32) },
		.out = must_exist(open_memstream(&text, &bytes)),
	};

	draw_flood(&draw);
	write_rules(&draw);
	fclose(draw.out);
	*flood = draw.flood;
	return text;
}
