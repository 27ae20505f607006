// Traffic that can be gone through several times in constant memory. A file is read again; what
// comes from a pipe or an interface is kept in an unnamed temporary file.
#pragma once

#include <stdio.h>

#include "replay/capture.h"
#include "suggest/packet_summary.h"

struct sample {
	const char *path;
	unsigned mtu_bytes;
	uint64_t packets;
	FILE *spool; // null if the path can be read again
};

struct sample_visitor {
	void (*visit)(void *context, const struct packet_summary *summary);
	void *context;
};

// Reads the capture to its end. After a failure, the sample holds the packets that came before it.
int sample_take(struct sample *sample, struct capture *capture, struct sample_visitor visitor,
		struct error *error);
// Goes through the same packets again, even if the file has since grown.
int sample_revisit(const struct sample *sample, struct sample_visitor visitor, struct error *error);
void sample_free(struct sample *sample);
