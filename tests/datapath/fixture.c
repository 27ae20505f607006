#include "fixture.h"

#include <bpf/bpf.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>

#include "datapath/load/kernel.h"
#include "datapath/load/skeleton.h"
#include "datapath/maps/carry.h"
#include "report/bans.h"
#include "report/status/json.h"

enum { MAX_DRAINED_PACKETS = 100000 };

static struct {
	struct rules rules;
	struct simulator simulator;
	uint64_t now_ns;
	json_t *status;
} fixture = { .simulator.ignores_sources = true };

void sample_sources(void)
{
	fixture.simulator.ignores_sources = false;
}

void use_tc_mode(void)
{
	fixture.simulator.is_in_tc_mode = true;
}

enum hook_kind first_hook(void)
{
	return fixture.simulator.is_in_tc_mode ? HOOK_KIND_INGRESS : HOOK_KIND_XDP;
}

void require_kernel(void)
{
	const char *ci = getenv("CI");
	struct error error;

	if (kernel_check_privileges(&error) == 0)
		return;
	cr_assert(!ci || strcmp(ci, "true") != 0, "%s", error.text);
	skip_because("%s", error.text);
}

void load_rules(uint64_t tick_ns, const char *yaml)
{
	const char *mode = getenv("WEIR_TEST_MODE");
	struct error error;

	require_kernel();
	if (mode && strcmp(mode, "tc") == 0)
		use_tc_mode();
	simulator_free(&fixture.simulator);
	rules_free(&fixture.rules);
	fixture.rules = rules_of(yaml);
	fixture.now_ns = NS_PER_HOUR;
	assert_succeeds(simulator_start(&fixture.simulator, &fixture.rules, tick_ns, &error),
			error);
}

struct state pin_loaded_state(void)
{
	static const char dir[] = "/sys/fs/bpf";
	struct error error;

	cr_assert(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
		  !mount("bpf", dir, "bpf", 0, NULL));
	assert_succeeds(program_pin(&fixture.simulator.program, dir, &error), error);
	return (struct state){ .dir = dir };
}

void begin_reload(const char *yaml)
{
	const char *dir = pin_loaded_state().dir;
	struct simulator next = { .ignores_sources = fixture.simulator.ignores_sources,
				  .is_in_tc_mode = fixture.simulator.is_in_tc_mode,
				  .previous_identities = fixture.simulator.plan.identities,
				  .previous_dir = dir };
	struct rules previous_rules = fixture.rules;
	struct error error;

	fixture.rules = rules_of(yaml);
	assert_succeeds(simulator_start(&next, &fixture.rules,
					fixture.simulator.plan.settings.tick_ns, &error),
			error);
	cr_assert(!umount(dir));
	simulator_free(&fixture.simulator);
	rules_free(&previous_rules);
	fixture.simulator = (struct simulator){ .plan = next.plan,
						.program = next.program,
						.ignores_sources = next.ignores_sources,
						.is_in_tc_mode = next.is_in_tc_mode };
	next.program.skeleton->bss->simulation.now_ns = fixture.now_ns;
	assert_succeeds(carry_start_loaded(&next.program, &next.plan, &error), error);
}

void finish_reload(void)
{
	struct error error;

	fixture.simulator.program.skeleton->bss->simulation.now_ns = fixture.now_ns;
	assert_succeeds(carry_finish(loaded_state(), &error), error);
}

const struct rules *loaded_rules(void)
{
	return &fixture.rules;
}

const struct simulator *loaded_simulator(void)
{
	return &fixture.simulator;
}

uint64_t clock_now_ns(void)
{
	return fixture.now_ns;
}

void clock_advance(uint64_t duration_ns)
{
	fixture.now_ns += duration_ns;
}

void clock_advance_to_next(uint64_t multiple_ns)
{
	clock_advance(multiple_ns - fixture.now_ns % multiple_ns);
}

bool simulated_frame_passes(struct simulated_frame frame)
{
	struct error error;

	frame.time_ns = fixture.now_ns;

	int result = simulator_run(&fixture.simulator, &frame, &error);

	if (result < 0)
		cr_assert_fail("%s", error.text);
	return result;
}

bool passes_with(struct frame frame, struct simulated_outcome *outcome)
{
	return simulated_frame_passes((struct simulated_frame){
		.data = frame.data,
		.held_bytes = frame.header_bytes < frame.full_bytes ? frame.header_bytes
								    : frame.full_bytes,
		.full_bytes = frame.full_bytes,
		.direction = frame.direction,
		.segments = frame.segments,
		.segment_bytes = frame.segment_bytes,
		.outcome = outcome,
	});
}

bool passes(struct frame frame)
{
	return passes_with(frame, NULL);
}

void run_in_hook(enum hook_kind hook, const struct frame *frame, unsigned copies,
		 struct simulated_outcome *outcome)
{
	AUTO_FREE uint8_t *data = allocate_zeroed(frame->full_bytes, 1);
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = data,
		    .data_size_in = (__u32)frame->full_bytes, .repeat = (int)copies,
		    .data_out = outcome ? outcome->answer : NULL,
		    .data_size_out = outcome ? sizeof(outcome->answer) : 0);

	memcpy(data, frame->data, frame->header_bytes);
	if (bpf_prog_test_run_opts(program_fd(&fixture.simulator.program, hook, LINK_KIND_ETHERNET),
				   &run))
		cr_assert_fail("the kernel did not run a frame of %zu bytes", frame->full_bytes);
	if (outcome)
		outcome->answer_bytes = run.data_size_out;
}

unsigned passed_of(unsigned copies, struct frame frame)
{
	unsigned passed = 0;

	while (copies--)
		passed += passes(frame);
	return passed;
}

unsigned drain(struct frame frame)
{
	unsigned passed = 0;

	while (passes(frame))
		if (++passed > MAX_DRAINED_PACKETS)
			cr_assert_fail("no limit holds this frame");
	return passed;
}

unsigned passed_of_steady(unsigned copies, struct frame frame, uint64_t duration_ns)
{
	uint64_t start_ns = fixture.now_ns;
	unsigned passed = 0;

	for (unsigned sent = 1; sent <= copies; sent++) {
		passed += passes(frame);
		fixture.now_ns = start_ns + duration_ns * sent / copies;
	}
	return passed;
}

unsigned passed_of_saturating(struct frame frame, uint64_t duration_ns, uint64_t pause_ns)
{
	unsigned passed = 0;

	for (uint64_t elapsed_ns = 0; elapsed_ns < duration_ns; elapsed_ns += pause_ns) {
		passed += drain(frame);
		clock_advance(pause_ns);
	}
	return passed;
}

void make_known(struct frame frame)
{
	cr_assert(passed_of_steady(4, frame, 4 * NS_PER_SECOND) == 4);
}

uint64_t counted_packets(size_t counter)
{
	size_t cpus = (size_t)libbpf_num_possible_cpus();
	AUTO_FREE struct counter *values = allocate_zeroed(cpus, sizeof(*values));
	uint64_t packets = 0;

	if (bpf_map__lookup_elem(fixture.simulator.program.skeleton->maps.counters,
				 &(__u32){ (__u32)counter }, sizeof(__u32), values,
				 cpus * sizeof(*values), 0))
		cr_assert_fail("there is no counter %zu", counter);
	for (size_t cpu = 0; cpu < cpus; cpu++)
		packets += values[cpu].packets;
	return packets;
}

struct state loaded_state(void)
{
	return (struct state){ .program = &fixture.simulator.program };
}

json_t *listed_bans(void)
{
	struct error error;
	const struct manifest *manifest =
		&(struct manifest){ .identities = fixture.simulator.plan.identities };
	CLEANUP(ban_list_free) struct ban_list list = { 0 };

	assert_succeeds(bans_find(loaded_state(), manifest, &(struct ban_query){ 0 },
				  fixture.now_ns, &list, &error),
			error);

	json_auto_t *report = bans_to_json(&list);

	return json_incref(json_object_get(report, "bans"));
}

static struct packed *read_counters(void)
{
	struct error error;
	struct packed *counters = simulator_counters(&fixture.simulator, &error);

	cr_assert(counters, "%s", error.text);
	return counters;
}

struct snapshot *take_snapshot(void)
{
	const struct plan *plan = &fixture.simulator.plan;
	AUTO_DROP struct packed *counters = read_counters();
	const struct manifest *manifest =
		&(struct manifest){ .identities = plan->identities,
				    .contest_paths = plan->contest_paths };
	struct snapshot *snapshot = snapshot_of(&fixture.rules, counters);
	struct error error;

	simulator_sweep(&fixture.simulator);
	assert_succeeds(
		snapshot_add_state(snapshot, loaded_state(), manifest, fixture.now_ns, &error),
		error);
	return snapshot;
}

const json_t *status(void)
{
	AUTO_SNAPSHOT *snapshot = take_snapshot();

	json_decref(fixture.status);
	fixture.status = snapshot_to_json(snapshot);
	return fixture.status;
}

// The counter of this kind that has risen, holding only the rise; or one without packets.
static struct counter_label rise_of(const struct packed *before, const struct packed *after,
				    enum counter_kind kind)
{
	struct counter_label risen = { 0 };

	for (size_t i = 0; i < counter_labels_count(after); i++) {
		struct counter_label counter = counter_label_at(after, i),
				     earlier = counter_label_at(before, i);

		counter.packets -= earlier.packets;
		counter.bytes -= earlier.bytes;
		if (counter.kind != kind || (!counter.packets && !counter.bytes))
			continue;
		cr_assert(!risen.packets && counter.packets, "one frame was counted twice as %s",
			  counter_kind_names[kind]);
		risen = counter;
	}
	return risen;
}

static const char *owner_of(const struct counter_label *counter)
{
	if (counter->service)
		return counter->service;
	return counter->budget ? counter->budget : "none";
}

struct action action_of(struct frame frame)
{
	AUTO_DROP struct packed *before = read_counters();
	bool passed = passes(frame);
	AUTO_DROP struct packed *after = read_counters();
	struct counter_label counted = rise_of(before, after, passed ? KIND_PASSED : KIND_REFUSED);
	struct counter_label contrary = rise_of(before, after, passed ? KIND_REFUSED : KIND_PASSED);
	struct counter_label dry = rise_of(before, after, KIND_WOULD_REFUSE);
	struct action action = { .packets = counted.packets, .bytes = counted.bytes };

	cr_assert(counted.packets && !contrary.packets, "the counters disagree with the verdict");
	snprintf(action.text, sizeof(action.text), "%s: %s%s%s%s", owner_of(&counted),
		 passed ? "passed" : "refused by ", passed ? "" : counted.reason,
		 dry.packets ? ", would be refused by " : "", dry.packets ? dry.reason : "");
	return action;
}
