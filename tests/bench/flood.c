#include "flood.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/memory.h"

enum { CLIENT_PORT = 40000, HOP_LIMIT = 64, VLAN_ID = 7, VLAN_TAG_BYTES = 4 };

static const char query[] = "\0\1\0\0\0\1\0\0\0\0\0\1"
			    "\3www\7example\3com\0\0\1\0\1"
			    "\0\0\51\4\320\0\0\0\0\0"; // and the final zero

static const struct {
	const char *name;
	uint8_t tcp_flags;
} kinds[FLOOD_KIND_COUNT] = {
	[FLOOD_UDP] = { "UDP", 0 },
	[FLOOD_SYN] = { "SYN", TH_SYN },
	[FLOOD_ACK] = { "ACK", TH_ACK },
	[FLOOD_RST] = { "RST", TH_RST },
};

const char *flood_kind_name(enum flood_kind kind)
{
	return kinds[kind].name;
}

struct flood_layout flood_layout_of(const struct flood *flood)
{
	bool v4 = flood->family == FAMILY_V4;
	size_t link_bytes = ETHER_HDR_LEN + (flood->has_vlan_tag ? VLAN_TAG_BYTES : 0);
	size_t transport_offset = link_bytes + (v4 ? sizeof(struct ip) : sizeof(struct ip6_hdr));
	size_t usual_bytes = flood->kind == FLOOD_UDP ? FLOOD_FRAME_BYTES
						      : transport_offset + sizeof(struct tcphdr);

	if (flood->is_of_queries)
		usual_bytes = transport_offset + sizeof(struct udphdr) + sizeof(query);
	return (struct flood_layout){
		(uint8_t)(link_bytes +
			  (v4 ? offsetof(struct ip, ip_src) : offsetof(struct ip6_hdr, ip6_src))),
		(uint8_t)transport_offset,
		flood->frame_bytes ? flood->frame_bytes : (uint16_t)usual_bytes,
	};
}

static uint8_t *write_link_header(const struct flood *flood, uint8_t *frame)
{
	const uint8_t addresses[2][ETH_ALEN] = { { 2, [5] = 2 }, { 2, [5] = 1 } };
	const uint16_t tag[] = { htons(ETHERTYPE_VLAN), htons(VLAN_ID) };
	uint16_t type = htons(flood->family == FAMILY_V4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);

	frame = mempcpy(frame, addresses, sizeof(addresses));
	if (flood->has_vlan_tag)
		frame = mempcpy(frame, tag, sizeof(tag));
	return mempcpy(frame, &type, sizeof(type));
}

static uint8_t *write_ip_header(const struct flood *flood, uint16_t payload_bytes, uint8_t *header)
{
	uint8_t protocol = flood->kind == FLOOD_UDP ? IPPROTO_UDP : IPPROTO_TCP;
	struct ip ip = { .ip_v = 4,
			 .ip_hl = 5,
			 .ip_len = htons((uint16_t)(sizeof(ip) + payload_bytes)),
			 .ip_ttl = HOP_LIMIT,
			 .ip_p = protocol };
	struct ip6_hdr ip6 = { .ip6_flow = htonl(6U << 28),
			       .ip6_plen = htons(payload_bytes),
			       .ip6_nxt = protocol,
			       .ip6_hlim = HOP_LIMIT };

	inet_pton(AF_INET, "198.18.0.2", &ip.ip_dst);
	inet_pton(AF_INET6, "2001:db8::1", &ip6.ip6_src);
	inet_pton(AF_INET6, "2001:db8::2", &ip6.ip6_dst);
	ip.ip_dst.s_addr |= htonl((uint32_t)flood->destination_network << 8);
	ip6.ip6_dst.s6_addr[7] = flood->destination_network;
	return flood->family == FAMILY_V4 ? mempcpy(header, &ip, sizeof(ip))
					  : mempcpy(header, &ip6, sizeof(ip6));
}

void flood_write_frame(const struct flood *flood, uint8_t *frame)
{
	struct flood_layout layout = flood_layout_of(flood);
	uint16_t payload_bytes = (uint16_t)(layout.frame_bytes - layout.transport_offset);
	struct udphdr udp = { .source =
				      htons(flood->source_port ? flood->source_port : CLIENT_PORT),
			      .dest = htons(flood->port ? flood->port : FLOOD_PORT),
			      .len = htons(payload_bytes) };
	struct tcphdr tcp = { .th_sport = udp.source,
			      .th_dport = udp.dest,
			      .th_off = 5,
			      .th_flags = kinds[flood->kind].tcp_flags };

	memset(frame, 0, layout.frame_bytes);
	frame = write_ip_header(flood, payload_bytes, write_link_header(flood, frame));
	if (flood->kind == FLOOD_UDP)
		memcpy(frame, &udp, sizeof(udp));
	else
		memcpy(frame, &tcp, sizeof(tcp));
	if (flood->is_of_queries)
		memcpy(frame + sizeof(udp), query, sizeof(query));
}

void flood_frame(uint8_t frame[FLOOD_FRAME_BYTES], enum family family, enum transport transport,
		 uint16_t port)
{
	struct flood flood = { family, transport == TRANSPORT_TCP ? FLOOD_SYN : FLOOD_UDP,
			       .port = port, .frame_bytes = FLOOD_FRAME_BYTES };

	flood_write_frame(&flood, frame);
}

void flood_set_source(uint8_t frame[FLOOD_FRAME_BYTES], uint32_t source)
{
	union {
		struct ip ip;
		uint16_t words[sizeof(struct ip) / 2];
	} header;
	uint32_t sum = 0;

	memcpy(&header, frame + ETHER_HDR_LEN, sizeof(header));
	header.ip.ip_src.s_addr = htonl(source);
	header.ip.ip_sum = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(header.words); i++)
		sum += header.words[i];
	header.ip.ip_sum = (uint16_t)(UINT16_MAX - sum % UINT16_MAX);
	memcpy(frame + ETHER_HDR_LEN, &header, sizeof(header));
}

int flood_open_tap(const char *name)
{
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI };
	int tap = open("/dev/net/tun", O_RDWR | O_CLOEXEC);

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	if (tap < 0 || ioctl(tap, TUNSETIFF, &request)) {
		perror(name);
		exit(EXIT_FAILURE);
	}
	return tap;
}

static int compare_samples(const void *a, const void *b)
{
	return THREE_WAY(*(const double *)a, *(const double *)b);
}

double median(double *samples, size_t count)
{
	qsort(samples, count, sizeof(*samples), compare_samples);
	return samples[count / 2];
}
