// Whether a failure that anyone could have provoked tells of the service, or only of its sender.
#include <sys/param.h>

#include "supervisor/supervisor.h"

static uint32_t target_of_event(const struct call_event *event)
{
	return target_of(event->flags & EVENT_DATAGRAM ? TRANSPORT_UDP : TRANSPORT_TCP,
			 event->port);
}

static uint64_t hash_of_endpoint(const struct observed *service, const struct call_event *event)
{
	uint64_t hash = hash_mix(service->breaker_salt ^ event->parties.destination_high);

	hash = hash_mix(hash ^ event->parties.destination_low);
	return hash_mix(hash ^ (target_of_event(event) << 1 | event->family));
}

static uint64_t hash_of_source(const struct observed *service, const struct call_event *event)
{
	return hash_mix(hash_mix(service->breaker_salt ^ event->family) ^ event->parties.source);
}

static uint16_t digest_of(uint64_t hash)
{
	return (uint16_t)(hash >> 48) | 1;
}

static bool recalls(const struct answered *answered, uint64_t hash)
{
	return answered->fingerprints[hash % ANSWERED_SLOTS] == digest_of(hash);
}

static void remember(struct answered *answered, uint64_t hash)
{
	answered->fingerprints[hash % ANSWERED_SLOTS] = digest_of(hash);
}

// A connection that hides its calls has at least been accepted.
void blame_note_answer(struct observed *service, const struct call_event *event)
{
	if (!service->breaks || service->rule->direction != DIRECTION_IN ||
	    !(event->flags & (EVENT_TIMED | EVENT_HIDDEN)) || (event->flags & EVENT_REPORTED))
		return;
	service->has_served = true;
	remember(&service->endpoints, hash_of_endpoint(service, event));
	if (!(event->flags & EVENT_DATAGRAM))
		return;
	remember(&service->senders, hash_of_source(service, event));
	service->answered_datagram_ns = MAX(service->answered_datagram_ns, event->started_ns);
}

static bool listens_anywhere(const struct supervisor *supervisor, struct observed *service)
{
	if (service->ports_checked_ns == supervisor->now_ns)
		return service->listens;
	service->ports_checked_ns = supervisor->now_ns;
	service->listens = false;
	vector_for_each(match, &service->rule->matches)
		service->listens |=
			host_ports_have(supervisor->ports, match->first_target, match->last_target,
					PORT_BOUND, supervisor->now_ns);
	return service->listens;
}

// An address and port that has never answered is no part of a service that serves elsewhere.
bool blame_for_refusal(const struct supervisor *supervisor, struct observed *service,
		       const struct call_event *event)
{
	return !service->breaks || service->rule->direction != DIRECTION_IN ||
	       recalls(&service->endpoints, hash_of_endpoint(service, event)) ||
	       (!service->has_served && !listens_anywhere(supervisor, service));
}

// A server ignores junk. It is at fault only if it has answered nobody since, and has either
// stopped reading or answered this sender before.
bool blame_for_silence(const struct supervisor *supervisor, const struct observed *service,
		       const struct call_event *event)
{
	uint32_t target = target_of_event(event);

	if (service->rule->direction != DIRECTION_IN || !(event->flags & EVENT_DATAGRAM))
		return true;
	return service->answered_datagram_ns <= event->started_ns &&
	       (recalls(&service->senders, hash_of_source(service, event)) ||
		host_ports_have(supervisor->ports, target, target, PORT_UNREAD,
				supervisor->now_ns));
}
