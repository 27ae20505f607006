// What happens at tc, in stages that tail calls join. Each has all of the stack and depth of calls
// that a program may use, and is loaded only if the rules need it.
//
//   the hook's own  decides on what leaves, is queued or arrives in tc mode, and diverts
//   dns             in tc mode, decides on a DNS query in a datagram
//   conntrack       finds the packet's sides, and follows their connections
//   streams         reads their requests and answers, and refuses requests
//   observe         finds their calls
//   reset           ends a connection that conntrack or a breaker has refused or cut
#pragma once

#include "answers/cut.h"
#include "answers/reset.h"
#include "answers/rewritten.h"
#include "calls/observe.h"
#include "conntrack/conntrack.h"
#include "decide.h"
#include "requests/dns_udp.h"
#include "requests/from_client.h"
#include "requests/from_server.h"

// How much of a packet to bring into its first buffer when the headers are not all there.
#define HEADER_PULL_BYTES 2048
// TC_ACT_OK would skip the programs and filters after this one.
#define TC_CONTINUE TC_ACT_UNSPEC

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, STAGE_COUNT);
	__type(key, __u32);
	__type(value, __u32);
} stages SEC(".maps");

// Returns only if the stage is not loaded, and the packet then goes on. A tail call is quick only
// if its index is a constant.
#define GO_TO_STAGE(skb, stage) \
	({ \
		bpf_tail_call_static(skb, &stages, stage); \
		TC_CONTINUE; \
	})

// Returns null for an answer of weir's own, which is to be left alone.
static __always_inline struct workspace *tc_read(struct __sk_buff *skb, __u32 workspace,
						 enum link link)
{
	struct workspace *work = array_at(&workspaces, workspace);

	if (!work ||
	    ((settings.has_answers || tc_mode.is_used) && skb_take_tc_index(skb, ANSWER_INDEX)))
		return NULL;

	struct packet *packet = &work->packet;

	clock_start(&work->clock);
	work->was_queued = false;

	struct frame frame = frame_of_skb(skb);

	parse(&frame, packet, link);
	if (unlikely(packet->builtin == SERVICE_STRAY) &&
	    !(packet->traits & TRAIT_LATER_FRAGMENT) &&
	    !bpf_skb_pull_data(skb, (__u32)least_of(skb->len, HEADER_PULL_BYTES)))
		parse_any_tc(skb, packet, link);
	packet->payload_bytes = parse_payload_bytes(packet);
	parse_segments(skb, packet);
	origin_note_interface(&frame, packet);
	return work;
}

static __always_inline int tc_carry_out(struct __sk_buff *skb, const struct packet *packet,
					enum direction direction, enum action action)
{
	if (action == ACTION_DROP)
		return TC_ACT_SHOT;
	if (action == ACTION_HOLD)
		return TC_ACT_REDIRECT;
	// Told of a drop, TCP would use up its retries within seconds, while its SYN is still
	// queued.
	if (action == ACTION_SWALLOW)
		return env_has_interfaces() ? (int)bpf_redirect(0, 0) : TC_ACT_SHOT;
	if (action == ACTION_SEND_BACK && skb_is_rewritten(skb))
		return rewritten_send_back(skb);
	if (action == ACTION_SEND_BACK)
		skb->tc_index = ANSWER_INDEX;
	// On loopback any other answer needs only to go on, and a redirect would take its route.
	if (action == ACTION_PASS || action == ACTION_GO_ON || skb_is_on_loopback(skb))
		return TC_CONTINUE;
	if (action == ACTION_SEND_BACK)
		return (int)bpf_redirect(skb->ifindex,
					 direction == DIRECTION_OUT ? BPF_F_INGRESS : 0);
	if (direction == DIRECTION_IN)
		return TC_CONTINUE;
	// XDP would not see it arrive, so no inbound rule is for it.
	if (skb_is_in_tc_mode(skb))
		skb->tc_index = RELEASED_INDEX;
	return divert_mirror(skb, packet);
}

static __always_inline enum action tc_hold_if_queued(struct __sk_buff *skb, struct workspace *work,
						     enum direction direction)
{
	return unlikely(work->verdict.is_queued) ? queue_hold(skb, work, direction) : ACTION_PASS;
}

// A packet that is back from a queue has been decided already, if only by the rules before these.
static __always_inline enum action tc_decide(struct __sk_buff *skb, struct workspace *work,
					     enum direction direction)
{
	if (unlikely(skb_take_tc_index(skb, RELEASED_INDEX) ||
		     skb_take_tc_index(skb, LOOPED_BACK_INDEX))) {
		work->verdict.service = SERVICE_UNMATCHED;
		work->was_queued = true;
		return ACTION_PASS;
	}
	if (settings.has_queues && unlikely(skb_take_tc_index(skb, OVERFLOWED_INDEX))) {
		count(COUNTER_OVERFLOWED, 1, 0);
		return ACTION_DROP;
	}

	struct frame frame = { .context = skb, .hook = HOOK_TC };
	enum action action = decide(&frame, work, direction);

	if (action != ACTION_PASS)
		return action;
	if (settings.has_dns && is_first_hook(&frame, work, direction) && carries_query(work))
		bpf_tail_call_static(skb, &stages, STAGE_DNS);
	return tc_hold_if_queued(skb, work, direction);
}

// For a packet that has passed.
static __always_inline int tc_track(struct __sk_buff *skb, const struct workspace *work,
				    enum direction direction)
{
	struct sides *sides = settings.has_conntrack ? sides_start(SIDES_OF_HOOKS, &work->packet,
								   &work->clock, direction)
						     : NULL;

	if (!sides)
		return TC_CONTINUE;
	if (unlikely(sides->is_icmp_error))
		return GO_TO_STAGE(skb, STAGE_OBSERVE);
	sides->initiators.was_queued = work->was_queued;
	if (direction == DIRECTION_OUT && sides->initiators.is_tracked && work->verdict.service)
		side_take_classification(&sides->initiators, work);
	return GO_TO_STAGE(skb, STAGE_CONNTRACK);
}

// A later fragment that completes a stream's segment becomes that segment.
static __always_inline enum action tc_reassemble(struct __sk_buff *skb, struct packet *packet,
						 enum link link)
{
	enum action action = reassembly_continue(skb, packet);

	if (action != ACTION_NONE)
		return action;
	parse_any_tc(skb, packet, link);
	packet->payload_bytes = parse_payload_bytes(packet);
	origin_note_interface(&(struct frame){ .context = skb, .hook = HOOK_TC }, packet);
	return ACTION_PASS;
}

static __always_inline int on_tc_ingress(struct __sk_buff *skb, enum link link)
{
	if (rules_may_answer() && unlikely(skb->tc_index == UNROUTED_ANSWER_INDEX))
		return skb_loop_back(skb, LOOPED_ANSWER_INDEX);

	struct workspace *work = tc_read(skb, WORKSPACE_INGRESS, link);

	if (!work)
		return TC_CONTINUE;
	if (rules_may_answer() && unlikely(rewritten_is_answer_of_xdp(skb, &work->packet)))
		return rewritten_send_back(skb);

	if (tc_mode.is_used)
		work->is_in_tc_mode = skb_is_in_tc_mode(skb);

	const struct packet *packet = &work->packet;
	enum action action = settings.has_queues || (tc_mode.is_used && work->is_in_tc_mode)
				     ? tc_decide(skb, work, DIRECTION_IN)
				     : ACTION_PASS;

	if (settings.has_streams && unlikely(packet->traits & TRAIT_LATER_FRAGMENT) &&
	    action == ACTION_PASS)
		action = tc_reassemble(skb, &work->packet, link);
	if (action != ACTION_PASS && action != ACTION_DIVERT)
		return tc_carry_out(skb, packet, DIRECTION_IN, action);

	enum steering steering = settings.has_diverts
					 ? divert_steer_arrival(skb, packet, &work->clock)
					 : STEERING_NONE;

	if (steering == STEERING_NONE)
		return tc_track(skb, work, DIRECTION_IN);
	if (steering == STEERING_DIVERTED)
		return TC_CONTINUE;
	if (packet_opens_connection(packet))
		count(COUNTER_NO_FALLBACK, 1, 0);
	return tc_carry_out(skb, packet, DIRECTION_IN,
			    packet_opens_connection(packet) && reject_tc(skb, packet)
				    ? ACTION_SEND_BACK
				    : ACTION_DROP);
}

// The query is decided on in the workspace that XDP would use, since its packet has further to go.
static __always_inline int on_tc_dns(struct __sk_buff *skb)
{
	struct workspace *work = array_at(&workspaces, WORKSPACE_INGRESS);
	struct workspace *query = array_at(&workspaces, WORKSPACE_XDP);
	struct frame frame = frame_of_skb(skb);

	if (!work || !query)
		return TC_CONTINUE;
	clock_start(&query->clock);
	query->packet = work->packet;
	query->verdict = work->verdict;

	enum action action = dns_decide(&frame, query);

	if (action == ACTION_PASS)
		action = tc_hold_if_queued(skb, work, DIRECTION_IN);
	return action == ACTION_PASS ? tc_track(skb, work, DIRECTION_IN)
				     : tc_carry_out(skb, &work->packet, DIRECTION_IN, action);
}

// Learns from a segment that leaves what this host's sockets cannot tell. One that is back from a
// queue has been seen already.
static __always_inline void tc_note_forwarded(struct __sk_buff *skb, const struct workspace *work)
{
	const struct packet *packet = &work->packet;

	if (!(settings.has_open_flows || settings.has_diverts) || !env_has_sockets() ||
	    packet->transport != TRANSPORT_TCP || !sockets_miss_sender(skb, packet) ||
	    !(packet->tcp_bits & (TCP_BIT_ACK | TCP_BIT_RST)) || skb->tc_index == RELEASED_INDEX)
		return;
	if (settings.has_open_flows)
		open_flows_note_departure(packet, &work->clock);
	if (settings.has_diverts && (packet->tcp_bits & TCP_BIT_SYN) && skb_is_forwarded(skb))
		divert_note_forwarded_port(packet, &work->clock);
}

static __always_inline int on_tc_egress(struct __sk_buff *skb, enum link link)
{
	if (unlikely(skb->tc_index == LOOPED_BACK_INDEX))
		return TC_CONTINUE;
	if (settings.cuts_calls && unlikely(skb->tc_index == UNROUTED_ANSWER_INDEX))
		return skb_loop_back(skb, LOOPED_ANSWER_INDEX);
	if (rules_may_answer() && unlikely(skb->tc_index == LOOPED_ANSWER_INDEX)) {
		skb->tc_index = ANSWER_INDEX;
		return TC_CONTINUE;
	}

	struct workspace *work = tc_read(skb, WORKSPACE_EGRESS, link);

	if (!work)
		return TC_CONTINUE;
	if ((rules_may_answer() || settings.observes) && skb_is_on_loopback(skb))
		rewritten_note(skb, &work->packet);
	tc_note_forwarded(skb, work);
	if (settings.only_watches_egress && env_has_sockets())
		return TC_CONTINUE;
	essential_note_outbound(&work->packet);
	if (settings.names_cgroups)
		origin_note_sender(skb, &work->packet, &work->clock);

	const struct packet *packet = &work->packet;
	enum action action = divert_follows(packet) && divert_follow_departure(packet, &work->clock)
				     ? ACTION_DIVERT
				     : tc_decide(skb, work, DIRECTION_OUT);

	// A rejection is a reply too, which generic XDP sees arrive.
	if (settings.tracks_replies && (action == ACTION_PASS || action == ACTION_SEND_BACK))
		flows_note_outbound(skb, packet, &work->clock);
	dns_note_departure(skb, work);
	return action == ACTION_PASS ? tc_track(skb, work, DIRECTION_OUT)
				     : tc_carry_out(skb, packet, DIRECTION_OUT, action);
}

static __always_inline int tc_observe(struct __sk_buff *skb, const struct sides *sides)
{
	if (sides->initiators.is_observed || sides->responders.is_observed)
		return GO_TO_STAGE(skb, STAGE_OBSERVE);
	return TC_CONTINUE;
}

// For a first fragment of a stream. The stage that reads streams has no room for another map.
static __always_inline int tc_take_fragment(struct __sk_buff *skb, const struct sides *sides)
{
	enum action action = stream_take_fragment(skb, &sides->initiators);

	if (action == ACTION_PASS)
		action = stream_take_fragment(skb, &sides->responders);
	return action == ACTION_PASS
		       ? tc_observe(skb, sides)
		       : tc_carry_out(skb, &sides->initiators.packet, DIRECTION_IN, action);
}

static __always_inline int on_conntrack(struct __sk_buff *skb)
{
	struct sides *sides = array_at(&packet_sides, SIDES_OF_HOOKS);

	if (!sides)
		return TC_CONTINUE;
	conntrack(skb, sides);
	if (unlikely(sides->initiators.verdict.refused_counter))
		return GO_TO_STAGE(skb, STAGE_RESET);
	if (settings.has_streams && settings.connection_sets && sides->responders.protocol &&
	    sides->responders.direction == DIRECTION_IN)
		place_note_forwarded(skb, &sides->responders);

	const struct side *side =
		sides->initiators.protocol ? &sides->initiators : &sides->responders;

	if (!settings.has_streams || !side->protocol)
		return tc_observe(skb, sides);
	if (unlikely(packet_is_fragment(&side->packet)))
		return tc_take_fragment(skb, sides);
	return GO_TO_STAGE(skb, STAGE_STREAMS);
}

static __always_inline int on_streams(struct __sk_buff *skb)
{
	struct sides *sides = array_at(&packet_sides, SIDES_OF_HOOKS);
	struct reader *reader = array_at(&readers, READER_OF_HOOKS);

	if (!sides || !reader)
		return TC_CONTINUE;

	struct side *client = &sides->initiators, *server = &sides->responders;
	enum action action =
		client->protocol ? stream_from_client(skb, client, reader) : ACTION_PASS;

	if (action != ACTION_PASS)
		return tc_carry_out(skb, &client->packet, client->direction, action);
	// What is refused and passes all the same is no refusal for the stages that follow.
	client->verdict.refused_counter = 0;
	action = server->protocol ? stream_from_server(skb, server, reader) : ACTION_PASS;
	if (action != ACTION_PASS)
		return tc_carry_out(skb, &server->packet, !server->direction, action);
	return tc_observe(skb, sides);
}

static __always_inline int on_observe(struct __sk_buff *skb)
{
	struct sides *sides = array_at(&packet_sides, SIDES_OF_HOOKS);

	if (!sides)
		return TC_CONTINUE;
	observe(skb, sides);
	if (unlikely(sides->initiators.verdict.refused_counter || sides->initiators.cut))
		return GO_TO_STAGE(skb, STAGE_RESET);
	return TC_CONTINUE;
}

static __always_inline int on_reset(struct __sk_buff *skb)
{
	struct sides *sides = array_at(&packet_sides, SIDES_OF_HOOKS);

	if (!sides)
		return TC_CONTINUE;

	struct side *side = &sides->initiators;
	enum direction direction = side->direction;

	return tc_carry_out(skb, &side->packet, direction,
			    settings.cuts_calls && side->cut ? cut_connection(skb, side)
							     : reset_connection(skb, side));
}
