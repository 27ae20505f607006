// What weir needs of the kernel, and one-line explanations for when it is missing.
#pragma once

#include <linux/capability.h>

#include "plan/plan.h"

// Readies libbpf for weir's programs, and silences it unless $WEIR_DEBUG is set.
void kernel_init(void);

int kernel_check_privileges(struct error *error);
bool kernel_grants(unsigned capability);

// Explains why loading failed with the positive errno `code`.
int kernel_explain_load(int code, struct error *error);

// The text that the kernel attached to its last netlink refusal, or "". Reading clears it.
const char *kernel_take_message(void);

// Fills in all but the identities.
int kernel_plan_inputs(struct plan_inputs *inputs, struct error *error);

// Whether br_netfilter shows bridged packets to the IP firewall, in this network namespace.
bool kernel_filters_bridges(void);

// Tells this network namespace from every other since boot.
uint64_t kernel_namespace_cookie(void);
