#include "driver.h"

#include <bpf/bpf.h>
#include <err.h>
#include <net/if.h>
#include <sched.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "crowd.h"
#include "script.h"

#include <peers.skel.h>

#define TAP_NAME "driver0"

// The tap stays down. It gives tc a device other than loopback, which weir treats apart. And while
// the XDP driver is attached somewhere, the kernel does not wait for an RCU grace period at each
// end of a run, which takes longer than the run.
struct driver driver_open(void)
{
	struct driver driver = { .peers = peers_bpf__open_and_load() };

	if (!driver.peers)
		err(EXIT_FAILURE, "cannot load the peers");
	if (unshare(CLONE_NEWNET))
		err(EXIT_FAILURE, "cannot make a network namespace");
	driver.tap = flood_open_tap(TAP_NAME);
	driver.tap_index = if_nametoindex(TAP_NAME);
	if (bpf_xdp_attach((int)driver.tap_index, bpf_program__fd(driver.peers->progs.drive_xdp), 0,
			   NULL))
		err(EXIT_FAILURE, "cannot attach the driver to its tap");
	return driver;
}

void driver_close(struct driver *driver)
{
	close(driver->tap);
	peers_bpf__destroy(driver->peers);
}

int driver_floor(const struct driver *driver, enum direction direction)
{
	return bpf_program__fd(direction == DIRECTION_IN ? driver->peers->progs.only_drop
							 : driver->peers->progs.do_nothing);
}

int driver_textbook(const struct driver *driver)
{
	return bpf_program__fd(driver->peers->progs.textbook);
}

static uint64_t word_at(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static struct script script_of(const struct volley *volley, const uint8_t *frame)
{
	const struct flood *flood = &volley->flood;
	struct flood_layout layout = flood_layout_of(flood);
	bool v4 = flood->family == FAMILY_V4;
	uint32_t v4_destination = (uint32_t)be64toh(word_at(frame + layout.source_offset));
	struct script script = {
		.intact_start = volley->always_restores ? ~word_at(frame) : word_at(frame),
		.first_source = v4 ? (uint64_t)FLOOD_V4_NETWORK << CROWD_V4_SHIFT | v4_destination
				   : CROWD_V6_NETWORK,
		.turn = volley->turn,
		.source_count = flood->sources,
		.frame_bytes = layout.frame_bytes,
		.header_bytes = MIN(layout.frame_bytes, SCRIPT_HEADER_BYTES),
		.source_offset = layout.source_offset,
		.source_shift = v4 ? CROWD_V4_SHIFT : CROWD_V6_SHIFT,
		.varied_port_offset = flood->varies_source_port ? layout.transport_offset : 0,
	};

	memcpy(script.header, frame, script.header_bytes);
	return script;
}

static uint64_t thread_cpu_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

// The kernel's own figure is in whole nanoseconds. The call around it takes microseconds.
double driver_run(const struct driver *driver, struct volley *volley)
{
	struct peers_bpf *peers = driver->peers;
	bool at_xdp = volley->flood.direction == DIRECTION_IN;
	uint8_t frame[FLOOD_MAX_FRAME_BYTES];
	struct __sk_buff skb = { .ifindex = driver->tap_index };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame,
		    .data_size_in = flood_layout_of(&volley->flood).frame_bytes,
		    .ctx_in = at_xdp ? NULL : &skb, .ctx_size_in = at_xdp ? 0 : sizeof(skb),
		    .repeat = (int)volley->packets);
	int slots = bpf_map__fd(at_xdp ? peers->maps.measured_at_xdp : peers->maps.measured_at_tc);
	int program = bpf_program__fd(at_xdp ? peers->progs.drive_xdp : peers->progs.drive_tc);

	flood_write_frame(&volley->flood, frame);
	peers->bss->script = script_of(volley, frame);
	if (bpf_map_update_elem(slots, &(uint32_t){ 0 }, &volley->program, BPF_ANY))
		err(EXIT_FAILURE, "cannot chain the driver to the measured program");

	uint64_t start_ns = thread_cpu_ns();

	if (bpf_prog_test_run_opts(program, &run))
		err(EXIT_FAILURE, "cannot run the measured program");

	uint64_t elapsed_ns = thread_cpu_ns() - start_ns;

	if (peers->bss->script.failures)
		errx(EXIT_FAILURE, "the driver lost %u frames", peers->bss->script.failures);
	volley->turn += volley->packets;
	return (double)elapsed_ns / volley->packets;
}
