// DNS messages (RFC 1035), as far as weir reads them: the header and the question.
#pragma once

#include "weir/letters.h"
#include "weir/state.h"

enum {
	DNS_MAX_LABEL_BYTES = 63,
	DNS_MAX_NAME_BYTES = 255, // with each label's length, and the root's
	DNS_TYPE_AND_CLASS_BYTES = 4,
	DNS_MAX_QUESTION_BYTES = DNS_MAX_NAME_BYTES + DNS_TYPE_AND_CLASS_BYTES,
	DNS_RECORD_START_BYTES = 3, // enough to tell an EDNS record by its name and type
	DNS_NAME_WORDS = 32,
	DNS_QUESTION_WORDS = 33,
};

enum dns_flag {
	DNS_RCODE = 0xf,
	DNS_CHECKING_DISABLED = 0x10,
	DNS_RECURSION_AVAILABLE = 0x80,
	DNS_RECURSION_DESIRED = 0x100,
	DNS_TRUNCATED = 0x200,
	DNS_OPCODE = 0x7800,
	DNS_IS_ANSWER = 0x8000,
};

enum { DNS_NOERROR = 0, DNS_SERVFAIL = 2, DNS_NXDOMAIN = 3, DNS_REFUSED = 5 };
enum { DNS_TYPE_OPT = 41, DNS_TYPE_IXFR = 251, DNS_TYPE_AXFR = 252 };
enum { DNS_CLASS_IN = 1 };

struct dns_header {
	__be16 id;
	__be16 flags;
	__be16 questions;
	__be16 records[3];
};

// From `length` on, it is the start of a message as TCP carries it.
struct dns_message {
	__u16 type;
	__be16 length;
	struct dns_header header;
	union {
		__u8 question[DNS_QUESTION_WORDS * sizeof(__u64)];
		__u64 question_words[DNS_QUESTION_WORDS];
	};
	__u32 route;
	__u16 name_bytes;  // 0 unless the question has been read
	bool has_question; // by its header
	__u8 unused;
};

// Adds the next eight bytes of a name, of which `bytes_left` remain. Hashes start from the salt of
// texts.
static inline __u64 dns_hash_add(__u64 hash, __u64 word, __u64 bytes_left)
{
	if (bytes_left < sizeof(word))
		word &= (1ULL << 8 * bytes_left) - 1;
	// No label's length is a letter, so a name is folded whole.
	return hash_mix(hash ^ eight_in_lower_case(word));
}

static inline __u64 dns_hash_type(__u64 hash, __u16 type)
{
	return hash_mix(hash + type + 1);
}

// Finds a bit of a filter, for a type or for the length of a name.
static inline __u64 dns_filter_bit(__u64 number)
{
	return 1ULL << number % 64;
}
