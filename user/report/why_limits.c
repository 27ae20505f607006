// The findings about limits, from the programs' own reading of their buckets.
#include <string.h>

#include "datapath/maps/inspect.h"
#include "report/notices.h"
#include "report/why.h"

enum { ASSUMED_PACKET_BYTES = 1500 };

static uint16_t only_port_of(const struct service *service)
{
	uint32_t port = service ? service->matches.items[0].first_target % PORT_COUNT : 0;

	for (size_t i = 0; service && i < service->matches.count; i++) {
		const struct match *match = &service->matches.items[i];

		if (match->broad || match->first_target != match->last_target ||
		    match->first_target % PORT_COUNT != port)
			return 0;
	}
	return (uint16_t)port;
}

// About a packet that opens a connection, since every limit binds that.
static struct inquiry inquiry_for(const struct inquest *inquest, const struct service *service)
{
	const struct question *question = inquest->question;
	struct inquiry inquiry = {
		.packet = { .bytes = ASSUMED_PACKET_BYTES, .segments = 1 },
		.service = service ? BUILTIN_SERVICE_COUNT +
					     (uint32_t)(service - inquest->rules->services.items)
				   : SERVICE_UNMATCHED,
		.direction = service ? service->direction : DIRECTION_IN,
	};

	inquiry.of_layout_3.segments = inquiry.packet.segments;
	prefix_to_fields(&question->local, &inquiry.packet, FIELD_DESTINATION_HIGH);
	prefix_to_fields(&question->address, &inquiry.packet, FIELD_SOURCE_HIGH);
	if (inquiry.direction == DIRECTION_OUT)
		packet_swap_addresses(&inquiry.packet);
	inquiry.packet.field[FIELD_DESTINATION_PORT] =
		question->port ? question->port : only_port_of(service);
	inquiry.packet.field[FIELD_SOURCE_PORT] = question->source_port;
	return inquiry;
}

// The option that would name the limit's bucket, or null if the question does.
static const char *missing_option(const struct question *question, const struct limit *limit,
				  const struct inquiry *inquiry)
{
	unsigned local =
		inquiry->direction == DIRECTION_IN ? PER_DESTINATION : PER_SOURCE | PER_NETWORK;

	if ((limit->per & local) && !question->local.length)
		return "--local";
	if ((limit->per & PER_PORT) && !inquiry->packet.field[FIELD_DESTINATION_PORT])
		return "--port";
	return (limit->per & PER_SOURCE_PORT) && !question->source_port ? "--source-port" : NULL;
}

static uint64_t refused_per_second(const struct inquest *inquest, uint32_t counter)
{
	vector_for_each(source, &inquest->sources)
		if (source->counter == counter)
			return (uint64_t)source->per_second;
	return 0;
}

static const char *contest_note(const struct inquest *inquest, const char *path)
{
	const json_t *contest =
		json_object_get(json_object_get(inquest->snapshot, "contests"), path);

	if (!json_flag_at(contest, "contested"))
		return "";
	return json_flag_at(contest, "dry_run") ? "; contested, in a dry run"
						: "; contested, so the lightest go first";
}

static void add_limit(struct inquest *inquest, const struct service *service,
		      const struct limit *limit, const struct inquiry *inquiry)
{
	const struct limit_status *status = &inquiry->status;
	struct counter_label label = counter_label_at(inquest->labels, status->refused_counter);
	const json_t *owner =
		service ? json_object_get(json_object_get(inquest->snapshot, "services"),
					  service->name)
			: inquest->snapshot;
	AUTO_FREE char *rule =
		limit_describe(json_object_get(json_object_get(owner, "limits"), limit->name));
	const char *option = missing_option(inquest->question, limit, inquiry);
	uint64_t refused = refused_per_second(inquest, status->refused_counter);
	struct finding finding = { .service = service ? service->name : NULL,
				   .rule = limit->name,
				   .singles_it_out = limit->per & PER_DESTINATION };
	char room[COUNT_TEXT_BYTES], size[COUNT_TEXT_BYTES], rate[COUNT_TEXT_BYTES];
	AUTO_FREE char *lately =
		refused ? format_text("; %s/s refused", count_format(refused, rate))
			: format_text("%s", "");

	// A bucket under steady pressure has room for a moment after each refill.
	if (refused || (!option && !status->is_exempt && !status->fits))
		finding.ruling = refusal_ruling(label.kind != KIND_REFUSED);
	else if (option)
		finding.ruling = RULING_UNSURE;
	if (!option && !status->fits) {
		finding.wait_ns = status->wait_ns ? status->wait_ns : WAIT_WITHOUT_END;
		finding.awaits_close = limit->algorithm == ALGORITHM_CONCURRENT && status->size;
	}
	if (status->is_exempt)
		inquest_add(
			inquest,
			(struct finding){ finding.service, finding.rule, .ruling = RULING_PASSES },
			"%s: not for proxies", rule);
	else if (option)
		inquest_add(inquest, finding, "%s: name the bucket with %s%s", rule, option,
			    lately);
	else
		inquest_add(inquest, finding, "%s%s: %s of %s %s left%s%s", rule,
			    status->is_excepted ? ", with an exception" : "",
			    count_format(status->room, room), count_format(status->size, size),
			    limit->algorithm == ALGORITHM_CONCURRENT
				    ? "connections"
				    : unit_name(limit->rate.amount.unit),
			    lately, contest_note(inquest, label.limit));
}

int inquest_add_limits(struct inquest *inquest, const struct service *service, struct error *error)
{
	const struct limits *limits = service ? &service->limits : &inquest->rules->limits;

	for (uint32_t i = 0; limits->count; i++) {
		struct inquiry inquiry = inquiry_for(inquest, service);

		inquiry.limit = i;
		if (inspect(inquest->program, &inquiry, error))
			return -1;
		if (!inquiry.status.refused_counter)
			break;

		struct counter_label label =
			counter_label_at(inquest->labels, inquiry.status.refused_counter);

		// A service's group has the top level's limits too.
		if (!label.limit || !service != !strchr(label.limit, '.'))
			continue;
		vector_for_each(limit, limits)
			if (strcmp(limit->name, label.reason) == 0)
				add_limit(inquest, service, limit, &inquiry);
	}
	return 0;
}
