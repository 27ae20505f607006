#include "suggest/service_limits.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "suggest/load_tests.h"
#include "suggest/proposal.h"

enum {
	CAPACITY_PERCENT = 75,
	// A source stands out if it peaks at this many times the next, and at no less than this.
	OUTLIER_FACTOR = 5,
	MIN_OUTLIER_PEAK = 20,
	// So that no one source can spend the whole total.
	TOTAL_PER_SOURCE_LIMIT = 2,
	// Twice a gigabit transfer, whether its data or its acknowledgements.
	BULK_PACKETS_FLOOR = 200000,
	FULL_PACKET_BITS = ETHERMTU * 8,
};

// The least that is suggested. A quiet sample says nothing of the office, balancer or resolver that
// comes tomorrow from one address.
struct floors {
	uint64_t per_source;
	uint64_t burst_per_source;
	uint64_t total;
};

static const struct floors transport_floors[] = {
	[TRANSPORT_TCP] = { 500, 1500, 3000 },
	[TRANSPORT_UDP] = { 2500, 5000, 20000 },
	[TRANSPORT_ICMP] = { 200, 200, 1000 },
};
static const struct floors bulk_floors = { BULK_PACKETS_FLOOR, BULK_PACKETS_FLOOR, 500000 };

struct subject {
	const struct found_service *found;
	const struct service_peaks *peaks;
	const struct load_test *load_test; // or null
	double headroom;
	struct floors floors;
	const char *unit;
	json_t *service;
	json_t *proposal;
};

static double round_down(double rate)
{
	return rate >= 10 ? floor(rate) : floor(rate * 1000) / 1000;
}

static double total_of_capacity(const struct load_test *test)
{
	return round_down(test->per_second * (double)CAPACITY_PERCENT / 100);
}

static uint64_t uncapped_rate_for_source(const struct subject *subject, uint64_t peak)
{
	return rate_above(peak, subject->headroom, subject->floors.per_source);
}

static double capped_for_source(const struct subject *subject, uint64_t amount)
{
	if (!subject->load_test)
		return (double)amount;
	return MIN((double)amount,
		   total_of_capacity(subject->load_test) / (double)TOTAL_PER_SOURCE_LIMIT);
}

static double rate_for_source(const struct subject *subject, uint64_t peak)
{
	return capped_for_source(subject, uncapped_rate_for_source(subject, peak));
}

// Takes over `reason`. The burst is written only where the default, a second's worth, will not do.
static json_t *limit_of(const char *unit, double rate, uint64_t least_burst, json_t *reason)
{
	json_t *limit = json_pack("{so so}", "rate", json_sprintf("%.15g %s/s", rate, unit),
				  "reason", reason);

	if ((double)least_burst > rate)
		json_add_count(limit, "burst", rate_round_up((double)least_burst));
	else if (rate < ceil(rate))
		json_add_count(limit, "burst", (uint64_t)ceil(rate));
	return limit;
}

static json_t *reason_for(const struct subject *subject, uint64_t peak, uint64_t rate)
{
	if (rate > rate_above(peak, subject->headroom, 0))
		return json_sprintf("peak %" PRIu64 "/s, raised to a safe floor", peak);
	return json_sprintf("peak %" PRIu64 "/s", peak);
}

static void flag_outliers(const struct subject *subject)
{
	const struct peak_of_source *heaviest = subject->peaks->heaviest;
	size_t count = HEAVIEST_KEPT - 1;
	char text[PREFIX_TEXT_BYTES];

	while (count && (!heaviest[count].peak ||
			 heaviest[count - 1].peak <
				 MAX(OUTLIER_FACTOR * heaviest[count].peak, MIN_OUTLIER_PEAK)))
		count--;
	for (size_t i = 0; i < count; i++) {
		prefix_format(&heaviest[i].source, text);
		json_array_append_new(
			json_object_get(subject->service, "outliers"),
			json_pack("{ss sI}", "source", text, "peak", (json_int_t)heaviest[i].peak));
		proposal_remark(subject->service, "notes",
				"%s stands far above the rest: %" PRIu64 " %s/s against %" PRIu64
				".",
				text, heaviest[i].peak, subject->unit, heaviest[count].peak);
	}

	double for_the_rest = rate_for_source(subject, heaviest[count].peak);
	double for_all = rate_for_source(subject, heaviest[0].peak);

	if (subject->found->use != PORT_USE_LOGIN && for_the_rest < for_all &&
	    for_all >= (double)heaviest[0].peak)
		proposal_remark(subject->service, "notes",
				"The limits let that through. The rest need only %.15g %s/s each: "
				"lower each-client to that, and list a heavy source that "
				"is yours under `except` or `proxies`.",
				for_the_rest, subject->unit);
}

static json_t *total_from_load_test(const struct subject *subject)
{
	const struct meter *meter = &subject->peaks->meter;
	double capacity = subject->load_test->per_second;
	double rate = total_of_capacity(subject->load_test);
	bool is_enough = rate >= (double)meter->peak;

	if (subject->load_test->unit == UNIT_NONE)
		proposal_remark(
			subject->service, "notes", "%s",
			subject->found->transport == TRANSPORT_TCP
				? "Each request of the load test is taken as one connection. "
				  "Where connections carry several, the total is too high."
				: "Each request of the load test is taken as one packet.");
	if (!is_enough)
		proposal_remark(
			subject->proposal, "warnings",
			"%s: %d%% of its capacity is %.15g %s/s, below the observed peak of "
			"%" PRIu64 ", so these rules refuse such traffic. Add capacity, or "
			"raise the total.",
			subject->found->name, CAPACITY_PERCENT, rate, subject->unit, meter->peak);
	return limit_of(subject->unit, rate, is_enough ? meter->peak_burst : 0,
			json_sprintf("%d%% of a capacity of %.10g/s; %s %" PRIu64 "/s",
				     CAPACITY_PERCENT, capacity,
				     is_enough ? "peak" : "BELOW the peak of", meter->peak));
}

// Takes over `limit`.
static void add_per_source(const struct subject *subject, const char *name, json_t *limit)
{
	json_object_set_new(limit, "per", json_string("source"));
	json_object_set_new(json_object_get(subject->service, "limits"), name, limit);
}

static json_t *limit_for_each_client(const struct subject *subject)
{
	uint64_t peak = subject->peaks->heaviest[0].peak;
	uint64_t uncapped = uncapped_rate_for_source(subject, peak);
	double rate = rate_for_source(subject, peak);
	uint64_t least_burst =
		(uint64_t)capped_for_source(subject, subject->floors.burst_per_source);
	bool is_enough = rate >= (double)peak;

	if (!is_enough)
		proposal_remark(subject->proposal, "warnings",
				"%s: half of its total is %.15g %s/s, below one source's peak of "
				"%" PRIu64 ", so these rules refuse such a source. If it is yours, "
				"list it under `except` or `proxies`.",
				subject->found->name, rate, subject->unit, peak);
	return limit_of(subject->unit, rate, MAX(least_burst, is_enough ? 2 * peak : 0),
			rate < (double)uncapped
				? json_sprintf("half of the total; %s %" PRIu64 "/s",
					       is_enough ? "peak" : "BELOW the peak of", peak)
				: reason_for(subject, peak, uncapped));
}

static json_t *total_from_peak(const struct subject *subject)
{
	const struct meter *meter = &subject->peaks->meter;
	double each = rate_for_source(subject, subject->peaks->heaviest[0].peak);
	uint64_t rate = rate_above(
		meter->peak, subject->headroom,
		MAX(subject->floors.total, rate_round_up((double)TOTAL_PER_SOURCE_LIMIT * each)));

	return limit_of(subject->unit, (double)rate, meter->peak_burst,
			reason_for(subject, meter->peak, rate));
}

static void add_limits(const struct subject *subject)
{
	json_t *total =
		subject->load_test ? total_from_load_test(subject) : total_from_peak(subject);

	add_per_source(subject, "each-client", limit_for_each_client(subject));
	json_object_set_new(json_object_get(subject->service, "limits"), "total", total);
}

static void add_packet_limit(const struct subject *subject)
{
	uint64_t peak = subject->peaks->peak_packets_per_source;
	uint64_t rate = rate_above(peak, subject->headroom, BULK_PACKETS_FLOOR);

	json_add_count(subject->service, "peak_packets_per_source", peak);
	proposal_remark(subject->service, "notes",
			"each-client-packets counts uploads and the acknowledgements of downloads. "
			"It leaves each source about %.1f Gbit/s.",
			(double)rate * (double)FULL_PACKET_BITS / 1e9);
	add_per_source(subject, "each-client-packets",
		       limit_of(unit_name(UNIT_PACKETS), (double)rate, 2 * peak,
				reason_for(subject, peak, rate)));
}

static void add_evidence(const struct subject *subject)
{
	const struct service_peaks *peaks = subject->peaks;
	char heaviest[PREFIX_TEXT_BYTES];

	if (!peaks->meter.total) {
		proposal_remark(subject->service, "notes",
				"In use, but no new connection arrived.");
		return;
	}
	prefix_format(&peaks->heaviest[0].source, heaviest);
	json_object_set_new(subject->service, "heaviest_source", json_string(heaviest));
	proposal_remark(subject->service, "notes",
			"Observed %s: %" PRIu64 ". Most sources in a second: %" PRIu64
			". Heaviest: %s.",
			subject->unit, peaks->meter.total, peaks->peak_sources, heaviest);
	if (!subject->found->is_answered && subject->found->transport != TRANSPORT_ICMP)
		proposal_remark(subject->service, "notes",
				"No answer was captured, so check that something listens here.");
	if (peaks->sent_away)
		proposal_remark(subject->service, "notes",
				"Of those, %" PRIu64
				" seem to be outbound. They count until --local confirms it.",
				peaks->sent_away);
	if (peaks->aggregates)
		proposal_remark(subject->proposal, "warnings",
				"%s: %" PRIu64
				" packets were larger than the MTU, as when GRO joins "
				"datagrams, and count as the fewest that they could hold. Capture "
				"again after `ethtool -K INTERFACE gro off`.",
				subject->found->name, peaks->aggregates);
}

void proposal_add_service(json_t *proposal, const struct found_service *found,
			  const struct service_peaks *peaks, const struct load_test *load_test,
			  double headroom)
{
	struct subject subject = {
		.found = found,
		.peaks = peaks,
		.load_test = load_test,
		.headroom = headroom,
		.floors = found->use == PORT_USE_BULK ? bulk_floors
						      : transport_floors[found->transport],
		.unit = unit_name(unit_of_service(found)),
		.proposal = proposal,
	};

	subject.service = json_pack("{ss ss sI sI sI sI s[] s[] s{}}", "match", found->match,
				    "unit", subject.unit, "seen", (json_int_t)peaks->meter.total,
				    "peak", (json_int_t)peaks->meter.peak, "peak_per_source",
				    (json_int_t)peaks->heaviest[0].peak, "peak_sources",
				    (json_int_t)peaks->peak_sources, "outliers", "notes", "limits");
	json_object_set_new(json_object_get(proposal, "services"), found->name, subject.service);
	add_evidence(&subject);
	flag_outliers(&subject);
	if (found->use == PORT_USE_LOGIN)
		proposal_remark(
			subject.service, "notes",
			"Only counted: a flood could spend any limit here, and lock you out.");
	else
		add_limits(&subject);
	if (peaks->is_web)
		add_packet_limit(&subject);
}
