// The `fleet` section, and a limit's `scope`.
#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "rules/reader.h"
#include "rules/rules.h"

enum {
	DEFAULT_REDIS_PORT = 6379,
	DEFAULT_ASSUMED_HOSTS = 10,
	MAX_HOST_LENGTH = 253,
	MIN_BYTES_PER_SECOND = 1500
};

#define HOST_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

// Cuts HOST, [ADDRESS] or either with :PORT into its parts, in place.
static bool split_authority(char *text, struct redis_address *address)
{
	unsigned long port = DEFAULT_REDIS_PORT;
	struct in6_addr ignored;
	char *rest = text + strspn(text, HOST_NAME_CHARACTERS);

	address->host = text;
	if (text[0] == '[') {
		rest = text + 1;
		address->host = strsep(&rest, "]");
		if (!rest || inet_pton(AF_INET6, address->host, &ignored) != 1)
			return false;
	}
	if (*rest && (*rest != ':' || !text_to_number(rest + 1, UINT16_MAX, &port)))
		return false;
	*rest = '\0';
	address->port = (uint16_t)port;
	return port && address->host[0] && strlen(address->host) <= MAX_HOST_LENGTH;
}

// No message quotes the value, which may hold a password.
static int read_redis(struct reader *reader, struct node *value, void *target)
{
	struct redis_address *address = target;
	const char *url = read_text(reader, value, "\"redis://192.0.2.5:6379\"");

	if (!url)
		return -1;
	if (strchr(url, '@'))
		return fail_at(
			reader->error, &value->place,
			"anyone who can see the rules would see a password here; put it in a "
			"file, and name that with password-file");
	address->uses_tls = strncasecmp(url, "rediss://", strlen("rediss://")) == 0;

	bool has_scheme =
		address->uses_tls || strncasecmp(url, "redis://", strlen("redis://")) == 0;
	char *database =
		has_scheme ? arena_copy_text(&reader->rules->arena, strstr(url, "//") + 2) : NULL;
	char *authority = strsep(&database, "/");

	if (database && database[0] && strcmp(database, "0") != 0)
		return fail_at(reader->error, &value->place,
			       "weir uses only database 0, and takes nothing else after the port; "
			       "write redis://HOST:PORT, and tell fleets apart by name");
	if (!authority || !split_authority(authority, address))
		return fail_at(reader->error, &value->place,
			       "write the server as redis://HOST:PORT, or for TLS "
			       "rediss://HOST:PORT, with an IPv6 address in brackets");
	return 0;
}

static int read_fleet_name(struct reader *reader, struct node *value, void *target)
{
	*(const char **)target = value->text;
	return read_text(reader, value, "edge") ? check_name(reader, value, "fleet") : -1;
}

static int read_user(struct reader *reader, struct node *value, void *target)
{
	*(const char **)target = value->text;
	return read_text(reader, value, "weir") ? 0 : -1;
}

static int read_path(struct reader *reader, struct node *value, void *target)
{
	*(struct node **)target = value;
	return read_text(reader, value, "the name of a file") ? 0 : -1;
}

static int read_hosts(struct reader *reader, struct node *value, void *target)
{
	return read_number(reader, value, 1, MAX_FLEET_HOSTS, target);
}

static const struct key fleet_keys[] = {
	{ "redis", read_redis, offsetof(struct fleet_rule, redis) },
	{ "name", read_fleet_name, offsetof(struct fleet_rule, name) },
	{ "user", read_user, offsetof(struct fleet_rule, user) },
	{ "password-file", read_path, offsetof(struct fleet_rule, password_file) },
	{ "ca-file", read_path, offsetof(struct fleet_rule, ca_file) },
	{ "hosts", read_hosts, offsetof(struct fleet_rule, hosts) },
	{ 0 },
};

int read_fleet(struct reader *reader, struct node *value, void *target)
{
	struct fleet_rule *fleet = target;

	*fleet = (struct fleet_rule){ .node = value };
	if (read_section(reader, value, "fleet", fleet_keys, fleet))
		return -1;
	if (!fleet->name || !fleet->redis.host)
		return fail_at(reader->error, &value->place,
			       "a fleet needs a server and a name, like {redis: "
			       "\"redis://192.0.2.5:6379\", name: edge}");
	if (fleet->ca_file && !fleet->redis.uses_tls)
		return fail_at(reader->error, &fleet->ca_file->place,
			       "redis:// is not encrypted; write rediss://, or remove ca-file");
	if (fleet->user && !fleet->password_file)
		return fail_at(reader->error, &node_get(value, "user")->place,
			       "a user needs a password; add password-file");
	return 0;
}

int rules_read_fleet(struct rules *rules, struct node *section, struct error *error)
{
	return read_fleet(&(struct reader){ .rules = rules, .error = error }, section,
			  &rules->fleet);
}

char *fleet_identity(const struct fleet_rule *fleet)
{
	AUTO_FREE char *server = format_text("%s port %u", fleet->redis.host, fleet->redis.port);

	for (char *c = server; *c; c++)
		*c = (char)tolower((unsigned char)*c);

	return format_text("%s at %s", fleet->name, server);
}

uint32_t fleet_assumed_hosts(const struct fleet_rule *fleet)
{
	return fleet->hosts ? (uint32_t)fleet->hosts : DEFAULT_ASSUMED_HOSTS;
}

int read_scope(struct reader *reader, struct node *value, void *target)
{
	static const struct word words[] = { { "host", SCOPE_HOST },
					     { "fleet", SCOPE_FLEET },
					     { 0 } };

	return read_word(reader, value, words, target);
}

// Returns null if the hosts can share the limit.
static const char *obstacle_to_sharing(const struct limit *limit)
{
	const struct rate *rate = &limit->rate;
	uint64_t least = rate->amount.unit == UNIT_BYTES ? MIN_BYTES_PER_SECOND : 1;

	if (limit->algorithm == ALGORITHM_CONCURRENT)
		return "a fleet shares rates, not open connections; write a rate";
	if (limit->per)
		return "a fleet shares only a budget for the whole service; remove per";
	if (limit->algorithm != ALGORITHM_TOKEN_BUCKET)
		return "a fleet shares only a token bucket; remove algorithm";
	if (rate->amount.millionths && (uint128)rate->amount.millionths * NS_PER_SECOND <
					       (uint128)least * MILLIONTHS * rate->period_ns)
		return "shares follow each second's demand, so a fleet needs at least a packet, a "
		       "connection or 1500 bytes a second; raise the rate";
	return NULL;
}

int settle_scope(struct reader *reader, const struct limit *limit)
{
	const struct node *scope = node_get(limit->node, "scope");

	if (limit->scope != SCOPE_FLEET)
		return 0;
	if (obstacle_to_sharing(limit))
		return fail_at(reader->error, &scope->place, "%s, or remove scope",
			       obstacle_to_sharing(limit));
	if (++reader->fleet_limit_count > MAX_FLEET_LIMITS)
		return fail_at(reader->error, &scope->place,
			       "one budget too many for a fleet; the most is %d", MAX_FLEET_LIMITS);
	if (!reader->first_fleet_scope)
		reader->first_fleet_scope = scope;
	return 0;
}
