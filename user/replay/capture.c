#include "replay/capture.h"

#include <byteswap.h>
#include <errno.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/schedule.h"
#include "replay/copies.h"
#include "replay/guests.h"

#define MICROSECOND_PCAP_MAGIC 0xa1b2c3d4U

enum {
	LIVE_SNAP_BYTES = 2048, // for the headers of most requests
	LIVE_BUFFER_BYTES = 32 << 20,
	LIVE_POLL_MS = 50,
	// The kernel hands over a batch of packets after one or two of those.
	LAST_BATCH_MS = 4 * LIVE_POLL_MS,
	PACKETS_PER_STOP_CHECK = 1024,
	READ_AHEAD_BYTES = 4 << 20,
};

struct watch {
	int stop_fd;
	uint64_t deadline_ns;
	uint64_t stopped_ns; // on the packets' clock; 0 until then
};

// What has been read of a capture of all interfaces, and not yet handed on.
struct read_ahead {
	struct schedule packets; // of struct held_packet
	size_t bytes;
	struct held_packet *taken;
	int result; // of the last read
	struct error error;
};

struct capture {
	const char *path; // or the interface
	bool is_live;
	struct watch watch;
	pcap_t *pcap;
	const struct link_type *link;
	struct stat file;
	uint64_t packets;
	struct copies copies;
	struct guests guests;
	uint64_t guest_records;
	struct read_ahead ahead;
	struct pcap_pkthdr *last_header;
	const u_char *last_data;
	const char *saved_path;
	pcap_dumper_t *saved;
	bool saves_microseconds;
	struct schedule delayed; // of struct held_packet
	uint64_t last_time_ns;
};

struct held_packet {
	struct pcap_pkthdr header;
	uint64_t time_ns;
	u_char data[];
};

static int find_link(struct capture *capture, struct error *error)
{
	capture->link = link_type_find(pcap_datalink(capture->pcap));
	if (!capture->link)
		return fail(error,
			    "%s holds %s frames; weir reads Ethernet, Linux cooked, raw IP and "
			    "loopback, so capture with `tcpdump -i any`",
			    capture->path,
			    pcap_datalink_val_to_description_or_dlt(pcap_datalink(capture->pcap)));
	return 0;
}

// libpcap tells its problems apart only by their words. Returns "" if there is no cure.
static const char *cure_for(const char *problem)
{
	static const struct {
		const char *words, *cure;
	} cures[] = {
		{ "snapshot length",
		  "; make it one pcap file, with `editcap -F pcap FILE new.pcap`" },
		{ "different byte orders",
		  "; make it one pcap file, with `editcap -F pcap FILE new.pcap`" },
		{ "different from the type of the first",
		  "; weir reads one link type at a time, so capture on one interface, or with "
		  "`tcpdump -i any`" },
		{ "file header bytes, only got 0",
		  "; it is empty, so stop the capture first, or make it with -U" },
		{ "unknown file format",
		  "; if it is compressed, pipe it through zcat, and give - as the file; if it is "
		  "tcpdump's text, capture again with -w FILE; `editcap -F pcap FILE new.pcap` "
		  "converts other formats" },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cures); i++)
		if (strstr(problem, cures[i].words))
			return cures[i].cure;
	return "";
}

static int open_pcap(struct capture *capture, struct error *error)
{
	char problem[PCAP_ERRBUF_SIZE];
	FILE *file = strcmp(capture->path, "-") == 0 ? stdin : fopen(capture->path, "rbe");

	if (!file)
		return fail(error, "cannot read %s: %s", capture->path, strerror(errno));
	fstat(fileno(file), &capture->file);
	capture->pcap =
		pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, problem);
	if (!capture->pcap) {
		fclose(file);
		return fail(error, "cannot read %s as pcap or pcapng: %s%s", capture->path, problem,
			    cure_for(problem));
	}
	// NOLINTNEXTLINE(clang-analyzer-unix.Stream): pcap_close() closes the file
	return find_link(capture, error);
}

struct capture *capture_open(const char *path, struct error *error)
{
	struct capture *capture = allocate_zeroed(1, sizeof(*capture));

	capture->path = path;
	capture->ahead.result = 1;
	if (open_pcap(capture, error) == 0)
		return capture;
	capture_close(capture);
	return NULL;
}

static int activate(struct capture *capture, struct error *error)
{
	char problem[PCAP_ERRBUF_SIZE];
	pcap_t *pcap = capture->pcap = pcap_create(capture->path, problem);

	if (!pcap)
		return fail(error, "cannot watch %s: %s", capture->path, problem);
	pcap_set_snaplen(pcap, LIVE_SNAP_BYTES);
	pcap_set_promisc(pcap, false);
	pcap_set_buffer_size(pcap, LIVE_BUFFER_BYTES);
	// In immediate mode, the smallest packet would take a whole snap length of the buffer.
	pcap_set_timeout(pcap, LIVE_POLL_MS);

	int status = pcap_set_tstamp_precision(pcap, PCAP_TSTAMP_PRECISION_NANO);

	if (!status)
		status = pcap_activate(pcap);
	if (status == PCAP_ERROR_PERM_DENIED)
		return fail(error, "watching %s needs CAP_NET_RAW; use sudo, or give a capture",
			    capture->path);
	if (status < 0)
		return fail(error, "cannot watch %s: %s", capture->path,
			    status == PCAP_ERROR ? pcap_geterr(pcap) : pcap_statustostr(status));
	// Only the second kind of cooked header names the interface.
	if (pcap_datalink(pcap) == DLT_LINUX_SLL)
		pcap_set_datalink(pcap, DLT_LINUX_SLL2);
	if (pcap_setnonblock(pcap, true, problem))
		return fail(error, "cannot watch %s: %s", capture->path, problem);
	return find_link(capture, error);
}

struct capture *capture_watch(const char *interface, uint64_t duration_ns, int stop_fd,
			      struct error *error)
{
	struct capture *capture = allocate_zeroed(1, sizeof(*capture));

	capture->path = interface;
	capture->is_live = true;
	capture->ahead.result = 1;
	if (activate(capture, error)) {
		capture_close(capture);
		return NULL;
	}
	capture->watch = (struct watch){ stop_fd, monotonic_ns() + duration_ns, 0 };
	return capture;
}

uint64_t capture_dropped(const struct capture *capture)
{
	struct pcap_stat counts;

	return capture->is_live && pcap_stats(capture->pcap, &counts) == 0 ? counts.ps_drop : 0;
}

bool capture_can_be_reopened(const struct capture *capture)
{
	return S_ISREG(capture->file.st_mode) && strcmp(capture->path, "-") != 0;
}

void capture_close(struct capture *capture)
{
	if (!capture)
		return;
	copies_free(&capture->copies);
	guests_free(&capture->guests);
	schedule_free(&capture->ahead.packets);
	free(capture->ahead.taken);
	schedule_free(&capture->delayed);
	if (capture->saved)
		pcap_dump_close(capture->saved);
	if (capture->pcap)
		pcap_close(capture->pcap);
	free(capture);
}

// A pcap file's seconds are unsigned, but libpcap 1.10 gives those from 2038 on as negative. The
// field named for microseconds holds the nanoseconds that were asked for.
static uint64_t time_ns_of(const struct pcap_pkthdr *header)
{
	uint64_t seconds =
		header->ts.tv_sec < 0 ? (uint32_t)header->ts.tv_sec : (uint64_t)header->ts.tv_sec;

	return seconds * NS_PER_SECOND + (uint64_t)header->ts.tv_usec;
}

static void await_packets(struct capture *capture, int timeout_ms)
{
	struct watch *watch = &capture->watch;
	struct pollfd waits[] = { { .fd = watch->stop_fd, .events = POLLIN },
				  { .fd = pcap_get_selectable_fd(capture->pcap),
				    .events = POLLIN } };
	struct timespec now;

	poll(waits, ARRAY_LENGTH(waits), timeout_ms);
	if (watch->stopped_ns || (!waits[0].revents && monotonic_ns() < watch->deadline_ns))
		return;
	clock_gettime(CLOCK_REALTIME, &now);
	watch->stopped_ns = (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
	poll(NULL, 0, LAST_BATCH_MS);
}

// Returns as pcap_next_ex() does for a file. What was buffered before the stop is still read.
static int read_packet(struct capture *capture)
{
	const struct watch *watch = &capture->watch;
	int result;

	if (capture->is_live && capture->packets % PACKETS_PER_STOP_CHECK == 0)
		await_packets(capture, 0);
	while (!(result =
			 pcap_next_ex(capture->pcap, &capture->last_header, &capture->last_data))) {
		if (watch->stopped_ns)
			return PCAP_ERROR_BREAK;
		await_packets(capture, LIVE_POLL_MS);
	}
	if (result == 1 && watch->stopped_ns &&
	    time_ns_of(capture->last_header) > watch->stopped_ns)
		return PCAP_ERROR_BREAK;
	return result;
}

static void convert_last(struct capture *capture, struct ethernet_frame *frame)
{
	const struct pcap_pkthdr *header = capture->last_header;

	capture->last_time_ns = time_ns_of(header);
	link_to_ethernet(capture->link, capture->last_data, header->caplen, header->len, frame);
}

// Returns as capture_next() does.
static int read_frame(struct capture *capture, struct ethernet_frame *frame, struct error *error)
{
	int result = read_packet(capture);

	if (result == PCAP_ERROR_BREAK)
		return 0;
	if (result != 1)
		return fail(error,
			    "%s cannot be read past packet %" PRIu64
			    ", where the report ends: %s%s",
			    capture->path, capture->packets, pcap_geterr(capture->pcap),
			    cure_for(pcap_geterr(capture->pcap)));
	capture->packets++;
	convert_last(capture, frame);
	return 1;
}

static struct held_packet *hold_last(const struct capture *capture, uint64_t delay_ns)
{
	const struct pcap_pkthdr *header = capture->last_header;
	struct held_packet *packet = allocate_zeroed(1, sizeof(*packet) + header->caplen);

	packet->header = *header;
	packet->time_ns = capture->last_time_ns + delay_ns;
	memcpy(packet->data, capture->last_data, header->caplen);
	return packet;
}

// Returns as capture_next() does, and leaves out copies.
static int read_cooked_frame(struct capture *capture, struct ethernet_frame *frame,
			     struct error *error)
{
	struct read_ahead *ahead = &capture->ahead;

	while (ahead->result > 0 && ahead->bytes < READ_AHEAD_BYTES &&
	       (ahead->result = read_frame(capture, frame, &ahead->error)) > 0) {
		bool is_copy = copies_include(&capture->copies, frame, capture->last_time_ns);

		guests_learn(&capture->guests, frame, is_copy);
		if (is_copy)
			continue;
		schedule_add(&ahead->packets, 0, hold_last(capture, 0));
		ahead->bytes += sizeof(struct held_packet) + capture->last_header->caplen;
	}
	free(ahead->taken);
	ahead->taken = schedule_take(&ahead->packets, 0);
	if (!ahead->taken) {
		if (ahead->result < 0)
			*error = ahead->error;
		return ahead->result;
	}
	ahead->bytes -= sizeof(struct held_packet) + ahead->taken->header.caplen;
	capture->last_header = &ahead->taken->header;
	capture->last_data = ahead->taken->data;
	convert_last(capture, frame);
	return 1;
}

int capture_next(struct capture *capture, struct ethernet_frame *frame, uint64_t *time_ns,
		 struct error *error)
{
	int result;

	if (link_type_is_cooked(capture->link))
		while ((result = read_cooked_frame(capture, frame, error)) > 0 &&
		       guests_include(&capture->guests, frame))
			capture->guest_records++;
	else
		result = read_frame(capture, frame, error);
	*time_ns = capture->last_time_ns;
	return result;
}

void capture_print_notes(const struct capture *capture)
{
	if (capture->guest_records)
		fprintf(stderr,
			"weir: %" PRIu64 " records were left out, as those of containers or other "
			"hosts behind this host's NAT; to study them, capture on their interface\n",
			capture->guest_records);
	if (capture->copies.count)
		fprintf(stderr,
			"weir: %" PRIu64 " records were left out, as copies of packets that "
			"crossed several interfaces\n",
			capture->copies.count);
	if (capture->copies.doubtful && pcap_datalink(capture->pcap) == DLT_LINUX_SLL)
		fprintf(stderr,
			"weir: %" PRIu64 " records may be copies from stacked interfaces, which "
			"this capture does not name, and were counted; capture on one interface, "
			"or "
			"with `tcpdump -i any -y LINUX_SLL2`\n",
			capture->copies.doubtful);
}

int capture_percent_read(const struct capture *capture)
{
	if (!S_ISREG(capture->file.st_mode) || !capture->file.st_size)
		return -1;
	return (int)(100 * ftello(pcap_file(capture->pcap)) / capture->file.st_size);
}

// Older readers take only microseconds, and libpcap does not say what the file had.
static bool has_microseconds(const struct capture *capture)
{
	uint32_t magic = 0;

	return pread(fileno(pcap_file(capture->pcap)), &magic, sizeof(magic), 0) > 0 &&
	       (magic == MICROSECOND_PCAP_MAGIC || bswap_32(magic) == MICROSECOND_PCAP_MAGIC);
}

int capture_start_saving(struct capture *capture, const char *path, struct error *error)
{
	struct stat existing;

	if (strcmp(path, "-") == 0)
		return fail_invalid(error,
				    "the report goes to standard output; give --write a file");
	if (stat(path, &existing) == 0 && existing.st_dev == capture->file.st_dev &&
	    existing.st_ino == capture->file.st_ino)
		return fail_invalid(error, "--write would destroy %s; name another file",
				    capture->path);
	capture->saved_path = path;
	capture->saves_microseconds = has_microseconds(capture);

	pcap_t *format = must_exist(pcap_open_dead_with_tstamp_precision(
		pcap_datalink(capture->pcap), pcap_snapshot(capture->pcap),
		capture->saves_microseconds ? PCAP_TSTAMP_PRECISION_MICRO
					    : PCAP_TSTAMP_PRECISION_NANO));

	capture->saved = pcap_dump_open(format, path);
	if (!capture->saved)
		fail(error, "cannot write %s", pcap_geterr(format));
	pcap_close(format);
	return capture->saved ? 0 : -1;
}

static void save(struct capture *capture, struct pcap_pkthdr header, const u_char *data,
		 uint64_t time_ns)
{
	header.ts.tv_sec = (time_t)(time_ns / NS_PER_SECOND);
	header.ts.tv_usec =
		(suseconds_t)(time_ns % NS_PER_SECOND / (capture->saves_microseconds ? 1000 : 1));
	pcap_dump((u_char *)capture->saved, &header, data);
}

static void save_due(struct capture *capture, uint64_t now_ns)
{
	for (struct held_packet *due; (due = schedule_take(&capture->delayed, now_ns)); free(due))
		save(capture, due->header, due->data, due->time_ns);
}

void capture_save_last(struct capture *capture, uint64_t delay_ns)
{
	const struct pcap_pkthdr *header = capture->last_header;

	if (!capture->saved)
		return;
	save_due(capture, capture->last_time_ns);
	if (!delay_ns) {
		save(capture, *header, capture->last_data, capture->last_time_ns);
		return;
	}

	struct held_packet *packet = hold_last(capture, delay_ns);

	schedule_add(&capture->delayed, packet->time_ns, packet);
}

int capture_finish_saving(struct capture *capture, struct error *error)
{
	save_due(capture, UINT64_MAX);
	if (capture->saved &&
	    (pcap_dump_flush(capture->saved) || ferror(pcap_dump_file(capture->saved))))
		return fail(error, "cannot write %s: %s", capture->saved_path, strerror(errno));
	return 0;
}
