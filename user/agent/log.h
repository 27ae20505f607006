#pragma once

#include <stdio.h>

// Writes one line to standard error, where a service manager adds the time.
#define log_line(format, ...) fprintf(stderr, "weir agent: " format "\n", ##__VA_ARGS__)
