#include "cell.h"

#include <err.h>
#include <inttypes.h>
#include <linux/if_ether.h>
#include <math.h>

#include "script.h"
#include "sources.h"
#include "subject.h"

enum {
	ROUNDS = 9,
	MAX_SETTLING_ROUNDS = 8,
	FIRST_PACKETS = 4096,
	TEXTBOOK_FILLING_PACKETS = 1 << 19,
	TEXTBOOK_DRAINING_PACKETS = 128, // for each source
};

#define TURN_NS 6e6
#define FLOOR_TURN_NS 2e6
#define MAX_DRAINING_NS 6e8
#define SETTLED_SHARE 0.02 // the most that a share changes between two steady rounds
#define MAX_DENIED_SHARE 0.25

// A program, and its floor.
struct contender {
	struct volley measured;
	struct volley floor;
	double packet_ns; // at its last turn, with the driver
};

struct bout {
	const struct driver *driver;
	const struct cell *cell;
	struct subject subject;
	VECTOR(const struct limit *) limits; // that the flood meets
	struct contender weir;
	struct contender textbook;
	struct tally tally; // as last read
	uint32_t tallied_turn;
};

struct meter meter_open(void)
{
	struct driver crowded = driver_open();
	struct volley filling = { driver_textbook(&crowded),
				  { .sources = FLOOD_MAX_SOURCES },
				  .packets = TEXTBOOK_FILLING_PACKETS };

	driver_run(&crowded, &filling);
	return (struct meter){ driver_open(), crowded, filling.turn };
}

void meter_close(struct meter *meter)
{
	driver_close(&meter->driver);
	driver_close(&meter->crowded);
}

// Sizes the next run by this one, so that each lasts about `duration_ns`.
static double run_for(const struct driver *driver, struct volley *volley, double duration_ns)
{
	double packet_ns = driver_run(driver, volley);

	volley->packets = (uint32_t)fmax(duration_ns / packet_ns, FIRST_PACKETS);
	return packet_ns;
}

// Returns the cost above the floor.
static double take_turn(const struct driver *driver, struct contender *contender)
{
	double floor_ns = run_for(driver, &contender->floor, FLOOR_TURN_NS);

	contender->packet_ns = run_for(driver, &contender->measured, TURN_NS);
	return contender->packet_ns - floor_ns;
}

static struct contender contender_of(const struct driver *driver, int program, struct flood flood,
				     uint32_t turn)
{
	struct contender contender = {
		.measured = { program, flood, FIRST_PACKETS, .turn = turn },
		.floor = { driver_floor(driver, flood.direction), flood, .packets = FIRST_PACKETS },
	};

	take_turn(driver, &contender);
	take_turn(driver, &contender);
	return contender;
}

static void send_untimed(const struct driver *driver, struct contender *contender, double packets,
			 double max_ns)
{
	while (packets > 0 && max_ns > 0) {
		uint32_t sent = contender->measured.packets;

		max_ns -= sent * run_for(driver, &contender->measured, TURN_NS);
		packets -= sent;
	}
}

// How many packets empty all of the limit's buckets, or 0 if they refill as fast as the flood
// comes.
static double packets_to_drain(const struct limit *limit, const struct flood *flood,
			       double packet_ns)
{
	if (limit->algorithm == ALGORITHM_CONCURRENT ||
	    (limit->rate.amount.unit == UNIT_CONNECTIONS && flood->kind != FLOOD_SYN))
		return 0;

	struct flood_layout layout = flood_layout_of(flood);
	double charge = limit->rate.amount.unit == UNIT_BYTES ? layout.frame_bytes - ETH_HLEN : 1;
	double keys =
		(limit->per & (PER_SOURCE | PER_NETWORK) ? flood->sources : 1.0) *
		(limit->per & PER_SOURCE_PORT && flood->varies_source_port ? VARIED_PORTS : 1);
	double rate_packets = (double)limit->rate.amount.millionths / MILLIONTHS / charge;
	double burst_packets = (double)limit->burst.millionths / MILLIONTHS / charge;
	double refilled_share = keys * rate_packets * packet_ns / (double)limit->rate.period_ns;
	double depth_packets = fmax(burst_packets, rate_packets) + (double)limit->ban.after;

	return refilled_share < 1 ? keys * depth_packets / (1 - refilled_share) : 0;
}

// A bucket that is draining passes everything, so the counters cannot tell when it will be empty.
// One that would outlast the warming is left as it is.
static void drain(struct bout *bout)
{
	const struct flood *flood = &bout->cell->flood;
	double packets = flood->sources;

	vector_for_each(limit, &bout->limits) {
		double needed = packets_to_drain(*limit, flood, bout->weir.packet_ns);

		if (needed * bout->weir.packet_ns < 4 * MAX_DRAINING_NS)
			packets = fmax(packets, needed);
	}
	send_untimed(bout->driver, &bout->textbook, flood->sources * TEXTBOOK_DRAINING_PACKETS,
		     TURN_NS);
	send_untimed(bout->driver, &bout->weir, packets, MAX_DRAINING_NS);
}

// Since the last call.
static struct shares read_shares(struct bout *bout)
{
	const char *service = bout->cell->service;
	struct tally before = bout->tally, now = subject_tally(&bout->subject, service);
	uint32_t sent = bout->weir.measured.turn - bout->tallied_turn;
	uint64_t passed = now.passed - before.passed, refused = now.refused - before.refused,
		 denied = now.denied - before.denied;

	if (passed + refused + denied != sent || (double)denied > MAX_DENIED_SHARE * sent)
		errx(EXIT_FAILURE,
		     "%s: of %u packets meant for %s, it counted %" PRIu64 ", and %" PRIu64
		     " were denied",
		     bout->cell->name, sent, service ? service : "no service", passed + refused,
		     denied);
	bout->tally = now;
	bout->tallied_turn = bout->weir.measured.turn;

	uint64_t dry_denied = bout->subject.rules.dry_run ? denied : 0;

	return (struct shares){
		.passed = (double)(passed + dry_denied) / sent,
		.would_refuse =
			(double)(now.would_refuse - before.would_refuse + dry_denied) / sent,
		.refused = (double)(refused + denied - dry_denied) / sent,
		.answered = (double)(now.answered - before.answered) / sent,
	};
}

static bool is_mostly_answered(struct shares shares)
{
	return shares.answered > 0.5;
}

// Takes turns as the timed rounds will, since buckets refill while the others run.
static void settle(struct bout *bout)
{
	struct shares last = read_shares(bout);

	for (int round = 0; round < MAX_SETTLING_ROUNDS; round++) {
		take_turn(bout->driver, &bout->textbook);
		take_turn(bout->driver, &bout->weir);

		struct shares shares = read_shares(bout);

		bout->weir.floor.always_restores = is_mostly_answered(shares);
		if (fabs(shares.passed - last.passed) < SETTLED_SHARE &&
		    fabs(shares.would_refuse - last.would_refuse) < SETTLED_SHARE &&
		    fabs(shares.answered - last.answered) < SETTLED_SHARE)
			return;
		last = shares;
	}
}

// The programs take turns, so that a change in the machine's pace reaches them all.
static struct reading time_rounds(struct bout *bout)
{
	double weir_ns[ROUNDS], textbook_ns[ROUNDS], ratios[ROUNDS];

	for (int round = 0; round < ROUNDS; round++) {
		textbook_ns[round] = take_turn(bout->driver, &bout->textbook);
		weir_ns[round] = take_turn(bout->driver, &bout->weir);
		ratios[round] = weir_ns[round] / textbook_ns[round];
	}
	return (struct reading){ median(weir_ns, ROUNDS), median(textbook_ns, ROUNDS),
				 median(ratios, ROUNDS), .shares = read_shares(bout) };
}

static void find_limits(struct bout *bout)
{
	const struct service *service = subject_service(&bout->subject, bout->cell->service);

	if (service)
		vector_for_each(limit, &service->limits)
			*vector_append(&bout->limits) = limit;
	if (bout->cell->flood.direction == DIRECTION_IN)
		vector_for_each(limit, &bout->subject.rules.limits)
			*vector_append(&bout->limits) = limit;
}

struct reading cell_measure(struct meter *meter, const struct cell *cell)
{
	const struct driver *driver = &meter->driver;
	bool is_crowded = cell->flood.sources == FLOOD_MAX_SOURCES;
	struct bout bout = { .driver = driver, .cell = cell };
	int weir = subject_load(&bout.subject, cell->rules, cell->flood.direction);

	if (cell->banned)
		subject_ban(&bout.subject, cell->flood.family, CELL_BANS, cell->banned);
	find_limits(&bout);
	bout.textbook =
		contender_of(driver, driver_textbook(is_crowded ? &meter->crowded : driver),
			     (struct flood){ .sources = cell->flood.sources }, meter->crowded_turn);
	bout.weir = contender_of(driver, weir, cell->flood, 0);
	drain(&bout);
	settle(&bout);

	struct reading reading = time_rounds(&bout);

	if (is_crowded)
		meter->crowded_turn = bout.textbook.measured.turn;
	reading.is_mostly_answered = is_mostly_answered(reading.shares);
	vector_for_each(limit, &bout.limits) {
		reading.has_window |= (*limit)->algorithm == ALGORITHM_FIXED_WINDOW ||
				      (*limit)->algorithm == ALGORITHM_SLIDING_WINDOW;
		reading.has_warm_up |= (*limit)->warm_up_ns > 0;
		reading.has_concurrent |= (*limit)->algorithm == ALGORITHM_CONCURRENT;
	}
	free(bout.limits.items);
	subject_free(&bout.subject);
	return reading;
}
