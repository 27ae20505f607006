// A packet that a capture of all interfaces has several times is read once.
#include <pcap/pcap.h>
#include <pcap/sll.h>

#include "../support/expect.h"
#include "../support/link_layers.h"
#include "base/clock.h"
#include "base/memory.h"
#include "replay/copies.h"
#include "replay/guests.h"

// `interface` is a letter. A capital one has the packet leave, a hop later and under a VLAN tag.
static bool is_copy(struct copies *copies, struct flow flow, char interface, uint64_t time_ns)
{
	bool leaves = interface < 'a';
	struct frame frame = frame_ethernet();
	uint8_t record[MAX_LINK_HEADER_BYTES + FRAME_MAX_HEADER_BYTES];
	struct ethernet_frame read;

	if (leaves)
		frame_add_vlan(&frame, ETHERTYPE_VLAN);
	frame_add_ip(&frame, flow);
	frame_add_udp(&frame, flow);
	frame = with_hop_limit(frame, leaves ? 8 : 9);

	size_t link_bytes = link_header_write(DLT_LINUX_SLL2, &frame, record);
	size_t bytes = link_bytes + frame.header_bytes - ETHER_HDR_LEN;

	record[offsetof(struct sll2_header, sll2_if_index)] = (uint8_t)(interface | ' ');
	record[offsetof(struct sll2_header, sll2_pkttype)] = leaves ? LINUX_SLL_OUTGOING : 0;
	memcpy(record + link_bytes, frame.data + ETHER_HDR_LEN, bytes - link_bytes);
	link_to_ethernet(link_type_find(DLT_LINUX_SLL2), record, bytes, bytes, &read);
	return copies_include(copies, &read, time_ns);
}

Test(copies, are_told_from_packets_that_look_alike)
{
	static const struct {
		const char *interfaces;
		unsigned packets;
		uint64_t gap_ns;
	} cases[] = {
		{ "pppp", 4, 1 },     // a flood
		{ "pbpbpb", 3, 1 },   // through a port and its bridge
		{ "ppbb", 2, 1 },     // a batch at a time
		{ "pppbp", 4, 1 },    // with some filtered on the way
		{ "pbqbpbqb", 4, 1 }, // over both members of a bond
		{ "pbBQpbBQ", 2, 1 }, // forwarded
		{ "pP", 1, 1 },	      // back the way that it came
		{ "pq", 2, 2 * NS_PER_SECOND },
	};

	for_each_case(capture, cases) {
		for_each_family(family) {
			CLEANUP(copies_free) struct copies copies = { 0 };
			unsigned packets = 0;

			for (size_t i = 0; capture->interfaces[i]; i++)
				packets += !is_copy(&copies, flow_to(client(family, 1, 1), 53),
						    capture->interfaces[i], i * capture->gap_ns);
			expect_number(packets, capture->packets, "In %s.", capture->interfaces);
			cr_expect(!is_copy(&copies, flow_to(client(family, 1, 1), 54), 'z', 9));
		}
	}
}

// Of a datagram that is the same for all its hosts.
struct sight {
	uint8_t packet_type, interface, source, destination, hop_limit;
};

static struct ethernet_frame frame_of_sight(enum family family, struct sight sight)
{
	struct flow flow = flow_to(client(family, 1, sight.source), 53);
	struct frame frame = frame_ethernet();
	struct ethernet_frame read;

	flow.destination = client(family, 1, sight.destination);
	frame_add_ip(&frame, flow);
	frame_add_udp(&frame, flow);
	frame = with_hop_limit(frame, sight.hop_limit);
	link_to_ethernet(link_type_find(DLT_EN10MB), frame.data, frame.header_bytes,
			 frame.header_bytes, &read);
	read.packet_type = sight.packet_type;
	read.interface = sight.interface;
	return read;
}

Test(copies, show_a_guest_only_where_nat_has_changed_one_address)
{
	enum { IN = LINUX_SLL_HOST, OUT = LINUX_SLL_OUTGOING };
	static const struct {
		struct sight sights[4];
		uint8_t guest;
	} cases[] = {
		{ { { IN, 1, 1, 2, 9 }, { OUT, 2, 3, 2, 8 } }, 1 },  // masqueraded
		{ { { IN, 1, 1, 2, 9 }, { OUT, 2, 1, 3, 8 } }, 3 },  // published
		{ { { IN, 1, 1, 2, 9 }, { OUT, 2, 3, 4, 8 } }, 0 },  // both
		{ { { IN, 1, 1, 2, 9 }, { OUT, 2, 1, 2, 8 } }, 0 },  // routed
		{ { { IN, 1, 1, 2, 9 }, { OUT, 2, 1, 2, 9 } }, 0 },  // bridged
		{ { { IN, 1, 1, 2, 9 }, { OUT, 1, 3, 2, 8 } }, 0 },  // on one interface
		{ { { IN, 1, 1, 2, 9 }, { OUT, 2, 3, 2, 64 } }, 0 }, // the host's own
		{ { { IN, 1, 3, 2, 9 }, { IN, 1, 1, 2, 9 }, { OUT, 2, 3, 2, 8 } }, 0 }, // a flood
	};

	for_each_case(capture, cases) {
		for_each_family(family) {
			CLEANUP(guests_free) struct guests guests = { 0 };
			struct ethernet_frame frame;

			for (const struct sight *sight = capture->sights; sight->source; sight++) {
				frame = frame_of_sight(family, *sight);
				guests_learn(&guests, &frame, false);
			}
			for (uint8_t host = 1; host <= 4; host++) {
				frame = frame_of_sight(family, (struct sight){ IN, 1, host, 9, 9 });
				expect_number(guests_include(&guests, &frame),
					      host == capture->guest, "Host %u in case %td.", host,
					      capture - cases);
			}
		}
	}
}
