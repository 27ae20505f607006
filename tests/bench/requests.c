// The time that the programs take over an admitted request: at XDP, at tc ingress, and at tc egress
// for its answer. Each frame is a test run of its own, timed by the kernel, less an empty
// program's.
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <err.h>
#include <inttypes.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>
#include <linux/tcp.h>
#include <stdio.h>
#include <string.h>

#include "driver.h"
#include "subject.h"

enum {
	CONNECTIONS = 64,
	SERVER_PORT = 8000,
	REQUEST_BYTES = 600,
	PAGE_BYTES = 612,
	TIMED_REQUESTS = 200000,
	// A run that took longer was interrupted.
	INTERRUPTED_NS = 20000,
};

#define SERVER_ADDRESS 0xc6120002
#define FIRST_CLIENT_ADDRESS 0x64400001

#define BROWSER_HEADERS \
	"Host: shop.example\r\n" \
	"Connection: keep-alive\r\n" \
	"sec-ch-ua: \"Chromium\";v=\"130\", \"Not?A_Brand\";v=\"99\"\r\n" \
	"sec-ch-ua-mobile: ?0\r\n" \
	"User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) " \
	"Chrome/130.0.0.0 Safari/537.36\r\n" \
	"Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8\r\n" \
	"Sec-Fetch-Site: same-origin\r\n" \
	"Sec-Fetch-Mode: navigate\r\n" \
	"Referer: http://shop.example/\r\n" \
	"Accept-Encoding: gzip, deflate, br\r\n" \
	"Accept-Language: en-GB,en;q=0.9\r\n"
#define ANSWER_HEAD \
	"HTTP/1.1 200 OK\r\nServer: nginx/1.22.1\r\nDate: Sat, 02 Jan 2027 12:00:00 GMT\r\n" \
	"Content-Type: text/html\r\nContent-Length: 612\r\n" \
	"Last-Modified: Fri, 01 Jan 2027 12:00:00 GMT\r\nConnection: keep-alive\r\n" \
	"ETag: \"6b371a40-264\"\r\nAccept-Ranges: bytes\r\n\r\n"

static const struct row {
	const char *name;
	unsigned routes;
	unsigned keys;
	bool is_behind_proxy;
	double target_ns;
} rows[] = {
	{ "three limits", 1, 100, false, 1000 },
	{ "three limits, behind a proxy", 1, 100, true, 1000 },
	{ "1,000 routes, a million keys", 1000, 1000000, false, 1500 },
};

struct segment {
	struct ethhdr ethernet;
	struct iphdr ip;
	struct tcphdr tcp;
	char data[1400];
} __attribute__((packed));

struct conversation {
	uint32_t client;
	uint32_t next[DIRECTION_COUNT]; // sequence numbers, by the direction in which they go
};

struct mean {
	double sum_ns;
	unsigned count;
};

struct bench {
	struct subject subject;
	int floor;
	struct mean of_hook[HOOK_KIND_COUNT];
	struct mean of_floor;
};

static unsigned run(int program, const struct segment *segment, size_t bytes, struct mean *mean)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = segment, .data_size_in = (__u32)bytes);

	if (bpf_prog_test_run_opts(program, &options))
		err(EXIT_FAILURE, "cannot run a frame");
	if (options.duration < INTERRUPTED_NS) {
		mean->sum_ns += options.duration;
		mean->count++;
	}
	return options.retval;
}

static void run_hook(struct bench *bench, enum hook_kind hook, const struct segment *segment,
		     size_t bytes)
{
	if (run(program_fd(&bench->subject.program, hook, LINK_KIND_ETHERNET), segment, bytes,
		&bench->of_hook[hook]) !=
	    (hook == HOOK_KIND_XDP ? XDP_PASS : (unsigned)TC_ACT_UNSPEC))
		errx(EXIT_FAILURE, "a segment was held back");
}

static void send_segment(struct bench *bench, struct conversation *conversation,
			 enum direction direction, bool is_syn, const char *data)
{
	bool is_in = direction == DIRECTION_IN;
	size_t data_bytes = strlen(data), bytes = offsetof(struct segment, data) + data_bytes;
	struct segment segment = {
		.ethernet.h_proto = htons(ETH_P_IP),
		.ip = { .version = 4, .ihl = 5, .ttl = 64, .protocol = IPPROTO_TCP },
		.tcp = { .doff = 5, .syn = is_syn, .ack = !is_syn || !is_in },
	};

	segment.ip.tot_len = htons((uint16_t)(bytes - ETH_HLEN));
	segment.ip.saddr = htonl(is_in ? conversation->client : SERVER_ADDRESS);
	segment.ip.daddr = htonl(is_in ? SERVER_ADDRESS : conversation->client);
	segment.tcp.source = htons(is_in ? UINT16_MAX : SERVER_PORT);
	segment.tcp.dest = htons(is_in ? SERVER_PORT : UINT16_MAX);
	segment.tcp.seq = htonl(conversation->next[direction]);
	segment.tcp.ack_seq = htonl(conversation->next[!direction]);
	memcpy(segment.data, data, data_bytes);
	conversation->next[direction] += (uint32_t)data_bytes + is_syn;
	if (is_in)
		run_hook(bench, HOOK_KIND_XDP, &segment, bytes);
	run_hook(bench, is_in ? HOOK_KIND_INGRESS : HOOK_KIND_EGRESS, &segment, bytes);
	run(bench->floor, &segment, bytes, &bench->of_floor);
}

// The caller frees it. A key's debt lasts for the whole run.
static char *rules_for(const struct row *row)
{
	char *text;
	size_t bytes;
	FILE *rules = open_memstream(&text, &bytes);

	fprintf(rules,
		"capacity: 4000000\nproxies: [%s]\nservices:\n  shop:\n    match: tcp/%d\n"
		"    protocol: http\n    limits:\n"
		"      each-client: {per: source, rate: 1M requests/s}\n"
		"      each-user: {per: header X-User-Id, rate: 1 request/m, burst: 100000}\n"
		"    routes:\n",
		row->is_behind_proxy ? "100.64.0.0/24" : "127.0.0.1", SERVER_PORT);
	for (unsigned i = 0; i < row->routes; i++)
		fprintf(rules,
			"      r%u: {method: GET, path: /shelf%u/:id, limits: {all: {rate: 10M "
			"requests/s}}}\n",
			i, i);
	fclose(rules);
	return text;
}

static void write_request(const struct row *row, unsigned number, char text[REQUEST_BYTES + 1])
{
	int bytes = snprintf(text, REQUEST_BYTES,
			     "GET /shelf%u/%u HTTP/1.1\r\n" BROWSER_HEADERS
			     "%sX-User-Id: %u\r\nCookie: id=",
			     number * 7 % row->routes, number % 5000,
			     row->is_behind_proxy ? "X-Forwarded-For: 198.19.17.201\r\n" : "",
			     number % row->keys);

	memset(text + bytes, 'c', (size_t)(REQUEST_BYTES - bytes));
	memcpy(text + REQUEST_BYTES - strlen("\r\n\r\n"), "\r\n\r\n", sizeof("\r\n\r\n"));
}

static double hook_ns(const struct bench *bench, enum hook_kind hook)
{
	return bench->of_hook[hook].sum_ns / bench->of_hook[hook].count -
	       bench->of_floor.sum_ns / bench->of_floor.count;
}

// Returns whether the target is met.
static bool measure(const struct row *row, int floor)
{
	AUTO_FREE char *rules = rules_for(row);
	AUTO_FREE char *answer = format_text(ANSWER_HEAD "%*s", PAGE_BYTES, "");
	struct bench bench = { .subject.has_every_hook = true, .floor = floor };
	struct conversation conversations[CONNECTIONS] = { 0 };
	unsigned untimed = row->keys + CONNECTIONS;
	uint64_t counted = 0;

	subject_load(&bench.subject, rules, DIRECTION_IN);
	for (uint32_t i = 0; i < CONNECTIONS; i++) {
		conversations[i].client = FIRST_CLIENT_ADDRESS + i;
		send_segment(&bench, &conversations[i], DIRECTION_IN, true, "");
		send_segment(&bench, &conversations[i], DIRECTION_OUT, true, "");
	}
	for (unsigned i = 0; i < untimed + TIMED_REQUESTS; i++) {
		char request[REQUEST_BYTES + 1];

		if (i == untimed) {
			memset(bench.of_hook, 0, sizeof(bench.of_hook));
			bench.of_floor = (struct mean){ 0 };
		}
		write_request(row, i, request);
		send_segment(&bench, &conversations[i % CONNECTIONS], DIRECTION_IN, false, request);
		send_segment(&bench, &conversations[i % CONNECTIONS], DIRECTION_OUT, false, answer);
	}
	for (size_t i = 1; i <= row->routes; i++)
		counted += subject_tally(&bench.subject, bench.subject.rules.services.items[i].name)
				   .requests;
	if (counted != untimed + TIMED_REQUESTS)
		errx(EXIT_FAILURE, "the routes counted %" PRIu64 " requests", counted);

	double request_ns = hook_ns(&bench, HOOK_KIND_XDP) + hook_ns(&bench, HOOK_KIND_INGRESS);
	double total_ns = request_ns + hook_ns(&bench, HOOK_KIND_EGRESS);

	printf("%-30s %8.0f %8.0f %8.0f %8.0f%s\n", row->name, request_ns, total_ns - request_ns,
	       total_ns, row->target_ns, total_ns > row->target_ns ? "  MISSED" : "");
	subject_free(&bench.subject);
	return total_ns <= row->target_ns;
}

int main(int count, char **arguments)
{
	struct driver driver = driver_open();
	bool is_met = true;

	printf("%-30s %8s %8s %8s %8s\n", "", "REQUEST", "ANSWER", "BOTH", "TARGET");
	for (size_t i = 0; i < ARRAY_LENGTH(rows); i++)
		if (count < 2 || strstr(rows[i].name, arguments[1]))
			is_met &= measure(&rows[i], driver_floor(&driver, DIRECTION_OUT));
	driver_close(&driver);
	return !is_met;
}
