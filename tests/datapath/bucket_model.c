#include "bucket_model.h"

#include <string.h>

struct group {
	const struct service *service;
	const struct limit *limits[MAX_PACKET_LIMITS];
	size_t count;
	bool is_enforced;
};

static struct flow key_of(const struct limit *limit, const struct flow *flow)
{
	struct flow key = { 0 };

	if (limit->per & (PER_SOURCE | PER_NETWORK)) {
		key.source = flow->source;
		prefix_shorten(&key.source, limit->prefix_length[flow->source.family]);
	}
	if (limit->per & PER_DESTINATION)
		key.destination = flow->destination;
	if (limit->per & PER_PORT)
		key.destination_port = flow->destination_port;
	if (limit->per & PER_SOURCE_PORT)
		key.source_port = flow->source_port;
	return key;
}

static __int128 size_of(const struct limit *limit)
{
	return (__int128)limit->burst.millionths * limit->rate.period_ns;
}

static __int128 cost_of(const struct limit *limit, const struct model_packet *packet)
{
	return (__int128)(limit->rate.amount.unit == UNIT_BYTES ? packet->bytes : 1) * MILLIONTHS *
	       limit->rate.period_ns;
}

static struct model_bucket *filled_bucket(struct model *model, const struct limit *limit,
					  const struct model_packet *packet)
{
	struct flow key = key_of(limit, &packet->probe.flow);

	vector_for_each(bucket, &model->buckets) {
		if (bucket->limit != limit || memcmp(&bucket->key, &key, sizeof(key)) != 0)
			continue;
		bucket->tokens += (__int128)(packet->time_ns - bucket->filled_ns) *
				  limit->rate.amount.millionths;
		bucket->filled_ns = packet->time_ns;
		if (bucket->tokens > size_of(limit))
			bucket->tokens = size_of(limit);
		return bucket;
	}

	struct model_bucket *bucket = vector_append(&model->buckets);

	*bucket = (struct model_bucket){ limit, key, size_of(limit), packet->time_ns };
	return bucket;
}

static struct model_refusals *refusals_of(struct model *model, const struct limit *limit)
{
	vector_for_each(refusals, &model->refusals)
		if (refusals->limit == limit)
			return refusals;

	struct model_refusals *refusals = vector_append(&model->refusals);

	*refusals = (struct model_refusals){ .limit = limit };
	return refusals;
}

// Only an inbound limit that sources share may, for a second after a refusal, and never when full.
static bool keeps_in_reserve(struct model *model, const struct service *service,
			     const struct limit *limit, const struct model_packet *packet)
{
	const struct model_refusals *refusals = refusals_of(model, limit);
	bool is_shared = !(limit->per & PER_SOURCE) || limit->prefix_length[FAMILY_V4] < 32;

	return packet->probe.direction == DIRECTION_IN && is_shared && refusals->count &&
	       packet->time_ns - refusals->last_ns < NS_PER_SECOND &&
	       filled_bucket(model, limit, packet)->tokens < size_of(limit) &&
	       model->refusals_by(service, limit) > refusals->count;
}

// A source's limit on packets or bytes may, from TCP, while it is refusing a stream of that. It
// keeps at most half of its burst, or room for one packet.
static bool keeps_for_proven(struct model *model, const struct service *service,
			     const struct limit *limit, const struct model_packet *packet)
{
	enum { STREAM = 32, MEMORY_S = 2 };
	const struct model_refusals *refusals = refusals_of(model, limit);
	__int128 left = filled_bucket(model, limit, packet)->tokens - cost_of(limit, packet);

	return packet->probe.direction == DIRECTION_IN &&
	       packet->probe.transport == TRANSPORT_TCP &&
	       (limit->per & (PER_SOURCE | PER_NETWORK)) &&
	       limit->rate.amount.unit != UNIT_CONNECTIONS && refusals->count > STREAM &&
	       packet->time_ns - refusals->last_ns < MEMORY_S * NS_PER_SECOND &&
	       (left < size_of(limit) / 2 || left < cost_of(limit, packet)) &&
	       model->refusals_by(service, limit) > refusals->count;
}

static const struct limit *refuse_by(struct model *model, const struct limit *limit,
				     const struct model_packet *packet)
{
	refusals_of(model, limit)->count++;
	refusals_of(model, limit)->last_ns = packet->time_ns;
	return limit;
}

// Returns the first limit that the packet does not fit, or charges them all.
static const struct limit *charge(struct model *model, const struct group *group,
				  const struct model_packet *packet)
{
	for (size_t i = 0; group->is_enforced && i < group->count; i++)
		if (keeps_for_proven(model, group->service, group->limits[i], packet))
			return refuse_by(model, group->limits[i], packet);
	for (size_t i = 0; i < group->count; i++) {
		const struct limit *limit = group->limits[i];
		__int128 tokens = filled_bucket(model, limit, packet)->tokens;

		if (!limit->rate.amount.millionths ||
		    (tokens < cost_of(limit, packet) && tokens < size_of(limit)) ||
		    keeps_in_reserve(model, group->service, limit, packet))
			return refuse_by(model, limit, packet);
	}
	for (size_t i = 0; i < group->count; i++)
		filled_bucket(model, group->limits[i], packet)->tokens -=
			cost_of(group->limits[i], packet);
	return NULL;
}

static bool applies(const struct limit *limit, const struct model_packet *packet,
		    enum listing listing)
{
	if (listing == LISTING_PROXY && (limit->per & (PER_SOURCE | PER_NETWORK)))
		return false;
	return limit->rate.amount.unit != UNIT_CONNECTIONS || packet->new_connection;
}

static void sort_limits(const struct limits *limits, bool dry_run, enum listing listing,
			const struct model_packet *packet, struct group by_dryness[2])
{
	vector_for_each(limit, limits) {
		struct group *group = &by_dryness[dry_run || limit->dry_run];

		if (applies(limit, packet, listing))
			group->limits[group->count++] = limit;
	}
}

struct model_verdict model_decide(struct model *model, const struct model_packet *packet)
{
	const struct probe *probe = &packet->probe;
	bool inbound = probe->direction == DIRECTION_IN;
	enum listing listing = model_listing(model->rules, inbound ? &probe->flow.source
								   : &probe->flow.destination);
	struct model_verdict verdict = { .service = model_service(model->rules, probe) };
	struct group by_dryness[2] = { { .service = verdict.service, .is_enforced = true },
				       { .service = verdict.service } };

	if (listing == LISTING_ALLOW)
		return verdict;
	if (!inbound)
		listing = LISTING_NONE;
	if (listing == LISTING_DENY)
		return (struct model_verdict){ .denied = true };
	if (verdict.service)
		sort_limits(&verdict.service->limits, verdict.service->dry_run, listing, packet,
			    by_dryness);
	if (inbound)
		sort_limits(&model->rules->limits, false, listing, packet, by_dryness);
	verdict.refusing = charge(model, &by_dryness[false], packet);
	if (!verdict.refusing)
		verdict.would_refuse = charge(model, &by_dryness[true], packet);
	return verdict;
}
