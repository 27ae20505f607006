// The tap of datapath/maps/agent_link.h.
#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/if_tun.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "datapath/attach/hooks.h"
#include "datapath/maps/agent_link.h"

#define TAP_NAME_PATTERN "weir-queue%d"

// Returns the tap's interface index, or 0.
static unsigned create_tap(struct delay_tap *tap, struct error *error)
{
	struct ifreq request = { .ifr_name = TAP_NAME_PATTERN, .ifr_flags = IFF_TAP | IFF_NO_PI };

	tap->frames = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (tap->frames < 0 || ioctl(tap->frames, TUNSETIFF, &request)) {
		fail(error, "cannot make a tap to hold queued packets: %s; run `modprobe tun`",
		     strerror(errno));
		return 0;
	}

	unsigned index = if_nametoindex(request.ifr_name);
	// Half the tickets, so that none is issued again while its frame waits to be read.
	int code = netlink_raise_quietly(index, TICKETS_EACH_WAY / 2);

	if (code)
		fail(error, "cannot bring %s up: %s", request.ifr_name, strerror(code));
	return code ? 0 : index;
}

static uint64_t tag_of(int program)
{
	struct bpf_prog_info info = { 0 };
	__u32 bytes = sizeof(info);
	uint64_t tag;

	bpf_obj_get_info_by_fd(program, &info, &bytes);
	memcpy(&tag, info.tag, sizeof(tag));
	return tag;
}

static int connect_tap(struct delay_tap *tap, struct state state, struct error *error)
{
	AUTO_CLOSE int tickets = state_open(state, MAP_TICKETS, error);
	AUTO_CLOSE int tap_slot = tickets < 0 ? -1 : state_open(state, MAP_DELAY_TAP, error);
	AUTO_CLOSE int release =
		tap_slot < 0 ? -1 : state_open_program(state, RELEASE_PROGRAM, error);
	__u32 index = release < 0 ? 0 : create_tap(tap, error), only_key = 0;

	if (!index || mapping_open(&tap->tickets, tickets, true, error) ||
	    tc_attach_to_own_tap(index, release, &tap->link, error))
		return -1;
	tap->ifindex = index;
	tap->tickets_id = map_id(tickets);
	tap->release_tag = tag_of(release);
	if (bpf_map_update_elem(tap_slot, &only_key, &index, BPF_ANY))
		return fail(error, "cannot offer the tap to the programs: %s", strerror(errno));
	return 0;
}

struct delay_tap *delay_tap_open(struct state state, struct error *error)
{
	struct delay_tap *tap = allocate_zeroed(1, sizeof(*tap));

	tap->frames = tap->link = -1;
	if (connect_tap(tap, state, error) == 0)
		return tap;
	delay_tap_close(tap);
	return NULL;
}

void delay_tap_close(struct delay_tap *tap)
{
	close_pointed_to(&tap->frames);
	close_pointed_to(&tap->link);
	mapping_close(&tap->tickets);
	free(tap);
}

bool delay_tap_is_up(const struct delay_tap *tap)
{
	struct interface interface = { 0 };
	struct error ignored;

	return interface_at(tap->ifindex, &interface, &ignored) < 0 || interface.is_up;
}

bool delay_tap_serves(const struct delay_tap *tap, struct state state)
{
	struct error ignored;
	AUTO_CLOSE int tickets = state_open(state, MAP_TICKETS, &ignored);
	AUTO_CLOSE int release = state_open_program(state, RELEASE_PROGRAM, &ignored);

	return tickets >= 0 && map_id(tickets) == tap->tickets_id && release >= 0 &&
	       tag_of(release) == tap->release_tag;
}

ssize_t delay_tap_receive(struct delay_tap *tap, uint8_t *frame, size_t frame_bytes,
			  struct ticket *ticket)
{
	ssize_t bytes = read(tap->frames, frame, frame_bytes);
	uint32_t number;

	if (bytes < ETH_HLEN)
		return bytes < 0 ? -1 : 0;
	memcpy(&number, frame + TICKET_NUMBER_OFFSET, sizeof(number));
	*ticket = ((const struct ticket *)tap->tickets.data)[number % TICKETS_EACH_WAY];
	return ticket->number == number && ticket->ifindex ? bytes : 0;
}

void delay_tap_release(struct delay_tap *tap, uint8_t *frame, size_t bytes, struct ticket ticket)
{
	ticket.number = tap->next_ticket++;
	((struct ticket *)tap->tickets.data)[TICKETS_EACH_WAY + ticket.number % TICKETS_EACH_WAY] =
		ticket;
	memcpy(frame + TICKET_NUMBER_OFFSET, &ticket.number, sizeof(ticket.number));

	// A frame that the kernel will not take is lost, as on any link.
	ssize_t written = write(tap->frames, frame, bytes);

	(void)written;
}
