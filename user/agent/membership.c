#include "agent/membership.h"

#include <stdio.h>
#include <string.h>

#include "agent/fleet_subprocesses.h"
#include "base/hash.h"
#include "datapath/store/running.h"
#include "fleet/adopt.h"
#include "fleet/budgets.h"
#include "fleet/host.h"
#include "fleet/oplog_sync.h"
#include "report/events/journal.h"

#define RECONNECT_NS (300 * NS_PER_MS)
#define REPORT_NS (900 * NS_PER_MS)

static const char slow_problem[] =
	"Redis answers too slowly to lease shares, so this host keeps its fallback share";
static const char full_problem[] = "the fleet has more bans than a host can hold, so this one "
				   "lacks some; lift some with `weir unban`, or use deny-files";

struct membership {
	struct event *timer;
	char *id;
	char *section;	    // `fleet`, as YAML
	struct rules rules; // of that section alone
	struct redis *redis;
	struct request request; // the one under way
	uint64_t asked_ns;
	uint64_t failed_ns;
	bool is_connected;
	struct error outage;
	struct error bad_op;
	uint32_t hosts;
	struct member_record kept;
	struct budgets budgets;
	struct oplog_sync sync;
	struct host_traffic traffic;
	uint64_t reported_health; // a hash
	uint64_t reported_ns;
	bool is_edited;
	struct fleet_subprocesses subprocesses;
};

static bool is_too_slow(const struct membership *member)
{
	return member->budgets.slowness.is_slow && member->budgets.leases.limits.count;
}

// Returns null if there is none.
static const char *problem_of(const struct membership *member)
{
	if (fleet_subprocesses_problem(&member->subprocesses))
		return fleet_subprocesses_problem(&member->subprocesses);
	if (oplog_sync_problem(&member->sync))
		return oplog_sync_problem(&member->sync);
	if (member->sync.oplog.has_left_out)
		return full_problem;
	return is_too_slow(member) ? slow_problem : NULL;
}

// It goes once a second, and at once when the host's health changes.
static void add_report(struct membership *member, uint64_t now_ns)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	AUTO_FREE char *name = host_name();
	struct host_report report = { name, member->subprocesses.running.number, member->is_edited,
				      .problem = problem_of(member) };
	uint64_t health =
		hash_text(hash_text(2 * report.revision + report.is_edited, name), report.problem);

	if (member->is_connected && health == member->reported_health &&
	    now_ns - member->reported_ns < REPORT_NS)
		return;
	member->reported_health = health;
	member->reported_ns = now_ns;
	traffic_measure(&member->traffic, now_ns);
	report.passed_per_second = member->traffic.per_second[KIND_PASSED];
	report.refused_per_second = member->traffic.per_second[KIND_REFUSED];
	report.budgets = budgets_describe(&member->budgets, &arena);
	member->request.report = host_report_encode(&report);
}

static answer_handler on_answer;

static void exchange(struct membership *member, uint64_t now_ns)
{
	request_free(&member->request);
	member->request = (struct request){ member->id, .place = member->sync.place };
	member->asked_ns = now_ns;
	// A reboot or a new name has given this host another id.
	if (member->kept.host_id[0] && strcmp(member->kept.host_id, member->id) != 0)
		member->request.former_id = member->kept.host_id;
	budgets_claim(&member->budgets, &member->request, now_ns);
	if (member->is_connected)
		oplog_sync_add_to_request(&member->sync, &member->request);
	add_report(member, now_ns);
	request_send(member->redis, &member->request, on_answer, member);
}

static void note_outage(struct membership *member, const struct error *error, uint64_t now_ns)
{
	if (!member->outage.text[0])
		journal_add(
			event_of(EVENT_TYPE_FLEET, event_state("lost"),
				 "out of touch with the fleet, so its last rules and a fallback "
				 "share hold: %s",
				 error->text));
	member->outage = *error;
	member->is_connected = false;
	member->failed_ns = now_ns;
}

static void note_contact(struct membership *member, const struct answer *answer)
{
	if (!member->is_connected)
		journal_add(event_of(EVENT_TYPE_FLEET, event_state("connected"),
				     "in touch with fleet %s", member->rules.fleet.name));
	if (answer->bad_op.text[0] && strcmp(answer->bad_op.text, member->bad_op.text) != 0) {
		member->bad_op = answer->bad_op;
		journal_add(event_of(EVENT_TYPE_FLEET, event_state("bad data"), "%s",
				     member->bad_op.text));
	}
	member->is_connected = true;
	member->outage.text[0] = '\0';
	member->hosts = answer->hosts;
}

static void keep_record(struct membership *member)
{
	struct error error;

	if (member->kept.headcount == member->budgets.headcount.hosts &&
	    strcmp(member->kept.host_id, member->id) == 0)
		return;
	member->kept.headcount = member->budgets.headcount.hosts;
	snprintf(member->kept.host_id, sizeof(member->kept.host_id), "%s", member->id);
	if (member_file_write(&member->rules.fleet, &member->kept, &error))
		journal_add(event_of(EVENT_TYPE_FLEET, NULL,
				     "the count of hosts will not outlive a reboot: %s",
				     error.text));
}

static void on_answer(void *context, struct bytes text, const struct error *error)
{
	CLEANUP(answer_free) struct answer answer = { 0 };
	struct membership *member = context;
	uint64_t now_ns = monotonic_ns();
	struct error nonsense;

	if (error || answer_decode(text, &answer, &nonsense)) {
		note_outage(member, error ? error : &nonsense, now_ns);
		return;
	}

	bool was_too_slow = is_too_slow(member), had_left_out = member->sync.oplog.has_left_out;

	note_contact(member, &answer);
	budgets_accept(&member->budgets, &answer, member->asked_ns, now_ns);
	keep_record(member);

	bool has_more = oplog_sync_accept(&member->sync, &member->request, &answer, now_ns);

	if (is_too_slow(member) && !was_too_slow)
		journal_add(event_of(EVENT_TYPE_FLEET, event_state("slow"), "%s", slow_problem));
	if (member->sync.oplog.has_left_out && !had_left_out)
		journal_add(event_of(EVENT_TYPE_FLEET, event_state("refused"), "%s", full_problem));
	fleet_subprocesses_pull(&member->subprocesses, answer.revision, now_ns);
	if (has_more)
		exchange(member, now_ns);
}

static void take_turn(struct membership *member, uint64_t now_ns)
{
	if (member->is_connected)
		oplog_sync_gather(&member->sync, now_ns);
	if (!redis_is_busy(member->redis) && now_ns - member->failed_ns >= RECONNECT_NS)
		exchange(member, now_ns);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct membership *member = context;
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct texts addresses = redis_addresses(member->redis, &arena);
	uint64_t now_ns = monotonic_ns();

	(void)fd, (void)what;
	budgets_measure(&member->budgets, now_ns);
	fleet_subprocesses_reload(&member->subprocesses, &addresses,
				  oplog_sync_needs_reload(&member->sync), now_ns);
	take_turn(member, now_ns);
}

// Returns null on failure.
static struct membership *membership_start(struct event_base *loop, const char *section,
					   struct error *error)
{
	struct membership *member = allocate_zeroed(1, sizeof(*member));

	*member = (struct membership){
		.timer = must_exist(event_new(loop, -1, EV_PERSIST, on_timer, member)),
		.id = host_id(),
		.section = format_text("%s", section),
		.redis = redis_open(loop, &member->rules.fleet),
		.budgets.fleet = &member->rules.fleet,
	};
	fleet_subprocesses_open(&member->subprocesses, loop, &member->rules.fleet);
	oplog_sync_open(&member->sync);
	event_add(member->timer, &(struct timeval){ .tv_usec = EXCHANGE_INTERVAL_MS * 1000 });
	if (rules_parse_text(&member->rules, "the running rules", section, error) ||
	    rules_read_fleet(&member->rules, member->rules.document, error)) {
		membership_stop(&member);
		return NULL;
	}
	member->kept = member_file_read(&member->rules.fleet);
	headcount_note(&member->budgets.headcount, member->kept.headcount, monotonic_ns());
	return member;
}

void membership_stop(struct membership **place)
{
	struct membership *membership = *place;

	*place = NULL;
	if (!membership)
		return;
	event_free(membership->timer);
	redis_close(membership->redis);
	fleet_subprocesses_close(&membership->subprocesses);
	budgets_close(&membership->budgets);
	oplog_sync_close(&membership->sync);
	traffic_close(&membership->traffic);
	rules_free(&membership->rules);
	request_free(&membership->request);
	free(membership->section);
	free(membership->id);
	free(membership);
}

static void on_left(evutil_socket_t fd, short what, void *context)
{
	struct membership *member = context;

	(void)fd, (void)what;
	membership_stop(&member);
}

// A host that is not heard is forgotten in time, so a failure needs no second attempt.
static void on_signed_off(void *context, struct bytes answer, const struct error *error)
{
	struct membership *member = context;

	(void)answer, (void)error;
	event_base_once(event_get_base(member->timer), -1, EV_TIMEOUT, on_left, member, NULL);
}

void membership_leave(struct membership **place)
{
	struct membership *member = *place;

	*place = NULL;
	if (!member)
		return;
	event_del(member->timer);
	fleet_subprocesses_close(&member->subprocesses);
	// An exchange may be under way.
	redis_close(member->redis);
	member->redis = redis_open(event_get_base(member->timer), &member->rules.fleet);
	sign_off_send(member->redis, member->id, on_signed_off, member);
}

static int follow_generation(struct membership *member, struct state state,
			     const struct manifest *manifest, struct error *error)
{
	member->is_edited = revision_is_edited(manifest);
	fleet_subprocesses_follow(&member->subprocesses, manifest);
	if (budgets_follow(&member->budgets, state, manifest, monotonic_ns(), error) ||
	    oplog_sync_follow(&member->sync, state, manifest, error) ||
	    traffic_follow(&member->traffic, state, manifest->counters, error))
		return -1;
	take_turn(member, monotonic_ns());
	return 0;
}

static bool is_same_fleet(const struct membership *a, const struct membership *b)
{
	AUTO_FREE char *first = fleet_identity(&a->rules.fleet);
	AUTO_FREE char *second = fleet_identity(&b->rules.fleet);

	return strcmp(first, second) == 0;
}

int membership_follow(struct membership **membership, struct event_base *loop, struct state state,
		      const struct manifest *manifest, struct error *error)
{
	CLEANUP(rules_free) struct rules rules = { 0 };

	if (manifest->needs_agent & NEEDS_FLEET)
		running_document(manifest, &rules);

	const struct node *node = node_get(rules.document, "fleet");
	AUTO_FREE char *section = node ? document_format(node) : NULL;

	if (!section) {
		membership_leave(membership);
		return 0;
	}
	if (!*membership || strcmp(section, (*membership)->section) != 0) {
		struct membership *previous = *membership;

		*membership = membership_start(loop, section, error);
		if (previous && *membership && !is_same_fleet(previous, *membership))
			membership_leave(&previous);
		membership_stop(&previous);
	}
	return *membership ? follow_generation(*membership, state, manifest, error) : -1;
}

struct fleet_status membership_describe(const struct membership *membership, struct arena *arena)
{
	return (struct fleet_status){
		.is_member = true,
		.is_connected = membership->is_connected,
		.hosts = membership->hosts,
		.revision = membership->subprocesses.current.number,
		.problem = membership->outage.text[0] ? membership->outage.text
						      : problem_of(membership),
		.budgets = budgets_describe(&membership->budgets, arena),
	};
}
