// The running programs say which list decides and how each bucket stands. The plan says which
// services could own the packets, and which refusals are in a dry run.
#include "report/why/findings.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/maps/inspect.h"
#include "plan/lookup.h"
#include "report/bans.h"
#include "report/status/text.h"

enum { ASSUMED_PACKET_BYTES = 1500 };

const char *const why_verdict_names[WHY_VERDICT_COUNT] = {
	[WHY_PASSES] = "passes",
	[WHY_MAY_REFUSE] = "may refuse",
	[WHY_WOULD_REFUSE] = "would refuse",
	[WHY_REFUSES] = "refuses",
};

struct search {
	const struct why_question *question;
	const struct evidence *evidence;
	const struct rules *rules;
	struct findings *findings;
	enum listing listing;	    // of the address
	bool meets_bans_everywhere; // some packet in question does
};

// An outbound service for any host may never be used for this one.
static bool may_go_unused(const struct why_question *question, const struct service *service)
{
	return service && service->direction == DIRECTION_OUT && !service->to.count &&
	       !service->to_files && !question->port;
}

PRINTF_LIKE(3)
static void add(const struct search *search, struct finding finding, const char *format, ...)
{
	struct findings *findings = search->findings;
	char text[sizeof(((struct error *)0)->text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	finding.text = format_text("%s", text);
	if (may_go_unused(search->question, finding.service) && !finding.is_of_peer)
		finding.verdict = MIN(finding.verdict, WHY_MAY_REFUSE);
	if (finding.verdict < WHY_WOULD_REFUSE) {
		finding.wait_ns = 0;
		finding.awaits_close = false;
	}
	*vector_append(&findings->all) = finding;
	if (finding.verdict != WHY_REFUSES)
		return;
	findings->is_refused = true;
	if (finding.awaits_close)
		findings->awaits_close = true;
	else if (finding.wait_ns == WAIT_WITHOUT_END)
		findings->is_endless = true;
	else
		findings->wait_ns = MAX(findings->wait_ns, finding.wait_ns);
}

static enum why_verdict refusal_under(const struct search *search, uint32_t counter)
{
	return plan_refuses(search->evidence->plan, counter) ? WHY_REFUSES : WHY_WOULD_REFUSE;
}

// A null `service` stands for the top level, here and below.
static uint32_t index_of(const struct search *search, const struct service *service)
{
	return service ? BUILTIN_SERVICE_COUNT + (uint32_t)(service - search->rules->services.items)
		       : SERVICE_UNMATCHED;
}

static enum direction direction_of(const struct service *service)
{
	return service ? service->direction : DIRECTION_IN;
}

static const struct service_plan *plan_of(const struct search *search,
					  const struct service *service)
{
	return &search->evidence->plan->services.items[index_of(search, service)];
}

static const struct service_report *status_of(const struct search *search,
					      const struct service *service)
{
	return snapshot_service(search->evidence->snapshot, service->name);
}

// It opens a connection, since every limit binds that.
static struct packet packet_in_question(const struct why_question *question,
					enum direction direction)
{
	struct packet packet = { .field[FIELD_DESTINATION_PORT] = question->port,
				 .field[FIELD_SOURCE_PORT] = question->source_port,
				 .bytes = ASSUMED_PACKET_BYTES,
				 .segments = 1 };

	prefix_to_fields(&question->local, &packet, FIELD_DESTINATION_HIGH);
	prefix_to_fields(&question->address, &packet, FIELD_SOURCE_HIGH);
	if (direction == DIRECTION_OUT)
		packet_swap_addresses(&packet);
	return packet;
}

static void find_services(struct search *search)
{
	const struct why_question *question = search->question;
	const struct plan *plan = search->evidence->plan;
	AUTO_FREE bool *may_own = allocate_zeroed(plan->services.count, sizeof(bool));

	for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
		struct packet packet = packet_in_question(question, direction);
		enum field local =
			direction == DIRECTION_IN ? FIELD_DESTINATION_HIGH : FIELD_SOURCE_HIGH;
		unsigned open_fields =
			(question->local.length ? 0 : 1U << local | 1U << (local + 1)) |
			(question->port ? 0 : 1U << FIELD_DESTINATION_PORT) |
			(question->source_port ? 0 : 1U << FIELD_SOURCE_PORT);

		plan_find_owners(plan, &packet, direction, open_fields, may_own);
		for (size_t i = 0; direction == DIRECTION_IN && i < plan->services.count; i++)
			search->meets_bans_everywhere |=
				may_own[i] &&
				everywhere_includes(&plan->services.items[i],
						    question->port ? question->port : HTTP_PORT);
	}
	vector_for_each(service, &search->rules->services)
		if (may_own[index_of(search, service)])
			*vector_append(&search->findings->services) = service;
}

const struct service *findings_service(const struct findings *findings, const char *path)
{
	size_t length = strcspn(path, ".");

	vector_for_each(service, &findings->services)
		if (strncmp((*service)->name, path, length) == 0 && !(*service)->name[length])
			return *service;
	return NULL;
}

// Lists and bans

static const struct list_entry *longest_entry(const struct list_entries *entries,
					      const struct prefix *address, enum listing listing)
{
	const struct list_entry *longest = NULL;

	vector_for_each(entry, entries)
		if (entry->listing == listing && prefix_contains(&entry->prefix, address) &&
		    (!longest || entry->prefix.length > longest->prefix.length))
			longest = entry;
	return longest;
}

static const char *file_with(const struct rules *rules, const struct list_entry *entry)
{
	vector_for_each(file, &rules->list_files)
		if (entry >= file->content.entries.items &&
		    entry < file->content.entries.items + file->content.entries.count)
			return file->content.modified_s || rules->list_files.count == 1
				       ? file->path
				       : "a list file";
	return "a list file";
}

// Names the entry that gives the address its listing.
static void add_listing(const struct search *search)
{
	static const struct {
		const char *key, *effect;
	} lists[] = {
		[LISTING_DENY] = { "deny", "dropped on arrival" },
		[LISTING_PROXY] = { "proxies", "spared the limits for each source" },
		[LISTING_ALLOW] = { "allow", "never refused or charged" },
	};
	enum listing listing = search->listing;
	const struct rules *rules = search->rules;
	const struct prefix *address = &search->question->address;
	const struct list_entry *written = longest_entry(&rules->inline_entries, address, listing);
	const struct list_entry *filed = longest_entry(&rules->file_entries, address, listing);
	bool is_filed = filed && (!written || filed->prefix.length > written->prefix.length);
	struct finding finding = { .rule = lists[listing].key, .wait_ns = WAIT_WITHOUT_END };
	char entry[PREFIX_TEXT_BYTES];

	if (listing == LISTING_DENY)
		finding.verdict = refusal_under(search, COUNTER_DENIED);
	if (written || filed)
		add(search, finding, "%s is in %s: %s",
		    prefix_format(&(is_filed ? filed : written)->prefix, entry),
		    is_filed ? file_with(rules, filed) : "the rules", lists[listing].effect);
}

static bool text_covers(const char *text, const struct prefix *address)
{
	struct prefix prefix;

	return !prefix_parse(text, &prefix, &(struct error){ 0 }) &&
	       prefix_contains(&prefix, address);
}

// Returns null if the address has not been lifted out of the ban.
static const struct prefix *lift_out_of(const struct prefix *address, const struct ban_row *ban)
{
	vector_for_each(lift, &ban->lifts)
		if (prefix_contains(lift, address))
			return lift;
	return NULL;
}

static void add_ban(const struct search *search, const struct service *service,
		    const struct ban_list *bans, const struct ban_row *ban)
{
	const char *limit = ban->limit, *reason = ban->reason;
	const struct prefix *lift = lift_out_of(&search->question->address, ban);
	struct finding finding = { service, "ban", .is_of_peer = true,
				   .wait_ns = WAIT_WITHOUT_END };
	bool is_everywhere = ban->is_everywhere && !service;
	char banned[PREFIX_TEXT_BYTES], lifted[PREFIX_TEXT_BYTES];

	prefix_format(&ban->prefix, banned);
	if (ban->ends_ns != BAN_NEVER_ENDS)
		finding.wait_ns = whole_seconds_until(ban->ends_ns, bans->now_ns) * NS_PER_SECOND;
	if (lift) {
		add(search, finding, "%s is lifted out of the ban of %s",
		    prefix_format(lift, lifted), banned);
	} else if (limit && search->listing == LISTING_PROXY &&
		   direction_of(service) == DIRECTION_IN) {
		add(search, finding, "the ban of %s by %s is not for proxies", banned, limit);
	} else if (is_everywhere && !search->meets_bans_everywhere) {
		add(search, finding, "%s is banned everywhere by %s, but not from this port",
		    banned, limit);
	} else {
		finding.verdict =
			ban->dry_run
				? WHY_WOULD_REFUSE
				: refusal_under(search, plan_of(search, NULL)->manual_ban_counter);
		add(search, finding, "by %s%s%s%s%s; `weir unban %s` lifts it",
		    limit ? limit : "hand",
		    is_everywhere ? ", everywhere but in critical services" : "",
		    reason ? " (" : "", reason ? reason : "", reason ? ")" : "", banned);
	}
}

// A ban is of a packet's source, which under an outbound limit is the local address. If the
// question has none, the address itself may be one.
static int add_bans(const struct search *search, enum direction direction, struct error *error)
{
	const struct why_question *question = search->question;
	const struct evidence *evidence = search->evidence;
	struct ban_query query = { .prefix = direction == DIRECTION_IN ? &question->address
								       : &question->local };
	CLEANUP(ban_list_free) struct ban_list bans = { 0 };

	if (bans_find(evidence->state, evidence->manifest, &query, evidence->now_ns, &bans, error))
		return -1;
	vector_for_each(ban, &bans.rows) {
		bool is_of_service = ban->limit && strchr(ban->limit, '.');
		const struct service *service =
			is_of_service ? findings_service(search->findings, ban->limit) : NULL;
		bool is_in_own_service = ban->is_everywhere
						 ? service && service->priority == PRIORITY_CRITICAL
						 : service || !is_of_service;

		if (!prefix_contains(&ban->prefix, query.prefix))
			continue;
		if (is_in_own_service &&
		    (direction_of(service) == direction || !question->local.length))
			add_ban(search, service, &bans, ban);
		if (ban->is_everywhere && direction == DIRECTION_IN)
			add_ban(search, NULL, &bans, ban);
	}
	return 0;
}

// A service's switch, and what the agent has decided of it

static void add_breakers(const struct search *search, const struct service *service)
{
	const struct service_health *health = status_of(search, service)->health;
	struct finding finding = { service, .rule = "breaker" };
	size_t found_before = search->findings->all.count;

	for (size_t i = 0; health && i < health->circuits.count; i++) {
		const struct circuit_status *breaker = &health->circuits.items[i];
		const char *source = breaker->source,
			   *peer = source ? source : breaker->destination;
		bool is_local = peer && !source && service->direction == DIRECTION_IN;

		if (peer && !is_local && !text_covers(peer, &search->question->address))
			continue;
		finding.is_of_peer = peer;
		finding.wait_ns = breaker->seconds_left * NS_PER_SECOND;
		finding.verdict =
			finding.wait_ns && !is_local
				? refusal_under(search, plan_of(search, service)->breaker_counter)
				: WHY_MAY_REFUSE;
		add(search, finding, "%s%s%s", breaker->state, peer ? " for " : "",
		    peer ? peer : "");
	}
	if (service->breaker.node && found_before == search->findings->all.count)
		add(search, finding, health ? "closed" : "inactive without the agent");
}

static void add_shedding(const struct search *search, const struct service *service)
{
	double share = agent_status_shed(&search->evidence->snapshot->agent_status,
					 status_of(search, service)->health);
	bool sheds = plan_refuses(search->evidence->plan, plan_of(search, service)->shed_counter);

	if (share > 0)
		add(search,
		    (struct finding){ service, "system",
				      .verdict = sheds ? WHY_MAY_REFUSE : WHY_PASSES },
		    "%s %.0f%% of new work of %s priority", sheds ? "sheds" : "would shed",
		    100 * share, priority_name(service->priority));
}

static void add_protection(const struct search *search, const struct service *service)
{
	enum switch_position position = status_of(search, service)->position;

	if (position == SWITCH_OFF) {
		add(search,
		    (struct finding){
			    service, "switch",
			    refusal_under(search, plan_of(search, service)->switch_counter),
			    .wait_ns = WAIT_WITHOUT_END },
		    "off, until `weir switch %s auto`", service->name);
	} else if (position == SWITCH_AUTO) {
		add_breakers(search, service);
		add_shedding(search, service);
	}
}

// Limits

// 0 if it has several.
static uint16_t only_port_of(const struct service *service)
{
	uint32_t port = service->matches.items[0].first_target % PORT_COUNT;

	vector_for_each(match, &service->matches)
		if (match->broad || match->first_target != match->last_target ||
		    match->first_target % PORT_COUNT != port)
			return 0;
	return (uint16_t)port;
}

static struct inquiry inquiry_for(const struct search *search, const struct service *service)
{
	enum direction direction = direction_of(service);
	struct inquiry inquiry = { .packet = packet_in_question(search->question, direction),
				   .service = index_of(search, service),
				   .direction = direction };

	inquiry.of_layout_3.segments = inquiry.packet.segments;
	if (service && !search->question->port)
		inquiry.packet.field[FIELD_DESTINATION_PORT] = only_port_of(service);
	return inquiry;
}

// The option that would name the limit's bucket, or null if the question does.
static const char *missing_option(const struct why_question *question, const struct limit *limit,
				  const struct inquiry *inquiry)
{
	unsigned local =
		inquiry->direction == DIRECTION_IN ? PER_DESTINATION : PER_SOURCE | PER_NETWORK;

	if ((limit->per & local) && !question->local.length)
		return "--local";
	if ((limit->per & PER_PORT) && !inquiry->packet.field[FIELD_DESTINATION_PORT])
		return "--port";
	return (limit->per & PER_SOURCE_PORT) && !question->source_port ? "--source-port" : NULL;
}

static uint64_t refused_per_second(const struct search *search, uint32_t counter)
{
	vector_for_each(source, search->evidence->sources)
		if (source->counter == counter)
			return (uint64_t)source->per_second;
	return 0;
}

static const char *contest_note(const struct search *search, const char *path)
{
	const struct contest_report *contest = snapshot_contest(search->evidence->snapshot, path);

	if (!contest || !contest->is_contested)
		return "";
	return contest->dry_run ? "; contested, in a dry run"
				: "; contested, so the lightest go first";
}

static void add_limit(const struct search *search, const struct service *service,
		      const struct limit *limit, const struct inquiry *inquiry,
		      struct counter_label label)
{
	const struct limit_status *status = &inquiry->status;
	AUTO_FREE char *rule =
		limit_describe(snapshot_limit(search->evidence->snapshot, label.limit));
	const char *option = missing_option(search->question, limit, inquiry);
	uint64_t refused = refused_per_second(search, status->refused_counter);
	bool is_spent = !option && !status->fits,
	     is_concurrent = limit->algorithm == ALGORITHM_CONCURRENT;
	struct finding finding = { service, limit->name,
				   .is_of_peer = limit->per & PER_DESTINATION };
	char room[COUNT_TEXT_BYTES], size[COUNT_TEXT_BYTES], rate[COUNT_TEXT_BYTES];
	AUTO_FREE char *lately =
		refused ? format_text("; %s/s refused", count_format(refused, rate))
			: format_text("%s", "");

	if (status->is_exempt) {
		add(search, finding, "%s: not for proxies", rule);
		return;
	}
	// A bucket under steady pressure has room for a moment after each refill.
	if (is_spent || refused)
		finding.verdict = label.kind == KIND_REFUSED ? WHY_REFUSES : WHY_WOULD_REFUSE;
	else if (option)
		finding.verdict = WHY_MAY_REFUSE;
	if (is_spent) {
		finding.wait_ns = status->wait_ns ? status->wait_ns : WAIT_WITHOUT_END;
		finding.awaits_close = is_concurrent && status->size;
	}
	if (option)
		add(search, finding, "%s: name the bucket with %s%s", rule, option, lately);
	else
		add(search, finding, "%s%s: %s of %s %s left%s%s", rule,
		    status->is_excepted ? ", with an exception" : "",
		    count_format(status->room, room), count_format(status->size, size),
		    is_concurrent ? "connections" : unit_name(limit->rate.amount.unit), lately,
		    contest_note(search, label.limit));
}

// The programs may be of a layout with other rows than the plan's, so limits are known by the
// labels of their counters.
static int add_limits(const struct search *search, const struct service *service,
		      struct error *error)
{
	const struct limits *limits = service ? &service->limits : &search->rules->limits;

	for (uint32_t i = 0; limits->count; i++) {
		struct inquiry inquiry = inquiry_for(search, service);

		inquiry.limit = i;
		if (inspect(search->evidence->program, &inquiry, error))
			return -1;
		if (!inquiry.status.refused_counter)
			break;

		struct counter_label label = counter_label_at(search->evidence->manifest->counters,
							      inquiry.status.refused_counter);

		// A service's group has the top level's limits too.
		if (!label.limit || !service != !strchr(label.limit, '.'))
			continue;
		vector_for_each(limit, limits)
			if (strcmp(limit->name, label.reason) == 0)
				add_limit(search, service, limit, &inquiry, label);
	}
	return 0;
}

static int add_service(const struct search *search, const struct service *service,
		       struct error *error)
{
	struct inquiry inquiry = inquiry_for(search, service);

	if (service->direction == DIRECTION_OUT &&
	    service_matches_transport(service, TRANSPORT_TCP) &&
	    inspect(search->evidence->program, &inquiry, error))
		return -1;
	if (inquiry.listing == LISTING_ALLOW) {
		add(search, (struct finding){ service, .rule = "fleet" },
		    "calls to Redis are never refused or charged");
		return 0;
	}
	add_protection(search, service);
	return add_limits(search, service, error);
}

int findings_collect(const struct why_question *question, const struct evidence *evidence,
		     struct findings *findings, struct error *error)
{
	struct search search = { question, evidence, evidence->plan->rules, findings,
				 .listing = LISTING_NONE };
	struct inquiry inquiry = inquiry_for(&search, NULL);

	find_services(&search);
	if (inspect(evidence->program, &inquiry, error))
		return -1;
	search.listing = inquiry.listing;
	add_listing(&search);
	if (search.listing == LISTING_ALLOW)
		return 0;
	if (add_bans(&search, DIRECTION_IN, error) ||
	    (question->local.length && add_bans(&search, DIRECTION_OUT, error)))
		return -1;
	if (evidence->snapshot->contests.count)
		add(&search, (struct finding){ .rule = "tier" },
		    inquiry.is_known ? "known: in a contest it goes before strangers, unless it "
				       "sends far more"
				     : "a stranger: in a contest the known go first, unless they "
				       "send far more");
	if (add_limits(&search, NULL, error))
		return -1;
	vector_for_each(service, &findings->services)
		if (add_service(&search, *service, error))
			return -1;
	return 0;
}

void findings_free(struct findings *findings)
{
	vector_for_each(finding, &findings->all)
		free(finding->text);
	free(findings->all.items);
	free(findings->services.items);
}
