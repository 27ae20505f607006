// Plans how a limit's state is carried from its previous numbers to its new ones.
#include "plan/stages.h"

// A carried debt is rounded down, so that a bucket never loses its last whole packet.
static struct ratio ratio_of(uint64_t times, uint64_t per)
{
	if (!times || !per)
		return (struct ratio){ 1, 1 };

	uint64_t common = (uint64_t)greatest_common_divisor(times, per);
	struct ratio ratio = { times / common, per / common };

	while ((uint128)ratio.times * ratio.per > UINT64_MAX)
		ratio = (struct ratio){ ratio.times / 2, (ratio.per + 1) / 2 };
	return ratio;
}

void plan_carry(struct plan *plan, const struct limit_plan *previous,
		const struct limit_plan *limit)
{
	*vector_append(&plan->carries) = (struct carry){
		.previous = *previous,
		.limit = *limit,
		.depth = ratio_of(limit->depth, previous->depth),
		.cost = ratio_of(limit->unit_cost, previous->unit_cost),
		.window = ratio_of(limit->window, previous->window),
		.warm_up_period = ratio_of(limit->warm_up.period, previous->warm_up.period),
		.warm_up_step = ratio_of(limit->warm_up.step, previous->warm_up.step),
	};
}
