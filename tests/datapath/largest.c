// The most that rules can ask for: every feature, every count at its limit, and deep trees.
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <limits.h>

#include "../support/text_builder.h"
#include "datapath/load/loader.h"
#include "datapath/load/skeleton.h"
#include "fixture.h"

enum { VERIFIER_MAX_INSTRUCTIONS = 1000000, FULL_SERVICES = 11, EXCEPTED_RATES = 4 };

// Prefixes that each lie just inside the last, which is what makes a tree deep.
static void add_nested_prefixes(struct text *yaml, unsigned first_length, bool as_siblings,
				const char *suffix)
{
	for (unsigned length = first_length; length <= 128; length += 2) {
		struct prefix prefix = address("2001:db8:5555:5555:5555:5555:5555:5555");
		char text[PREFIX_TEXT_BYTES];

		prefix.address[(length - 1) / 8] ^=
			(uint8_t)(as_siblings << (7 - (length - 1) % 8));
		prefix_shorten(&prefix, length);
		text_add(yaml, "'%s'%s, ", prefix_format(&prefix, text), suffix);
	}
}

static void add_limits(struct text *yaml, unsigned count, bool dry_run)
{
	static const char *const kinds[] = {
		"rate: 3 pps, per: source",
		"rate: 1 Gbit/s, burst: 64 KiB",
		"rate: 9 cps, per: [network, destination, port, source-port], prefix: {v6: 100}",
	};

	text_add(yaml, "limits: {");
	for (unsigned i = 0; i < count; i++)
		text_add(yaml, "l%u: {%s%s}, ", i, kinds[i % ARRAY_LENGTH(kinds)],
			 dry_run ? ", dry-run: true" : "");
	text_add(yaml, "}");
}

// Has one excepted rate and one excepted count.
static void add_every_feature(struct text *yaml, const char *name, const char *direction)
{
	text_add(yaml,
		 "  %s: {match: tcp/1, direction: %s, refuse: {divert: 8080}, "
		 "breaker: {error-ratio: 50%%, slow: 1s, slow-ratio: 50%%, per: destination, "
		 "cut: true, recover: 5s, refuse: busy}, limits: {"
		 "fixed: {rate: 5 pps, algorithm: fixed-window, refuse: reject}, "
		 "sliding: {rate: 5 MB/s, algorithm: sliding-window, per: network, refuse: busy}, "
		 "paced: {rate: 5 pps, warm-up: 10s, queue: 1s, scope: fleet}, "
		 "bans: {rate: 5 cps, per: source, ban: {after: 5, for: 1h, everywhere: %s}}, "
		 "dry: {rate: 5 pps, per: source, dry-run: true, "
		 "ban: {after: 5, for: 1h, unproven: true}}, "
		 "open: {concurrent: 5}, "
		 "ports: {concurrent: 5, per: source-port, except: {1: 9, 70-9000: 9}}, "
		 "sources: {rate: 5 pps, per: source, except: {",
		 name, direction, strcmp(direction, "in") == 0 ? "true" : "false");
	add_nested_prefixes(yaml, 36, true, ": 9 pps");
	text_add(yaml, "}}}}\n");
}

// With its route and its own requests, each takes three rows.
static void add_requests(struct text *yaml)
{
	text_add(yaml,
		 "  read: {match: tcp/2, protocol: http, "
		 "breaker: {error-ratio: 50%%, timeout: 1s, cut: true}, "
		 "limits: {each: {per: source, rate: 5 requests/s, ban: {after: 5, for: 1h}}}, "
		 "routes: {one: {method: GET, host: a.example, path: '/a/:id/*', limits: {"
		 "text: {per: [param id, query q, cookie c, path], rate: 5 requests/s}, "
		 "user: {per: header X-User, concurrent: 5 requests, except: {a: 9 requests}}, "
		 "paced: {rate: 5 requests/s, queue: 1s}}}}}\n");
	text_add(
		yaml,
		"  names: {match: [udp/3, tcp/3], protocol: dns, refuse: reject, "
		"routes: {one: {zone: a.example, type: ANY, limits: {"
		"total: {rate: 5 requests/s}, each: {per: [name, type], rate: 5 requests/s}}}}}\n");
}

static void add_deepest_rules(struct text *yaml)
{
	text_add(yaml, "fleet: {redis: 'redis://198.18.9.8', name: edge}\n");
	text_add(yaml, "system: {cpu: 80%%, concurrent: 5000}\nproxies: [198.18.9.9]\nallow: [");
	add_nested_prefixes(yaml, 35, false, "");
	text_add(yaml, "]\ndeny: [");
	add_nested_prefixes(yaml, 36, false, "");
	text_add(yaml, "]\n");
	add_limits(yaml, MAX_TOP_LIMITS, false);
	text_add(yaml, "\nservices:\n");
	add_every_feature(yaml, "all-in", "in");
	add_every_feature(yaml, "all-out", "out");
	add_requests(yaml);
	text_add(yaml, "  deep: {match: [gre, any], interface: eth0, from-port: [1, 3, 70, 9000], "
		       "from: [");
	add_nested_prefixes(yaml, 36, true, "");
	text_add(yaml, "], to: [");
	add_nested_prefixes(yaml, 36, true, "");
	text_add(yaml, "], ");
	add_limits(yaml, MAX_SERVICE_LIMITS, false);
	text_add(yaml, "}\n  tried: {match: udp/1, from: ['2001:db8:64::/96'], limits: "
		       "{l: {rate: 5 pps, per: destination, prefix: {v6: 70}, dry-run: true}}");
	text_add(yaml, "}\n  leaving: {match: any, direction: out, cgroup: [a, a/b], ");
	add_limits(yaml, MAX_SERVICE_LIMITS, true);
	text_add(yaml, "}\n");
}

static void add_remaining_services(struct text *yaml)
{
	unsigned limits_left =
		MAX_LIMITS - MAX_TOP_LIMITS - FULL_SERVICES * MAX_SERVICE_LIMITS - EXCEPTED_RATES;

	for (unsigned port = FULL_SERVICES; port < MAX_SERVICES; port++) {
		unsigned count = limits_left / (MAX_SERVICES - port);

		text_add(yaml, "  s%u: {match: tcp/%u, ", port, port);
		add_limits(yaml, count, false);
		text_add(yaml, "}\n");
		limits_left -= count;
	}
}

static unsigned verified_instructions(int program)
{
	struct bpf_prog_info info = { 0 };
	__u32 bytes = sizeof(info);

	cr_assert(bpf_obj_get_info_by_fd(program, &info, &bytes) == 0);
	return info.verified_insns;
}

// The verifier skips what a flag turns off, so a new feature has to join these rules.
static void expect_every_flag_on(const struct btf *types, const struct settings *settings)
{
	int id = btf__find_by_name_kind(types, "settings", BTF_KIND_STRUCT);

	cr_assert(id > 0);

	const struct btf_type *type = btf__type_by_id(types, (__u32)id);

	for (__u32 i = 0; i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];
		const char *name = btf__name_by_offset(types, member->name_off);
		size_t offset = btf_member_bit_offset(type, i) / CHAR_BIT;

		if (btf__resolve_size(types, member->type) == sizeof(bool) &&
		    offset != offsetof(struct settings, simulated) &&
		    offset != offsetof(struct settings, only_watches_egress) &&
		    offset != offsetof(struct settings, dry_deny))
			cr_expect(((const char *)settings)[offset], "these rules leave %s off",
				  name);
	}
}

// Two of the programs hold the parsers of requests as well as a whole decision.
static unsigned most_instructions(const char *name)
{
	bool has_parsers = strcmp(name, "weir_streams") == 0 || strcmp(name, ASK_PROGRAM) == 0;

	return has_parsers ? VERIFIER_MAX_INSTRUCTIONS / 3 * 2 : VERIFIER_MAX_INSTRUCTIONS / 2;
}

// The simulator's programs have the kernel's clocks pruned away, so this loads those of `up`.
static void expect_room_in_the_verifier(const struct rules *rules)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct overrides overrides = overrides_carry(&(struct overrides){ 0 }, rules, &arena);
	AUTO_PLAN plan = plan_overridden(rules, &overrides);
	CLEANUP(program_free) struct program program = { 0 };
	struct program_options options = { .adopts = true, .tc_mode = { true, { 1 } } };
	struct bpf_program *entry;
	struct error error;

	memset(options.wanted, true, sizeof(options.wanted));
	assert_succeeds(program_load(&program, &plan, &options, &error), error);
	expect_every_flag_on(bpf_object__btf(program.skeleton->obj), &plan.settings);
	bpf_object__for_each_program(entry, program.skeleton->obj) {
		const char *name = bpf_program__name(entry);

		cr_assert(program_entry(&program, name) >= 0, "these rules have no use for %s",
			  name);

		unsigned count = verified_instructions(program_entry(&program, name));

		cr_log_info("%s: %u instructions verified", name, count);
		expect_between(count, 1, most_instructions(name), "In %s.", name);
	}
}

// Features and depths decide the verifier's work, so this is the quick way to try another kernel.
Test(largest, programs_take_their_share_of_the_verifier)
{
	AUTO_TEXT yaml = { 0 };

	require_kernel();
	add_deepest_rules(&yaml);

	AUTO_RULES rules = rules_of(yaml.data);

	expect_room_in_the_verifier(&rules);
}

Test(largest, rules_work_and_take_their_share_of_the_verifier)
{
	AUTO_TEXT yaml = { 0 };

	require_kernel();
	add_deepest_rules(&yaml);
	add_remaining_services(&yaml);
	load_rules(COARSE_TICK_NS, yaml.data);
	for_each_family(family) {
		struct flow last = flow_to(client(family, 1, 1), MAX_SERVICES - 1);

		expect_number(drain(tcp_frame(last, TCP_BIT_SYN)), 3);
	}
	cr_expect(passes(udp_frame(flow_to(address("2001:db8:5555:5555:5555:5555:5555:5554"), 1))));
	cr_expect(
		!passes(udp_frame(flow_to(address("2001:db8:5555:5555:5555:5555:5555:5555"), 1))));
	expect_room_in_the_verifier(loaded_rules());
}
