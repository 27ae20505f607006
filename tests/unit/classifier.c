// The port table and its trees, against reading the services from the top.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/random.h"
#include "packets.h"

enum { ROUNDS = 60, MAX_RANDOM_SERVICES = 8 };

struct probes {
	struct probe *items;
	size_t count;
	size_t capacity;
};

static void add_transports(struct probes *probes, struct probe probe)
{
	for (probe.transport = TRANSPORT_ICMP; probe.transport <= TRANSPORT_OTHER;
	     probe.transport++)
		*vector_append(probes) = probe;
	for (probe.transport = TRANSPORT_TCP; probe.transport <= TRANSPORT_UDP; probe.transport++) {
		for (unsigned to = WORLD_FIRST_PORT; to <= WORLD_LAST_PORT; to++) {
			for (unsigned from = WORLD_FIRST_SOURCE_PORT;
			     from <= WORLD_LAST_SOURCE_PORT; from++) {
				probe.flow.source_port = (uint16_t)from;
				probe.flow.destination_port = (uint16_t)to;
				*vector_append(probes) = probe;
			}
		}
	}
}

static struct probes every_kind_of_packet(void)
{
	struct probes probes = { 0 };

	for_each_family(family) {
		for (size_t pair = 0; pair < (size_t)WORLD_HOSTS * WORLD_HOSTS; pair++) {
			struct flow flow = { .source = world_host(family, pair / WORLD_HOSTS),
					     .destination =
						     world_host(family, pair % WORLD_HOSTS) };

			for (unsigned variant = 0; variant < 2 * DIRECTION_COUNT; variant++)
				add_transports(&probes, (struct probe){ .flow = flow,
									.direction = variant / 2,
									.spared = variant % 2 });
		}
	}
	return probes;
}

static const struct service *planned_service(const struct rules *rules, const struct plan *plan,
					     const struct probe *probe)
{
	struct packet packet = packet_of(probe);
	uint32_t row = plan->ports[probe->direction]
				  [target_of(probe->transport, probe->flow.destination_port)];
	uint32_t index =
		look_up_within(plan, row & ~PORT_NAMED, plan->settings.tree_depth, &packet);

	return index == SERVICE_UNMATCHED ? NULL
					  : &rules->services.items[index - BUILTIN_SERVICE_COUNT];
}

// A service that would get only the packets that broad rules spare counts as never matching.
static const struct service *first_never_matching(const struct rules *rules,
						  const struct probes *probes)
{
	bool matched[MAX_RANDOM_SERVICES] = { 0 };

	vector_for_each(probe, probes) {
		const struct service *service = probe->spared ? NULL : model_service(rules, probe);

		if (service)
			matched[service - rules->services.items] = true;
	}
	for (size_t i = 0; i < rules->services.count; i++)
		if (!matched[i])
			return &rules->services.items[i];
	return NULL;
}

// Returns whether the rules were valid.
static bool compare_with_model(const char *yaml, const struct probes *probes)
{
	AUTO_RULES rules = rules_of(yaml);
	AUTO_PLAN plan = { 0 };
	const struct service *idle = first_never_matching(&rules, probes);
	struct error error = { 0 };

	try_plan(&rules, NULL, &plan, &error);
	if (idle) {
		AUTO_FREE char *message = format_text("service '%s' can never match", idle->name);

		expect_text_has(error.text, message, "For\n%s", yaml);
		return false;
	}
	cr_assert(!error.text[0], "%s:\n%s", error.text, yaml);
	vector_for_each(probe, probes)
		if (planned_service(&rules, &plan, probe) != model_service(&rules, probe))
			cr_assert_fail("packet %td goes astray in\n%s", probe - probes->items,
				       yaml);
	return true;
}

Test(classifier, agrees_with_file_order_and_finds_services_that_never_match)
{
	AUTO_FREE struct probes probes = every_kind_of_packet();
	unsigned valid = 0;

	for (unsigned round = 0; round < ROUNDS; round++) {
		AUTO_TEXT yaml = { 0 };

		text_add(&yaml, "services:\n");
		for (unsigned i = random_between(2, MAX_RANDOM_SERVICES); i; i--) {
			text_add(&yaml, "  s%u: {", i);
			add_random_match(&yaml);
			text_add(&yaml, "}\n");
		}
		valid += compare_with_model(yaml.data, &probes);
	}
	expect_between(valid, ROUNDS / 10, ROUNDS - ROUNDS / 10);
}

Test(classifier, a_service_can_be_hidden_by_several_together)
{
	struct error error;

	cr_assert(try_check("services:\n"
			    "  low: {match: tcp/80, from: 198.18.0.0/16}\n"
			    "  high: {match: tcp, from: 198.19.0.0/16}\n"
			    "  both: {match: tcp/80, from: 198.18.0.0/15}\n",
			    &error));
	expect_text_has(error.text, "rules.yaml:4:3: service 'both' can never match");
}

Test(classifier, many_services_on_one_port_are_told_apart)
{
	enum { TENANTS = 1000 };
	AUTO_TEXT yaml = { 0 };
	char text[PREFIX_TEXT_BYTES];

	text_add(&yaml, "services:\n");
	for (unsigned i = 0; i < TENANTS; i++) {
		struct prefix tenant = stranger(i % 2, 37 * i);

		text_add(&yaml, "  s%u: {match: tcp/65535, from: '%s'}\n", i,
			 prefix_format(&tenant, text));
	}

	AUTO_RULES rules = rules_of(yaml.data);
	AUTO_PLAN plan = plan_of(&rules, NULL);

	for (unsigned i = 0; i < 37 * TENANTS; i++) {
		struct probe probe = { .flow = flow_to(stranger(i / 37 % 2, i), 65535) };

		if (planned_service(&rules, &plan, &probe) !=
		    (i % 37 ? NULL : &rules.services.items[i / 37]))
			cr_assert_fail("source %u goes astray", i);
	}
}
