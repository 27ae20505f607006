// Reads pcap and pcapng files or an interface, and saves chosen packets. libpcap stays behind this
// header, since its names clash with those of the kernel's BPF headers.
#pragma once

#include "replay/link.h"

// Returns null on failure.
struct capture *capture_open(const char *path, struct error *error);
// Reads an interface, not promiscuously, until the time is up or `stop_fd` is readable.
struct capture *capture_watch(const char *interface, uint64_t duration_ns, int stop_fd,
			      struct error *error);
void capture_close(struct capture *capture);

// False for a pipe or an interface, whose packets come only once.
bool capture_can_be_reopened(const struct capture *capture);
// The packets of an interface that came faster than they were read.
uint64_t capture_dropped(const struct capture *capture);

// Returns 1 for a packet, 0 at the end, and -1 on failure. A packet that crossed several interfaces
// comes once, as it was outside the host's NAT.
int capture_next(struct capture *capture, struct ethernet_frame *frame, uint64_t *time_ns,
		 struct error *error);
// Tells standard error what became of such packets.
void capture_print_notes(const struct capture *capture);
// Returns -1 for a stream of unknown length.
int capture_percent_read(const struct capture *capture);

int capture_start_saving(struct capture *capture, const char *path, struct error *error);
// Saves it as if it had come `delay_ns` later. Does nothing unless saving was started.
void capture_save_last(struct capture *capture, uint64_t delay_ns);
int capture_finish_saving(struct capture *capture, struct error *error);
