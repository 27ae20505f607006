// The rules and the requests with which the framing of HTTP is tested.
#pragma once

#include "http_ends.h"

enum { PORT = 80, SINGLE_PORT, OUTBOUND_PORT, HUNDRED_PORT };

#define POST(lines) "POST /a HTTP/1.1\r\n" lines "\r\n\r\n"
#define CHUNKED POST("Transfer-Encoding: chunked")
#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define SHUT GET("/shut")

// Nothing gets past the route `shut`, and each client may have one request in flight on `single`.
void load_framing_rules(void);
void reload_framing_rules(void);

// Another address each time, of each family in turn.
struct prefix newcomer(void);
struct http_ends connect_outbound(void);
