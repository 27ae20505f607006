#include "datapath/attach/nat.h"

#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <sys/param.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nf_tables_compat.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/xt_tcpudp.h>

#include "datapath/attach/netlink_message.h"

// Of nftables, in network order.
static uint32_t nested_number(const struct nlattr *nest, uint16_t type)
{
	return ntohl(attribute_number(attribute_nested(nest, type)));
}

// A protocol or a port.
static unsigned nested_value(const struct nlattr *nest, uint16_t type)
{
	const struct nlattr *value =
		attribute_nested(attribute_nested(nest, type), NFTA_DATA_VALUE);

	if (!value)
		return 0;
	return mnl_attr_get_payload_len(value) == 1 ? mnl_attr_get_u8(value)
						    : ntohs(mnl_attr_get_u16(value));
}

// What is known so far of the rule that is being read.
struct nat_rule {
	struct nat_survey *survey;
	uint8_t family;
	enum { LOADED_OTHER, LOADED_PROTOCOL, LOADED_PORT } loaded; // for the next to compare
	bool excludes_tcp;
	unsigned first_port, last_port;
};

static void narrow_ports(struct nat_rule *rule, unsigned first, unsigned last)
{
	rule->first_port = MAX(rule->first_port, first);
	rule->last_port = MIN(rule->last_port, last);
}

static void read_comparison(struct nat_rule *rule, const struct nlattr *data)
{
	uint32_t op = nested_number(data, NFTA_CMP_OP);
	unsigned value = nested_value(data, NFTA_CMP_DATA);

	if (rule->loaded == LOADED_PROTOCOL && op == NFT_CMP_EQ)
		rule->excludes_tcp |= value != IPPROTO_TCP;
	if (rule->loaded == LOADED_PORT)
		narrow_ports(rule, op == NFT_CMP_EQ || op == NFT_CMP_GTE ? value : 0,
			     op == NFT_CMP_EQ || op == NFT_CMP_LTE ? value : UINT16_MAX);
}

static void read_iptables_match(struct nat_rule *rule, const struct nlattr *data)
{
	const struct nlattr *info = attribute_nested(data, NFTA_MATCH_INFO);
	const struct xt_tcp *tcp = attribute_is(attribute_nested(data, NFTA_MATCH_NAME), "tcp") &&
						   info &&
						   mnl_attr_get_payload_len(info) >= sizeof(*tcp)
					   ? mnl_attr_get_payload(info)
					   : NULL;

	if (tcp && !(tcp->invflags & XT_TCP_INV_DSTPT))
		narrow_ports(rule, tcp->dpts[0], tcp->dpts[1]);
}

static bool is_payload(const struct nlattr *data, uint32_t base, size_t offset, size_t bytes)
{
	return nested_number(data, NFTA_PAYLOAD_BASE) == base &&
	       nested_number(data, NFTA_PAYLOAD_OFFSET) == offset &&
	       nested_number(data, NFTA_PAYLOAD_LEN) == bytes;
}

// What it does not understand, such as a set, narrows nothing.
static void read_condition(struct nat_rule *rule, const struct nlattr *name,
			   const struct nlattr *data)
{
	if (attribute_is(name, "cmp")) {
		read_comparison(rule, data);
		return;
	}
	if (attribute_is(name, "match"))
		read_iptables_match(rule, data);
	if (attribute_is(name, "range") && rule->loaded == LOADED_PORT &&
	    nested_number(data, NFTA_RANGE_OP) == NFT_RANGE_EQ)
		narrow_ports(rule, nested_value(data, NFTA_RANGE_FROM_DATA),
			     nested_value(data, NFTA_RANGE_TO_DATA));
	rule->loaded = LOADED_OTHER;
	if (attribute_is(name, "meta") && nested_number(data, NFTA_META_KEY) == NFT_META_L4PROTO)
		rule->loaded = LOADED_PROTOCOL;
	if (!attribute_is(name, "payload"))
		return;
	if (rule->family == NFPROTO_IPV4 &&
	    is_payload(data, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct ip, ip_p), 1))
		rule->loaded = LOADED_PROTOCOL;
	if (is_payload(data, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, dest), 2))
		rule->loaded = LOADED_PORT;
}

static void note_families(const struct nat_rule *rule, bool rewrites[FAMILY_COUNT])
{
	rewrites[FAMILY_V4] |= rule->family != NFPROTO_IPV6;
	rewrites[FAMILY_V6] |= rule->family != NFPROTO_IPV4;
}

static void note_ports(const struct nat_rule *rule)
{
	uint8_t *bits = rule->survey->published_tcp_ports;

	if (rule->excludes_tcp || rule->survey->publishes_any_tcp_port)
		return;
	rule->survey->publishes_any_tcp_port = !rule->first_port && rule->last_port == UINT16_MAX;
	for (unsigned port = rule->first_port; port <= rule->last_port; port++)
		bits[port / 8] |= (uint8_t)(1U << port % 8);
}

// iptables' targets are expressions too.
static int on_expression(const struct nlattr *expression, void *context)
{
	struct nat_rule *rule = context;
	const struct nlattr *name = attribute_nested(expression, NFTA_EXPR_NAME);
	const struct nlattr *data = attribute_nested(expression, NFTA_EXPR_DATA);
	const struct nlattr *target =
		attribute_is(name, "target") ? attribute_nested(data, NFTA_TARGET_NAME) : NULL;
	bool is_nat = attribute_is(name, "nat");
	bool is_dnat = is_nat ? nested_number(data, NFTA_NAT_TYPE) == NFT_NAT_DNAT
			      : attribute_is(target, "DNAT");
	bool is_snat = (is_nat && !is_dnat) || attribute_is(name, "masq") ||
		       attribute_is(target, "MASQUERADE") || attribute_is(target, "SNAT");
	bool is_redirect = attribute_is(name, "redir") || attribute_is(target, "REDIRECT");

	read_condition(rule, name, data);
	if (is_dnat)
		note_families(rule, rule->survey->rewrites_destinations);
	if (is_snat)
		note_families(rule, rule->survey->rewrites_sources);
	if (is_dnat || is_redirect)
		note_ports(rule);
	rule->survey->has_rules |=
		is_dnat || is_snat || is_redirect || attribute_is(target, "NETMAP");
	return MNL_CB_OK;
}

static int on_rule(const struct nlmsghdr *message, void *survey)
{
	const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *expressions =
		attribute_find(message, sizeof(*header), NFTA_RULE_EXPRESSIONS);
	struct nat_rule rule = { survey, header->nfgen_family, .last_port = UINT16_MAX };

	if (expressions)
		mnl_attr_parse_nested(expressions, on_expression, &rule);
	return MNL_CB_OK;
}

struct nat_survey nat_survey_take(void)
{
	struct netlink_request request = { 0 };
	struct nlmsghdr *header =
		netlink_start(&request, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETRULE, NLM_F_DUMP);
	struct nat_survey survey = { 0 };

	mnl_nlmsg_put_extra_header(header, sizeof(struct nfgenmsg));
	survey.is_whole = !netlink_exchange(NETLINK_NETFILTER, header, on_rule, &survey);
	return survey;
}

static int on_generation(const struct nlmsghdr *message, void *generation)
{
	*(uint32_t *)generation =
		attribute_number(attribute_find(message, sizeof(struct nfgenmsg), NFTA_GEN_ID));
	return MNL_CB_STOP;
}

// A flow stays rewritten after its rule has gone, so a rule that has been seen is never forgotten.
void nat_watch_update(struct nat_watch *watch)
{
	if (watch->has_rules)
		return;

	struct netlink_request request = { 0 };
	struct nlmsghdr *header =
		netlink_start(&request, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETGEN, 0);
	uint32_t generation = watch->generation;

	mnl_nlmsg_put_extra_header(header, sizeof(struct nfgenmsg));
	netlink_exchange(NETLINK_NETFILTER, header, on_generation, &generation);
	if (generation == watch->generation)
		return;

	struct nat_survey survey = nat_survey_take();

	watch->has_rules = survey.has_rules;
	if (survey.is_whole)
		watch->generation = generation;
}

bool nat_may_publish_tcp(const struct nat_survey *survey, uint16_t first_port, uint16_t last_port)
{
	for (unsigned port = first_port; port <= last_port; port++)
		if (survey->published_tcp_ports[port / 8] >> port % 8 & 1)
			return true;
	return false;
}
