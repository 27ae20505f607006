#include "datapath/maps/connections.h"

#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <string.h>
#include <unistd.h>

#include "weir/callers.h"
#include "weir/proof.h"
#include "weir/records.h"

// Long enough for a server to answer what it had received, and for a flood's sources to come again.
enum { CALLERS_WAIT_US = 100000 };

static void sweep(int program, uint32_t priority)
{
	// The program can make a keep-alive of either family only from a frame of IP.
	uint8_t frame[ETH_ZLEN] = { [offsetof(struct ethhdr, h_proto)] = ETH_P_IP >> 8 };
	struct __sk_buff skb = { .priority = priority };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame),
		    .ctx_in = &skb, .ctx_size_in = sizeof(skb));

	while (bpf_prog_test_run_opts(program, &run) == 0 && run.retval)
		skb.mark = run.retval;
}

void conn_gc_sweep(int program)
{
	sweep(program, 0);
}

void conn_gc_sweep_and_ask(int program, uint32_t silence_s)
{
	sweep(program, silence_s + 1);
}

// An ACK that arrives on the connection.
static struct packet tcp_peers_arrival(const struct tcp_peers *peers)
{
	struct packet ack = {
		.field = { [FIELD_SOURCE_PORT] = peers->remote_port,
			   [FIELD_DESTINATION_PORT] = peers->local_port },
		.traits = TRAIT_NO_NEW_CONNECTION,
		.transport = TRANSPORT_TCP,
		.tcp_bits = TCP_BIT_ACK,
	};

	prefix_to_fields(&peers->remote, &ack, FIELD_SOURCE_HIGH);
	prefix_to_fields(&peers->local, &ack, FIELD_DESTINATION_HIGH);
	return ack;
}

static bool is_tracked(const struct plan *plan, const struct packet *arrival)
{
	uint32_t local = target_of(TRANSPORT_TCP, (uint32_t)arrival->field[FIELD_DESTINATION_PORT]);
	uint32_t remote = target_of(TRANSPORT_TCP, (uint32_t)arrival->field[FIELD_SOURCE_PORT]);

	return (plan->ports[DIRECTION_IN][local] | plan->ports[DIRECTION_OUT][remote]) &
	       PORT_TRACKED;
}

static bool may_have_replies(const struct plan *plan, const struct packet *arrival)
{
	uint32_t local = target_of(TRANSPORT_TCP, (uint32_t)arrival->field[FIELD_DESTINATION_PORT]);

	return plan->settings.tracks_replies && !(plan->ports[DIRECTION_IN][local] & PORT_NAMED);
}

// Returns 0 unless the connection runs over one of the interfaces.
static unsigned interface_of(const struct tcp_peers *peers, const struct interface *interfaces,
			     size_t count)
{
	unsigned index = netlink_route_interface(&peers->remote, &peers->local);

	for (size_t i = 0; i < count; i++)
		if (interfaces[i].index == index)
			return index;
	return 0;
}

void connections_adopt(int program, const struct plan *plan, const struct interface *interfaces,
		       size_t interface_count)
{
	AUTO_FREE struct tcp_peer_list established = { 0 };

	netlink_list_established(&established);
	vector_for_each(peers, &established) {
		struct packet ack = tcp_peers_arrival(peers);
		uint8_t frame[ETH_HLEN + sizeof(ack)] = { 0 };
		struct __sk_buff skb = { 0 };
		LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame),
			    .ctx_in = &skb, .ctx_size_in = sizeof(skb));

		memcpy(frame + ETH_HLEN, &ack, sizeof(ack));
		if (plan->settings.connection_sets && is_tracked(plan, &ack))
			skb.ifindex = interface_of(peers, interfaces, interface_count);
		skb.mark = skb.ifindex > 0;
		// One that is missed is adopted with its next packet.
		if (skb.mark || may_have_replies(plan, &ack))
			bpf_prog_test_run_opts(program, &run);
	}
}

// Each is entered as confirmed long ago, so its next segment has the kernel asked.
int connections_add_open_flows(int map, const struct plan *plan, struct error *error)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };
	AUTO_FREE struct tcp_peer_list established = { 0 };

	if (mapping_open(&mapping, map, true, error))
		return -1;
	netlink_list_established(&established);
	vector_for_each(peers, &established) {
		struct packet arrival = tcp_peers_arrival(peers);
		uint64_t tag = flow_tag(plan->settings.flow_salt, &arrival, DIRECTION_IN);
		struct open_flow_set *set =
			(struct open_flow_set *)mapping.data + set_of_hash(tag, OPEN_FLOW_SETS);

		set->flow[open_flow_slot(set, tag)] = (struct open_flow){ (uint32_t)tag, 1 };
	}
	return 0;
}

void callers_invalidate(struct state state)
{
	AUTO_CLOSE int map = state_open(state, MAP_CALLERS, &(struct error){ 0 });
	uint32_t row = CALLERS_BELIEVED_ROW;
	uint64_t not_yet = 0;

	if (map >= 0)
		bpf_map_update_elem(map, &row, &not_yet, BPF_ANY);
}

void callers_refill(struct state state)
{
	AUTO_CLOSE int map = state_open(state, MAP_CALLERS, &(struct error){ 0 });
	uint32_t row = CALLERS_BELIEVED_ROW;
	uint64_t since_ns, always_ns = 1;

	if (map < 0 || bpf_map_lookup_elem(map, &row, &since_ns) ||
	    (since_ns && since_ns <= monotonic_ns()))
		return;
	usleep(CALLERS_WAIT_US);
	bpf_map_update_elem(map, &row, &always_ns, BPF_ANY);
}
