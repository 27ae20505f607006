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
	struct buffer head;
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

// The answer is made for the wire, where its head ends with Connection and any Retry-After.
static void add_answer_start(struct reply *reply, const struct http_answer *answer)
{
	const char *last_fields = strstr(answer->head, "Connection: close");

	buffer_add(&reply->text, answer->head, (size_t)(last_fields - answer->head));
}

static unsigned status_of(const struct http_answer *answer)
{
	return (unsigned)strtoul(answer->head + strlen("HTTP/1.1 "), NULL, 10);
}

// Any other answer's body is its status line.
static bool is_fallback(const struct http_answer *answer)
{
	const char *status = answer->head + strlen("HTTP/1.1 ");
	size_t bytes = strcspn(status, "\r");

	return answer->body_bytes != bytes + 1 || memcmp(answer->body, status, bytes) != 0;
}

// `number` is the answer's among the generation's, or 0.
static void refuse(const struct asking *asking, struct reply *reply,
		   const struct http_answer *answer, unsigned number, unsigned retry_after_s)
{
	if (asking->denies_with_403)
		buffer_add_text(&reply->text, EMPTY_403);
	else
		add_answer_start(reply, answer);
	add_number_field(reply, "Weir-Status", status_of(answer));
	if (answer->has_retry_after && retry_after_s)
		add_number_field(reply, "Retry-After", retry_after_s);
	if (asking->denies_with_403 && is_fallback(answer))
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

static void decide(struct server *server, const struct asking *asking,
		   const struct named_row *service, const struct client_address *asker,
		   struct reply *reply)
{
	const struct generation *generation = &server->generation;
	struct question question = {
		.asker = *asker,
		.service = BUILTIN_SERVICE_COUNT + (uint32_t)(service - generation->rows.items),
	};
	struct error error;

	server->head.bytes = 0;
	asking_rebuild(asking, service->client_header, &server->head);
	if (ask(generation->program, &question, server->head.data, server->head.bytes, &error)) {
		// A client may be the cause, as with the method PRI, and must not gain by it.
		refuse_plainly(asking, reply, STATUS_MALFORMED);
	} else if (question.ruling == RULING_REFUSED) {
		refuse_with(generation, asking, reply, question.answer, question.retry_after_s);
	} else {
		size_t index = question.route - BUILTIN_SERVICE_COUNT;

		admit(reply, index < generation->rows.count ? generation->rows.items[index].name
							    : service->name);
		reply->wait_ns = question.wait_ns;
	}
}

static void answer_sound(struct server *server, const struct asking *asking,
			 const struct client_address *asker, struct reply *reply)
{
	struct generation *generation = &server->generation;

	if (generation_may_be_stale(generation))
		generation_follow(generation, server->reader);

	const struct named_row *service = generation_find(generation, asking->service);

	if (asking->fallback)
		refuse_with(generation, asking, reply, asking->fallback, 0);
	else if (!generation->is_read)
		admit(reply, NULL);
	else if (service)
		decide(server, asking, service, asker, reply);
	else
		decline(asking, reply, STATUS_NOT_FOUND,
			"no service of that name has 'protocol: https'; give it that, and ask with "
			"GET /SERVICE");
}

// What a client can cause is answered as a refusal, since a proxy may admit on any other error.
static void on_head(void *context, struct span head, const struct client_address *asker,
		    struct reply *reply)
{
	struct asking asking = asking_read(head);

	reply->keeps_alive = asking.keeps_alive;
	if (head.bytes > MAX_HEAD_BYTES)
		refuse_plainly(&asking, reply, STATUS_OVERSIZED);
	else if (asking.problem == ASKING_IS_MALFORMED)
		refuse_plainly(&asking, reply, STATUS_MALFORMED);
	else if (asking.problem == ASKING_METHOD)
		decline(&asking, reply, STATUS_WRONG_METHOD,
			"ask with GET, and name the request's method in X-Forwarded-Method");
	else if (asking.problem == ASKING_QUERY)
		decline(&asking, reply, STATUS_MALFORMED,
			"the query can be only ?deny=403 or ?fallback=NUMBER; put the request's "
			"own in "
			"X-Forwarded-Uri");
	else
		answer_sound(context, &asking, asker, reply);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct server *server = context;

	(void)fd, (void)what;
	generation_follow(&server->generation, server->reader);
}

void admit_server_run(const struct http_endpoint *endpoint, int reader)
{
	struct server server = { reader, .generation = NO_GENERATION };
	struct event_base *loop = loop_new();

	event_add(must_exist(event_new(loop, -1, EV_PERSIST, on_tick, &server)),
		  &(struct timeval){ .tv_sec = FOLLOW_EVERY_S });
	askers_serve(loop, endpoint, on_head, &server);
	event_base_dispatch(loop);
}
