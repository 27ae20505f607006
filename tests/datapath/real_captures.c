// Replays captures of real traffic, and compares the counts with libpcap's filters.
#include <glob.h>

#include "captures.h"
#include "fixture.h"
#include "replayed.h"

// `port` in a filter does not look past IPv6 extension headers, as `protochain` does.
#define UDP "((ip and udp) or ip6 protochain 17)"
#define DNS "(udp dst port 53 or tcp dst port 53)"
#define SYN "((ip and tcp[13] & 0x12 = 2) or (ip6 and ip6[6] = 6 and ip6[53] & 0x12 = 2))"

static const char rules_text[] = "services:\n"
				 "  dns: {match: [udp/53, tcp/53], limits: {l: {rate: 0 pps}}}\n"
				 "  ssh: {match: tcp/22, limits: {l: {rate: 0 cps}}}\n"
				 "  tcp: {match: tcp/0-65535}\n"
				 "  udp: {match: udp/0-65535}\n";

static const struct {
	const char *path;
	const char *filter;
} counts[] = {
	{ "services.dns.refused", DNS },
	{ "services.ssh.refused", "tcp dst port 22 and " SYN },
	{ "services.ssh.passed", "tcp dst port 22 and not " SYN },
	{ "services.tcp.passed", "tcp and not dst port 22 and not dst port 53" },
	{ "services.udp.passed", UDP " and not " DNS },
};

static void expect_counts_agree(const struct rules *rules, const char *path)
{
	struct replay_options options = { .capture_path = path };
	json_auto_t *snapshot = NULL;
	struct error error;

	assert_succeeds(replay_to_json(rules, &options, &snapshot, &error), error);
	expect_number(count_at_path(snapshot, "passed") + count_at_path(snapshot, "refused"),
		      capture_total(path, "").packets, "In %s.", path);
	for_each_case(count, counts)
		expect_number(count_at_path(snapshot, "%s", count->path),
			      capture_total(path, count->filter).packets, "At %s in %s.",
			      count->path, path);
}

Test(real_captures, agree_with_libpcap)
{
	const char *shared = getenv("WEIR_SHARED");
	AUTO_FREE char *pattern = format_text("%s/captures/*.pcap*", shared ? shared : "../shared");
	AUTO_RULES rules = rules_of(rules_text);
	glob_t found;

	require_kernel();
	if (glob(pattern, 0, NULL, &found))
		skip_because("nothing matches %s; set WEIR_SHARED", pattern);
	for (size_t i = 0; i < found.gl_pathc; i++)
		expect_counts_agree(&rules, found.gl_pathv[i]);
	globfree(&found);
}
