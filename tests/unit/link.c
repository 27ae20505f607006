// Captured frames of each link type become Ethernet frames.
#include "replay/link.h"

#include <pcap/dlt.h>
#include <sys/param.h>

#include "../support/expect.h"
#include "../support/link_layers.h"

enum { TYPE_OFFSET = offsetof(struct ether_header, ether_type) };

// Holds only `snap_bytes`, in a block of that size so that reading further is caught.
static struct ethernet_frame converted(int datalink, const struct frame *frame, size_t snap_bytes)
{
	AUTO_FREE uint8_t *whole = allocate_zeroed(MAX_LINK_HEADER_BYTES + frame->full_bytes, 1);
	size_t link_bytes = link_header_write(datalink, frame, whole);
	size_t full_bytes = link_bytes + frame->full_bytes - ETHER_HDR_LEN;
	size_t held_bytes = MIN(snap_bytes, full_bytes);
	AUTO_FREE uint8_t *held = allocate_zeroed(held_bytes, 1);
	struct ethernet_frame result;

	memcpy(whole + link_bytes, frame->data + ETHER_HDR_LEN,
	       frame->header_bytes - ETHER_HDR_LEN);
	memcpy(held, whole, held_bytes);
	link_to_ethernet(link_type_find(datalink), held, held_bytes, full_bytes, &result);
	return result;
}

static void expect_converted(int datalink, enum family family)
{
	struct flow flow = flow_to(client(family, 1, 1), 80);
	struct frame frame = with_ip_bytes(tcp_frame(flow, TCP_BIT_SYN), 9000);
	struct ethernet_frame result = converted(datalink, &frame, SIZE_MAX);
	struct frame_summary summary = frame_summarise(&result);

	cr_expect(memcmp(result.data + TYPE_OFFSET, frame.data + TYPE_OFFSET,
			 frame.header_bytes - TYPE_OFFSET) == 0,
		  "link type %d", datalink);
	expect_number(result.held_bytes, LINK_MAX_HELD_BYTES);
	expect_number(result.full_bytes, frame.full_bytes, "Link type %d.", datalink);
	cr_expect(summary.has_source && prefix_compare(&summary.source, &flow.source) == 0);
	cr_expect(!summary.headers_cut);
}

Test(link, every_type_keeps_the_packet_and_its_length)
{
	for_each_case(datalink, link_layers)
		for_each_family(family)
			expect_converted(*datalink, family);
	expect_converted(DLT_IPV4, FAMILY_V4);
	expect_converted(DLT_IPV6, FAMILY_V6);
	cr_expect(!link_type_find(DLT_IEEE802_11));
}

static void expect_cuts_noticed(int datalink, struct frame frame, size_t needed_transport_bytes)
{
	size_t ip_end = frame.network_offset + (frame.family == FAMILY_V4 ? 20 : 40);

	for (size_t snap_bytes = 0; snap_bytes < 100; snap_bytes++) {
		struct ethernet_frame result = converted(datalink, &frame, snap_bytes);
		struct frame_summary summary = frame_summarise(&result);

		expect_number(summary.has_source, result.held_bytes >= ip_end);
		if (result.held_bytes > frame.network_offset)
			expect_number(summary.headers_cut,
				      result.held_bytes < ip_end + needed_transport_bytes,
				      "Link type %d, %zu bytes.", datalink, snap_bytes);
	}
}

Test(link, a_cut_before_the_ports_or_flags_is_noticed)
{
	for_each_family(family) {
		struct flow flow = flow_to(client(family, 1, 1), 80);
		struct frame tagged = frame_ethernet();

		for_each_case(datalink, link_layers) {
			expect_cuts_noticed(*datalink, udp_frame(flow), 4);
			expect_cuts_noticed(*datalink, tcp_frame(flow, TCP_BIT_SYN), 14);
		}
		frame_add_vlan(&tagged, ETH_P_8021AD);
		frame_add_vlan(&tagged, ETH_P_8021Q);
		frame_add_ip(&tagged, flow);
		frame_add_udp(&tagged, flow);
		expect_cuts_noticed(DLT_EN10MB, tagged, 4);
	}
}

Test(link, a_frame_that_is_not_ip_has_no_source)
{
	struct frame arp = frame_ethernet();

	frame_add_not_ip(&arp, ETHERTYPE_ARP);
	for_each_case(datalink, link_layers) {
		struct ethernet_frame result = converted(*datalink, &arp, SIZE_MAX);
		struct frame_summary summary = frame_summarise(&result);

		cr_expect(!summary.has_source && !summary.headers_cut, "link type %d", *datalink);
	}
}
