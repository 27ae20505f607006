// What the drivers in the kernel are told to do to each frame.
#pragma once

#include <linux/types.h>

enum { SCRIPT_HEADER_BYTES = 128, FIRST_VARIED_PORT = 1 << 15, VARIED_PORTS = 1 << 15 };

struct script {
	__u64 intact_start; // a frame that starts otherwise is restored
	__u64 first_source; // the eight bytes at `source_offset`, for source number 0
	__u32 turn;
	__u32 source_count;
	__u32 failures;
	__u32 frame_bytes;
	__u32 header_bytes;
	__u8 source_offset;
	__u8 source_shift;
	__u8 varied_port_offset; // or 0
	__u8 header[SCRIPT_HEADER_BYTES] __attribute__((aligned(8)));
};
