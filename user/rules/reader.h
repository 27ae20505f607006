// What the readers of the rules' sections share. A section's table of keys is all that says which
// keys it has.
#pragma once

#include "base/text.h"
#include "rules/model.h"

struct reader {
	struct rules *rules;
	size_t limit_count;
	size_t fleet_limit_count;
	const struct node *first_fleet_scope;
	struct error *error;
};

// Reads `value` into `target`, which is a member of the section's structure.
typedef int value_reader(struct reader *reader, struct node *value, void *target);

struct key {
	const char *name; // null ends a table
	value_reader *read;
	size_t offset;
};

// A word and what it stands for; a null word ends a table.
struct word {
	const char *word;
	unsigned meaning;
};

// `what` names the section in messages, like "a limit".
int read_section(struct reader *reader, struct node *map, const char *what, const struct key *keys,
		 void *section);

// The keys that a route has too.
#define WORK_KEYS \
	{ "limits", read_service_limits, offsetof(struct service, limits) }, \
		{ "refuse", read_refusal, offsetof(struct service, refusal) }, \
		{ "breaker", read_breaker, offsetof(struct service, breaker) }, \
		{ "priority", read_priority, offsetof(struct service, priority) }, \
		{ "observe", read_boolean, offsetof(struct service, observe) }, \
	{ \
		"dry-run", read_boolean, offsetof(struct service, dry_run) \
	}

extern const struct key top_keys[], service_keys[], route_keys[], limit_keys[];

bool key_is_only_a_limits(const char *name);

// Checks that `map` is a map of at most `max` valid, distinct names.
int check_names(struct reader *reader, const struct node *map, const char *what, size_t max);

int check_name(struct reader *reader, const struct node *name, const char *what);

// Returns the text of a scalar that is not empty, or null. `example` shows what belongs there.
const char *read_text(struct reader *reader, const struct node *value, const char *example);
int read_word(struct reader *reader, const struct node *value, const struct word *words,
	      unsigned *meaning);
int fail_choice(struct reader *reader, const struct node *value, struct choices *choices);
int read_number(struct reader *reader, const struct node *value, unsigned long min,
		unsigned long max, unsigned long *number);

// `range` says in words what the bounds are.
int read_duration_within(struct reader *reader, struct node *value, uint64_t min_ns,
			 uint64_t max_ns, const char *range, uint64_t *duration_ns);

// Reads each item of a list into a new array. Returns null on failure.
void *read_items(struct reader *reader, struct node *list, value_reader *read_item,
		 size_t item_bytes, size_t *count);

// Puts the node's place in front of the error that a parser of values has just set.
int fail_here(struct reader *reader, const struct node *node);

value_reader read_boolean, read_rate, read_amount, read_prefix, read_port_range;
value_reader read_duration, read_refusal, read_algorithm, read_concurrent, read_queue, read_warm_up,
	read_ban;
value_reader read_ratio, read_breaker, read_system, read_priority, read_fleet, read_scope;
value_reader check_paths; // the files themselves are for rules_read_files()
value_reader read_services, read_service_limits, read_top_limits;
value_reader read_protocol, read_client_header;
value_reader read_match, read_interface, read_service_interfaces, read_cgroups;
value_reader read_later; // for a value that is read when its section's other keys are known

// Whether it is a word that starts a match, like tcp.
bool names_transport(const char *word);

// For an item of `per`.
bool is_text_key(const struct node *item);
int read_text_key(struct reader *reader, const struct node *item, struct limit *limit);
void text_keys_offer(struct choices *choices);

// These run once all of a section's keys are read.
int settle_algorithm(struct reader *reader, struct limit *limit);
int settle_scope(struct reader *reader, const struct limit *limit);
int settle_exceptions(struct reader *reader, struct limit *limit);
int settle_protocol(struct reader *reader, struct service *service);
int settle_service(struct reader *reader, struct service *service); // or a route
// Into the room that follows the service.
int read_routes(struct reader *reader, struct service *service);
int settle_text_keys(struct reader *reader, struct service *service);
// This one once the top level's keys are read.
int check_origins(struct reader *reader, const struct service *service);
// `service` is null for a top-level limit.
int check_limit_counts(struct reader *reader, const struct service *service,
		       const struct limit *limit);
int check_protocol_suits(struct reader *reader, const struct service *service);
int check_rate_suits(struct reader *reader, const struct limit *limit, const struct rate *rate,
		     const struct node *node);
