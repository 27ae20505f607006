// Test traffic. Every command stops by itself, and reports one line of NAME=COUNT words.
#pragma once

#include <netinet/in.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

enum { MAX_PAYLOAD_BYTES = 65000, MAX_VECTORS = 5 };

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

// The table in main.c describes each.
struct options {
	union address to, from;
	uint64_t port, from_port, sources, count, rate, seconds, bytes, segments, timeout_ms, tags;
	uint64_t callers, workers, delay_ms, work_us, tries, pulse_ms, lull_ms, copies, vectors;
	uint64_t query_type;
	const char *query;
	const char *report, *log, *interface, *tun, *pcap, *mac, *from_mac, *say, *greeting, *kind;
	bool tcp, echo, retry, reset, keep_alive, spread, doze;
};

void run_send(const struct options *options);
void run_ask(const struct options *options);
void run_stream(const struct options *options);
void run_serve(const struct options *options);
void run_request(const struct options *options);
void run_respond(const struct options *options);
void run_frames(const struct options *options);
void run_forge(const struct options *options);
void run_visit(const struct options *options);
void run_hold(const struct options *options);
void run_relay(const struct options *options);
void run_delay(const struct options *options);

int open_client(const struct options *options, int type, const union address *source);
// Binds to --port in both families, and listens if it is a stream.
int open_server(const struct options *options, int type);
// A packet socket that transmits on the interface.
int open_interface(const char *name);
// The device must exist, and takes only its own kind of attachment.
int open_tun(const char *name, short flags, bool *has_ethernet);
// Returns null without --log.
FILE *open_log(const struct options *options);
// Replaces the file of --report whole, so that a reader never sees half a line.
void replace_report(const struct options *options, const char *line);

// Returns the result of a system call, or ends the process if it is negative.
int must(long result, const char *action);
void set_socket_option(int socket, int level, int name, int value);
// The thread takes no signals, so none interrupts its calls.
pthread_t start_thread(void *(*run)(void *context), void *context);

// Ends the process unless the address lies in a range that is set aside for tests.
union address address_parse(const char *text);
union address address_of_target(const struct options *options);
// Where the packet or call numbered `index` comes from. IPv6 sources lie a /64 apart, and with
// --spread, sources lie a /24 or a /48 apart.
union address address_of_source(const struct options *options, uint64_t index);

// Counts out turns at --rate until --count, --seconds or SIGTERM.
struct pacer {
	const struct options *options;
	uint64_t start_ns;
	uint64_t turns;
};

uint64_t now_ns(void);
struct pacer pacer_start(const struct options *options);
bool pacer_has_time(const struct pacer *pacer);
bool pacer_await_turn(struct pacer *pacer);
// After a failed send: whether --retry asks for another try.
bool pacer_should_retry(const struct pacer *pacer);

enum { ETHERNET_BYTES = 14, MAX_TAGS = 8, MAX_FRAME_BYTES = MAX_PAYLOAD_BYTES + 128 };

// A datagram in two fragments has `transport_bytes` in each.
enum piece { PIECE_WHOLE, PIECE_FIRST, PIECE_LAST };

struct packet {
	union address source, target;
	uint8_t protocol, tcp_flags;
	uint16_t transport_bytes;
	uint32_t serial; // its TCP sequence number, and its fragments' id
	enum piece piece;
	const uint8_t *payload; // of UDP, with a zero after it; or null for zeros
};

enum { MAX_QUERY_BYTES = 512 };

// Writes a DNS query for --query, with EDNS, and returns its length. A label `*` becomes `serial`.
size_t query_write(const struct options *options, uint32_t serial, uint8_t query[MAX_QUERY_BYTES]);
// Writes the packet as an Ethernet frame, and returns its length.
size_t frame_write(const struct options *options, const struct packet *packet, uint8_t *frame);
// The same, of the UDP datagram or TCP SYN numbered `index`.
size_t frame_build(const struct options *options, uint64_t index, uint8_t *frame);
