// Reads the state of the host from /proc and /sys/fs/cgroup.
#pragma once

#include "supervisor/supervisor.h"

// A cgroup around this process that has a CPU quota.
struct quota {
	char *usage_path;
	const char *usage_key; // what precedes the number in that file
	double usage_per_second;
	double cores;
	double usage;
};

struct sensors {
	char *root;
	struct host_ports *ports;
	VECTOR(struct quota) quotas;
	uint64_t quotas_found_ns;
	uint64_t sampled_ns;
	double busy_ticks;
	double all_ticks;
	double stalled_us;
	double overflows;
	uint64_t overflows_read_ns;
	uint64_t overflowed_ns;
};

// Paths are taken under `root`, which is "" but in tests.
void sensors_open(struct sensors *sensors, const char *root);
void sensors_close(struct sensors *sensors);

// Reads what the rule has thresholds for, since the last sample. CPU is the fullest of the host
// and each quota. Fails, with the rest still read, if the kernel does not offer one of them.
int sensors_sample(struct sensors *sensors, const struct system_rule *rule, uint64_t now_ns,
		   struct host_sample *sample, struct error *error);

// Whether a listener's accept queue has been full in the last few seconds.
bool sensors_listeners_overflow(struct sensors *sensors, uint64_t now_ns);
