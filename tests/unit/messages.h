// Checks what `weir check` says of wrong rules, and where.
#pragma once

#include <stddef.h>

// A ^ in `marked_yaml` stands before the character that the message must point at.
void expect_refusal(const char *marked_yaml, const char *message_part);

typedef const char *const refusal[2]; // the two arguments of expect_refusal()

void expect_refusals(const refusal *cases, size_t count);
