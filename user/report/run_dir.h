// The agent's directory, as every process finds it.
#pragma once

#include <sys/un.h>

#define REPORT_SOCKET "report.sock"
#define STATUS_SOCKET "status.sock"

const char *run_dir(void);
// The path is empty if it would not fit.
struct sockaddr_un run_dir_socket(const char *name);
