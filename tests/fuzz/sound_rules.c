// It is linked only where it is used, since some targets have the programs' maps in them already.
#include "fuzz.h"
#include "plan/compile.h"
#include "plan/decision.h"

#define SAME_ITEMS(a, b) \
	((a).count == (b).count && \
	 (!(a).count || memcmp((a).items, (b).items, (a).count * sizeof(*(a).items)) == 0))

static int compile(struct rules *rules, struct plan *plan, struct error *error)
{
	const struct plan_inputs inputs = { .tick_ns = 4 * NS_PER_MS };

	return rules_read(rules, error) ? -1 : plan_compile(rules, &inputs, plan, error);
}

// The lock-out check runs the programs' code, which here would trap on a division by zero. Only a
// list or a limit of nothing may shut a packet out.
static void require_decided(const struct plan *plan, const struct service *service, uint32_t target)
{
	bool may_shut_out = plan->settings.host_filter_shift;
	struct packet packet = { .field = { 0xc612000100000000, [FIELD_DESTINATION_PORT] =
									target % PORT_COUNT },
				 .transport = (uint8_t)(target / PORT_COUNT),
				 .traits = target < PORT_COUNT ? 0 : TRAIT_NO_NEW_CONNECTION };

	vector_for_each(limit, &plan->limits)
		may_shut_out |= (limit->features & FEATURE_ADMITS_NOTHING) != 0;
	REQUIRE(!plan_shuts_out(plan, &packet, service->direction, (struct by_hand){ 0 }) ||
		may_shut_out);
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
	vector_for_each(service, &rules->services)
		vector_for_each(match, &service->matches)
			require_decided(&plan, service, match->first_target);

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
