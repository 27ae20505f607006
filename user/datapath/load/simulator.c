#include "datapath/load/simulator.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/pkt_cls.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/load/kernel.h"
#include "datapath/load/loader.h"
#include "datapath/load/skeleton.h"
#include "datapath/maps/connections.h"
#include "plan/compile.h"

// A test run takes less than a page, and at least an Ethernet header; at tc, an IP header too.
enum { MIN_XDP_BYTES = 14, MIN_TC_BYTES = 64 };

// Fixed, so that one capture always gives one result.
#define SIMULATION_SEED 0x7765697200000001ULL

int simulator_start(struct simulator *simulator, const struct rules *rules, uint64_t tick_ns,
		    struct error *error)
{
	struct plan_inputs inputs = { .identities = simulator->previous_identities };
	struct program_options options = { .simulated = true,
					   .tc_mode.is_used = simulator->is_in_tc_mode,
					   .ignores_sources = simulator->ignores_sources,
					   .previous_dir = simulator->previous_dir };

	if (kernel_plan_inputs(&inputs, error))
		return -1;
	inputs.tick_ns = tick_ns;
	inputs.seed = inputs.cookie_key[0] = inputs.cookie_key[1] = SIMULATION_SEED;
	if (plan_compile(rules, &inputs, &simulator->plan, error) || kernel_check_privileges(error))
		return -1;
	// Even where `up` would not attach it, egress counts the packets that leave.
	for (enum hook_kind hook = 0; hook < HOOK_KIND_COUNT; hook++)
		options.wanted[hook][LINK_KIND_ETHERNET] =
			hook == HOOK_KIND_EGRESS ||
			plan_needs_hook(&simulator->plan, hook, simulator->is_in_tc_mode);
	return program_load(&simulator->program, &simulator->plan, &options, error);
}

void simulator_free(struct simulator *simulator)
{
	program_free(&simulator->program);
	plan_free(&simulator->plan);
}

static int run_hook(struct simulator *simulator, enum hook_kind hook,
		    const struct simulated_frame *frame, struct error *error)
{
	uint8_t data[SIMULATOR_MAX_FRAME_BYTES];
	bool is_xdp = hook == HOOK_KIND_XDP;
	size_t min_bytes = is_xdp ? MIN_XDP_BYTES : MIN_TC_BYTES;
	size_t bytes = MIN(MAX(frame->full_bytes, min_bytes), sizeof(data));
	size_t copied_bytes = MIN(frame->held_bytes, bytes);
	struct __sk_buff skb = { .gso_segs = frame->segments, .gso_size = frame->segment_bytes };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = data, .data_size_in = (__u32)bytes,
		    .data_out = frame->outcome ? frame->outcome->answer : NULL,
		    .data_size_out = frame->outcome ? sizeof(frame->outcome->answer) : 0,
		    .ctx_in = is_xdp ? NULL : &skb, .ctx_size_in = is_xdp ? 0 : sizeof(skb));

	memcpy(data, frame->data, copied_bytes);
	memset(data + copied_bytes, 0, bytes - copied_bytes);
	if (bpf_prog_test_run_opts(program_fd(&simulator->program, hook, LINK_KIND_ETHERNET), &run))
		return fail(error, "the kernel did not run a frame of %zu bytes: %s",
			    frame->full_bytes, strerror(errno));
	if (frame->outcome)
		frame->outcome->answer_bytes =
			run.retval == (is_xdp ? XDP_TX : TC_ACT_REDIRECT) ? run.data_size_out : 0;
	return run.retval == (is_xdp ? XDP_PASS : (__u32)TC_ACT_UNSPEC);
}

int simulator_run(struct simulator *simulator, const struct simulated_frame *frame,
		  struct error *error)
{
	struct simulation *simulation = &simulator->program.skeleton->bss->simulation;
	bool inbound = frame->direction == DIRECTION_IN;

	// Field by field: assigning the structure may zero it first, under another thread's frame.
	simulation->now_ns = frame->time_ns;
	simulation->frame_bytes = (__u32)frame->full_bytes;
	simulation->wait_ns = 0;
	simulation->origin = frame->origin;

	enum hook_kind first = simulator->is_in_tc_mode ? HOOK_KIND_INGRESS : HOOK_KIND_XDP;
	int passes = run_hook(simulator, inbound ? first : HOOK_KIND_EGRESS, frame, error);

	if (passes > 0 && inbound && first == HOOK_KIND_XDP && simulator->plan.needs_ingress)
		passes = run_hook(simulator, HOOK_KIND_INGRESS, frame, error);
	if (frame->outcome)
		frame->outcome->wait_ns = simulation->wait_ns;
	return passes;
}

void simulator_sweep(const struct simulator *simulator)
{
	if (simulator->plan.settings.connection_sets)
		conn_gc_sweep(program_entry(&simulator->program, SWEEP_PROGRAM));
}

struct packed *simulator_counters(const struct simulator *simulator, struct error *error)
{
	AUTO_DROP struct packed *counters = packed_copy(simulator->plan.counter_labels);

	return program_add_counters(&simulator->program, counters, error) ? NULL
									  : shared_hold(counters);
}
