#include "report/why/why.h"

#include "datapath/maps/inspect.h"
#include "datapath/store/running.h"
#include "report/live.h"
#include "report/why/collect.h"

static void look_back(struct explanation *explanation, const struct tallies *tallies)
{
	CLEANUP(history_close) struct history *history = history_read();
	AUTO_FREE struct spells floods = { 0 };

	explanation->recorded_s = history_watched_s(history, tallies->read_ns);
	explanation->is_recorded =
		explanation->recorded_s || explanation->snapshot->live->agent.is_running;
	// The tallies may know more: of this moment, or of a time without an agent.
	history_add_refusals(history, tallies, HISTORY_S);
	history_list_refusals(history, &explanation->findings.client, tallies->read_ns,
			      &explanation->refusals);
	history_list_floods(history, tallies->read_ns, &floods);
	vector_for_each(flood, &floods)
		if (!flood->is_dry_run &&
		    (!flood->service[0] ||
		     findings_service(&explanation->findings, flood->service)))
			*vector_append(&explanation->floods) = *flood;
}

static void keep_sources_of(const struct prefix *address, struct heavy_sources *sources)
{
	size_t kept = 0;

	vector_for_each(source, sources)
		if (prefix_contains(&source->prefix, address))
			sources->items[kept++] = *source;
	sources->count = kept;
}

int why_explain(const struct why_question *question, struct explanation *explanation,
		struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };
	AUTO_DROP struct manifest *manifest = live_manifest(&store, error);
	AUTO_CLOSE int program = manifest ? inspect_open(&store, error) : -1;
	CLEANUP(running_plan_close) struct running_plan running = { 0 };
	AUTO_FREE struct heavy_sources sources = { 0 };
	struct state state = { .dir = store.current };

	if (program < 0)
		return -1;
	explanation->snapshot = live_snapshot_of(&store, manifest, &explanation->rules, error);
	if (!explanation->snapshot ||
	    running_plan_open(&running, &store, manifest, &explanation->rules, error))
		return -1;

	AUTO_CLOSE int asked_program = question->head && running.plan.protocols.count
					       ? state_open_program(state, ASK_PROGRAM, error)
					       : -1;

	if (question->head && running.plan.protocols.count && asked_program < 0)
		return -1;

	struct tallies tallies = { &sources, manifest->counters, manifest->counting_since_ns,
				   monotonic_ns() };
	struct evidence evidence = { &running.plan, program,	  explanation->snapshot,
				     manifest,	    state,	  tallies.read_ns,
				     &sources,	    asked_program };

	sources_list(state, tallies.read_ns, &sources);
	if (findings_collect(question, &evidence, &explanation->findings, error))
		return -1;
	keep_sources_of(&explanation->findings.client, &sources);
	look_back(explanation, &tallies);
	return 0;
}

void explanation_free(struct explanation *explanation)
{
	free(explanation->floods.items);
	free(explanation->refusals.items);
	findings_free(&explanation->findings);
	snapshot_free(&explanation->snapshot);
	rules_free(&explanation->rules);
}

static json_t *wait_to_json(uint64_t wait_ns)
{
	return wait_ns == WAIT_WITHOUT_END ? json_null()
					   : json_real((double)wait_ns / NS_PER_SECOND);
}

// For each service, the name of the route that takes the request, or else its own.
static json_t *takers_to_json(const struct findings *findings)
{
	json_t *names = findings->has_request ? json_array() : NULL;

	vector_for_each(service, &findings->services)
		if (names && !(*service)->parent)
			json_array_append_new(
				names, json_string(findings_taker(findings, *service)->name));
	return names;
}

json_t *why_to_json(const struct explanation *explanation)
{
	const struct findings *findings = &explanation->findings;
	const struct live_status *live = explanation->snapshot->live;
	bool has_end = !findings->is_endless && !findings->awaits_close;
	char address[PREFIX_TEXT_BYTES];
	json_t *listed = json_array();

	vector_for_each(finding, &findings->all)
		json_array_append_new(
			listed,
			json_pack("{ss* ss ss so* so* so*}", "service",
				  finding->service ? finding->service->name : NULL, "rule",
				  finding->rule, "verdict", why_verdict_names[finding->verdict],
				  "text", json_string(finding->text), "seconds_left",
				  finding->verdict >= WHY_WOULD_REFUSE
					  ? wait_to_json(finding->wait_ns)
					  : NULL,
				  "awaits_close", finding->awaits_close ? json_true() : NULL));
	return json_pack(
		"{so* ss sb so so so sb so* so so so}", "routes", takers_to_json(findings),
		"address", prefix_format(&findings->client, address), "refused",
		findings->is_refused, "seconds_left",
		wait_to_json(has_end ? findings->wait_ns : WAIT_WITHOUT_END), "findings", listed,
		"interfaces", interfaces_to_json(&live->interfaces), "interrupted",
		live->is_interrupted, "confirm_within_s", json_if_known(live->confirm_within_s),
		"refusals", spells_to_json(&explanation->refusals), "floods",
		spells_to_json(&explanation->floods), "recorded_s",
		explanation->is_recorded ? json_integer(explanation->recorded_s) : json_null());
}
