// The real programs, loaded for one test and attached to nothing. Time stands still unless the
// test moves it. A load takes seconds under emulation, so a test gives each case a service or a
// source of its own rather than loading again.
#pragma once

#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/frame.h"
#include "datapath/load/simulator.h"
#include "datapath/maps/state.h"

// Skips the test where programs cannot be loaded, or fails it if $CI is "true".
void require_kernel(void);

// For the rules loaded after them. WEIR_TEST_MODE=tc does the second for every test.
void sample_sources(void);
void use_tc_mode(void);
// The one that decides on what arrives.
enum hook_kind first_hook(void);

// The clock starts on a whole second.
void load_rules(uint64_t tick_ns, const char *yaml);
// Other rules take on the state, as in `weir up`. Frames meet them from the first of these on.
void begin_reload(const char *yaml);
void finish_reload(void);
const struct rules *loaded_rules(void);
const struct simulator *loaded_simulator(void);
struct state loaded_state(void);
// Pins it in a new file system that only this test sees.
struct state pin_loaded_state(void);

uint64_t clock_now_ns(void);
void clock_advance(uint64_t duration_ns);
void clock_advance_to_next(uint64_t multiple_ns);

// Threads may call these three at once, with frames of one length.
bool passes(struct frame frame);
unsigned passed_of(unsigned copies, struct frame frame);
// Sends copies until one is refused.
unsigned drain(struct frame frame);

// These move the clock on by `duration_ns`, and return how many copies passed.
unsigned passed_of_steady(unsigned copies, struct frame frame, uint64_t duration_ns);
unsigned passed_of_saturating(struct frame frame, uint64_t duration_ns, uint64_t pause_ns);

// Sends the frame in four seconds running, which in calm times makes its source known.
void make_known(struct frame frame);

// Like passes(), and also tells how long the frame would be held and what it was answered.
bool passes_with(struct frame frame, struct simulated_outcome *outcome);
// For a frame that has more data than struct frame holds.
bool simulated_frame_passes(struct simulated_frame frame);

// Runs the whole frame, however long, through one hook `copies` times in one system call. The
// clock and the frame's length stay as the last frame left them.
void run_in_hook(enum hook_kind hook, const struct frame *frame, unsigned copies,
		 struct simulated_outcome *outcome);

// What `status --json` would say now. It holds until the next call.
const json_t *status(void);
// For the caller to free.
struct snapshot *take_snapshot(void);

// The packets in one counter, without the cost of reading them all.
uint64_t counted_packets(size_t counter);

// Sends the frame, and tells how it was counted.
struct action {
	// "dns: passed", "stray: refused by stray", "none: refused by deny", or
	// "dns: passed, would be refused by total".
	char text[256];
	uint64_t packets;
	uint64_t bytes;
};

struct action action_of(struct frame frame);

// The bans in force, as `bans --json` lists them.
json_t *listed_bans(void);

#define expect_action(frame, expected, ...) \
	expect_text(action_of(frame).text, expected, __VA_ARGS__)
#define expect_status(path, expected) \
	expect_number(count_at_path(status(), "%s", path), expected, "At %s.", path)
