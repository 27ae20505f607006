#include "replay/capture.h"

#include <byteswap.h>
#include <errno.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/schedule.h"

#define MICROSECOND_PCAP_MAGIC 0xa1b2c3d4U

struct capture {
	const char *path;
	pcap_t *pcap;
	const struct link_type *link;
	struct stat file;
	uint64_t packets;
	struct pcap_pkthdr *last_header;
	const u_char *last_data;
	const char *saved_path;
	pcap_dumper_t *saved;
	bool saves_microseconds;
	struct schedule delayed; // of struct delayed_packet
	uint64_t last_time_ns;
};

struct delayed_packet {
	struct pcap_pkthdr header;
	uint64_t time_ns;
	u_char data[];
};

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
		return fail(error,
			    "cannot read %s as pcap or pcapng: %s; if it is compressed, pipe it "
			    "through zcat into `weir replay -`",
			    capture->path, problem);
	}
	// NOLINTNEXTLINE(clang-analyzer-unix.Stream): pcap_close() closes the file
	capture->link = link_type_find(pcap_datalink(capture->pcap));
	if (!capture->link)
		return fail(error,
			    "%s holds %s frames; weir reads Ethernet, Linux cooked, raw IP and "
			    "loopback, so capture with `tcpdump -i any`",
			    capture->path,
			    pcap_datalink_val_to_description_or_dlt(pcap_datalink(capture->pcap)));
	return 0;
}

struct capture *capture_open(const char *path, struct error *error)
{
	struct capture *capture = allocate_zeroed(1, sizeof(*capture));

	capture->path = path;
	if (open_pcap(capture, error) == 0)
		return capture;
	capture_close(capture);
	return NULL;
}

void capture_close(struct capture *capture)
{
	if (!capture)
		return;
	schedule_free(&capture->delayed);
	if (capture->saved)
		pcap_dump_close(capture->saved);
	if (capture->pcap)
		pcap_close(capture->pcap);
	free(capture);
}

int capture_next(struct capture *capture, struct ethernet_frame *frame, uint64_t *time_ns,
		 struct error *error)
{
	int result = pcap_next_ex(capture->pcap, &capture->last_header, &capture->last_data);

	if (result == PCAP_ERROR_BREAK)
		return 0;
	if (result != 1)
		return fail(error,
			    "%s cannot be read past packet %" PRIu64 ", where the report ends: %s",
			    capture->path, capture->packets, pcap_geterr(capture->pcap));

	const struct pcap_pkthdr *header = capture->last_header;

	capture->packets++;
	*time_ns = capture->last_time_ns =
		(uint64_t)header->ts.tv_sec * NS_PER_SECOND + (uint64_t)header->ts.tv_usec;
	link_to_ethernet(capture->link, capture->last_data, header->caplen, header->len, frame);
	return 1;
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
	for (struct delayed_packet *due; (due = schedule_take(&capture->delayed, now_ns));
	     free(due))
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

	struct delayed_packet *packet = allocate_zeroed(1, sizeof(*packet) + header->caplen);

	packet->header = *header;
	packet->time_ns = capture->last_time_ns + delay_ns;
	memcpy(packet->data, capture->last_data, header->caplen);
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
