#include "cli/lockout.h"

#include <string.h>
#include <systemd/sd-login.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "datapath/attach/netlink.h"
#include "datapath/load/kernel.h"
#include "datapath/load/running_plan.h"
#include "datapath/maps/manual_bans.h"
#include "datapath/maps/switches.h"
#include "datapath/resolvers.h"
#include "datapath/store/running.h"
#include "plan/lookup.h"

enum {
	MAX_FILE_BYTES = 4 << 20,
	MAX_ANCESTORS = 32,
	SSH_PORT = 22,
	DNS_PORT = 53,
	LOOPBACK_INDEX = 1,
	MAX_SSH_WORDS = 4
};

const struct option_spec lockout_options[] = {
	{ "force", 0, NULL, "even if it cuts off your SSH client or the DNS resolver", false },
	{ 0 },
};

struct guarded_peer {
	struct packet packet; // as it arrives
	const char *role;
};

// What peers are checked against.
struct guarded_plan {
	const struct store *store;
	const struct plan *plan;
	bool guards_loopback;
};

struct generation {
	struct manifest *manifest;
	struct rules rules;
	struct running_plan compiled;
	struct guarded_plan guarded;
};

// Returns null for a file that cannot be read.
static char *read_if_there(const char *path, size_t *bytes)
{
	struct error ignored;

	return file_read(path, MAX_FILE_BYTES, bytes, &ignored);
}

static char *variable_of_process(long process, const char *assignment)
{
	AUTO_FREE char *path = format_text("/proc/%ld/environ", process);
	size_t bytes = 0;
	AUTO_FREE char *variables = read_if_there(path, &bytes);

	for (const char *entry = variables; entry && entry < variables + bytes;
	     entry += strlen(entry) + 1)
		if (strncmp(entry, assignment, strlen(assignment)) == 0)
			return format_text("%s", entry + strlen(assignment));
	return NULL;
}

static long parent_of(long process)
{
	AUTO_FREE char *path = format_text("/proc/%ld/status", process);
	size_t bytes;
	AUTO_FREE char *status = read_if_there(path, &bytes);
	const char *line = status ? strstr(status, "\nPPid:") : NULL;

	return line ? strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
}

// sudo clears the environment, so the answer may lie with an ancestor.
static char *find_ssh_session(void)
{
	const char *own =
		getenv("SSH_CONNECTION") ? getenv("SSH_CONNECTION") : getenv("SSH_CLIENT");
	char *found = own ? format_text("%s", own) : NULL;
	long process = getppid();

	for (int i = 0; !found && process > 0 && i < MAX_ANCESTORS;
	     i++, process = parent_of(process))
		found = variable_of_process(process, "SSH_CONNECTION=");
	return found;
}

// Cuts off an IPv6 zone. Returns false if there is no address.
static bool set_address(struct packet *packet, enum field high_half, char *text)
{
	struct error ignored;
	struct prefix address;

	text[strcspn(text, "%")] = '\0';
	if (prefix_parse(text, &address, &ignored))
		return false;
	prefix_to_fields(&address, packet, high_half);
	return true;
}

static bool is_from_loopback(const struct packet *packet)
{
	if (packet->field[FIELD_FAMILY] == FAMILY_V4)
		return packet->field[FIELD_SOURCE_HIGH] >> 56 == IN_LOOPBACKNET;
	return !packet->field[FIELD_SOURCE_HIGH] && packet->field[FIELD_SOURCE_LOW] == 1;
}

static struct prefix address_of(const struct guarded_peer *peer)
{
	const __u64 *field = peer->packet.field;

	return prefix_of_halves((enum family)field[FIELD_FAMILY], field[FIELD_SOURCE_HIGH],
				field[FIELD_SOURCE_LOW]);
}

static bool cuts_off(const struct guarded_plan *guarded, const struct guarded_peer *peer,
		     struct by_hand by_hand)
{
	struct packet answer = peer->packet;

	packet_reverse(&answer);
	answer.field[FIELD_SPARED] = 0;
	answer.traits = TRAIT_NO_NEW_CONNECTION;
	return (guarded->guards_loopback || !is_from_loopback(&peer->packet)) &&
	       (plan_shuts_out(guarded->plan, &peer->packet, DIRECTION_IN, by_hand) ||
		plan_shuts_out(guarded->plan, &answer, DIRECTION_OUT, by_hand));
}

// Adds the peer to `vetoes`, which starts zeroed.
static void add_veto(const char *change, const struct guarded_peer *peer, struct error *vetoes)
{
	struct prefix address = address_of(peer);

	veto_add(vetoes, change, peer->role, &address);
}

static int conclude(const struct error *vetoes, struct error *error)
{
	if (!vetoes->text[0])
		return 0;
	*error = *vetoes;
	return -1;
}

static int generation_open(struct generation *running, const struct store *store,
			   struct error *error)
{
	running->manifest = manifest_read(store, error);
	running->guarded = (struct guarded_plan){ store, &running->compiled.plan, false };
	if (!running->manifest)
		return -1;
	vector_for_each(interface, &running->manifest->interfaces)
		running->guarded.guards_loopback |= interface->index == LOOPBACK_INDEX;
	if (running_rules(running->manifest, &running->rules, error))
		return -1;
	return running_plan_open(&running->compiled, store, running->manifest, &running->rules,
				 error);
}

static void generation_close(struct generation *running)
{
	running_plan_close(&running->compiled);
	rules_free(&running->rules);
	shared_drop(running->manifest);
}

// `is_off` has room for every id, which a service keeps from one plan to the next.
static struct by_hand read_by_hand(const struct store *store, const struct guarded_peer *peer,
				   bool *is_off)
{
	CLEANUP(manual_table_close) struct manual_table table = { 0 };
	CLEANUP(ops_free) struct ops bans = { 0 };
	struct prefix address = address_of(peer);

	if (!store_is_up(store) ||
	    manual_table_open(&table, (struct state){ .dir = store->current }, false,
			      &(struct error){ 0 }))
		return (struct by_hand){ 0 };
	for (size_t id = 0; id < LIMIT_ID_COUNT; id++)
		is_off[id] = (table.index->switches[id] & SWITCH_POSITION_MASK) == SWITCH_OFF;
	manual_table_list_covering(&table, &address, monotonic_ns(), &bans);
	return (struct by_hand){ bans.count, is_off };
}

// Returns what would cut the peer off, or null.
static const char *threat_to(const struct guarded_plan *guarded, const struct guarded_peer *peer)
{
	CLEANUP(generation_close) struct generation running = { 0 };
	AUTO_FREE bool *is_off = allocate_zeroed(LIMIT_ID_COUNT, sizeof(*is_off));
	struct by_hand by_hand = read_by_hand(guarded->store, peer, is_off);

	if (cuts_off(guarded, peer, (struct by_hand){ 0 }))
		return "these rules";
	if (!cuts_off(guarded, peer, by_hand) ||
	    (!generation_open(&running, guarded->store, &(struct error){ 0 }) &&
	     cuts_off(&running.guarded, peer, by_hand)))
		return NULL;
	return "with the bans and switches in force, these rules";
}

// The session is "CLIENT PORT SERVER PORT", or in SSH_CLIENT "CLIENT PORT PORT".
static void add_ssh_client(struct guarded_peers *peers)
{
	AUTO_FREE char *session = find_ssh_session();
	struct packet packet = { .transport = TRANSPORT_TCP };
	char *words[MAX_SSH_WORDS], *rest = session;
	size_t count = 0;

	while (rest && count < MAX_SSH_WORDS)
		words[count++] = strsep(&rest, " ");
	if (count == MAX_SSH_WORDS)
		set_address(&packet, FIELD_DESTINATION_HIGH, words[2]);
	if (count < MAX_SSH_WORDS - 1 || !set_address(&packet, FIELD_SOURCE_HIGH, words[0]))
		return;
	packet.field[FIELD_SOURCE_PORT] = (uint16_t)strtoul(words[1], NULL, 10);
	packet.field[FIELD_DESTINATION_PORT] = (uint16_t)strtoul(words[count - 1], NULL, 10);
	*vector_append(peers) = (struct guarded_peer){ packet, "your SSH client" };
}

// logind knows a session's address but not its port. That is the usual one if the host has a
// connection to it, and otherwise could be any of the host's.
static void check_login(const struct guarded_plan *guarded, char *host,
			const struct tcp_peer_list *connections, struct error *vetoes)
{
	struct prefix remote;
	const char *threat = NULL;
	bool keeps_any = false;

	host[strcspn(host, "%")] = '\0';
	if (prefix_parse(host, &remote, &(struct error){ 0 }))
		return;
	vector_for_each(connection, connections) {
		struct packet packet = { .field[FIELD_SOURCE_PORT] = connection->remote_port,
					 .field[FIELD_DESTINATION_PORT] = connection->local_port,
					 .transport = TRANSPORT_TCP };

		if (prefix_compare(&connection->remote, &remote))
			continue;
		prefix_to_fields(&connection->local, &packet, FIELD_DESTINATION_HIGH);
		prefix_to_fields(&remote, &packet, FIELD_SOURCE_HIGH);
		threat = threat_to(guarded, &(struct guarded_peer){ .packet = packet });
		keeps_any = !threat || (keeps_any && connection->local_port != SSH_PORT);
		if (connection->local_port == SSH_PORT)
			break;
	}
	if (threat && !keeps_any)
		veto_add(vetoes, threat, "a client that is logged in", &remote);
}

static void check_logins(const struct guarded_plan *guarded, struct error *vetoes)
{
	AUTO_FREE struct tcp_peer_list connections = { 0 };
	AUTO_FREE char **sessions = NULL;
	int count = sd_get_sessions(&sessions);

	if (count > 0)
		netlink_list_established(&connections);
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *session = sessions[i];
		AUTO_FREE char *host = NULL;

		if (sd_session_get_remote_host(session, &host) >= 0)
			check_login(guarded, host, &connections, vetoes);
	}
}

static void add_resolvers(struct guarded_peers *peers, uint16_t local_port)
{
	AUTO_FREE struct prefix_set addresses = { 0 };

	resolvers_list(&addresses);
	vector_for_each(address, &addresses) {
		struct packet reply = {
			.field[FIELD_SOURCE_PORT] = DNS_PORT,
			.field[FIELD_DESTINATION_PORT] = local_port,
			.field[FIELD_SPARED] = 1,
			.transport = TRANSPORT_UDP,
			.traits = TRAIT_SPARED | TRAIT_NO_NEW_CONNECTION,
		};

		prefix_to_fields(address, &reply, FIELD_SOURCE_HIGH);
		*vector_append(peers) = (struct guarded_peer){ reply, "this host's DNS resolver" };
	}
}

void guarded_peers_find(struct guarded_peers *peers)
{
	struct plan_inputs inputs = { 0 };

	// Whatever needs the peers needs these too, and says why if they cannot be read.
	kernel_plan_inputs(&inputs, &(struct error){ 0 });
	add_ssh_client(peers);
	add_resolvers(peers, inputs.ephemeral_ports.first);
}

void guarded_peers_free(struct guarded_peers *peers)
{
	free(peers->items);
}

int lockout_check_ban(const struct guarded_peers *peers, const struct store *store,
		      const struct prefix *prefix, struct error *error)
{
	struct error vetoes = { 0 };

	vector_for_each(peer, peers) {
		struct prefix address = address_of(peer);

		if (!prefix_contains(prefix, &address))
			continue;

		CLEANUP(generation_close) struct generation running = { 0 };

		if (generation_open(&running, store, error))
			return -1;
		if (cuts_off(&running.guarded, peer, (struct by_hand){ .is_banned = true }) &&
		    !cuts_off(&running.guarded, peer, (struct by_hand){ 0 }))
			add_veto("this ban", peer, &vetoes);
	}
	return conclude(&vetoes, error);
}

int lockout_check_switch(const struct store *store, const char *service, struct error *error)
{
	CLEANUP(guarded_peers_free) struct guarded_peers peers = { 0 };
	CLEANUP(generation_close) struct generation running = { 0 };
	AUTO_FREE bool *is_off = allocate_zeroed(LIMIT_ID_COUNT, sizeof(*is_off));

	guarded_peers_find(&peers);
	if (generation_open(&running, store, error))
		return -1;

	const struct named_identity *identity =
		identity_of_service(running.compiled.plan.identities, service);
	struct error vetoes = { 0 };

	is_off[identity ? identity->id : 0] = true;
	vector_for_each(peer, &peers)
		if (cuts_off(&running.guarded, peer, (struct by_hand){ .is_off = is_off }) &&
		    !cuts_off(&running.guarded, peer, (struct by_hand){ 0 }))
			add_veto("this switch", peer, &vetoes);
	return conclude(&vetoes, error);
}

static void check_peers(const struct guarded_plan *guarded, struct error *vetoes)
{
	CLEANUP(guarded_peers_free) struct guarded_peers peers = { 0 };

	guarded_peers_find(&peers);
	vector_for_each(peer, &peers) {
		const char *threat = threat_to(guarded, peer);

		if (threat)
			add_veto(threat, peer, vetoes);
	}
}

// One of them may be why the operator took weir down.
static void check_stored(const struct guarded_plan *guarded, struct error *vetoes)
{
	CLEANUP(guarded_peers_free) struct guarded_peers peers = { 0 };
	AUTO_FREE bool *is_off = allocate_zeroed(LIMIT_ID_COUNT, sizeof(*is_off));

	guarded_peers_find(&peers);
	switches_mark_stored_off(guarded->plan, is_off);
	vector_for_each(peer, &peers) {
		struct prefix address = address_of(peer);

		if (cuts_off(guarded, peer,
			     (struct by_hand){ manual_bans_stored_cover(&address), is_off }))
			add_veto("the stored bans and switches, which `weir unban` lifts and `weir "
				 "down` forgets,",
				 peer, vetoes);
	}
}

int check_lockout(const struct store *store, const struct plan *plan, bool guards_loopback,
		  struct error *error)
{
	struct guarded_plan guarded = { store, plan, guards_loopback };
	struct error vetoes = { 0 };

	check_peers(&guarded, &vetoes);
	if (!store_is_up(store))
		check_stored(&guarded, &vetoes);
	return conclude(&vetoes, error);
}

int check_lockout_of_anyone(const struct store *store, const struct plan *plan,
			    bool guards_loopback, struct error *error)
{
	struct guarded_plan guarded = { store, plan, guards_loopback };
	struct error vetoes = { 0 };

	check_peers(&guarded, &vetoes);
	check_logins(&guarded, &vetoes);
	return conclude(&vetoes, error);
}
