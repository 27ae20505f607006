// What is found in the samples of a flood.
#include "control/patterns.h"

#include "../support/expect.h"
#include "../support/random.h"
#include "../support/text_builder.h"

enum { SAMPLES = 256 };

// A part of a flood. Whatever is not given is random.
struct sender {
	unsigned samples;
	enum family family;
	uint64_t network;
	unsigned network_bits;
	unsigned source_port;
	unsigned bytes;
	unsigned hop_limit;
};

#define V4_NETWORK(number, bits) .network = (uint64_t)(number) << 32, .network_bits = (bits)

static struct source sample_of(const struct sender *sender)
{
	uint64_t host = sender->network_bits < 64 ? random_next() >> sender->network_bits : 0;

	return (struct source){
		(sender->network | host) & (sender->family == FAMILY_V4 ? ~0ULL << 32 : ~0ULL),
		fingerprint_of(sender->family, sender->hop_limit ?: random_between(30, 250),
			       sender->bytes ?: random_between(60, 1500),
			       sender->source_port ?: random_between(1024, 65535))
	};
}

static void expect_patterns(const struct sender *senders, size_t sender_count, const char *expected)
{
	struct source samples[SAMPLES];
	struct pattern patterns[MAX_PATTERNS];
	AUTO_TEXT words = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < sender_count; i++)
		for (unsigned left = senders[i].samples; left; left--)
			samples[count++] = sample_of(&senders[i]);

	size_t found = patterns_find(samples, count, patterns);

	text_add(&words, "%s", found ? "" : "none");
	for (size_t i = 0; i < found; i++) {
		AUTO_FREE char *pattern = pattern_describe(&patterns[i]);

		text_add(&words, "%s%s", i ? "; " : "", pattern);
	}
	expect_text(words.data, expected);
}

#define EXPECT_PATTERNS(expected, ...) \
	do { \
		const struct sender senders[] = { __VA_ARGS__ }; \
		expect_patterns(senders, ARRAY_LENGTH(senders), expected); \
	} while (0)

Test(patterns, each_trait_is_found_alone)
{
	EXPECT_PATTERNS("IPv4, source port 123", { SAMPLES, .source_port = 123 });
	EXPECT_PATTERNS("IPv6, 468 bytes", { SAMPLES, FAMILY_V6, .bytes = 468 });
	EXPECT_PATTERNS("IPv4, TTL 57", { SAMPLES, .hop_limit = 57 });
	EXPECT_PATTERNS("from 198.18.0.0/15", { SAMPLES, V4_NETWORK(0xc6120000, 15) });
	EXPECT_PATTERNS("from 2001:db8:40::/44",
			{ SAMPLES, FAMILY_V6, .network = 0x20010db800400000, 44 });
}

Test(patterns, are_as_narrow_as_the_samples_allow)
{
	EXPECT_PATTERNS("from 198.18.7.0/24, source port 123, 468 bytes, TTL 57",
			{ SAMPLES, V4_NETWORK(0xc6120700, 24), 123, 468, 57 });
	EXPECT_PATTERNS("from 198.18.7.9", { SAMPLES, V4_NETWORK(0xc6120709, 32) });
	EXPECT_PATTERNS("from 2001:db8:1:2::/64",
			{ SAMPLES, FAMILY_V6, .network = 0x20010db800010002, 64 });
}

Test(patterns, are_not_widened_by_bystanders)
{
	EXPECT_PATTERNS("from 100.64.0.0/10, source port 123",
			{ 200, V4_NETWORK(0x64400000, 10), .source_port = 123 },
			{ 3, .source_port = 123 }, { 50, .family = FAMILY_V4 });
}

Test(patterns, several_floods_are_told_apart_up_to_eight)
{
	EXPECT_PATTERNS("IPv4, source port 123; IPv6, 468 bytes", { 150, .source_port = 123 },
			{ 100, FAMILY_V6, .bytes = 468 });
	EXPECT_PATTERNS("IPv4, source port 19; IPv4, source port 53; IPv4, source port 123; "
			"IPv4, source port 389; IPv4, source port 1900",
			{ 90, .source_port = 19 }, { 60, .source_port = 53 },
			{ 45, .source_port = 123 }, { 35, .source_port = 389 },
			{ 26, .source_port = 1900 });
	EXPECT_PATTERNS(
		"IPv4, source port 1; IPv4, source port 2; IPv4, source port 3; "
		"IPv4, source port 4; IPv4, source port 5; IPv4, source port 6; "
		"IPv4, source port 7; IPv4, source port 8",
		{ 28, .source_port = 1 }, { 28, .source_port = 2 }, { 28, .source_port = 3 },
		{ 28, .source_port = 4 }, { 28, .source_port = 5 }, { 28, .source_port = 6 },
		{ 28, .source_port = 7 }, { 28, .source_port = 8 }, { 28, .source_port = 9 });
}

Test(patterns, none_is_found_in_noise_or_in_too_few_samples)
{
	for (int round = 0; round < 100; round++)
		EXPECT_PATTERNS("none", { random_between(0, SAMPLES / 2), .family = FAMILY_V4 },
				{ random_between(0, SAMPLES / 2), .family = FAMILY_V6 });
	EXPECT_PATTERNS("none", { MIN_PATTERN_SAMPLES - 1, .source_port = 123 });
	EXPECT_PATTERNS("none", { 20, .source_port = 123 }, { 230, .family = FAMILY_V4 });
}
