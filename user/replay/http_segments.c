#include "replay/http_segments.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/load/simulator.h"
#include "replay/http_text.h"

#define END_OF_REQUEST_LINE " HTTP/1.1" HTTP_HEAD_END
#define END_OF_ANSWER "Content-Length: 0" HTTP_HEAD_END

enum { MAX_AGGREGATE_BYTES = 512 << 10, MAX_HEADERS_BYTES = 256 };

struct segment {
	const struct ethernet_frame *frame;
	enum family family;
	size_t network_offset;
	size_t tcp_offset;
	size_t data_offset;
	struct tcphdr tcp;
	size_t data_bytes;
	size_t held_bytes; // of its data
	char *data;
};

void http_segments_start(struct http_segments *segments, const struct rules *rules)
{
	vector_for_each(service, &rules->services) {
		if (service->protocol != APP_HTTP)
			continue;
		segments->has_ports = true;
		vector_for_each(match, &service->matches)
			for (uint32_t target = match->first_target; target <= match->last_target;
			     target++)
				segments->ports[target % PORT_COUNT / 8] |=
					(uint8_t)(1U << target % 8);
	}
}

static bool has_port(const struct http_segments *segments, uint16_t network_order_port)
{
	unsigned port = ntohs(network_order_port);

	return segments->ports[port / 8] >> port % 8 & 1;
}

// Returns the length that the header gives, which is 0 past 64 KiB, or -1 unless plain TCP follows.
static long read_ip(struct segment *segment)
{
	const uint8_t *header = segment->frame->data + segment->network_offset;
	struct ip6_hdr v6;
	struct ip v4;

	if (segment->family == FAMILY_V4) {
		memcpy(&v4, header, sizeof(v4));
		segment->tcp_offset = segment->network_offset + (size_t)v4.ip_hl * 4;
		return v4.ip_p == IPPROTO_TCP && !(ntohs(v4.ip_off) & (IP_MF | IP_OFFMASK))
			       ? ntohs(v4.ip_len)
			       : -1;
	}
	memcpy(&v6, header, sizeof(v6));
	segment->tcp_offset = segment->network_offset + sizeof(v6);
	if (v6.ip6_nxt != IPPROTO_TCP)
		return -1;
	return v6.ip6_plen ? ntohs(v6.ip6_plen) + (long)sizeof(v6) : 0;
}

// Fails unless the frame is TCP with some of its data captured.
static bool read_segment(const struct ethernet_frame *frame, struct segment *segment)
{
	struct frame_summary summary = frame_summarise(frame);

	*segment = (struct segment){ .frame = frame,
				     .family = summary.family,
				     .network_offset = summary.network_offset };

	long ip_bytes = summary.has_source ? read_ip(segment) : -1;

	if (ip_bytes < 0 || segment->tcp_offset + sizeof(segment->tcp) > frame->held_bytes)
		return false;
	memcpy(&segment->tcp, frame->data + segment->tcp_offset, sizeof(segment->tcp));
	segment->data_offset = segment->tcp_offset + (size_t)segment->tcp.th_off * 4;

	size_t end = ip_bytes ? segment->network_offset + (size_t)ip_bytes : frame->full_bytes;
	size_t held_end = MIN(end, ETHER_HDR_LEN + frame->captured_bytes);

	segment->data_bytes = end - segment->data_offset;
	segment->held_bytes = held_end - segment->data_offset;
	return segment->data_offset >= segment->tcp_offset + sizeof(segment->tcp) &&
	       segment->data_offset < MIN(held_end, MAX_HEADERS_BYTES) &&
	       end <= MIN(frame->full_bytes, MAX_AGGREGATE_BYTES) &&
	       !(segment->tcp.th_flags & TH_SYN);
}

// The zeros that follow make the programs lose the stream, until a segment starts a request.
static void end_head_at(struct segment *segment, const char *place, const char *ending)
{
	size_t kept_bytes = (size_t)(place - segment->data);

	if (kept_bytes + strlen(ending) > segment->data_bytes)
		return;
	memcpy(segment->data + kept_bytes, ending, strlen(ending));
	segment->held_bytes = kept_bytes + strlen(ending);
}

// A request keeps its whole lines, or else what there is of its target.
static void end_request(struct segment *segment, struct span head)
{
	const char *line_end = memrchr(head.start, '\n', (size_t)(head.end - head.start));

	if (line_end) {
		end_head_at(segment, line_end + 1, "\r\n");
		return;
	}
	span_skip_past(&head, " ");
	end_head_at(segment, span_skip_past(&head, " ") ? head.start - 1 : head.end,
		    END_OF_REQUEST_LINE);
}

// Returns whether the head was a request's. An answer keeps its status.
static bool end_cut_head(struct segment *segment)
{
	struct span rest = { segment->data, segment->data + segment->held_bytes };

	for (;;) {
		bool is_request = span_starts_request(rest);

		if (!is_request && !span_starts_with(rest, HTTP_VERSION_START))
			return false;
		if (span_skip_past(&rest, HTTP_HEAD_END))
			continue;
		if (is_request)
			end_request(segment, rest);
		else if (span_skip_past(&rest, "\n"))
			end_head_at(segment, rest.start, END_OF_ANSWER);
		return is_request;
	}
}

static void make_packet(const struct segment *segment, size_t start, size_t bytes,
			struct ethernet_frame *packet)
{
	size_t held_bytes =
		start < segment->held_bytes ? MIN(segment->held_bytes - start, bytes) : 0;
	bool v4 = segment->family == FAMILY_V4;
	uint16_t length = htons((uint16_t)(segment->data_offset + bytes -
					   (v4 ? segment->network_offset : segment->tcp_offset)));
	struct tcphdr tcp = segment->tcp;

	tcp.th_seq = htonl(ntohl(tcp.th_seq) + (uint32_t)start);
	if (start + bytes < segment->data_bytes)
		tcp.th_flags &= (uint8_t)~(TH_FIN | TH_PUSH);
	memcpy(packet->data, segment->frame->data, segment->data_offset);
	memcpy(packet->data + segment->network_offset +
		       (v4 ? offsetof(struct ip, ip_len) : offsetof(struct ip6_hdr, ip6_plen)),
	       &length, sizeof(length));
	memcpy(packet->data + segment->tcp_offset, &tcp, sizeof(tcp));
	if (held_bytes)
		memcpy(packet->data + segment->data_offset, segment->data + start, held_bytes);
	packet->held_bytes = segment->data_offset + held_bytes;
	packet->full_bytes = segment->data_offset + bytes;
}

static int run_packets(const struct segment *segment, struct frame_runner runner,
		       struct error *error)
{
	size_t step_bytes = segment->frame->full_bytes > SIMULATOR_MAX_FRAME_BYTES
				    ? ETHERMTU - (segment->data_offset - segment->network_offset)
				    : segment->data_bytes;
	struct ethernet_frame packet = { 0 };
	int result = 1;

	for (size_t start = 0; result >= 0 && start < segment->data_bytes; start += step_bytes) {
		make_packet(segment, start, MIN(step_bytes, segment->data_bytes - start), &packet);

		int passes = runner.run(runner.context, &packet, error);

		result = MIN(result, passes);
	}
	return result;
}

int http_segments_run(struct http_segments *segments, const struct ethernet_frame *frame,
		      struct frame_runner runner, struct error *error)
{
	struct segment segment;

	if (!segments->has_ports || !read_segment(frame, &segment) ||
	    (!has_port(segments, segment.tcp.th_dport) &&
	     !has_port(segments, segment.tcp.th_sport)))
		return runner.run(runner.context, frame, error);

	AUTO_FREE char *data = allocate_zeroed(segment.held_bytes + sizeof(END_OF_ANSWER), 1);

	segment.data = memcpy(data, frame->captured + (segment.data_offset - ETHER_HDR_LEN),
			      segment.held_bytes);
	if (segment.held_bytes < segment.data_bytes)
		segments->cut_heads += end_cut_head(&segment);
	return run_packets(&segment, runner, error);
}
