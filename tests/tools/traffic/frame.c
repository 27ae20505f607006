// Builds frames that a real stack accepts, checksums and all.
#include <err.h>
#include <netinet/ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>

#include "traffic.h"

// A priority with VLAN id 0, which Linux delivers without a VLAN device.
enum { TAG_CONTROL = 0x2000, HOP_LIMIT = 64, FIRST_SOURCE_PORT = 20000, SOURCE_PORTS = 10000 };

static uint8_t *put(uint8_t *at, const void *data, size_t bytes)
{
	return mempcpy(at, data, bytes);
}

static uint8_t *put_16(uint8_t *at, uint16_t value)
{
	return put(at, &(uint16_t){ htons(value) }, sizeof(value));
}

// `bytes` is even.
static uint32_t sum_of(const void *data, size_t bytes)
{
	uint32_t sum = 0;
	uint16_t word;

	for (size_t i = 0; i < bytes; i += sizeof(word)) {
		memcpy(&word, (const uint8_t *)data + i, sizeof(word));
		sum += ntohs(word);
	}
	return sum;
}

static uint16_t checksum_of(uint32_t sum)
{
	while (sum >> 16)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	// To UDP, zero would mean that there is no checksum.
	return sum == UINT16_MAX ? UINT16_MAX : htons((uint16_t)~sum);
}

static uint8_t *put_mac(uint8_t *at, const char *text)
{
	const struct ether_addr *address = ether_aton(text);

	if (!address)
		errx(EXIT_FAILURE, "'%s' is not an Ethernet address", text);
	return put(at, address, ETH_ALEN);
}

static uint8_t *put_ethernet(uint8_t *at, const struct options *options, uint16_t type)
{
	at = put_mac(at, options->mac ? options->mac : "ff:ff:ff:ff:ff:ff");
	at = put_mac(at, options->from_mac ? options->from_mac : "02:00:00:00:00:ff");
	for (uint64_t left = options->tags; left; left--)
		at = put_16(put_16(at, left > 1 ? ETH_P_8021AD : ETH_P_8021Q), TAG_CONTROL);
	return put_16(at, type);
}

static uint8_t *put_ipv4(uint8_t *at, const struct packet *packet)
{
	struct iphdr ip = { .version = 4,
			    .ihl = sizeof(ip) / 4,
			    .tot_len = htons((uint16_t)(sizeof(ip) + packet->transport_bytes)),
			    .id = (uint16_t)packet->serial,
			    .ttl = HOP_LIMIT,
			    .protocol = packet->protocol,
			    .saddr = packet->source.v4.sin_addr.s_addr,
			    .daddr = packet->target.v4.sin_addr.s_addr };

	if (packet->piece != PIECE_WHOLE)
		ip.frag_off =
			htons(packet->piece == PIECE_LAST ? packet->transport_bytes / 8 : IP_MF);
	ip.check = checksum_of(sum_of(&ip, sizeof(ip)));
	return put(at, &ip, sizeof(ip));
}

static uint8_t *put_ipv6(uint8_t *at, const struct packet *packet)
{
	struct ip6_frag fragment = { .ip6f_nxt = packet->protocol,
				     .ip6f_offlg = packet->piece == PIECE_LAST
							   ? htons(packet->transport_bytes)
							   : IP6F_MORE_FRAG,
				     .ip6f_ident = packet->serial };
	size_t fragment_bytes = packet->piece == PIECE_WHOLE ? 0 : sizeof(fragment);
	struct ip6_hdr ip = { .ip6_flow = htonl(6U << 28),
			      .ip6_plen =
				      htons((uint16_t)(fragment_bytes + packet->transport_bytes)),
			      .ip6_nxt = fragment_bytes ? IPPROTO_FRAGMENT : packet->protocol,
			      .ip6_hlim = HOP_LIMIT,
			      .ip6_src = packet->source.v6.sin6_addr,
			      .ip6_dst = packet->target.v6.sin6_addr };

	return put(put(at, &ip, sizeof(ip)), &fragment, fragment_bytes);
}

static uint32_t sum_of_address(const union address *address)
{
	return address->any.sa_family == AF_INET
		       ? sum_of(&address->v4.sin_addr, sizeof(struct in_addr))
		       : sum_of(&address->v6.sin6_addr, sizeof(struct in6_addr));
}

static uint8_t *put_transport(uint8_t *at, const struct packet *packet)
{
	uint32_t sum = sum_of_address(&packet->source) + sum_of_address(&packet->target) +
		       packet->protocol + packet->transport_bytes;
	in_port_t from = packet->source.v4.sin_port, to = packet->target.v4.sin_port;

	memset(at, 0, packet->transport_bytes);
	if (packet->protocol == IPPROTO_TCP) {
		struct tcphdr tcp = { .th_sport = from,
				      .th_dport = to,
				      .th_seq = packet->serial,
				      .th_off = sizeof(tcp) / 4,
				      .th_flags = packet->tcp_flags,
				      .th_win = UINT16_MAX };

		tcp.check = checksum_of(sum + sum_of(&tcp, sizeof(tcp)));
		put(at, &tcp, sizeof(tcp));
	} else {
		struct udphdr udp = { .source = from,
				      .dest = to,
				      .len = htons(packet->transport_bytes) };

		if (packet->payload) {
			size_t bytes = packet->transport_bytes - sizeof(udp);

			put(at + sizeof(udp), packet->payload, bytes);
			sum += sum_of(packet->payload, bytes + bytes % 2);
		}
		udp.check = checksum_of(sum + sum_of(&udp, sizeof(udp)));
		put(at, &udp, sizeof(udp));
	}
	return at + packet->transport_bytes;
}

size_t query_write(const struct options *options, uint32_t serial, uint8_t query[MAX_QUERY_BYTES])
{
	// After the id: no flags, a question and an additional record.
	static const uint8_t header[] = { 0, 0, 0, 1, 0, 0, 0, 0, 0, 1 };
	// Class IN, and EDNS for answers of up to 1,232 bytes.
	static const uint8_t ending[] = { 0, 1, 0, 0, 41, 4, 208, 0, 0, 0, 0, 0, 0 };
	char random_label[sizeof("ffffffff")];
	uint8_t *at = put(put_16(query, (uint16_t)serial), header, sizeof(header));

	if (strlen(options->query) > MAX_QUERY_BYTES / 8)
		errx(EXIT_FAILURE, "the name of --query is too long");
	snprintf(random_label, sizeof(random_label), "%08x", serial);
	for (const char *rest = options->query; *rest; rest += *rest == '.') {
		const char *label = *rest == '*' ? random_label : rest;

		*at = (uint8_t)strcspn(label, ".");
		at = put(at + 1, label, *at);
		rest += strcspn(rest, ".");
	}
	*at++ = 0;
	at = put(put_16(at, (uint16_t)options->query_type), ending, sizeof(ending));
	*at = 0;
	return (size_t)(at - query);
}

size_t frame_write(const struct options *options, const struct packet *packet, uint8_t *frame)
{
	bool v4 = packet->target.any.sa_family == AF_INET;
	uint8_t *at = put_ethernet(frame, options, v4 ? ETH_P_IP : ETH_P_IPV6);

	at = v4 ? put_ipv4(at, packet) : put_ipv6(at, packet);
	return (size_t)(put_transport(at, packet) - frame);
}

size_t frame_build(const struct options *options, uint64_t index, uint8_t *frame)
{
	struct packet packet = {
		.source = address_of_source(options, index),
		.target = address_of_target(options),
		.protocol = options->tcp ? IPPROTO_TCP : IPPROTO_UDP,
		.tcp_flags = TH_SYN,
		.transport_bytes =
			(uint16_t)(options->tcp ? sizeof(struct tcphdr)
						: sizeof(struct udphdr) + options->bytes),
	};

	if (!options->from_port)
		packet.source.v4.sin_port =
			htons((uint16_t)(FIRST_SOURCE_PORT + index % SOURCE_PORTS));
	return frame_write(options, &packet, frame);
}
