// The reader: the process that makes documents from weir's state, for the server, which cannot read
// that state itself. The server sends a request over a socket, and gets a header and then the text.
#pragma once

#include "rules/rules.h"

enum document {
	DOCUMENT_METRICS,
	DOCUMENT_STATE,
	DOCUMENT_RULES,
	DOCUMENT_BANS,
	DOCUMENT_HISTORY,
	DOCUMENT_COUNT
};

enum { MAX_SEARCH_BYTES = 1024, MAX_CHARTED_SERVICES = 24 };
// It holds the name of a route's series of requests.
enum { SERIES_NAME_BYTES = 3 * (MAX_NAME_LENGTH + 1) };

// The server has parsed the client's query into this. The reader only compares what is in it.
struct document_request {
	enum document document;
	// For DOCUMENT_BANS.
	uint8_t has_prefix;
	struct prefix prefix;
	char substring[MAX_SEARCH_BYTES];
	// For DOCUMENT_HISTORY.
	char services[MAX_CHARTED_SERVICES][SERIES_NAME_BYTES];
};

struct document_header {
	enum { DOCUMENT_MADE, DOCUMENT_FAILED, DOCUMENT_RATIONED } outcome;
	size_t bytes;	   // of the document, or else of the reason why there is none
	uint64_t stale_ns; // until then, every client may be given this one
};

// Answers the requests that come on `channel`. It exits if one is malformed.
_Noreturn void documents_serve(int channel);
