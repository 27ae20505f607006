#include "agent/sockets.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/log.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/unix_socket.h"
#include "report/run_dir.h"

enum { MAX_REPORT_BYTES = 8192, REPORTS_PER_WAKE = 64, STATUS_BACKLOG = 16, STATUS_SECONDS = 2 };
// Bad reports get a line in the log no more often than this.
enum { QUIET_SECONDS = 10 };

struct agent_sockets {
	struct event_base *loop;
	struct socket_handlers handlers;
	int lock;
	struct event *reports;
	struct event *status;
	struct event *quiet_ends;
	uint64_t unlogged_reports;
	struct error last_unlogged;
};

static void begin_quiet(struct agent_sockets *sockets)
{
	event_add(sockets->quiet_ends, &(struct timeval){ .tv_sec = QUIET_SECONDS });
}

static void on_quiet_ended(evutil_socket_t fd, short what, void *context)
{
	struct agent_sockets *sockets = context;

	(void)fd, (void)what;
	if (!sockets->unlogged_reports)
		return;
	log_line("further reports that could not be used: %" PRIu64 "; the last: %s",
		 sockets->unlogged_reports, sockets->last_unlogged.text);
	sockets->unlogged_reports = 0;
	begin_quiet(sockets);
}

static void note_bad_report(struct agent_sockets *sockets, const struct error *error)
{
	if (evtimer_pending(sockets->quiet_ends, NULL)) {
		sockets->unlogged_reports++;
		sockets->last_unlogged = *error;
		return;
	}
	log_line("%s", error->text);
	begin_quiet(sockets);
}

// The last line of a datagram that was cut short might name another latency or address.
static void take_reports(struct agent_sockets *sockets, char *lines, bool is_cut)
{
	while (lines) {
		char *line = strsep(&lines, "\n");
		struct error error;
		int result = is_cut && !lines ? fail(&error,
						     "a datagram of reports is over %d bytes, and "
						     "its end is lost; send fewer in each",
						     MAX_REPORT_BYTES)
					      : sockets->handlers.on_report(
							sockets->handlers.context, line, &error);

		if (result)
			note_bad_report(sockets, &error);
	}
}

static void on_reports(evutil_socket_t fd, short what, void *context)
{
	char text[MAX_REPORT_BYTES + 1];
	ssize_t bytes;

	(void)what;
	for (int i = 0;
	     i < REPORTS_PER_WAKE && (bytes = recv(fd, text, MAX_REPORT_BYTES, MSG_TRUNC)) >= 0;
	     i++) {
		text[MIN(bytes, MAX_REPORT_BYTES)] = '\0';
		take_reports(context, text, bytes > MAX_REPORT_BYTES);
	}
}

static void on_status_sent(struct bufferevent *stream, void *context)
{
	(void)context;
	bufferevent_free(stream);
}

static void on_status_failed(struct bufferevent *stream, short what, void *context)
{
	(void)what;
	on_status_sent(stream, context);
}

static void on_status(evutil_socket_t fd, short what, void *context)
{
	struct agent_sockets *sockets = context;
	int connection = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	(void)what;
	if (connection < 0)
		return;

	json_auto_t *status = sockets->handlers.describe(sockets->handlers.context);
	AUTO_FREE char *text = must_exist(json_dumps(status, JSON_COMPACT));
	struct bufferevent *stream = must_exist(
		bufferevent_socket_new(sockets->loop, connection, BEV_OPT_CLOSE_ON_FREE));

	bufferevent_setcb(stream, NULL, on_status_sent, on_status_failed, NULL);
	bufferevent_set_timeouts(stream, NULL, &(struct timeval){ .tv_sec = STATUS_SECONDS });
	bufferevent_write(stream, text, strlen(text));
}

// Returns null on failure.
static struct event *serve(struct agent_sockets *sockets, const char *name, int type, gid_t group,
			   event_callback_fn on_ready, struct error *error)
{
	struct sockaddr_un address = run_dir_socket(name);

	if (!address.sun_path[0]) {
		fail(error, "%s is too long a path for a socket; set WEIR_RUN_DIR to a shorter one",
		     run_dir());
		return NULL;
	}
	unlink(address.sun_path);

	int fd = unix_socket_make(address.sun_path, type, STATUS_BACKLOG, group, error);

	return fd < 0 ? NULL : loop_watch(sockets->loop, fd, on_ready, sockets);
}

static void stop_serving(struct event *event, const char *name)
{
	if (!event)
		return;
	unlink(run_dir_socket(name).sun_path);
	event_close(event);
}

struct agent_sockets *agent_sockets_open(struct event_base *loop, struct socket_handlers handlers,
					 const char *report_group, struct error *error)
{
	gid_t group;

	if (group_find(report_group, &group, error))
		return NULL;

	struct agent_sockets *sockets = allocate_zeroed(1, sizeof(*sockets));

	*sockets = (struct agent_sockets){ .loop = loop,
					   .handlers = handlers,
					   .quiet_ends = must_exist(
						   evtimer_new(loop, on_quiet_ended, sockets)),
					   .lock = run_dir_lock(AGENT_LOCK, error) };
	if (sockets->lock >= 0)
		sockets->reports =
			serve(sockets, REPORT_SOCKET, SOCK_DGRAM, group, on_reports, error);
	if (sockets->reports)
		sockets->status =
			serve(sockets, STATUS_SOCKET, SOCK_STREAM, NO_GROUP, on_status, error);
	if (sockets->status)
		return sockets;
	agent_sockets_close(sockets);
	return NULL;
}

void agent_sockets_close(struct agent_sockets *sockets)
{
	stop_serving(sockets->reports, REPORT_SOCKET);
	stop_serving(sockets->status, STATUS_SOCKET);
	on_quiet_ended(-1, 0, sockets);
	event_free(sockets->quiet_ends);
	close_pointed_to(&sockets->lock);
	free(sockets);
}
