#include "suggest/suggest.h"

#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/printable.h"
#include "report/live.h"
#include "suggest/propose.h"
#include "suggest/sample.h"

struct study {
	const struct suggest_options *options;
	VECTOR(struct prefix) addresses;
	struct host host;
	struct sample sample;
	struct port_stats *stats;
	uint64_t dropped_packets;
	uint64_t refused_packets; // by a running weir
	uint64_t watched_ns;
};

static void visit_votes(void *votes, const struct packet_summary *summary)
{
	host_votes_add(votes, summary);
}

static void visit_port_stats(void *stats, const struct packet_summary *summary)
{
	port_stats_add(stats, summary);
}

static void visit_peaks(void *peaks, const struct packet_summary *summary)
{
	peaks_add(peaks, summary);
}

static void add_address(struct study *study, struct prefix address)
{
	*vector_append(&study->addresses) = address;
	study->host.addresses = (struct prefixes){ study->addresses.items, study->addresses.count };
}

// Any of the host's addresses can be reached over any of its interfaces.
static int learn_from_system(struct study *study, struct error *error)
{
	AUTO_CLOSE int any_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };
	struct ifaddrs *all;
	struct prefix address;

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", study->options->source);
	if (ioctl(any_socket, SIOCGIFMTU, &request) || getifaddrs(&all))
		return fail(error, "cannot watch %s: %s", study->options->source, strerror(errno));
	study->sample.mtu_bytes = (unsigned)request.ifr_mtu;
	for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
		if (!one->ifa_addr ||
		    (one->ifa_addr->sa_family != AF_INET && one->ifa_addr->sa_family != AF_INET6))
			continue;
		prefix_of_socket_address(one->ifa_addr, &address);
		add_address(study, address);
	}
	freeifaddrs(all);
	return 0;
}

// On all of its interfaces. 0 if it does not guard this one, or cannot be asked.
static uint64_t refused_by_weir(const char *name)
{
	struct error ignored;
	AUTO_SNAPSHOT *snapshot = live_snapshot(&ignored);

	if (!snapshot)
		return 0;
	vector_for_each(interface, &snapshot->live->interfaces)
		if (strcmp(interface->listed.name, name) == 0)
			return snapshot->counts.of[MEASURE_REFUSED];
	return 0;
}

static int watch(struct study *study, int stop, struct error *error)
{
	const struct suggest_options *options = study->options;
	uint64_t refused_before = refused_by_weir(options->source), began_ns = monotonic_ns();
	struct capture *capture = capture_watch(options->source, options->watch_ns, stop, error);

	if (!capture)
		return -1;
	fprintf(stderr, "Watching %s for %g s; Ctrl-C ends it early.\n", options->source,
		(double)options->watch_ns / NS_PER_SECOND);

	int result = sample_take(&study->sample, capture,
				 (struct sample_visitor){ visit_port_stats, study->stats }, error);

	study->watched_ns = MIN(monotonic_ns() - began_ns, options->watch_ns);
	study->dropped_packets = capture_dropped(capture);
	capture_close(capture);

	uint64_t refused = refused_by_weir(options->source);

	// `weir down` starts the count again.
	study->refused_packets = refused >= refused_before ? refused - refused_before : refused;
	return result;
}

static int sample_interface(struct study *study, struct error *error)
{
	struct signalfd_siginfo taken[2];
	sigset_t stops, before;

	if (learn_from_system(study, error))
		return -1;
	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);

	AUTO_CLOSE int stop = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);

	if (stop < 0)
		return fail(error, "cannot wait for signals: %s", strerror(errno));
	sigprocmask(SIG_BLOCK, &stops, &before);

	int result = watch(study, stop, error);

	// The signal that ended the watch is taken, and a further one ends the process.
	while (read(stop, taken, sizeof(taken)) > 0)
		continue;
	sigprocmask(SIG_SETMASK, &before, NULL);
	return result;
}

static int sample_capture(struct study *study, struct error *error)
{
	struct capture *capture = capture_open(study->options->source, error);
	AUTO_FREE struct host_votes *votes = host_votes_new();
	struct sample_visitor visitor = { visit_port_stats, study->stats };
	struct prefix elected[FAMILY_COUNT];

	if (!capture)
		return -1;
	study->host.is_guessed = !study->addresses.count;
	if (study->host.is_guessed)
		visitor = (struct sample_visitor){ visit_votes, votes };

	int result = sample_take(&study->sample, capture, visitor, error);
	size_t count = host_votes_elect(votes, elected);

	capture_close(capture);
	for (size_t i = 0; i < count; i++)
		add_address(study, elected[i]);
	return result;
}

static void add_source(const struct study *study, struct proposal *proposal)
{
	const char *source = study->options->source;

	// A file's name may be any bytes.
	proposal->source = text_make_printable(arena_copy_text(
		&proposal->arena, strcmp(source, "-") == 0 ? "standard input" : source));
	proposal->interface = study->options->watch_ns ? source : NULL;
	proposal->dropped_packets = study->dropped_packets;
	proposal->refused_packets = study->refused_packets;
	if (study->refused_packets)
		remark(proposal, &proposal->warnings,
		       "weir already protects this interface, and refused %" PRIu64
		       " packets during the sample, so the peaks may be its limits rather than "
		       "the demand. To measure the demand, watch under `weir up --dry-run`.",
		       study->refused_packets);
	if (study->dropped_packets)
		remark(proposal, &proposal->warnings,
		       "%" PRIu64 " packets came too fast to be read and were dropped from "
		       "the sample, so the real peaks are higher. Raise --headroom.",
		       study->dropped_packets);
}

static int judge(struct study *study, struct proposal *proposal, struct error *error)
{
	if (study->host.is_guessed &&
	    sample_revisit(&study->sample,
			   (struct sample_visitor){ visit_port_stats, study->stats }, error))
		return -1;

	AUTO_FREE struct port_findings findings = port_stats_conclude(study->stats);
	CLEANUP(peaks_free) struct peaks *peaks = peaks_new(&study->host, &findings);

	if (sample_revisit(&study->sample, (struct sample_visitor){ visit_peaks, peaks }, error))
		return -1;
	peaks->span_ns = MAX(peaks->span_ns, study->watched_ns);

	int result = propose(&findings, peaks, &study->options->margins, proposal, error);

	// A capture can be read again with the mistake corrected, but a watch would be lost.
	if (result && !study->options->watch_ns)
		proposal_free(proposal);
	else
		add_source(study, proposal);
	return result;
}

int suggest(const struct suggest_options *options, struct proposal *proposal, struct error *error)
{
	struct study study = { .options = options,
			       .sample = { .path = options->source, .mtu_bytes = ETHERMTU } };

	study.stats = port_stats_new(&study.host);
	vector_for_each(prefix, &options->local)
		add_address(&study, *prefix);

	int result = (options->watch_ns ? sample_interface : sample_capture)(&study, error);

	if ((!result || study.sample.packets) && judge(&study, proposal, error))
		result = -1;
	sample_free(&study.sample);
	free(study.stats);
	free(study.addresses.items);
	return result;
}
