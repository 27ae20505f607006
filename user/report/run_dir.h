// The agent's directory, as every process finds it.
#pragma once

#include <sys/un.h>

#include "base/error.h"

#define REPORT_SOCKET "report.sock"
#define STATUS_SOCKET "status.sock"
#define AGENT_LOCK "agent.lock"
#define ADMIT_LOCK "admit.lock" // held while --admit is served

const char *run_dir(void);
// The path is empty if it would not fit.
struct sockaddr_un run_dir_socket(const char *name);

// Makes the directory if need be. Returns the descriptor that holds the lock, and fails if another
// agent has it.
int run_dir_lock(const char *name, struct error *error);
bool run_dir_is_locked(const char *name);
