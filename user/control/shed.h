// System protection: how much new work of each priority to refuse.
//
// Each signal that is past its threshold proposes how much work to admit, as a multiple of what
// the services are getting done. Starting from that, rather than from all that was admitted, means
// that a backlog cannot wind the controller up. The lowest proposal is spent from the highest
// priority down, and within each on light sources before heavy ones.
#pragma once

#include "rules/rules.h"

// One step's measurements. Counts are for that step alone.
struct load_sample {
	double seconds;
	double cpu; // shares of 1
	double pressure;
	double load;
	double connections;
	struct new_work work[NEW_WORK_ROWS];
	double finished_work; // connections and flows that had their first answer
	double backlog;	      // every call that waits
	// The rest are of only the calls that tell of a queue; see control/lateness.h.
	double answers;
	double answer_seconds; // their latencies beyond their services' own, summed
	double in_flight;
	double stalled;		// of those, the ones that are known to be owed an answer
	double stalled_seconds; // their ages, summed
	double carried;		// the calls in flight that the services have shown they can carry
	bool was_in_vain;	// a service's late calls have just turned out to be no queue
	bool has_requests;	// some new work is requests, which are sent again when refused
	// For each priority, its services' recent late answers, and those that went to heavy
	// sources.
	double late[PRIORITY_COUNT];
	double heavy_late[PRIORITY_COUNT];
};

// A zeroed one sheds nothing.
struct shedder {
	bool has_samples;
	// Smoothed, and per second where they are counts.
	double cpu, pressure, offered[PRIORITY_COUNT], admitted[PRIORITY_COUNT],
		admitted_connections;
	double heavy_offered[PRIORITY_COUNT]; // a part of `offered`
	double let_in;			      // as meant, while it sheds
	double finished_work, answers, answer_seconds, backlog_growth, departures;
	double most_finished_work; // lately
	// As last sampled.
	double connections, backlog, in_flight;
	bool has_requests;
	double unadmitted_s; // since any new work was let in
	double calm_latency_s;

	struct signal_state {
		double value;
		bool is_engaged; // it has been past its threshold in this episode
		bool is_excused; // something else drives it, so it only keeps answers prompt
		// The most since it passed its threshold: its ratio to that, and finished_work.
		double unshed_excess;
		double unshed_work;
		double unmoved_s;
		double excused_shedding_s;
	} signals[SIGNAL_COUNT];
	// The verdict, as shares of 1.
	double shed[PRIORITY_COUNT];
	double heavy_shed[PRIORITY_COUNT];
};

// `highest_sheddable` is the highest priority below critical that a service has.
void shedder_step(struct shedder *shedder, const struct system_rule *rule,
		  enum priority highest_sheddable, const struct load_sample *sample);
bool shedder_is_shedding(const struct shedder *shedder);
// Of all the priority's new work, light or heavy.
double shedder_share(const struct shedder *shedder, enum priority priority);
// How long a call may take before it is late.
double shedder_late_s(const struct shedder *shedder, const struct system_rule *rule);
