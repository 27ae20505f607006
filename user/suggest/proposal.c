#include "suggest/proposal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/json_struct.h"

enum { LINE_COLUMNS = 80 };

void proposal_free(struct proposal *proposal)
{
	arena_free(&proposal->arena);
	*proposal = (struct proposal){ 0 };
}

bool proposal_has_a_limit(const struct proposal *proposal)
{
	vector_for_each(service, &proposal->services)
		if (service->limits.count)
			return true;
	return false;
}

// The text must be printable ASCII, since YAML also ends a comment at some other characters.
static void print_comment(FILE *out, const char *indent, const char *text)
{
	while (*text) {
		int column = fprintf(out, "%s#", indent);

		do {
			int length = (int)strcspn(text, " ");

			column += fprintf(out, " %.*s", length, text);
			text += length;
			text += strspn(text, " ");
		} while (*text && column + (int)strcspn(text, " ") < LINE_COLUMNS);
		fputc('\n', out);
	}
}

static void print_remarks(FILE *out, const char *indent, const char *label,
			  const struct texts *remarks)
{
	vector_for_each(sentence, remarks) {
		AUTO_FREE char *text = format_text("%s%s", label, *sentence);

		print_comment(out, indent, text);
	}
}

// A guess has at most one address of each family.
static void print_guess(FILE *out, const struct prefix *local, size_t count)
{
	char first[PREFIX_TEXT_BYTES], second[PREFIX_TEXT_BYTES];
	AUTO_FREE char *text = format_text(
		"This host is guessed to be %s%s%s, which most packets are from or to. If that is "
		"wrong, give --local PREFIX.",
		prefix_format(&local[0], first), count > 1 ? " and " : "",
		count > 1 ? prefix_format(&local[1], second) : "");

	print_comment(out, "", text);
}

static void print_preface(FILE *out, const struct proposal *proposal)
{
	AUTO_FREE char *origin = format_text(
		"Suggested by weir from %s: %" PRIu64 " packets in %.1f s. Limits are at least %gx "
		"the busiest second, rounded up, unless a load test sets them.",
		proposal->source, proposal->packets, proposal->seconds, proposal->headroom);

	print_comment(out, "", origin);
	if (proposal->local_is_guessed && proposal->local.count)
		print_guess(out, proposal->local.items, proposal->local.count);
	print_remarks(out, "", "", &proposal->notes);
	print_remarks(out, "", "WARNING: ", &proposal->warnings);
	fprintf(out, "#\n# Load them with: weir up%s -c FILE\n\n",
		proposal->interface ? "" : " INTERFACE");
}

static void print_limit(FILE *out, const struct proposed_limit *limit)
{
	fprintf(out, "      # %s\n      %s: {%srate: %s", limit->reason, limit->name,
		limit->is_per_source ? "per: source, " : "", limit->rate);
	if (limit->burst)
		fprintf(out, ", burst: %" PRIu64, limit->burst);
	fputs("}\n", out);
}

static void print_service(FILE *out, const struct proposed_service *service)
{
	const char *match = service->found.match;

	print_remarks(out, "  ", "", &service->notes);
	fprintf(out, strchr(match, ',') ? "  %s:\n    match: [%s]\n" : "  %s:\n    match: %s\n",
		service->found.name, match);
	if (service->found.is_http || service->found.is_dns)
		fprintf(out, "    protocol: %s\n", service->found.is_dns ? "dns" : "http");
	if (service->limits.count)
		fputs("    limits:\n", out);
	vector_for_each(limit, &service->limits)
		print_limit(out, limit);
}

char *proposal_as_rules(const struct proposal *proposal)
{
	char *text = NULL;
	size_t bytes;
	FILE *out = must_exist(open_memstream(&text, &bytes));

	print_preface(out, proposal);
	// A JSON string is a YAML one.
	json_auto_t *interface = json_string(proposal->interface);

	if (interface) {
		AUTO_FREE char *quoted = must_exist(json_dumps(interface, JSON_ENCODE_ANY));

		fprintf(out, "interfaces: [%s]\n\n", quoted);
	}
	print_comment(out, "",
		      "Refuses nothing, and counts what it would. Delete it once `weir status` "
		      "shows no real client there.");
	fputs("dry-run: true\n\n", out);
	fputs(proposal->services.count ? "services:\n" : "services: {}\n", out);
	vector_for_each(service, &proposal->services) {
		if (service != proposal->services.items)
			fputc('\n', out);
		print_service(out, service);
	}
	fclose(out);
	return must_exist(text);
}

static json_t *prefix_as_json(const struct prefix *prefix)
{
	char text[PREFIX_TEXT_BYTES];

	return json_string(prefix_format(prefix, text));
}

static json_t *service_as_json(const struct proposed_service *service)
{
	const struct peak_of_source *heaviest = service->heaviest;
	json_t *outliers = json_array(), *limits = json_object();

	for (size_t i = 0; i < service->outlier_count; i++)
		json_array_append_new(outliers, json_pack("{so sI}", "source",
							  prefix_as_json(&heaviest[i].source),
							  "peak", (json_int_t)heaviest[i].peak));
	vector_for_each(limit, &service->limits)
		json_object_set_new(
			limits, limit->name,
			json_pack("{ss ss so* ss*}", "rate", limit->rate, "reason", limit->reason,
				  "burst",
				  limit->burst ? json_integer((json_int_t)limit->burst) : NULL,
				  "per", limit->is_per_source ? "source" : NULL));

	json_t *json = json_pack("{ss ss sI sI sI sI so so so}", "match", service->found.match,
				 "unit", service->unit, "seen", (json_int_t)service->seen, "peak",
				 (json_int_t)service->peak, "peak_per_source",
				 (json_int_t)heaviest[0].peak, "peak_sources",
				 (json_int_t)service->peak_sources, "outliers", outliers, "notes",
				 json_from_texts(&service->notes), "limits", limits);

	if (service->seen)
		json_object_set_new(json, "heaviest_source", prefix_as_json(&heaviest[0].source));
	if (service->is_web)
		json_add_count(json, "peak_packets_per_source", service->peak_packets_per_source);
	if (service->found.is_dns)
		json_object_set_new(json, "protocol", json_string("dns"));
	if (service->found.is_http) {
		json_object_set_new(json, "protocol", json_string("http"));
		json_add_count(json, "requests", service->requests.seen);
		json_add_count(json, "peak_requests", service->requests.peak);
		json_add_count(json, "peak_requests_per_source", service->requests.peak_per_source);
	}
	return json;
}

json_t *proposal_as_json(const struct proposal *proposal)
{
	AUTO_FREE char *rules = proposal_as_rules(proposal);
	json_t *local = json_array(), *services = json_object();

	vector_for_each(address, &proposal->local)
		json_array_append_new(local, prefix_as_json(address));
	vector_for_each(service, &proposal->services)
		json_object_set_new(services, service->found.name, service_as_json(service));

	json_t *json = json_pack(
		"{sI sf sf so sb so so so ss}", "packets", (json_int_t)proposal->packets, "seconds",
		proposal->seconds, "headroom", proposal->headroom, "local", local,
		"local_is_guessed", proposal->local_is_guessed, "notes",
		json_from_texts(&proposal->notes), "warnings", json_from_texts(&proposal->warnings),
		"services", services, "source", proposal->source);

	if (proposal->interface) {
		json_object_set_new(json, "interface", json_string(proposal->interface));
		json_add_count(json, "dropped", proposal->dropped_packets);
		json_add_count(json, "refused_by_weir", proposal->refused_packets);
	}
	json_object_set_new(json, "rules", json_string(rules));
	return json;
}
