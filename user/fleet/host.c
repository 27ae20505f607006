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

enum { MAX_BOOT_ID_BYTES = 64 };

char *host_name(void)
{
	struct utsname system = { 0 };

	uname(&system);
	return text_make_printable(format_text("%s", system.nodename));
}

char *host_id(void)
{
	struct error ignored;
	size_t bytes;
	AUTO_FREE char *boot =
		file_read("/proc/sys/kernel/random/boot_id", MAX_BOOT_ID_BYTES, &bytes, &ignored);
	AUTO_FREE char *name = host_name();
	AUTO_FREE char *pins = store_current_dir();
	AUTO_FREE char *all = format_text("%s %s %" PRIu64 " %s", boot ? boot : "", name,
					  kernel_namespace_cookie(), pins);
	char *id = digest_of("SHA256", all, strlen(all));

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

#define MEMBER_FILE "member"

static json_t *identity_of(const struct fleet_rule *fleet)
{
	AUTO_FREE char *identity = fleet_identity(fleet);

	return json_string(identity);
}

struct member_record member_file_read(const struct fleet_rule *fleet)
{
	AUTO_FREE char *path = format_text("%s/" MEMBER_FILE, state_dir());
	json_auto_t *kept = json_load_file(path, 0, NULL);
	json_auto_t *identity = identity_of(fleet);
	const char *host_id = json_text_at(kept, "host_id");
	struct member_record record = {
		(uint32_t)MIN(json_count_at(kept, "headcount"), MAX_FLEET_HOSTS), ""
	};

	if (!json_equal(json_object_get(kept, "fleet"), identity) || !host_id ||
	    !text_copy_trimmed(record.host_id, sizeof(record.host_id), host_id))
		return (struct member_record){ 0 };
	return record;
}

int member_file_write(const struct fleet_rule *fleet, const struct member_record *record,
		      struct error *error)
{
	AUTO_FREE char *path = state_dir_writable_path("", MEMBER_FILE, error);
	json_auto_t *kept = json_pack("{so sI ss}", "fleet", identity_of(fleet), "headcount",
				      (json_int_t)record->headcount, "host_id", record->host_id);
	AUTO_FREE char *text = must_exist(json_dumps(kept, JSON_COMPACT));

	return path ? state_dir_replace(path, bytes_of_text(text), OUTLASTS_KILL, error) : -1;
}

static int read_packets(struct traffic *traffic, uint64_t now_ns, struct error *error)
{
	AUTO_DROP struct packed *counted = packed_copy(traffic->labels);

	if (counters_add_to(traffic->counters, counted, error))
		return -1;
	memset(traffic->packets, 0, sizeof(traffic->packets));
	for (size_t i = 0; i < counter_labels_count(counted); i++) {
		struct counter_label label = counter_label_at(counted, i);

		traffic->packets[label.kind] += label.packets;
	}
	traffic->read_ns = now_ns;
	return 0;
}

int traffic_follow(struct traffic *traffic, struct state state, struct packed *labels,
		   struct error *error)
{
	int counters = state_open(state, MAP_COUNTERS, error);

	traffic_close(traffic);
	if (counters < 0)
		return -1;
	*traffic = (struct traffic){ counters, .labels = shared_hold(labels) };
	return read_packets(traffic, monotonic_ns(), error);
}

void traffic_close(struct traffic *traffic)
{
	if (traffic->labels)
		close_pointed_to(&traffic->counters);
	shared_drop(traffic->labels);
	*traffic = (struct traffic){ 0 };
}

void traffic_measure(struct traffic *traffic, uint64_t now_ns, json_t *report)
{
	static const char *const keys[] = {
		[KIND_PASSED] = "passed_per_second", [KIND_REFUSED] = "refused_per_second"
	};
	struct traffic before = *traffic;
	double seconds = (double)(now_ns - traffic->read_ns) / NS_PER_SECOND;
	struct error ignored;

	if (!traffic->labels || now_ns < traffic->read_ns + NS_PER_SECOND / 2 ||
	    read_packets(traffic, now_ns, &ignored))
		return;
	for (size_t kind = 0; kind < ARRAY_LENGTH(keys); kind++) {
		int64_t packets = (int64_t)(traffic->packets[kind] - before.packets[kind]);

		json_object_set_new(report, keys[kind],
				    json_integer(llround((double)packets / seconds)));
	}
}
