#include "agent/delay_queue.h"

#include <string.h>

#include "base/loop.h"
#include "control/schedule.h"
#include "datapath/maps/agent_link.h"

#define MAX_HELD_BYTES (32U << 20)

enum { MAX_FRAME_BYTES = 65536 + 64, FRAMES_PER_WAKE = 64, NS_PER_US = 1000 };

struct held {
	struct ticket ticket;
	size_t bytes;
	uint8_t frame[];
};

struct delay_queue {
	struct delay_tap *tap;
	struct event *arrivals;
	struct event *timer;
	struct schedule schedule;
	size_t held_bytes;
	uint8_t frame[MAX_FRAME_BYTES];
};

static size_t memory_of(const struct held *held)
{
	return sizeof(*held) + held->bytes + 2 * sizeof(struct appointment);
}

static void hand_back(struct delay_queue *delay_queue, struct held *held)
{
	delay_tap_release(delay_queue->tap, held->frame, held->bytes, held->ticket);
	delay_queue->held_bytes -= memory_of(held);
	free(held);
}

static void release_due(struct delay_queue *delay_queue, uint64_t now_ns)
{
	struct held *held;

	while ((held = schedule_take(&delay_queue->schedule, now_ns)))
		hand_back(delay_queue, held);
}

// Refuses packets that have long to wait, so that one full queue leaves memory for the others.
static void refuse_excess(struct delay_queue *delay_queue)
{
	while (delay_queue->held_bytes > MAX_HELD_BYTES) {
		struct held *held = schedule_take_late(&delay_queue->schedule);

		held->ticket.ifindex |= TICKET_REFUSED;
		hand_back(delay_queue, held);
	}
}

// Returns false if there was nothing to read.
static bool receive(struct delay_queue *delay_queue)
{
	struct ticket ticket;
	ssize_t bytes = delay_tap_receive(delay_queue->tap, delay_queue->frame,
					  sizeof(delay_queue->frame), &ticket);

	if (bytes > 0) {
		struct held *held = allocate_zeroed(1, sizeof(*held) + (size_t)bytes);

		held->ticket = ticket;
		held->bytes = (size_t)bytes;
		memcpy(held->frame, delay_queue->frame, held->bytes);
		delay_queue->held_bytes += memory_of(held);
		schedule_add(&delay_queue->schedule, ticket.release_ns, held);
		refuse_excess(delay_queue);
	}
	return bytes >= 0;
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
	struct delay_queue *delay_queue = context;

	(void)fd;
	for (int i = 0; (what & EV_READ) && i < FRAMES_PER_WAKE && receive(delay_queue); i++)
		;
	release_due(delay_queue, monotonic_ns());

	uint64_t next_ns = schedule_next_ns(&delay_queue->schedule), now_ns = monotonic_ns();
	uint64_t wait_ns = next_ns > now_ns ? next_ns - now_ns + NS_PER_US - 1 : 0;
	struct timeval wait = { (time_t)(wait_ns / NS_PER_SECOND),
				(suseconds_t)(wait_ns % NS_PER_SECOND / NS_PER_US) };

	if (next_ns != UINT64_MAX)
		event_add(delay_queue->timer, &wait);
}

struct delay_queue *delay_queue_start(struct event_base *loop, struct state state,
				      struct error *error)
{
	struct delay_tap *tap = delay_tap_open(state, error);

	if (!tap)
		return NULL;

	struct delay_queue *delay_queue = allocate_zeroed(1, sizeof(*delay_queue));

	delay_queue->tap = tap;
	delay_queue->arrivals = loop_watch(loop, tap->frames, on_wake, delay_queue);
	delay_queue->timer = must_exist(evtimer_new(loop, on_wake, delay_queue));
	return delay_queue;
}

bool delay_queue_is_sound(const struct delay_queue *delay_queue)
{
	return delay_tap_is_up(delay_queue->tap);
}

bool delay_queue_serves(const struct delay_queue *delay_queue, struct state state)
{
	return delay_queue_is_sound(delay_queue) && delay_tap_serves(delay_queue->tap, state);
}

void delay_queue_stop(struct delay_queue *delay_queue)
{
	if (!delay_queue)
		return;
	for (int i = 0; i < TICKETS_EACH_WAY && receive(delay_queue); i++)
		;
	release_due(delay_queue, UINT64_MAX);
	schedule_free(&delay_queue->schedule);
	event_free(delay_queue->arrivals);
	event_free(delay_queue->timer);
	delay_tap_close(delay_queue->tap);
	free(delay_queue);
}
