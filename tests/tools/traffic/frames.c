// Sends built frames to an interface, a tun or tap, or a capture.
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/if_packet.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/memory.h"
#include "traffic.h"

enum { CAPTURE_START_SECONDS = 1700000000, US_PER_SECOND = 1000000 };

static uint8_t frame[MAX_FRAME_BYTES];

int open_interface(const char *name)
{
	struct sockaddr_ll link = { .sll_family = AF_PACKET,
				    .sll_ifindex = (int)if_nametoindex(name) };
	int output = must(socket(AF_PACKET, SOCK_RAW, 0), "open a packet socket");

	if (!link.sll_ifindex)
		errx(EXIT_FAILURE, "there is no interface %s", name);
	must(bind(output, (struct sockaddr *)&link, sizeof(link)), "bind to the interface");
	return output;
}

int open_tun(const char *name, short flags, bool *has_ethernet)
{
	int output = must(open("/dev/net/tun", O_RDWR | O_CLOEXEC), "open /dev/net/tun");
	struct ifreq request = { .ifr_flags = IFF_TAP | flags };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	*has_ethernet = ioctl(output, TUNSETIFF, &request) == 0;
	request.ifr_flags = IFF_TUN | flags;
	if (!*has_ethernet)
		must(ioctl(output, TUNSETIFF, &request), "attach to the tun");
	return output;
}

static uint64_t transmit(const struct options *options)
{
	bool has_ethernet = true;
	AUTO_CLOSE int output = options->tun ? open_tun(options->tun, IFF_NO_PI, &has_ethernet)
					     : open_interface(options->interface);
	size_t skipped_bytes = has_ethernet ? 0 : ETHERNET_BYTES;
	struct pacer pacer = pacer_start(options);
	uint64_t sent = 0;

	while (pacer_await_turn(&pacer)) {
		size_t bytes = frame_build(options, pacer.turns - 1, frame) - skipped_bytes;
		bool done;

		do
			done = write(output, frame + skipped_bytes, bytes) >= 0;
		while (!done && pacer_should_retry(&pacer));
		if (!done && errno != ENOBUFS && pacer_has_time(&pacer))
			err(EXIT_FAILURE, "cannot send a frame");
		sent += done;
	}
	return sent;
}

static uint64_t save(const struct options *options)
{
	pcap_t *format = must_exist(pcap_open_dead(DLT_EN10MB, MAX_FRAME_BYTES));
	pcap_dumper_t *capture = pcap_dump_open(format, options->pcap);

	if (!capture)
		errx(EXIT_FAILURE, "%s", pcap_geterr(format));
	for (uint64_t i = 0; i < options->count; i++) {
		uint32_t bytes = (uint32_t)frame_build(options, i, frame);
		uint64_t time_us = options->rate ? i * US_PER_SECOND / options->rate : 0;
		struct pcap_pkthdr header = {
			.ts.tv_sec = (time_t)(CAPTURE_START_SECONDS + time_us / US_PER_SECOND),
			.ts.tv_usec = (suseconds_t)(time_us % US_PER_SECOND),
			.caplen = bytes,
			.len = bytes,
		};

		pcap_dump((u_char *)capture, &header, frame);
	}
	must(pcap_dump_flush(capture), "write the capture");
	pcap_dump_close(capture);
	pcap_close(format);
	return options->count;
}

void run_frames(const struct options *options)
{
	if (!options->from.any.sa_family || !(options->interface || options->tun || options->pcap))
		errx(EXIT_FAILURE, "frames needs --from, and --interface, --tun or --pcap");
	printf("sent=%" PRIu64 "\n", options->pcap ? save(options) : transmit(options));
}

// Each packet goes with the type that the kernel gave it, which real tunnels go by too.
void run_relay(const struct options *options)
{
	bool has_ethernet;

	if (!options->tun || !options->interface)
		errx(EXIT_FAILURE, "relay needs --tun and --interface");

	AUTO_CLOSE int near = open_tun(options->tun, 0, &has_ethernet);
	AUTO_CLOSE int far = open_tun(options->interface, 0, &has_ethernet);
	struct pollfd ends[] = { { .fd = near, .events = POLLIN },
				 { .fd = far, .events = POLLIN } };
	struct pacer pacer = pacer_start(options);
	uint64_t relayed = 0;

	while (pacer_has_time(&pacer) && poll(ends, ARRAY_LENGTH(ends), 1000) >= 0) {
		for (size_t i = 0; i < ARRAY_LENGTH(ends); i++) {
			ssize_t bytes =
				ends[i].revents ? read(ends[i].fd, frame, sizeof(frame)) : 0;

			relayed += bytes > 0 && write(ends[!i].fd, frame, (size_t)bytes) > 0;
		}
	}
	printf("relayed=%" PRIu64 "\n", relayed);
}
