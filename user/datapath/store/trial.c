#include "datapath/store/trial.h"

#include "base/clock.h"

#define TRIAL_PIN "trial"

bool trial_is_under_way(const struct store *store)
{
	return store_is_up(store) && pin_exists(store->current, TRIAL_PIN);
}

uint64_t trial_ends_ns(void)
{
	AUTO_FREE char *dir = store_current_dir();
	struct error ignored;
	CLEANUP(blob_close) struct blob ends_ns = { 0 };

	return pin_open_blob(dir, TRIAL_PIN, &ends_ns, &ignored) ? 0
								 : *(const uint64_t *)ends_ns.data;
}

int64_t trial_seconds_left(const struct store *store)
{
	if (!trial_is_under_way(store))
		return -1;
	return (int64_t)whole_seconds_until(trial_ends_ns(), monotonic_ns());
}

int trial_begin(const struct store *store, uint64_t ends_ns, struct error *error)
{
	return pin_create_blob(store->next, TRIAL_PIN, &ends_ns, sizeof(ends_ns), error);
}

int trial_carry(const struct store *store, struct error *error)
{
	return store_carry_pin(store, TRIAL_PIN, TRIAL_PIN, error);
}

int trial_confirm(const struct store *store, struct error *error)
{
	return pin_remove(store->current, TRIAL_PIN, error);
}
