#include "suggest/sample.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/memory.h"
#include "replay/timeline.h"

struct reading {
	struct capture *capture;
	struct timeline timeline;
};

// Returns as capture_next() does.
static int read_packet_summary(const struct sample *sample, struct reading *reading,
			       struct packet_summary *summary, struct error *error)
{
	struct ethernet_frame frame;
	uint64_t captured_ns;
	int result = capture_next(reading->capture, &frame, &captured_ns, error);

	if (result > 0)
		*summary =
			packet_summary_of(&frame, timeline_advance(&reading->timeline, captured_ns),
					  sample->mtu_bytes);
	return result;
}

// /tmp is often memory.
static const char *spool_dir(void)
{
	const char *dir = getenv("TMPDIR");

	return dir && *dir ? dir : "/var/tmp";
}

static int fail_spool(struct error *error)
{
	return fail(error, "cannot keep packets in %s: %s; set TMPDIR to another folder",
		    spool_dir(), strerror(errno));
}

// It may fill half of the free space, and so never the disk of a server under a flood.
static int open_spool(struct sample *sample, uint64_t *max_packets, struct error *error)
{
	AUTO_FREE char *path = format_text("%s/weir-suggest-XXXXXX", spool_dir());
	AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
	struct statvfs disk;

	if (fd < 0 || unlink(path) || fstatvfs(fd, &disk))
		return fail_spool(error);
	sample->spool = must_exist(fdopen(take_fd(&fd), "w+"));
	*max_packets = (uint64_t)disk.f_bavail * disk.f_frsize / 2 / sizeof(struct packet_summary);
	return 0;
}

int sample_take(struct sample *sample, struct capture *capture, struct sample_visitor visitor,
		struct error *error)
{
	struct reading reading = { .capture = capture };
	uint64_t max_packets = UINT64_MAX;
	struct packet_summary summary;
	int result;

	if (!capture_can_be_reopened(capture) && open_spool(sample, &max_packets, error))
		return -1;
	while ((result = read_packet_summary(sample, &reading, &summary, error)) > 0) {
		if (sample->packets == max_packets)
			return fail(error,
				    "the report ends at packet %" PRIu64
				    ", which took half of the free space in %s; set TMPDIR to a "
				    "larger folder",
				    sample->packets, spool_dir());
		if (sample->spool && fwrite(&summary, sizeof(summary), 1, sample->spool) != 1)
			return fail_spool(error);
		sample->packets++;
		visitor.visit(visitor.context, &summary);
	}
	capture_print_notes(capture);
	return result;
}

static int revisit_spool(const struct sample *sample, struct sample_visitor visitor,
			 struct error *error)
{
	struct packet_summary summary;

	if (fseeko(sample->spool, 0, SEEK_SET))
		return fail_spool(error);
	for (uint64_t i = 0; i < sample->packets; i++) {
		if (fread(&summary, sizeof(summary), 1, sample->spool) != 1)
			return fail_spool(error);
		visitor.visit(visitor.context, &summary);
	}
	return 0;
}

static int revisit_file(const struct sample *sample, struct sample_visitor visitor,
			struct error *error)
{
	struct reading reading = { .capture = capture_open(sample->path, error) };
	struct packet_summary summary;
	int result = reading.capture ? 1 : -1;

	for (uint64_t i = 0; result > 0 && i < sample->packets; i++) {
		result = read_packet_summary(sample, &reading, &summary, error);
		if (result > 0)
			visitor.visit(visitor.context, &summary);
	}
	capture_close(reading.capture);
	if (!result)
		return fail(error, "%s shrank while it was read; give a copy of it", sample->path);
	return result < 0 ? -1 : 0;
}

int sample_revisit(const struct sample *sample, struct sample_visitor visitor, struct error *error)
{
	if (!sample->packets)
		return 0;
	return (sample->spool ? revisit_spool : revisit_file)(sample, visitor, error);
}

void sample_free(struct sample *sample)
{
	if (sample->spool)
		fclose(sample->spool);
}
