#include "datapath/store/store.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"

static bool is_on_bpffs(const char *path)
{
	struct statfs filesystem;

	return statfs(path, &filesystem) == 0 && filesystem.f_type == BPF_FS_MAGIC;
}

static int make_root(const char *root, struct error *error)
{
	AUTO_FREE char *copy = format_text("%s", root);
	const char *parent = dirname(copy);
	struct stat found;

	if (!is_on_bpffs(root) && !is_on_bpffs(parent))
		return fail(error,
			    "%s is not on a BPF filesystem; run `mount -t bpf bpf %s`, or set "
			    "WEIR_PIN_DIR to a folder on one",
			    root, access(root, F_OK) == 0 ? root : parent);
	if (mkdir(root, S_IRWXU) && errno != EEXIST)
		return fail(error,
			    "cannot make %s: %s; run weir as root, with the filesystem writable",
			    root, strerror(errno));
	// By default anyone may make a directory in a BPF filesystem, and then move what is in it.
	if (lstat(root, &found) == 0 && found.st_uid != 0 && found.st_uid != geteuid())
		return fail(error,
			    "%s belongs to user %u, who could replace the rules; remove it, or run "
			    "weir as that user",
			    root, found.st_uid);
	return 0;
}

// `weir down` may remove the directory while this process waits for its lock.
static bool is_still_named(int dir, const char *path)
{
	struct stat held, named;

	return dir >= 0 && fstat(dir, &held) == 0 && stat(path, &named) == 0 &&
	       held.st_ino == named.st_ino;
}

const char *store_root_dir(void)
{
	const char *root = getenv("WEIR_PIN_DIR");

	return root && root[0] ? root : DEFAULT_PIN_DIR;
}

char *store_current_dir(void)
{
	return format_text("%s/current", store_root_dir());
}

static char *next_dir(void)
{
	return format_text("%s/next", store_root_dir());
}

bool store_is_changing(void)
{
	AUTO_FREE char *path = next_dir();

	return access(path, F_OK) == 0;
}

uint64_t store_generation(void)
{
	AUTO_FREE char *path = store_current_dir();
	struct stat dir;

	return stat(path, &dir) ? 0 : dir.st_ino;
}

// A process that Ctrl-Z stopped with the lock would hold up every other, and a rollback too.
static void defer_suspension(bool defers)
{
	sigset_t suspension;

	sigemptyset(&suspension);
	sigaddset(&suspension, SIGTSTP);
	sigprocmask(defers ? SIG_BLOCK : SIG_UNBLOCK, &suspension, NULL);
}

static void say_waiting(int signal_number)
{
	static const char note[] =
		"Waiting for another weir command; `lslocks` shows which, in case it is stopped.\n";
	int cause = errno;

	(void)signal_number;
	if (write(STDERR_FILENO, note, sizeof(note) - 1) < 0)
		errno = cause;
}

// As flock(), but someone at a terminal learns why it takes over a second.
static int lock_dir(int dir, int operation)
{
	if (!isatty(STDERR_FILENO))
		return flock(dir, operation);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = say_waiting, .sa_flags = SA_RESTART },
		  NULL);
	alarm(1);

	int result = flock(dir, operation);

	alarm(0);
	return result;
}

int store_open(struct store *store, enum store_access access, struct error *error)
{
	static const int locks[] = {
		[STORE_PEEK] = LOCK_UN,
		[STORE_READ] = LOCK_SH,
		[STORE_TRY_READ] = LOCK_SH | LOCK_NB,
		[STORE_WRITE] = LOCK_EX,
		[STORE_CREATE] = LOCK_EX,
	};
	const char *root = store_root_dir();

	*store = (struct store){
		.root = format_text("%s", root),
		.current = store_current_dir(),
		.next = next_dir(),
		.hooks = format_text("%s/hooks", root),
		.lock = -1,
	};
	for (;;) {
		if (access == STORE_CREATE && make_root(root, error))
			return -1;

		AUTO_CLOSE int dir = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		if (dir < 0 && errno != ENOENT)
			return fail(error, "cannot open %s: %s; run weir with sudo", root,
				    strerror(errno));
		// What lies in an ordinary directory is not weir's to read or remove.
		if (access != STORE_CREATE && !is_on_bpffs(root))
			return 0;
		defer_suspension(true);
		if (dir >= 0 && lock_dir(dir, locks[access]))
			return errno == EWOULDBLOCK
				       ? STORE_BUSY
				       : fail(error, "cannot lock %s: %s", root, strerror(errno));
		if (is_still_named(dir, root)) {
			store->lock = take_fd(&dir);
			return 0;
		}
	}
}

int store_lock_part(const struct store *store, enum store_part part, bool waits,
		    struct store_part_lock *lock, struct error *error)
{
	// Only directories can be locked here, and these two stay put while the store is open.
	const char *path = part == STORE_PART_BANS ? store->current : store->hooks;
	AUTO_CLOSE int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0 || lock_dir(dir, LOCK_EX | (waits ? 0 : LOCK_NB)))
		return errno == EWOULDBLOCK
			       ? STORE_BUSY
			       : fail(error, "cannot lock %s: %s", path, strerror(errno));
	*lock = (struct store_part_lock){ true, take_fd(&dir) };
	return 0;
}

void store_unlock_part(struct store_part_lock *lock)
{
	if (lock->is_held)
		close_pointed_to(&lock->dir);
	lock->is_held = false;
}

void store_close(struct store *store)
{
	if (!store->root)
		return;
	close_pointed_to(&store->lock);
	defer_suspension(false);
	free(store->root);
	free(store->current);
	free(store->next);
	free(store->hooks);
	*store = (struct store){ 0 };
}

bool store_is_up(const struct store *store)
{
	return store->lock >= 0 && access(store->current, F_OK) == 0;
}

bool store_was_interrupted(const struct store *store)
{
	return store->lock >= 0 && access(store->next, F_OK) == 0;
}

static int empty_next(const struct store *store, struct error *error)
{
	AUTO_DIR *dir = opendir(store->next);

	if (!dir && errno != ENOENT)
		return fail(error, "cannot open %s: %s", store->next, strerror(errno));

	int fd = dir ? dirfd(dir) : -1;

	for (const char *name; fd >= 0 && (name = dir_next(dir));)
		unlinkat(fd, name, 0);
	return 0;
}

int store_begin(const struct store *store, struct error *error)
{
	if (empty_next(store, error))
		return -1;
	if ((mkdir(store->next, S_IRWXU) && errno != EEXIST) ||
	    (mkdir(store->hooks, S_IRWXU) && errno != EEXIST))
		return fail(error, "cannot make a folder in %s: %s", store->root, strerror(errno));
	return 0;
}

int store_link_rest(const struct store *store, struct error *error)
{
	AUTO_DIR *dir = opendir(store->current);
	int problem = dir ? 0 : errno;

	for (const char *name; !problem && (name = dir_next(dir));) {
		AUTO_FREE char *from = format_text("%s/%s", store->current, name);
		AUTO_FREE char *to = format_text("%s/%s", store->next, name);

		if (link(from, to) && errno != EEXIST)
			problem = errno;
	}
	return problem ? fail(error, "cannot link the pins of %s: %s", store->current,
			      strerror(problem))
		       : 0;
}

int store_commit(const struct store *store, struct error *error)
{
	if (renameat2(AT_FDCWD, store->next, AT_FDCWD, store->current,
		      store_is_up(store) ? RENAME_EXCHANGE : 0))
		return fail(error, "cannot rename %s: %s", store->next, strerror(errno));
	return 0;
}

int store_retire(const struct store *store, struct error *error)
{
	if (empty_next(store, error))
		return -1;
	if (rename(store->current, store->next) && errno != ENOENT)
		return fail(error, "cannot rename %s: %s", store->current, strerror(errno));
	return 0;
}

int store_tidy(const struct store *store, struct error *error)
{
	if (store->lock < 0)
		return 0;
	if (empty_next(store, error))
		return -1;
	if (rmdir(store->next) && errno != ENOENT)
		return fail(error, "cannot remove %s: %s", store->next, strerror(errno));
	if (store_is_up(store))
		return 0;
	// These fail, rightly, on a directory that still holds something or is a mount point.
	rmdir(store->hooks);
	rmdir(store->root);
	return 0;
}

int pin_create(const char *dir, const char *name, int object, struct error *error)
{
	AUTO_FREE char *path = format_text("%s/%s", dir, name);

	return bpf_obj_pin(object, path) ? fail(error, "cannot pin %s: %s", path, strerror(errno))
					 : 0;
}

bool pin_exists(const char *dir, const char *name)
{
	AUTO_FREE char *path = format_text("%s/%s", dir, name);

	return access(path, F_OK) == 0;
}

int pin_open(const char *dir, const char *name, struct error *error)
{
	AUTO_FREE char *path = format_text("%s/%s", dir, name);
	int object = bpf_obj_get(path);

	if (object >= 0)
		return object;
	return fail(error, "cannot open %s: %s; %s", path, strerror(errno),
		    errno == ENOENT ? "run `weir down`, then `weir up`" : "run weir with sudo");
}

int pin_remove(const char *dir, const char *name, struct error *error)
{
	AUTO_FREE char *path = format_text("%s/%s", dir, name);

	return unlink(path) && errno != ENOENT
		       ? fail(error, "cannot remove %s: %s", path, strerror(errno))
		       : 0;
}

int pin_create_blob(const char *dir, const char *name, const void *data, size_t bytes,
		    struct error *error)
{
	AUTO_CLOSE int map = blob_create(name, data, bytes, error);

	return map < 0 ? -1 : pin_create(dir, name, map, error);
}

int pin_open_blob(const char *dir, const char *name, struct blob *blob, struct error *error)
{
	AUTO_CLOSE int map = pin_open(dir, name, error);

	return map < 0 ? -1 : blob_open(blob, map, error);
}

int store_carry_pin(const struct store *store, const char *name, const char *next_name,
		    struct error *error)
{
	if (!pin_exists(store->current, name))
		return 0;

	AUTO_CLOSE int object = pin_open(store->current, name, error);

	return object < 0 ? -1 : pin_create(store->next, next_name, object, error);
}

int pin_write_json(const char *dir, const char *name, const json_t *json, struct error *error)
{
	AUTO_FREE char *text = must_exist(json_dumps(json, JSON_COMPACT));

	return pin_create_blob(dir, name, text, strlen(text), error);
}

int pin_read_json(const char *dir, const char *name, json_t **json, struct error *error)
{
	CLEANUP(blob_close) struct blob text = { 0 };

	if (pin_open_blob(dir, name, &text, error))
		return -1;
	*json = json_loadb(text.data, text.bytes, 0, NULL);
	return 0;
}
