#pragma once

#include "base/error.h"

// Writes one line to standard error, where a service manager adds the time.
PRINTF_LIKE(1) void log_line(const char *format, ...);
