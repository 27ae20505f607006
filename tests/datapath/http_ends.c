#include "http_ends.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <sys/param.h>

#include "../support/random.h"
#include "datapath/load/skeleton.h"

enum { MAX_DRAINED_REQUESTS = 10000, SOURCE_PORTS = 30000, STATUS_OFFSET = sizeof("HTTP/1.1") };

static const uint8_t timestamps[] = { 1, 1, 8, 10, 1, 2, 3, 4, 5, 6, 7, 8 };
static const uint8_t echoed_timestamps[] = { 1, 1, 8, 10, 5, 6, 7, 8, 1, 2, 3, 4 };

static void let_ends_react(void)
{
	loaded_simulator()->program.skeleton->bss->simulation.ends_react = true;
}

void load_http_rules(const char *yaml)
{
	load_rules(1, yaml);
	let_ends_react();
}

void reload_http_rules(const char *yaml)
{
	begin_reload(yaml);
	let_ends_react();
	finish_reload();
}

// The parts of an Ethernet frame that has no IP options.
struct layers {
	uint8_t *ip;
	uint8_t *tcp;
	size_t tcp_bytes;
	bool is_ipv4;
};

static struct layers layers_of(uint8_t *frame)
{
	uint8_t *ip = frame + ETHER_HDR_LEN;

	if (*ip >> 4 == IPVERSION)
		return (struct layers){ ip, ip + sizeof(struct ip),
					(size_t)(ip[2] << 8 | ip[3]) - sizeof(struct ip), true };
	return (struct layers){ ip, ip + sizeof(struct ip6_hdr), (size_t)(ip[4] << 8 | ip[5]),
				false };
}

// Each is 0 for a header whose checksum is true.
static uint16_t ip_checksum(struct layers layers)
{
	return layers.is_ipv4 ? checksum_of(sum_of_words(layers.ip, sizeof(struct ip))) : 0;
}

static uint16_t tcp_checksum(struct layers layers)
{
	size_t address_bytes = 2 * (layers.is_ipv4 ? sizeof(in_addr_t) : sizeof(struct in6_addr));

	return checksum_of(
		sum_of_words(layers.tcp - address_bytes, address_bytes + layers.tcp_bytes) +
		IPPROTO_TCP + layers.tcp_bytes);
}

static void write_checksums(struct layers layers)
{
	uint16_t of_tcp = htons(tcp_checksum(layers)), of_ip = htons(ip_checksum(layers));

	memcpy(layers.tcp + offsetof(struct tcphdr, th_sum), &of_tcp, sizeof(of_tcp));
	if (layers.is_ipv4)
		memcpy(layers.ip + offsetof(struct ip, ip_sum), &of_ip, sizeof(of_ip));
}

// For a frame that has passed or been answered.
static void read_outcome(struct fate *fate, struct simulated_outcome *outcome, struct flow flow,
			 const void *sent)
{
	struct layers layers = layers_of(outcome->answer);
	struct tcphdr tcp;

	memcpy(&tcp, layers.tcp, sizeof(tcp));

	size_t header_bytes = tcp.th_off * sizeof(uint32_t),
	       bytes = layers.tcp_bytes - header_bytes;
	const uint8_t *data = layers.tcp + header_bytes;

	if (ip_checksum(layers) || tcp_checksum(layers))
		cr_assert_fail("a checksum is wrong, with %zu bytes of data", bytes);
	fate->bits = tcp.th_flags;
	fate->sequence = ntohl(tcp.th_seq);
	fate->acknowledgement = ntohl(tcp.th_ack);
	if (!fate->is_answered) {
		if (sent && memcmp(data, sent, bytes) != 0)
			cr_assert_fail("the data has changed");
		fate->passed_bytes = bytes;
		return;
	}
	cr_assert(ntohs(tcp.th_dport) == flow.source_port && bytes < sizeof(fate->answer));
	cr_assert(header_bytes == sizeof(tcp) ||
		  !memcmp(layers.tcp + sizeof(tcp), echoed_timestamps, sizeof(timestamps)));
	memcpy(fate->answer, data, bytes);
	fate->status = (unsigned)strtoul(fate->answer + STATUS_OFFSET, NULL, 10);
}

static struct fate send_segment(const struct http_ends *ends, int64_t offset, const void *data,
				size_t bytes, uint8_t bits)
{
	struct frame headers =
		with_numbers(tcp_frame(ends->flow, bits), ends->client_next + (uint32_t)offset,
			     ends->server_next);
	uint8_t frame[SIMULATOR_MAX_FRAME_BYTES];
	struct simulated_outcome outcome;

	if (ends->has_timestamps) {
		frame_add_data(&headers, timestamps, sizeof(timestamps));
		headers.data[headers.next_type_offset + offsetof(struct tcphdr, th_flags) - 1] +=
			sizeof(timestamps) / sizeof(uint32_t) << 4;
	}
	headers = with_ip_bytes(headers, frame_ip_bytes(&headers) + bytes);
	memcpy(frame, headers.data, headers.header_bytes);
	if (bytes)
		memcpy(frame + headers.header_bytes, data, bytes);
	memset(layers_of(frame).tcp + offsetof(struct tcphdr, th_win),
	       ends->is_window_shut ? 0 : 0xff, sizeof(uint16_t));
	write_checksums(layers_of(frame));

	bool has_passed = simulated_frame_passes(
		(struct simulated_frame){ frame, headers.full_bytes, headers.full_bytes,
					  ends->direction, .outcome = &outcome });
	struct fate fate = { .is_answered = outcome.answer_bytes, .wait_ns = outcome.wait_ns };

	if (has_passed || fate.is_answered)
		read_outcome(&fate, &outcome, ends->flow, data);
	if (has_passed && fate.passed_bytes == bytes)
		fate.status = ADMITTED;
	return fate;
}

struct fate client_segment(const struct http_ends *ends, int64_t offset, const void *data,
			   size_t bytes, uint8_t bits)
{
	return send_segment(ends, offset, data, bytes, bits);
}

struct fate server_segment(const struct http_ends *ends, int64_t offset, const void *data,
			   size_t bytes, uint8_t bits)
{
	struct http_ends reversed = { flow_reversed(ends->flow), !ends->direction,
				      ends->server_next,	 ends->client_next,
				      ends->has_timestamps,	 false };

	return send_segment(&reversed, offset, data, bytes, bits);
}

struct fate client_acknowledges(const struct http_ends *ends)
{
	return client_segment(ends, 0, NULL, 0, TCP_BIT_ACK);
}

struct fate server_acknowledges(const struct http_ends *ends)
{
	return server_segment(ends, 0, NULL, 0, TCP_BIT_ACK);
}

struct http_ends http_ends_of(struct prefix source, unsigned port)
{
	static unsigned connections;
	struct http_ends ends = { flow_to(source, port),   DIRECTION_IN,
				  (uint32_t)random_next(), (uint32_t)random_next(),
				  random_one_in(2),	   false };

	ends.flow.source_port = (uint16_t)(CLIENT_PORT + connections++ % SOURCE_PORTS);
	return ends;
}

struct http_ends http_shake_hands(struct http_ends ends)
{
	if (client_segment(&ends, -1, NULL, 0, TCP_BIT_SYN).status != ADMITTED)
		cr_assert_fail("the SYN did not pass");
	server_segment(&ends, -1, NULL, 0, TCP_BIT_SYN | TCP_BIT_ACK);
	client_acknowledges(&ends);
	return ends;
}

struct http_ends http_connect(struct prefix source, unsigned port)
{
	return http_shake_hands(http_ends_of(source, port));
}

struct http_ends http_unseen_connection(struct prefix source, unsigned port)
{
	struct http_ends ends = http_ends_of(source, port);

	server_acknowledges(&ends);
	return ends;
}

void outwait_older_connections(unsigned port)
{
	http_connect(stranger(FAMILY_V4, 0), port);
	clock_advance(5 * NS_PER_MINUTE);
}

void outlast_older_connections(unsigned port)
{
	outwait_older_connections(port);
	for (int i = 0; i < LATECOMERS; i++)
		http_unseen_connection(stranger(FAMILY_V4, 0), port);
}

static struct fate send_text(struct http_ends *ends, bool is_clients, const char *data,
			     size_t bytes, size_t segment_bytes)
{
	struct fate fate = { .status = ADMITTED };
	size_t sent = 0;

	while (sent < bytes && fate.status == ADMITTED && !fate.is_answered) {
		fate = (is_clients ? client_segment : server_segment)(
			ends, 0, data + sent, MIN(segment_bytes, bytes - sent), TCP_BIT_ACK);
		sent += fate.passed_bytes;
		*(is_clients ? &ends->client_next : &ends->server_next) +=
			(uint32_t)fate.passed_bytes;
		if (is_clients && fate.passed_bytes)
			server_acknowledges(ends);
	}
	fate.passed_bytes = sent;
	return fate;
}

struct fate client_sends(struct http_ends *ends, const void *data, size_t bytes,
			 size_t segment_bytes)
{
	return send_text(ends, true, data, bytes, segment_bytes);
}

struct fate client_says(struct http_ends *ends, const char *text)
{
	return client_sends(ends, text, strlen(text), SEGMENT_BYTES);
}

struct fate server_says(struct http_ends *ends, const char *text)
{
	return send_text(ends, false, text, strlen(text), SEGMENT_BYTES);
}

unsigned status_after_silence(struct http_ends *ends, const char *request)
{
	clock_advance(3 * NS_PER_SECOND);
	return client_says(ends, request).status;
}

unsigned http_exchange(struct http_ends *ends, const char *request)
{
	struct fate fate = client_says(ends, request);

	if (fate.status == ADMITTED && !fate.is_answered)
		server_says(ends, "HTTP/1.1 204 No Content\r\n\r\n");
	return fate.status;
}

unsigned http_status(struct prefix source, unsigned port, const char *format, ...)
{
	struct http_ends ends = http_connect(source, port);
	AUTO_FREE char *request = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&request, format, arguments) < 0)
		abort();
	va_end(arguments);
	return http_exchange(&ends, request);
}

unsigned http_drain(struct prefix source, unsigned port, const char *request)
{
	struct http_ends ends = http_connect(source, port);
	unsigned admitted = 0;

	while (admitted < MAX_DRAINED_REQUESTS && http_exchange(&ends, request) == ADMITTED)
		admitted++;
	return admitted;
}

size_t request_counter(const char *service, enum counter_kind kind, const char *reason)
{
	const struct packed *labels = loaded_simulator()->plan.counter_labels;

	for (size_t i = 0; i < counter_labels_count(labels); i++) {
		struct counter_label label = counter_label_at(labels, i);

		if (label.is_of_requests && label.kind == kind && !label.is_by_hand &&
		    label.service && strcmp(label.service, service) == 0 &&
		    (!reason || strcmp(label.reason, reason) == 0))
			return i;
	}
	cr_assert_fail("%s has no counter for %s", service, reason ? reason : "what it admits");
	return 0;
}

uint64_t requests_admitted(const char *service)
{
	return counted_packets(request_counter(service, KIND_PASSED, NULL));
}

uint64_t requests_refused(const char *service, const char *reason)
{
	return counted_packets(request_counter(service, KIND_REFUSED, reason));
}
