// Checks what `weir check` says of wrong rules, and where.
#pragma once

// A ^ in `marked_yaml` stands before the character that the message must point at.
void expect_refusal(const char *marked_yaml, const char *message_part);
