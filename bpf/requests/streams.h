// The table of streams. One that is not in it, because it is older than the rules or has been
// crowded out, is taken up only on the word of this host's kernel or of the server.
#pragma once

#include "calls/payload.h"
#include "conntrack/connections.h"
#include "conntrack/sides.h"
#include "requests/http.h"

// Few servers or clients keep a connection that is idle for longer.
#define OLDER_CONNECTIONS_S 300
// For those that do. As many could have had their streams crowded out on purpose.
#define MAX_LATECOMERS 256
// That a client can get through one by one before its stream is taken up.
#define MAX_STRAY_BYTES 16

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__type(key, __u64);
	__type(value, struct stream);
} streams SEC(".maps");

// What has been read of the heads that span segments.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__type(key, __u64);
	__type(value, struct request_head);
} heads SEC(".maps");

static const struct stream blank_stream;

static __always_inline struct stream *stream_find(__u64 key)
{
	return bpf_map_lookup_elem(&streams, &key);
}

static __always_inline void stream_forget(__u64 key)
{
	bpf_map_delete_elem(&streams, &key);
}

static __always_inline struct stream *stream_make(__u64 key)
{
	return bpf_map_update_elem(&streams, &key, &blank_stream, BPF_ANY) ? NULL
									   : stream_find(key);
}

static __always_inline __u32 stream_outstanding(const struct stream *stream)
{
	return stream->requests - stream->answered;
}

// Whether the sender may send other bytes in place of some that the stack has discarded. The TCP of
// a proxy or of this host does not.
static __always_inline bool side_is_doubted(const struct side *side)
{
	return side->direction == DIRECTION_IN && !(side->packet.traits & TRAIT_FROM_PROXY) &&
	       !side->is_passive;
}

// Whether the service's proxies send PROXY headers, and so pass on their clients' own bytes.
static __always_inline bool side_is_relayed(const struct side *side)
{
	const struct protocol_plan *plan = protocol_at(side->protocol);

	return plan && plan->has_seen_proxy_header && (side->packet.traits & TRAIT_FROM_PROXY) &&
	       !side->is_passive;
}

static __always_inline void side_note_proxy_header(const struct side *side)
{
	struct protocol_plan *plan = row_at(&protocol_plans, side->protocol - 1U);

	if (plan && !plan->has_seen_proxy_header)
		plan->has_seen_proxy_header = true;
}

// About where a body ends.
static __always_inline bool side_may_lie(const struct side *side)
{
	return side_is_doubted(side) || side_is_relayed(side);
}

// From `next` on, bytes pass as a body that lasts until the server answers.
static __always_inline void message_pass_upload(struct message *request, __u32 next)
{
	request->next = next;
	message_restart(request, HTTP_LOST);
	request->flags = MESSAGE_IN_BODY;
}

// For a lost message. Its next segment should start a request.
static __always_inline void message_end_upload(struct message *request)
{
	request->flags = 0;
}

// A recording can harm nobody, so it need not wait to be sure of a request's start.
static __always_inline void message_lose(struct message *request, __u32 next)
{
	message_pass_upload(request, next);
	if (env_is_recording())
		message_end_upload(request);
}

// From `next` on, all bytes are searched.
static __always_inline void message_doubt(struct message *request, __u32 next)
{
	request->next = next;
	request->flags = MESSAGE_IS_UNSURE;
	message_restart(request, HTTP_START);
}

// For a stream of which bytes before `next` have gone unread.
static __always_inline void stream_lose_requests(struct message *request, const struct side *side,
						 __u32 next)
{
	if (request->state == HTTP_LOST)
		request->next = next;
	else if (side_may_lie(side))
		message_doubt(request, next);
	else
		message_lose(request, next);
}

// They are kept in a stream under the service's salt, which the loader makes when the service is
// first read. Their time runs from the first call.
static __always_inline struct older_connections *side_older_connections(const struct side *side)
{
	struct protocol_plan *plan = row_at(&protocol_plans, side->protocol - 1U);
	struct stream *marker = plan ? stream_find(plan->stream_salt) : NULL;

	if (plan && !plan->has_seen_connection)
		plan->has_seen_connection = true;
	if (marker && !marker->older.until_s)
		marker->older.until_s = side->clock.coarse_s + OLDER_CONNECTIONS_S;
	return marker ? &marker->older : NULL;
}

// For a connection without a stream. Returns whether it counts as older than the rules.
static __always_inline bool side_take_as_older(const struct side *side)
{
	struct older_connections *older = side_older_connections(side);

	if (!older || older->latecomers >= MAX_LATECOMERS)
		return false;
	if (side->clock.coarse_s >= older->until_s)
		older->latecomers++;
	return true;
}

// Where the client's bytes stand when a stream begins.
enum stream_entry { ENTRY_IN_MID_COURSE, ENTRY_IN_FIRST_LINE, ENTRY_AT_START };

// `next` and `server_next` are where the two directions stand.
VERIFIED_ONCE int stream_begin(const struct side *side, __u32 next, __u32 server_next,
			       enum stream_entry entry)
{
	const struct protocol_plan *plan = side ? protocol_at(side->protocol) : NULL;
	struct stream *stream = plan ? stream_make(side->stream_key) : NULL;
	bool is_at_start = entry == ENTRY_AT_START;

	if (!stream)
		return 0;
	if (unlikely(!plan->has_seen_connection))
		side_older_connections(side);
	stream->confirmed = stream->request.next = next;
	stream->active_s = (__u16)side->clock.coarse_s;
	stream->answer.next = stream->server_next = server_next;
	stream->sees_server = side->verified || !side->from_initiator;
	stream->has_missed_answers = !is_at_start;
	stream->is_unacknowledged = is_at_start;
	stream->may_hide_client = !is_at_start && side_is_relayed(side);
	message_restart(&stream->answer, is_at_start ? HTTP_START : HTTP_LOST);
	if (is_at_start) {
		message_restart(&stream->request, HTTP_START);
		stream->request.flags = MESSAGE_IS_FIRST;
	} else if (side_may_lie(side) && !side_take_as_older(side)) {
		message_doubt(&stream->request, next);
	} else {
		message_lose(&stream->request, next);
		if (entry == ENTRY_IN_FIRST_LINE)
			message_end_upload(&stream->request);
	}
	return 0;
}

// What a local socket knows of the two directions.
struct socket_progress {
	__u32 confirmed;
	__u32 server_next;
	enum stream_entry entry;
};

VERIFIED_ONCE int stream_ask_socket(struct __sk_buff *skb, const struct side *side,
				    struct socket_progress *progress)
{
	if (!env_has_sockets() || !side || !progress)
		return false;

	bool inbound = side->direction == DIRECTION_IN;
	struct endpoint remote = endpoint_of(&side->packet, inbound);
	struct endpoint local = endpoint_of(&side->packet, !inbound);
	struct bpf_sock *socket =
		sockets_find_tcp(skb, side->packet.field[FIELD_FAMILY], &remote, &local);

	if (!socket)
		return false;

	const struct bpf_tcp_sock *tcp =
		socket->state != BPF_TCP_LISTEN ? bpf_tcp_sock(socket) : NULL;
	bool is_found = false;

	if (tcp) {
		__u32 received = tcp->rcv_nxt, sent = tcp->snd_nxt, acknowledged = tcp->snd_una;

		barrier_var(received);
		barrier_var(sent);
		barrier_var(acknowledged);
		progress->confirmed = inbound ? received : acknowledged;
		progress->server_next = inbound ? sent : received;

		__u64 bytes = tcp->bytes_received;

		barrier_var(bytes);
		if (inbound && bytes <= MAX_STRAY_BYTES)
			progress->entry = bytes ? ENTRY_IN_FIRST_LINE : ENTRY_AT_START;
		is_found = true;
	}
	bpf_sk_release(socket);
	return is_found;
}

// For a client's data. Returns whether there is now a stream.
VERIFIED_ONCE int stream_adopt(struct __sk_buff *skb, const struct side *side)
{
	struct socket_progress progress = { 0 };

	if (!side)
		return false;
	if (side->direction == DIRECTION_OUT || env_is_recording())
		stream_begin(side, side->packet.sequence, side->packet.acknowledgement,
			     ENTRY_IN_MID_COURSE);
	else if (stream_ask_socket(skb, side, &progress))
		stream_begin(side, progress.confirmed, progress.server_next, progress.entry);
	else
		return false;
	return true;
}

// The server of a stream that is draining has all that it will get. A client's socket then knows
// only what weir has acknowledged.
static __always_inline void stream_confirm(struct stream *stream, __u32 acknowledgement)
{
	if (!sequence_before(stream->confirmed, acknowledgement) ||
	    unlikely(stream->refusal.is_draining))
		return;
	stream->confirmed = acknowledgement;
	stream->is_unacknowledged = false;
}

// Returns false if no socket here tells.
VERIFIED_ONCE int stream_confirm_by_socket(struct __sk_buff *skb, const struct side *side,
					   struct stream *stream)
{
	struct socket_progress progress = { 0 };

	if (!stream || !stream_ask_socket(skb, side, &progress))
		return false;
	stream_confirm(stream, progress.confirmed);
	return true;
}

// A long body is passed over in steps. `progress` is how far it is known to have come.
static __always_inline void message_follow_body(struct message *message, __u32 progress)
{
	if (likely(message->state != HTTP_BODY || !message->body_bytes) ||
	    message->next - progress >= MAX_BODY_STEP_BYTES / 2)
		return;

	__u64 step = least_of(message->body_bytes, MAX_BODY_STEP_BYTES);

	message->next += (__u32)step;
	message->body_bytes -= step;
}

// In an unsure stream, junk is no part of a head until it ends as a request's first line does.
static __always_inline bool message_has_partial_head(const struct message *message)
{
	return message_is_in_head(message) &&
	       (message->state != HTTP_JUNK || (message->flags & MESSAGE_IN_FIELDS));
}

// For a reader that has been given its message.
VERIFIED_ONCE int head_restore(struct reader *reader, __u64 key)
{
	if (!reader)
		return 0;

	bool is_partial = message_has_partial_head(&reader->message);
	const struct request_head *head = is_partial ? bpf_map_lookup_elem(&heads, &key) : NULL;

	if (head) {
		reader->request = *head;
		return 0;
	}
	request_clear(&reader->request);
	reader->request.is_irregular = is_partial;
	return 0;
}

static __always_inline void head_forget(__u64 key)
{
	bpf_map_delete_elem(&heads, &key);
}

// Linux 6.1 updates a map only from memory that it knows to be a map's, so this finds the reader
// itself.
static __always_inline void head_store(__u32 reader_number, __u64 key)
{
	const struct reader *reader = array_at(&readers, reader_number);

	if (reader)
		bpf_map_update_elem(&heads, &key, &reader->request, BPF_ANY);
}

static __always_inline void head_save(__u32 reader_number, __u64 key)
{
	const struct reader *reader = array_at(&readers, reader_number);

	if (reader && unlikely(message_has_partial_head(&reader->message)))
		head_store(reader_number, key);
}
