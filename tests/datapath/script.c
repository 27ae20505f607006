#include "script.h"

#include <inttypes.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "../support/text_builder.h"

enum { TLS_HEADER_BYTES = 5 };

struct stage {
	struct tcp_connection connection;
	struct frame last_sent;
};

// The last record may be longer than a frame can store.
static struct frame with_data_of(struct frame frame, const struct script_step *step)
{
	static const uint8_t zeros[FRAME_MAX_HEADER_BYTES];
	size_t owed_bytes = 0;

	if (step->text)
		frame_add_data(&frame, step->text,
			       step->text_bytes ? step->text_bytes : strlen(step->text));
	for_each_case(record, step->records) {
		const uint8_t header[TLS_HEADER_BYTES] = { record->type, 3, 3,
							   (uint8_t)(record->bytes >> 8),
							   (uint8_t)record->bytes };

		if (!record->type)
			break;
		frame_add_data(&frame, zeros, owed_bytes);
		frame_add_data(&frame, header, sizeof(header));
		owed_bytes = record->bytes;
	}
	return with_ip_bytes(frame, frame_ip_bytes(&frame) + owed_bytes + step->padding_bytes);
}

static struct frame segment_of(struct tcp_connection connection, const struct script_step *step)
{
	*(step->from_responder ? &connection.responder_sequence : &connection.initiator_sequence) +=
		(uint32_t)step->sequence_error;
	*(step->from_responder ? &connection.initiator_sequence : &connection.responder_sequence) +=
		(uint32_t)step->acknowledgement_error;
	return (step->from_responder ? from_responder : from_initiator)(connection, step->tcp_bits);
}

static struct frame frame_of(const struct stage *stage, const struct script_step *step)
{
	bool is_v4 = stage->last_sent.family == FAMILY_V4;

	switch (step->kind) {
	case STEP_SEGMENT:
		return with_data_of(segment_of(stage->connection, step), step);
	case STEP_DATAGRAM:
		return with_data_of(
			(step->from_responder ? reply_of : datagram_of)(stage->connection, ""),
			step);
	case STEP_UNREACHABLE:
		return port_unreachable_about(stage->connection, stage->last_sent);
	default:
		return icmp_error_about(stage->connection, stage->last_sent,
					is_v4 ? ICMP_UNREACH : ICMP6_PACKET_TOO_BIG,
					is_v4 ? ICMP_UNREACH_NEEDFRAG : 0);
	}
}

static bool play_step(struct stage *stage, const struct script_step *step)
{
	if (step->kind == STEP_CONNECT)
		return connects(stage->connection);
	if (step->kind == STEP_WAIT || step->kind == STEP_NONE) {
		agent_run_ms(step->wait_ms);
		return true;
	}

	struct frame frame = frame_of(stage, step);

	if (frame.direction == stage->connection.direction)
		stage->last_sent = frame;
	if (step->kind != STEP_SEGMENT || step->sequence_error || step->acknowledgement_error)
		return passes(frame);
	return connection_carries(&stage->connection, frame);
}

const char *seen_in(const struct lane *lane)
{
	static const char *const counts[][2] = { { "calls", "calls" },
						 { "errors", "errors" },
						 { "slow", "slow" },
						 { "in_flight", "in flight" } };
	static struct text seen;
	const json_t *observed =
		value_at_path(agent_status(), "services.%s.observed", lane->service);
	double mean_ms = json_number_value(value_at_path(observed, "latency.mean_ms"));

	seen.bytes = 0;
	for_each_case(count, counts)
		if (json_count_at(observed, (*count)[0]))
			text_add(&seen, ", %" PRIu64 " %s", json_count_at(observed, (*count)[0]),
				 (*count)[1]);
	if (mean_ms >= 0.5)
		text_add(&seen, ", %.0f ms", mean_ms);
	if (json_flag_at(observed, "hidden"))
		text_add(&seen, ", hidden");
	return seen.bytes ? seen.data + strlen(", ") : "nothing";
}

void play_scripts(const struct script *scripts, size_t count)
{
	AUTO_FREE const char **services = (const char **)allocate_zeroed(count, sizeof(*services));

	for (size_t i = 0; i < count; i++)
		services[i] = scripts[i].service;
	load_supervised_lanes("", services, count);
	for (size_t i = 0; i < count; i++) {
		for_each_supervised_lane(lane, i)
		{
			struct stage stage = { .connection = lane_connection(&lane, 1, 0) };

			for_each_case(step, scripts[i].steps)
				if (!play_step(&stage, step))
					cr_expect_fail("%s: step %td is refused", scripts[i].name,
						       step - scripts[i].steps + 1);
			agent_run_ms(100);
			expect_text(seen_in(&lane), scripts[i].seen, "For %s, in %s.",
				    scripts[i].name, lane.service);
		}
	}
}
