#include "datapath/maps/ask.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"

int ask(int program, struct question *question, const char *head, size_t head_bytes,
	struct error *error)
{
	enum { TEXT_OFFSET = ETH_HLEN + sizeof(*question) };
	uint8_t frame[TEXT_OFFSET + QUESTION_PART_BYTES];

	memset(frame, 0, ETH_HLEN);
	question->id =
		head_bytes > QUESTION_PART_BYTES ? hash_mix(monotonic_ns()) ^ (__u64)gettid() : 0;
	for (size_t offset = 0; offset < head_bytes; offset += QUESTION_PART_BYTES) {
		question->offset = (uint32_t)offset;
		question->part_bytes = (uint32_t)MIN(head_bytes - offset, QUESTION_PART_BYTES);

		LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame,
			    .data_size_in = TEXT_OFFSET + question->part_bytes, .data_out = frame,
			    .data_size_out = sizeof(frame));

		memcpy(frame + ETH_HLEN, question, sizeof(*question));
		memcpy(frame + TEXT_OFFSET, head + offset, question->part_bytes);
		if (bpf_prog_test_run_opts(program, &run) || run.retval)
			return fail(error, "cannot ask the running programs: %s", strerror(errno));
		memcpy(question, frame + ETH_HLEN, sizeof(*question));
		if (question->ruling != RULING_READ_ON)
			return 0;
	}
	return fail(error, "a request's head must end with an empty line");
}
