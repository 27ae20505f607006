// The running programs say which list decides and how each bucket stands. The plan says which
// services could own the packets, and which refusals are in a dry run.
#include "report/why/findings.h"
#include "base/text.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/interface_numbers.h"
#include "datapath/maps/ask.h"
#include "datapath/maps/inspect.h"
#include "plan/lookup.h"
#include "report/bans.h"
#include "report/status/text.h"
#include "rules/origins.h"

enum { ASSUMED_PACKET_BYTES = 1500 };

const char *const why_verdict_names[WHY_VERDICT_COUNT] = {
	[WHY_PASSES] = "passes",
	[WHY_MAY_REFUSE] = "may refuse",
	[WHY_WOULD_REFUSE] = "would refuse",
	[WHY_REFUSES] = "refuses",
};

struct search {
	struct why_question *question; // of the client, once that is known
	struct prefix sender;	       // as it was asked
	const struct evidence *evidence;
	const struct rules *rules;
	bool *may_own; // by row: the client's own packets
	struct findings *findings;
	enum listing listing;	    // of the address
	bool meets_bans_everywhere; // some packet in question does
};

// An outbound service for any host may never be used for this one.
static bool may_go_unused(const struct why_question *question, const struct service *service)
{
	service = service ? service_or_parent(service) : NULL;
	return service && service->direction == DIRECTION_OUT && !service->to.count &&
	       !service->to_files && !question->port && !question->head;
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

	const struct texts *cgroups = finding.service ? &service_or_parent(finding.service)->cgroups
						      : &(struct texts){ 0 };
	AUTO_FREE char *senders = texts_join(cgroups, " or ");

	finding.text = cgroups->count ? format_text("%s; only for what %s sends", text, senders)
				      : format_text("%s", text);
	if (cgroups->count ||
	    (may_go_unused(search->question, finding.service) && !finding.is_of_peer))
		finding.verdict = MIN(finding.verdict, WHY_MAY_REFUSE);
	if (finding.verdict < WHY_WOULD_REFUSE) {
		finding.wait_ns = 0;
		finding.awaits_close = false;
	}
	*vector_append(&findings->all) = finding;
	if (finding.verdict != WHY_REFUSES)
		return;
	findings->is_refused = true;
	findings->awaits_answer |= finding.awaits_close && finding.is_of_requests;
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

// That of its requests, if it has any.
static uint32_t index_of_work(const struct search *search, const struct service *service)
{
	const struct plan *plan = search->evidence->plan;
	uint32_t protocol = plan->services.items[index_of(search, service)].protocol;

	return protocol ? plan->protocols.items[protocol - 1].default_service
			: index_of(search, service);
}

static const struct service_plan *plan_of(const struct search *search,
					  const struct service *service)
{
	return &search->evidence->plan->services.items[index_of_work(search, service)];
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

// `more_open_fields` are as plan_find_owners() takes them.
static void find_owners(const struct search *search, enum direction direction,
			unsigned more_open_fields, bool *may_own)
{
	const struct why_question *question = search->question;
	struct packet packet = packet_in_question(question, direction);
	enum field local = direction == DIRECTION_IN ? FIELD_DESTINATION_HIGH : FIELD_SOURCE_HIGH;
	unsigned open_fields = (question->local.length ? 0 : 1U << local | 1U << (local + 1)) |
			       (question->port ? 0 : 1U << FIELD_DESTINATION_PORT) |
			       (question->source_port ? 0 : 1U << FIELD_SOURCE_PORT);
	AUTO_FREE struct interface_numbers interfaces = { 0 };

	// Where the sender is open, so is the way that it comes.
	if (more_open_fields)
		interface_numbers_list(search->rules, &interfaces);
	else if (question->interface)
		*vector_append(&interfaces) =
			rules_interface_number(search->rules, question->interface);
	else
		interface_numbers_toward(search->rules, &question->address, &question->local,
					 &interfaces);
	vector_for_each(interface, &interfaces) {
		packet.origin = origin_of(*interface, 0);
		plan_find_owners(search->evidence->plan, &packet, direction,
				 open_fields | more_open_fields | OPEN_CGROUP, may_own);
	}
}

static bool has_proxies(const struct rules *rules)
{
	vector_for_each(entry, &rules->inline_entries)
		if (entry->listing == LISTING_PROXY)
			return true;
	vector_for_each(file, &rules->list_files)
		if (file->listing == LISTING_PROXY)
			return true;
	return false;
}

static void note_bans_everywhere(struct search *search, const struct service_plan *row)
{
	search->meets_bans_everywhere |= everywhere_includes(
		row, search->question->port ? search->question->port : HTTP_PORT);
}

// Through a proxy, a client's requests reach services that its packets do not.
static void find_services(struct search *search)
{
	enum { SENDER_FIELDS = 1 << FIELD_SOURCE_HIGH | 1 << FIELD_SOURCE_LOW | 1 << FIELD_FAMILY };
	const struct plan *plan = search->evidence->plan;
	AUTO_FREE bool *may_be_reached = allocate_zeroed(plan->services.count, sizeof(bool));

	find_owners(search, DIRECTION_IN, 0, search->may_own);
	for (size_t i = 0; !search->question->head && i < plan->services.count; i++)
		if (search->may_own[i])
			note_bans_everywhere(search, &plan->services.items[i]);
	find_owners(search, DIRECTION_OUT, 0, search->may_own);
	if (plan->protocols.count && has_proxies(search->rules))
		find_owners(search, DIRECTION_IN, SENDER_FIELDS, may_be_reached);
	vector_for_each(service, &search->rules->services) {
		uint32_t index = index_of(search, service_or_parent(service));
		bool has_requests = service_or_parent(service)->protocol != APP_NONE;
		bool is_of_its_kind =
			(service->protocol == APP_DNS) == (search->question->query_bytes > 0);

		if (search->question->head && (service->parent || !has_requests || !is_of_its_kind))
			continue;
		if (search->may_own[index] || (has_requests && may_be_reached[index]))
			*vector_append(&search->findings->services) = service;
	}
}

const struct service *findings_service(const struct findings *findings, const char *name)
{
	vector_for_each(service, &findings->services)
		if (strcmp((*service)->name, name) == 0)
			return *service;
	return NULL;
}

// Returns null for a limit of the top level too.
static const struct service *owner_of_limit(const struct findings *findings, const char *path)
{
	const char *dot = strrchr(path, '.');
	AUTO_FREE char *name = must_exist(strndup(path, dot ? (size_t)(dot - path) : 0));

	return findings_service(findings, name);
}

const struct service *findings_taker(const struct findings *findings, const struct service *service)
{
	for (size_t i = 1; findings->has_request && i < findings->services.count; i++)
		if (findings->services.items[i]->parent == service)
			return findings->services.items[i];
	return service;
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
		add(search, finding, "%s is banned everywhere by %s, but not from this %s", banned,
		    limit, search->question->head ? "route" : "port");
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
			is_of_service ? owner_of_limit(search->findings, ban->limit) : NULL;
		bool is_in_own_service =
			ban->is_everywhere
				? service && findings_taker(search->findings, service)->priority ==
						     PRIORITY_CRITICAL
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

// `taker` is the service itself, or a route that has no breaker of its own.
static void add_breakers(const struct search *search, const struct service *service,
			 const struct service *taker)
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
				? refusal_under(search, plan_of(search, taker)->breaker_counter)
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

static void add_switch(const struct search *search, const struct service *service,
		       const struct service *taker)
{
	add(search,
	    (struct finding){ service, "switch",
			      refusal_under(search, plan_of(search, taker)->switch_counter),
			      .wait_ns = WAIT_WITHOUT_END },
	    "off, until `weir switch %s auto`", service->name);
}

// All that holds for a service's work, or for a route's with what it has from its service.
static void add_protection(const struct search *search, const struct service *taker)
{
	const struct service *service = service_or_parent(taker);
	enum switch_position own = status_of(search, taker)->position;
	enum switch_position inherited = status_of(search, service)->position;

	if (inherited == SWITCH_OFF)
		add_switch(search, service, taker);
	if (own == SWITCH_OFF && taker != service)
		add_switch(search, taker, taker);
	if (own == SWITCH_AUTO && inherited == SWITCH_AUTO) {
		add_breakers(search, taker->breaker.node ? taker : service, taker);
		add_shedding(search, taker);
	}
}

// Only what sets a route apart from its service.
static void add_own_protection(const struct search *search, const struct service *route)
{
	enum switch_position own = status_of(search, route)->position;

	if (own == SWITCH_OFF)
		add_switch(search, route, route);
	if (own != SWITCH_AUTO || status_of(search, route->parent)->position != SWITCH_AUTO)
		return;
	if (route->breaker.node)
		add_breakers(search, route, route);
	if (route->priority != route->parent->priority)
		add_shedding(search, route);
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
		inquiry.packet.field[FIELD_DESTINATION_PORT] =
			only_port_of(service_or_parent(service));
	return inquiry;
}

// Has the programs read the request in question, as the service would from its sender.
static int ask_about(const struct search *search, const struct service *service,
		     struct inquiry *inquiry, struct error *error)
{
	const __u64 *field = inquiry->packet.field;
	const char *head = search->question->head;

	if (service->direction == DIRECTION_IN)
		prefix_to_fields(&search->sender, &inquiry->packet, FIELD_SOURCE_HIGH);

	struct question question = { .asker = { field[FIELD_SOURCE_HIGH], field[FIELD_SOURCE_LOW],
						(uint8_t)field[FIELD_FAMILY], .is_named = true },
				     .service = index_of(search, service) };

	if (ask_inquiring(search->evidence->asked_program, &question, head,
			  search->question->query_bytes ? search->question->query_bytes
							: strlen(head),
			  inquiry, error))
		return -1;
	if (question.ruling == RULING_ADMITTED)
		return 0;
	return fail_invalid(error,
			    "%s would refuse that request as malformed; write it like "
			    "'GET /path?query', and each header like 'Name: value'",
			    service->name);
}

// Puts each service's route for the request after it, and finds the request's client.
static int find_routes(struct search *search, struct error *error)
{
	struct findings *findings = search->findings;
	AUTO_FREE const struct service **services = findings->services.items;
	size_t count = findings->services.count;
	const char *option = search->question->query_bytes ? "--name" : "--request";

	memset(&findings->services, 0, sizeof(findings->services));
	if (!count && !search->question->query_bytes && search->evidence->plan->settings.has_dns)
		return fail_invalid(error, "no service takes that HTTP request; for a DNS query, "
					   "give --name and --type instead of --request");
	if (!count)
		return fail_invalid(error, "no service with %s takes requests %s; leave out %s",
				    search->question->query_bytes ? "`protocol: dns`"
								  : "a `protocol`",
				    search->question->port ? "on that port" : "of that address",
				    search->question->port ? "--port" : option);
	for (size_t i = 0; i < count; i++) {
		struct inquiry inquiry = inquiry_for(search, services[i]);
		const __u64 *field = inquiry.packet.field;

		*vector_append(&findings->services) = services[i];
		if (ask_about(search, services[i], &inquiry, error))
			return -1;

		const struct service *taker = services[i];

		if (inquiry.service != index_of_work(search, taker)) {
			taker += inquiry.service - index_of(search, taker);
			*vector_append(&findings->services) = taker;
		}
		note_bans_everywhere(search, plan_of(search, taker));

		struct prefix client =
			prefix_of_halves((enum family)field[FIELD_FAMILY], field[FIELD_SOURCE_HIGH],
					 field[FIELD_SOURCE_LOW]);

		if (taker->direction == DIRECTION_IN && !prefix_contains(&search->sender, &client))
			search->question->address = findings->client = client;
		else if (search->may_own[index_of(search, services[i])])
			note_bans_everywhere(search,
					     &search->evidence->plan->services
						      .items[index_of(search, services[i])]);
	}
	return 0;
}

// The option that would name the limit's bucket, or null if the question does.
static const char *missing_option(const struct why_question *question, const struct limit *limit,
				  const struct inquiry *inquiry)
{
	unsigned local =
		inquiry->direction == DIRECTION_IN ? PER_DESTINATION : PER_SOURCE | PER_NETWORK;

	if ((limit->per & PER_TEXT) && !question->head)
		return limit->counts_queries ? "--name" : "--request";
	if ((limit->per & local) && !question->local.length)
		return "--local";
	if ((limit->per & PER_PORT) && !inquiry->packet.field[FIELD_DESTINATION_PORT])
		return "--port";
	return (limit->per & PER_SOURCE_PORT) && !question->source_port ? "--source-port" : NULL;
}

// A service's limit on requests has a counter in each of its routes.
static uint64_t refused_per_second(const struct search *search, uint32_t counter)
{
	const struct packed *labels = search->evidence->manifest->counters;
	struct counter_label label = counter_label_at(labels, counter);
	double per_second = 0;

	vector_for_each(source, search->evidence->sources) {
		if (!prefix_contains(&source->prefix, &search->question->address))
			continue;

		const char *path = counter_label_at(labels, source->counter).limit;

		if (source->counter == counter ||
		    (label.is_of_requests && path && strcmp(path, label.limit) == 0))
			per_second += source->per_second;
	}
	return (uint64_t)per_second;
}

static const char *contest_note(const struct search *search, const char *path)
{
	const struct contest_report *contest = snapshot_contest(search->evidence->snapshot, path);

	if (!contest || !contest->is_contested)
		return "";
	return contest->dry_run ? "; contested, in a dry run"
				: "; contested, so the lightest go first";
}

static bool counts_transports_apart(const struct limit *limit)
{
	return limit->counts_queries && (limit->per & (PER_SOURCE | PER_NETWORK));
}

static const char *transport_note(const struct limit *limit, const struct inquiry *inquiry)
{
	if (!counts_transports_apart(limit))
		return "";
	return inquiry->packet.transport == TRANSPORT_UDP ? ", over UDP" : ", over TCP";
}

// What the client was refused may have had other keys than this request's, or have come over UDP.
static bool has_other_buckets(const struct limit *limit, const char *option,
			      const struct inquiry *inquiry)
{
	return (!option && (limit->per & PER_TEXT)) ||
	       (counts_transports_apart(limit) && inquiry->packet.transport != TRANSPORT_UDP);
}

static void add_limit(const struct search *search, const struct service *service,
		      const struct limit *limit, const struct inquiry *inquiry,
		      struct counter_label label)
{
	const struct limit_status *status = &inquiry->status;
	AUTO_FREE char *rule =
		limit_describe(snapshot_limit(search->evidence->snapshot, label.limit));
	const char *option = missing_option(search->question, limit, inquiry);
	uint64_t refused = has_other_buckets(limit, option, inquiry)
				   ? 0
				   : refused_per_second(search, status->refused_counter);
	bool is_spent = !option && !status->fits,
	     is_concurrent = limit->algorithm == ALGORITHM_CONCURRENT;
	struct finding finding = { service, limit->name, .is_of_requests = label.is_of_requests,
				   .is_only_of_udp = counts_transports_apart(limit) &&
						     inquiry->packet.transport == TRANSPORT_UDP,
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
		add(search, finding, "%s%s%s%s: %s of %s %s left%s%s", rule,
		    transport_note(limit, inquiry),
		    status->is_excepted ? ", with an exception" : "",
		    status->lacks_text ? ", by address since the request lacks that" : "",
		    count_format(status->room, room), count_format(status->size, size),
		    is_concurrent && !label.is_of_requests ? "connections"
							   : unit_name(limit->rate.amount.unit),
		    lately, contest_note(search, label.limit));
}

static int inquire(const struct search *search, const struct service *service, bool is_of_requests,
		   struct inquiry *inquiry, struct error *error)
{
	if (service && is_of_requests && search->question->head)
		return ask_about(search, service_or_parent(service), inquiry, error);
	if (is_of_requests)
		inquiry->service = index_of_work(search, service);
	return inspect(search->evidence->program, inquiry, error);
}

// For a limit that `inquiry` has been answered for.
static int add_buckets(const struct search *search, const struct service *service,
		       const struct limit *limit, struct inquiry *inquiry,
		       struct counter_label label, struct error *error)
{
	add_limit(search, service, limit, inquiry, label);
	if (!counts_transports_apart(limit))
		return 0;
	inquiry->packet.transport = TRANSPORT_REQUEST;
	if (inquire(search, service, true, inquiry, error))
		return -1;
	add_limit(search, service, limit, inquiry, label);
	return 0;
}

// The programs may be of a layout with other rows than the plan's, so limits are known by the
// labels of their counters.
static int add_limits(const struct search *search, const struct service *service,
		      bool are_of_requests, struct error *error)
{
	const struct limits *limits = service ? &service->limits : &search->rules->limits;
	const struct limit_reports *reports =
		service ? &status_of(search, service)->limits : &search->evidence->snapshot->limits;

	for (uint32_t i = 0; limits->count; i++) {
		struct inquiry inquiry = inquiry_for(search, service);

		inquiry.limit = i;
		if (are_of_requests && service && service->protocol == APP_DNS)
			inquiry.packet.transport = TRANSPORT_UDP;
		if (inquire(search, service, are_of_requests, &inquiry, error))
			return -1;
		if (!inquiry.status.refused_counter)
			break;

		struct counter_label label = counter_label_at(search->evidence->manifest->counters,
							      inquiry.status.refused_counter);
		const struct limit_report *report =
			label.limit ? snapshot_limit(search->evidence->snapshot, label.limit)
				    : NULL;

		// A service's group has the top level's limits too, and a route's its service's.
		for (size_t place = 0; place < reports->count; place++)
			if (report == &reports->items[place] &&
			    add_buckets(search, service, &limits->items[place], &inquiry, label,
					error))
				return -1;
	}
	return 0;
}

static bool meets_packets(const struct search *search, const struct service *service)
{
	return prefix_compare(&search->sender, &search->question->address) == 0 &&
	       (!service || search->may_own[index_of(search, service)]);
}

static void add_hottest(const struct search *search, const struct service *service, bool of_zones)
{
	enum { TOLD_NAMES = 3 };
	AUTO_FREE char *label = hot_names_label(service->name, of_zones);
	const char *names[TOLD_NAMES];
	struct texts hottest = { names, 0, TOLD_NAMES };

	vector_for_each(key, &search->evidence->snapshot->keys)
		if (hottest.count < TOLD_NAMES && strcmp(key->limit, label) == 0)
			names[hottest.count++] = key->key;

	AUTO_FREE char *joined = texts_join(&hottest, ", ");

	if (hottest.count)
		add(search,
		    (struct finding){ service, .rule = of_zones ? "zones" : "names",
				      .is_remark = true },
		    "the hottest, from all clients: %s", joined);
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
	if (service->protocol == APP_DNS) {
		add_hottest(search, service, true);
		add_hottest(search, service, false);
	}
	add_protection(search, findings_taker(search->findings, service));
	if (meets_packets(search, service) && add_limits(search, service, false, error))
		return -1;
	return service->protocol ? add_limits(search, service, true, error) : 0;
}

static int add_route(const struct search *search, const struct service *route, struct error *error)
{
	if (!search->question->head)
		add_own_protection(search, route);
	return add_limits(search, route, true, error);
}

static int find_takers(struct search *search, struct error *error)
{
	find_services(search);
	if (search->question->head)
		return find_routes(search, error);
	vector_for_each(service, &search->findings->services)
		note_bans_everywhere(search, plan_of(search, *service));
	return 0;
}

int findings_collect(const struct why_question *asked, const struct evidence *evidence,
		     struct findings *findings, struct error *error)
{
	AUTO_FREE bool *may_own = allocate_zeroed(evidence->plan->services.count, sizeof(bool));
	struct why_question question = *asked;
	struct search search = {
		&question, asked->address,	   evidence, evidence->plan->rules, may_own,
		findings,  .listing = LISTING_NONE
	};

	if (asked->interface && !rules_attach_to(search.rules, asked->interface))
		return fail_invalid(error,
				    "--interface: weir is not on '%.60s'; name one of its own",
				    asked->interface);
	findings->client = asked->address;
	findings->has_request = asked->head;
	if (find_takers(&search, error))
		return -1;

	struct inquiry inquiry = inquiry_for(&search, NULL);

	if (inspect(evidence->program, &inquiry, error))
		return -1;
	search.listing = inquiry.listing;
	add_listing(&search);
	if (search.listing == LISTING_ALLOW)
		return 0;
	if (add_bans(&search, DIRECTION_IN, error) ||
	    (question.local.length && add_bans(&search, DIRECTION_OUT, error)))
		return -1;
	if (evidence->snapshot->contests.count)
		add(&search, (struct finding){ .rule = "tier" },
		    inquiry.is_known ? "known: in a contest it goes before strangers, unless it "
				       "sends far more"
				     : "a stranger: in a contest the known go first, unless they "
				       "send far more");
	if (meets_packets(&search, NULL) && add_limits(&search, NULL, false, error))
		return -1;
	vector_for_each(service, &findings->services)
		if ((*service)->parent ? add_route(&search, *service, error)
				       : add_service(&search, *service, error))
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
