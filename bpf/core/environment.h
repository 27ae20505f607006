// What the programs run in: a live host, or the simulation that `weir replay` and the tests drive.
// Every difference between the two is here, and no other file knows which it is. The choice is a
// load-time constant, so the verifier removes the other side.
#pragma once

#include "core/maps.h"

// The kernel inlines this to one load.
static __always_inline __u64 env_ticks(void)
{
	return settings.simulated ? simulation.now_ns / settings.tick_ns : bpf_jiffies64();
}

static __always_inline __u64 env_now_ns(void)
{
	return settings.simulated ? simulation.now_ns : bpf_ktime_get_ns();
}

// Whether ticks are the kernel's jiffies. If not, they are whole multiples of the time.
static __always_inline bool env_has_jiffies(void)
{
	return !settings.simulated;
}

// Whether a frame's buffers hold all of it and no more. A capture may have cut it, and a test run
// pads a short one.
static __always_inline bool env_has_whole_frames(void)
{
	return !settings.simulated;
}

// The frame's length if its buffers do not tell it, or else 0.
static __always_inline __u32 env_frame_bytes(void)
{
	return settings.simulated ? simulation.frame_bytes : 0;
}

// Whether the kernel can be asked about connections and listeners.
static __always_inline bool env_has_sockets(void)
{
	return !settings.simulated;
}

// Whether a packet has an interface, and can be sent on to another.
static __always_inline bool env_has_interfaces(void)
{
	return !settings.simulated;
}

// The origin of a packet that has no interface and no socket to tell it.
static __always_inline __u64 env_origin(void)
{
	return simulation.origin;
}

// Whether the packets were recorded without weir. They then go on with a connection that has been
// refused, may run in only one direction, and leave no time to learn what was open before them.
static __always_inline bool env_is_recording(void)
{
	return settings.simulated && !simulation.ends_react;
}

// Whether the environment holds a queued packet itself, so that no agent is needed.
static __always_inline bool env_holds_packets(void)
{
	return settings.simulated;
}

static __always_inline void env_hold_packet(__u64 wait_ns)
{
	if (settings.simulated)
		simulation.wait_ns = wait_ns;
}
