// The keys of system protection, and a service's priority under it.
#include "rules/reader.h"

#define THRESHOLD(signal) offsetof(struct system_rule, thresholds[signal])

static int check_above_zero(struct reader *reader, const struct node *value,
			    const double *threshold)
{
	return *threshold > 0
		       ? 0
		       : fail_at(reader->error, &value->place,
				 "a threshold of 0 would always shed; raise it, or remove the key");
}

static int read_load(struct reader *reader, struct node *value, void *target)
{
	struct amount amount;

	if (amount_parse(value->text, &amount, reader->error) || amount.unit != UNIT_NONE)
		return fail_at(reader->error, &value->place,
			       "expected a load average here, like 10 or 1.5");
	*(double *)target = (double)amount.millionths / MILLIONTHS;
	return check_above_zero(reader, value, target);
}

static int read_connections(struct reader *reader, struct node *value, void *target)
{
	struct rate count;

	if (read_concurrent(reader, value, &count))
		return -1;
	*(double *)target = (double)count.amount.millionths / MILLIONTHS;
	return check_above_zero(reader, value, target);
}

static int read_connection_rate(struct reader *reader, struct node *value, void *target)
{
	struct rate rate;

	if (read_rate(reader, value, &rate))
		return -1;
	if (rate.amount.unit != UNIT_CONNECTIONS)
		return fail_at(reader->error, &value->place,
			       "this rate counts connections, like 9000 connections/s; for packets "
			       "or bytes, write a top-level limit");
	*(double *)target = (double)rate.amount.millionths / MILLIONTHS * NS_PER_SECOND /
			    (double)rate.period_ns;
	return check_above_zero(reader, value, target);
}

static int read_latency(struct reader *reader, struct node *value, void *target)
{
	uint64_t latency_ns = 0;

	if (read_duration(reader, value, &latency_ns))
		return -1;
	*(double *)target = (double)latency_ns / NS_PER_SECOND;
	return 0;
}

static const struct key system_keys[] = {
	[SIGNAL_CPU] = { "cpu", read_ratio, THRESHOLD(SIGNAL_CPU) },
	[SIGNAL_LOAD] = { "load", read_load, THRESHOLD(SIGNAL_LOAD) },
	[SIGNAL_PRESSURE] = { "pressure", read_ratio, THRESHOLD(SIGNAL_PRESSURE) },
	[SIGNAL_CONCURRENT] = { "concurrent", read_connections, THRESHOLD(SIGNAL_CONCURRENT) },
	[SIGNAL_RATE] = { "rate", read_connection_rate, THRESHOLD(SIGNAL_RATE) },
	[SIGNAL_LATENCY] = { "latency", read_latency, THRESHOLD(SIGNAL_LATENCY) },
	{ "dry-run", read_boolean, offsetof(struct system_rule, dry_run) },
	{ 0 },
};

static const struct word priorities[] = {
	[PRIORITY_LOW] = { "low", PRIORITY_LOW },
	[PRIORITY_NORMAL] = { "normal", PRIORITY_NORMAL },
	[PRIORITY_HIGH] = { "high", PRIORITY_HIGH },
	[PRIORITY_CRITICAL] = { "critical", PRIORITY_CRITICAL },
	{ 0 },
};

const char *signal_name(enum signal signal)
{
	return system_keys[signal].name;
}

const char *priority_name(enum priority priority)
{
	return priorities[priority].word;
}

int read_priority(struct reader *reader, struct node *value, void *target)
{
	return read_word(reader, value, priorities, target);
}

int read_system(struct reader *reader, struct node *value, void *target)
{
	struct system_rule *system = target;

	system->node = value;
	if (read_section(reader, value, "system protection", system_keys, system))
		return -1;
	for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++)
		if (system->thresholds[signal] > 0)
			return 0;
	return fail_at(reader->error, &value->place,
		       "system protection has no threshold; add one like 'cpu: 80%%'");
}
