#include "suggest/propose.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "suggest/load_tests.h"

enum {
	SHORT_CAPTURE_SECONDS = 30,
	CAPACITY_PERCENT = 75,
	// A source stands out if it peaks at this many times the next, and at no less than this.
	OUTLIER_FACTOR = 5,
	MIN_OUTLIER_PEAK = 20,
	// So that no one source can spend the whole total.
	TOTAL_PER_SOURCE_LIMIT = 2,
	// Twice a gigabit transfer, whether its data or its acknowledgements.
	BULK_PACKETS_FLOOR = 200000,
	FULL_PACKET_BITS = ETHERMTU * 8,
	HEAVY_PAGE_REQUESTS = 200,
	// A port is behind a proxy if one in so many requests is forwarded. Scanners forge a few.
	FORWARDED_ONE_IN = 10,
	MAX_SUSPECTED_PROXIES = 4,
};

// The least that is suggested. A quiet sample says nothing of the office, balancer or resolver that
// comes tomorrow from one address.
struct floors {
	uint64_t per_source;
	uint64_t burst_per_source;
	uint64_t total;
	uint64_t any_burst; // whatever a load test says
};

static const struct floors transport_floors[] = {
	[TRANSPORT_TCP] = { 500, 1500, 3000, 0 },
	[TRANSPORT_UDP] = { 2500, 5000, 20000, 0 },
	[TRANSPORT_ICMP] = { 200, 200, 1000, 0 },
};
static const struct floors bulk_floors = { BULK_PACKETS_FLOOR, BULK_PACKETS_FLOOR, 500000, 0 };
static const struct floors request_floors = { 2000, 10000, 20000, HEAVY_PAGE_REQUESTS };

struct subject {
	const struct found_service *found;
	const struct service_peaks *peaks;
	const struct load_test *load_test; // or null
	double headroom;
	struct floors floors;
	const char *unit;
	const char *name_suffix; // of its limits
	bool is_behind_proxy;	 // and so gets no limit per source
	struct proposed_service *service;
	struct proposal *proposal;
};

// The queries over TCP count there too.
static bool carries_queries(const struct found_service *found)
{
	return found->is_dns && found->transport == TRANSPORT_UDP;
}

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

// The burst is written only where the default, a second's worth, will not do.
static struct proposed_limit limit_of(const struct subject *subject, const char *unit, double rate,
				      uint64_t least_burst, const char *reason)
{
	struct proposed_limit limit = {
		.rate = proposal_text(subject->proposal, "%.15g %s/s", rate, unit), .reason = reason
	};

	least_burst = MAX(least_burst, subject->floors.any_burst);
	if ((double)least_burst > rate)
		limit.burst = rate_round_up((double)least_burst);
	else if (rate < ceil(rate))
		limit.burst = (uint64_t)ceil(rate);
	return limit;
}

static const char *reason_for(const struct subject *subject, uint64_t peak, uint64_t rate)
{
	if (rate > rate_above(peak, subject->headroom, 0))
		return proposal_text(subject->proposal,
				     "peak %" PRIu64 "/s, raised to a safe floor", peak);
	return proposal_text(subject->proposal, "peak %" PRIu64 "/s", peak);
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
	subject->service->outlier_count = count;
	for (size_t i = 0; i < count; i++) {
		prefix_format(&heaviest[i].source, text);
		remark(subject->proposal, &subject->service->notes,
		       "%s stands far above the rest: %" PRIu64 " %s/s against %" PRIu64 ".", text,
		       heaviest[i].peak, subject->unit, heaviest[count].peak);
	}

	double for_the_rest = rate_for_source(subject, heaviest[count].peak);
	double for_all = rate_for_source(subject, heaviest[0].peak);

	if (subject->found->use != PORT_USE_LOGIN && !subject->is_behind_proxy &&
	    for_the_rest < for_all && for_all >= (double)heaviest[0].peak)
		remark(subject->proposal, &subject->service->notes,
		       "The limits let that through. The rest need only %.15g %s/s each: "
		       "lower each-client to that, and list a heavy source that "
		       "is yours under `except` or `proxies`.",
		       for_the_rest, subject->unit);
}

static struct proposed_limit total_from_load_test(const struct subject *subject)
{
	const struct meter *meter = &subject->peaks->meter;
	double capacity = subject->load_test->per_second;
	double rate = total_of_capacity(subject->load_test);
	bool is_enough = rate >= (double)meter->peak;

	if (subject->load_test->unit == UNIT_REQUESTS && !subject->found->is_http &&
	    !carries_queries(subject->found))
		remark(subject->proposal, &subject->service->notes, "%s",
		       subject->found->transport == TRANSPORT_TCP
			       ? "Each request of the load test is taken as one connection. "
				 "Where connections carry several, the total is too high."
			       : "Each request of the load test is taken as one packet.");
	if (!is_enough)
		remark(subject->proposal, &subject->proposal->warnings,
		       "%s: %d%% of its capacity is %.15g %s/s, below the observed peak of "
		       "%" PRIu64 ", so these rules refuse such traffic. Add capacity, or "
		       "raise the total.",
		       subject->found->name, CAPACITY_PERCENT, rate, subject->unit, meter->peak);
	return limit_of(subject, subject->unit, rate, is_enough ? meter->peak_burst : 0,
			proposal_text(subject->proposal,
				      "%d%% of a capacity of %.10g/s; %s %" PRIu64 "/s",
				      CAPACITY_PERCENT, capacity,
				      is_enough ? "peak" : "BELOW the peak of", meter->peak));
}

static void add_limit(const struct subject *subject, const char *name, struct proposed_limit limit)
{
	limit.name = proposal_text(subject->proposal, "%s%s", name, subject->name_suffix);
	*arena_append(&subject->proposal->arena, &subject->service->limits) = limit;
}

static void add_per_source(const struct subject *subject, const char *name,
			   struct proposed_limit limit)
{
	limit.is_per_source = true;
	add_limit(subject, name, limit);
}

static struct proposed_limit limit_for_each_client(const struct subject *subject)
{
	uint64_t peak = subject->peaks->heaviest[0].peak;
	uint64_t uncapped = uncapped_rate_for_source(subject, peak);
	double rate = rate_for_source(subject, peak);
	uint64_t least_burst =
		(uint64_t)capped_for_source(subject, subject->floors.burst_per_source);
	bool is_enough = rate >= (double)peak;

	if (!is_enough)
		remark(subject->proposal, &subject->proposal->warnings,
		       "%s: half of its total is %.15g %s/s, below one source's peak of "
		       "%" PRIu64 ", so these rules refuse such a source. If it is yours, "
		       "list it under `except` or `proxies`.",
		       subject->found->name, rate, subject->unit, peak);
	return limit_of(subject, subject->unit, rate, MAX(least_burst, is_enough ? 2 * peak : 0),
			rate < (double)uncapped
				? proposal_text(subject->proposal,
						"half of the total; %s %" PRIu64 "/s",
						is_enough ? "peak" : "BELOW the peak of", peak)
				: reason_for(subject, peak, uncapped));
}

static struct proposed_limit total_from_peak(const struct subject *subject)
{
	const struct meter *meter = &subject->peaks->meter;
	double each = rate_for_source(subject, subject->peaks->heaviest[0].peak);
	uint64_t rate = rate_above(
		meter->peak, subject->headroom,
		MAX(subject->floors.total, rate_round_up((double)TOTAL_PER_SOURCE_LIMIT * each)));

	return limit_of(subject, subject->unit, (double)rate, meter->peak_burst,
			reason_for(subject, meter->peak, rate));
}

static void add_limits(const struct subject *subject)
{
	struct proposed_limit total =
		subject->load_test ? total_from_load_test(subject) : total_from_peak(subject);

	if (!subject->is_behind_proxy)
		add_per_source(subject, "each-client", limit_for_each_client(subject));
	add_limit(subject, "total", total);
}

static void add_packet_limit(const struct subject *subject)
{
	uint64_t peak = subject->peaks->peak_packets_per_source;
	uint64_t rate = rate_above(peak, subject->headroom, BULK_PACKETS_FLOOR);

	remark(subject->proposal, &subject->service->notes,
	       "each-client-packets counts uploads and the acknowledgements of downloads. "
	       "It leaves each source about %.1f Gbit/s.",
	       (double)rate * (double)FULL_PACKET_BITS / 1e9);
	add_per_source(subject, "each-client-packets",
		       limit_of(subject, unit_name(UNIT_PACKETS), (double)rate, 2 * peak,
				reason_for(subject, peak, rate)));
}

static void add_evidence(const struct subject *subject)
{
	const struct service_peaks *peaks = subject->peaks;
	char heaviest[PREFIX_TEXT_BYTES];

	if (!peaks->meter.total) {
		remark(subject->proposal, &subject->service->notes,
		       "In use, but no new connection arrived.");
		return;
	}
	prefix_format(&peaks->heaviest[0].source, heaviest);
	remark(subject->proposal, &subject->service->notes,
	       "Observed %s: %" PRIu64 ". Most sources in a second: %" PRIu64 ". Heaviest: %s.",
	       subject->unit, peaks->meter.total, peaks->peak_sources, heaviest);
	if (!subject->found->is_answered && subject->found->transport != TRANSPORT_ICMP)
		remark(subject->proposal, &subject->service->notes,
		       "No answer was captured, so check that something listens here.");
	if (peaks->sent_away)
		remark(subject->proposal, &subject->service->notes,
		       "Of those, %" PRIu64
		       " seem to be outbound. They count until --local confirms it.",
		       peaks->sent_away);
	if (peaks->aggregates)
		remark(subject->proposal, &subject->proposal->warnings,
		       "%s: %" PRIu64 " packets were larger than the MTU, as when GRO joins "
		       "datagrams, and count as the fewest that they could hold. Capture "
		       "again after `ethtool -K INTERFACE gro off`.",
		       subject->found->name, peaks->aggregates);
}

// A proxy on this host need not say that it is one.
static bool is_behind_proxy(const struct found_service *found, const struct service_peaks *requests)
{
	if (!found->is_http)
		return false;
	return found->http.forwarded_requests * FORWARDED_ONE_IN >= found->http.requests ||
	       requests->from_host * 2 > requests->meter.total;
}

// No source is put under `proxies`, which would believe whatever it says of its clients.
static void explain_proxy(const struct subject *subject, const char *finding)
{
	remark(subject->proposal, &subject->service->notes,
	       "%s A limit on each source's requests would throttle a proxy, so there is none. "
	       "List yours under `proxies`, and then limit the clients that they name with "
	       "{per: source, rate: %" PRIu64 " requests/s, burst: %" PRIu64 "}.",
	       finding, request_floors.per_source, request_floors.burst_per_source);
}

static void add_request_limits(struct subject subject, const struct service_peaks *requests)
{
	const struct http_counts *counts = &subject.found->http;
	char heaviest[PREFIX_TEXT_BYTES];

	subject.peaks = requests;
	subject.floors = request_floors;
	subject.unit = unit_name(UNIT_REQUESTS);
	subject.name_suffix = "-requests";
	if (subject.load_test && subject.load_test->unit != UNIT_REQUESTS)
		subject.load_test = NULL;
	subject.service->requests.seen = requests->meter.total;
	subject.service->requests.peak = requests->meter.peak;
	subject.service->requests.peak_per_source = requests->heaviest[0].peak;
	remark(subject.proposal, &subject.service->notes,
	       "Observed HTTP requests: %" PRIu64 ". Heaviest: %s.", requests->meter.total,
	       prefix_format(&requests->heaviest[0].source, heaviest));
	if (subject.is_behind_proxy) {
		explain_proxy(&subject, "They come through a proxy.");
	} else if (counts->cut_requests * 2 > counts->requests &&
		   requests->peak_sources <= MAX_SUSPECTED_PROXIES) {
		subject.is_behind_proxy = true;
		explain_proxy(&subject, "They have few sources, and the capture cut off the "
					"headers that would show a proxy.");
	}
	add_limits(&subject);
}

static void add_service(struct proposal *proposal, const struct found_service *found,
			const struct peaks *all_peaks, size_t index,
			const struct load_test *load_test)
{
	const struct service_peaks *peaks = &all_peaks->services[index];
	const struct service_peaks *requests = &all_peaks->requests[index];
	struct subject subject = {
		.found = found,
		.peaks = peaks,
		.load_test = load_test,
		.headroom = proposal->headroom,
		.floors = found->use == PORT_USE_BULK ? bulk_floors
						      : transport_floors[found->transport],
		.unit = unit_name(carries_queries(found) ? UNIT_REQUESTS : unit_of_service(found)),
		.name_suffix = "",
		.is_behind_proxy = is_behind_proxy(found, requests),
		.service = arena_append(&proposal->arena, &proposal->services),
		.proposal = proposal,
	};

	*subject.service = (struct proposed_service){
		.found = *found,
		.unit = subject.unit,
		.seen = peaks->meter.total,
		.peak = peaks->meter.peak,
		.peak_sources = peaks->peak_sources,
		.is_web = peaks->is_web,
		.peak_packets_per_source = peaks->peak_packets_per_source,
	};
	memcpy(subject.service->heaviest, peaks->heaviest, sizeof(peaks->heaviest));
	add_evidence(&subject);
	flag_outliers(&subject);
	if (found->use == PORT_USE_LOGIN)
		remark(subject.proposal, &subject.service->notes,
		       "Only counted: a flood could spend any limit here, and lock you out.");
	else
		add_limits(&subject);
	if (peaks->is_web && !subject.is_behind_proxy)
		add_packet_limit(&subject);
	if (found->is_http)
		add_request_limits(subject, requests);
	else if (found->http.requests)
		remark(proposal, &subject.service->notes,
		       "Some HTTP requests arrived, but the port seems to carry something else "
		       "too, "
		       "so they are not limited.");
}

// Makes the latest service, which limits a name server's queries, cover its port over TCP.
static void add_tcp_twin(struct proposal *proposal, const struct found_service *twin,
			 const struct service_peaks *peaks, const struct load_test *load_test)
{
	struct subject subject = {
		.found = twin,
		.peaks = peaks,
		.load_test = load_test,
		.headroom = proposal->headroom,
		.floors = transport_floors[TRANSPORT_TCP],
		.unit = unit_name(UNIT_CONNECTIONS),
		.name_suffix = "-connections",
		.service = &proposal->services.items[proposal->services.count - 1],
		.proposal = proposal,
	};
	struct found_service *whole = &subject.service->found;

	snprintf(whole->match, sizeof(whole->match), "udp/%u, tcp/%u", twin->ports.first,
		 twin->ports.first);
	if (!twin->is_answered)
		remark(proposal, &subject.service->notes,
		       "A refused query is told to come back over TCP. No answer was captured "
		       "there, so check that the server listens on %s.",
		       twin->match);
	add_limits(&subject);
}

static void add_remarks(struct proposal *proposal, const struct port_findings *findings,
			const struct peaks *peaks)
{
	const struct {
		uint64_t count;
		struct texts *list;
		const char *text;
	} remarks[] = {
		{ findings->ports_not_serving, &proposal->notes,
		  "Ports that were tried but seem closed, and have no rule" },
		{ findings->packets_for_others, &proposal->notes,
		  "Packets for other hosts, in which no services were sought (see --local)" },
		{ findings->services_left_out, &proposal->warnings,
		  "Quieter services that were left out, and have no limit" },
		{ peaks->cut_packets, &proposal->warnings,
		  "Packets captured without their ports or flags (use a snap length of 128 or "
		  "more)" },
		{ peaks->hidden_headers, &proposal->warnings,
		  "Packets that hide their transport header, which weir refuses under any rules" },
	};

	if (peaks->span_ns < SHORT_CAPTURE_SECONDS * NS_PER_SECOND)
		remark(proposal, &proposal->notes,
		       "So short a sample may miss the real peaks. Take one at the busiest hour.");
	for (size_t i = 0; i < ARRAY_LENGTH(remarks); i++)
		if (remarks[i].count)
			remark(proposal, remarks[i].list, "%s: %" PRIu64 ".", remarks[i].text,
			       remarks[i].count);
}

int propose(const struct port_findings *findings, const struct peaks *peaks,
	    const struct margins *margins, struct proposal *proposal, struct error *error)
{
	const struct load_test *load_tests[MAX_SUGGESTED_SERVICES] = { 0 };
	int result = load_tests_assign(margins, findings, peaks, load_tests, error);

	proposal->packets = peaks->packets;
	proposal->seconds = (double)peaks->span_ns / NS_PER_SECOND;
	proposal->headroom = margins->headroom;
	proposal->local_is_guessed = peaks->host->is_guessed;
	vector_for_each(address, &peaks->host->addresses)
		*arena_append(&proposal->arena, &proposal->local) = *address;
	add_remarks(proposal, findings, peaks);
	for (size_t i = 0; i < findings->services.count; i++) {
		const struct found_service *found = &findings->services.items[i];

		if (found->is_dns && !carries_queries(found))
			continue;
		add_service(proposal, found, peaks, i, load_tests[i]);
		if (found->is_dns)
			add_tcp_twin(proposal, &findings->services.items[found->twin],
				     &peaks->services[found->twin], load_tests[found->twin]);
	}
	return result;
}
