#include "agent/sensors.h"

#include <math.h>
#include <string.h>

#include "base/file.h"

#define CGROUPS "/sys/fs/cgroup"
#define QUOTA_REFRESH_NS (5 * NS_PER_SECOND)
#define OVERFLOW_REFRESH_NS (500 * NS_PER_MS)
#define OVERFLOW_MEMORY_NS (3 * NS_PER_SECOND)
#define US_PER_SECOND 1e6

// The fields of /proc/stat's first line that are not counted twice, and those among them that are
// idle.
enum { STAT_FIELDS = 8, STAT_IDLE = 3, STAT_IOWAIT = 4 };

// Returns null for a file that cannot be read.
static char *read_under(const struct sensors *sensors, const char *dir, const char *name)
{
	AUTO_FREE char *path = format_text("%s%s%s", sensors->root, dir, name);

	return file_peek(path);
}

// The number after the first `key` in the file, or NAN.
static double read_number(const struct sensors *sensors, const char *dir, const char *name,
			  const char *key)
{
	AUTO_FREE char *text = read_under(sensors, dir, name);
	const char *found = text ? strstr(text, key) : NULL;
	char *end = NULL;
	double number = found ? strtod(found + strlen(key), &end) : 0;

	return found && end != found + strlen(key) ? number : NAN;
}

static void add_quota(struct sensors *sensors, double cores, struct quota quota)
{
	quota.cores = cores;
	quota.usage = read_number(sensors, quota.usage_path, "", quota.usage_key);
	if (cores > 0 && !isnan(quota.usage))
		*vector_append(&sensors->quotas) = quota;
	else
		free(quota.usage_path);
}

// Looks at the cgroup and each above it. In a container only the topmost may be there to read.
static void find_quotas_from(struct sensors *sensors, char *cgroup, bool is_v2)
{
	for (char *end = cgroup + strlen(cgroup); end; end = strrchr(cgroup, '/')) {
		*end = '\0';

		AUTO_FREE char *dir = format_text(CGROUPS "%s%s", is_v2 ? "" : "/cpu", cgroup);

		if (is_v2)
			add_quota(sensors,
				  read_number(sensors, dir, "/cpu.max", "") /
					  read_number(sensors, dir, "/cpu.max", " "),
				  (struct quota){ format_text("%s/cpu.stat", dir), "usage_usec",
						  .usage_per_second = US_PER_SECOND });
		else
			add_quota(sensors,
				  read_number(sensors, dir, "/cpu.cfs_quota_us", "") /
					  read_number(sensors, dir, "/cpu.cfs_period_us", ""),
				  (struct quota){
					  format_text(CGROUPS "/cpuacct%s/cpuacct.usage", cgroup),
					  "", .usage_per_second = NS_PER_SECOND });
	}
}

static void forget_quotas(struct sensors *sensors)
{
	vector_for_each(quota, &sensors->quotas)
		free(quota->usage_path);
	sensors->quotas.count = 0;
}

// Each line is ID:CONTROLLERS:PATH, and version 2's has no controllers.
static void find_quotas(struct sensors *sensors)
{
	AUTO_FREE char *text = read_under(sensors, "/proc/self/cgroup", "");

	forget_quotas(sensors);
	for (char *lines = text; lines;) {
		char *cgroup = strsep(&lines, "\n");

		strsep(&cgroup, ":");

		AUTO_FREE char *controllers =
			cgroup ? format_text(",%s,", strsep(&cgroup, ":")) : NULL;

		if (cgroup && (strcmp(controllers, ",,") == 0 || strstr(controllers, ",cpu,")))
			find_quotas_from(sensors, cgroup, !controllers[2]);
	}
}

static double sample_host_cpu(struct sensors *sensors)
{
	AUTO_FREE char *text = read_under(sensors, "/proc/stat", "");
	char *cursor = text ? text + strcspn(text, " ") : NULL;
	double all = 0, busy = 0;

	for (int field = 0; cursor && field < STAT_FIELDS; field++) {
		double ticks = strtod(cursor, &cursor);

		all += ticks;
		busy += field == STAT_IDLE || field == STAT_IOWAIT ? 0 : ticks;
	}

	double share = all > sensors->all_ticks
			       ? (busy - sensors->busy_ticks) / (all - sensors->all_ticks)
			       : 0;

	sensors->all_ticks = all;
	sensors->busy_ticks = busy;
	return text ? share : NAN;
}

static double sample_cpu(struct sensors *sensors, double seconds, uint64_t now_ns)
{
	double fullest = sample_host_cpu(sensors);

	vector_for_each(quota, &sensors->quotas) {
		double usage = read_number(sensors, quota->usage_path, "", quota->usage_key);

		fullest = fmax(fullest, (usage - quota->usage) / quota->usage_per_second / seconds /
						quota->cores);
		quota->usage = usage;
	}
	if (!sensors->quotas_found_ns || now_ns - sensors->quotas_found_ns >= QUOTA_REFRESH_NS) {
		sensors->quotas_found_ns = now_ns;
		find_quotas(sensors);
	}
	return fullest;
}

// The top of what a container sees of the cgroups is its own, and on a host it is the host's.
static double sample_pressure(struct sensors *sensors, double seconds)
{
	double stalled_us = read_number(sensors, CGROUPS, "/cpu.pressure", "total="),
	       before_us = sensors->stalled_us;

	if (isnan(stalled_us))
		stalled_us = read_number(sensors, "/proc/pressure/cpu", "", "total=");
	sensors->stalled_us = stalled_us;
	if (!(before_us > 0))
		return isnan(stalled_us) ? NAN : 0;
	return (stalled_us - before_us) / US_PER_SECOND / seconds;
}

static int check_reading(double *reading, const char *problem, struct error *error)
{
	bool is_missing = isnan(*reading);

	*reading = is_missing ? 0 : fmax(*reading, 0);
	return is_missing ? fail(error, "%s", problem) : 0;
}

int sensors_sample(struct sensors *sensors, const struct system_rule *rule, uint64_t now_ns,
		   struct host_sample *sample, struct error *error)
{
	double seconds = (double)(now_ns - sensors->sampled_ns) / NS_PER_SECOND;
	bool has_read_cpu = sensors->all_ticks > 0;

	*sample = (struct host_sample){ .ports = sensors->ports };
	sensors->sampled_ns = now_ns;
	if (rule->thresholds[SIGNAL_CPU] > 0)
		sample->cpu = sample_cpu(sensors, seconds, now_ns) * has_read_cpu;
	if (rule->thresholds[SIGNAL_LOAD] > 0)
		sample->load = read_number(sensors, "/proc/loadavg", "", "");
	if (rule->thresholds[SIGNAL_PRESSURE] > 0)
		sample->pressure = sample_pressure(sensors, seconds);
	return check_reading(&sample->cpu, "cpu is inactive: /proc/stat cannot be read", error) |
	       check_reading(&sample->load, "load is inactive: /proc/loadavg cannot be read",
			     error) |
	       check_reading(&sample->pressure,
			     "pressure is inactive: this kernel has no /proc/pressure; boot it "
			     "with psi=1",
			     error);
}

// The file has a line of names, and under it a line of their values.
static double read_overflows(const struct sensors *sensors)
{
	AUTO_FREE char *text = read_under(sensors, "/proc/self/net/netstat", "");
	char *values = text, *names = strsep(&values, "\n");

	while (names && values) {
		const char *name = strsep(&names, " "), *value = strsep(&values, " ");

		if (strcmp(name, "ListenOverflows") == 0)
			return strtod(value, NULL);
	}
	return 0;
}

bool sensors_listeners_overflow(struct sensors *sensors, uint64_t now_ns)
{
	if (now_ns - sensors->overflows_read_ns >= OVERFLOW_REFRESH_NS) {
		double overflows = read_overflows(sensors);

		if (sensors->overflows_read_ns && overflows > sensors->overflows)
			sensors->overflowed_ns = now_ns;
		sensors->overflows = overflows;
		sensors->overflows_read_ns = now_ns;
	}
	return sensors->overflowed_ns && now_ns - sensors->overflowed_ns < OVERFLOW_MEMORY_NS;
}

void sensors_open(struct sensors *sensors, const char *root)
{
	*sensors = (struct sensors){ .root = format_text("%s", root) };
	sensors->ports = allocate_zeroed(1, sizeof(*sensors->ports));
	sensors->ports->root = sensors->root;
}

void sensors_close(struct sensors *sensors)
{
	forget_quotas(sensors);
	free(sensors->quotas.items);
	free(sensors->ports);
	free(sensors->root);
}
