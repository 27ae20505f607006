#include "suggest/peaks.h"

#include <sys/param.h>

#include "weir/state.h"

enum { TALLY_SETS = 1 << 17, TALLIES_PER_SET = 4 };

#define TENTH_NS (NS_PER_SECOND / 10)

_Static_assert(MAX_SUGGESTED_SERVICES <= UINT8_MAX, "service_of_target holds bytes");

// What a few sources have sent in one second.
struct tally_set {
	uint64_t second;
	uint64_t tags[TALLIES_PER_SET];
	uint32_t counts[TALLIES_PER_SET];
};

struct peaks *peaks_new(const struct host *host, const struct port_findings *findings)
{
	struct peaks *peaks = allocate_zeroed(1, sizeof(*peaks));

	peaks->host = host;
	peaks->sources = allocate_zeroed(TALLY_SETS, sizeof(*peaks->sources));
	for (size_t i = 0; i < findings->services.count; i++) {
		const struct found_service *service = &findings->services.items[i];

		for (uint32_t port = service->ports.first; port <= service->ports.last; port++)
			peaks->service_of_target[target_of(service->transport, port)] =
				(uint8_t)(i + 1);
		if (service->second_port)
			peaks->service_of_target[target_of(
				service->transport, service->second_port)] = (uint8_t)(i + 1);
		peaks->services[i].is_web = service->use == PORT_USE_WEB;
		peaks->services[i].is_http = service->is_http;
		if (service->is_dns && service->transport == TRANSPORT_TCP)
			peaks->services[i].udp_twin = (uint8_t)(service->twin + 1);
	}
	return peaks;
}

void peaks_free(struct peaks **peaks)
{
	if (*peaks)
		free((*peaks)->sources);
	free(*peaks);
}

static void meter_add(struct meter *meter, uint64_t elapsed_ns, uint64_t amount)
{
	uint64_t tenth = elapsed_ns / TENTH_NS;

	for (uint64_t lapsed = MIN(tenth - meter->tenth, TENTHS_KEPT); lapsed; lapsed--) {
		uint64_t *count = &meter->counts[(meter->tenth + lapsed) % TENTHS_KEPT];

		meter->kept_sum -= *count;
		*count = 0;
	}
	meter->tenth = tenth;
	meter->counts[tenth % TENTHS_KEPT] += amount;
	meter->kept_sum += amount;
	meter->total += amount;
	meter->peak = MAX(meter->peak, meter->kept_sum - meter->counts[(tenth + 1) % TENTHS_KEPT]);
	meter->peak_burst = MAX(meter->peak_burst, meter->kept_sum);
}

struct tally {
	uint32_t count; // in this second
	bool is_new;
};

// A newcomer takes over the least count of its set (the Space-Saving algorithm), which is at least
// what it had if it was itself displaced earlier in the second.
static struct tally add_to_tally(struct peaks *peaks, uint64_t tag, uint32_t amount)
{
	struct tally_set *set = &peaks->sources[set_of_hash(tag, TALLY_SETS)];
	uint64_t second = peaks->span_ns / NS_PER_SECOND;
	size_t place = 0;
	bool is_new = true;

	if (set->second != second)
		*set = (struct tally_set){ .second = second };
	for (size_t i = 0; i < TALLIES_PER_SET && is_new; i++) {
		is_new = !set->counts[i] || set->tags[i] != tag;
		if (!is_new || set->counts[i] < set->counts[place])
			place = i;
	}
	set->tags[place] = tag;
	set->counts[place] += MIN(amount, UINT32_MAX - set->counts[place]);
	return (struct tally){ set->counts[place], is_new };
}

static void rank_source(struct peak_of_source *heaviest, struct peak_of_source contender)
{
	size_t place = 0;

	if (contender.peak <= heaviest[HEAVIEST_KEPT - 1].peak)
		return;
	while (place < HEAVIEST_KEPT - 1 && heaviest[place].peak &&
	       prefix_compare(&heaviest[place].source, &contender.source) != 0)
		place++;
	if (contender.peak <= heaviest[place].peak)
		return;
	for (; place && heaviest[place - 1].peak < contender.peak; place--)
		heaviest[place] = heaviest[place - 1];
	heaviest[place] = contender;
}

static struct prefix source_of(const struct packet_summary *summary)
{
	struct prefix source = summary->source;

	if (source.family == FAMILY_V6)
		prefix_shorten(&source, V6_SOURCE_BITS);
	return source;
}

enum tally_kind { TALLY_NEW_WORK, TALLY_PACKETS, TALLY_REQUESTS };

static uint64_t tag_of(const struct prefix *source, enum tally_kind kind, size_t index)
{
	return hash_of_address(source, (size_t)kind * MAX_SUGGESTED_SERVICES + index + 1);
}

static void charge_packets(struct peaks *peaks, size_t index, const struct packet_summary *summary)
{
	struct service_peaks *service = &peaks->services[index];
	struct prefix source = source_of(summary);
	struct tally tally =
		add_to_tally(peaks, tag_of(&source, TALLY_PACKETS, index), summary->segments);

	service->peak_packets_per_source = MAX(service->peak_packets_per_source, tally.count);
}

static void charge_service(struct peaks *peaks, enum tally_kind kind, size_t index,
			   const struct packet_summary *summary, uint32_t amount)
{
	struct service_peaks *service =
		&(kind == TALLY_REQUESTS ? peaks->requests : peaks->services)[index];
	uint64_t elapsed_ns = summary->time_ns - peaks->first_ns;
	struct prefix source = source_of(summary);

	meter_add(&service->meter, elapsed_ns, amount);
	if (host_sends_away(peaks->host, summary))
		service->sent_away += amount;
	else if (is_local(&peaks->host->addresses, &summary->source))
		service->from_host += amount;
	if (service->second != elapsed_ns / NS_PER_SECOND) {
		service->second = elapsed_ns / NS_PER_SECOND;
		service->sources_this_second = 0;
	}

	struct tally tally = add_to_tally(peaks, tag_of(&source, kind, index), amount);

	service->sources_this_second += tally.is_new;
	service->peak_sources = MAX(service->peak_sources, service->sources_this_second);
	rank_source(service->heaviest, (struct peak_of_source){ source, tally.count });
}

void peaks_add(struct peaks *peaks, const struct packet_summary *summary)
{
	bool leaves = host_sends_away(peaks->host, summary);
	size_t service =
		peaks->service_of_target[target_of(summary->transport, summary->destination_port)];

	if (!peaks->packets++)
		peaks->first_ns = summary->time_ns;
	peaks->span_ns = summary->time_ns - peaks->first_ns;
	peaks->cut_packets += summary->is_cut;
	peaks->hidden_headers += summary->hides_header;
	// The limits must hold even if the guess is wrong, as for a replay without --local.
	if (!service || (leaves && !peaks->host->is_guessed))
		return;
	if (peaks->services[service - 1].is_web)
		charge_packets(peaks, service - 1, summary);
	if (peaks->services[service - 1].is_http && summary->payload.requests)
		charge_service(peaks, TALLY_REQUESTS, service - 1, summary,
			       summary->payload.requests);
	if (peaks->services[service - 1].udp_twin && summary->payload.queries)
		charge_service(peaks, TALLY_NEW_WORK, peaks->services[service - 1].udp_twin - 1U,
			       summary, summary->payload.queries);
	// `icmp` is a broad match, which leaves essential traffic alone.
	if (summary->builtin != SERVICE_UNMATCHED && summary->transport == TRANSPORT_ICMP)
		return;
	if (summary->transport != TRANSPORT_TCP || packet_summary_opens_connection(summary)) {
		charge_service(peaks, TALLY_NEW_WORK, service - 1, summary, summary->segments);
		peaks->services[service - 1].aggregates += summary->segments > 1;
	}
}
