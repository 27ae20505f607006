// A captured frame: a byte for its link type, one for how much the capture left out, and the frame.
#include <pcap/dlt.h>

#include "../fuzz.h"
#include "replay/http_segments.h"
#include "suggest/packet_summary.h"

enum { PREAMBLE_BYTES = 2 };

static int check_packet(void *context, const struct ethernet_frame *frame, struct error *error)
{
	(void)context;
	(void)error;
	REQUIRE(frame->held_bytes <= frame->full_bytes && frame->held_bytes <= sizeof(frame->data));
	return 1;
}

static void check_as_http(const struct ethernet_frame *frame)
{
	struct http_segments segments = { .has_ports = true };

	memset(segments.ports, UINT8_MAX, sizeof(segments.ports));
	REQUIRE(http_segments_run(&segments, frame, (struct frame_runner){ check_packet, NULL },
				  NULL) == 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	static const int datalinks[] = { DLT_EN10MB, DLT_LINUX_SLL, DLT_LINUX_SLL2, DLT_RAW,
					 DLT_IPV4,   DLT_IPV6,	    DLT_NULL,	    DLT_LOOP };
	struct ethernet_frame frames[2];
	struct packet_summary summaries[2];

	if (bytes < PREAMBLE_BYTES)
		return 0;

	const struct link_type *link = link_type_find(datalinks[data[0] % ARRAY_LENGTH(datalinks)]);
	size_t held_bytes = bytes - PREAMBLE_BYTES,
	       left_out_bytes = (size_t)data[1] * data[1] * data[1];

	// What the buffer held before must not matter.
	for (size_t i = 0; i < ARRAY_LENGTH(frames); i++) {
		memset(&frames[i], i ? UINT8_MAX : 0, sizeof(frames[i]));
		link_to_ethernet(link, data + PREAMBLE_BYTES, held_bytes,
				 held_bytes + left_out_bytes, &frames[i]);
		REQUIRE(frames[i].held_bytes >= ETHER_HDR_LEN &&
			frames[i].held_bytes <= frames[i].full_bytes);
		check_as_http(&frames[i]);
		summaries[i] = packet_summary_of(&frames[i], 0, ETHERMTU);
	}
	REQUIRE(prefix_compare(&summaries[0].source, &summaries[1].source) == 0);
	REQUIRE(summaries[0].destination_port == summaries[1].destination_port);
	REQUIRE(summaries[0].unreachable_port == summaries[1].unreachable_port);
	REQUIRE(summaries[0].builtin == summaries[1].builtin);
	REQUIRE(summaries[0].hides_header == summaries[1].hides_header);
	REQUIRE(summaries[0].payload.kind == summaries[1].payload.kind);
	REQUIRE(summaries[0].segments >= 1);
	return 0;
}
