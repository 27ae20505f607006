// Readies captured segments of HTTP for the programs, which need every byte of a head, and can be
// given only a small frame at a time. An aggregate becomes the packets that it was on the wire, and
// a head that the capture cut off gets an end.
#pragma once

#include "replay/link.h"
#include "rules/rules.h"

struct http_segments {
	bool has_ports;
	uint8_t ports[PORT_COUNT / 8]; // a bit for each that a service reads
	uint64_t cut_heads;	       // of requests
};

struct frame_runner {
	// Returns as simulator_run() does.
	int (*run)(void *context, const struct ethernet_frame *frame, struct error *error);
	void *context;
};

void http_segments_start(struct http_segments *segments, const struct rules *rules);

// Runs the frame, or what stands for it. Returns 1 only if all of that passes, and -1 on failure.
int http_segments_run(struct http_segments *segments, const struct ethernet_frame *frame,
		      struct frame_runner runner, struct error *error);
