#include "subject.h"

#include <bpf/bpf.h>
#include <err.h>
#include <string.h>

#include "datapath/load/kernel.h"
#include "datapath/load/loader.h"
#include "datapath/maps/manual_table.h"
#include "plan/compile.h"
#include "weir/agent.h"

static void send_heartbeat(const struct program *program)
{
	struct agent_state state = { .heartbeat_ends_ns = monotonic_ns() + NS_PER_HOUR };

	if (bpf_map_update_elem(program_map(program, MAP_AGENT), &(uint32_t){ 0 }, &state, BPF_ANY))
		err(EXIT_FAILURE, "cannot write the agent's lease");
}

int subject_load(struct subject *subject, const char *rules_text, enum direction direction)
{
	enum hook_kind hook = direction == DIRECTION_IN ? HOOK_KIND_XDP : HOOK_KIND_EGRESS;
	struct program_options options = { .ignores_sources = subject->ignores_sources };
	struct plan_inputs inputs = { 0 };
	struct error error;

	for (enum hook_kind other = 0; other < HOOK_KIND_COUNT; other++)
		options.wanted[other][LINK_KIND_ETHERNET] =
			other == hook || subject->has_every_hook;
	if (rules_parse_text(&subject->rules, "the rules", rules_text, &error) ||
	    rules_read(&subject->rules, &error) || kernel_plan_inputs(&inputs, &error) ||
	    plan_compile(&subject->rules, &inputs, &subject->plan, &error) ||
	    program_load(&subject->program, &subject->plan, &options, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	send_heartbeat(&subject->program);
	return program_fd(&subject->program, hook, LINK_KIND_ETHERNET);
}

void subject_ban(struct subject *subject, enum family family, uint32_t count,
		 struct prefix (*address_of)(enum family family, uint32_t number))
{
	CLEANUP(manual_table_close) struct manual_table table = { 0 };
	struct op ban = { OP_BAN, .ends_ns = BAN_NEVER_ENDS };
	struct error error;
	int result = manual_table_open(&table, (struct state){ .program = &subject->program }, true,
				       &error);

	for (uint32_t i = 0; !result && i < count; i++) {
		ban.prefix = address_of(family, i);
		result = manual_table_write(&table, &ban, 0, &error);
	}
	if (result || manual_table_publish(&table, &error))
		errx(EXIT_FAILURE, "%s", error.text);
}

void subject_free(struct subject *subject)
{
	program_free(&subject->program);
	plan_free(&subject->plan);
	rules_free(&subject->rules);
}

static bool is_same_name(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool is_fixed_counter(const struct counter_label *label, enum fixed_counter counter)
{
	return !label->service && is_same_name(label->reason, fixed_counter_row(counter)->name);
}

static void add_to_tally(struct tally *tally, const struct counter_label *label,
			 const char *service)
{
	bool is_of_service = !label->budget && is_same_name(label->service, service);

	if (is_of_service && label->is_of_requests && label->kind == KIND_PASSED)
		tally->requests += label->packets;
	if (is_fixed_counter(label, COUNTER_DENIED))
		tally->denied += label->packets;
	else if (is_fixed_counter(label, COUNTER_ANSWERED) ||
		 is_fixed_counter(label, COUNTER_CHALLENGED))
		tally->answered += label->packets;
	else if (is_of_service && label->is_of_requests)
		// A flood's only requests are DNS queries, and each refused one is answered.
		tally->answered += label->kind == KIND_REFUSED ? label->packets : 0;
	else if (is_of_service && label->kind == KIND_PASSED)
		tally->passed += label->packets;
	else if (is_of_service && label->kind == KIND_REFUSED)
		tally->refused += label->packets;
	else if (is_of_service && label->kind == KIND_WOULD_REFUSE)
		tally->would_refuse += label->packets;
}

struct tally subject_tally(const struct subject *subject, const char *service)
{
	AUTO_DROP struct packed *labels = packed_copy(subject->plan.counter_labels);
	struct tally tally = { 0 };
	struct error error;

	if (program_add_counters(&subject->program, labels, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	for (size_t i = 0, count = counter_labels_count(labels); i < count; i++) {
		struct counter_label label = counter_label_at(labels, i);

		add_to_tally(&tally, &label, service);
	}
	return tally;
}

const struct service *subject_service(const struct subject *subject, const char *name)
{
	vector_for_each(service, &subject->rules.services)
		if (is_same_name(service->name, name))
			return service;
	return NULL;
}
