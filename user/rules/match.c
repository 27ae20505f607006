// An item of a service's `match`.
#include <string.h>
#include <strings.h>

#include "rules/reader.h"

enum { IPPROTO_OSPF_NUMBER = 89, IPPROTO_VRRP_NUMBER = 112 };

#define PORTS_OF(transport) (transport) * PORT_COUNT, ((transport) + 1) * PORT_COUNT - 1, true
#define ROW_OF(protocol) TARGET_OTHER + (protocol), TARGET_OTHER + (protocol), false

static const struct protocol {
	const char *name;
	uint32_t first_target;
	uint32_t last_target;
	bool has_ports;
} protocols[] = {
	{ "tcp", PORTS_OF(TRANSPORT_TCP) },
	{ "udp", PORTS_OF(TRANSPORT_UDP) },
	{ "icmp", TARGET_ICMP, TARGET_ICMP, false },
	{ "gre", ROW_OF(IPPROTO_GRE) },
	{ "esp", ROW_OF(IPPROTO_ESP) },
	{ "ospf", ROW_OF(IPPROTO_OSPF_NUMBER) },
	{ "vrrp", ROW_OF(IPPROTO_VRRP_NUMBER) },
	{ "sctp", ROW_OF(IPPROTO_SCTP) },
	{ "any", 0, TARGET_LAST_OTHER, false },
};

static const struct protocol *protocol_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(protocols); i++)
		if (strcasecmp(name, protocols[i].name) == 0)
			return &protocols[i];
	return NULL;
}

bool names_transport(const char *word)
{
	return protocol_named(word);
}

// Returns null if packets have a row of their own for that number.
static const char *fault_of_number(unsigned long number)
{
	switch (number) {
	case IPPROTO_TCP:
		return "has a name; write tcp";
	case IPPROTO_UDP:
		return "has a name; write udp";
	case IPPROTO_ICMP:
	case IPPROTO_ICMPV6:
		return "has a name; write icmp, which covers IPv4 and IPv6";
	case IPPROTO_HOPOPTS:
	case IPPROTO_ROUTING:
	case IPPROTO_FRAGMENT:
	case IPPROTO_DSTOPTS:
		return "is an extension header, which weir looks past; match what follows it";
	default:
		return NULL;
	}
}

static int read_numbered(struct reader *reader, const struct node *value, const char *digits,
			 struct match *match)
{
	unsigned long number = 0;
	const char *fault = digits && text_to_number(digits, PROTOCOL_COUNT - 1, &number)
				    ? fault_of_number(number)
				    : "needs a number up to 255; write it like proto/4";
	uint32_t target = target_of(TRANSPORT_OTHER, (uint32_t)number);

	*match = (struct match){ target, target, true };
	return fault ? fail_at(reader->error, &value->place, "'%.60s' %s", value->text, fault) : 0;
}

int read_match(struct reader *reader, struct node *value, void *target)
{
	char buffer[64], *ports = buffer;
	struct match *match = target;
	struct port_range range;

	if (!read_text(reader, value, "tcp/80"))
		return -1;

	const char *name = text_copy_trimmed(buffer, sizeof(buffer), value->text)
				   ? text_trim(strsep(&ports, "/"))
				   : "";
	const struct protocol *protocol = protocol_named(name);

	if (strcasecmp(name, "proto") == 0)
		return read_numbered(reader, value, ports, match);
	if (!protocol || (ports && !protocol->has_ports))
		return fail_at(
			reader->error, &value->place,
			"cannot match '%.60s'; write tcp/80, udp/27000-27100, tcp, udp, icmp, "
			"gre, esp, vrrp, ospf, sctp, proto/N or any, and several as a list "
			"like [tcp/80, tcp/443]",
			value->text);
	if (ports && port_range_parse(ports, &range, reader->error))
		return fail_here(reader, value);
	*match = ports ? (struct match){ protocol->first_target + range.first,
					 protocol->first_target + range.last, false }
		       : (struct match){ protocol->first_target, protocol->last_target, true };
	return 0;
}
