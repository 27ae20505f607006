#include "datapath/simulator.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/pkt_cls.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/kernel.h"
#include "datapath/skeleton.h"

// A test run takes less than a page, and at least an Ethernet header; at tc, an IP header too.
enum { MAX_RUN_BYTES = 3072, MIN_XDP_BYTES = 14, MIN_TC_BYTES = 64 };

// Fixed, so that one capture always gives one result.
#define SIMULATION_SEED 0x7765697200000001ULL

int simulator_start(struct simulator *simulator, const struct rules *rules, uint64_t tick_ns,
		    struct error *error)
{
	struct plan_inputs inputs = { 0 };
	struct program_options options = { .simulated = true };

	if (kernel_plan_inputs(&inputs, error))
		return -1;
	inputs.tick_ns = tick_ns;
	inputs.seed = SIMULATION_SEED;
	for (enum hook_kind hook = 0; hook < HOOK_KIND_COUNT; hook++)
		options.wanted[hook][LINK_KIND_ETHERNET] = true;
	if (plan_compile(rules, &inputs, &simulator->plan, error) || kernel_check_privileges(error))
		return -1;
	return program_load(&simulator->program, &simulator->plan, &options, error);
}

void simulator_free(struct simulator *simulator)
{
	program_free(&simulator->program);
	plan_free(&simulator->plan);
}

int simulator_run(struct simulator *simulator, const struct simulated_frame *frame,
		  struct error *error)
{
	struct simulation *simulation = &simulator->program.skeleton->bss->simulation;
	uint8_t data[MAX_RUN_BYTES];
	bool inbound = frame->direction == DIRECTION_IN;
	size_t min_bytes = inbound ? MIN_XDP_BYTES : MIN_TC_BYTES;
	size_t bytes = MIN(MAX(frame->full_bytes, min_bytes), MAX_RUN_BYTES);
	size_t copied_bytes = MIN(frame->held_bytes, bytes);
	struct __sk_buff skb = { .gso_segs = frame->segments, .gso_size = frame->segment_bytes };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = data, .data_size_in = (__u32)bytes,
		    .ctx_in = inbound ? NULL : &skb, .ctx_size_in = inbound ? 0 : sizeof(skb));
	int program =
		program_descriptor(&simulator->program, inbound ? HOOK_KIND_XDP : HOOK_KIND_EGRESS,
				   LINK_KIND_ETHERNET);

	memcpy(data, frame->data, copied_bytes);
	memset(data + copied_bytes, 0, bytes - copied_bytes);
	// Field by field: assigning the structure may zero it first, under another thread's frame.
	simulation->now_ns = frame->time_ns;
	simulation->frame_bytes = (__u32)frame->full_bytes;
	if (bpf_prog_test_run_opts(program, &run))
		return fail(error, "the kernel did not run a frame of %zu bytes: %s",
			    frame->full_bytes, strerror(errno));
	return run.retval == (inbound ? XDP_PASS : (__u32)TC_ACT_UNSPEC);
}

json_t *simulator_counters(const struct simulator *simulator, struct error *error)
{
	json_auto_t *counters = json_deep_copy(simulator->plan.counter_labels);

	return program_add_counters(&simulator->program, counters, error) ? NULL
									  : json_incref(counters);
}
