// The pin directory. It holds:
//
//   current/  the running generation: its manifest, programs and maps
//   next/     a generation being installed, or one just replaced
//   hooks/    an entry for each hook that weir holds
//
// next/ exists for as long as the hooks may disagree with current/. A writer that is killed leaves
// it behind, and whoever finds it so calls recover().
#pragma once

#include <stdint.h>

#include "base/json.h"
#include "datapath/maps/map_io.h"

#define DEFAULT_PIN_DIR "/sys/fs/bpf/weir"

// STORE_PEEK takes no lock. What it reads holds only if store_generation() is the same afterwards.
enum store_access { STORE_PEEK, STORE_READ, STORE_TRY_READ, STORE_WRITE, STORE_CREATE };

struct store {
	char *root;
	char *current;
	char *next;
	char *hooks;
	int lock; // -1 if the directory does not exist
};

enum { STORE_BUSY = 1 };

// Waits for the lock, except that STORE_TRY_READ returns STORE_BUSY. The store must be closed even
// after a failure.
int store_open(struct store *store, enum store_access access, struct error *error);
void store_close(struct store *store);

// Bans and switches change while the store is open only for reading. Each has a lock of its own, so
// that neither waits for the other.
enum store_part { STORE_PART_BANS, STORE_PART_SWITCHES };

// It starts zeroed.
struct store_part_lock {
	bool is_held;
	int dir;
};

// Returns STORE_BUSY unless it `waits`.
int store_lock_part(const struct store *store, enum store_part part, bool waits,
		    struct store_part_lock *lock, struct error *error);
void store_unlock_part(struct store_part_lock *lock);

bool store_is_up(const struct store *store);

bool store_was_interrupted(const struct store *store);
// The same without a lock, so a writer that is still at work counts too.
bool store_is_changing(void);

// A number that changes with each generation, and is 0 if there is none. It needs no lock.
uint64_t store_generation(void);

const char *store_root_dir(void);
// For what needs no lock either. The caller frees it.
char *store_current_dir(void);

// Makes an empty next/.
int store_begin(const struct store *store, struct error *error);
// Gives next/ each pin of current/ that it has none of its own for.
int store_link_rest(const struct store *store, struct error *error);
// Pins in next/ what current/ has pinned under `name`, if anything.
int store_carry_pin(const struct store *store, const char *name, const char *next_name,
		    struct error *error);
// Makes next/ the current generation, in one step.
int store_commit(const struct store *store, struct error *error);
// Makes current/ the next/, in one step, after which weir is not up.
int store_retire(const struct store *store, struct error *error);
// Removes next/, and with it the whole directory if weir is not up. The hooks must agree already.
int store_tidy(const struct store *store, struct error *error);

int pin_create(const char *dir, const char *name, int object, struct error *error);
bool pin_exists(const char *dir, const char *name);
// Returns a descriptor.
int pin_open(const char *dir, const char *name, struct error *error);
// It need not exist.
int pin_remove(const char *dir, const char *name, struct error *error);

int pin_create_blob(const char *dir, const char *name, const void *data, size_t bytes,
		    struct error *error);
// The blob must be closed even after a failure.
int pin_open_blob(const char *dir, const char *name, struct blob *blob, struct error *error);

int pin_write_json(const char *dir, const char *name, const json_t *json, struct error *error);
// Leaves `json` null if the blob is not JSON.
int pin_read_json(const char *dir, const char *name, json_t **json, struct error *error);
