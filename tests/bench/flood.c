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

enum { CLIENT_PORT = 40000, HOP_LIMIT = 64, IP_BYTES = FLOOD_FRAME_BYTES - ETHER_HDR_LEN };

void flood_frame(uint8_t frame[FLOOD_FRAME_BYTES], enum family family, enum transport transport,
		 uint16_t port)
{
	bool v4 = family == FAMILY_V4;
	uint8_t protocol = transport == TRANSPORT_TCP ? IPPROTO_TCP : IPPROTO_UDP;
	size_t header_bytes = v4 ? sizeof(struct ip) : sizeof(struct ip6_hdr);
	uint16_t payload_bytes = htons((uint16_t)(IP_BYTES - header_bytes));
	struct ether_header ethernet = { { 2, [5] = 2 },
					 { 2, [5] = 1 },
					 htons(v4 ? ETHERTYPE_IP : ETHERTYPE_IPV6) };
	struct ip ip = { .ip_v = 4,
			 .ip_hl = 5,
			 .ip_len = htons(IP_BYTES),
			 .ip_ttl = HOP_LIMIT,
			 .ip_p = protocol };
	struct ip6_hdr ip6 = { .ip6_flow = htonl(6U << 28),
			       .ip6_plen = payload_bytes,
			       .ip6_nxt = protocol,
			       .ip6_hlim = HOP_LIMIT };
	struct udphdr udp = { .source = htons(CLIENT_PORT),
			      .dest = htons(port),
			      .len = payload_bytes };
	struct tcphdr tcp = { .source = udp.source, .dest = udp.dest, .doff = 5, .syn = 1 };

	inet_pton(AF_INET, "198.18.0.2", &ip.ip_dst);
	inet_pton(AF_INET6, "2001:db8::1", &ip6.ip6_src);
	inet_pton(AF_INET6, "2001:db8::2", &ip6.ip6_dst);
	memset(frame, 0, FLOOD_FRAME_BYTES);
	frame = mempcpy(frame, &ethernet, sizeof(ethernet));
	frame = mempcpy(frame, v4 ? (void *)&ip : &ip6, header_bytes);
	if (transport == TRANSPORT_TCP)
		memcpy(frame, &tcp, sizeof(tcp));
	else
		memcpy(frame, &udp, sizeof(udp));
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
