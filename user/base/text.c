#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_COMPARED_LENGTH = 64, MAX_TYPING_MISTAKES = 2 };

char *text_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]); end--)
		end[-1] = '\0';
	return text;
}

bool text_copy_trimmed(char *buffer, size_t buffer_bytes, const char *text)
{
	while (isspace((unsigned char)*text))
		text++;

	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	if (length >= buffer_bytes)
		return false;
	memcpy(buffer, text, length);
	buffer[length] = '\0';
	return true;
}

bool text_to_number(const char *text, unsigned long max, unsigned long *number)
{
	char *end;

	text += strspn(text, " \t");
	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	*number = strtoul(text, &end, 10);
	return !errno && *number <= max && !end[strspn(end, " \t\r\n")];
}

static size_t edit_distance(const char *a, const char *b)
{
	size_t row[MAX_COMPARED_LENGTH + 1], b_length = strnlen(b, MAX_COMPARED_LENGTH);

	for (size_t j = 0; j <= b_length; j++)
		row[j] = j;
	for (size_t i = 0; i < MAX_COMPARED_LENGTH && a[i]; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < b_length; j++) {
			size_t replaced = diagonal + (tolower(a[i] & 0xff) != tolower(b[j] & 0xff));

			diagonal = row[j + 1];
			row[j + 1] = MIN(replaced, MIN(row[j], row[j + 1]) + 1);
		}
	}
	return row[b_length];
}

void choices_add(struct choices *choices, const char *word)
{
	size_t distance = edit_distance(choices->typed, word), used = strlen(choices->all);

	if (distance <= MAX_TYPING_MISTAKES && 2 * distance <= strlen(word) &&
	    (!choices->nearest || distance < choices->nearest_distance)) {
		choices->nearest = word;
		choices->nearest_distance = distance;
	}
	if (used + strlen(word) + sizeof("choose from ") <= sizeof(choices->all))
		snprintf(choices->all + used, sizeof(choices->all) - used, "%s%s",
			 used ? ", " : "choose from ", word);
}

const char *choices_advice(struct choices *choices)
{
	if (choices->nearest)
		snprintf(choices->all, sizeof(choices->all), "did you mean %s?", choices->nearest);
	return choices->all[0] ? choices->all : "there are none";
}

char *texts_join(const struct texts *texts, const char *separator)
{
	char *joined = NULL;
	size_t bytes;
	FILE *stream = must_exist(open_memstream(&joined, &bytes));

	vector_for_each(text, texts)
		fprintf(stream, "%s%s", text == texts->items ? "" : separator, *text);
	fclose(stream);
	return joined;
}
