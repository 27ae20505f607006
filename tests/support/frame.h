// Builds Ethernet frames layer by layer. Each layer names itself in the one before, and keeps the
// IP length true. Checksums stay zero unless asked for, since weir reads none.
#pragma once

#include <net/ethernet.h>

#include "hosts.h"

enum { FRAME_MAX_HEADER_BYTES = 384 };

struct frame {
	uint8_t data[FRAME_MAX_HEADER_BYTES];
	size_t header_bytes;
	size_t full_bytes; // the payload is zeros, and is not stored
	enum direction direction;
	uint32_t segments; // of a GSO aggregate
	uint32_t segment_bytes;
	enum family family;
	size_t network_offset;
	size_t next_type_offset; // where the last layer names the next
};

struct frame frame_ethernet(void);
void frame_add_vlan(struct frame *frame, uint16_t tag_type);
void frame_add_not_ip(struct frame *frame, uint16_t type);
void frame_add_ip(struct frame *frame, struct flow flow);
void frame_add_ipv4_options(struct frame *frame, size_t bytes);
void frame_add_extension_header(struct frame *frame, uint8_t protocol, size_t bytes);
// In IPv4 it fills in fields rather than adding a header.
void frame_add_fragment(struct frame *frame, uint16_t id, size_t offset_bytes, bool more);
void frame_add_udp(struct frame *frame, struct flow flow);
void frame_add_tcp(struct frame *frame, struct flow flow, uint8_t bits);
void frame_add_icmp(struct frame *frame, uint8_t type);
// Returns the new header, which is all zeros.
uint8_t *frame_add_protocol(struct frame *frame, uint8_t protocol, size_t bytes);
void frame_add_data(struct frame *frame, const void *data, size_t bytes);

// Whole frames. Those without a transport can take further layers.
struct frame ip_frame(struct flow flow);
struct frame udp_frame(struct flow flow);
struct frame tcp_frame(struct flow flow, uint8_t bits);
struct frame icmp_frame(struct flow flow, uint8_t type);
struct frame protocol_frame(struct flow flow, uint8_t protocol);

// Each returns a changed copy.
struct frame outbound(struct frame frame);
struct frame with_hop_limit(struct frame frame, uint8_t hop_limit);
// For a frame whose last layer is TCP.
struct frame with_numbers(struct frame frame, uint32_t sequence, uint32_t acknowledgement);
// For a frame that is all headers, and has only TCP or ICMP after a plain IP header. As in
// weir's answers, finishing a TCP or UDP checksum over it changes nothing.
struct frame with_checksums(struct frame frame, uint8_t protocol);
// Past what the length field can say it says 0, as in BIG TCP.
struct frame with_ip_bytes(struct frame frame, size_t bytes);
// Changes only the length field.
struct frame claiming_ip_bytes(struct frame frame, size_t bytes);
// For a first fragment whose last layer is UDP.
struct frame claiming_udp_bytes(struct frame frame, size_t bytes);

size_t frame_ip_bytes(const struct frame *frame);

// The two steps of an Internet checksum.
size_t sum_of_words(const uint8_t *data, size_t bytes);
uint16_t checksum_of(size_t sum);
