#include "fleet/redis.h"

#include <event2/buffer.h>
#include <hiredis/hiredis.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "fleet/dialer.h"

enum {
	MAX_WORDS = 4 + FLEET_KEY_COUNT + MAX_CALL_ARGUMENTS,
	MAX_PASSWORD_FILE_BYTES = 4096,
	PROTOCOL_BYTES = 1024, // what an answer may take besides its text
};

enum phase { PHASE_IDLE, PHASE_CONNECTING, PHASE_AUTHENTICATING, PHASE_CALLING };

struct redis {
	struct event_base *loop;
	const struct fleet_rule *fleet;
	enum phase phase;
	struct event *timer;
	struct dialer *dialer;
	struct bufferevent *stream;
	redisReader *reader;
	size_t received_bytes;
	struct redis_call call; // its arguments are in `copies`
	struct arena copies;
	bool has_answered; // on this stream
	bool has_sent_script;
	answer_handler *handler;
	void *context;
};

// Redis sends these errors unasked, as the connection opens.
static const char protected_mode[] =
	"it is in protected mode; set requirepass there, and add password-file to fleet";
static const char full[] = "it has as many clients as it takes; raise maxclients there";

// Returns the cure for an error of Redis's, or null.
static const char *advice_on(const char *reply)
{
	static const char wants_password[] = "it wants a password; add password-file to fleet";
	static const char forbids[] =
		"it does not let this user do all that a fleet needs; allow it "
		"~weir:{NAME}:* +eval +evalsha +time +del +@hash +@sortedset";
	static const struct {
		const char *sign;
		const char *advice;
	} cures[] = {
		{ "NOAUTH", wants_password }, { "unauthenticated", wants_password },
		{ "DENIED", protected_mode }, { "max number of clients", full },
		{ "NOPERM", forbids },	      { "The user executing the script", forbids },
		{ "ACL failure", forbids },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cures); i++)
		if (strstr(reply, cures[i].sign))
			return cures[i].advice;
	return NULL;
}

// Returns the file's first line, trimmed, for the caller to free; null on failure.
static char *password_read(const char *path, struct error *error)
{
	size_t bytes;
	AUTO_FREE char *text = file_read(path, MAX_PASSWORD_FILE_BYTES, &bytes, error);

	if (!text)
		return NULL;

	bool is_text = strlen(text) == bytes;
	char *line = text;

	if (text_starts_with(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	line[strcspn(line, "\r\n")] = '\0';
	line = text_trim(line);
	if (is_text && line[0])
		return format_text("%s", line);
	fail(error, "%s must hold the password on its first line, as UTF-8", path);
	return NULL;
}

static void await_answer(struct redis *redis, enum phase phase)
{
	redis->phase = phase;
	redis->received_bytes = 0;
	evtimer_add(redis->timer, &(struct timeval){ .tv_sec = redis->call.patience_s });
}

static void hang_up(struct redis *redis)
{
	if (redis->stream) {
		bufferevent_free(redis->stream);
		redisReaderFree(redis->reader);
	}
	redis->stream = NULL;
	redis->has_answered = false;
}

static void finish(struct redis *redis, struct bytes answer, const struct error *error)
{
	redis->phase = PHASE_IDLE;
	evtimer_del(redis->timer);
	arena_free(&redis->copies);
	redis->handler(redis->context, answer, error);
}

static void give_up(struct redis *redis, const char *why)
{
	const struct redis_address *address = &redis->fleet->redis;
	struct error error = { 0 };

	fail(&error, strchr(address->host, ':') ? "Redis at [%s]:%u: %s" : "Redis at %s:%u: %s",
	     address->host, address->port, why);
	hang_up(redis);
	if (redis->phase != PHASE_IDLE)
		finish(redis, (struct bytes){ 0 }, &error);
}

static void send_words(struct redis *redis, const struct bytes *words, size_t count)
{
	const char *texts[MAX_WORDS];
	size_t lengths[MAX_WORDS];
	char *command = NULL;

	for (size_t i = 0; i < count; i++) {
		texts[i] = words[i].data;
		lengths[i] = words[i].count;
	}

	long long bytes = redisFormatCommandArgv(&command, (int)count, texts, lengths);

	bufferevent_write(redis->stream, must_exist(command), (size_t)bytes);
	redisFreeCommand(command);
}

// Redis knows a script by its digest once it has seen it. Returns the number of words.
static size_t name_script(struct redis *redis, bool with_script, struct bytes *words)
{
	struct script_source source = script_source();
	struct arena *arena = &redis->copies;
	size_t count = 0;

	words[count++] = bytes_of_text(with_script ? "EVAL" : "EVALSHA");
	words[count++] = bytes_of_text(with_script ? source.text : source.digest);
	words[count++] = bytes_of_text(arena_format(arena, "%d", FLEET_KEY_COUNT));
	for (size_t i = 0; i < FLEET_KEY_COUNT; i++)
		words[count++] = bytes_of_text(
			arena_adopt(arena, fleet_key(redis->fleet->name, fleet_key_names[i])));
	words[count++] = bytes_of_text(script_names[redis->call.script]);
	return count;
}

static void send_call(struct redis *redis, bool with_script)
{
	struct bytes words[MAX_WORDS];
	size_t count = 0;

	if (redis->call.command)
		words[count++] = bytes_of_text(redis->call.command);
	else
		count = name_script(redis, with_script, words);
	for (size_t i = 0; i < MAX_CALL_ARGUMENTS && redis->call.arguments[i].data; i++)
		words[count++] = redis->call.arguments[i];
	redis->has_sent_script = with_script;
	await_answer(redis, PHASE_CALLING);
	send_words(redis, words, count);
}

static void authenticate(struct redis *redis)
{
	const char *user = redis->fleet->user;
	struct error error;
	AUTO_FREE char *password = password_read(redis->fleet->password_file->text, &error);

	if (!password) {
		give_up(redis, error.text);
		return;
	}

	struct bytes words[] = { bytes_of_text("AUTH"), bytes_of_text(user ? user : "default"),
				 bytes_of_text(password) };

	await_answer(redis, PHASE_AUTHENTICATING);
	send_words(redis, words, ARRAY_LENGTH(words));
}

// The reply to AUTH is never quoted, since it may quote the password.
static void take_reply(struct redis *redis, const redisReply *reply)
{
	bool is_error = reply->type == REDIS_REPLY_ERROR;
	const char *advice = is_error ? advice_on(reply->str) : NULL;
	AUTO_FREE char *quote = is_error ? format_text("it says: %.300s", reply->str) : NULL;

	if (redis->phase == PHASE_AUTHENTICATING && reply->type != REDIS_REPLY_STATUS)
		give_up(redis, advice == protected_mode || advice == full
				       ? advice
				       : "it refuses the password; check password-file and user");
	else if (redis->phase == PHASE_AUTHENTICATING)
		send_call(redis, false);
	else if (reply->type == REDIS_REPLY_STRING)
		finish(redis, (struct bytes){ reply->str, reply->len }, NULL);
	else if (reply->type == REDIS_REPLY_NIL && redis->call.command)
		finish(redis, bytes_of_text(""), NULL);
	else if (!is_error)
		give_up(redis, "its answer is not that of weir's script");
	else if (text_starts_with(reply->str, "NOSCRIPT") && !redis->has_sent_script)
		send_call(redis, true);
	else
		give_up(redis, advice ? advice : quote);
}

static void on_readable(struct bufferevent *stream, void *context)
{
	struct redis *redis = context;
	struct evbuffer *input = bufferevent_get_input(stream);
	size_t bytes = evbuffer_get_length(input);
	const char *data = (const char *)evbuffer_pullup(input, -1);
	void *reply = NULL;

	if (!bytes)
		return;

	// A reply must be a string, a status, an error or a number. For an array, a map or a set,
	// hiredis would allocate whatever it claims to need.
	bool is_expected = redis->phase >= PHASE_AUTHENTICATING &&
			   (redis->received_bytes || strchr("$+-:", data[0]));

	redis->has_answered = true;
	redis->received_bytes += bytes;
	if (redis->received_bytes > redis->call.max_answer_bytes + PROTOCOL_BYTES) {
		give_up(redis, "its answer is larger than weir reads");
		return;
	}
	if (!is_expected || redisReaderFeed(redis->reader, data, bytes) != REDIS_OK ||
	    redisReaderGetReply(redis->reader, &reply) != REDIS_OK ||
	    (reply && redis->reader->pos < redis->reader->len)) {
		give_up(redis, "it does not answer as Redis does");
	} else {
		evbuffer_drain(input, bytes);
		if (reply)
			take_reply(redis, reply);
	}
	freeReplyObject(reply);
}

// A port that expects TLS takes the connection, and then hangs up or says nothing.
static void lose_stream(struct redis *redis, const char *cause)
{
	bool may_want_tls = !redis->fleet->redis.uses_tls && !redis->has_answered;
	AUTO_FREE char *why = format_text(
		"%s%s", cause, may_want_tls ? "; if that port speaks TLS, write rediss://" : "");

	give_up(redis, why);
}

static void on_stream_failed(struct bufferevent *stream, short what, void *context)
{
	struct redis *redis = context;
	struct error error;

	dialer_explain_loss(redis->dialer, stream, what, &error);
	lose_stream(redis, error.text);
}

static void on_timeout(evutil_socket_t fd, short what, void *context)
{
	(void)fd, (void)what;
	lose_stream(context, "it does not answer");
}

static void on_dialed(void *context, struct bufferevent *stream, const char *why)
{
	struct redis *redis = context;

	if (!stream) {
		give_up(redis, why);
		return;
	}
	redis->stream = stream;
	redis->reader = must_exist(redisReaderCreate());
	bufferevent_setcb(stream, on_readable, NULL, on_stream_failed, redis);
	bufferevent_enable(stream, EV_READ);
	if (redis->fleet->password_file)
		authenticate(redis);
	else
		send_call(redis, false);
}

struct redis *redis_open(struct event_base *loop, const struct fleet_rule *fleet)
{
	struct redis *redis = allocate_zeroed(1, sizeof(*redis));

	*redis = (struct redis){ .loop = loop,
				 .fleet = fleet,
				 .timer = must_exist(evtimer_new(loop, on_timeout, redis)),
				 .dialer = dialer_open(loop, fleet, on_dialed, redis) };
	return redis;
}

void redis_close(struct redis *redis)
{
	if (!redis)
		return;
	hang_up(redis);
	event_free(redis->timer);
	dialer_close(redis->dialer);
	arena_free(&redis->copies);
	free(redis);
}

void redis_call(struct redis *redis, const struct redis_call *call, answer_handler *handler,
		void *context)
{
	redis->call = *call;
	redis->handler = handler;
	redis->context = context;
	for (size_t i = 0; i < MAX_CALL_ARGUMENTS && call->arguments[i].data; i++)
		redis->call.arguments[i].data =
			memcpy(arena_allocate(&redis->copies, call->arguments[i].count + 1, 1),
			       call->arguments[i].data, call->arguments[i].count);
	if (redis->stream) {
		send_call(redis, false);
	} else {
		redis->phase = PHASE_CONNECTING;
		dialer_dial(redis->dialer);
	}
}

bool redis_is_busy(const struct redis *redis)
{
	return redis->phase != PHASE_IDLE;
}

bool redis_is_connected(const struct redis *redis)
{
	return redis->stream;
}

struct awaited {
	char *text;
	size_t bytes;
	struct error *error;
};

static void keep_answer(void *context, struct bytes answer, const struct error *error)
{
	struct awaited *awaited = context;

	awaited->bytes = answer.count;
	if (error)
		*awaited->error = *error;
	else
		awaited->text =
			memcpy(allocate_zeroed(answer.count + 1, 1), answer.data, answer.count);
}

char *redis_call_and_wait(struct redis *redis, const struct redis_call *call, size_t *bytes,
			  struct error *error)
{
	struct awaited awaited = { .error = error };

	redis_call(redis, call, keep_answer, &awaited);
	while (redis_is_busy(redis))
		event_base_loop(redis->loop, EVLOOP_ONCE);
	redis->context = NULL;
	*bytes = awaited.bytes;
	return awaited.text;
}

struct texts redis_addresses(const struct redis *redis, struct arena *arena)
{
	return dialer_addresses(redis->dialer, arena);
}
