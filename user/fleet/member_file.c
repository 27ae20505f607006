#include "fleet/member_file.h"

#include <sys/param.h>

#include "base/json.h"
#include "base/state_dir.h"
#include "base/text.h"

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
