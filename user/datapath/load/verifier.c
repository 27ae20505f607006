#include "datapath/load/verifier.h"

#include <errno.h>
#include <fcntl.h>

#include "datapath/load/skeleton.h"

// Each object has its own for every map.
enum { EXPECTED_FDS = 500 };

void verifier_leave_out_all(struct bpf_object *object)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object)
		bpf_program__set_autoload(program, false);
}

// Both objects are of one file, so their maps come in one order.
static int borrow_maps(struct bpf_object *object, const struct bpf_object *lender)
{
	struct bpf_map *map, *lent = NULL;

	bpf_object__for_each_map(map, object) {
		lent = bpf_object__next_map(lender, lent);

		int result = bpf_map__reuse_fd(map, bpf_map__fd(lent));

		if (result)
			return -result;
	}
	return 0;
}

static int load_own_entries(const struct verifier_thread *job, struct bpf_object *object)
{
	verifier_leave_out_all(object);
	vector_for_each(entry, job->entries) {
		struct bpf_program *program = bpf_object__find_program_by_name(object, entry->name);

		bpf_program__set_autoload(program, entry->thread == job->number);
		bpf_program__set_flags(program, entry->flags);
	}

	int problem = borrow_maps(object, job->maps);

	if (!problem)
		problem = -bpf_object__load(object);
	vector_for_each(entry, job->entries) {
		if (problem || entry->thread != job->number)
			continue;
		entry->fd = fcntl(
			bpf_program__fd(bpf_object__find_program_by_name(object, entry->name)),
			F_DUPFD_CLOEXEC, 0);
		problem = entry->fd < 0 ? errno : 0;
	}
	return problem;
}

static void *run(void *argument)
{
	struct verifier_thread *job = argument;
	struct weir_bpf *skeleton = weir_bpf__open();

	job->problem = skeleton ? load_own_entries(job, skeleton->obj) : errno;
	weir_bpf__destroy(skeleton);
	return NULL;
}

static bool has_entries(const struct verifier_thread *job)
{
	vector_for_each(entry, job->entries)
		if (entry->thread == job->number)
			return true;
	return false;
}

// Once there are threads, each growth of the table of descriptors waits for an RCU grace period.
static void grow_fd_table(const struct bpf_object *maps)
{
	int any = bpf_map__fd(bpf_object__next_map(maps, NULL));
	int highest = fcntl(any, F_DUPFD_CLOEXEC, EXPECTED_FDS);

	close_pointed_to(&highest);
}

void verifier_start(struct verifier *verifier, const struct bpf_object *maps,
		    struct entry_points *entries)
{
	grow_fd_table(maps);
	for (unsigned i = 0; i < VERIFIER_THREADS; i++) {
		struct verifier_thread *job = &verifier->threads[i];

		*job = (struct verifier_thread){ maps, entries, .number = i };
		if (!has_entries(job))
			continue;
		job->is_running = pthread_create(&job->thread, NULL, run, job) == 0;
		// A host that is out of processes may be the one that needs a ban.
		if (!job->is_running)
			run(job);
	}
}

int verifier_finish(struct verifier *verifier)
{
	int problem = 0;

	for (unsigned i = 0; i < VERIFIER_THREADS; i++) {
		if (verifier->threads[i].is_running)
			pthread_join(verifier->threads[i].thread, NULL);
		if (!problem)
			problem = verifier->threads[i].problem;
	}
	return problem;
}
