#include "link_layers.h"

#include <pcap/dlt.h>
#include <pcap/sll.h>
#include <stddef.h>
#include <string.h>

enum { OPENBSD_INET = 2, OPENBSD_INET6 = 24, DARWIN_INET6 = 30 };

const int link_layers[LINK_LAYER_COUNT] = { DLT_EN10MB, DLT_LINUX_SLL, DLT_LINUX_SLL2,
					    DLT_RAW,	DLT_NULL,      DLT_LOOP };

size_t link_header_write(int datalink, const struct frame *frame,
			 uint8_t header[MAX_LINK_HEADER_BYTES])
{
	const uint8_t *type = frame->data + offsetof(struct ether_header, ether_type);
	bool v4 = frame->family == FAMILY_V4;

	memset(header, 0, MAX_LINK_HEADER_BYTES);
	switch (datalink) {
	case DLT_EN10MB:
		memcpy(header, frame->data, ETHER_HDR_LEN);
		return ETHER_HDR_LEN;
	case DLT_LINUX_SLL:
		memcpy(header + offsetof(struct sll_header, sll_protocol), type, ETHER_TYPE_LEN);
		return SLL_HDR_LEN;
	case DLT_LINUX_SLL2:
		memcpy(header + offsetof(struct sll2_header, sll2_protocol), type, ETHER_TYPE_LEN);
		return SLL2_HDR_LEN;
	case DLT_NULL:
		header[0] = v4 ? OPENBSD_INET : DARWIN_INET6;
		return sizeof(uint32_t);
	case DLT_LOOP:
		header[3] = v4 ? OPENBSD_INET : OPENBSD_INET6;
		return sizeof(uint32_t);
	default:
		return 0;
	}
}
