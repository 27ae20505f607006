// How the admit server reads an asker's request, and what it makes of it for the programs.
#include "../support/expect.h"
#include "web/admit/request.h"

#define START "GET /shop HTTP/1.1\r\n"

static struct asking read_text(const char *text)
{
	return asking_read((struct span){ text, strlen(text) });
}

static void expect_rebuilt(const char *fields, const char *client_header, const char *expected)
{
	AUTO_FREE char *text = format_text(START "%s\r\n", fields);
	struct asking asking = read_text(text);
	CLEANUP(buffer_free) struct buffer head = { 0 };

	expect_number(asking.problem, ASKING_IS_SOUND, "For '%s'.", fields);
	asking_rebuild(&asking, client_header, &head);
	buffer_add(&head, "", 1);
	expect_text(head.data, expected);
}

Test(asking, rebuilds_the_request_without_the_askers_own_fields)
{
	expect_rebuilt(
		"Host: weir\r\nx-forwarded-URI:  /a?b=c \r\nCookie: a=b\r\nContent-Length: 7\r\n"
		"X-Forwarded-Method: POST\r\nTransfer-Encoding: chunked\r\nConnection: x\r\n"
		"X-Forwarded-For: 100.64.0.1\r\nX-Forwarded-Host: shop.test\r\n"
		"X-Forwarded-Uri: /second\r\nEmpty:\r\n",
		"x-forwarded-for",
		"POST /a?b=c HTTP/1.1\r\nHost:shop.test\r\nCookie:a=b\r\n"
		"X-Forwarded-For:100.64.0.1\r\nEmpty:\r\n\r\n");
	expect_rebuilt("", "", "GET / HTTP/1.1\r\n\r\n");
}

Test(asking, keeps_a_clients_text_on_its_line)
{
	expect_rebuilt("X-Forwarded-Uri: /a b\t\x7f\xc3\xa9\nX-User: 1\rz\r\n"
		       "X-Forwarded-Method: M.X /\n\r\nX-Forwarded-Host: a\nb\r\n"
		       "Agent: a\n\nX-Forwarded-For: 100.64.0.2\r\r\n",
		       "",
		       "M_X___ /a%20b%09%7F\xc3\xa9%0AX-User:%201%0Dz HTTP/1.1\r\nHost:a b\r\n"
		       "Agent:a  X-Forwarded-For: 100.64.0.2 \r\n\r\n");
}

Test(asking, gives_every_target_a_form_that_the_programs_read)
{
	expect_rebuilt("X-Forwarded-Uri: ?a\r\n", "", "GET /?a HTTP/1.1\r\n\r\n");
	expect_rebuilt("X-Forwarded-Uri: *\r\n", "", "GET * HTTP/1.1\r\n\r\n");
	expect_rebuilt("X-Forwarded-Uri: HTTPS://a/b\r\n", "", "GET HTTPS://a/b HTTP/1.1\r\n\r\n");
}

Test(asking, puts_the_askers_client_after_any_that_another_header_names)
{
	expect_rebuilt("X-Forwarded-For: 100.64.0.1\r\nX-Real-IP: 100.64.0.2\r\n", "x-real-ip",
		       "GET / HTTP/1.1\r\nX-Forwarded-For:100.64.0.1\r\nX-Real-IP:100.64.0.2\r\n"
		       "x-real-ip:100.64.0.1\r\n\r\n");
}

Test(asking, adds_only_the_askers_peer_to_another_header)
{
	expect_rebuilt("X-Forwarded-For: 100.64.0.1\r\nX-Forwarded-For: 100.64.0.2, 100.64.0.3\r\n",
		       "x-real-ip",
		       "GET / HTTP/1.1\r\nX-Forwarded-For:100.64.0.1\r\n"
		       "X-Forwarded-For:100.64.0.2, 100.64.0.3\r\nx-real-ip:100.64.0.3\r\n\r\n");
	expect_rebuilt("", "x-real-ip", "GET / HTTP/1.1\r\n\r\n");
}

Test(asking, knows_what_is_wrong_and_whether_another_request_can_follow)
{
	static const struct {
		const char *text;
		enum asking_problem problem;
		bool keeps_alive;
	} cases[] = {
		{ START "Content-Length: 0\r\n\r\n", ASKING_IS_SOUND, true },
		{ "HEAD /shop?deny=403 HTTP/1.1\r\n\r\n", ASKING_IS_SOUND, true },
		{ "GET /shop?fallback=3 HTTP/1.0\r\n\r\n", ASKING_IS_SOUND, false },
		{ START "Connection: Close\r\n\r\n", ASKING_IS_SOUND, false },
		{ START "Content-Length: 5\r\n\r\n", ASKING_IS_SOUND, false },
		{ START "Transfer-Encoding: chunked\r\n\r\n", ASKING_IS_SOUND, false },
		{ "POST /shop HTTP/1.1\r\n\r\n", ASKING_METHOD, true },
		{ "GET /shop?deny=401 HTTP/1.1\r\n\r\n", ASKING_QUERY, true },
		{ "GET /shop?fallback=0 HTTP/1.1\r\n\r\n", ASKING_QUERY, true },
		{ START " folded: line\r\n\r\n", ASKING_IS_MALFORMED, false },
		{ START "Name : value\r\n\r\n", ASKING_IS_MALFORMED, false },
		{ START "a\nb: value\r\n\r\n", ASKING_IS_MALFORMED, false },
		{ START ": value\r\n\r\n", ASKING_IS_MALFORMED, false },
		{ START "Unfinished: head", ASKING_IS_MALFORMED, false },
		{ "GET /shop HTTP/1.1\n", ASKING_IS_MALFORMED, false },
		{ "PRI * HTTP/2.0\r\n\r\n", ASKING_IS_MALFORMED, false },
		{ "\r\n\r\n", ASKING_IS_MALFORMED, false },
	};

	for_each_case(one, cases) {
		struct asking asking = read_text(one->text);

		expect_number(asking.problem, one->problem, "For '%s'.", one->text);
		expect_number(asking.keeps_alive, one->keeps_alive, "For '%s'.", one->text);
	}
}

Test(asking, finds_a_heads_end_wherever_it_is_split)
{
	static const char head[] = START "A: b\n\nc\n\r\nD: e\r\n\r\n";
	AUTO_FREE char *text = format_text("%s" START, head);

	for (size_t seen = 0; seen < strlen(head); seen++) {
		expect_number(asking_head_bytes(text, seen, 0), 0, "After %zu.", seen);
		expect_number(asking_head_bytes(text, strlen(text), seen), strlen(head));
	}
	expect_number(asking_head_bytes("GET /\nA", 7, 0), 6);
}
