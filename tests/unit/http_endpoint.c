// Where the web server listens, and which Host headers it accepts.
#include "web/http_endpoint.h"

#include "../support/expect.h"

static const struct endpoint_option option = { "--listen", "a port" };

Test(http_endpoint, reads_each_form)
{
	static const char *const cases[][2] = {
		{ "9747", "127.0.0.1:9747" },
		{ "0.0.0.0:1", "0.0.0.0:1" },
		{ "[::]:65535", "[::]:65535" },
		{ "[2001:db8::1]:80", "[2001:db8::1]:80" },
		{ "edge-1.example.org:80", "edge-1.example.org:80" },
	};

	for_each_case(one, cases) {
		CLEANUP(http_endpoint_close) struct http_endpoint endpoint = { 0 };
		struct error error;

		assert_succeeds(http_endpoint_parse(&option, (*one)[0], &endpoint, &error), error);

		AUTO_FREE char *place = http_endpoint_format(&endpoint);

		expect_text(place, (*one)[1]);
	}
}

Test(http_endpoint, refuses_what_is_unclear)
{
	static const char *const cases[] = {
		"",	   ":9747", "0",	"65536",       "99999999999999999999999",
		"-1",	   "::1",   "::1:80",	"[::1]",       "[::1",
		"[::1]80", "[]:80", "[a.b]:80", "192.0.2.1",   "192.0.2.1:",
		"a:http",  "a:1:2", "a b:80",	"http://a:80",
	};

	for_each_case(text, cases) {
		CLEANUP(http_endpoint_close) struct http_endpoint endpoint = { 0 };
		struct error error = { 0 };

		expect_number(http_endpoint_parse(&option, *text, &endpoint, &error), -1, "%s",
			      *text);
		expect_number(error.invalid_input, true, "%s", *text);
	}
}

Test(http_endpoint, answers_to_addresses_and_its_own_names)
{
	static const struct {
		const char *header;
		bool is_answered;
	} cases[] = {
		{ "127.0.0.1:9747", true },
		{ "198.18.0.2", true },
		{ "[2001:db8::2]:8080", true },
		{ "localhost:1234", true },
		{ "bound.example:9747", true },
		{ "NAMED.example.:443", true },
		{ "other.example:9747", false },
		{ "localhost.other.example", false },
		{ "127.0.0.1.other.example", false },
		{ "sub.named.example", false },
		{ "named.exampl", false },
		{ "localhost:80@other.example", false },
		{ "[::1].other.example", false },
		{ "[localhost]", false },
		{ ".", false },
		{ "", false },
	};
	CLEANUP(http_endpoint_close) struct http_endpoint endpoint = { 0 };
	AUTO_FREE char *too_long = format_text("localhost%0*d", MAX_HOST_BYTES, 0);
	struct error error;

	assert_succeeds(http_endpoint_parse(&option, "bound.example:9747", &endpoint, &error),
			error);
	assert_succeeds(http_endpoint_add_name(&endpoint, "named.example", &error), error);
	for_each_case(one, cases)
		expect_number(http_endpoint_answers_to(&endpoint, one->header), one->is_answered,
			      "%s", one->header);
	cr_expect_not(http_endpoint_answers_to(&endpoint, NULL));
	cr_expect_not(http_endpoint_answers_to(&endpoint, too_long));
}
