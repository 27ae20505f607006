#include "plan/requests.h"

#include <math.h>
#include <string.h>

#include "plan/routes.h"
#include "plan/words.h"
#include "plan/zones.h"

uint16_t plan_answer(struct plan *plan, unsigned status, const struct node *body)
{
	const char *path = body ? body->text : NULL;
	uint32_t number = 0;

	if (!hash_index_get(&plan->answer_numbers, hash_text(status, path), &number)) {
		*vector_append(&plan->answers) = (struct answer_plan){ path, (uint16_t)status };
		number = (uint32_t)plan->answers.count;
		hash_index_set(&plan->answer_numbers, hash_text(status, path), number);
	}
	return (uint16_t)number;
}

// Returns the bits of a filter that let the header's lines be read.
static uint64_t add_header(struct plan *plan, uint32_t number, const char *name,
			   enum header_role role, uint8_t value)
{
	uint32_t first_bytes;

	plan_add_word(plan, WORD_HEADER, number, plan_hash_text(plan, name),
		      (uint32_t)role << ROLE_SHIFT | value);
	if (strlen(name) < sizeof(first_bytes))
		return UINT64_MAX;
	memcpy(&first_bytes, name, sizeof(first_bytes));
	return header_filter_bit(first_bytes);
}

// Of the service's own limits and its routes'.
static bool counts_by(const struct service *service, enum text_kind kind)
{
	for (const struct service *owner = service; owner <= service + service->route_count;
	     owner++)
		vector_for_each(limit, &owner->limits)
			vector_for_each(key, &limit->texts)
				if (key->kind == kind)
					return true;
	return false;
}

static void add_words(struct plan *plan, const struct service *service, uint32_t number,
		      struct protocol_plan *protocol)
{
	uint64_t filter = protocol->answer_filter =
		add_header(plan, number, "content-length", ROLE_CONTENT_LENGTH, 0) |
		add_header(plan, number, "transfer-encoding", ROLE_TRANSFER_ENCODING, 0);

	if ((protocol->dimensions & 1U << DIMENSION_HOST) || counts_by(service, TEXT_HOST))
		filter |= add_header(plan, number, "host", ROLE_HOST, 0);
	if (service->client_header)
		filter |= add_header(plan, number, service->client_header, ROLE_CLIENT, 0);
	vector_for_each(key, &service->named_values) {
		if (key->kind == TEXT_HEADER)
			filter |= add_header(plan, number, key->name, ROLE_VALUE, key->value);
		if (key->kind == TEXT_COOKIE)
			filter |= add_header(plan, number, "cookie", ROLE_COOKIE, 0);
		if (key->kind == TEXT_COOKIE || key->kind == TEXT_QUERY)
			plan_add_word(plan, key->kind == TEXT_COOKIE ? WORD_COOKIE : WORD_QUERY,
				      number, plan_hash_text(plan, key->name), key->value);
		protocol->reads_query |= key->kind == TEXT_QUERY;
	}
	protocol->header_filter = filter;
}

// The route that has the lowest rate, or null if none has any.
static const struct service *strictest_route(const struct service *service)
{
	const struct service *strictest = NULL;
	double least = INFINITY;

	for (const struct service *route = service + 1; route <= service + service->route_count;
	     route++) {
		vector_for_each(limit, &route->limits) {
			if (limit->algorithm == ALGORITHM_CONCURRENT || limit->dry_run ||
			    route->dry_run)
				continue;

			double rate = (double)limit->rate.amount.millionths /
				      (double)limit->rate.period_ns;

			strictest = rate < least ? route : strictest;
			least = fmin(least, rate);
		}
	}
	return strictest;
}

uint16_t plan_protocol(struct layout *layout, const struct service *service)
{
	struct plan *plan = layout->plan;
	AUTO_FREE char *name = format_text(STREAMS_PREFIX "%s", service->name);
	const struct service *strictest = strictest_route(service);
	static const char *const signatures[] = {
		[APP_HTTP] = "read", [APP_HTTPS] = "asked", [APP_DNS] = "dns"
	};
	uint32_t number = (uint32_t)plan->protocols.count + 1;
	struct identity streams = registry_identify(&layout->registry, IDENTITY_SERVICE, name,
						    signatures[service->protocol]);
	struct protocol_plan protocol = {
		.stream_salt = streams.salt,
		.places_id = streams.id,
		.strictest_service = strictest ? plan_row_of(plan, strictest) : 0,
		.protocol = (uint8_t)service->protocol,
		.counts_by_path = counts_by(service, TEXT_PATH),
		.is_dry_run = service->dry_run || layout->rules->dry_run,
	};

	if (service->protocol == APP_DNS) {
		plan_zones(plan, service, number, &protocol.dns);
		protocol.dns.counts_by_text =
			counts_by(service, TEXT_NAME) || counts_by(service, TEXT_TYPE);
	} else {
		plan_routes(plan, service, number, &protocol);
		add_words(plan, service, number, &protocol);
	}
	if (service->protocol == APP_HTTP)
		*vector_append(&plan->http_streams) =
			(struct http_streams){ streams.salt, streams.fresh };
	*vector_append(&plan->protocols) = protocol;
	plan->settings.has_requests = true;
	plan->settings.has_dns |= service->protocol == APP_DNS;
	plan->settings.has_streams |= service_has_streams(service);
	plan->settings.has_answers |= service->protocol != APP_HTTPS;
	return (uint16_t)number;
}
