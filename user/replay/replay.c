#include "replay/replay.h"

#include <inttypes.h>

#include <unistd.h>

#include "datapath/load/simulator.h"
#include "datapath/maps/agent_link.h"
#include "replay/capture.h"
#include "replay/http_segments.h"
#include "replay/local.h"
#include "replay/timeline.h"
#include "supervisor/pattern_finder.h"

enum { PACKETS_PER_PROGRESS_CHECK = 4096 };

#define TERMINAL_PROGRESS_NS (250 * NS_PER_MS)
#define LOGGED_PROGRESS_NS (2 * NS_PER_SECOND)

struct run {
	const struct replay_options *options;
	struct capture *capture;
	struct simulator simulator;
	struct simulated_outcome outcome;
	uint64_t wait_ns; // for which a queue would hold the captured packet
	struct http_segments http;
	struct supervisor supervisor;
	struct pattern_finder floods;
	uint64_t floods_ticked_ns;
	uint64_t outbound_packets;
	uint64_t packets;
	uint64_t cut_packets;
	uint64_t now_ns;
	uint64_t progress_shown_ns;
	bool progress_on_screen;
};

static void show_progress(struct run *run)
{
	bool terminal = isatty(STDERR_FILENO);
	int percent = capture_percent_read(run->capture);

	if (monotonic_ns() - run->progress_shown_ns <
	    (terminal ? TERMINAL_PROGRESS_NS : LOGGED_PROGRESS_NS))
		return;
	run->progress_shown_ns = monotonic_ns();
	run->progress_on_screen = terminal;
	fprintf(stderr, "replayed %" PRIu64 " packets", run->packets);
	if (percent >= 0)
		fprintf(stderr, " (%d%%)", percent);
	fputc(terminal ? '\r' : '\n', stderr);
}

// The programs take a simulated agent to be always there.
static int start_supervising(struct run *run, const struct rules *rules, struct error *error)
{
	const struct plan *plan = &run->simulator.plan;
	struct supervised generation = { rules,
					 { .program = &run->simulator.program },
					 plan->identities,
					 NULL,
					 plan->settings.flow_salt };
	CLEANUP(agent_link_close) struct agent_link link = { 0 };

	if (rules->system.node)
		fputs("weir: a capture does not show the host's load, so nothing is shed\n",
		      stderr);
	if (agent_link_open(&link, generation.state, 0, error) ||
	    pattern_finder_follow(&run->floods, generation.state, plan->contest_paths.count, error))
		return -1;
	agent_link_heartbeat(&link, &(struct agent_state){ .heartbeat_ends_ns = UINT64_MAX });
	return plan->settings.observes ? supervisor_follow(&run->supervisor, &generation, 0, error)
				       : 0;
}

// Gives the supervisor the ticks that an agent would have had by now, but for those that could
// change nothing. Without this host's packets, every SYN would seem unanswered.
static void supervise(struct run *run)
{
	struct supervisor *supervisor = &run->supervisor;
	uint64_t last_tick_ns = run->now_ns - run->now_ns % SUPERVISOR_TICK_NS;

	if (run->floods_ticked_ns < last_tick_ns) {
		run->floods_ticked_ns = last_tick_ns;
		pattern_finder_tick(&run->floods, last_tick_ns);
	}
	for (bool is_first = true; supervisor->tables && supervisor->ticked_ns < last_tick_ns;
	     is_first = false) {
		bool must_step =
			supervisor->ticked_ns && (is_first || supervisor_is_waiting(supervisor));

		supervisor_tick(supervisor, NULL, run->outbound_packets > 0,
				must_step ? supervisor->ticked_ns + SUPERVISOR_TICK_NS
					  : last_tick_ns);
	}
}

static int run_frame(void *context, const struct ethernet_frame *frame, struct error *error)
{
	struct run *run = context;
	struct frame_summary summary = frame_summarise(frame);
	struct simulated_frame simulated = {
		.data = frame->data,
		.held_bytes = frame->held_bytes,
		.full_bytes = frame->full_bytes,
		.origin = run->options->origin,
		.time_ns = run->now_ns,
		.outcome = run->simulator.plan.settings.has_queues ? &run->outcome : NULL,
	};

	run->cut_packets += summary.headers_cut;
	if (summary.has_source && is_local(&run->options->local, &summary.source))
		simulated.direction = DIRECTION_OUT;
	run->outbound_packets += simulated.direction == DIRECTION_OUT;
	supervise(run);

	int passes = simulator_run(&run->simulator, &simulated, error);

	// A call from this host to itself is whole only if each packet leaves and then arrives.
	if (passes > 0 && (run->supervisor.tables || run->http.has_ports) &&
	    simulated.direction == DIRECTION_OUT &&
	    is_local(&run->options->local, &summary.destination)) {
		simulated.direction = DIRECTION_IN;
		passes = simulator_run(&run->simulator, &simulated, error);
	}
	run->wait_ns = MAX(run->wait_ns, run->outcome.wait_ns);
	if (run->supervisor.tables)
		supervisor_drain(&run->supervisor, run->now_ns);
	return passes;
}

static void print_notes(const struct run *run)
{
	capture_print_notes(run->capture);
	if (run->options->local.count && run->packets && !run->outbound_packets)
		fputs("weir: no packet came from a --local address, so all were taken as inbound\n",
		      stderr);
	if (run->cut_packets)
		fprintf(stderr,
			"weir: %" PRIu64
			" packets were captured without their ports or flags, which "
			"read as zero; capture with a snap length of 128 or more\n",
			run->cut_packets);
	if (run->http.cut_heads)
		fprintf(stderr,
			"weir: the capture cut off the heads of %" PRIu64
			" requests, so their routes, keys and clients may be wrong; capture whole "
			"packets, with `tcpdump -s 0`\n",
			run->http.cut_heads);
}

static int run_capture(struct run *run, struct error *error)
{
	struct ethernet_frame frame;
	struct timeline timeline = { 0 };
	uint64_t captured_ns;
	int result;

	run->progress_shown_ns = monotonic_ns();
	while ((result = capture_next(run->capture, &frame, &captured_ns, error)) > 0) {
		run->now_ns = timeline_advance(&timeline, captured_ns);
		run->wait_ns = 0;
		result = http_segments_run(&run->http, &frame,
					   (struct frame_runner){ run_frame, run }, error);
		if (result < 0)
			break;
		if (result)
			capture_save_last(run->capture, run->wait_ns);
		if (++run->packets % PACKETS_PER_PROGRESS_CHECK == 0)
			show_progress(run);
	}
	if (run->progress_on_screen)
		fputs("\033[K", stderr);
	print_notes(run);
	return result < 0 ? -1 : capture_finish_saving(run->capture, error);
}

static int run_and_report(struct run *run, const struct rules *rules, struct snapshot **snapshot,
			  struct error *error)
{
	const char *passed_path = run->options->passed_path;

	if (simulator_start(&run->simulator, rules, 1, error) ||
	    start_supervising(run, rules, error) ||
	    (passed_path && capture_start_saving(run->capture, passed_path, error)))
		return -1;

	http_segments_start(&run->http, rules);

	int result = run_capture(run, error);
	AUTO_DROP struct packed *counters = simulator_counters(&run->simulator, error);

	if (!counters)
		return -1;
	*snapshot = snapshot_of(rules, counters);

	const struct plan *plan = &run->simulator.plan;
	const struct manifest *manifest =
		&(struct manifest){ .identities = plan->identities,
				    .contest_paths = plan->contest_paths };

	snapshot_add_agent_status(*snapshot, supervisor_describe(&run->supervisor, run->now_ns));
	simulator_sweep(&run->simulator);
	if (snapshot_add_state(*snapshot, (struct state){ .program = &run->simulator.program },
			       manifest, run->now_ns, error))
		return -1;
	return result;
}

int replay(const struct rules *rules, const struct replay_options *options,
	   struct snapshot **snapshot, struct error *error)
{
	struct run run = { .options = options,
			   .capture = capture_open(options->capture_path, error) };
	int result = run.capture ? run_and_report(&run, rules, snapshot, error) : -1;

	pattern_finder_close(&run.floods);
	supervisor_free(&run.supervisor);
	simulator_free(&run.simulator);
	capture_close(run.capture);
	return result;
}
