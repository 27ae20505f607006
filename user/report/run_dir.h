// The agent's directory, as every process finds it.
#pragma once

#include <sys/un.h>

#include "base/json.h"

#define REPORT_SOCKET "report.sock"
#define STATUS_SOCKET "status.sock"

const char *run_dir(void);
// The path is empty if it would not fit.
struct sockaddr_un run_dir_socket(const char *name);

// It does not wait for an answer.
bool agent_listens(void);
// Returns null if no agent answers within a second.
json_t *agent_ask_status(void);
