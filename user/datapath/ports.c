#include "datapath/ports.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#define FRESH_NS (NS_PER_SECOND / 4)

// A server that keeps up is often caught with a datagram waiting, but seldom so many times running.
enum { READINGS_TO_BE_UNREAD = 3 };

// The agent's heartbeat cannot wait for more.
enum { MAX_SOCKETS = 8192, LINE_BYTES = 256, HEXADECIMAL = 16 };

// The numbers of a line, which blanks and colons part.
enum { LOCAL_PORT_COLUMN = 2, STATE_COLUMN = 5, UNREAD_BYTES_COLUMN = 7, COLUMN_COUNT = 8 };

// Returns false at the first TCP socket that does not listen, since those come last.
static bool read_socket(struct host_ports *ports, enum transport transport, char *line)
{
	unsigned long columns[COLUMN_COUNT];
	char *rest;

	for (size_t i = 0; i < COLUMN_COUNT; i++) {
		const char *word = strtok_r(i ? NULL : line, " :", &rest);

		if (!word)
			return false;
		columns[i] = strtoul(word, NULL, HEXADECIMAL);
	}
	if (transport == TRANSPORT_TCP && columns[STATE_COLUMN] != TCP_LISTEN)
		return false;
	ports->states[target_of(transport, (uint16_t)columns[LOCAL_PORT_COLUMN])] |=
		PORT_BOUND | (columns[UNREAD_BYTES_COLUMN] ? PORT_UNREAD : 0);
	return true;
}

static void read_sockets(struct host_ports *ports, enum transport transport, const char *suffix)
{
	AUTO_FREE char *path = format_text("%s/proc/net/%s%s", ports->root,
					   transport == TRANSPORT_TCP ? "tcp" : "udp", suffix);
	FILE *file = fopen(path, "re");
	char line[LINE_BYTES];

	if (!file)
		return;
	for (size_t i = 0; i <= MAX_SOCKETS && fgets(line, sizeof(line), file); i++)
		if (i && !read_socket(ports, transport, line))
			break;
	fclose(file);
}

static void confirm_unread(struct host_ports *ports)
{
	uint8_t *states = &ports->states[target_of(TRANSPORT_UDP, 0)];

	for (size_t port = 0; port < PORT_COUNT; port++) {
		uint8_t *readings = &ports->unread_readings[port];

		if (!(states[port] & PORT_UNREAD)) {
			*readings = 0;
		} else if (*readings < READINGS_TO_BE_UNREAD - 1) {
			++*readings;
			states[port] = PORT_BOUND;
		}
	}
}

static void refresh(struct host_ports *ports, enum transport transport, uint64_t now_ns)
{
	if (!ports->root || now_ns - ports->read_ns[transport] < FRESH_NS)
		return;
	ports->read_ns[transport] = now_ns;
	memset(&ports->states[target_of(transport, 0)], 0, PORT_COUNT);
	read_sockets(ports, transport, "");
	read_sockets(ports, transport, "6");
	if (transport == TRANSPORT_UDP)
		confirm_unread(ports);
}

bool host_ports_have(struct host_ports *ports, uint32_t first, uint32_t last, enum port_state state,
		     uint64_t now_ns)
{
	for (uint32_t target = first; ports && target <= last && target < TARGET_ICMP; target++) {
		if (target == first || target == PORT_COUNT)
			refresh(ports, target / PORT_COUNT, now_ns);
		if (ports->states[target] & state)
			return true;
	}
	return false;
}
