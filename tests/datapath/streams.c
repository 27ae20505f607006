#include "streams.h"

#include <netinet/tcp.h>
#include <sys/param.h>

#include "../support/random.h"
#include "datapath/maps/agent_link.h"
#include "forger.h"
#include "supervisor/pattern_finder.h"

#define TRANSLATOR "2001:db8:64::"

enum { STEPS_PER_MS = 4, STEPS_PER_SECOND = 1000 * STEPS_PER_MS };

// Tries are late by up to this, so that they keep no step with the ticks.
enum { JITTER_STEPS = 16 * STEPS_PER_MS };

struct caller {
	struct stream *stream;
	struct flow flow;
	unsigned tries_left;
	bool is_measured;
};

struct callers {
	struct caller *items;
	size_t count;
	size_t capacity;
};

struct schedule {
	struct callers *at_step;
	unsigned steps;
};

static struct prefix source_numbered(enum family family, uint32_t number)
{
	struct prefix source = stranger(family, number);

	if (family == FAMILY_V6) {
		source.address[4] = (uint8_t)(0x80 | number >> 24);
		source.address[5] = (uint8_t)(number >> 16);
	}
	return source;
}

static struct prefix translated(struct prefix ipv4)
{
	struct prefix source = address(TRANSLATOR);

	memcpy(source.address + sizeof(source.address) - sizeof(in_addr_t), ipv4.address,
	       sizeof(in_addr_t));
	return source;
}

// Returns whether there was one.
static bool reset_challenge(struct flow flow, const struct simulated_outcome *outcome)
{
	struct tcphdr tcp;

	if (!outcome->answer_bytes)
		return false;
	memcpy(&tcp, outcome->answer + outcome->answer_bytes - sizeof(tcp), sizeof(tcp));
	passes(with_numbers(tcp_frame(flow, TCP_BIT_RST), ntohl(tcp.th_ack), 0));
	return true;
}

static bool call_passes(const struct stream *stream, struct flow flow, enum direction direction)
{
	struct frame frame = stream->connects ? with_numbers(tcp_frame(flow, TCP_BIT_SYN), 1, 0)
					      : udp_frame(flow);
	struct simulated_outcome outcome;

	frame.direction = direction;
	if (!passes_with(frame, &outcome) &&
	    !(stream->resets_challenges && reset_challenge(flow, &outcome) && passes(frame)))
		return false;
	if (stream->connects && direction == DIRECTION_IN)
		passes(with_numbers(tcp_frame(flow, TCP_BIT_ACK), 2, 1));
	return true;
}

static uint16_t random_port(void)
{
	return (uint16_t)random_between(1024, 30000);
}

static void try_call(struct schedule *schedule, unsigned step, struct caller caller,
		     enum direction direction)
{
	struct stream *stream = caller.stream;

	if (call_passes(stream, caller.flow, direction) && !stream->repeats) {
		stream->served += caller.is_measured;
		return;
	}
	if (stream->try_gap_ms)
		step += stream->try_gap_ms * STEPS_PER_MS + (unsigned)random_below(JITTER_STEPS);
	if (stream->changes_port)
		caller.flow.source_port = random_port();
	if (caller.tries_left-- && step < schedule->steps)
		*vector_append(&schedule->at_step[step]) = caller;
}

static uint32_t next_source(const struct stream *stream)
{
	if (!stream->sources)
		return stream->begun;
	return stream->takes_turns ? stream->begun % stream->sources
				   : (uint32_t)random_below(stream->sources);
}

static void add_new_callers(const struct mix *mix, struct stream *stream, unsigned ms,
			    struct callers *callers)
{
	bool is_measured = ms >= mix->measured_from_ms && ms < mix->measured_until_ms;
	uint64_t due = (stream->per_second + random_below(STEPS_PER_SECOND)) / STEPS_PER_SECOND;

	if (ms < stream->from_ms || (stream->until_ms && ms >= stream->until_ms) ||
	    (stream->busy_ms && ms % 1000 >= stream->busy_ms))
		return;
	for (; due; due--) {
		uint32_t number = next_source(stream);
		struct prefix source = source_numbered(
			stream->family, stream->first + number * MAX(stream->stride, 1));
		struct flow flow =
			flow_to(stream->is_translated ? translated(source) : source, STREAM_PORT);

		flow.source_port = stream->source_port ? stream->source_port : random_port();
		stream->begun++;
		stream->calls += is_measured;
		*vector_append(callers) =
			(struct caller){ stream, flow, stream->tries, is_measured };
	}
}

// In random order, since the first packets of a tick get its refill.
static void run_step(struct mix *mix, struct schedule *schedule, unsigned step,
		     enum direction direction)
{
	struct callers *callers = &schedule->at_step[step];

	for (size_t i = 0; i < MAX_STREAMS; i++)
		add_new_callers(mix, &mix->streams[i], step / STEPS_PER_MS, callers);
	while (callers->count) {
		struct caller *drawn = &callers->items[random_below(callers->count)],
			      caller = *drawn;

		*drawn = callers->items[--callers->count];
		try_call(schedule, step, caller, direction);
	}
	free(callers->items);
}

void mix_run(struct mix *mix, enum direction direction, bool has_agent)
{
	AUTO_FREE char *yaml =
		format_text("proxies: [%s]\nservices: {s: {match: [tcp/%d, udp/%d], %s"
			    "direction: %s, limits: {%s}}}",
			    mix->proxy ? mix->proxy : "", STREAM_PORT, STREAM_PORT,
			    mix->streams[0].is_translated ? "from: ['" TRANSLATOR "/96'], " : "",
			    direction == DIRECTION_IN ? "in" : "out", mix->limits);
	struct pattern_finder watch = { 0 };
	struct agent_link agent_link = { 0 };
	struct error error;
	unsigned last_try_ms = 0;

	for (struct stream *stream = mix->streams; stream < mix->streams + MAX_STREAMS; stream++) {
		stream->begun = stream->calls = stream->served = 0;
		if (!stream->repeats)
			last_try_ms =
				MAX(last_try_ms, stream->tries * (stream->try_gap_ms +
								  JITTER_STEPS / STEPS_PER_MS));
	}

	struct schedule schedule = { .steps = (mix->measured_until_ms + last_try_ms) *
					      STEPS_PER_MS };

	schedule.at_step = allocate_zeroed(schedule.steps, sizeof(*schedule.at_step));
	load_for_flood(yaml);
	assert_succeeds(agent_link_open(&agent_link, loaded_state(), 0, &error), error);
	assert_succeeds(pattern_finder_follow(&watch, loaded_state(),
					      loaded_simulator()->plan.contest_paths.count, &error),
			error);
	for (unsigned step = 0; step < schedule.steps; step++) {
		if (has_agent && step % (SUPERVISOR_TICK_NS / NS_PER_MS * STEPS_PER_MS) == 0) {
			agent_link_heartbeat(
				&agent_link,
				&(struct agent_state){ .heartbeat_ends_ns = clock_now_ns() +
									    HEARTBEAT_TIMEOUT_NS });
			pattern_finder_tick(&watch, clock_now_ns());
		}
		run_step(mix, &schedule, step, direction);
		clock_advance(NS_PER_MS / STEPS_PER_MS);
	}
	pattern_finder_close(&watch);
	agent_link_close(&agent_link);
	free(schedule.at_step);
}

double stream_share_served(const struct stream *stream)
{
	cr_assert(stream->calls);
	return (double)stream->served / stream->calls;
}
