#include "agent/agent.h"

#include <string.h>

#include "cli/command.h"
#include "web/admit/admit.h"
#include "web/supervisor.h"
#include "web/web.h"

static const struct option_spec agent_options[] = {
	{ "listen", 0, "[HOST:]PORT", "serve /metrics and the dashboard; a bare port is local",
	  false },
	{ "listen-name", 0, "NAME", "answer requests for this host name too", true },
	{ "admit", 0, "PATH|ADDRESS:PORT", "answer there whether to admit a request", false },
	{ "admit-group", 0, "GROUP", "let this group ask at that path too, besides root", false },
	{ "report-group", 0, "GROUP", "let this group report outcomes too, besides root", false },
	{ 0 },
};

static int start_web(const struct arguments *arguments, struct error *error)
{
	CLEANUP(http_endpoint_close) struct http_endpoint endpoint = { 0 };
	const char *place = option_value(arguments, "listen");

	vector_for_each(option, &arguments->options)
		if (strcmp(option->spec->name, "listen-name") == 0 &&
		    http_endpoint_add_name(&endpoint, option->value, error))
			return -1;
	if (!place && endpoint.names.count)
		return fail_invalid(error, "--listen-name needs --listen; add --listen HOST:PORT");
	return place && (http_endpoint_parse(&listen_option, place, &endpoint, error) ||
			 web_start(&endpoint, error))
		       ? -1
		       : 0;
}

static int start_admit(const struct arguments *arguments, struct error *error)
{
	const char *place = option_value(arguments, "admit");
	const char *group = option_value(arguments, "admit-group");

	if (group && !place)
		return fail_invalid(error, "--admit-group needs --admit; add --admit PATH");
	return place ? admit_start(place, group, error) : 0;
}

static int run_agent(const struct arguments *arguments, struct error *error)
{
	bool has_failed = start_web(arguments, error) || start_admit(arguments, error);

	supervisors_drop_capabilities();
	has_failed = has_failed || agent_run(option_value(arguments, "report-group"), error);
	admit_tidy();
	supervisors_stop();
	return has_failed ? -1 : 0;
}

COMMAND(agent_command) = {
	.name = "agent",
	.topic = TOPIC_RUNNING,
	.operands = "",
	.makes_no_report = true,
	.summary = "run the controller of breakers, shedding, flood patterns, queue and busy",
	.examples = "  weir agent\n"
		    "  weir agent --listen 9747\n"
		    "  weir agent --listen 10.0.0.5:9747 --listen-name edge1.example.org\n"
		    "  weir agent --report-group www-data\n"
		    "  weir agent --admit /run/weir/admit.sock --admit-group www-data\n",
	.options = { agent_options },
	.run = run_agent,
};
