// Loads programs in several threads, since verifying them is most of the time that a reload takes.
// libbpf loads one object's programs in turn, so each thread has an object of its own, which uses
// the maps of the first.
#pragma once

#include <pthread.h>

#include "base/memory.h"

struct bpf_object;

struct entry_point {
	const char *name;
	unsigned thread; // below VERIFIER_THREADS
	unsigned flags;	 // of BPF_PROG_LOAD
	int fd;		 // -1 until it is loaded
};

NAMED_VECTOR(entry_points, struct entry_point);

enum { VERIFIER_THREADS = 4 };

struct verifier {
	struct verifier_thread {
		const struct bpf_object *maps;
		struct entry_points *entries;
		unsigned number;
		pthread_t thread;
		bool is_running;
		int problem;
	} threads[VERIFIER_THREADS];
};

// `maps` is loaded, without any program. Until verifier_finish(), the entries are not the caller's.
void verifier_start(struct verifier *verifier, const struct bpf_object *maps,
		    struct entry_points *entries);
// Returns 0, or an errno.
int verifier_finish(struct verifier *verifier);

// The object's own programs are then not loaded with it.
void verifier_leave_out_all(struct bpf_object *object);
