// The `refuse` key: what a refused packet gets.
#include <string.h>
#include <strings.h>

#include "rules/reader.h"

static int read_divert(struct reader *reader, struct node *value, void *target)
{
	struct refusal_rule *refusal = target;
	unsigned long port = 0;

	if (read_number(reader, value, 1, UINT16_MAX, &port))
		return -1;
	refusal->action = REFUSE_DIVERT;
	refusal->divert_port = (uint16_t)port;
	return 0;
}

static int read_busy(struct reader *reader, struct node *value, void *target)
{
	struct refusal_rule *refusal = target;

	if (!read_text(reader, value, "busy.html"))
		return -1;
	refusal->action = REFUSE_BUSY;
	refusal->busy_body = value;
	*vector_append(&reader->rules->busy_bodies) = value;
	return 0;
}

int read_refusal(struct reader *reader, struct node *value, void *target)
{
	static const struct word words[] = {
		{ "drop", REFUSE_DROP },
		{ "reject", REFUSE_REJECT },
		{ "busy", REFUSE_BUSY },
		{ 0 },
	};
	static const struct key keys[] = { { "divert", read_divert, 0 },
					   { "busy", read_busy, 0 },
					   { 0 } };
	struct refusal_rule *refusal = target;

	refusal->node = value;
	if (value->kind == NODE_MAP && value->count == 2)
		return read_section(reader, value, "refuse", keys, refusal);
	if (value->kind != NODE_SCALAR || strncasecmp(value->text, "divert", strlen("divert")) == 0)
		return fail_at(reader->error, &value->place,
			       "write one of drop, reject, busy, {busy: FILE} or {divert: PORT}");
	return read_word(reader, value, words, &refusal->action);
}

int check_refusal_suits(struct reader *reader, const struct service *service,
			const struct refusal_rule *refusal)
{
	uint32_t fallback = target_of(TRANSPORT_TCP, refusal->divert_port);

	vector_for_each(match, &service->matches)
		if (refusal->action == REFUSE_DIVERT && service->direction == DIRECTION_IN &&
		    match->first_target == fallback && match->last_target == fallback)
			return fail_at(reader->error, &refusal->node->place,
				       "port %u is the service's own, so it would serve what is "
				       "refused; divert to another",
				       refusal->divert_port);
	if (refusal->action < REFUSE_DIVERT || service_matches_transport(service, TRANSPORT_TCP))
		return 0;
	return fail_at(reader->error, &refusal->node->place,
		       "only a TCP connection can be diverted or told busy, and service '%s' "
		       "matches no TCP; write reject or drop",
		       service->name);
}
