// Reads the address by which a proxy names its client.
#pragma once

#include "packet/classify.h"
#include "requests/reader.h"

enum { IPV6_GROUPS = 8, MAX_GROUP_DIGITS = 4, MAX_ADDRESS_BYTES = 48 };

// 16 or more for what is no digit.
static __always_inline __u32 hex_digit_of(__u32 byte)
{
	__u32 letter = (byte | 0x20) - 'a';

	if (byte - '0' < 10)
		return byte - '0';
	return letter < 6 ? letter + 10 : 16;
}

VERIFIED_ONCE int address_add_group(struct address_reading *address, __u64 group)
{
	if (!address)
		return 0;
	if (address->has_gap) {
		address->tail_high = address->tail_high << 16 | address->tail_low >> 48;
		address->tail_low = address->tail_low << 16 | group;
	} else if (address->groups < IPV6_GROUPS / 2) {
		address->head.high |= group << (48 - 16 * address->groups);
	} else {
		address->head.low |= group << (48 - 16 * (address->groups % (IPV6_GROUPS / 2)));
	}
	address->groups++;
	address->is_bad |= address->digits > MAX_GROUP_DIGITS || address->groups > IPV6_GROUPS;
	return 0;
}

static __always_inline void address_add_octet(struct address_reading *address)
{
	address->is_bad |= address->digits - 1 > 2 || address->decimal > 255;
	address->ipv4 = address->ipv4 << 8 | address->decimal;
}

// Returns false at the address's end, which a port, a zone or a bracket may follow.
static __always_inline bool address_add_byte(struct address_reading *address, __u32 byte)
{
	__u32 digit = hex_digit_of(byte);

	if (digit < 16) {
		address->hex = address->hex << 4 | digit;
		address->decimal = address->decimal * 10 + (digit < 10 ? digit : 256);
		address->digits++;
		address->follows_colon = false;
		return true;
	}
	if (byte == '.') {
		address_add_octet(address);
		address->dots++;
	} else if (byte == ':' && !address->dots) {
		if (address->digits)
			address_add_group(address, address->hex);
		address->is_bad |= address->has_gap & address->follows_colon;
		address->has_gap |= address->follows_colon;
		address->follows_colon = true;
	} else if (byte != '[') {
		address->is_bad |= byte != ':' && byte != ']' && byte != '%';
		return false;
	}
	address->hex = address->decimal = address->digits = 0;
	return true;
}

static __always_inline void address_read_bytes(struct reader *reader)
{
	for (__u32 i = 0; i < MAX_ADDRESS_BYTES && i < reader->message.token.bytes; i++) {
		// What is in memory, the verifier does not follow from one turn to the next.
		barrier();
		if (!address_add_byte(&reader->address, reader->message.token.text[i]))
			break;
	}
	barrier();
}

// An IPv4-mapped address is its IPv4 address.
static __always_inline struct client_address client_of_ipv6(__u64 high, __u64 low)
{
	bool is_mapped = !high && low >> 32 == 0xffff;

	return (struct client_address){ is_mapped ? low << 32 : high, is_mapped ? 0 : low,
					is_mapped ? FAMILY_V4 : FAMILY_V6, .is_named = true };
}

static __always_inline struct client_address client_of_ipv4(__u32 address)
{
	return (struct client_address){ (__u64)address << 32, 0, FAMILY_V4, .is_named = true };
}

// Reads the token, and leaves the client in `reader->address.head`. It is not named if the token is
// no address.
VERIFIED_ONCE int client_read(struct reader *reader)
{
	if (!reader)
		return 0;

	struct address_reading *address = &reader->address;

	__builtin_memset(address, 0, sizeof(*address));
	address_read_bytes(reader);

	bool is_ipv4 = !address->groups && !address->has_gap;

	if (address->dots) {
		address_add_octet(address);
		address->is_bad |= address->dots != 3;
	}
	if (address->dots && !is_ipv4) {
		address_add_group(address, address->ipv4 >> 16);
		address_add_group(address, address->ipv4 & 0xffff);
	} else if (!address->dots && address->digits) {
		address_add_group(address, address->hex);
	}
	if (address->is_bad ||
	    (is_ipv4 ? !address->dots : address->has_gap != (address->groups != IPV6_GROUPS)))
		address->head.is_named = false;
	else if (is_ipv4)
		address->head = client_of_ipv4(address->ipv4);
	else
		address->head = client_of_ipv6(address->head.high | address->tail_high,
					       address->head.low | address->tail_low);
	return 0;
}

static __always_inline void packet_take_client(struct packet *packet,
					       const struct client_address *client)
{
	packet->field[FIELD_SOURCE_HIGH] = client->high;
	packet->field[FIELD_SOURCE_LOW] = client->low;
	packet->field[FIELD_FAMILY] = client->family;
	packet->traits &= (__u16) ~(TRAIT_FROM_PROXY | TRAIT_ALLOWED | TRAIT_MAY_BE_LISTED);
}

VERIFIED_ONCE int client_is_proxy(struct reader *reader, const struct client_address *client)
{
	if (!reader || !client || !client->is_named)
		return false;
	reader->peer.transport = TRANSPORT_REQUEST;
	packet_take_client(&reader->peer, client);
	return classify_listing(&reader->peer, DIRECTION_IN) == LISTING_PROXY;
}

// For each entry of the header that names the client. Each proxy adds to the end of it, so the last
// entry that is no proxy is the one that a proxy vouches for.
static __always_inline void client_note_entry(struct reader *reader)
{
	if (!reader->message.token.bytes)
		return;
	client_read(reader);
	if (!client_is_proxy(reader, &reader->address.head))
		reader->request.client = reader->address.head;
}
