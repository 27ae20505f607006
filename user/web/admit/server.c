#include "web/admit/server.h"

#include <stdio.h>

#include "base/loop.h"
#include "datapath/load/http_answers.h"
#include "datapath/maps/ask.h"
#include "web/admit/askers.h"
#include "web/admit/generation.h"

#define ADMITTED "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n"
#define EMPTY_403 "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n"

enum { STATUS_NOT_FOUND = 404, STATUS_WRONG_METHOD = 405 };
// So that a generation's memory is freed even if nobody asks.
enum { FOLLOW_EVERY_S = 1 };

struct server {
	int reader;
	struct generation generation;
	int failure; // the errno of a run since the last tick, or 0
};

// What the reply needs of a request that the programs are to decide on.
struct undecided {
	struct asking asking;
	struct reply *reply;
};

struct round {
	const struct generation *generation;
	VECTOR(struct whole_question) questions;
	VECTOR(struct undecided) undecided; // for each of those
	struct buffer heads;		    // one after another
};

static void add_field(struct reply *reply, const char *name, const char *value)
{
	buffer_add_text(&reply->text, name);
	buffer_add_text(&reply->text, ": ");
	buffer_add_text(&reply->text, value);
	buffer_add_text(&reply->text, "\r\n");
}

static void add_number_field(struct reply *reply, const char *name, unsigned number)
{
	char digits[sizeof("4294967295")];

	snprintf(digits, sizeof(digits), "%u", number);
	add_field(reply, name, digits);
}

static void end_head(struct reply *reply)
{
	buffer_add_text(&reply->text, reply->keeps_alive ? "\r\n" : "Connection: close\r\n\r\n");
}

// `route` is null if the programs have not decided.
static void admit(struct reply *reply, const char *route)
{
	buffer_add_text(&reply->text, ADMITTED);
	if (route)
		add_field(reply, "Weir-Route", route);
	end_head(reply);
}

// For a fault of the asker's own, which is no refusal.
static void decline(const struct asking *asking, struct reply *reply, unsigned status,
		    const char *why)
{
	AUTO_FREE char *body = format_text("weir: %s\n", why);
	AUTO_FREE char *head = format_text("HTTP/1.1 %u %s\r\nContent-Type: text/plain; "
					   "charset=utf-8\r\nContent-Length: %zu\r\n"
					   "Allow: GET, HEAD\r\n",
					   status, http_status_name(status), strlen(body));

	buffer_add_text(&reply->text, head);
	end_head(reply);
	if (asking->wants_body)
		buffer_add_text(&reply->text, body);
}

// `number` is the answer's among the generation's, or 0.
static void refuse(const struct asking *asking, struct reply *reply,
		   const struct http_answer *answer, unsigned number, unsigned retry_after_s)
{
	if (asking->denies_with_403)
		buffer_add_text(&reply->text, EMPTY_403);
	else
		buffer_add(&reply->text, answer->head, answer->head_start_bytes);
	add_number_field(reply, "Weir-Status", answer->status);
	if (answer->has_retry_after && retry_after_s)
		add_number_field(reply, "Retry-After", retry_after_s);
	if (asking->denies_with_403 && answer->is_fallback)
		add_number_field(reply, "Weir-Fallback", number);
	end_head(reply);
	if (asking->wants_body && !asking->denies_with_403)
		buffer_add(&reply->text, answer->body, answer->body_bytes);
}

static void refuse_plainly(const struct asking *asking, struct reply *reply, unsigned status)
{
	struct http_answer answer;

	http_answer_render(&(struct answer_plan){ .status = (uint16_t)status }, &answer);
	refuse(asking, reply, &answer, 0, 0);
}

static void refuse_with(const struct generation *generation, const struct asking *asking,
			struct reply *reply, size_t number, unsigned retry_after_s)
{
	if (number - 1 < generation->answers.count)
		refuse(asking, reply, &generation->answers.items[number - 1], (unsigned)number,
		       retry_after_s);
	else
		refuse_plainly(asking, reply, STATUS_UNAVAILABLE);
}

static void add_question(struct round *round, const struct asking *asking,
			 const struct named_row *service, const struct exchange *exchange)
{
	uint32_t index = (uint32_t)(service - round->generation->rows.items);
	size_t start = round->heads.bytes;

	asking_rebuild(asking, service->client_header, &round->heads);
	*vector_append(&round->questions) = (struct whole_question){
		{ .asker = *exchange->asker, .service = BUILTIN_SERVICE_COUNT + index },
		.head_bytes = round->heads.bytes - start,
	};
	*vector_append(&round->undecided) = (struct undecided){ *asking, exchange->reply };
}

// Makes the reply, unless it is for the programs to decide. What a client can cause is answered as
// a refusal, since a proxy may admit on any other error.
static void take_up(struct round *round, const struct exchange *exchange)
{
	struct asking asking = asking_read(exchange->head);
	const struct named_row *service = generation_find(round->generation, asking.service);
	struct reply *reply = exchange->reply;

	reply->keeps_alive = asking.keeps_alive;
	if (exchange->head.bytes > MAX_HEAD_BYTES)
		refuse_plainly(&asking, reply, STATUS_OVERSIZED);
	else if (asking.problem == ASKING_IS_MALFORMED)
		refuse_plainly(&asking, reply, STATUS_MALFORMED);
	else if (asking.problem == ASKING_METHOD)
		decline(&asking, reply, STATUS_WRONG_METHOD,
			"ask with GET, and name the request's method in X-Forwarded-Method");
	else if (asking.problem == ASKING_QUERY)
		decline(&asking, reply, STATUS_MALFORMED,
			"the query can be only ?deny=403 or ?fallback=NUMBER; "
			"put the request's own in X-Forwarded-Uri");
	else if (asking.fallback)
		refuse_with(round->generation, &asking, reply, asking.fallback, 0);
	else if (!round->generation->is_read)
		admit(reply, NULL);
	else if (!service)
		decline(&asking, reply, STATUS_NOT_FOUND,
			"no service of that name has 'protocol: https'; "
			"give it that, and ask with GET /SERVICE");
	else
		add_question(round, &asking, service, exchange);
}

static void give_ruling(const struct generation *generation, const struct question *question,
			const struct asking *asking, struct reply *reply)
{
	// Requests that no route takes have a row past the rules' own.
	size_t route = question->route - BUILTIN_SERVICE_COUNT < generation->rows.count
			       ? question->route
			       : question->service;

	if (question->ruling == RULING_ADMITTED) {
		admit(reply, generation->rows.items[route - BUILTIN_SERVICE_COUNT].name);
		reply->wait_ns = question->wait_ns;
	} else if (question->ruling == RULING_REFUSED) {
		refuse_with(generation, asking, reply, question->answer, question->retry_after_s);
	} else if (question->ruling == RULING_READ_ON) {
		// The programs found no end to the head, as after the method PRI.
		refuse_plainly(asking, reply, STATUS_MALFORMED);
	} else {
		admit(reply, NULL);
	}
}

static void on_round(void *context, const struct exchange *exchanges, size_t count)
{
	struct server *server = context;
	struct round round = { .generation = &server->generation };

	if (generation_may_be_stale(&server->generation))
		generation_follow(&server->generation, server->reader);
	for (size_t i = 0; i < count; i++)
		take_up(&round, &exchanges[i]);

	const char *head = round.heads.data;

	vector_for_each(question, &round.questions) {
		question->head = head;
		head += question->head_bytes;
	}

	int failure =
		ask_all(server->generation.program, round.questions.items, round.questions.count);

	if (failure)
		server->failure = failure;
	for (size_t i = 0; i < round.undecided.count; i++)
		give_ruling(round.generation, &round.questions.items[i].question,
			    &round.undecided.items[i].asking, round.undecided.items[i].reply);
	free(round.questions.items);
	free(round.undecided.items);
	buffer_free(&round.heads);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct server *server = context;

	(void)fd, (void)what;
	if (server->failure)
		generation_log_failure(server->reader, server->failure);
	server->failure = 0;
	generation_follow(&server->generation, server->reader);
}

void admit_server_run(const struct http_endpoint *endpoint, int reader)
{
	struct server server = { reader, .generation = NO_GENERATION };
	struct event_base *loop = loop_new();

	event_add(must_exist(event_new(loop, -1, EV_PERSIST, on_tick, &server)),
		  &(struct timeval){ .tv_sec = FOLLOW_EVERY_S });
	askers_serve(loop, endpoint, on_round, &server);
}
