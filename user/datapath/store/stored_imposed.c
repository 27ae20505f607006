#include "datapath/store/stored_imposed.h"

#include "datapath/store/op_file.h"

static void add_ban(void *bans, const struct op *op)
{
	if (op->kind == OP_IMPOSED && op->ends_ns)
		ops_add(bans, op);
}

void stored_imposed_list(struct ops *bans, struct error *problem)
{
	struct op_reading reading = { add_ban, bans, .is_from_before = true };

	op_file_read(FILE_OF_IMPOSED, &reading);
	if (reading.problem.text[0])
		*problem = reading.problem;
}

int stored_imposed_lift(const struct prefix_set *lifted, size_t *count, struct error *problem,
			struct error *error)
{
	CLEANUP(ops_free) struct ops bans = { 0 };
	struct op_reading reading = { add_ban, &bans, .is_from_before = true };
	size_t kept = 0;

	op_file_read(FILE_OF_IMPOSED, &reading);
	vector_for_each(ban, &bans)
		if (!prefix_set_overlap(lifted, &ban->prefix))
			bans.items[kept++] = *ban;
	if (kept == bans.count)
		return 0;
	if (reading.problem.text[0]) {
		op_file_set_aside(FILE_OF_IMPOSED, &reading);
		*problem = reading.problem;
	}
	*count += bans.count - kept;
	bans.count = kept;
	return kept ? op_file_replace(FILE_OF_IMPOSED, 0, &bans, error)
		    : op_file_remove(FILE_OF_IMPOSED, error);
}
