// Reads rules. A file, flags and `weir set` all arrive here through a document.
#pragma once

#include "rules/model.h"

#define DEFAULT_RULES_PATH "/etc/weir/weir.yaml"

// Each of these makes rules->document, in zeroed rules.
int rules_parse_file(struct rules *rules, const char *path, struct error *error);
int rules_parse_text(struct rules *rules, const char *source, const char *text,
		     struct error *error);

// Fills in the rest from the document, all but the entries of list files.
int rules_read(struct rules *rules, struct error *error);

// Reads a `fleet` section alone, into rules->fleet.
int rules_read_fleet(struct rules *rules, struct node *section, struct error *error);

// Reads the list files, and makes their paths in the document absolute. Relative paths start at
// the directory of `rules_path`.
int rules_read_files(struct rules *rules, const char *rules_path, struct error *error);

// The same without the reading, which leaves rules->list_files to be filled in and then joined.
int rules_name_files(struct rules *rules, const char *rules_path, struct error *error);
// That for the lists alone.
int rules_name_lists(struct rules *rules, const char *rules_path, struct error *error);
// Copies the files' entries to rules->file_entries, after which they need no lender.
void rules_join_lists(struct rules *rules);

// After rules_edit() and rules_read(), makes rules->list_files of only those that the edit names.
int rules_read_edited_lists(struct rules *rules, struct error *error);

// One of a service's `from_files` or `to_files`, or null past the last.
const struct list_file *rules_service_list(const struct rules *rules, struct node *names,
					   size_t index);

// Whether its `from_files` would shut out a proxy that they list, and so everyone behind that.
bool service_shuts_out_listed(const struct service *service);
// Fills the set with the proxies that its `from_files` leave to later services, and seals it.
struct prefix_set;
void rules_spared_proxies(const struct rules *rules, const struct service *service,
			  struct prefix_set *proxies);

// Whether a file of this listing is incomplete.
bool rules_lack_list(const struct rules *rules, enum listing listing);
// Puts in a dry run each rate of zero from which an incomplete file would have spared its hosts.
void rules_lift_shut_outs(struct rules *rules);

// Like rules_read_files(), for the bodies of `busy` alone, checking that the agent will be able to
// read them.
int rules_check_busy_bodies(struct rules *rules, const char *rules_path, struct error *error);

NAMED_VECTOR(file_names, struct node *);

// Lists the nodes that name list files and the bodies of `busy`.
void rules_list_file_names(const struct rules *rules, struct file_names *names);

// Makes the paths in `fleet` absolute. Its files are read only when Redis is called.
int rules_place_fleet_files(struct rules *rules, const char *rules_path, struct error *error);

// Whether a change to this key calls for rules_read_edited_lists().
bool key_names_files(const char *key);

// Changes one key of the document. `path` is null for the top level, or SERVICE[.ROUTE][.LIMIT] or
// a top-level LIMIT. `value` is YAML; an empty one removes the key. The previous root still holds
// the document as it was.
int rules_edit(struct rules *rules, const char *path, const char *key, const char *value,
	       struct error *error);

// Whether `allow` covers the whole prefix, with no longer typed `deny` around or inside it.
bool rules_allow_all_of(const struct rules *rules, const struct prefix *prefix);

void rules_free(struct rules *rules);
