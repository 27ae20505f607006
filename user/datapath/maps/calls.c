#include "datapath/maps/calls.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <netinet/if_ether.h>
#include <string.h>

#include "weir/connections.h"

static int on_sample(void *context, void *data, size_t bytes)
{
	struct call_tables *tables = context;

	(void)bytes;
	if (tables->on_event)
		tables->on_event(tables->context, data);
	return --tables->events_left ? 0 : -EAGAIN;
}

static int open_all(struct call_tables *tables, struct state state, struct error *error)
{
	tables->events_map = state_open(state, MAP_CALL_EVENTS, error);
	tables->new_work_map = state_open(state, MAP_NEW_WORK, error);
	// Layout 3 has no such table.
	tables->grown.map = state_open(state, MAP_GROWN_CONNECTIONS, &(struct error){ 0 });
	tables->cut_program = state_open_program(state, CUT_PROGRAM, &(struct error){ 0 });
	if (tables->events_map < 0 || tables->new_work_map < 0 ||
	    state_map(state, MAP_CALLS, true, &tables->calls, error) ||
	    state_map(state, MAP_BUSY_SETS, true, &tables->busy_sets, error) ||
	    state_map(state, MAP_BREAKERS, true, &tables->breakers, error) ||
	    state_map(state, MAP_PEER_BREAKERS, true, &tables->peer_breakers, error) ||
	    state_map(state, MAP_CONNECTION_TAGS, false, &tables->connection_tags, error))
		return -1;
	if (tables->cut_program >= 0 &&
	    state_map(state, MAP_RETURN_PATHS, false, &tables->return_paths, error))
		return -1;
	tables->events = ring_buffer__new(tables->events_map, on_sample, tables, NULL);
	return tables->events
		       ? 0
		       : fail(error, "cannot read the outcomes of calls: %s", strerror(errno));
}

struct call_tables *call_tables_open(struct state state, uint64_t salt,
				     call_event_handler *on_event, void *context,
				     struct error *error)
{
	struct call_tables *tables = allocate_zeroed(1, sizeof(*tables));

	*tables = (struct call_tables){ .salt = salt, .on_event = on_event, .context = context };
	if (open_all(tables, state, error) == 0)
		return tables;
	call_tables_close(tables);
	return NULL;
}

void call_tables_close(struct call_tables *tables)
{
	if (!tables)
		return;
	ring_buffer__free(tables->events);
	close_pointed_to(&tables->events_map);
	close_pointed_to(&tables->new_work_map);
	close_pointed_to(&tables->grown.map);
	close_pointed_to(&tables->cut_program);
	mapping_close(&tables->calls);
	mapping_close(&tables->return_paths);
	mapping_close(&tables->busy_sets);
	mapping_close(&tables->breakers);
	mapping_close(&tables->peer_breakers);
	mapping_close(&tables->connection_tags);
	free(tables);
}

// A UDP flow that was forgotten would be new work, and so could be shed.
static void forget_wait(struct call *call)
{
	if (!(call->flags & CALL_FLAG_ANSWERED)) {
		*call = (struct call){ 0 };
		return;
	}
	__atomic_store_n(&call->state, 0, __ATOMIC_SEQ_CST);
	call->probe = 0;
	call->flags &= (uint16_t)~(CALL_FLAG_GRANTED | CALL_FLAG_PROVISIONAL);
}

void call_tables_clear(struct call_tables *tables)
{
	call_event_handler *on_event = tables->on_event;

	for (size_t i = 0; i < tables->calls.bytes / sizeof(struct call); i++)
		forget_wait((struct call *)tables->calls.data + i);
	memset(tables->breakers.data, 0, tables->breakers.bytes);
	memset(tables->peer_breakers.data, 0, tables->peer_breakers.bytes);
	tables->on_event = NULL;
	call_tables_drain_events(tables);
	tables->on_event = on_event;
}

// libbpf goes on for as long as the programs keep up with it, which could outlast the agent's
// heartbeat.
void call_tables_drain_events(struct call_tables *tables)
{
	tables->events_left = CALL_EVENT_RING_BYTES / sizeof(struct call_event);
	ring_buffer__consume(tables->events);
}

void call_tables_visit_pending(struct call_tables *tables, pending_call_handler *visit)
{
	__u8 *first = ((struct busy_sets *)tables->busy_sets.data)->is_busy,
	     *end = first + CALL_SETS;

	for (__u8 *is_busy = first; (is_busy = memchr(is_busy, true, (size_t)(end - is_busy)));
	     is_busy++) {
		struct call *calls = ((struct call_set *)tables->calls.data)[is_busy - first].call;

		// Cleared first, so that a call which begins meanwhile sets it again.
		__atomic_store_n(is_busy, false, __ATOMIC_SEQ_CST);
		for (struct call *call = calls; call < calls + SET_SLOTS; call++) {
			uint64_t state = __atomic_load_n(&call->state, __ATOMIC_SEQ_CST);

			if (!(state & CALL_PENDING) && !call_hangs(state))
				continue;
			*is_busy = true;
			visit(tables->context, call, state);
		}
	}
}

bool call_exchange_state(struct call *call, uint64_t state, uint64_t new_state)
{
	return __sync_bool_compare_and_swap(&call->state, state, new_state);
}

void call_tables_send_keepalive(const struct call_tables *tables, const struct call *call)
{
	const struct return_path *path = (const struct return_path *)tables->return_paths.data +
					 (call - (const struct call *)tables->calls.data);
	uint8_t frame[ETH_ZLEN] = { 0 };
	struct ether_header ethernet = {
		.ether_type = htons(path->family == FAMILY_V4 ? ETH_P_IP : ETH_P_IPV6)
	};
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame));

	memcpy(frame, &ethernet, sizeof(ethernet));
	memcpy(frame + sizeof(ethernet), &call->tag, sizeof(call->tag));
	bpf_prog_test_run_opts(tables->cut_program, &run);
}

struct breaker_state *call_tables_breaker(struct call_tables *tables, uint16_t breaker_id)
{
	return (struct breaker_state *)tables->breakers.data + breaker_id;
}

struct breaker_state *call_tables_peer_breaker(struct call_tables *tables, uint64_t tag,
					       uint64_t lapses_ns)
{
	struct record *records =
		((struct record_set *)
			 tables->peer_breakers.data)[set_of_hash(tag, PEER_BREAKER_SETS)]
			.record;
	struct record *chosen = records;

	for (struct record *record = records; record < records + SET_SLOTS && chosen->tag != tag;
	     record++)
		if (record->tag == tag || record->lapses_ns < chosen->lapses_ns)
			chosen = record;
	if (chosen->tag != tag)
		*chosen = (struct record){ .tag = tag };
	chosen->lapses_ns = lapses_ns;
	return &chosen->breaker;
}

void breaker_state_write(struct breaker_state *breaker_state, struct breaker_state verdict,
			 bool grant)
{
	breaker_state->epoch = verdict.epoch;
	breaker_state->retry_after_s = verdict.retry_after_s;
	breaker_state->refused_share = verdict.refused_share;
	breaker_state->unserved_families = verdict.unserved_families;
	if (grant)
		__atomic_store_n(&breaker_state->probes_left, verdict.probes_left,
				 __ATOMIC_RELEASE);
	__atomic_store_n(&breaker_state->state, verdict.state, __ATOMIC_RELEASE);
}

void call_tables_read_new_work(const struct call_tables *tables,
			       struct new_work work[NEW_WORK_ROWS])
{
	size_t cpus = (size_t)libbpf_num_possible_cpus();
	AUTO_FREE struct new_work *of_cpus = allocate_zeroed(cpus, sizeof(*of_cpus));

	for (__u32 row = 0; row < NEW_WORK_ROWS; row++) {
		work[row] = (struct new_work){ 0 };
		if (bpf_map_lookup_elem(tables->new_work_map, &row, of_cpus))
			continue;
		for (const struct new_work *part = of_cpus; part < of_cpus + cpus; part++) {
			work[row].shed += part->shed;
			work[row].admitted += part->admitted;
			work[row].admitted_connections += part->admitted_connections;
		}
	}
}

static size_t count_inbound(const __u64 *tags, size_t slots)
{
	size_t count = 0;

	for (size_t i = 0; i < slots; i++)
		count += connection_tag_is_taken(tags[i]) && !(tags[i] & CONNECTION_TAG_OUTBOUND);
	return count;
}

// Copying every set at once could outlast the agent's heartbeat.
static void count_next_grown_sets(struct grown_count *grown)
{
	enum { BATCH_SETS = 2048 };
	static struct grown_connections sets[BATCH_SETS];
	__u32 indexes[BATCH_SETS], count = BATCH_SETS;
	int status = bpf_map_lookup_batch(grown->map, &grown->cursor, &grown->cursor, indexes, sets,
					  &count, NULL);

	for (size_t i = 0; (!status || status == -ENOENT) && i < count; i++)
		grown->so_far += count_inbound(sets[i].tags.tag, CONNECTION_SET_SLOTS);
	if (status)
		*grown = (struct grown_count){ grown->map, .last_pass = grown->so_far };
}

size_t call_tables_count_inbound_connections(struct call_tables *tables)
{
	const struct mapping *tags = &tables->connection_tags;

	if (tables->grown.map >= 0)
		count_next_grown_sets(&tables->grown);
	return count_inbound(tags->data, tags->bytes / sizeof(__u64)) + tables->grown.last_pass;
}
