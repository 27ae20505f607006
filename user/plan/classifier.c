#include "plan/classifier.h"

#include <sys/param.h>

#include "plan/boxes.h"

enum { WORK_PER_EDGE = 2, WORD_BITS = 64 };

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
	struct boxes boxes;
	struct hash_index answers; // by question, so that equal pieces share a tree
	bool *reachable;	   // by service
	size_t work;
};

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
	for (size_t i = 0; i < edges.count && classifier->work <= MAX_CLASSIFIER_WORK; i++) {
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
	if (classifier->work > MAX_CLASSIFIER_WORK)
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

int plan_classifier(struct plan *plan, struct error *error)
{
	const struct rules *rules = plan->rules;
	AUTO_FREE bool *reachable = allocate_zeroed(rules->services.count, sizeof(bool));
	struct classifier classifier = { .plan = plan, .reachable = reachable };

	classifier.work = boxes_of_services(rules, &classifier.boxes);
	for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
		fill_port_table(&classifier, rules, direction);
	boxes_free(&classifier.boxes);
	hash_index_free(&classifier.answers);
	return check_outcome(&classifier, rules, error);
}
