#include "captures.h"

#include <pcap/pcap.h>
#include <sys/param.h>

#include "../support/expect.h"
#include "rules/units.h"

enum { PCAPNG_SECTION = 0x0a0d0d0a, PCAPNG_INTERFACE = 1, PCAPNG_PACKET = 6, WORD_BYTES = 4 };

// Returns the record's bytes, padded to whole words, for the caller to free.
static uint8_t *lay_out(const struct capture_file *file, const struct record *record,
			struct pcap_pkthdr *header)
{
	const struct frame *frame = &record->frame;
	uint8_t *data = allocate_zeroed(MAX_LINK_HEADER_BYTES + frame->full_bytes, 1);
	size_t link_bytes = link_header_write(file->datalink, frame, data);

	memcpy(data + link_bytes, frame->data + ETHER_HDR_LEN, frame->header_bytes - ETHER_HDR_LEN);
	if (record->text)
		memcpy(data + link_bytes + frame->header_bytes - ETHER_HDR_LEN, record->text,
		       strlen(record->text));
	header->len = (uint32_t)(link_bytes + frame->full_bytes - ETHER_HDR_LEN);
	header->caplen = MIN(header->len, file->snap_bytes);
	header->ts.tv_sec = (time_t)(record->time_ns / NS_PER_SECOND);
	header->ts.tv_usec = (suseconds_t)(record->time_ns % NS_PER_SECOND /
					   (file->format == PCAP_NANOSECONDS ? 1 : 1000));
	return data;
}

static void write_pcap(const struct capture_file *file, const struct records *records)
{
	pcap_t *format = pcap_open_dead_with_tstamp_precision(
		file->datalink, (int)file->snap_bytes,
		file->format == PCAP_NANOSECONDS ? PCAP_TSTAMP_PRECISION_NANO
						 : PCAP_TSTAMP_PRECISION_MICRO);
	pcap_dumper_t *dumper = pcap_dump_open(format, file->path);

	cr_assert(dumper, "%s", pcap_geterr(format));
	vector_for_each(record, records) {
		struct pcap_pkthdr header;
		AUTO_FREE uint8_t *data = lay_out(file, record, &header);

		pcap_dump((u_char *)dumper, &header, data);
	}
	pcap_dump_close(dumper);
	pcap_close(format);
}

static void write_block(FILE *out, uint32_t type, const void *fields, size_t field_bytes,
			const void *data, size_t data_bytes)
{
	size_t padded_bytes = (data_bytes + WORD_BYTES - 1) / WORD_BYTES * WORD_BYTES;
	uint32_t head[] = { type, (uint32_t)(3 * sizeof(uint32_t) + field_bytes + padded_bytes) };

	fwrite(head, sizeof(head), 1, out);
	fwrite(fields, field_bytes, 1, out);
	fwrite(data, 1, padded_bytes, out);
	fwrite(&head[1], sizeof(head[1]), 1, out);
}

// libpcap reads pcapng but does not write it.
static void write_pcapng(const struct capture_file *file, const struct records *records)
{
	struct {
		uint32_t byte_order_mark;
		uint16_t version[2];
		int64_t section_bytes;
	} section = { 0x1a2b3c4d, { 1, 0 }, -1 };
	struct {
		uint16_t link_type, reserved;
		uint32_t snap_bytes;
	} interface = { (uint16_t)file->datalink, 0, file->snap_bytes };
	FILE *out = must_exist(fopen(file->path, "we"));

	write_block(out, PCAPNG_SECTION, &section, sizeof(section), "", 0);
	write_block(out, PCAPNG_INTERFACE, &interface, sizeof(interface), "", 0);
	vector_for_each(record, records) {
		struct pcap_pkthdr header;
		AUTO_FREE uint8_t *data = lay_out(file, record, &header);
		uint64_t time_us = record->time_ns / 1000;
		uint32_t fields[] = { 0, (uint32_t)(time_us >> 32), (uint32_t)time_us,
				      header.caplen, header.len };

		write_block(out, PCAPNG_PACKET, fields, sizeof(fields), data, header.caplen);
	}
	cr_assert(fclose(out) == 0);
}

void capture_write(const struct capture_file *file, const struct records *records)
{
	(file->format == PCAPNG ? write_pcapng : write_pcap)(file, records);
}

struct capture_totals capture_total(const char *path, const char *filter)
{
	char problem[PCAP_ERRBUF_SIZE];
	pcap_t *pcap =
		pcap_open_offline_with_tstamp_precision(path, PCAP_TSTAMP_PRECISION_NANO, problem);
	struct capture_totals totals = { 0 };
	struct bpf_program program;
	struct pcap_pkthdr *header;
	const u_char *data;

	cr_assert(pcap, "%s", problem);
	cr_assert(pcap_compile(pcap, &program, filter, 0, PCAP_NETMASK_UNKNOWN) == 0, "%s: %s",
		  filter, pcap_geterr(pcap));
	while (pcap_next_ex(pcap, &header, &data) == 1) {
		if (!pcap_offline_filter(&program, header, data))
			continue;

		uint64_t time_ns =
			(uint64_t)header->ts.tv_sec * NS_PER_SECOND + (uint64_t)header->ts.tv_usec;

		totals.packets++;
		totals.bytes += header->len;
		totals.steps_back += time_ns < totals.last_time_ns;
		totals.last_time_ns = time_ns;
	}
	pcap_freecode(&program);
	pcap_close(pcap);
	return totals;
}
