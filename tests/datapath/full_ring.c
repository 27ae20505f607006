// The ring of calls' outcomes, when the agent does not keep up with it.
#include "agent.h"
#include "datapath/maps/calls.h"

enum { RING_EVENTS = CALL_EVENT_RING_BYTES / sizeof(struct call_event), CALLS = 2 * RING_EVENTS };

static struct lane lane;
static struct tcp_connection connection;

static void connect_to(const char *service)
{
	load_supervised_lanes("", &service, 1);
	lane = lane_of(0, 0);
	connection = lane_connection(&lane, 1, 0);
	cr_assert(connects(connection));
	agent_run_ms(100);
}

static unsigned answered_of(unsigned calls, const char *answer)
{
	unsigned answered = 0;

	while (calls--)
		answered += initiator_sends(&connection, "GET / HTTP/1.1\r\n\r\n") &&
			    responder_sends(&connection, answer);
	return answered;
}

static uint64_t errors_seen(void)
{
	return count_at_path(agent_status(), "services.%s.observed.errors", lane.service);
}

#define FAILED "HTTP/1.1 500 No\r\n\r\n"

Test(full_ring, costs_no_packet_and_counts_what_it_loses)
{
	connect_to("observe: true");
	expect_number(answered_of(CALLS, FAILED), CALLS);

	uint64_t lost = count_at_path(status(), "events.unreported");

	expect_between(lost, CALLS - RING_EVENTS, CALLS - RING_EVENTS / 2);
	expect_number(errors_seen(), CALLS - lost);
	expect_number(answered_of(10, FAILED), 10);
	expect_number(errors_seen(), CALLS - lost + 10);
	expect_status("events.unreported", lost);
}

Test(full_ring, is_not_held_against_a_service_by_a_new_agent)
{
	connect_to("breaker: {error-count: 5}");
	answered_of(CALLS, FAILED);
	agent_start();
	agent_run_ms(200);
	expect_number(errors_seen(), 0);
	expect_lane(&lane, connects(lane_connection(&lane, 1, 1)), true);
}

static void answer_with_another(void *context, const struct call_event *event)
{
	unsigned *taken = context;

	(void)event;
	if (++*taken < CALLS)
		answered_of(1, FAILED);
}

Test(full_ring, cannot_keep_the_agent_reading_for_ever)
{
	struct error error;
	unsigned taken = 0;

	connect_to("observe: true");

	struct call_tables *tables =
		call_tables_open(loaded_state(), 0, answer_with_another, &taken, &error);

	cr_assert(tables, "%s", error.text);
	answered_of(1, FAILED);
	call_tables_drain_events(tables);
	expect_number(taken, RING_EVENTS);
	call_tables_close(tables);
}
