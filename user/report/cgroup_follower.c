#include "report/cgroup_follower.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/spawn.h"
#include "datapath/cgroups.h"
#include "datapath/maps/state.h"
#include "datapath/store/running.h"
#include "report/run_dir.h"

// How often it looks for what it is not told of: a mount, or anything if inotify is used up.
enum { WATCHED_POLL_MS = 2000, UNWATCHED_POLL_MS = 100 };

// The caller frees it.
static char *lock_name(uint64_t generation)
{
	return format_text("cgroups.%" PRIu64 ".lock", generation);
}

static int open_table(const struct store *store, struct error *error)
{
	return state_open((struct state){ .dir = store->current }, MAP_CGROUPS, error);
}

bool cgroup_follower_is_missing(const struct store *store)
{
	AUTO_CLOSE int table = open_table(store, &(struct error){ 0 });
	AUTO_FREE char *name = lock_name(store_generation());

	// A table that the rules have no use for has one entry.
	return table >= 0 && map_entries(table) > 1 && !run_dir_is_locked(name);
}

// The follower inherits the lock, so it is never missing while it starts.
int cgroup_follower_start(const struct store *store, struct error *error)
{
	static const char *const words[] = { "reattach", "--" FOLLOWER_OPTION, NULL };

	if (!cgroup_follower_is_missing(store))
		return 0;

	AUTO_FREE char *name = lock_name(store_generation());
	AUTO_CLOSE int lock = run_dir_lock(name, error);

	if (lock < 0)
		return -1;
	if (spawn_weir(words, lock, -1) < 0)
		return fail(error, "cannot start the process that follows cgroups: %s",
			    strerror(errno));
	return 0;
}

// Whether standard input is that file. If not, its generation ended before this process began.
static bool holds_lock(const char *path)
{
	struct stat held, named;

	return fstat(STDIN_FILENO, &held) == 0 && stat(path, &named) == 0 &&
	       held.st_ino == named.st_ino && held.st_dev == named.st_dev;
}

static void follow(uint64_t generation, int table, const struct rules *rules)
{
	AUTO_FREE char *current = store_current_dir();
	AUTO_CLOSE int inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	char events[sizeof(struct inotify_event) + NAME_MAX + 1];
	bool is_watched = inotify_add_watch(inotify, current, IN_MOVE_SELF | IN_DELETE_SELF) >= 0;

	while (store_generation() == generation) {
		cgroups_watch(inotify, rules);
		cgroups_enter(table, rules, &(struct error){ 0 });
		poll(&(struct pollfd){ .fd = inotify, .events = POLLIN }, 1,
		     is_watched ? WATCHED_POLL_MS : UNWATCHED_POLL_MS);
		while (inotify >= 0 && read(inotify, events, sizeof(events)) > 0)
			continue;
	}
}

int cgroup_follower_run(struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };
	CLEANUP(rules_free) struct rules rules = { 0 };

	if (store_open(&store, STORE_READ, error))
		return -1;

	uint64_t generation = store_generation();
	AUTO_FREE char *name = lock_name(generation);
	AUTO_FREE char *lock_path = format_text("%s/%s", run_dir(), name);

	if (!holds_lock(lock_path))
		return fail_invalid(error, "weir starts this by itself; run `weir reattach`");

	AUTO_DROP struct manifest *manifest = manifest_read(&store, error);
	AUTO_CLOSE int table = manifest ? open_table(&store, error) : -1;

	if (table < 0 || running_rules(manifest, &rules, error))
		return -1;
	store_close(&store);
	follow(generation, table, &rules);
	unlink(lock_path);
	return 0;
}
