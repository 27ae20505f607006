#include "fleet/bundle.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"

enum { BUNDLE_FORMAT = 1, MAX_HEADER_BYTES = 16384, SHOWN_DIGITS = 8, MAX_LABEL_LENGTH = 64 };

int revision_compare(struct revision_id a, struct revision_id b)
{
	return a.stamp_ms != b.stamp_ms ? THREE_WAY(a.stamp_ms, b.stamp_ms)
					: THREE_WAY(a.number, b.number);
}

uint64_t revision_blamed_in(const char *complaint)
{
	static const char start[] = "revision ";

	return text_starts_with(complaint, start) ? strtoull(complaint + strlen(start), NULL, 10)
						  : 0;
}

static struct bytes take(struct bytes *rest, size_t count)
{
	struct bytes taken = { rest->data, count };

	*rest = (struct bytes){ rest->data + count, rest->count - count };
	return taken;
}

// With its end. It is empty if there is none within `most` bytes.
static struct bytes take_line(struct bytes *rest, size_t most)
{
	const char *end = memchr(rest->data, '\n', MIN(rest->count, most));

	return take(rest, end ? (size_t)(end - rest->data) + 1 : 0);
}

static int read_id(struct bytes numbered, struct bundle *bundle, struct error *error)
{
	char text[MAX_ID_BYTES + 1] = "", *stamp = text;

	*bundle = (struct bundle){ .numbered = numbered, .whole = numbered };

	struct bytes line = take_line(&bundle->whole, MAX_ID_BYTES);

	memcpy(text, line.data, line.count);
	if (!text_to_number(strsep(&stamp, " "), INT64_MAX, &bundle->id.number) || !stamp ||
	    !text_to_number(stamp, INT64_MAX, &bundle->id.stamp_ms))
		return fail_invalid(error, "the revision has no number; push the rules again");
	return 0;
}

static bool split(struct bytes rest, const json_t *sizes, struct bundle *bundle)
{
	const json_t *size;
	size_t i;

	json_array_foreach(sizes, i, size) {
		if (i > MAX_BUNDLE_FILES || !json_is_integer(size) ||
		    (size_t)json_integer_value(size) > rest.count)
			return false;
		*vector_append(&bundle->parts) = take(&rest, (size_t)json_integer_value(size));
	}
	return bundle->parts.count && !rest.count;
}

int bundle_read(struct bytes numbered, struct bundle *bundle, struct error *error)
{
	if (read_id(numbered, bundle, error))
		return -1;

	struct bytes rest = bundle->whole, line = take_line(&rest, MAX_HEADER_BYTES);

	bundle->header = json_loadb(line.data, line.count, 0, NULL);
	bundle->fleet_name = json_text_at(bundle->header, "fleet");
	bundle->author = json_text_at(bundle->header, "author");
	bundle->is_forced = json_flag_at(bundle->header, "forced");
	if (json_count_at(bundle->header, "format") > BUNDLE_FORMAT)
		return fail_invalid(
			error, "revision %" PRIu64 " was pushed by a later weir; upgrade this one",
			bundle->id.number);
	if (json_count_at(bundle->header, "format") != BUNDLE_FORMAT || !bundle->fleet_name ||
	    !bundle->author || bundle->whole.count > MAX_BUNDLE_BYTES ||
	    !split(rest, json_object_get(bundle->header, "bytes"), bundle))
		return fail_invalid(error, "revision %" PRIu64 " is damaged; push the rules again",
				    bundle->id.number);
	return 0;
}

int bundle_take(char *text, size_t bytes, struct bundle *bundle, struct error *error)
{
	int result = text ? bundle_read((struct bytes){ text, bytes }, bundle, error) : -1;

	bundle->own_text = text;
	return result;
}

void bundle_free(struct bundle *bundle)
{
	free(bundle->own_text);
	json_decref(bundle->header);
	free(bundle->parts.items);
	*bundle = (struct bundle){ 0 };
}

int bundle_parse_rules(const struct bundle *bundle, struct rules *rules, struct error *error)
{
	const char *source = arena_format(&rules->arena, "revision %" PRIu64, bundle->id.number);
	struct bytes text = bundle->parts.items[0];

	if (text.count > DOCUMENT_MAX_BYTES)
		return fail_invalid(error, "%s is larger than a rules file may be", source);
	rules->document =
		document_parse(&rules->arena, source, false, text.data, text.count, error);
	if (!rules->document)
		return -1;
	if (rules->document->kind != NODE_MAP || !rules->document->count)
		return fail_invalid(error, "%s holds no rules; push them again", source);
	return 0;
}

// For the caller to free.
static char *label_of(const char *path)
{
	char *label = format_text("%.*s", MAX_LABEL_LENGTH, basename(path));

	for (char *c = label; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr(".-", *c))
			*c = '_';
	return label;
}

static bool read_file_number(const struct bundle *bundle, const char *name, unsigned long *number)
{
	AUTO_FREE char *digits = format_text("%.*s", (int)strcspn(name, "/"), name);

	return text_to_number(digits, bundle->parts.count - 1, number) && *number;
}

int bundle_name_files(const struct bundle *bundle, struct rules *rules, file_saver *save,
		      struct error *error)
{
	AUTO_FREE struct file_names names = { 0 };
	const char **paths =
		(const char **)arena_allocate(&rules->arena, bundle->parts.count, sizeof(*paths));

	rules_list_file_names(rules, &names);

	AUTO_FREE unsigned long *numbers = allocate_zeroed(names.count + 1, sizeof(*numbers));

	for (size_t i = 0; i < names.count; i++)
		if (!read_file_number(bundle, names.items[i]->text, &numbers[i]))
			return fail_at(error, &names.items[i]->place,
				       "it names a file that did not come with it; push the rules "
				       "again with `weir fleet push`");
	for (size_t i = 0; i < names.count; i++) {
		if (!paths[numbers[i]]) {
			AUTO_FREE char *label = label_of(names.items[i]->text);
			char *path = save(bundle->parts.items[numbers[i]], label, error);

			if (!path)
				return -1;
			paths[numbers[i]] = arena_adopt(&rules->arena, path);
		}
		names.items[i]->text = paths[numbers[i]];
	}
	return 0;
}

static char *describe_file(struct bytes content, const char *label, struct error *error)
{
	AUTO_FREE char *digest = digest_of("SHA256", content.data, content.count);

	(void)error;
	return format_text("%s (%zu bytes, %.*s)", label, content.count, SHOWN_DIGITS, digest);
}

int bundle_outline(const struct bundle *bundle, struct node *fleet, struct rules *rules,
		   struct error *error)
{
	if (bundle_parse_rules(bundle, rules, error))
		return -1;
	node_set(&rules->arena, rules->document, "fleet", fleet);
	if (rules_read(rules, error) || bundle_name_files(bundle, rules, describe_file, error))
		return -1;
	node_set(&rules->arena, rules->document, "fleet", NULL);
	return 0;
}

// A file that is named twice travels once.
static int gather_files(struct rules *rules, struct bundle *bundle, struct error *error)
{
	AUTO_FREE struct file_names names = { 0 };
	json_auto_t *numbers = json_object();

	rules_list_file_names(rules, &names);
	vector_for_each(name, &names) {
		const char *path = (*name)->text;
		struct bytes content;

		if (json_object_get(numbers, path))
			continue;
		if (bundle->parts.count > MAX_BUNDLE_FILES)
			return fail_at(error, &(*name)->place,
				       "one file too many to push; the most is %d",
				       MAX_BUNDLE_FILES);

		char *text = file_read(path, MAX_BUNDLE_BYTES, &content.count, error);

		if (!text)
			return -1;
		content.data = arena_adopt(&rules->arena, text);
		json_add_count(numbers, path, bundle->parts.count);
		*vector_append(&bundle->parts) = content;
	}
	vector_for_each(name, &names) {
		uint64_t number = json_count_at(numbers, (*name)->text);
		AUTO_FREE char *label = label_of((*name)->text);

		if (number)
			(*name)->text =
				arena_format(&rules->arena, "%" PRIu64 "/%s", number, label);
	}
	return 0;
}

char *bundle_repack(const struct bundle *bundle, const char *author, bool is_forced, size_t *bytes)
{
	json_auto_t *header = must_exist(json_pack("{si ss ss sb s[]}", "format", BUNDLE_FORMAT,
						   "fleet", bundle->fleet_name, "author", author,
						   "forced", is_forced, "bytes"));
	char *text = NULL;
	FILE *stream = must_exist(open_memstream(&text, bytes));

	vector_for_each(part, &bundle->parts)
		json_array_append_new(json_object_get(header, "bytes"),
				      json_integer((json_int_t)part->count));
	json_dumpf(header, stream, JSON_COMPACT);
	fputc('\n', stream);
	vector_for_each(part, &bundle->parts)
		fwrite(part->data, 1, part->count, stream);
	fclose(stream);
	return must_exist(text);
}

char *bundle_pack(struct rules *rules, const char *author, bool is_forced, size_t *bytes,
		  struct error *error)
{
	CLEANUP(bundle_free) struct bundle bundle = { .fleet_name = rules->fleet.name };

	node_set(&rules->arena, rules->document, "interfaces", NULL);
	node_set(&rules->arena, rules->document, "fleet", NULL);
	if (!rules->document->count) {
		fail_at(error, &rules->document->place,
			"there are no rules here to push; to only count packets, write 'services: "
			"{}'");
		return NULL;
	}
	*vector_append(&bundle.parts) = (struct bytes){ 0 };
	if (gather_files(rules, &bundle, error))
		return NULL;
	bundle.parts.items[0] =
		bytes_of_text(arena_adopt(&rules->arena, document_format(rules->document)));

	char *text = bundle_repack(&bundle, author, is_forced, bytes);

	if (*bytes <= MAX_BUNDLE_BYTES)
		return text;
	free(text);
	fail_invalid(error, "the rules and their files come to more than %d MiB; shorten the lists",
		     MAX_BUNDLE_BYTES >> 20);
	return NULL;
}
