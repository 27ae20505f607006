#include "report/notices.h"

#include <net/if.h>

#include "base/json_struct.h"
#include "base/printable.h"
#include "base/text.h"
#include "report/table.h"

static bool print_if_unprotected(const json_t *interface, FILE *out)
{
	const char *name = json_text_at(interface, "name"),
		   *refusal = json_text_at(interface, "refusal");

	if (json_flag_at(interface, "attached"))
		return false;
	fprintf(out, "%s: %sNOT PROTECTED%s: ", name, colour(out, STYLE_BAD),
		colour(out, STYLE_PLAIN));
	if (!if_nametoindex(name) && !json_text_at(interface, "renamed_to"))
		fputs("it does not exist; the agent attaches it when it does\n", out);
	else if (refusal)
		fprintf(out, "%s\n", refusal);
	else
		fprintf(out, "%s; run `weir reattach`, or the agent\n",
			json_flag_at(interface, "outranked")
				? "another tc filter has come before weir's"
				: "it is new, or has lost a hook");
	return true;
}

void unprotected_print(const json_t *interfaces, FILE *out)
{
	for (size_t i = 0; i < json_array_size(interfaces); i++)
		print_if_unprotected(json_array_get(interfaces, i), out);
}

void differences_print(const json_t *lines, FILE *out)
{
	enum { MOST_LINES = 12 };
	size_t count = json_array_size(lines);

	for (size_t i = 0; i < count && i < MOST_LINES; i++) {
		AUTO_FREE char *line =
			format_text("%s", json_string_value(json_array_get(lines, i)));

		fprintf(out, "  %s\n", text_make_printable(line));
	}
	if (count > MOST_LINES)
		fprintf(out, "  and %zu more changes\n", count - MOST_LINES);
}

void interfaces_print(const json_t *interfaces, FILE *out)
{
	const json_t *interface;
	size_t i;

	json_array_foreach(interfaces, i, interface) {
		const char *why = json_text_at(interface, "why");
		const char *new_name = json_text_at(interface, "renamed_to");
		const char *lower = json_text_at(interface, "stacked_on");

		if (print_if_unprotected(interface, out))
			continue;
		fputs(json_text_at(interface, "name"), out);
		if (new_name)
			fprintf(out, " (now %s)", new_name);
		fprintf(out, ": %s XDP", json_text_at(interface, "mode"));
		if (why)
			fprintf(out, " (%s)", why);
		if (json_flag_at(interface, "ingress"))
			fputs(", and tc", out);
		else if (json_flag_at(interface, "egress"))
			fputs(", and tc for what leaves", out);
		fputc('\n', out);
		if (json_flag_at(interface, "displaced"))
			fputs("  Another has taken its name in the rules, so it is protected only "
			      "until the next `weir up`.\n",
			      out);
		if (lower)
			fprintf(out,
				"  It is stacked on %s, so their packets are charged twice. Name "
				"only one of them.\n",
				lower);
		if (json_flag_at(interface, "bridge_changed"))
			fputs("  Its bridge has changed, so divert and busy may not hold; run "
			      "`weir reattach`, or the agent.\n",
			      out);
		else if (json_flag_at(interface, "cannot_divert"))
			fputs("  It is a bridge's port under br_netfilter, so divert and busy "
			      "reject instead. Attach weir to the bridge.\n",
			      out);
	}
}

void agent_print(const json_t *agent, FILE *out)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct texts features = { 0 };

	json_to_texts(json_object_get(agent, "inactive"), &features, &arena);

	AUTO_FREE char *inactive = texts_join(&features, ", ");

	if (json_flag_at(agent, "needs_restart"))
		fprintf(out,
			"The agent is stuck or from before an upgrade, so these are inactive: %s. "
			"Restart it.\n",
			inactive);
	else if (inactive[0])
		fprintf(out,
			"No agent is running, so these are inactive: %s. Start `weir agent`.\n",
			inactive);
}

char *trial_describe(int64_t confirm_within_s)
{
	char left[SECONDS_TEXT_BYTES];

	if (confirm_within_s < 0)
		return NULL;
	if (!confirm_within_s)
		return format_text("The time to confirm these rules is up; run `weir rollback`.");
	return format_text("Run `weir confirm` within %s, or these rules are rolled back.",
			   seconds_format((uint64_t)confirm_within_s, left));
}

void trial_print(int64_t confirm_within_s, FILE *out)
{
	AUTO_FREE char *trial = trial_describe(confirm_within_s);

	if (trial)
		fprintf(out, "%s%s%s\n", colour(out, STYLE_WARNING), trial,
			colour(out, STYLE_PLAIN));
}

void interruption_print(bool is_interrupted, FILE *out)
{
	if (is_interrupted)
		fputs("A command was interrupted, so other rules than these may be in force. Run "
		      "`weir reattach`.\n",
		      out);
}
