#include "datapath/maps/ask.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"

// Questions, each followed by its text.
struct frame {
	uint8_t data[ETH_HLEN + sizeof(struct question) + QUESTION_PART_BYTES +
		     sizeof(struct inquiry)];
	uint32_t bytes;
	int count;
};

static void frame_start(struct frame *frame)
{
	memset(frame->data, 0, ETH_HLEN);
	frame->bytes = ETH_HLEN;
	frame->count = 0;
}

// Returns false if it does not fit.
static bool frame_add(struct frame *frame, struct question *question, const char *text,
		      size_t bytes)
{
	if (frame->bytes + sizeof(*question) + bytes > sizeof(frame->data))
		return false;
	question->part_bytes = (uint32_t)bytes;
	question->ruling = RULING_NONE;
	memcpy(frame->data + frame->bytes, question, sizeof(*question));
	memcpy(frame->data + frame->bytes + sizeof(*question), text, bytes);
	frame->bytes += (uint32_t)(sizeof(*question) + bytes);
	frame->count++;
	return true;
}

// Returns 0, or an errno.
static int frame_run(struct frame *frame, int program)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame->data, .data_size_in = frame->bytes,
		    .data_out = frame->data, .data_size_out = frame->bytes, .repeat = frame->count);

	if (bpf_prog_test_run_opts(program, &run))
		return errno;
	return run.retval ? EPROTO : 0;
}

// Returns 0, or an errno. `inquiry` may be null.
static int ask_in_parts(int program, struct question *question, const char *head, size_t head_bytes,
			struct inquiry *inquiry)
{
	struct frame frame;

	question->only_inquires = inquiry;
	question->ruling = RULING_READ_ON;
	question->id =
		head_bytes > QUESTION_PART_BYTES ? hash_mix(monotonic_ns()) ^ (__u64)gettid() : 0;
	for (size_t offset = 0; offset < head_bytes && question->ruling == RULING_READ_ON;
	     offset += QUESTION_PART_BYTES) {
		question->offset = (uint32_t)offset;
		frame_start(&frame);
		frame_add(&frame, question, head + offset,
			  MIN(head_bytes - offset, QUESTION_PART_BYTES));
		if (inquiry) {
			memcpy(frame.data + frame.bytes, inquiry, sizeof(*inquiry));
			frame.bytes += sizeof(*inquiry);
		}

		int failure = frame_run(&frame, program);

		if (failure)
			return failure;
		memcpy(question, frame.data + ETH_HLEN, sizeof(*question));
		if (inquiry)
			memcpy(inquiry, frame.data + frame.bytes - sizeof(*inquiry),
			       sizeof(*inquiry));
	}
	return 0;
}

// ask() has a null `inquiry`.
int ask_inquiring(int program, struct question *question, const char *head, size_t head_bytes,
		  struct inquiry *inquiry, struct error *error)
{
	int failure = ask_in_parts(program, question, head, head_bytes, inquiry);

	if (failure)
		return fail(error, "cannot ask the running programs: %s", strerror(failure));
	if (question->ruling == RULING_READ_ON)
		return fail(error, "a request's head must end with an empty line");
	return 0;
}

int ask(int program, struct question *question, const char *head, size_t head_bytes,
	struct error *error)
{
	return ask_inquiring(program, question, head, head_bytes, NULL, error);
}

// Asks as many of the first as fit in one frame, or else the first alone, and says how many that
// is. Returns 0, or an errno.
//
// A signal, even one that cannot be blocked, ends a repeated run early, and the kernel does not say
// how far it got. So a frame that fails is never run again, which would charge its first twice.
static int ask_some(int program, struct whole_question *questions, size_t count, size_t *asked)
{
	struct frame frame;
	size_t added = 0;

	frame_start(&frame);
	while (added < count && frame_add(&frame, &questions[added].question, questions[added].head,
					  questions[added].head_bytes))
		added++;
	*asked = MAX(added, 1);
	if (!added)
		return ask_in_parts(program, &questions->question, questions->head,
				    questions->head_bytes, NULL);

	int failure = frame_run(&frame, program);

	for (size_t i = 0, offset = ETH_HLEN; !failure && i < added; i++) {
		memcpy(&questions[i].question, frame.data + offset, sizeof(struct question));
		offset += sizeof(struct question) + questions[i].head_bytes;
	}
	return failure;
}

int ask_all(int program, struct whole_question *questions, size_t count)
{
	int last_failure = 0;

	for (size_t i = 0, asked; i < count; i += asked) {
		int failure = ask_some(program, &questions[i], count - i, &asked);

		if (failure)
			last_failure = failure;
	}
	return last_failure;
}
