// What is a call, and what is an error.
#include "script.h"

#define SYN TCP_BIT_SYN
#define ACK TCP_BIT_ACK
#define FIN (TCP_BIT_FIN | ACK)
#define RST (TCP_BIT_RST | ACK)

#define PLAIN "observe: true"
// These never see enough calls to open.
#define TIMEOUT "breaker: {error-count: 1, timeout: 500ms}"
#define SLOW "breaker: {slow: 200ms, slow-ratio: 100%}"

#define GET ASK("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
#define POST ASK("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n")
#define STATUS(code) ANSWER("HTTP/1.1 " #code " Text\r\n\r\n")

// clang-format off
Test(observation, of_connecting_and_closing)
{
	static const struct script scripts[] = {
		{ "a refused SYN", PLAIN, "1 calls, 1 errors", { CLIENT(SYN), SERVER(RST) } },
		{ "an unreachable port", PLAIN, "1 calls, 1 errors", { CLIENT(SYN), UNREACHABLE } },
		{ "a SYN that waits", PLAIN, "1 in flight", { CLIENT(SYN), WAIT_MS(800) } },
		{ "an unanswered SYN and its repeats", PLAIN, "1 calls, 1 errors",
		  { CLIENT(SYN), WAIT_MS(1000), CLIENT(SYN), WAIT_MS(2000), CLIENT(SYN),
		    WAIT_MS(2000), SERVER(RST) } },
		{ "a SYN under a short timeout", TIMEOUT, "1 calls, 1 errors",
		  { CLIENT(SYN), WAIT_MS(500) } },
		{ "a late handshake", PLAIN, "2 calls, 1 errors, 5 ms",
		  { CLIENT(SYN), WAIT_MS(1500), CONNECT, GET, WAIT_MS(5), STATUS(200) } },
		{ "a half-open handshake", TIMEOUT, "nothing",
		  { CLIENT(SYN), SERVER(SYN | ACK), WAIT_MS(2000), SERVER(RST) } },
		{ "an idle connection that is closed", TIMEOUT, "nothing",
		  { CONNECT, WAIT_MS(2000), SERVER(FIN), CLIENT(FIN) } },
		{ "a reset before the answer", PLAIN, "1 calls, 1 errors",
		  { CONNECT, GET, SERVER(RST), SERVER(RST) } },
		{ "a close before the answer", PLAIN, "1 calls, 1 errors",
		  { CONNECT, GET, SERVER(FIN), CLIENT(FIN) } },
		{ "an answer with the close", PLAIN, "1 calls, 7 ms",
		  { CONNECT, GET, WAIT_MS(7), SERVER(FIN, .text = "HTTP/1.0 200 OK\r\n\r\n") } },
		{ "a client that closes first", TIMEOUT, "nothing",
		  { CONNECT, GET, CLIENT(FIN), WAIT_MS(400), SERVER(FIN), WAIT_MS(900) } },
		{ "a client that aborts", TIMEOUT, "nothing",
		  { CONNECT, GET, CLIENT(RST), WAIT_MS(2000), SERVER(RST) } },
		{ "an answer after a half close", PLAIN, "1 calls, 30 ms",
		  { CONNECT, GET, CLIENT(FIN), WAIT_MS(30), STATUS(200) } },
		{ "an ICMP error on an open connection", PLAIN, "1 calls",
		  { CONNECT, GET, UNREACHABLE, STATUS(200) } },
		{ "a connection older than the agent", PLAIN, "1 calls, 9 ms",
		  { GET, WAIT_MS(9), STATUS(200) } },
		{ "data that guesses the handshake", TIMEOUT, "nothing",
		  { CLIENT(SYN), SERVER(SYN | ACK),
		    CLIENT(ACK, .text = "GET / HTTP/1.1\r\n\r\n", .acknowledgement_error = 99999),
		    SERVER(TCP_BIT_RST), WAIT_MS(2000) } },
		{ "a reset that guesses the SYN", PLAIN, "nothing",
		  { CLIENT(SYN), SERVER(RST, .acknowledgement_error = 9999999), SERVER(TCP_BIT_RST),
		    CONNECT } },
	};

	simulated_host.listeners_overflow = true;
	play_scripts(scripts, ARRAY_LENGTH(scripts));
}

Test(observation, of_http)
{
	static const struct script scripts[] = {
		{ "keep-alive", PLAIN, "3 calls, 20 ms",
		  { CONNECT, GET, WAIT_MS(10), STATUS(200), ANSWER("more"), WAIT_MS(900), GET,
		    WAIT_MS(20), STATUS(404), GET, WAIT_MS(30), STATUS(429), SERVER(FIN) } },
		{ "server errors", PLAIN, "3 calls, 2 errors",
		  { CONNECT, GET, STATUS(500), GET, STATUS(301), GET, STATUS(503) } },
		{ "pipelining", PLAIN, "1 calls", { CONNECT, GET, GET, STATUS(200), STATUS(200) } },
		{ "a retransmitted request", TIMEOUT, "1 calls, 40 ms",
		  { CONNECT, ASK("GET /\n\n"), WAIT_MS(20),
		    CLIENT(ACK, .text = "GET /\n\n", .sequence_error = -7), WAIT_MS(20), STATUS(200),
		    CLIENT(ACK, .text = "GET /\n\n", .sequence_error = -7), WAIT_MS(900) } },
		{ "a long poll that waits", PLAIN, "1 in flight", { CONNECT, GET, WAIT_MS(30000) } },
		{ "a long poll", PLAIN, "1 calls, 30000 ms",
		  { CONNECT, GET, WAIT_MS(30000), STATUS(200) } },
		{ "a timeout, answered late", TIMEOUT, "2 calls, 1 errors, 4 ms",
		  { CONNECT, GET, WAIT_MS(900), STATUS(200), GET, WAIT_MS(4), STATUS(200) } },
		{ "a call that is slow already", SLOW, "1 calls, 1 slow, 1 in flight",
		  { CONNECT, GET, WAIT_MS(200) } },
		{ "a slow call that then fails", SLOW, "1 calls, 1 errors, 1 slow, 700 ms",
		  { CONNECT, GET, WAIT_MS(700), STATUS(500) } },
		{ "calls on either side of slow", SLOW, "2 calls, 1 slow, 199 ms",
		  { CONNECT, GET, WAIT_MS(198), STATUS(200), GET, WAIT_MS(200), STATUS(200) } },
		{ "a slow upload", TIMEOUT, "1 calls, 6 ms",
		  { CONNECT, POST, WAIT_MS(400), ASK("abc"), WAIT_MS(400), ASK("def"), WAIT_MS(400),
		    ASK("ghi"), WAIT_MS(6), STATUS(201) } },
		{ "an upload that pauses", TIMEOUT, "1 calls, 6 ms",
		  { CONNECT, POST, WAIT_MS(900), ASK("abcdefgh"), WAIT_MS(900), ASK("i"), WAIT_MS(6),
		    STATUS(201) } },
		{ "an upload that the server tires of", PLAIN, "nothing",
		  { CONNECT, POST, ASK("abc"), WAIT_MS(900), SERVER(FIN) } },
		{ "a whole upload that is never answered", TIMEOUT, "1 calls, 1 errors, 1 in flight",
		  { CONNECT, ASK("PUT /a HTTP/1.1\r\nHost: a\r\ncontent-LENGTH:12\r\n\r\nabcdefghijkl"),
		    WAIT_MS(900) } },
		{ "a chunked upload", TIMEOUT, "1 calls, 1 errors, 1 in flight",
		  { CONNECT, ASK("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"),
		    WAIT_MS(900), ASK("1\r\na\r\n"), WAIT_MS(900), ASK("0\r\n\r\n"), WAIT_MS(900) } },
		{ "a chunked upload that pauses", TIMEOUT, "nothing",
		  { CONNECT, ASK("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"),
		    WAIT_MS(900), ASK("1\r\na\r\n"), WAIT_MS(900) } },
		{ "requests piled on a hung server", TIMEOUT, "1 calls, 1 errors, 1 in flight",
		  { CONNECT, GET, WAIT_MS(300), GET, WAIT_MS(300), GET, WAIT_MS(300) } },
		{ "a WebSocket older than the agent", TIMEOUT, "nothing",
		  { ASK("\x81\x82maskhi"), WAIT_MS(900), SERVER(FIN) } },
		{ "headers that never end", TIMEOUT, "nothing",
		  { CONNECT, ASK("GET / HTTP/1.1\r\n"), WAIT_MS(900), ASK("Host: a\r\n"),
		    WAIT_MS(900), SERVER(FIN) } },
		{ "headers that end late", TIMEOUT, "1 calls, 3 ms",
		  { CONNECT, ASK("GET / HTTP/1.1\r\n"), WAIT_MS(900), ASK("\r\n"), WAIT_MS(3),
		    STATUS(200) } },
		{ "100-continue", TIMEOUT, "1 calls, 1 errors, 8 ms",
		  { CONNECT, POST, STATUS(100), WAIT_MS(900), ASK("abcdefghi"), WAIT_MS(8),
		    STATUS(500) } },
		{ "early hints", TIMEOUT, "1 calls, 1 errors, 1 in flight",
		  { CONNECT, GET, STATUS(103), WAIT_MS(900) } },
		{ "an answer before the body", TIMEOUT, "1 calls",
		  { CONNECT, POST, STATUS(413), ASK("abcdefghi"), WAIT_MS(900), SERVER(RST) } },
		{ "a WebSocket", TIMEOUT, "1 calls",
		  { CONNECT, GET, STATUS(101), ASK("GET "), WAIT_MS(900), ANSWER("frame"),
		    ASK("frame"), SERVER(RST) } },
		{ "a tunnel", TIMEOUT, "1 calls",
		  { CONNECT, ASK("CONNECT a:443 HTTP/1.1\r\n\r\n"), STATUS(200), POST, WAIT_MS(900),
		    SERVER(FIN) } },
		{ "methods beyond the common ones", TIMEOUT, "4 calls, 1 errors, 1 in flight, 4 ms",
		  { CONNECT, GET, STATUS(200), ASK("MKCOL /a HTTP/1.1\r\n\r\n"), WAIT_MS(4),
		    STATUS(201), ASK("M-SEARCH * HTTP/1.1\r\n\r\n"), WAIT_MS(8), STATUS(200),
		    ASK("VERSION-CONTROL /a HTTP/1.0\r\n\r\n"), WAIT_MS(900) } },
		{ "a body that looks like a method", TIMEOUT, "1 calls",
		  { CONNECT, POST, STATUS(413), ASK("PUT IT\r\n"), WAIT_MS(900) } },
		{ "headers that resemble those of a body", TIMEOUT, "1 calls, 1 errors, 1 in flight",
		  { CONNECT, ASK("POST / HTTP/1.1\r\nUpload-Length: 70\r\nX-Total-Length: 70\r\n"
				 "X-Content-Length: 70\r\nContent-Transfer-Encoding: chunked\r\n"
				 "Content-Length: 0\r\n\r\n"), WAIT_MS(900) } },
		{ "a close instead of the next answer", PLAIN, "2 calls, 1 errors",
		  { CONNECT, GET, STATUS(200), GET, SERVER(FIN) } },
		{ "HTTP/2", TIMEOUT, "hidden",
		  { CONNECT, ASK("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), ANSWER("settings"),
		    ASK("settings"), WAIT_MS(900), SERVER(FIN) } },
	};

	play_scripts(scripts, ARRAY_LENGTH(scripts));
}

#define CHANGE_CIPHER { 20, 1 }
#define ALERT { 21, 26 }
#define HANDSHAKE(bytes) { 22, bytes }
#define DATA(bytes) { 23, bytes }
#define TLS12_HELLOS CONNECT, CLIENT_TLS(HANDSHAKE(512)), WAIT_MS(50), SERVER_TLS(HANDSHAKE(1200))
#define TLS12_FINISH HANDSHAKE(37), CHANGE_CIPHER, HANDSHAKE(40)
#define TLS12_OPEN TLS12_HELLOS, CLIENT_TLS(TLS12_FINISH), \
	SERVER_TLS(HANDSHAKE(186), CHANGE_CIPHER, HANDSHAKE(40))
#define TLS13_HELLOS CONNECT, CLIENT_TLS(HANDSHAKE(512)), WAIT_MS(50), \
	SERVER_TLS(HANDSHAKE(122), CHANGE_CIPHER, DATA(23), DATA(900))
#define TLS13_OPEN TLS13_HELLOS, CLIENT_TLS(CHANGE_CIPHER, DATA(69))
#define TICKET DATA(250)
#define HALF_HELLO ASK_BINARY("\x16\3\1\0\x10" "one half")
// With a server's name, and then two protocols that take twelve bytes.
#define HELLO_OFFERING(names) ASK_BINARY("\x16\3\1\0\x4b\1\0\0\x47\3\3" \
	"thirty-two bytes that are random" "\0" "\0\2\x13\1" "\1\0" "\0\x1c" \
	"\0\0\0\6\0\4\0\0\1a" "\0\x10\0\x0e\0\x0c" names)
#define HTTP2_HELLOS CONNECT, HELLO_OFFERING("\x08http/1.1\2h2"), SERVER_TLS(HANDSHAKE(122))

Test(observation, of_tls)
{
	static const struct script scripts[] = {
		{ "a TLS 1.2 handshake", TIMEOUT, "nothing",
		  { TLS12_OPEN, WAIT_MS(900), CLIENT_TLS(ALERT), SERVER(FIN) } },
		{ "TLS 1.2", TIMEOUT, "2 calls, 20 ms",
		  { TLS12_OPEN, CLIENT_TLS(DATA(100)), WAIT_MS(10), SERVER_TLS(DATA(300)),
		    CLIENT_TLS(DATA(100)), WAIT_MS(30), SERVER_TLS(DATA(300)), CLIENT_TLS(ALERT),
		    SERVER(FIN) } },
		{ "a false start", TIMEOUT, "1 calls, 30 ms",
		  { TLS12_HELLOS, CLIENT_TLS(TLS12_FINISH, DATA(100)), WAIT_MS(10),
		    SERVER_TLS(CHANGE_CIPHER, HANDSHAKE(40)), WAIT_MS(20), SERVER_TLS(DATA(300)) } },
		{ "an alert for an answer", PLAIN, "1 calls, 1 errors",
		  { TLS12_OPEN, CLIENT_TLS(DATA(100)), SERVER_TLS(ALERT), SERVER(FIN) } },
		{ "a TLS 1.3 handshake", TIMEOUT, "nothing",
		  { TLS13_OPEN, SERVER_TLS(TICKET, TICKET), WAIT_MS(900), CLIENT_TLS(DATA(19)),
		    SERVER(FIN) } },
		{ "tickets before the request", TIMEOUT, "2 calls, 20 ms",
		  { TLS13_OPEN, SERVER_TLS(TICKET, TICKET), CLIENT_TLS(DATA(100)), WAIT_MS(10),
		    SERVER_TLS(DATA(300)), CLIENT_TLS(DATA(100)), WAIT_MS(30), SERVER_TLS(TICKET) } },
		{ "two tickets after the request", TIMEOUT, "1 calls, 40 ms",
		  { TLS13_OPEN, CLIENT_TLS(DATA(100)), WAIT_MS(1), SERVER_TLS(TICKET),
		    SERVER_TLS(TICKET), WAIT_MS(39), SERVER_TLS(DATA(300)) } },
		{ "one ticket after the request", TIMEOUT, "1 calls, 40 ms",
		  { TLS13_HELLOS, CLIENT_TLS(CHANGE_CIPHER, DATA(69), DATA(100)), WAIT_MS(1),
		    SERVER_TLS(TICKET), WAIT_MS(39), SERVER_TLS(DATA(300)) } },
		{ "no tickets", TIMEOUT, "1 calls, 40 ms",
		  { TLS13_OPEN, CLIENT_TLS(DATA(100)), WAIT_MS(40), SERVER_TLS(DATA(300)),
		    WAIT_MS(900), SERVER(FIN) } },
		{ "tickets and no answer", TIMEOUT, "1 calls, 1 errors, 1 in flight",
		  { TLS13_OPEN, CLIENT_TLS(DATA(100)), SERVER_TLS(TICKET, TICKET), WAIT_MS(900) } },
		{ "a record of several segments", TIMEOUT, "1 calls, 5 ms",
		  { TLS12_OPEN, CLIENT(ACK, .text = "\x17\x03\x03\x20\x01"), WAIT_MS(400),
		    ASK("the middle"), WAIT_MS(400), ASK("the end"), WAIT_MS(5),
		    SERVER_TLS(DATA(300)) } },
		{ "HTTP/2 over TLS 1.2 with ChaCha20", TIMEOUT, "hidden",
		  { HTTP2_HELLOS, CLIENT_TLS(TLS12_FINISH), SERVER_TLS(DATA(64)),
		    CLIENT_TLS(DATA(88), DATA(25)), CLIENT_TLS(DATA(29)), WAIT_MS(900), SERVER(FIN) } },
		{ "HTTP/2 over TLS 1.3, padded", TIMEOUT, "hidden",
		  { HTTP2_HELLOS, CLIENT_TLS(CHANGE_CIPHER, DATA(85)), CLIENT_TLS(DATA(97)),
		    SERVER_TLS(TICKET, TICKET), CLIENT_TLS(DATA(42)), WAIT_MS(900), SERVER(FIN) } },
		{ "HTTP/2 that is offered and declined", TIMEOUT, "1 calls, 1 errors, 1 in flight",
		  { HTTP2_HELLOS, CLIENT_TLS(TLS12_FINISH), CLIENT_TLS(DATA(100)), WAIT_MS(900) } },
		{ "a short request of another protocol", TIMEOUT, "1 calls, 1 errors, 1 in flight",
		  { CONNECT, HELLO_OFFERING("\x08http/1.1\2h9"), SERVER_TLS(HANDSHAKE(122)),
		    CLIENT_TLS(TLS12_FINISH), CLIENT_TLS(DATA(33)), WAIT_MS(900) } },
		{ "a client's certificate", TIMEOUT, "nothing",
		  { TLS13_HELLOS, CLIENT_TLS(CHANGE_CIPHER, DATA(150), DATA(96), DATA(69)),
		    SERVER_TLS(TICKET, TICKET), WAIT_MS(900), SERVER(FIN) } },
		{ "a request after a client's certificate", TIMEOUT, "1 calls, 1 errors, 1 in flight",
		  { TLS13_HELLOS, CLIENT_TLS(CHANGE_CIPHER, DATA(150), DATA(96), DATA(69)),
		    CLIENT_TLS(DATA(100)), WAIT_MS(900) } },
		{ "STARTTLS", TIMEOUT, "1 calls",
		  { CONNECT, ANSWER("220 ready\r\n"), ASK("STARTTLS\r\n"), ANSWER("220 go\r\n"),
		    CLIENT_TLS(HANDSHAKE(512)), SERVER_TLS(HANDSHAKE(1200)), WAIT_MS(900) } },
		{ "a hello that is never answered", TIMEOUT, "1 calls, 1 errors, 1 in flight",
		  { CONNECT, CLIENT_TLS(HANDSHAKE(512)), WAIT_MS(900) } },
		{ "half a hello", TIMEOUT, "nothing",
		  { CONNECT, HALF_HELLO, WAIT_MS(900), SERVER(FIN) } },
		{ "a hello of two segments that is never answered", TIMEOUT, "1 calls, 1 errors, 1 in flight",
		  { CONNECT, HALF_HELLO, ASK("the rest"), WAIT_MS(900) } },
	};

	play_scripts(scripts, ARRAY_LENGTH(scripts));
}

#define PROXY1 "PROXY TCP4 100.64.0.9 198.18.0.2 40000 80\r\n"
#define PROXY2 "\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c"
#define ADDRESSES "twelve bytes"

Test(observation, behind_a_proxy_header)
{
	static const struct script scripts[] = {
		{ "a header alone", TIMEOUT, "nothing",
		  { CONNECT, ASK(PROXY1), WAIT_MS(900), SERVER(FIN) } },
		{ "a binary header in two parts", TIMEOUT, "nothing",
		  { CONNECT, ASK_BINARY(PROXY2), ASK(ADDRESSES), WAIT_MS(900), SERVER(FIN) } },
		{ "a request with the header", TIMEOUT, "1 calls, 1 errors, 5 ms",
		  { CONNECT, ASK(PROXY1 "GET / HTTP/1.1\r\n"), WAIT_MS(900), ASK("\r\n"), WAIT_MS(5),
		    STATUS(500) } },
		{ "an upload with a binary header", TIMEOUT, "1 calls, 1 errors, 1 in flight",
		  { CONNECT, ASK_BINARY(PROXY2 ADDRESSES "PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\n"),
		    WAIT_MS(900), ASK("ab"), WAIT_MS(900) } },
		{ "HTTP/2 after the header", TIMEOUT, "hidden",
		  { CONNECT, ASK(PROXY1), ASK("PRI * HTTP/2.0\r\n\r\n"), WAIT_MS(900) } },
		{ "HTTP/2 with a binary header", TIMEOUT, "hidden",
		  { CONNECT, ASK_BINARY(PROXY2 ADDRESSES "PRI * HTTP/2.0\r\n\r\n"), WAIT_MS(900) } },
		{ "TLS after the header", TIMEOUT, "1 calls, 30 ms",
		  { CONNECT, ASK(PROXY1), CLIENT_TLS(HANDSHAKE(512)), SERVER_TLS(HANDSHAKE(1200)),
		    CLIENT_TLS(TLS12_FINISH), CLIENT_TLS(DATA(100)), WAIT_MS(30),
		    SERVER_TLS(DATA(300)) } },
	};

	play_scripts(scripts, ARRAY_LENGTH(scripts));
}

Test(observation, of_other_protocols)
{
	static const struct script scripts[] = {
		{ "Redis", TIMEOUT, "2 calls, 3 ms",
		  { CONNECT, ASK("*1\r\n$4\r\nPING\r\n"), WAIT_MS(2), ANSWER("+PONG\r\n"),
		    ASK("GET key\r\n"), WAIT_MS(4), ANSWER("-ERR no\r\n") } },
		{ "a greeting", TIMEOUT, "1 calls, 12 ms",
		  { CONNECT, WAIT_MS(900), ANSWER("220 ready\r\n"), WAIT_MS(900), ASK("EHLO a\r\n"),
		    WAIT_MS(12), ANSWER("250 ok\r\n") } },
		{ "a goodbye", PLAIN, "1 calls",
		  { CONNECT, ASK("version\r\n"), ANSWER("VERSION 1\r\n"), ASK("quit\r\n"),
		    SERVER(FIN) } },
		{ "a long goodbye", PLAIN, "1 calls",
		  { CONNECT, ASK("hello"), ANSWER("hello"), ASK("that is all, thank you"),
		    SERVER(FIN) } },
		{ "a close instead of any answer", PLAIN, "1 calls, 1 errors",
		  { CONNECT, ASK("hello"), SERVER(FIN) } },
		{ "a MySQL statement that is closed", TIMEOUT, "1 calls",
		  { CONNECT, ASK_BINARY("\2\0\0\0\x16?"), ANSWER("prepared"),
		    ASK_BINARY("\5\0\0\0\x19\1\0\0\0"), WAIT_MS(900), SERVER(FIN) } },
		{ "datagrams and replies", TIMEOUT, "2 calls, 15 ms",
		  { DATAGRAM("aa?"), WAIT_MS(10), REPLY("aa!"), REPLY("aa!"), DATAGRAM("bb?"),
		    WAIT_MS(20), REPLY("other"), WAIT_MS(900) } },
		{ "replies out of order", TIMEOUT, "4 calls, 20 ms",
		  { DATAGRAM("aa?"), WAIT_MS(10), REPLY("aa!"), DATAGRAM("bb?"), DATAGRAM("cc?"),
		    DATAGRAM("dd?"), WAIT_MS(5), REPLY("dd!"), WAIT_MS(25), REPLY("bb!"),
		    REPLY("cc!"), WAIT_MS(900) } },
		{ "one-way datagrams", PLAIN, "nothing",
		  { DATAGRAM("a"), WAIT_MS(3000), DATAGRAM("b"), WAIT_MS(3000), DATAGRAM("c") } },
		{ "unanswered datagrams", TIMEOUT, "3 calls, 2 errors",
		  { DATAGRAM("zz?"), REPLY("zz!"), DATAGRAM("aa?"), DATAGRAM("bb?"), WAIT_MS(900),
		    REPLY("aa!") } },
		{ "datagrams to a closed port", PLAIN, "2 calls, 2 errors",
		  { DATAGRAM("a"), UNREACHABLE, UNREACHABLE, DATAGRAM("b"), UNREACHABLE } },
		{ "a datagram that is too big", PLAIN, "nothing", { DATAGRAM("a"), TOO_BIG } },
		{ "a reply to nothing", TIMEOUT, "nothing", { REPLY("a"), WAIT_MS(900) } },
		{ "QUIC", TIMEOUT, "1 calls, 6 ms, hidden",
		  { DATAGRAM("\xd0\x6b\x33\x43\xcf", .padding_bytes = 1200), WAIT_MS(6),
		    REPLY("\xd0"), DATAGRAM("\x40"), REPLY("\x40"), DATAGRAM("\x40"),
		    WAIT_MS(900) } },
	};

	play_scripts(scripts, ARRAY_LENGTH(scripts));
}
// clang-format on

Test(observation, blames_a_server_for_an_unanswered_syn_only_while_a_listener_overflows)
{
	static const char *const service = TIMEOUT;

	load_supervised_lanes("", &service, 1);
	for_each_supervised_lane(lane, 0)
	{
		passes(from_initiator(lane_connection(&lane, 1, 0), SYN));
		agent_run_ms(3000);
		expect_text(seen_in(&lane),
			    lane.direction == DIRECTION_IN ? "nothing" : "1 calls, 1 errors");
	}
}

Test(observation, does_not_count_what_a_limit_refuses)
{
	static const char *const service = TIMEOUT ", refuse: reject, limits: {l: {rate: 0 pps}}";

	simulated_host.listeners_overflow = true;
	load_supervised_lanes("", &service, 1);
	for_each_supervised_lane(lane, 0)
	{
		struct tcp_connection refused = lane_connection(&lane, 1, 0);

		expect_lane(&lane, passes(from_initiator(refused, SYN)), false);
		expect_lane(&lane, passes(datagram_of(refused, "a")), false);
		passes(from_responder(refused, RST));
		agent_run_ms(3000);
		expect_text(seen_in(&lane), "nothing");
	}
}

Test(observation, samples_healthy_calls_but_not_errors_when_the_agent_falls_behind)
{
	enum { CALLS = 20000, ERROR_ODDS = 100 };
	static const char *const service = PLAIN;
	struct lane lane = lane_of(0, 0);
	struct tcp_connection connection = lane_connection(&lane, 1, 0);

	load_supervised_lanes("", &service, 1);
	cr_assert(connects(connection));
	for (unsigned i = 0; i < CALLS; i++) {
		initiator_sends(&connection, "GET /\n\n");
		responder_sends(&connection, i % ERROR_ODDS ? "HTTP/1.1 200" : "HTTP/1.1 500");
	}

	const json_t *observed =
		value_at_path(agent_status(), "services.%s.observed", lane.service);

	expect_between(json_count_at(observed, "calls"), CALLS * 85 / 100, CALLS * 115 / 100);
	expect_number(json_count_at(observed, "errors"), CALLS / ERROR_ODDS);
	expect_status("events.unreported", 0);
}
