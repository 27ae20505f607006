#include "cli/peers.h"

#include <string.h>
#include <systemd/sd-login.h>
#include <unistd.h>
#include <utmpx.h>

#include "base/file.h"
#include "base/text.h"
#include "datapath/attach/netlink.h"
#include "datapath/cgroups.h"
#include "datapath/load/kernel.h"
#include "datapath/resolvers.h"

enum { MAX_FILE_BYTES = 4 << 20, MAX_ANCESTORS = 32, MAX_SSH_WORDS = 4 };
enum { SSH_PORT = 22, DNS_PORT = 53 };

#define RESOLVER_CGROUP "system.slice/systemd-resolved.service"

struct session {
	char *ssh; // or null
	// Its shells outlive the login that started them, and keep that one's SSH_CONNECTION.
	bool is_multiplexed;
};

static long parent_of(long process)
{
	AUTO_FREE char *path = format_text("/proc/%ld/status", process);
	AUTO_FREE char *status = file_peek(path);
	const char *line = status ? strstr(status, "\nPPid:") : NULL;

	return line ? strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
}

static void note_variable(struct session *session, const char *entry)
{
	if (!session->ssh && text_starts_with(entry, "SSH_CONNECTION="))
		session->ssh = format_text("%s", strchr(entry, '=') + 1);
	session->is_multiplexed |= text_starts_with(entry, "TMUX=") ||
				   text_starts_with(entry, "STY=") ||
				   text_starts_with(entry, "ZELLIJ=");
}

static void note_variables_of(struct session *session, long process)
{
	AUTO_FREE char *path = format_text("/proc/%ld/environ", process);
	size_t bytes = 0;
	AUTO_FREE char *variables = file_read(path, MAX_FILE_BYTES, &bytes, &(struct error){ 0 });

	for (const char *entry = variables; entry && entry < variables + bytes;
	     entry += strlen(entry) + 1)
		note_variable(session, entry);
}

// sudo clears the environment, so the variables may lie with an ancestor.
static struct session find_session(void)
{
	struct session session = { 0 };
	long process = getppid();

	for (char **entry = environ; *entry; entry++)
		note_variable(&session, *entry);
	if (!session.ssh && getenv("SSH_CLIENT"))
		session.ssh = format_text("%s", getenv("SSH_CLIENT"));
	for (int i = 0; process > 0 && i < MAX_ANCESTORS; i++, process = parent_of(process))
		note_variables_of(&session, process);
	return session;
}

// Cuts off an IPv6 zone. Returns false if there is no address.
static bool read_address(char *text, struct prefix *address)
{
	text[strcspn(text, "%")] = '\0';
	return !prefix_parse(text, address, &(struct error){ 0 });
}

// Returns its packet, which opens the connection.
static struct packet *add_peer(struct peers *peers, const char *role, const struct tcp_peers *ends)
{
	struct peer *peer = vector_append(peers);

	*peer = (struct peer){ role,
			       ends->remote,
			       { .field[FIELD_SOURCE_PORT] = ends->remote_port,
				 .field[FIELD_DESTINATION_PORT] = ends->local_port,
				 .transport = TRANSPORT_TCP },
			       false,
			       ends->local };
	prefix_to_fields(&ends->local, &peer->packet, FIELD_DESTINATION_HIGH);
	prefix_to_fields(&ends->remote, &peer->packet, FIELD_SOURCE_HIGH);
	return &peer->packet;
}

// The session is "CLIENT PORT SERVER PORT", or in SSH_CLIENT "CLIENT PORT PORT".
static void add_ssh_client(struct peers *peers, char *session)
{
	char *words[MAX_SSH_WORDS], *rest = session;
	struct tcp_peers ends = { 0 };
	size_t count = 0;

	while (rest && count < MAX_SSH_WORDS)
		words[count++] = strsep(&rest, " ");
	if (count < MAX_SSH_WORDS - 1 || !read_address(words[0], &ends.remote))
		return;
	if (count == MAX_SSH_WORDS)
		read_address(words[2], &ends.local);
	ends.remote_port = (uint16_t)strtoul(words[1], NULL, 10);
	ends.local_port = (uint16_t)strtoul(words[count - 1], NULL, 10);
	add_peer(peers, "your SSH client", &ends);
}

static void add_resolvers(struct peers *peers)
{
	AUTO_FREE struct prefix_set addresses = { 0 };
	struct plan_inputs inputs = { 0 };

	// Whatever needs the peers needs these too, and says why if they cannot be read.
	kernel_plan_inputs(&inputs, &(struct error){ 0 });
	resolvers_list(&addresses);
	vector_for_each(address, &addresses) {
		struct tcp_peers ends = { .remote = *address,
					  .remote_port = DNS_PORT,
					  .local_port = inputs.ephemeral_ports.first };
		struct packet *reply = add_peer(peers, "this host's DNS resolver", &ends);

		reply->field[FIELD_SPARED] = 1;
		reply->transport = TRANSPORT_UDP;
		reply->traits = TRAIT_SPARED | TRAIT_NO_NEW_CONNECTION;
	}
}

// A login's record has its address but not its port. That is SSH's if the host has a connection to
// it, and otherwise could be any of the host's.
static void add_login(struct peers *peers, const struct prefix *remote,
		      const struct tcp_peer_list *connections)
{
	size_t first = peers->count;

	vector_for_each(peer, peers)
		if (peer->packet.transport == TRANSPORT_TCP &&
		    !prefix_compare(&peer->address, remote))
			return;
	vector_for_each(ends, connections) {
		if (prefix_compare(&ends->remote, remote))
			continue;
		if (ends->local_port == SSH_PORT)
			peers->count = first;
		add_peer(peers, "a client that is logged in", ends);
		if (ends->local_port == SSH_PORT)
			break;
	}
	for (size_t i = first; i + 1 < peers->count; i++)
		peers->items[i].or_next = true;
}

static void list_logind_hosts(struct prefix_set *hosts)
{
	AUTO_FREE char **sessions = NULL;
	int count = sd_get_sessions(&sessions);
	struct prefix remote;

	for (int i = 0; i < count; i++) {
		AUTO_FREE char *session = sessions[i];
		AUTO_FREE char *host = NULL;

		if (sd_session_get_remote_host(session, &host) >= 0 && read_address(host, &remote))
			*vector_append(hosts) = remote;
	}
}

static void list_utmp_hosts(struct prefix_set *hosts)
{
	struct prefix remote;

	for (const struct utmpx *entry; (entry = getutxent());) {
		AUTO_FREE char *host =
			format_text("%.*s", (int)sizeof(entry->ut_host), entry->ut_host);

		if (entry->ut_type == USER_PROCESS && read_address(host, &remote))
			*vector_append(hosts) = remote;
	}
	endutxent();
}

// Some hosts have no logind, and some no utmp.
void peers_add_logins(struct peers *peers)
{
	AUTO_FREE struct prefix_set hosts = { 0 };
	AUTO_FREE struct tcp_peer_list connections = { 0 };

	list_logind_hosts(&hosts);
	list_utmp_hosts(&hosts);
	if (hosts.count)
		netlink_list_established(&connections);
	vector_for_each(host, &hosts)
		add_login(peers, host, &connections);
}

void peers_add_operator(struct peers *peers)
{
	struct session session = find_session();

	add_ssh_client(peers, session.ssh);
	free(session.ssh);
	if (session.is_multiplexed)
		peers_add_logins(peers);
}

void peers_find(struct peers *peers)
{
	peers_add_operator(peers);
	add_resolvers(peers);
}

// Any process may ask a resolver, but all of them depend on the one that asks for the rest.
uint32_t peer_cgroup_number(const struct peer *peer, const struct rules *rules)
{
	AUTO_FREE struct tcp_peer_list connections = { 0 };
	const __u64 *field = peer->packet.field;

	if (!rules->cgroups.count)
		return 0;
	if (peer->packet.transport != TRANSPORT_TCP)
		return cgroup_id(RESOLVER_CGROUP) ? rules_cgroup_number(rules, RESOLVER_CGROUP) : 0;
	netlink_list_established(&connections);
	vector_for_each(ends, &connections)
		if (!prefix_compare(&ends->remote, &peer->address) &&
		    ends->remote_port == field[FIELD_SOURCE_PORT] &&
		    ends->local_port == field[FIELD_DESTINATION_PORT])
			return cgroup_number_of_id(rules, ends->cgroup_id);
	return 0;
}
