#include "report/why/buckets.h"

#include <string.h>

#include "base/text.h"
#include "report/status/text.h"

// The option that would name the limit's bucket, or null if the question does.
static const char *missing_option(const struct why_question *question, const struct limit *limit,
				  const struct inquiry *inquiry)
{
	unsigned local =
		inquiry->direction == DIRECTION_IN ? PER_DESTINATION : PER_SOURCE | PER_NETWORK;

	if ((limit->per & PER_TEXT) && !question->head)
		return limit->counts_queries ? "--name" : "--request";
	if ((limit->per & local) && !question->local.length)
		return "--local";
	if ((limit->per & PER_PORT) && !inquiry->packet.field[FIELD_DESTINATION_PORT])
		return "--port";
	return (limit->per & PER_SOURCE_PORT) && !question->source_port ? "--source-port" : NULL;
}

// A service's limit on requests has a counter in each of its routes.
static uint64_t refused_per_second(const struct search *search, uint32_t counter)
{
	const struct packed *labels = search->evidence->manifest->counters;
	struct counter_label label = counter_label_at(labels, counter);
	double per_second = 0;

	vector_for_each(source, search->evidence->sources) {
		if (!prefix_contains(&source->prefix, &search->question->address))
			continue;

		const char *path = counter_label_at(labels, source->counter).limit;

		if (source->counter == counter ||
		    (label.is_of_requests && path && strcmp(path, label.limit) == 0))
			per_second += source->per_second;
	}
	return (uint64_t)per_second;
}

static const char *contest_note(const struct search *search, const char *path)
{
	const struct contest_report *contest = snapshot_contest(search->evidence->snapshot, path);

	if (!contest || !contest->is_contested)
		return "";
	return contest->dry_run ? "; contested, in a dry run"
				: "; contested, so the lightest go first";
}

static bool counts_transports_apart(const struct limit *limit, const struct inquiry *inquiry)
{
	return limit_counts_transports_apart(limit, inquiry->status.is_excepted);
}

static const char *transport_note(const struct limit *limit, const struct inquiry *inquiry)
{
	if (!counts_transports_apart(limit, inquiry))
		return "";
	return inquiry->packet.transport == TRANSPORT_UDP ? ", over UDP" : ", over TCP";
}

// What the client was refused may have had other keys than this request's, or have come over UDP.
static bool has_other_buckets(const struct limit *limit, const char *option,
			      const struct inquiry *inquiry)
{
	return (!option && (limit->per & PER_TEXT)) || (counts_transports_apart(limit, inquiry) &&
							inquiry->packet.transport != TRANSPORT_UDP);
}

static void add_limit(const struct search *search, const struct service *service,
		      const struct limit *limit, const struct inquiry *inquiry,
		      struct counter_label label)
{
	const struct limit_status *status = &inquiry->status;
	AUTO_FREE char *rule =
		limit_describe(snapshot_limit(search->evidence->snapshot, label.limit));
	const char *option = missing_option(search->question, limit, inquiry);
	uint64_t refused = has_other_buckets(limit, option, inquiry)
				   ? 0
				   : refused_per_second(search, status->refused_counter);
	bool is_spent = !option && !status->fits,
	     is_concurrent = limit->algorithm == ALGORITHM_CONCURRENT;
	struct finding finding = { service, limit->name, .is_of_requests = label.is_of_requests,
				   .is_only_of_udp = counts_transports_apart(limit, inquiry) &&
						     inquiry->packet.transport == TRANSPORT_UDP,
				   .is_of_peer = limit->per & PER_DESTINATION };
	char room[COUNT_TEXT_BYTES], size[COUNT_TEXT_BYTES], rate[COUNT_TEXT_BYTES];
	AUTO_FREE char *lately =
		refused ? format_text("; %s/s refused", count_format(refused, rate))
			: format_text("%s", "");

	if (status->is_exempt) {
		search_add(search, finding, "%s: not for proxies", rule);
		return;
	}
	// A bucket under steady pressure has room for a moment after each refill.
	if (is_spent || refused)
		finding.verdict = label.kind == KIND_REFUSED ? WHY_REFUSES : WHY_WOULD_REFUSE;
	else if (option)
		finding.verdict = WHY_MAY_REFUSE;
	if (is_spent) {
		finding.wait_ns = status->wait_ns ? status->wait_ns : WAIT_WITHOUT_END;
		finding.awaits_close = is_concurrent && status->size;
	}
	if (option)
		search_add(search, finding, "%s: name the bucket with %s%s", rule, option, lately);
	else
		search_add(search, finding, "%s%s%s%s: %s of %s %s left%s%s", rule,
			   transport_note(limit, inquiry),
			   status->is_excepted ? ", with an exception" : "",
			   status->lacks_text ? ", by address since the request lacks that" : "",
			   count_format(status->room, room), count_format(status->size, size),
			   is_concurrent && !label.is_of_requests
				   ? "connections"
				   : unit_name(limit->rate.amount.unit),
			   lately, contest_note(search, label.limit));
}

static int inquire(const struct search *search, const struct service *service, bool is_of_requests,
		   struct inquiry *inquiry, struct error *error)
{
	if (service && is_of_requests && search->question->head)
		return search_ask_about(search, service_or_parent(service), inquiry, error);
	if (is_of_requests)
		inquiry->service = search_index_of_work(search, service);
	return inspect(search->evidence->program, inquiry, error);
}

// For a limit that `inquiry` has been answered for.
static int add_buckets(const struct search *search, const struct service *service,
		       const struct limit *limit, struct inquiry *inquiry,
		       struct counter_label label, struct error *error)
{
	add_limit(search, service, limit, inquiry, label);
	if (!counts_transports_apart(limit, inquiry))
		return 0;
	inquiry->packet.transport = TRANSPORT_REQUEST;
	if (inquire(search, service, true, inquiry, error))
		return -1;
	add_limit(search, service, limit, inquiry, label);
	return 0;
}

int buckets_add(const struct search *search, const struct service *service, bool are_of_requests,
		struct error *error)
{
	const struct limits *limits = service ? &service->limits : &search->rules->limits;
	const struct limit_reports *reports = service ? &search_status_of(search, service)->limits
						      : &search->evidence->snapshot->limits;

	for (uint32_t i = 0; limits->count; i++) {
		struct inquiry inquiry = search_inquiry_for(search, service);

		inquiry.limit = i;
		if (are_of_requests && service && service->protocol == APP_DNS)
			inquiry.packet.transport = TRANSPORT_UDP;
		if (inquire(search, service, are_of_requests, &inquiry, error))
			return -1;
		if (!inquiry.status.refused_counter)
			break;

		struct counter_label label = counter_label_at(search->evidence->manifest->counters,
							      inquiry.status.refused_counter);
		const struct limit_report *report =
			label.limit ? snapshot_limit(search->evidence->snapshot, label.limit)
				    : NULL;

		// A service's group has the top level's limits too, and a route's its service's.
		for (size_t place = 0; place < reports->count; place++)
			if (report == &reports->items[place] &&
			    add_buckets(search, service, &limits->items[place], &inquiry, label,
					error))
				return -1;
	}
	return 0;
}
