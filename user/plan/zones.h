// Compiles the routes of a DNS service to words: one for each zone, or each zone and type.
#pragma once

#include "plan/plan.h"

// `number` is that of the protocol's plan.
void plan_zones(struct plan *plan, const struct service *service, uint32_t number,
		struct dns_plan *dns);

// Of a name or a type as the rules' model has it.
uint64_t plan_hash_dns_name(const struct plan *plan, const char *name);
uint64_t plan_hash_dns_type(const struct plan *plan, const char *type);
