#include "suggest/http_evidence.h"

void http_evidence_add_from_client(struct http_evidence *port, struct http_flow *flow,
				   bool was_opened, struct payload payload)
{
	bool is_proxy_header =
		was_opened && !flow->first_kind && payload.kind == PAYLOAD_PROXY_HEADER;

	flow->is_proxied |= is_proxy_header;
	port->counts.requests += payload.requests;
	if (payload.names_client || flow->is_proxied)
		port->counts.forwarded_requests += payload.requests;
	port->counts.cut_requests += payload.is_head_cut;
	if (flow->first_kind || !payload.kind || (is_proxy_header && !payload.requests))
		return;
	flow->first_kind = is_proxy_header || payload.kind == PAYLOAD_REQUEST ? PAYLOAD_REQUEST
									      : PAYLOAD_OTHER;
	port->has_doubts |= was_opened && flow->first_kind == PAYLOAD_OTHER;
}

void http_evidence_add_from_server(struct http_evidence *port, struct http_flow *flow,
				   bool was_opened, struct payload payload)
{
	bool is_answer = payload.kind >= PAYLOAD_ANSWER;

	port->has_upgrades |= payload.kind == PAYLOAD_UPGRADE;
	port->has_doubts |= payload.kind == PAYLOAD_BAD_REQUEST;
	port->has_answers |= is_answer && payload.kind != PAYLOAD_BAD_REQUEST;
	if (flow->is_judged || !payload.kind || (!flow->first_kind && !was_opened))
		return;
	flow->is_judged = true;
	if (flow->first_kind == PAYLOAD_REQUEST)
		port->has_doubts |= !is_answer;
	else if (was_opened)
		port->has_foreign_flows |= !is_answer;
	else
		port->has_untold_flows |= !is_answer;
}

// Where connections are seen to become WebSockets, the older ones may have done so too.
bool http_evidence_is_conclusive(const struct http_evidence *port)
{
	return port->counts.requests && !port->has_foreign_flows &&
	       (!port->has_untold_flows || port->has_upgrades) &&
	       (port->has_answers || !port->has_doubts);
}
