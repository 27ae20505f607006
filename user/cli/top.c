#include "report/status/top.h"

#include <curses.h>

#include <unistd.h>

#include "cli/command.h"
#include "report/live.h"
#include "rules/units.h"

#define SHORTEST_INTERVAL_NS (100 * NS_PER_MS)

enum { PLAIN_COLUMNS = 80 };

static const struct option_spec top_options[] = {
	{ "interval", 'i', "DURATION", "between frames (1s)", false },
	{ "once", 0, NULL, "print one frame and exit, as it does in a pipe", false },
	{ 0 },
};

struct view {
	uint64_t interval_ns;
	struct snapshot *before; // null at first, and after weir was down
	struct snapshot *after;	 // null while weir is down
	uint64_t taken_ns;
	struct top_frame frame;
	struct error trouble;
};

static void view_close(struct view *view)
{
	snapshot_free(&view->before);
	snapshot_free(&view->after);
}

// Without an earlier snapshot, the rates are zero.
static void view_update(struct view *view)
{
	snapshot_free(&view->before);
	view->before = view->after;
	view->after = live_snapshot(&view->trouble);

	uint64_t now_ns = monotonic_ns();

	view->frame = (struct top_frame){ view->before ? view->before : view->after, view->after,
					  (double)(now_ns - view->taken_ns) / NS_PER_SECOND };
	view->taken_ns = now_ns;
}

static void write_to_screen(void *context, const char *text, enum style style)
{
	(void)context;
	attr_set(style == STYLE_HEADING ? A_BOLD : A_NORMAL, (short)style, NULL);
	addstr(text);
}

static void start_colours(void)
{
	static const short foregrounds[STYLE_COUNT] = { [STYLE_HEADING] = -1,
							[STYLE_BAD] = COLOR_RED,
							[STYLE_WARNING] = COLOR_YELLOW,
							[STYLE_GOOD] = COLOR_GREEN };

	if (!colour_is_wanted(stdout) || start_color() == ERR)
		return;
	use_default_colors();
	for (enum style style = STYLE_HEADING; style < STYLE_COUNT; style++)
		init_pair((short)style, foregrounds[style], -1);
}

// The last column is left empty, since writing in it would wrap the line.
static void draw(const struct view *view)
{
	erase();
	if (view->after)
		top_write(&view->frame, COLS - 1, LINES - 1, write_to_screen, NULL);
	else
		write_to_screen(NULL, view->trouble.text, STYLE_BAD);
	move(LINES - 1, 0);
	clrtoeol();
	write_to_screen(NULL, "q quits. `weir why ADDRESS` explains a source.", STYLE_PLAIN);
	refresh();
}

// Returns false to quit.
static bool wait_for_next_frame(const struct view *view)
{
	for (uint64_t now_ns; (now_ns = monotonic_ns()) < view->taken_ns + view->interval_ns;) {
		draw(view);
		timeout((int)((view->taken_ns + view->interval_ns - now_ns) / NS_PER_MS) + 1);

		int key = getch();

		if (key == 'q' || key == 'Q' || !isatty(STDIN_FILENO))
			return false;
	}
	return true;
}

static int run_on_screen(struct view *view, struct error *error)
{
	SCREEN *screen = newterm(NULL, stdout, stdin);

	if (!screen)
		return fail(error,
			    "the terminal named by TERM is unknown; set TERM=xterm, or use --once");
	cbreak();
	noecho();
	curs_set(0);
	start_colours();
	while (wait_for_next_frame(view))
		view_update(view);
	endwin();
	delscreen(screen);
	return 0;
}

static int run_top(const struct arguments *arguments, struct error *error)
{
	CLEANUP(view_close) struct view view = { .interval_ns = NS_PER_SECOND };
	const char *interval = option_value(arguments, "interval");

	if (interval && duration_parse(interval, &view.interval_ns, error))
		return fail_invalid(error, "--interval: %s", error->text);
	if (view.interval_ns < SHORTEST_INTERVAL_NS || view.interval_ns > NS_PER_HOUR)
		return fail_invalid(error, "--interval is from 100ms to 1h");
	view_update(&view);
	if (view.after && isatty(STDOUT_FILENO) && isatty(STDIN_FILENO) &&
	    !option_value(arguments, "once") && !option_value(arguments, "json"))
		return run_on_screen(&view, error);
	if (view.after) {
		usleep((useconds_t)(view.interval_ns / 1000));
		view_update(&view);
	}
	if (!view.after) {
		*error = view.trouble;
		return -1;
	}

	json_auto_t *report = top_to_json(&view.frame);

	if (!print_if_json(arguments, report))
		top_write(&view.frame, PLAIN_COLUMNS, 0, write_to_stream, stdout);
	return 0;
}

COMMAND(top_command) = {
	.name = "top",
	.topic = TOPIC_SEEING,
	.operands = "",
	.summary = "watch each service's rates, and the heaviest sources",
	.examples = "  weir top\n"
		    "  weir top --once --interval 5s\n",
	.options = { top_options },
	.run = run_top,
};
