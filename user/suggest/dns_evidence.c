#include "suggest/dns_evidence.h"

void dns_evidence_add_from_client(struct dns_evidence *port, struct payload payload)
{
	port->queries += payload.is_dns_query;
	port->others_from_clients += payload.kind && !payload.is_dns_query;
}

void dns_evidence_add_from_server(struct dns_evidence *port, struct payload payload)
{
	port->has_answers |= payload.is_dns_answer;
	port->has_others_from_server |= payload.kind && !payload.is_dns_answer;
}

// Scanners send queries to any port, and junk to a name server's. One answer outweighs the server's
// other payloads, since most segments of a transfer start within a message.
enum dns_finding dns_evidence_finding(const struct dns_evidence *port, bool is_answered)
{
	if (port->has_answers)
		return DNS_SERVED;
	if (is_answered)
		return port->has_others_from_server ? DNS_NOT_SERVED : DNS_UNTOLD;
	if (port->queries > port->others_from_clients)
		return DNS_SERVED;
	return port->others_from_clients ? DNS_NOT_SERVED : DNS_UNTOLD;
}
