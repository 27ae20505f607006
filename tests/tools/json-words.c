// Flattens the JSON on standard input to PATH=VALUE lines, such as services.dns.refused=3, which a
// shell reads without starting a process for each question.
#include <err.h>
#include <jansson.h>

#include "base/memory.h"

// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth
static void print_flat(const char *path, json_t *value)
{
	const char *key, *dot = path[0] ? "." : "";
	json_t *member;
	size_t index;

	json_object_foreach(value, key, member) {
		AUTO_FREE char *inner = format_text("%s%s%s", path, dot, key);

		print_flat(inner, member);
	}
	json_array_foreach(value, index, member) {
		AUTO_FREE char *inner = format_text("%s%s%zu", path, dot, index);

		print_flat(inner, member);
	}
	if (json_is_string(value)) {
		printf("%s=%s\n", path, json_string_value(value));
	} else if (!json_is_object(value) && !json_is_array(value)) {
		AUTO_FREE char *text = must_exist(json_dumps(value, JSON_ENCODE_ANY));

		printf("%s=%s\n", path, text);
	}
}

int main(void)
{
	json_error_t error;
	json_auto_t *document = json_loadf(stdin, 0, &error);

	if (!document)
		errx(EXIT_FAILURE, "line %d is not JSON: %s", error.line, error.text);
	print_flat("", document);
	return EXIT_SUCCESS;
}
