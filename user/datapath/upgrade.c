#include "datapath/upgrade.h"

#include <string.h>

#include "plan/counters.h"
#include "plan/identity.h"
#include "rules/rules.h"

static enum counter_kind kind_named(const char *name)
{
	enum counter_kind kind = 0;

	while (kind + 1 < KIND_COUNT && strcmp(counter_kind_names[kind], name) != 0)
		kind++;
	return kind;
}

static json_t *pack_labels(const json_t *labels)
{
	struct packer packer = { 0 };
	const json_t *label;
	size_t i;

	json_array_foreach(labels, i, label)
		counter_labels_append(&packer,
				      &(struct counter_label){
					      .kind = kind_named(json_text_at(label, "kind")),
					      .service = json_text_at(label, "service"),
					      .budget = json_text_at(label, "budget"),
					      .reason = json_text_at(label, "reason"),
					      .limit = json_text_at(label, "limit"),
					      .packets = json_count_at(label, "packets"),
					      .bytes = json_count_at(label, "bytes"),
				      });
	return packer_finish(&packer);
}

// Each kind was an object with {id, salt, signature} under each name.
static void add_registry(json_t *identities)
{
	struct registry registry;
	const char *name;
	json_t *entry;

	registry_open(&registry, NULL, 0);
	for (enum identity_kind kind = 0; kind < IDENTITY_KIND_COUNT; kind++)
		json_object_foreach(json_object_get(identities, identity_kind_names[kind]), name,
				    entry)
			registry_record(&registry, kind, name, json_text_at(entry, "signature"),
					(struct identity){ (uint16_t)json_count_at(entry, "id"),
							   .salt = json_count_at(entry, "salt") });
	registry_close(&registry, identities);
}

int upgrade_record(json_t *record, struct error *error)
{
	CLEANUP(rules_free) struct rules rules = { 0 };

	if (!json_text_at(record, "rules"))
		return 0;
	if (rules_parse_text(&rules, "the running rules", json_text_at(record, "rules"), error))
		return -1;
	json_object_set_new(record, "document", document_pack(rules.document));
	json_object_del(record, "rules");
	if (!json_object_get(record, "counters"))
		return 0;
	json_object_set_new(record, "counters", pack_labels(json_object_get(record, "counters")));
	add_registry(json_object_get(record, "identities"));
	// So the next change loads programs, and leaves nothing of the earlier layout.
	json_object_del(record, "shape");
	return 0;
}
