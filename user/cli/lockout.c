#include "cli/lockout.h"

#include <string.h>
#include <systemd/sd-login.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "datapath/netlink.h"

enum {
	MAX_FILE_BYTES = 4 << 20,
	MAX_ANCESTORS = 32,
	SSH_PORT = 22,
	DNS_PORT = 53,
	MAX_SSH_WORDS = 4
};

const struct option_spec lockout_options[] = {
	{ "force", 0, NULL, "even if it cuts off your SSH client or the DNS resolver", false },
	{ 0 },
};

// The second holds the real servers when the first names systemd's local stub.
static const char *const resolver_files[] = { "/etc/resolv.conf",
					      "/run/systemd/resolve/resolv.conf" };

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

static int check_peer(const struct plan *plan, bool guards_loopback, const struct packet *packet,
		      const char *role, const char *address, struct error *error)
{
	struct packet answer = *packet;

	packet_reverse(&answer);
	answer.field[FIELD_SPARED] = 0;
	answer.traits = TRAIT_NO_NEW_CONNECTION;
	if ((is_from_loopback(packet) && !guards_loopback) ||
	    (!plan_shuts_out(plan, packet, DIRECTION_IN) &&
	     !plan_shuts_out(plan, &answer, DIRECTION_OUT)))
		return 0;
	return fail_invalid(
		error, "these rules would cut off %s, %s; add it to allow, or " LOCKOUT_OVERRULING,
		role, address);
}

// The session is "CLIENT PORT SERVER PORT", or in SSH_CLIENT "CLIENT PORT PORT".
static int check_ssh_client(const struct plan *plan, bool guards_loopback, struct error *error)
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
		return 0;
	packet.field[FIELD_SOURCE_PORT] = (uint16_t)strtoul(words[1], NULL, 10);
	packet.field[FIELD_DESTINATION_PORT] = (uint16_t)strtoul(words[count - 1], NULL, 10);
	return check_peer(plan, guards_loopback, &packet, "your SSH client", words[0], error);
}

// logind knows a session's address but not its port. That is the usual one if the host has a
// connection to it, and otherwise could be any of the host's.
static int check_login(const struct plan *plan, bool guards_loopback, char *host,
		       const struct tcp_peer_list *connections, struct error *error)
{
	struct prefix remote;
	bool has_any = false, keeps_any = false;

	host[strcspn(host, "%")] = '\0';
	if (prefix_parse(host, &remote, &(struct error){ 0 }))
		return 0;
	vector_for_each(connection, connections) {
		struct packet packet = { .field[FIELD_SOURCE_PORT] = connection->remote_port,
					 .field[FIELD_DESTINATION_PORT] = connection->local_port,
					 .transport = TRANSPORT_TCP };

		if (prefix_compare(&connection->remote, &remote))
			continue;
		prefix_to_fields(&connection->local, &packet, FIELD_DESTINATION_HIGH);
		prefix_to_fields(&remote, &packet, FIELD_SOURCE_HIGH);

		int result = check_peer(plan, guards_loopback, &packet,
					"a client that is logged in", host, error);

		if (connection->local_port == SSH_PORT)
			return result;
		has_any = true;
		keeps_any |= !result;
	}
	return has_any && !keeps_any ? -1 : 0;
}

static int check_logins(const struct plan *plan, bool guards_loopback, struct error *error)
{
	AUTO_FREE struct tcp_peer_list connections = { 0 };
	AUTO_FREE char **sessions = NULL;
	int count = sd_get_sessions(&sessions), result = 0;

	if (count > 0)
		netlink_list_established(&connections);
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *session = sessions[i];
		AUTO_FREE char *host = NULL;

		if (!result && sd_session_get_remote_host(session, &host) >= 0)
			result = check_login(plan, guards_loopback, host, &connections, error);
	}
	return result;
}

static int check_resolvers(const struct plan *plan, bool guards_loopback, const char *path,
			   struct error *error)
{
	size_t bytes;
	AUTO_FREE char *text = read_if_there(path, &bytes);

	for (char *lines = text; lines;) {
		char *rest;
		const char *keyword = strtok_r(strsep(&lines, "\n"), " \t\r", &rest);
		char *address = keyword ? strtok_r(NULL, " \t\r#;", &rest) : NULL;
		struct packet reply = {
			.field[FIELD_SOURCE_PORT] = DNS_PORT,
			.field[FIELD_DESTINATION_PORT] = plan->settings.first_ephemeral_port,
			.field[FIELD_SPARED] = 1,
			.transport = TRANSPORT_UDP,
			.traits = TRAIT_SPARED | TRAIT_NO_NEW_CONNECTION,
		};

		if (address && strcmp(keyword, "nameserver") == 0 &&
		    set_address(&reply, FIELD_SOURCE_HIGH, address) &&
		    check_peer(plan, guards_loopback, &reply, "this host's DNS resolver", address,
			       error))
			return -1;
	}
	return 0;
}

int check_lockout(const struct plan *plan, bool guards_loopback, struct error *error)
{
	if (check_ssh_client(plan, guards_loopback, error))
		return -1;
	for (size_t i = 0; i < ARRAY_LENGTH(resolver_files); i++)
		if (check_resolvers(plan, guards_loopback, resolver_files[i], error))
			return -1;
	return 0;
}

int check_lockout_of_anyone(const struct plan *plan, bool guards_loopback, struct error *error)
{
	if (check_lockout(plan, guards_loopback, error))
		return -1;
	return check_logins(plan, guards_loopback, error);
}
