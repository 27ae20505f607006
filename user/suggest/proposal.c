#include "suggest/proposal.h"

#include <inttypes.h>
#include <stdarg.h>

#include "suggest/load_tests.h"
#include "suggest/service_limits.h"

enum { SHORT_CAPTURE_SECONDS = 30 };

void proposal_remark(json_t *object, const char *key, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	json_array_append_new(json_object_get(object, key), json_vsprintf(format, arguments));
	va_end(arguments);
}

static void add_remarks(json_t *proposal, const struct findings *findings,
			const struct peaks *peaks)
{
	const struct {
		uint64_t count;
		const char *list;
		const char *text;
	} remarks[] = {
		{ findings->ports_not_serving, "notes",
		  "Ports that were tried but seem closed, and have no rule" },
		{ findings->packets_for_others, "notes",
		  "Packets for other hosts, in which no services were sought (see --local)" },
		{ findings->services_left_out, "warnings",
		  "Quieter services that were left out, and have no limit" },
		{ peaks->cut_packets, "warnings",
		  "Packets captured without their ports or flags (use a snap length of 128 or "
		  "more)" },
		{ peaks->hidden_headers, "warnings",
		  "Packets that hide their transport header, which weir refuses under any rules" },
	};

	if (peaks->span_ns < SHORT_CAPTURE_SECONDS * NS_PER_SECOND)
		proposal_remark(
			proposal, "notes",
			"So short a sample may miss the real peaks. Take one at the busiest hour.");
	for (size_t i = 0; i < ARRAY_LENGTH(remarks); i++)
		if (remarks[i].count)
			proposal_remark(proposal, remarks[i].list, "%s: %" PRIu64 ".",
					remarks[i].text, remarks[i].count);
}

static json_t *addresses_of(const struct host *host)
{
	json_t *addresses = json_array();
	char text[PREFIX_TEXT_BYTES];

	vector_for_each(address, &host->addresses)
		json_array_append_new(addresses, json_string(prefix_format(address, text)));
	return addresses;
}

int propose(const struct findings *findings, const struct peaks *peaks,
	    const struct margins *margins, json_t **proposal, struct error *error)
{
	const struct load_test *load_tests[MAX_SUGGESTED_SERVICES] = { 0 };
	int result = load_tests_assign(margins, findings, peaks, load_tests, error);

	*proposal =
		json_pack("{sI sf sf so sb s[] s[] s{}}", "packets", (json_int_t)peaks->packets,
			  "seconds", (double)peaks->span_ns / NS_PER_SECOND, "headroom",
			  margins->headroom, "local", addresses_of(peaks->host), "local_is_guessed",
			  peaks->host->is_guessed, "notes", "warnings", "services");
	add_remarks(*proposal, findings, peaks);
	for (size_t i = 0; i < findings->services.count; i++)
		proposal_add_service(*proposal, &findings->services.items[i], &peaks->services[i],
				     load_tests[i], margins->headroom);
	return result;
}

bool proposal_has_a_limit(const json_t *proposal)
{
	const char *name;
	const json_t *service;

	json_object_foreach(json_object_get(proposal, "services"), name, service)
		if (json_object_size(json_object_get(service, "limits")))
			return true;
	return false;
}
