#include "plan/refusals.h"

#include "plan/requests.h"

static uint16_t index_of_body(struct plan *plan, const struct node *body)
{
	uint32_t number = 0;

	if (body && !hash_index_get(&plan->body_numbers, hash_text(0, body->text), &number)) {
		texts_add(&plan->arena, &plan->busy_bodies, body->text);
		number = (uint32_t)plan->busy_bodies.count;
		hash_index_set(&plan->body_numbers, hash_text(0, body->text), number);
	}
	return (uint16_t)number;
}

// Requests can be answered with no agent, and cannot be diverted.
static struct refusal refusal_of_request(struct plan *plan, const struct refusal_rule *rule,
					 const struct reason *reason)
{
	bool is_ruled = !reason->is_fixed && rule->action && rule->action != REFUSE_DIVERT;
	uint16_t usual_status = reason->status ? reason->status : STATUS_UNAVAILABLE;
	uint16_t status = is_ruled && rule->status ? rule->status : usual_status;

	return (struct refusal){
		.kind = (uint8_t)(is_ruled ? rule->action : REFUSE_BUSY),
		.status = status,
		.answer = plan_answer(plan, status, is_ruled ? rule->busy_body : NULL),
	};
}

// A query's own answer is a truncated one over UDP, and REFUSED over TCP.
static struct refusal refusal_of_query(const struct refusal_rule *rule, const struct reason *reason)
{
	bool is_ruled = !reason->is_fixed && rule->action && rule->action != REFUSE_TRUNCATE;

	return (struct refusal){ .kind = (uint8_t)(is_ruled ? rule->action : REFUSE_BUSY) };
}

uint32_t add_reason(struct plan *plan, const struct draft *draft, struct reason reason)
{
	const struct refusal_rule *rule = reason.own_refusal && reason.own_refusal->action
						  ? reason.own_refusal
						  : &draft->rule->refusal;
	bool outbound = draft->rule->direction == DIRECTION_OUT;
	enum refusal_kind usual =
		outbound && !reason.caps_bytes ? REFUSE_REJECT : reason.inbound_default;
	enum refusal_kind action =
		rule->action && rule->action != REFUSE_TRUNCATE && !reason.is_fixed ? rule->action
										    : usual;
	struct counter_label label = draft->label;

	label.reason = reason.name;
	label.limit = reason.limit_path;
	label.is_by_hand = reason.is_by_hand;

	uint32_t counter =
		plan_add_counter(plan, reason.dry_run ? KIND_WOULD_REFUSE : KIND_REFUSED, label);

	if (reason.dry_run)
		return counter;
	if (label.is_of_requests) {
		plan->refusals.items[counter] = draft->rule->protocol == APP_DNS
							? refusal_of_query(rule, &reason)
							: refusal_of_request(plan, rule, &reason);
		return counter;
	}
	plan->refusals.items[counter] = (struct refusal){
		.kind = (uint8_t)action,
		.divert_port = rule->divert_port,
		.busy_body = index_of_body(plan, rule->busy_body),
		.status = rule->status,
	};
	plan->settings.has_answers |= action >= REFUSE_REJECT;
	plan->settings.has_diverts |= action >= REFUSE_DIVERT;
	plan->settings.has_outbound_diverts |= action >= REFUSE_DIVERT && outbound;
	plan->answers_busy |= action == REFUSE_BUSY;
	return counter;
}
