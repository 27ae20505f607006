#include "report/warnings.h"

#include <ifaddrs.h>
#include <string.h>

#include "base/json_struct.h"
#include "datapath/attach/devices.h"
#include "datapath/cgroups.h"
#include "datapath/interface_numbers.h"

#define OUTBOUND_PER_NETWORK \
	"Limit %s.%s is outbound, so 'per: network' counts by this host's own network. For the " \
	"networks that it sends to, write 'per: destination, prefix: {v4: 24, v6: 48}'; for its " \
	"senders', 'per: source' with that prefix."

const struct nat_survey *host_nat(struct host_survey *host)
{
	if (!host->has_nat)
		host->nat = nat_survey_take();
	host->has_nat = true;
	return &host->nat;
}

static const struct ifaddrs *host_addresses(struct host_survey *host)
{
	if (!host->addresses)
		getifaddrs(&host->addresses);
	return host->addresses;
}

void host_survey_free(struct host_survey *host)
{
	if (host->addresses)
		freeifaddrs(host->addresses);
}

#define warn(warnings, ...) \
	texts_add_format(&(warnings)->arena, &(warnings)->sentences, __VA_ARGS__)

void warnings_of_rules(const struct rules *rules, struct warnings *warnings)
{
	vector_for_each(service, &rules->services)
		vector_for_each(limit, &service->limits)
			if (service->direction == DIRECTION_OUT && (limit->per & PER_NETWORK))
				warn(warnings, OUTBOUND_PER_NETWORK, service->name, limit->name);
}

static struct texts interfaces_of(const struct rules *rules, const struct service *service)
{
	return service->interfaces.count ? service->interfaces
					 : (struct texts){ .items = rules->interfaces.items,
							   .count = rules->interfaces.count };
}

static bool read_address(const struct sockaddr *from, struct prefix *address)
{
	if (!from || (from->sa_family != AF_INET && from->sa_family != AF_INET6))
		return false;
	prefix_of_socket_address(from, address);
	return true;
}

// The host's own packets have a whole address of its own, wherever that is configured.
static bool has_own_address(struct host_survey *host, const struct texts *interfaces,
			    const struct prefix *prefix)
{
	for (const struct ifaddrs *entry = host_addresses(host); entry; entry = entry->ifa_next) {
		struct prefix address;

		if (!read_address(entry->ifa_addr, &address) || !prefix_contains(prefix, &address))
			continue;
		if (prefix->length == address.length)
			return true;
		vector_for_each(name, interfaces)
			if (strcmp(*name, entry->ifa_name) == 0)
				return true;
	}
	return false;
}

// Finds the interface that the prefix lies behind, if the service sees its packets only on the
// other side of the host's NAT.
static bool is_behind_nat(struct host_survey *host, const struct texts *interfaces,
			  const struct prefix *prefix, bool is_source, char behind[IF_NAMESIZE])
{
	// The usual case, which spares a dump of every nftables rule.
	if (has_own_address(host, interfaces, prefix))
		return false;
	if (!(is_source ? host_nat(host)->rewrites_sources
			: host_nat(host)->rewrites_destinations)[prefix->family] ||
	    !if_indextoname(interface_toward(prefix, &(struct prefix){ 0 }), behind))
		return false;
	vector_for_each(name, interfaces)
		if (strcmp(*name, behind) != 0 && strcmp(*name, "lo") != 0)
			return true;
	return false;
}

static void warn_of_nat(struct host_survey *host, const struct rules *rules,
			const struct service *service, struct warnings *warnings)
{
	bool is_out = service->direction == DIRECTION_OUT;
	struct texts interfaces = interfaces_of(rules, service);
	char behind[IF_NAMESIZE], text[PREFIX_TEXT_BYTES];

	vector_for_each(prefix, is_out ? &service->from : &service->to) {
		if (!is_behind_nat(host, &interfaces, prefix, is_out, behind))
			continue;
		prefix_format(prefix, text);
		if (is_out)
			warn(warnings,
			     "Service %s will not match what this host masquerades, "
			     "which no longer comes from %s when it leaves. Limit it "
			     "where it arrives: 'interface: %s, direction: in'.",
			     service->name, text, behind);
		else
			warn(warnings,
			     "Service %s will not match what this host publishes by "
			     "DNAT, which is not yet addressed to %s when it arrives. "
			     "Match the published port, without 'to'.",
			     service->name, text);
		return;
	}
}

static void warn_of_cgroup(const struct service *service, const char *path,
			   struct warnings *warnings)
{
	if (!cgroups_mount())
		warn(warnings,
		     "Service %s cannot match cgroup %s, since no cgroup2 file "
		     "system is mounted. Mount one at /sys/fs/cgroup.",
		     service->name, path);
	else if (!cgroup_id(path))
		warn(warnings,
		     "Service %s waits for cgroup %s, which does not exist now. If its "
		     "unit runs, `systemctl show -p ControlGroup UNIT` has the path.",
		     service->name, path);
	else if (cgroup_has_own_network(path))
		warn(warnings,
		     "Service %s cannot match cgroup %s, whose processes have a network "
		     "of their own. Limit their packets where they arrive, with "
		     "'interface', 'direction: in' and 'from'.",
		     service->name, path);
}

// Returns null unless weir is on several interfaces, and one is a bridge that a service singles out
// or that may be masqueraded.
static const char *bridge_of_guests(struct host_survey *host, const struct rules *rules)
{
	if (rules->interfaces.count < 2)
		return NULL;
	vector_for_each(name, &rules->interfaces)
		if (device_is_bridge(if_nametoindex(*name)) &&
		    (rules_interface_number(rules, *name) ||
		     host_nat(host)->rewrites_sources[FAMILY_V4]))
			return *name;
	return NULL;
}

static void warn_of_guests(const char *bridge, const struct service *service,
			   struct warnings *warnings)
{
	if (service->direction == DIRECTION_IN && !service->parent && !service->interfaces.count &&
	    !service->from.count && !service->from_files && !service->to.count &&
	    !service->to_files)
		warn(warnings,
		     "Service %s has no 'interface', so it also takes what arrives on "
		     "%s, such as containers' own calls. Name its interfaces.",
		     service->name, bridge);
}

// The longest of the entries that cover all of the network decides, but a deny file yields to any.
// Returns null unless that denies it.
static const struct list_entry *denial_of(const struct rules *rules, const struct prefix *network)
{
	const struct list_entries *lists[] = { &rules->inline_entries, &rules->file_entries };
	const struct list_entry *deciding = NULL, *of_file = NULL;

	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
		vector_for_each(entry, lists[i]) {
			if (entry->listing == LISTING_NONE ||
			    !prefix_contains(&entry->prefix, network))
				continue;
			if (lists[i] == &rules->file_entries && entry->listing == LISTING_DENY)
				of_file = entry;
			else if (!deciding || entry->prefix.length > deciding->prefix.length ||
				 (entry->prefix.length == deciding->prefix.length &&
				  entry->listing != LISTING_DENY))
				deciding = entry;
		}
	if (!deciding)
		return of_file;
	return deciding->listing == LISTING_DENY ? deciding : NULL;
}

// Returns false for a link-local one, which names nobody in particular.
static bool read_network(const struct ifaddrs *entry, struct prefix *network)
{
	struct prefix mask;
	unsigned length = 0;

	if (!read_address(entry->ifa_addr, network) || !read_address(entry->ifa_netmask, &mask))
		return false;
	for (size_t i = 0; i < sizeof(mask.address); i++)
		length += (unsigned)__builtin_popcount(mask.address[i]);
	prefix_shorten(network, length);
	return network->family == FAMILY_V4 ||
	       !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)entry->ifa_addr)->sin6_addr);
}

static void warn_of_denied_guests(struct host_survey *host, const struct rules *rules,
				  const char *bridge, struct warnings *warnings)
{
	char denied[PREFIX_TEXT_BYTES], text[PREFIX_TEXT_BYTES];
	struct prefix network;

	for (const struct ifaddrs *entry = host_addresses(host); entry; entry = entry->ifa_next) {
		const struct list_entry *denial =
			strcmp(entry->ifa_name, bridge) == 0 && read_network(entry, &network)
				? denial_of(rules, &network)
				: NULL;

		if (denial)
			warn(warnings,
			     "%s is denied, which cuts off the containers and other hosts "
			     "on %s. Put %s under 'allow', or deny less.",
			     prefix_format(&denial->prefix, denied), bridge,
			     prefix_format(&network, text));
	}
}

static bool has_packets(const struct snapshot *counted, const struct service *service)
{
	const struct service_report *report =
		counted ? snapshot_service(counted, service->name) : NULL;

	return report && (report->counts.of[MEASURE_PASSED] || report->counts.of[MEASURE_REFUSED]);
}

void warnings_on_this_host(struct host_survey *host, const struct rules *rules,
			   const struct snapshot *counted, struct warnings *warnings)
{
	const char *bridge = bridge_of_guests(host, rules);

	warnings_of_rules(rules, warnings);
	vector_for_each(name, &rules->interfaces)
		if (device_is_bridge(if_nametoindex(*name)))
			warn_of_denied_guests(host, rules, *name, warnings);
	vector_for_each(service, &rules->services) {
		vector_for_each(name, &service->interfaces)
			if (rules->interfaces.count && !rules_attach_to(rules, *name))
				warn(warnings,
				     "Service %s cannot match on %s, which is not among "
				     "this host's 'interfaces'.",
				     service->name, *name);
		vector_for_each(path, &service->cgroups)
			warn_of_cgroup(service, *path, warnings);
		if (bridge)
			warn_of_guests(bridge, service, warnings);
		if (!has_packets(counted, service))
			warn_of_nat(host, rules, service, warnings);
	}
}

void warnings_free(struct warnings *warnings)
{
	arena_free(&warnings->arena);
}

void warnings_print(const struct texts *sentences, FILE *out)
{
	vector_for_each(sentence, sentences)
		fprintf(out, "%s\n", *sentence);
}

json_t *warnings_to_json(const struct texts *sentences)
{
	return sentences->count ? json_from_texts(sentences) : NULL;
}

void warnings_report(const struct rules *rules, json_t *report)
{
	CLEANUP(warnings_free) struct warnings warnings = { 0 };
	CLEANUP(host_survey_free) struct host_survey host = { 0 };

	warnings_on_this_host(&host, rules, NULL, &warnings);
	warnings_print(&warnings.sentences, stderr);
	json_object_set_new(report, "warnings", warnings_to_json(&warnings.sentences));
}

void warnings_without_egress(struct host_survey *host, const char *interface,
			     struct warnings *warnings)
{
	const bool *rewrites = host_nat(host)->rewrites_destinations;

	if (rewrites[FAMILY_V4] || rewrites[FAMILY_V6])
		warn(warnings,
		     "weir could not attach to tc egress on %s, so a port that DNAT "
		     "publishes there gets no known clients or bans. Replace its "
		     "ingress qdisc with clsact, or free priority 1, and run `weir up`.",
		     interface);
}
