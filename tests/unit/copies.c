// A packet that a capture of all interfaces has several times is read once.
#include <pcap/pcap.h>
#include <pcap/sll.h>

#include "../support/expect.h"
#include "../support/link_layers.h"
#include "base/clock.h"
#include "base/memory.h"
#include "replay/copies.h"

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
