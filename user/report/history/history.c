#include "report/history/history.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/printable.h"
#include "report/run_dir.h"

#define HISTORY_FILE "history"
#define FORMAT "weir history 1"

enum { SIGNATURE_BYTES = sizeof(((struct history *)0)->signature) };

static const char *signature_format(char text[SIGNATURE_BYTES])
{
	AUTO_FREE char *boot = boot_id();

	snprintf(text, SIGNATURE_BYTES, FORMAT " %s", boot);
	return text;
}

static struct history *map(int file, int flags)
{
	void *data = mmap(NULL, sizeof(struct history), PROT_READ | PROT_WRITE, flags, file, 0);

	return data == MAP_FAILED ? NULL : data;
}

// Returns null unless there is one of this format and this boot.
static struct history *open_kept(int access, int sharing)
{
	AUTO_FREE char *path = format_text("%s/" HISTORY_FILE, run_dir());
	AUTO_CLOSE int file = open(path, access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	char signature[SIGNATURE_BYTES];
	struct stat status;

	if (file < 0 || fstat(file, &status) || status.st_size != sizeof(struct history))
		return NULL;

	struct history *history = map(file, sharing);

	if (history &&
	    strncmp(history->signature, signature_format(signature), SIGNATURE_BYTES) != 0)
		history_close(&history);
	return history;
}

// All of it is allocated now, since a page that a full directory could not give later would be a
// SIGBUS. For the same reason a file that readers may have mapped is unlinked, and never cut short.
static struct history *begin(struct error *error)
{
	AUTO_FREE char *path = format_text("%s/" HISTORY_FILE, run_dir());

	unlink(path);

	AUTO_CLOSE int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	int cause = file < 0 ? errno : posix_fallocate(file, 0, sizeof(struct history));
	struct history *history = cause ? NULL : map(file, MAP_SHARED);

	if (!history) {
		fail(error,
		     "the last hour is not kept: cannot make %s: %s; give that folder %zu MiB, and "
		     "restart the agent",
		     path, strerror(cause ? cause : errno), (sizeof(struct history) >> 20) + 1);
		unlink(path);
		return NULL;
	}
	(void)!getrandom(&history->salt, sizeof(history->salt), GRND_INSECURE);
	signature_format(history->signature);
	return history;
}

struct history *history_keep(struct error *error)
{
	struct history *history = open_kept(O_RDWR, MAP_SHARED);

	return history ? history : begin(error);
}

struct history *history_read(void)
{
	struct history *history = open_kept(O_RDONLY, MAP_PRIVATE);

	return history ? history : must_exist(map(-1, MAP_PRIVATE | MAP_ANONYMOUS));
}

void history_close(struct history **history)
{
	if (*history)
		munmap(*history, sizeof(**history));
	*history = NULL;
}

json_t *history_name_to_json(const char *name, size_t most_bytes)
{
	AUTO_FREE char *copy = must_exist(strndup(name, most_bytes));

	return *copy ? json_string(text_make_printable(copy)) : NULL;
}

const char *rule_format(struct counter_label label, char text[RULE_TEXT_BYTES])
{
	bool names_service = label.service && (!label.limit || label.is_of_requests);

	snprintf(text, RULE_TEXT_BYTES, "%s%s%s", names_service ? label.service : "",
		 names_service ? "." : "",
		 label.limit && !names_service ? label.limit : label.reason);
	return text;
}

struct spell *spells_add(struct spells *spells, const char rule[RULE_TEXT_BYTES], uint32_t first_s,
			 uint32_t last_s, uint32_t now_s)
{
	struct spell *spell = vector_append(spells);

	text_make_printable(memcpy(spell->rule, rule, sizeof(spell->rule) - 1));
	spell->first_seconds_ago = now_s - MIN(first_s, now_s);
	spell->seconds_ago = now_s - MIN(last_s, now_s);
	return spell;
}

json_t *spells_to_json(const struct spells *spells)
{
	char address[PREFIX_TEXT_BYTES];
	json_t *listed = json_array();

	vector_for_each(spell, spells)
		json_array_append_new(
			listed,
			json_pack("{ss ss* ss* sI so* sI sI sb}", "rule", spell->rule, "service",
				  spell->service[0] ? spell->service : NULL, "address",
				  spell->address.length ? prefix_format(&spell->address, address)
							: NULL,
				  counted_name(spell->is_of_requests), (json_int_t)spell->packets,
				  "peak_per_second",
				  spell->peak_per_second
					  ? json_integer((json_int_t)spell->peak_per_second)
					  : NULL,
				  "first_seconds_ago", (json_int_t)spell->first_seconds_ago,
				  "seconds_ago", (json_int_t)spell->seconds_ago, "dry_run",
				  spell->is_dry_run));
	return listed;
}
