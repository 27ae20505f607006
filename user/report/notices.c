#include "report/notices.h"

#include <net/if.h>

#include "base/json_struct.h"
#include "base/printable.h"
#include "base/text.h"
#include "report/table.h"

static void print_unprotected(const struct interface_status *interface, FILE *out)
{
	const struct listed_interface *listed = &interface->listed;

	fprintf(out, "%s: %sNOT PROTECTED%s: ", listed->name, colour(out, STYLE_BAD),
		colour(out, STYLE_PLAIN));
	if (!if_nametoindex(listed->name) && !interface->renamed_to)
		fputs("it does not exist; the agent attaches it when it does\n", out);
	else if (listed->refusal)
		fprintf(out, "%s\n", listed->refusal);
	else
		fprintf(out, "%s; run `weir reattach`, or the agent\n",
			interface->is_outranked ? "another tc filter has come before weir's"
						: "it is new, or has lost a hook");
}

static void print_protected(const struct interface_status *interface, FILE *out)
{
	const struct listed_interface *listed = &interface->listed;
	bool has_xdp = !listed_interface_is_in_tc_mode(listed);

	fputs(listed->name, out);
	if (interface->renamed_to)
		fprintf(out, " (now %s)", interface->renamed_to);
	fprintf(out, has_xdp ? ": %s XDP" : ": %s", listed->mode);
	if (listed->why)
		fprintf(out, " (%s)", listed->why);
	if (has_xdp && interface->has_ingress)
		fputs(", and tc", out);
	else if (has_xdp && interface->has_egress)
		fputs(", and tc for what leaves", out);
	fputc('\n', out);
	if (listed->is_displaced)
		fputs("  Another has taken its name in the rules, so it is protected only until "
		      "the "
		      "next `weir up`.\n",
		      out);
	if (interface->stacked_on)
		fprintf(out,
			"  It is stacked on %s, so their packets are charged twice. Name only one "
			"of them.\n",
			interface->stacked_on);
	if (interface->has_bridge_changed)
		fputs("  Its bridge has changed, so divert and busy may not hold; run "
		      "`weir reattach`, or the agent.\n",
		      out);
	else if (listed->cannot_divert)
		fputs("  It is a bridge's port under br_netfilter, so divert and busy reject "
		      "instead. Attach weir to the bridge.\n",
		      out);
}

void interfaces_print(const struct interface_statuses *interfaces, FILE *out)
{
	vector_for_each(interface, interfaces)
		if (interface->is_attached)
			print_protected(interface, out);
		else
			print_unprotected(interface, out);
}

void unprotected_print(const struct interface_statuses *interfaces, FILE *out)
{
	vector_for_each(interface, interfaces)
		if (!interface->is_attached)
			print_unprotected(interface, out);
}

json_t *interfaces_to_json(const struct interface_statuses *interfaces)
{
	static const struct json_member members[] = {
		JSON_MEMBER(struct interface_status, is_attached, "attached"),
		JSON_MEMBER(struct interface_status, is_outranked, "outranked"),
		JSON_MEMBER(struct interface_status, has_egress, "egress"),
		JSON_MEMBER(struct interface_status, has_ingress, "ingress"),
		JSON_MEMBER(struct interface_status, has_bridge_changed, "bridge_changed"),
		JSON_OPTIONAL(struct interface_status, renamed_to, "renamed_to"),
		JSON_OPTIONAL(struct interface_status, stacked_on, "stacked_on"),
		{ 0 },
	};
	json_t *written = json_array();

	vector_for_each(interface, interfaces) {
		json_t *entry = listed_interface_describe(&interface->listed);

		json_object_update_new(entry, json_from_struct(members, interface));
		json_array_append_new(written, entry);
	}
	return written;
}

static void print_asking(struct agent_presence agent, FILE *out)
{
	AUTO_FREE char *unasked = texts_join(&agent.unasked, ", ");

	if (agent.needs_admit && !agent.admits)
		fputs("No agent serves --admit, so no https request is limited. Start `weir agent "
		      "--admit PATH`.\n",
		      out);
	if (agent.unasked.count)
		fprintf(out,
			"Nobody has asked about %s yet. A server must ask about each request; see "
			"docs/asking.md.\n",
			unasked);
}

void agent_print(struct agent_presence agent, FILE *out)
{
	const char *separator = ", so these are inactive: ";

	print_asking(agent, out);
	if (!agent.inactive)
		return;
	fputs(agent.needs_restart ? "The agent is stuck or from before an upgrade"
				  : "No agent is running",
	      out);
	for (size_t i = 0; agent.inactive >> i; i++) {
		if (agent.inactive & 1U << i) {
			fprintf(out, "%s%s", separator, agent_need_names[i]);
			separator = ", ";
		}
	}
	fputs(agent.needs_restart ? ". Restart it.\n" : ". Start `weir agent`.\n", out);
}

json_t *agent_to_json(struct agent_presence agent)
{
	json_t *unasked = agent.needs_admit ? json_from_texts(&agent.unasked) : NULL;

	return json_pack("{sb so so so* so* so*}", "running", agent.is_running, "needed_for",
			 agent_needs_describe(agent.needed_for), "inactive",
			 agent_needs_describe(agent.inactive), "needs_restart",
			 json_true_or_absent(agent.needs_restart), "admits",
			 agent.needs_admit ? json_boolean(agent.admits) : NULL, "unasked", unasked);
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
