// Decides on a request whose head has been read. It is held to the rules as a packet is, by
// police(): a packet that comes from its real client, and belongs to its route.
#pragma once

#include "conntrack/handshakes.h"
#include "police.h"
#include "requests/dns_names.h"
#include "requests/http.h"
#include "requests/routes.h"
#include "sources.h"

#define DEFAULT_RETRY_AFTER_S 30

// For a workspace whose packet is the connection's. Returns the listing of a client that a proxy
// names.
VERIFIED_ONCE enum listing request_make_packet(struct workspace *work, const struct reader *reader,
					       __u32 reader_number)
{
	if (!work || !reader)
		return LISTING_NONE;

	struct packet *packet = &work->packet;
	const struct client_address *client =
		reader->request.client.is_named ? &reader->request.client : &reader->proxied;

	packet->transport = TRANSPORT_REQUEST;
	packet->traits &= TRAIT_ALLOWED | TRAIT_FROM_PROXY | TRAIT_MAY_BE_LISTED;
	packet->traits |= TRAIT_ALWAYS | TRAIT_NO_NEW_CONNECTION;
	packet->segments = 1;
	packet->bytes = reader->message.next - reader->message.start;
	packet->reader = reader_number;
	packet->prepaid_bytes = 0;
	packet->granted_probe = 0;
	if (!client->is_named)
		return LISTING_NONE;
	packet_take_client(packet, client);
	return classify_listing(packet, DIRECTION_IN);
}

static __always_inline void request_obey_parent(struct workspace *work,
						const struct service_plan *service)
{
	if (service->parent_id && switch_at(service->parent_id) == SWITCH_OFF &&
	    !(work->packet.traits & TRAIT_ALLOWED))
		verdict_refuse(&work->verdict, service->switch_counter, 0);
}

VERIFIED_ONCE __u32 request_route_query(struct reader *reader, const struct protocol_plan *plan)
{
	return reader && plan ? dns_find_route(reader, plan) : SERVICE_UNLIMITED;
}

// Finds the request's route, and applies what police() knows nothing of.
VERIFIED_ONCE int request_prepare(struct workspace *work, struct reader *reader,
				  __u32 reader_number)
{
	const struct protocol_plan *plan = reader ? protocol_at(reader->protocol) : NULL;

	if (!work || !plan)
		return 0;

	bool is_dns = settings.has_dns && plan->protocol == APP_DNS;

	if (plan->counts_by_path)
		request_hash_path(&reader->request);
	work->verdict = (struct verdict){ .service = is_dns ? request_route_query(reader, plan)
							    : routes_find(reader, plan) };

	enum listing listing = request_make_packet(work, reader, reader_number);
	const struct service_plan *service = service_at(work->verdict.service);

	if (!service || (work->packet.traits & TRAIT_ALLOWED))
		return 0;
	if (listing == LISTING_DENY)
		verdict_refuse(&work->verdict, service->deny_counter, 0);
	request_obey_parent(work, service);
	if (is_dns && (service->enforced.has_budget || service->dry.has_budget))
		dns_begin_ranking(work, reader);
	return 0;
}

VERIFIED_ONCE int request_police(struct __sk_buff *skb, struct workspace *work)
{
	const struct service_plan *service = work ? service_at(work->verdict.service) : NULL;
	struct frame frame = { .context = skb, .hook = HOOK_TC, .is_of_request = true };

	if (service && !work->verdict.refused_counter)
		police(&frame, work, service->direction, service);
	return 0;
}

static __always_inline void request_count(const struct workspace *work,
					  const struct service_plan *service)
{
	const struct verdict *verdict = &work->verdict;

	if (verdict_drop_reason(verdict))
		count_verdict(verdict_drop_reason(verdict), &work->packet, &work->clock, true,
			      service->direction);
	if (!verdict->refused_counter)
		count_verdict(service->passed_counter, &work->packet, &work->clock, false,
			      service->direction);
}

// Counts the verdict, and completes a refusal's.
VERIFIED_ONCE int request_record(struct workspace *work)
{
	const struct service_plan *service = work ? service_at(work->verdict.service) : NULL;

	if (!service)
		return 0;

	struct verdict *verdict = &work->verdict;
	const struct refusal *refusal = row_at(&refusals, verdict->refused_counter);

	request_count(work, service);
	if (verdict->refused_counter && refusal && !verdict->retry_after_s)
		verdict->retry_after_s =
			refusal->retry_after_s ? refusal->retry_after_s : DEFAULT_RETRY_AFTER_S;
	return 0;
}

// For what the parser could not read. It counts under the service, as of the connection's sender.
VERIFIED_ONCE int request_refuse_unread(struct workspace *work, struct reader *reader,
					__u32 reader_number)
{
	const struct protocol_plan *plan = reader ? protocol_at(reader->protocol) : NULL;

	if (!work || !plan)
		return 0;
	reader->request.client.is_named = false;
	request_make_packet(work, reader, reader_number);
	work->verdict = (struct verdict){ .service = plan->default_service };
	verdict_refuse(&work->verdict,
		       reader->reading == READ_OVERSIZED ? plan->oversized_counter
							 : plan->malformed_counter,
		       0);
	return request_record(work);
}
