// Writes and inspects capture files. libpcap stays behind this header, since its names clash with
// those of the kernel's BPF headers.
#pragma once

#include "../support/link_layers.h"
#include "base/memory.h"

struct record {
	struct frame frame;
	uint64_t time_ns;
	const char *text; // with which its payload starts, or null
};

struct records {
	struct record *items;
	size_t count;
	size_t capacity;
};

enum capture_format { PCAP_MICROSECONDS, PCAP_NANOSECONDS, PCAPNG };

struct capture_file {
	const char *path;
	enum capture_format format;
	int datalink;
	unsigned snap_bytes;
};

void capture_write(const struct capture_file *file, const struct records *records);

struct capture_totals {
	uint64_t packets;
	uint64_t bytes; // on the wire, with the link's header
	uint64_t last_time_ns;
	uint64_t steps_back; // packets earlier than the one before
};

// Of the packets that one of libpcap's own filters takes.
struct capture_totals capture_total(const char *path, const char *filter);
