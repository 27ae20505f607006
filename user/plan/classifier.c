#include "plan/classifier.h"

#include <sys/param.h>

#include "rules/origins.h"
#include "rules/prefix_set.h"

// Bounds the time and memory that narrowed services can take by multiplying one another.
enum { MAX_WORK = 20000000, WORK_PER_EDGE = 2, WORD_BITS = 64 };

enum dimension {
	DIMENSION_TARGET,
	DIMENSION_ORIGIN,
	DIMENSION_SPARED,
	DIMENSION_FAMILY,
	DIMENSION_SOURCE_V4,
	DIMENSION_SOURCE_V6,
	DIMENSION_DESTINATION_V4,
	DIMENSION_DESTINATION_V6,
	DIMENSION_SOURCE_PORT,
	DIMENSION_COUNT,
};

static const enum field field_of_dimension[DIMENSION_COUNT] = {
	[DIMENSION_ORIGIN] = FIELD_ORIGIN,
	[DIMENSION_SPARED] = FIELD_SPARED,
	[DIMENSION_FAMILY] = FIELD_FAMILY,
	[DIMENSION_SOURCE_V4] = FIELD_SOURCE_HIGH,
	[DIMENSION_SOURCE_V6] = FIELD_SOURCE_HIGH,
	[DIMENSION_DESTINATION_V4] = FIELD_DESTINATION_HIGH,
	[DIMENSION_DESTINATION_V6] = FIELD_DESTINATION_HIGH,
	[DIMENSION_SOURCE_PORT] = FIELD_SOURCE_PORT,
};

// A number stands in the high half, as an address's first 64 bits do.
struct interval {
	uint128 first;
	uint128 last;
};

// A dimension without intervals is not narrowed.
struct box {
	uint32_t service;
	bool has_files;
	VECTOR(struct interval) intervals[DIMENSION_COUNT];
};

// What is still to decide: the boxes that cover a piece, in file order.
struct question {
	uint32_t dimension;
	uint32_t spared;
	uint32_t family;
	uint32_t count;
	uint32_t boxes[];
};

struct edge {
	uint128 position;
	uint32_t member; // index into the question's boxes
	int32_t change;
};

struct classifier {
	struct plan *plan;
	VECTOR(struct box) boxes;
	struct hash_index answers; // by question, so that equal pieces share a tree
	bool *reachable;	   // by service
	size_t work;
};

static void box_add_numbers(struct box *box, enum dimension dimension, uint64_t first,
			    uint64_t last)
{
	*vector_append(&box->intervals[dimension]) =
		(struct interval){ (uint128)first << 64, (uint128)last << 64 | UINT64_MAX };
}

// Returns its family's bit. Prefixes that come in order make the fewest intervals.
static unsigned box_add_prefix(struct box *box, enum dimension v4_dimension,
			       const struct prefix *prefix)
{
	typeof(&box->intervals[0]) intervals = &box->intervals[v4_dimension + prefix->family];
	struct interval *before = intervals->count ? &intervals->items[intervals->count - 1] : NULL;
	struct interval added = { prefix_first(prefix), prefix_last(prefix) };

	if (before && before->first <= added.first &&
	    (added.first <= before->last || added.first - 1 == before->last))
		before->last = MAX(before->last, added.last);
	else
		*vector_append(intervals) = added;
	return 1U << prefix->family;
}

// The same for what is left of the prefix without the holes.
// NOLINTNEXTLINE(misc-no-recursion): one level for each bit
static unsigned box_add_around(struct box *box, enum dimension v4_dimension, struct prefix prefix,
			       const struct prefix_set *holes)
{
	if (!prefix_set_overlap(holes, &prefix))
		return box_add_prefix(box, v4_dimension, &prefix);
	if (prefix_set_covers(holes, &prefix))
		return 0;

	unsigned bit = prefix.length++;
	unsigned families = box_add_around(box, v4_dimension, prefix, holes);

	prefix.address[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
	return families | box_add_around(box, v4_dimension, prefix, holes);
}

// Returns a bit for each family that the prefixes and files leave possible. The holes are in the
// files alone.
static unsigned box_add_addresses(struct box *box, enum dimension v4_dimension,
				  const struct rules *rules, const struct prefixes *prefixes,
				  struct node *files, const struct prefix_set *holes)
{
	unsigned families = prefixes->count || files ? 0 : (1 << FAMILY_COUNT) - 1;
	const struct list_file *file;

	vector_for_each(prefix, prefixes)
		families |= box_add_prefix(box, v4_dimension, prefix);
	for (size_t i = 0; (file = rules_service_list(rules, files, i)); i++)
		vector_for_each(entry, &file->content.entries)
			families |= box_add_around(box, v4_dimension, entry->prefix, holes);
	return families;
}

static void box_free(struct box *box)
{
	for (int dimension = 0; dimension < DIMENSION_COUNT; dimension++)
		free(box->intervals[dimension].items);
}

// For a broad match.
static void box_add_portless(struct box *box, const struct match *match)
{
	for (uint32_t transport = TRANSPORT_TCP; transport <= TRANSPORT_UDP; transport++)
		if (match->first_target <= target_of(transport, 0) &&
		    target_of(transport, 0) <= match->last_target)
			box_add_numbers(box, DIMENSION_TARGET, TARGET_PORTLESS + transport,
					TARGET_PORTLESS + transport);
}

static void box_add_senders(struct box *box, const struct rules *rules,
			    const struct service *service, uint32_t interface)
{
	if (!service->cgroups.count)
		box_add_numbers(box, DIMENSION_ORIGIN, origin_of(interface, 0),
				origin_of(interface, UINT32_MAX));
	// A packet has the number of only the innermost cgroup around it.
	vector_for_each(outer, &service->cgroups) {
		vector_for_each(inner, &rules->cgroups) {
			if (!cgroup_contains(*outer, *inner))
				continue;

			uint64_t origin = origin_of(interface, cgroup_number(*inner));

			box_add_numbers(box, DIMENSION_ORIGIN, origin, origin);
		}
	}
}

static void box_add_origins(struct classifier *classifier, struct box *box,
			    const struct rules *rules, const struct service *service)
{
	bool is_on_any = service->cgroups.count && !service->interfaces.count;
	size_t count = is_on_any ? rules->named_interfaces.count + 1 : service->interfaces.count;

	for (uint32_t i = 0; i < count && classifier->work <= MAX_WORK; i++) {
		box_add_senders(
			box, rules, service,
			is_on_any ? i
				  : rules_interface_number(rules, service->interfaces.items[i]));
		classifier->work += service->cgroups.count * rules->cgroups.count;
	}
}

// A service has a box for the matches that name ports, and one for its broad matches. With
// `replies`, a third has the TCP and UDP that the second would spare.
enum box_kind { BOX_OF_PORTS, BOX_BROAD, BOX_OF_REPLIES };

static void add_box(struct classifier *classifier, const struct rules *rules, uint32_t index,
		    enum box_kind kind)
{
	const struct service *service = &rules->services.items[index];
	struct box box = { index, .has_files = service->from_files || service->to_files };
	bool needs_ports = service->from_ports.count || kind == BOX_OF_REPLIES;
	uint32_t last_target = needs_ports ? TARGET_ICMP - 1 : TARGET_LAST_OTHER;
	bool broad = kind != BOX_OF_PORTS;

	vector_for_each(match, &service->matches) {
		if (match->broad != broad || match->first_target > last_target)
			continue;
		box_add_numbers(&box, DIMENSION_TARGET, match->first_target,
				MIN(match->last_target, last_target));
		if (broad && !needs_ports)
			box_add_portless(&box, match);
	}
	// Without an interval, a box of no packets would be a box of all.
	if (!box.intervals[DIMENSION_TARGET].count)
		return;

	AUTO_FREE struct prefix_set proxies = { 0 };

	rules_spared_proxies(rules, service, &proxies);

	unsigned families = box_add_addresses(&box, DIMENSION_SOURCE_V4, rules, &service->from,
					      service->from_files, &proxies) &
			    box_add_addresses(&box, DIMENSION_DESTINATION_V4, rules, &service->to,
					      service->to_files, &(struct prefix_set){ 0 });

	box_add_origins(classifier, &box, rules, service);
	if (kind == BOX_BROAD)
		box_add_numbers(&box, DIMENSION_SPARED, 0, 0);
	// For the same reason, a box of neither family is of one that no packet has.
	if (!families)
		box_add_numbers(&box, DIMENSION_FAMILY, FAMILY_COUNT, FAMILY_COUNT);
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		if ((service->from.count || service->to.count || box.has_files) &&
		    (families & 1U << family))
			box_add_numbers(&box, DIMENSION_FAMILY, family, family);
	vector_for_each(range, &service->from_ports)
		box_add_numbers(&box, DIMENSION_SOURCE_PORT, range->first, range->last);
	*vector_append(&classifier->boxes) = box;
}

static bool box_narrows(const struct box *box, const struct question *question, uint32_t dimension)
{
	bool is_address = dimension >= DIMENSION_SOURCE_V4 && dimension <= DIMENSION_DESTINATION_V6;

	if (is_address && (dimension - DIMENSION_SOURCE_V4) % FAMILY_COUNT != question->family)
		return false;
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): questions name only real boxes
	return box->intervals[dimension].count > 0;
}

// Whether the box takes the whole piece, so that no later box matters.
static bool box_settles(const struct box *box, const struct question *question)
{
	for (uint32_t dimension = question->dimension; dimension < DIMENSION_COUNT; dimension++)
		if (box_narrows(box, question, dimension))
			return false;
	return true;
}

static size_t question_bytes(uint32_t count)
{
	return sizeof(struct question) + count * sizeof(uint32_t);
}

NAMED_VECTOR(edges, struct edge);

static size_t end_of_run(const struct edges *edges, size_t start)
{
	size_t end = MIN(start + 1, edges->count);

	while (end < edges->count && edges->items[end - 1].position <= edges->items[end].position)
		end++;
	return end;
}

// By merging the runs that are in order already, as a list file's are, which qsort() would not.
static void sort_edges(struct edges *edges)
{
	while (end_of_run(edges, 0) < edges->count) {
		const struct edge *from = edges->items;
		struct edge *merged = allocate_zeroed(edges->count, sizeof(*merged));

		for (size_t done = 0; done < edges->count;) {
			size_t middle = end_of_run(edges, done), end = end_of_run(edges, middle);

			for (size_t a = done, b = middle; done < end; done++)
				merged[done] = b == end || (a < middle &&
							    from[a].position <= from[b].position)
						       ? from[a++]
						       : from[b++];
		}
		free(edges->items);
		*edges = (struct edges){ merged, edges->count, edges->count };
	}
}

static void collect_edges(const struct classifier *classifier, const struct question *question,
			  struct edges *edges)
{
	*vector_append(edges) = (struct edge){ 0 };
	for (uint32_t member = 0; member < question->count; member++) {
		const struct box *box = &classifier->boxes.items[question->boxes[member]];

		if (!box_narrows(box, question, question->dimension)) {
			*vector_append(edges) = (struct edge){ 0, member, 1 };
			continue;
		}
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): as in box_narrows()
		vector_for_each(interval, &box->intervals[question->dimension]) {
			*vector_append(edges) = (struct edge){ interval->first, member, 1 };
			if (interval->last + 1)
				*vector_append(edges) =
					(struct edge){ interval->last + 1, member, -1 };
		}
	}
	sort_edges(edges);
}

// Makes `piece` the question for the boxes whose bits are set in `covering`.
static void ask_of_piece(const struct classifier *classifier, const struct question *question,
			 const uint64_t *covering, uint64_t number, struct question *piece)
{
	*piece = (struct question){
		.dimension = question->dimension + 1,
		.spared = question->dimension == DIMENSION_SPARED ? number > 0 : question->spared,
		.family = question->dimension == DIMENSION_FAMILY ? number > 0 : question->family,
	};
	for (uint32_t word = 0; word * WORD_BITS < question->count; word++) {
		for (uint64_t bits = covering[word]; bits; bits &= bits - 1) {
			uint32_t box =
				question->boxes[word * WORD_BITS + (uint32_t)__builtin_ctzll(bits)];

			piece->boxes[piece->count++] = box;
			if (box_settles(&classifier->boxes.items[box], piece))
				return;
		}
	}
}

static uint64_t number_count(uint32_t dimension)
{
	if (dimension == DIMENSION_TARGET)
		return TARGET_COUNT;
	if (dimension == DIMENSION_SOURCE_PORT)
		return PORT_COUNT;
	return dimension == DIMENSION_SPARED || dimension == DIMENSION_FAMILY ? 2 : 0;
}

static uint32_t answer(struct classifier *classifier, const struct question *question);

// NOLINTNEXTLINE(misc-no-recursion): one level for each dimension
static void cut(struct classifier *classifier, const struct question *question, struct steps *steps)
{
	AUTO_FREE struct edges edges = { 0 };
	AUTO_FREE int32_t *cover_counts = allocate_zeroed(question->count + 1, sizeof(int32_t));
	AUTO_FREE uint64_t *covering =
		allocate_zeroed(question->count / WORD_BITS + 1, sizeof(uint64_t));
	AUTO_FREE struct question *piece = allocate_zeroed(1, question_bytes(question->count));
	uint64_t end = number_count(question->dimension);

	collect_edges(classifier, question, &edges);
	classifier->work += edges.count * WORK_PER_EDGE;
	for (size_t i = 0; i < edges.count && classifier->work <= MAX_WORK; i++) {
		const struct edge *edge = &edges.items[i];
		uint64_t bit = 1ULL << edge->member % WORD_BITS,
			 number = (uint64_t)(edge->position >> 64);

		if (end && number >= end)
			break;
		cover_counts[edge->member] += edge->change;
		covering[edge->member / WORD_BITS] &= ~bit;
		covering[edge->member / WORD_BITS] |= cover_counts[edge->member] > 0 ? bit : 0;
		if (i + 1 < edges.count && edge[1].position == edge->position)
			continue;
		ask_of_piece(classifier, question, covering, number, piece);
		classifier->work += piece->count;
		steps_add(steps, edge->position, answer(classifier, piece));
	}
}

// What a file holds today must not decide whether the rules are valid. With other entries, its
// service could match, and so could those below it.
static void excuse_files(struct classifier *classifier, const struct question *question)
{
	bool follows_files = false;

	for (uint32_t member = 0; member < question->count; member++) {
		const struct box *box = &classifier->boxes.items[question->boxes[member]];

		follows_files |= box->has_files;
		classifier->reachable[box->service] |= follows_files;
	}
}

// NOLINTNEXTLINE(misc-no-recursion): one level for each dimension
static uint32_t answer(struct classifier *classifier, const struct question *question)
{
	if (!question->count)
		return SERVICE_UNMATCHED;

	const struct box *first = &classifier->boxes.items[question->boxes[0]];

	if (box_settles(first, question)) {
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): as in box_narrows()
		classifier->reachable[first->service] |= !question->spared;
		return BUILTIN_SERVICE_COUNT + first->service;
	}

	uint64_t key = hash_bytes(0, question, question_bytes(question->count));
	uint32_t tree = 0;

	if (hash_index_get(&classifier->answers, key, &tree))
		return tree;

	AUTO_FREE struct steps steps = { 0 };

	if (question->dimension == DIMENSION_FAMILY && !question->spared)
		excuse_files(classifier, question);
	cut(classifier, question, &steps);
	tree = forest_add(&classifier->plan->forest, &steps,
			  field_of_dimension[question->dimension]);
	hash_index_set(&classifier->answers, key, tree);
	return tree;
}

static void fill_port_table(struct classifier *classifier, const struct rules *rules,
			    enum direction direction)
{
	struct plan *plan = classifier->plan;
	uint32_t *rows = plan->ports[direction];
	AUTO_FREE struct question *question =
		allocate_zeroed(1, question_bytes((uint32_t)classifier->boxes.count));
	AUTO_FREE struct steps steps = { 0 };

	for (uint32_t box = 0; box < classifier->boxes.count; box++)
		if (rules->services.items[classifier->boxes.items[box].service].direction ==
		    direction)
			question->boxes[question->count++] = box;
	cut(classifier, question, &steps);
	for (size_t i = 0; i < steps.count; i++) {
		size_t end = i + 1 < steps.count ? (size_t)(steps.items[i + 1].start >> 64)
						 : TARGET_COUNT;
		uint32_t reference = steps.items[i].reference;

		for (size_t row = (size_t)(steps.items[i].start >> 64); row < end; row++)
			rows[row] = reference;
		plan->settings.shares_ports |= (reference & TREE_NODE) != 0;
		plan_note_depth(plan, forest_depth(&plan->forest, reference));
	}
}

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

static bool has_family_in_common(const struct service *service)
{
	bool from[FAMILY_COUNT] = { 0 };

	vector_for_each(prefix, &service->from)
		from[prefix->family] = true;
	vector_for_each(prefix, &service->to)
		if (from[prefix->family])
			return true;
	return !service->from.count || !service->to.count || service->from_files ||
	       service->to_files;
}

static int fail_unreachable(const struct service *service, struct error *error)
{
	const char *why = "the services above it take all of its packets; move it above the "
			  "broader one, or remove it";

	if (!has_family_in_common(service))
		why = "one of from and to is all IPv4 and the other all IPv6; give them a family "
		      "in "
		      "common";
	else if (!service_matches_transport(service, TRANSPORT_TCP) &&
		 !service_matches_transport(service, TRANSPORT_UDP) && service->from_ports.count)
		why = service_matches_transport(service, TRANSPORT_OTHER)
			      ? "weir reads the ports of only TCP and UDP; remove from-port"
			      : "ICMP has no ports; remove from-port";
	return fail_at(error, &service->place, "service '%s' can never match: %s", service->name,
		       why);
}

static int check_outcome(const struct classifier *classifier, const struct rules *rules,
			 struct error *error)
{
	if (classifier->work > MAX_WORK)
		return fail_at(
			error, &node_get(rules->document, "services")->place,
			"too many services overlap on the same ports with different from, to, "
			"from-port, interface and cgroup; merge some, give them ports of their "
			"own, or shorten their "
			"files");
	for (size_t i = 0; i < rules->services.count; i++)
		if (!classifier->reachable[i] && !rules->services.items[i].parent)
			return fail_unreachable(&rules->services.items[i], error);
	return 0;
}

// The trees, and the rows without their flags.
static int plan_port_tables(struct plan *plan, struct error *error)
{
	const struct rules *rules = plan->rules;
	AUTO_FREE bool *reachable = allocate_zeroed(rules->services.count, sizeof(bool));
	struct classifier classifier = { .plan = plan, .reachable = reachable };

	for (uint32_t i = 0; i < rules->services.count; i++) {
		const struct service *service = &rules->services.items[i];

		add_box(&classifier, rules, i, BOX_OF_PORTS);
		add_box(&classifier, rules, i, BOX_BROAD);
		if (service->takes_replies)
			add_box(&classifier, rules, i, BOX_OF_REPLIES);
	}
	for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
		fill_port_table(&classifier, rules, direction);
	vector_for_each(box, &classifier.boxes)
		box_free(box);
	free(classifier.boxes.items);
	hash_index_free(&classifier.answers);
	return check_outcome(&classifier, rules, error);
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

// If the services are wrong it keeps no runs, and leaves it to plan_classifier() to say why.
void plan_keep_port_tables(struct plan *plan)
{
	if (!has_service_files(plan->rules))
		return;

	bool is_valid = !plan_port_tables(plan, &(struct error){ 0 });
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

int plan_classifier(const struct rules *rules, struct plan *plan, struct error *error)
{
	note_narrowings(rules, &plan->settings);
	if (!recall_port_tables(plan) && plan_port_tables(plan, error))
		return -1;
	for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
		flag_ports(rules, plan, direction, PORT_TRACKED);
	flag_ports(rules, plan, DIRECTION_IN, PORT_NAMED);
	return 0;
}
