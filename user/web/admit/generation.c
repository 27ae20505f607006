#include "web/admit/generation.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/log.h"
#include "base/clock.h"
#include "datapath/maps/ask.h"
#include "datapath/store/running.h"

// It comes with the descriptors that are not -1, and is followed by the rows and the answers.
struct generation_header {
	uint64_t number;
	uint64_t row_count;
	uint64_t answer_count;
	bool is_read;
};

struct passed_fds {
	int dir;
	int program;
};

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(struct passed_fds))];
};

static void generation_close(struct generation *generation)
{
	close_pointed_to(&generation->dir);
	close_pointed_to(&generation->program);
	free(generation->rows.items);
	free(generation->answers.items);
	free((void *)generation->asked.items);
	*generation = (struct generation)NO_GENERATION;
}

// Returns whether any takes questions.
static bool add_rows(struct generation *generation, const struct rules *rules)
{
	bool is_asked = false;

	vector_for_each(service, &rules->services) {
		struct named_row *row = vector_append(&generation->rows);

		snprintf(row->name, sizeof(row->name), "%s", service->name);
		snprintf(row->client_header, sizeof(row->client_header), "%s",
			 service->client_header ? service->client_header : "");
		row->takes_questions = service->protocol == APP_HTTPS && !service->parent;
		is_asked |= row->takes_questions;
	}
	return is_asked;
}

// It takes no lock, since a writer can hold that for seconds.
static int read_running(struct generation *generation, struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };
	CLEANUP(rules_free) struct rules rules = { 0 };
	CLEANUP(mapping_close) struct mapping answers = { 0 };

	if (store_open(&store, STORE_PEEK, error))
		return -1;
	generation->dir = open(store.current, O_PATH | O_DIRECTORY);

	AUTO_DROP struct manifest *manifest = manifest_read(&store, error);
	struct state state = { .dir = store.current };

	if (!manifest || running_rules(manifest, &rules, error))
		return -1;
	if (!add_rows(generation, &rules))
		return 0;
	generation->program = state_open_program(state, ASK_PROGRAM, error);
	if (generation->program < 0 || state_map(state, MAP_HTTP_ANSWERS, false, &answers, error))
		return -1;
	for (size_t i = 0; i < answers.bytes / sizeof(struct http_answer); i++)
		*vector_append(&generation->answers) =
			((const struct http_answer *)answers.data)[i];
	return 0;
}

// Reads only the number, if that is `known`.
static void read_generation(struct generation *generation, uint64_t known)
{
	static uint64_t complained_of;
	struct error error;

	do {
		generation_close(generation);
		generation->number = store_generation();
		if (!generation->number || generation->number == known)
			return;
		generation->is_read = read_running(generation, &error) == 0;
	} while (store_generation() != generation->number);
	if (generation->is_read || complained_of == generation->number)
		return;
	complained_of = generation->number;
	log_line("--admit admits every request, since it cannot read the rules: %s", error.text);
}

static void send_generation(int channel, const struct generation *generation)
{
	struct generation_header header = { generation->number, generation->rows.count,
					    generation->answers.count, generation->is_read };
	struct passed_fds fds = { generation->dir, generation->program };
	size_t fd_bytes = fds.dir < 0 ? 0 : sizeof(int) * (1U + (fds.program >= 0));
	union control control = { .header = { CMSG_LEN(fd_bytes), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec parts[] = {
		{ &header, sizeof(header) },
		{ generation->rows.items, header.row_count * sizeof(struct named_row) },
		{ generation->answers.items, header.answer_count * sizeof(struct http_answer) },
	};
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = ARRAY_LENGTH(parts),
				  .msg_control = &control,
				  .msg_controllen = fd_bytes ? CMSG_SPACE(fd_bytes) : 0 };

	memcpy(CMSG_DATA(&control.header), &fds, fd_bytes);
	if (sendmsg(channel, &message, 0) !=
	    (ssize_t)(parts[0].iov_len + parts[1].iov_len + parts[2].iov_len))
		_exit(EXIT_FAILURE);
}

static void receive(int channel, void *data, size_t bytes)
{
	for (size_t done = 0; done < bytes;) {
		ssize_t got = recv(channel, (char *)data + done, bytes - done, MSG_WAITALL);

		if (got <= 0)
			_exit(EXIT_FAILURE);
		done += (size_t)got;
	}
}

// From the server. One with an errno gets no answer.
struct reader_order {
	uint64_t known; // the generation that it has, or 0
	int64_t error_number;
};

static void send_order(int channel, struct reader_order order)
{
	if (send(channel, &order, sizeof(order), 0) != sizeof(order))
		_exit(EXIT_FAILURE);
}

static void log_failure(int error_number)
{
	enum { LOG_EVERY_S = 60 };
	static uint64_t quiet_until_ns;
	uint64_t now_ns = monotonic_ns();

	if (now_ns < quiet_until_ns)
		return;
	quiet_until_ns = now_ns + LOG_EVERY_S * NS_PER_SECOND;
	log_line("--admit has admitted requests unchecked, since it could not run the programs: %s",
		 strerror(error_number));
}

void generation_log_failure(int channel, int error_number)
{
	send_order(channel, (struct reader_order){ .error_number = error_number });
}

void generations_serve(int channel)
{
	for (;;) {
		CLEANUP(generation_close) struct generation generation = NO_GENERATION;
		struct reader_order order;

		receive(channel, &order, sizeof(order));
		if (order.error_number) {
			log_failure((int)order.error_number);
			continue;
		}
		read_generation(&generation, order.known);
		send_generation(channel, &generation);
	}
}

// A command removes the generation that it has replaced.
bool generation_may_be_stale(const struct generation *generation)
{
	struct stat dir;

	return generation->dir < 0 || fstat(generation->dir, &dir) || !dir.st_nlink;
}

static int compare_rows(const void *a, const void *b)
{
	return strcasecmp((*(const struct named_row *const *)a)->name,
			  (*(const struct named_row *const *)b)->name);
}

static void receive_tables(int channel, const struct generation_header *header,
			   struct generation *generation)
{
	for (uint64_t i = 0; i < header->row_count; i++)
		(void)vector_append(&generation->rows);
	for (uint64_t i = 0; i < header->answer_count; i++)
		(void)vector_append(&generation->answers);
	receive(channel, generation->rows.items, header->row_count * sizeof(struct named_row));
	receive(channel, generation->answers.items,
		header->answer_count * sizeof(struct http_answer));
	vector_for_each(row, &generation->rows)
		if (row->takes_questions)
			*vector_append(&generation->asked) = row;
	vector_sort(&generation->asked, compare_rows);
}

void generation_follow(struct generation *generation, int channel)
{
	uint64_t known = generation->is_read ? generation->number : 0;
	struct generation_header header;
	struct passed_fds fds = { -1, -1 };
	union control control;
	struct msghdr message = { .msg_iov = &(struct iovec){ &header, sizeof(header) },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	send_order(channel, (struct reader_order){ .known = known });
	if (recvmsg(channel, &message, MSG_WAITALL) != sizeof(header))
		_exit(EXIT_FAILURE);
	if (known && header.number == known)
		return;
	if (message.msg_controllen)
		memcpy(&fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
	generation_close(generation);
	*generation = (struct generation){ header.number, header.is_read, .dir = fds.dir,
					   .program = fds.program };
	receive_tables(channel, &header, generation);
}

static int compare_name_to_row(const void *name, const void *row)
{
	return strcasecmp(name, (*(const struct named_row *const *)row)->name);
}

const struct named_row *generation_find(const struct generation *generation, const char *service)
{
	const struct named_row *const *found =
		generation->asked.count
			? bsearch(service, (const void *)generation->asked.items,
				  generation->asked.count, sizeof(*generation->asked.items),
				  compare_name_to_row)
			: NULL;

	return found ? *found : NULL;
}
