#include "plan/port_tables.h"

#include "plan/classifier.h"
#include "rules/origins.h"

static bool deserves_flag(const struct plan *plan, size_t service, const struct match *match,
			  uint32_t flag)
{
	return flag == PORT_NAMED
		       ? !match->broad
		       : plan->services.items[BUILTIN_SERVICE_COUNT + service].is_tracked;
}

static void flag_ports(const struct rules *rules, struct plan *plan, enum direction direction,
		       uint32_t flag)
{
	AUTO_FREE int32_t *changes = allocate_zeroed(TARGET_COUNT + 1, sizeof(int32_t));
	int32_t deserving = flag == PORT_TRACKED && direction == DIRECTION_IN &&
			    plan->services.items[SERVICE_UNMATCHED].is_tracked;
	bool has_any = deserving;

	for (size_t i = 0; i < rules->services.count; i++) {
		vector_for_each(match, &rules->services.items[i].matches) {
			if (rules->services.items[i].direction == direction &&
			    deserves_flag(plan, i, match, flag)) {
				changes[match->first_target]++;
				changes[match->last_target + 1]--;
				has_any = true;
			}
		}
	}
	for (size_t row = 0; has_any && row < TARGET_COUNT; row++) {
		deserving += changes[row];
		plan->ports[direction][row] |= deserving ? flag : 0;
	}
}

// A country's trees take longer to make than all the rest of an edit, so they are inherited. The
// port tables that lead to them are kept in the last of the lists' slots: a length and a value for
// each run of equal rows, then the trees' depth, and then the number of runs.
enum { ROW_COUNT = DIRECTION_COUNT * TARGET_COUNT, SLOTS_PER_RUN = 2, CLOSING_SLOTS = 2 };

// They come last.
static bool has_service_files(const struct rules *rules)
{
	return rules->list_files.count &&
	       rules->list_files.items[rules->list_files.count - 1].listing == LISTING_NONE;
}

static uint64_t add_addresses(uint64_t hash, const struct rules *rules,
			      const struct prefixes *prefixes, struct node *files)
{
	const struct list_file *file;

	for (size_t i = 0; (file = rules_service_list(rules, files, i)); i++)
		hash = hash_bytes(hash, &file->content.digest, sizeof(file->content.digest));
	return HASH_ITEMS(hash, *prefixes);
}

static uint64_t add_names(uint64_t hash, const struct texts *names)
{
	vector_for_each(name, names)
		hash = hash_text(hash, *name);
	return hash_bytes(hash, &names->count, sizeof(names->count));
}

uint64_t plan_port_tables_digest(const struct rules *rules)
{
	uint64_t hash = 0;

	if (!has_service_files(rules))
		return 0;
	vector_for_each(service, &rules->services) {
		vector_for_each(match, &service->matches) {
			const uint32_t words[] = { match->first_target, match->last_target,
						   match->broad, service->direction,
						   service->takes_replies };

			hash = hash_bytes(hash, words, sizeof(words));
		}
		hash = add_addresses(hash, rules, &service->from, service->from_files);
		hash = add_addresses(hash, rules, &service->to, service->to_files);
		hash = HASH_ITEMS(hash, service->from_ports);
		hash = add_names(add_names(hash, &service->interfaces), &service->cgroups);
		// The proxies themselves are in the lists' digest.
		hash += service_shuts_out_listed(service);
	}
	return hash;
}

static uint32_t *row_at(const struct plan *plan, size_t row)
{
	return &plan->ports[row / TARGET_COUNT][row % TARGET_COUNT];
}

// If the services are wrong it keeps no runs, and leaves it to plan_port_tables() to say why.
void plan_keep_port_tables(struct plan *plan)
{
	if (!has_service_files(plan->rules))
		return;

	bool is_valid = !plan_classifier(plan, &(struct error){ 0 });
	uint32_t run_count = 0;

	for (uint32_t first = 0, end = 0; is_valid && first < ROW_COUNT; first = end, run_count++) {
		while (end < ROW_COUNT && *row_at(plan, end) == *row_at(plan, first))
			end++;
		*vector_append(&plan->forest.slots) = end - first;
		*vector_append(&plan->forest.slots) = *row_at(plan, first);
	}
	*vector_append(&plan->forest.slots) = plan->settings.tree_depth;
	*vector_append(&plan->forest.slots) = run_count;
}

// Returns false if none were kept.
static bool recall_port_tables(struct plan *plan)
{
	if (!has_service_files(plan->rules))
		return false;

	const struct forest *forest = &plan->forest;
	size_t end = plan->lists.slot_count - CLOSING_SLOTS, row = 0;
	size_t run_count = forest_slot(forest, end + 1);

	plan_note_depth(plan, forest_slot(forest, end));
	for (size_t slot = end - run_count * SLOTS_PER_RUN; slot < end; slot += SLOTS_PER_RUN) {
		uint32_t reference = forest_slot(forest, slot + 1);

		for (uint32_t left = forest_slot(forest, slot); left; left--)
			*row_at(plan, row++) = reference;
		plan->settings.shares_ports |= (reference & TREE_NODE) != 0;
	}
	return run_count > 0;
}

static void note_narrowings(const struct rules *rules, struct settings *settings)
{
	settings->names_interfaces = rules->named_interfaces.count;
	settings->names_cgroups = rules->cgroups.count;
	settings->names_origins = rules_name_origins(rules);
	vector_for_each(service, &rules->services)
		vector_for_each(match, &service->matches)
			settings->names_protocols |= match->first_target >= TARGET_OTHER;
}

int plan_port_tables(const struct rules *rules, struct plan *plan, struct error *error)
{
	note_narrowings(rules, &plan->settings);
	if (!recall_port_tables(plan) && plan_classifier(plan, error))
		return -1;
	for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
		flag_ports(rules, plan, direction, PORT_TRACKED);
	flag_ports(rules, plan, DIRECTION_IN, PORT_NAMED);
	return 0;
}
