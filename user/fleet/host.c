#include "fleet/host.h"

#include <inttypes.h>
#include <math.h>
#include <pwd.h>
#include <string.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/json.h"
#include "base/printable.h"
#include "base/state_dir.h"
#include "base/text.h"
#include "datapath/load/kernel.h"
#include "datapath/store/store.h"

#define MEMBER_FILE "member"
#define MAX_FIGURE 1e15

enum { MAX_TEXT_LENGTH = 1000 };

char *host_name(void)
{
	struct utsname system = { 0 };

	uname(&system);
	return text_make_printable(format_text("%s", system.nodename));
}

char *host_id(void)
{
	AUTO_FREE char *boot = boot_id();
	AUTO_FREE char *name = host_name();
	AUTO_FREE char *pins = store_current_dir();
	AUTO_FREE char *all =
		format_text("%s %s %" PRIu64 " %s", boot, name, kernel_namespace_cookie(), pins);
	char *id = sha256_of_text(all);

	id[HOST_ID_LENGTH] = '\0';
	return id;
}

char *host_author(void)
{
	const struct passwd *account = getpwuid(getuid());
	const char *user = getenv("SUDO_USER");
	AUTO_FREE char *name = host_name();

	if (!user)
		user = account ? account->pw_name : "somebody";
	return text_make_printable(format_text("%.32s@%s", user, name));
}

struct member_record member_file_read(const struct fleet_rule *fleet)
{
	AUTO_FREE char *path = format_text("%s/" MEMBER_FILE, state_dir());
	json_auto_t *kept = json_load_file(path, 0, NULL);
	AUTO_FREE char *identity = fleet_identity(fleet);
	const char *kept_for = json_text_at(kept, "fleet"),
		   *host_id = json_text_at(kept, "host_id");
	struct member_record record = {
		(uint32_t)MIN(json_count_at(kept, "headcount"), MAX_FLEET_HOSTS), ""
	};

	if (!kept_for || strcmp(kept_for, identity) != 0 || !host_id ||
	    !text_copy_trimmed(record.host_id, sizeof(record.host_id), host_id))
		return (struct member_record){ 0 };
	return record;
}

int member_file_write(const struct fleet_rule *fleet, const struct member_record *record,
		      struct error *error)
{
	AUTO_FREE char *path = state_dir_writable_path("", MEMBER_FILE, error);
	AUTO_FREE char *identity = fleet_identity(fleet);
	json_auto_t *kept = json_pack("{ss sI ss}", "fleet", identity, "headcount",
				      (json_int_t)record->headcount, "host_id", record->host_id);
	AUTO_FREE char *text = must_exist(json_dumps(kept, JSON_COMPACT));

	return path ? state_dir_replace(path, bytes_of_text(text), OUTLASTS_KILL, error) : -1;
}

static int read_packets(struct host_traffic *traffic, uint64_t now_ns, struct error *error)
{
	AUTO_DROP struct packed *counted = packed_copy(traffic->labels);

	if (counters_add_to(traffic->counters, counted, error))
		return -1;
	memset(traffic->packets, 0, sizeof(traffic->packets));
	for (size_t i = 0; i < counter_labels_count(counted); i++) {
		struct counter_label label = counter_label_at(counted, i);

		if (!label.is_of_requests)
			traffic->packets[label.kind] += label.packets;
	}
	traffic->read_ns = now_ns;
	return 0;
}

int traffic_follow(struct host_traffic *traffic, struct state state, struct packed *labels,
		   struct error *error)
{
	int counters = state_open(state, MAP_COUNTERS, error);

	traffic_close(traffic);
	if (counters < 0)
		return -1;
	traffic->counters = counters;
	traffic->labels = shared_hold(labels);
	return read_packets(traffic, monotonic_ns(), error);
}

void traffic_close(struct host_traffic *traffic)
{
	if (traffic->labels)
		close_pointed_to(&traffic->counters);
	shared_drop(traffic->labels);
	traffic->labels = NULL;
}

void traffic_measure(struct host_traffic *traffic, uint64_t now_ns)
{
	struct host_traffic before = *traffic;
	double seconds = (double)(now_ns - traffic->read_ns) / NS_PER_SECOND;
	struct error ignored;

	if (!traffic->labels || now_ns < traffic->read_ns + NS_PER_SECOND / 2 ||
	    read_packets(traffic, now_ns, &ignored))
		return;
	for (size_t kind = 0; kind < KIND_COUNT; kind++) {
		int64_t packets = (int64_t)(traffic->packets[kind] - before.packets[kind]);

		traffic->per_second[kind] = (uint64_t)llround((double)MAX(packets, 0) / seconds);
	}
}

char *host_report_encode(const struct host_report *report)
{
	json_auto_t *encoded = json_pack(
		"{ss sI sb ss? sI sI so}", "host", report->name, "revision",
		(json_int_t)report->revision, "edited", report->is_edited, "problem",
		report->problem, "passed_per_second", (json_int_t)report->passed_per_second,
		"refused_per_second", (json_int_t)report->refused_per_second, "budgets",
		budget_statuses_to_json(&report->budgets));

	return must_exist(
		json_dumps(encoded, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6)));
}

const char *untrusted_text(const char *text, struct arena *arena)
{
	return text_make_printable(arena_format(arena, "%.*s", MAX_TEXT_LENGTH, text ? text : ""));
}

uint64_t untrusted_count(const json_t *object, const char *key)
{
	return (uint64_t)fmin(fmax(json_real_at(object, key), 0), MAX_FIGURE);
}

struct host_report host_report_decode(const char *text, struct arena *arena)
{
	json_auto_t *root = json_loads(text ? text : "", 0, NULL);
	const char *problem =
		json_is_object(root) ? json_text_at(root, "problem") : "its report is damaged";
	struct host_report report = {
		.name = untrusted_text(json_text_at(root, "host"), arena),
		.revision = untrusted_count(root, "revision"),
		.is_edited = json_flag_at(root, "edited"),
		.problem = problem ? untrusted_text(problem, arena) : NULL,
		.passed_per_second = untrusted_count(root, "passed_per_second"),
		.refused_per_second = untrusted_count(root, "refused_per_second"),
	};
	const char *path;
	json_t *budget;

	json_object_foreach(json_object_get(root, "budgets"), path, budget)
		*arena_append(arena, &report.budgets) = (struct budget_status){
			.path = untrusted_text(path, arena),
			.unit = untrusted_text(json_text_at(budget, "unit"), arena),
			.share = fmin(fmax(json_real_at(budget, "share"), 0), 1),
			.rate = untrusted_count(budget, "rate"),
			.offered = untrusted_count(budget, "offered"),
			.known = untrusted_count(budget, "known"),
			.admitted = untrusted_count(budget, "admitted"),
		};
	return report;
}
