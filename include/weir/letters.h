// Reads ASCII eight bytes at a time.
#pragma once

#include <linux/types.h>

#define EACH_BYTE(byte) (0x0101010101010101ULL * (byte))

static inline __u64 eight_in_lower_case(__u64 word)
{
	__u64 low_bits = word & EACH_BYTE(0x7f);
	__u64 capitals = (low_bits + EACH_BYTE(0x80 - 'A')) & ~(low_bits + EACH_BYTE(0x7f - 'Z'));

	return word | (capitals & ~word & EACH_BYTE(0x80)) >> 2;
}
