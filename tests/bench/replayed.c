// Regulars under 10 million forged datagrams a second, on a replayed clock. Prints the lines that
// survival/rows.awk reads.
#include <bpf/bpf.h>
#include <err.h>

#include "base/clock.h"
#include "datapath/load/simulator.h"
#include "datapath/load/skeleton.h"
#include "flood.h"

#include <replayer.skel.h>

enum {
	CALM_S = 4,
	FLOOD_S = 10,
	CALL_RATE = 1000,
	FLOOD_RATE = 10000000,
	BUDGET = 5000,
	TICK_MS = 4
};

static struct replayer_bpf *load_replayer(const struct program *program)
{
	struct replayer_bpf *replayer = must_exist(replayer_bpf__open());
	const struct weir_bpf *weir = program->skeleton;
	int slot = 0, xdp = program_fd(program, HOOK_KIND_XDP, LINK_KIND_ETHERNET);

	replayer->rodata->clock_offset = offsetof(struct weir_bpf__bss, simulation.now_ns);
	if (bpf_map__reuse_fd(replayer->maps.weir_globals, bpf_map__fd(weir->maps.bss)) ||
	    replayer_bpf__load(replayer) ||
	    bpf_map_update_elem(bpf_map__fd(replayer->maps.weir), &slot, &xdp, BPF_ANY))
		err(EXIT_FAILURE, "cannot load the replayer");
	return replayer;
}

static void play(struct replayer_bpf *replayer, enum family family, unsigned rate, unsigned seconds)
{
	uint8_t frame[FLOOD_FRAME_BYTES];
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame),
		    .repeat = (int)(rate * seconds));

	flood_frame(frame, family, TRANSPORT_UDP, FLOOD_PORT);
	*replayer->bss = (struct replayer_bpf__bss){ .now_ns = replayer->bss->now_ns,
						     .packet_ns = NS_PER_SECOND / rate,
						     .packets_per_call = rate / CALL_RATE };
	if (bpf_prog_test_run_opts(bpf_program__fd(replayer->progs.replay), &run) ||
	    run.retval == XDP_ABORTED)
		err(EXIT_FAILURE, "cannot replay the flood");
}

static void replay(enum family family)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	CLEANUP(simulator_free) struct simulator simulator = { 0 };
	struct error error;
	int version = family == FAMILY_V4 ? 4 : 6;

	if (rules_parse_text(&rules, "the rules", DNS(EACH ", " SHARED("5000 packets/s")),
			     &error) ||
	    rules_read(&rules, &error) ||
	    simulator_start(&simulator, &rules, TICK_MS * NS_PER_MS, &error))
		errx(EXIT_FAILURE, "%s", error.text);

	struct replayer_bpf *replayer = load_replayer(&simulator.program);
	struct replayer_bpf__bss *tally = replayer->bss;

	tally->now_ns = NS_PER_HOUR;
	play(replayer, family, CALL_RATE, CALM_S);
	play(replayer, family, FLOOD_RATE, FLOOD_S);
	printf("weir %d served replayed-regulars %llu %llu\n", version, tally->served,
	       tally->calls);
	printf("weir %d flood replayed %d %llu %d\n", version, FLOOD_RATE, tally->passed,
	       BUDGET + BUDGET * FLOOD_S);
	replayer_bpf__destroy(replayer);
}

int main(void)
{
	replay(FAMILY_V4);
	replay(FAMILY_V6);
	return EXIT_SUCCESS;
}
