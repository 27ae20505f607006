#include "datapath/store/op_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "datapath/store/store.h"

#define HEADING "weir 1 "

// A host whose clock is never synchronised gives up its doubt here.
enum { MAX_FREED_BYTES = 16 << 20 };

static const char *const file_names[OP_FILE_COUNT] = {
	[FILE_OF_BANS] = "bans",
	[FILE_OF_SWITCHES] = "switches",
	[FILE_OF_IMPOSED] = "automatic-bans",
	[FILE_OF_DOUBTED_BANS] = "doubted-bans",
	[FILE_OF_DOUBTED_IMPOSED] = "doubted-automatic-bans",
	[FILE_OF_FREED] = "doubted-but-lifted",
};

// Several weirs on a host each have a pin directory, but may share the state directory.
static char *owner_suffix(void)
{
	bool is_default = strcmp(store_root_dir(), DEFAULT_PIN_DIR) == 0;
	char *suffix = format_text("%s", is_default ? "" : store_root_dir());

	for (char *slash = suffix; (slash = strchr(slash, '/'));)
		*slash = '-';
	return suffix;
}

static char *path_of(enum op_file_name name)
{
	AUTO_FREE char *suffix = owner_suffix();

	return format_text("%s/%s%s", state_dir(), file_names[name], suffix);
}

static struct clocks clocks_now(void)
{
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	return (struct clocks){ monotonic_ns(),
				(uint64_t)wall.tv_sec * 1000 + (uint64_t)wall.tv_nsec / NS_PER_MS };
}

uint64_t op_file_boot_ms(void)
{
	struct clocks now = clocks_now();

	return now.unix_ms - now.monotonic_ns / NS_PER_MS;
}

struct op_file_place op_file_end(enum op_file_name name)
{
	AUTO_FREE char *path = path_of(name);
	struct stat status;

	if (stat(path, &status))
		return (struct op_file_place){ 0 };
	return (struct op_file_place){ status.st_ino, (uint64_t)status.st_size };
}

// Returns its length. A line that is too long comes in pieces, each of which is damaged.
static size_t read_line(FILE *file, char line[OP_LINE_BYTES])
{
	if (fgets_unlocked(line, OP_LINE_BYTES, file))
		return MAX(strlen(line), 1);
	line[0] = '\0';
	return 0;
}

uint64_t op_stamp_key(uint64_t stamp)
{
	return hash_mix(stamp + 1);
}

static void read_ops(FILE *file, struct op_reading *reading)
{
	struct clocks now = clocks_now();
	char line[OP_LINE_BYTES];
	struct op op;

	for (size_t bytes; (bytes = read_line(file, line));) {
		if (reading->stamps &&
		    !hash_index_get(reading->stamps, op_stamp_key(op_peek_stamp(line)),
				    &(uint32_t){ 0 }))
			continue;
		if (op_parse(line, bytes, reading->is_from_before ? &now : NULL, &op))
			reading->handler(reading->context, &op);
		else
			reading->damaged_lines++;
	}
}

static void read_file(FILE *file, const char *path, const struct stat *status,
		      struct op_reading *reading)
{
	char heading[OP_LINE_BYTES];

	read_line(file, heading);
	if (text_starts_with(heading, HEADING)) {
		reading->fleet_id = (uint32_t)strtoul(heading + strlen(HEADING), NULL, 16);
	} else if (text_starts_with(heading, "weir ")) {
		fail(&reading->problem, "%s is of a format that this weir does not read", path);
		return;
	} else {
		reading->damaged_lines++;
	}
	if (reading->place.id == status->st_ino &&
	    reading->place.bytes <= (uint64_t)status->st_size)
		fseeko(file, (off_t)reading->place.bytes, SEEK_SET);
	read_ops(file, reading);
	if (ferror(file))
		fail(&reading->problem, "%s cannot be read to its end", path);
	else if (!status->st_size)
		fail(&reading->problem, "%s is empty, so whatever it held is lost", path);
	else if (reading->damaged_lines)
		fail(&reading->problem, "%s has %zu damaged line%s, which cannot be restored", path,
		     reading->damaged_lines, reading->damaged_lines == 1 ? "" : "s");
}

void op_file_read(enum op_file_name name, struct op_reading *reading)
{
	AUTO_FREE char *path = path_of(name);
	struct stat status = { 0 };
	bool exists = stat(path, &status) == 0 || (errno != ENOENT && errno != ENOTDIR);
	FILE *file = S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;

	if (file) {
		read_file(file, path, &status, reading);
		fclose(file);
	} else if (exists) {
		fail(&reading->problem, "%s cannot be read: %s", path,
		     status.st_mode && !S_ISREG(status.st_mode) ? "it is not a file"
								: strerror(errno));
	}
	reading->place = (struct op_file_place){ status.st_ino, (uint64_t)status.st_size };
}

// A link leaves the intact lines where they are until they have been written anew.
void op_file_set_aside(enum op_file_name name, struct op_reading *reading)
{
	AUTO_FREE char *path = path_of(name);
	AUTO_FREE char *aside = format_text("%s.damaged", path);

	unlink(aside);
	if (link(path, aside) == 0 || rename(path, aside) == 0)
		fail(&reading->problem, "%s; it is set aside as %s", reading->problem.text, aside);
}

// `heading` may be empty. The caller frees the data.
static struct bytes format_ops(const char *heading, const struct ops *ops)
{
	struct clocks now = clocks_now();
	// Only the pages that are written take memory.
	char *text = must_exist(malloc((ops->count + 1) * OP_LINE_BYTES));
	char *end = stpcpy(text, heading);

	vector_for_each(op, ops)
		end += op_format(op, now, end);
	return (struct bytes){ text, (size_t)(end - text) };
}

int op_file_replace(enum op_file_name name, uint32_t fleet_id, const struct ops *ops,
		    struct error *error)
{
	AUTO_FREE char *suffix = owner_suffix();
	AUTO_FREE char *path = state_dir_writable_path(file_names[name], suffix, error);
	AUTO_FREE char *heading = format_text(HEADING "%08" PRIx32 "\n", fleet_id);

	if (!path)
		return -1;

	struct bytes content = format_ops(heading, ops);
	int result = state_dir_replace(path, content, OUTLASTS_POWER_CUT, error);

	free((void *)content.data);
	return result;
}

int op_file_append(enum op_file_name name, const struct ops *ops, enum durability durability,
		   struct error *error)
{
	AUTO_FREE char *path = path_of(name);
	struct bytes content = format_ops("", ops);
	AUTO_CLOSE int file = open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
	int result = 0;

	if (file < 0 || !file_write_all(file, content) ||
	    (durability == OUTLASTS_POWER_CUT && fdatasync(file)))
		result = fail(error, "cannot write %s: %s", path, strerror(errno));
	free((void *)content.data);
	return result;
}

int op_file_remove(enum op_file_name name, struct error *error)
{
	AUTO_FREE char *path = path_of(name);

	return state_dir_remove(path, error);
}

void op_file_doubt(enum op_file_name name)
{
	AUTO_FREE char *path = path_of(name);
	AUTO_FREE char *kept =
		path_of(name == FILE_OF_BANS ? FILE_OF_DOUBTED_BANS : FILE_OF_DOUBTED_IMPOSED);
	struct error ignored;

	if (!op_file_end(name).id || wall_clock_is_synchronised())
		return;
	if (op_file_end(FILE_OF_FREED).id ||
	    (!op_file_end_doubt(&ignored) &&
	     !op_file_replace(FILE_OF_FREED, 0, &(struct ops){ 0 }, &ignored)))
		(void)!link(path, kept);
}

void op_file_note_freed(const struct ops *freed, enum durability durability)
{
	struct op_file_place end =
		freed->count ? op_file_end(FILE_OF_FREED) : (struct op_file_place){ 0 };
	struct error ignored;

	if (end.id && (end.bytes > MAX_FREED_BYTES ||
		       op_file_append(FILE_OF_FREED, freed, durability, &ignored)))
		op_file_end_doubt(&ignored);
}

int op_file_end_doubt(struct error *error)
{
	return op_file_remove(FILE_OF_DOUBTED_BANS, error) ||
			       op_file_remove(FILE_OF_DOUBTED_IMPOSED, error)
		       ? -1
		       : op_file_remove(FILE_OF_FREED, error);
}
