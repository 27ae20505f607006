#include "control/circuits.h"

#include <string.h>
#include <sys/param.h>

#include "base/hash.h"

// A source with less than this share of the recent failures is a bystander, whose odd error must
// not turn one client's fault into everyone's.
enum { MIN_SOURCES_TO_OPEN_FOR_ALL = 3, CULPRIT_SHARE_DIVISOR = 10 };
// Fewer failures running may be bad luck with a service that fails a share of everyone's calls.
enum { TELLING_FAILURES = 3 };
// So many sources failing in a row tell of the service after all.
enum { MAX_EXCUSED_PROBES = 12 };

// A source or destination that leaves its probes unused for so long, past the window, has gone.
#define ABSENT_PEER_NS (60 * NS_PER_SECOND)

struct circuit_key {
	enum circuit_kind kind;
	enum family family;
	struct parties parties;
};

static int compare(const struct circuit_key *key, const struct circuit *circuit)
{
	if (key->kind != circuit->kind)
		return THREE_WAY(key->kind, circuit->kind);
	if (key->family != circuit->family)
		return THREE_WAY(key->family, circuit->family);
	return memcmp(&key->parties, &circuit->parties, sizeof(key->parties));
}

// Returns null if there is none and `may_add` is false.
static struct circuit *find(struct circuits *circuits, struct circuit_key key, bool may_add)
{
	size_t low = 0, high = circuits->all.count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		int order = compare(&key, circuits->all.items[middle]);

		if (!order)
			return circuits->all.items[middle];
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	if (!may_add)
		return NULL;

	struct circuit *added = allocate_zeroed(1, sizeof(*added));

	added->kind = key.kind;
	added->family = key.family;
	added->parties = key.parties;
	(void)vector_append(&circuits->all);
	for (size_t i = circuits->all.count - 1; i > low; i--)
		circuits->all.items[i] = circuits->all.items[i - 1];
	circuits->source_count += key.kind == CIRCUIT_SOURCE;
	return circuits->all.items[low] = added;
}

static struct circuit_key key_of_source(enum family family, uint64_t source)
{
	return (struct circuit_key){ CIRCUIT_SOURCE, family, { .source = source } };
}

static struct circuit *circuit_of_server(struct circuits *circuits, const struct call_event *event)
{
	struct circuit_key key = { CIRCUIT_DESTINATION,
				   event->family,
				   { 0, event->parties.destination_high,
				     event->parties.destination_low } };

	if (circuits->rule->per != PER_DESTINATION)
		return find(circuits, (struct circuit_key){ .kind = CIRCUIT_SERVICE }, true);
	if (event->flags & EVENT_ANONYMOUS)
		return NULL;
	return find(circuits, key,
		    circuits->all.count - circuits->source_count < MAX_DESTINATION_CIRCUITS);
}

static uint64_t hash_of_source(enum family family, uint64_t source)
{
	return hash_mix(hash_mix(source) ^ family);
}

static void note_success(struct circuits *circuits, struct circuit *server,
			 const struct call_event *event)
{
	uint64_t hash = hash_of_source(event->family, event->parties.source);

	circuits->successes[hash % RECENT_SUCCESSES] = (struct success){ hash, event->started_ns };
	server->served_ns = MAX(server->served_ns, event->started_ns);
	if (server->breaker.state != BREAKER_HALF_OPEN || event->probe != server->breaker.epoch)
		return;
	server->excused_probes = 0;
	if (!server->partial_since_ns)
		server->partial_since_ns = event->started_ns;
}

// Whether, of the calls begun since then, others' have succeeded and none of this source's has.
static bool fails_alone(const struct circuits *circuits, const struct circuit *server,
			const struct failure *failure, uint64_t since_ns)
{
	uint64_t hash = hash_of_source(failure->family, failure->source);
	const struct success *own = &circuits->successes[hash % RECENT_SUCCESSES];

	return circuits->inbound && !(failure->flags & (EVENT_UNREACHABLE | EVENT_ANONYMOUS)) &&
	       circuits->source_count < MAX_SOURCE_CIRCUITS && server->served_ns >= since_ns &&
	       (own->source_hash != hash || own->started_ns < since_ns);
}

struct culprit {
	struct failure last;
	uint64_t first_ns;
	size_t failures;
};

struct culprits {
	struct culprit of[RECENT_FAILURES];
	size_t count;
	size_t failures;
	uint64_t first_ns;
	bool some_anonymous;
};

static void gather_culprits(const struct circuit *circuit, unsigned flags, uint64_t since_ns,
			    struct culprits *culprits)
{
	for (size_t i = 0; i < circuit->failure_count && i < RECENT_FAILURES; i++) {
		const struct failure *failure = &circuit->failures[i];
		size_t place = 0;

		if (!(failure->flags & flags) || failure->at_ns < since_ns)
			continue;
		while (place < culprits->count &&
		       (culprits->of[place].last.source != failure->source ||
			culprits->of[place].last.family != failure->family))
			place++;
		culprits->count += place == culprits->count;
		if (!culprits->of[place].failures || failure->at_ns < culprits->of[place].first_ns)
			culprits->of[place].first_ns = failure->at_ns;
		if (!culprits->failures || failure->at_ns < culprits->first_ns)
			culprits->first_ns = failure->at_ns;
		culprits->of[place].last = *failure;
		culprits->of[place].failures++;
		culprits->failures++;
		culprits->some_anonymous |= failure->flags & EVENT_ANONYMOUS;
	}
}

static int compare_culprits(const void *a, const void *b)
{
	return THREE_WAY(((const struct culprit *)b)->failures,
			 ((const struct culprit *)a)->failures);
}

static bool is_significant(const struct culprits *culprits, size_t failures)
{
	return failures * CULPRIT_SHARE_DIVISOR >= culprits->failures;
}

static bool are_widespread(const struct circuits *circuits, const struct culprits *culprits)
{
	size_t of_the_rest =
		culprits->failures - culprits->of[0].failures - culprits->of[1].failures;

	return culprits->some_anonymous || circuits->source_count >= MAX_SOURCE_CIRCUITS ||
	       (culprits->count >= MIN_SOURCES_TO_OPEN_FOR_ALL &&
		is_significant(culprits, of_the_rest));
}

static void open_circuit(struct circuits *circuits, struct circuit *circuit, uint64_t now_ns)
{
	breaker_open(&circuit->breaker, circuits->rule, now_ns);
	circuit->failure_count = 0;
	circuit->failed_probe = (struct failure){ 0 };
	circuits->opened++;
}

// What a source did before it was shut out must not be held against it again.
static void forget_failures(struct circuits *circuits)
{
	vector_for_each(circuit, &circuits->all) {
		breaker_forget_calls(&(*circuit)->breaker);
		(*circuit)->failure_count = 0;
	}
}

// Returns false if it was not closed.
static bool open_for_source(struct circuits *circuits, const struct failure *failure,
			    uint64_t now_ns)
{
	struct circuit *source =
		find(circuits, key_of_source(failure->family, failure->source), true);

	if (source->breaker.state != BREAKER_CLOSED)
		return false;
	breaker_note_cause(&source->breaker, failure->flags, now_ns);
	open_circuit(circuits, source, now_ns);
	return true;
}

// If it serves nobody, the sources' own breakers tell nothing: they close, and are pruned.
static void open_for_all(struct circuits *circuits, struct circuit *server,
			 const struct culprits *culprits, uint64_t now_ns)
{
	bool is_partial = server->served_ns > culprits->first_ns &&
			  circuits->source_count < MAX_SOURCE_CIRCUITS;

	open_circuit(circuits, server, now_ns);
	server->partial_since_ns = is_partial ? culprits->first_ns : 0;
	server->excused_probes = 0;
	if (is_partial || server->kind != CIRCUIT_SERVICE)
		return;
	vector_for_each(circuit, &circuits->all)
		if ((*circuit)->kind == CIRCUIT_SOURCE)
			(*circuit)->breaker = (struct breaker){ 0 };
}

static bool keeps_failing_alone(const struct circuits *circuits, const struct circuit *server,
				const struct culprit *culprit)
{
	return culprit->failures >= TELLING_FAILURES &&
	       fails_alone(circuits, server, &culprit->last, culprit->first_ns + 1);
}

// Returns false, and opens nothing, unless they account for nearly all of the failures.
static bool open_for_those_who_fail_alone(struct circuits *circuits, const struct circuit *server,
					  const struct culprits *culprits, uint64_t now_ns)
{
	size_t of_the_rest = culprits->failures;

	for (size_t i = 0; i < culprits->count; i++)
		if (keeps_failing_alone(circuits, server, &culprits->of[i]))
			of_the_rest -= culprits->of[i].failures;
	if (is_significant(culprits, of_the_rest))
		return false;
	for (size_t i = 0; i < culprits->count; i++)
		if (keeps_failing_alone(circuits, server, &culprits->of[i]))
			open_for_source(circuits, &culprits->of[i].last, now_ns);
	forget_failures(circuits);
	return true;
}

// Returns whether it opened anything.
static bool respond_to_trigger(struct circuits *circuits, struct circuit *server, unsigned flags,
			       uint64_t now_ns)
{
	struct culprits culprits = { 0 };
	bool opened = false;

	gather_culprits(server, flags,
			breaker_evidence_ns(&server->breaker, circuits->rule, now_ns), &culprits);
	qsort(culprits.of, culprits.count, sizeof(*culprits.of), compare_culprits);
	if (!circuits->inbound || are_widespread(circuits, &culprits)) {
		if (!open_for_those_who_fail_alone(circuits, server, &culprits, now_ns))
			open_for_all(circuits, server, &culprits, now_ns);
		return true;
	}
	for (size_t i = 0; i < culprits.count && i < MIN_SOURCES_TO_OPEN_FOR_ALL - 1; i++) {
		size_t failures = culprits.of[i].failures;

		if (is_significant(&culprits, failures) &&
		    failures >= MIN(2, culprits.of[0].failures))
			opened |= open_for_source(circuits, &culprits.of[i].last, now_ns);
	}
	return opened;
}

static bool note_of_source(struct circuits *circuits, struct circuit *source,
			   const struct call_event *event, uint64_t now_ns)
{
	enum breaker_phase before = source->breaker.state;

	breaker_note(&source->breaker, circuits->rule, event, now_ns);
	if (source->breaker.state == BREAKER_CLOSED)
		forget_failures(circuits);
	return source->breaker.state != before;
}

// A service that listens in one family refuses callers who try the other first, and is healthy.
static uint8_t unserved_families(const struct circuit *circuit)
{
	return circuit->answered_families ? ~circuit->answered_families & ((1U << FAMILY_COUNT) - 1)
					  : 0;
}

static struct failure failure_of(const struct call_event *event, uint64_t now_ns)
{
	return (struct failure){ event->parties.source, now_ns, event->flags, event->family };
}

// A source that fails a server's probes twice running may be asking for something broken. It goes
// on with probes of its own, and leaves the server's to the rest.
static void note_failed_probe(struct circuits *circuits, struct circuit *server,
			      const struct call_event *event, uint64_t now_ns)
{
	struct failure previous = server->failed_probe;

	server->failed_probe = failure_of(event, now_ns);
	if (!circuits->inbound || (event->flags & (EVENT_UNREACHABLE | EVENT_ANONYMOUS)) ||
	    !previous.at_ns || previous.source != event->parties.source ||
	    previous.family != event->family)
		return;
	find(circuits, key_of_source(event->family, event->parties.source), true)->breaker =
		server->breaker;
}

// While others are served, a source that fails its probe gets a breaker of its own, and the probe
// goes to the next. Returns whether it did.
static bool excuse_probe(struct circuits *circuits, struct circuit *server,
			 const struct call_event *event, uint64_t now_ns)
{
	struct failure failure = failure_of(event, now_ns);

	if (!server->partial_since_ns ||
	    !breaker_fails_probe(&server->breaker, circuits->rule, event))
		return false;
	if (server->excused_probes++ >= MAX_EXCUSED_PROBES ||
	    !fails_alone(circuits, server, &failure, server->partial_since_ns)) {
		server->partial_since_ns = 0;
		return false;
	}
	open_for_source(circuits, &failure, now_ns);
	breaker_grant_probes(&server->breaker, now_ns);
	return true;
}

bool circuits_note(struct circuits *circuits, const struct call_event *event, uint64_t now_ns)
{
	struct circuit *source =
		circuits->source_count
			? find(circuits, key_of_source(event->family, event->parties.source), false)
			: NULL;

	if (source && source->breaker.state != BREAKER_CLOSED && !(event->flags & EVENT_ANONYMOUS))
		return note_of_source(circuits, source, event, now_ns);

	struct circuit *server = circuit_of_server(circuits, event);

	if (!server)
		return false;
	if ((event->flags & EVENT_TIMED) && !(event->flags & EVENT_REPORTED))
		server->answered_families |= (uint8_t)(1U << event->family);
	if ((event->flags & EVENT_UNREACHABLE) && (unserved_families(server) >> event->family & 1))
		return false;

	enum breaker_phase before = server->breaker.state;
	bool was_triggered = breaker_triggered(&server->breaker, circuits->rule);
	bool is_failure = event->flags & (EVENT_ERROR | EVENT_SLOW);

	if (!is_failure && (event->flags & EVENT_TIMED))
		note_success(circuits, server, event);
	if (excuse_probe(circuits, server, event, now_ns))
		return true;
	if (!breaker_note(&server->breaker, circuits->rule, event, now_ns)) {
		if (before == BREAKER_HALF_OPEN && server->breaker.state == BREAKER_OPEN)
			note_failed_probe(circuits, server, event, now_ns);
		return server->breaker.state != before;
	}
	if (is_failure)
		server->failures[server->failure_count++ % RECENT_FAILURES] =
			failure_of(event, now_ns);

	unsigned triggered = breaker_triggered(&server->breaker, circuits->rule);

	return triggered && (is_failure || !was_triggered) &&
	       respond_to_trigger(circuits, server, triggered, now_ns);
}

static void tick_circuit(struct circuits *circuits, struct circuit *circuit, uint32_t *last_epoch,
			 uint64_t now_ns)
{
	struct breaker *breaker = &circuit->breaker;
	enum breaker_phase before = breaker->state;
	bool was_triggered = breaker_triggered(breaker, circuits->rule);
	uint32_t epoch = *last_epoch + 1 ? *last_epoch + 1 : 1;

	breaker_tick(breaker, circuits->rule, epoch, now_ns);
	if (breaker->epoch == epoch)
		*last_epoch = epoch;
	if (circuit->kind == CIRCUIT_SOURCE && before != BREAKER_CLOSED &&
	    breaker->state == BREAKER_CLOSED)
		forget_failures(circuits);
	if (circuit->kind != CIRCUIT_SERVICE && breaker->state == BREAKER_HALF_OPEN &&
	    now_ns >= breaker->since_ns + circuits->rule->window_ns + ABSENT_PEER_NS)
		*breaker = (struct breaker){ 0 };

	// Successes that leave the window raise the ratios.
	unsigned triggered = breaker_triggered(breaker, circuits->rule);

	if (triggered && !was_triggered)
		respond_to_trigger(circuits, circuit, triggered, now_ns);
}

void circuits_tick(struct circuits *circuits, uint32_t *last_epoch, uint64_t now_ns)
{
	// A tick may add those of sources, which come last.
	for (size_t i = 0; i < circuits->all.count; i++)
		tick_circuit(circuits, circuits->all.items[i], last_epoch, now_ns);
}

void circuits_prune(struct circuits *circuits)
{
	size_t kept = 0;

	vector_for_each(entry, &circuits->all) {
		struct circuit *circuit = *entry;
		const struct breaker *breaker = &circuit->breaker;

		if (circuit->kind == CIRCUIT_SERVICE || breaker->state != BREAKER_CLOSED ||
		    breaker->open_ns || breaker->window.total.calls || breaker->silence.timeouts) {
			circuits->all.items[kept++] = circuit;
			continue;
		}
		circuits->source_count -= circuit->kind == CIRCUIT_SOURCE;
		free(circuit);
	}
	circuits->all.count = kept;
}

struct breaker_state circuit_state_of(const struct circuit *circuit,
				      const struct breaker_rule *rule, uint64_t now_ns)
{
	struct breaker_state breaker_state = breaker_state_of(&circuit->breaker, rule, now_ns);

	breaker_state.unserved_families = unserved_families(circuit);
	return breaker_state;
}

enum breaker_phase circuits_state(const struct circuits *circuits)
{
	enum breaker_phase worst = BREAKER_CLOSED;

	vector_for_each(circuit, &circuits->all)
		if ((*circuit)->kind != CIRCUIT_SOURCE && worst != BREAKER_OPEN &&
		    (*circuit)->breaker.state != BREAKER_CLOSED)
			worst = (*circuit)->breaker.state;
	return worst;
}

struct prefix source_prefix(enum family family, uint64_t source)
{
	struct prefix prefix = prefix_of_halves(family, source, 0);

	if (family == FAMILY_V6)
		prefix_shorten(&prefix, V6_SOURCE_BITS);
	return prefix;
}

struct prefix circuit_peer(const struct circuit *circuit)
{
	const struct parties *parties = &circuit->parties;

	if (circuit->kind == CIRCUIT_DESTINATION)
		return prefix_of_halves(circuit->family, parties->destination_high,
					parties->destination_low);
	return source_prefix(circuit->family, parties->source);
}

void circuits_free(struct circuits *circuits)
{
	vector_for_each(circuit, &circuits->all)
		free(*circuit);
	free((void *)circuits->all.items);
}
