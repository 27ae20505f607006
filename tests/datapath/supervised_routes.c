// Breakers and shedding for requests: by route, and by the client that a proxy names.
#include "datapath/load/skeleton.h"
#include "script.h"

#define BREAKER "breaker: {error-ratio: 50%, open: 2s}"
#define SHOP(keys) \
	"proxies: [198.18.1.1]\nservices:\n  shop: {match: tcp/100, protocol: http, " keys "}\n"

enum { PROXY = 1, MIN_CALLS = 10, PROBES = 3, OPEN_MS = 2100 };

static struct lane lane;

static void load_shop(const char *yaml)
{
	lane = lane_of(0, 0);
	load_rules(EXACT_TICK_NS, yaml);
	loaded_simulator()->program.skeleton->bss->simulation.ends_react = true;
	agent_start();
}

// A proxy's connection, which is made again after each refusal.
struct upstream {
	struct tcp_connection connection;
	bool is_open;
};

static bool asks(struct upstream *upstream, const char *path, unsigned client)
{
	AUTO_FREE char *request =
		format_text("GET %s HTTP/1.1\r\nHost: h\r\nX-Forwarded-For: 100.64.%u.%u\r\n\r\n",
			    path, client / 256, client % 256);

	if (!upstream->is_open) {
		upstream->connection = next_from(&lane, PROXY);
		cr_assert(connects(upstream->connection));
	}
	return upstream->is_open = initiator_sends(&upstream->connection, request);
}

static void answer(struct upstream *upstream, unsigned status)
{
	AUTO_FREE char *text = format_text("HTTP/1.1 %u X\r\nContent-Length: 0\r\n\r\n", status);

	cr_assert(responder_sends(&upstream->connection, text));
}

// Each request is from the next client if `has_many_clients`. Returns how many were admitted.
static unsigned served_of(unsigned count, const char *path, unsigned client, bool has_many_clients,
			  unsigned status)
{
	static struct upstream upstream;
	unsigned served = 0;

	for (unsigned i = 0; i < count; i++) {
		if (asks(&upstream, path, client + has_many_clients * i)) {
			answer(&upstream, status);
			served++;
		}
		agent_run_ms(1);
	}
	return served;
}

static const json_t *health_of(const char *name)
{
	return json_object_get(json_object_get(agent_status(), "services"), name);
}

#define expect_breaker(name, state) \
	expect_text(json_string_value(json_object_get(health_of(name), "breaker")), state)

Test(supervised_routes, feed_the_services_breaker_unless_they_have_their_own)
{
	load_shop(
		SHOP(BREAKER ", routes: {own: {path: /own, " BREAKER "}, plain: {path: /plain}}"));
	expect_number(served_of(20, "/own", 1, true, 500), MIN_CALLS);
	expect_breaker("shop.own", "open");
	expect_breaker("shop", "closed");
	expect_number(served_of(20, "/plain", 1, true, 500), MIN_CALLS);
	expect_breaker("shop", "open");
	expect_number(served_of(1, "/other", 1, true, 200), 0);
	expect_number(count_at_path(health_of("shop.plain"), "observed.errors"), MIN_CALLS);
	expect_number(count_at_path(health_of("shop"), "observed.errors"), 2 * MIN_CALLS);
	agent_run_ms(OPEN_MS);
	expect_number(served_of(PROBES, "/own", 1, true, 200), PROBES);
	expect_breaker("shop.own", "closed");
	expect_breaker("shop", "half-open");
	expect_number(served_of(PROBES, "/plain", 1, true, 200), PROBES);
	expect_breaker("shop", "closed");
}

Test(supervised_routes, grant_exactly_their_probes_to_requests)
{
	struct upstream upstreams[10] = { 0 };
	unsigned admitted = 0;

	load_shop(SHOP(BREAKER));
	for (size_t i = 0; i < ARRAY_LENGTH(upstreams); i++) {
		cr_assert(asks(&upstreams[i], "/", 1));
		answer(&upstreams[i], 200);
	}
	served_of(MIN_CALLS, "/", 1, true, 500);
	agent_run_ms(OPEN_MS);
	expect_breaker("shop", "half-open");
	for (unsigned i = 0; i < ARRAY_LENGTH(upstreams); i++)
		admitted += asks(&upstreams[i], "/", 100 + i);
	expect_number(admitted, PROBES);
}

Test(supervised_routes, shut_out_only_the_proxys_client_that_asks_for_a_broken_url)
{
	load_shop(SHOP(BREAKER ", routes: {plain: {path: /plain}}"));
	expect_number(served_of(20, "/plain", 7, false, 500), MIN_CALLS);
	expect_breaker("shop", "closed");
	expect_number(served_of(5, "/", 7, false, 200), 0);
	expect_number(served_of(20, "/plain", 8, true, 200), 20);
}

enum { MAX_CALLERS = 256, STEP_MS = 10, STEPS_PER_TICK = 10 };

// Callers that ask again as soon as they are answered or refused, at most once in a step.
struct crowd {
	const char *path;
	unsigned count;
	unsigned first_client;
	unsigned pause_steps; // between the requests of each
	unsigned hold_steps;  // of a long poll, which takes none of the server's time
	struct caller {
		struct upstream upstream;
		unsigned due_step; // of its answer, or of its next request
		bool is_waiting;
	} callers[MAX_CALLERS];
	unsigned served, refused;
	uint64_t waited_steps;
};

// The server answers one request in each step, in turn.
static void step_crowd(struct crowd *crowd, unsigned step, unsigned *free_step)
{
	for (unsigned i = 0; i < crowd->count; i++) {
		struct caller *caller = &crowd->callers[i];

		if (!step)
			caller->due_step =
				(crowd->pause_steps + crowd->hold_steps) * i / crowd->count;
		if (caller->is_waiting && step >= caller->due_step) {
			answer(&caller->upstream, 200);
			caller->due_step = step + crowd->pause_steps;
			caller->is_waiting = false;
		}
		if (caller->is_waiting || step < caller->due_step)
			continue;
		caller->is_waiting = asks(&caller->upstream, crowd->path, crowd->first_client + i);
		crowd->served += caller->is_waiting;
		crowd->refused += !caller->is_waiting;
		if (!caller->is_waiting)
			caller->due_step = step + crowd->pause_steps;
		else if (crowd->hold_steps)
			caller->due_step = step + crowd->hold_steps;
		else
			caller->due_step = *free_step = (*free_step > step ? *free_step : step) + 1;
		crowd->waited_steps += caller->is_waiting ? caller->due_step - step : 0;
	}
}

static void run_crowds(struct crowd *first, struct crowd *second, unsigned seconds)
{
	unsigned free_step = 0, busy_steps = 0;

	for (unsigned step = 0; step < seconds * 1000 / STEP_MS; step++) {
		step_crowd(first, step, &free_step);
		step_crowd(second, step, &free_step);
		busy_steps += free_step > step;
		if (step % STEPS_PER_TICK == STEPS_PER_TICK - 1) {
			simulated_host.sample.cpu = (double)busy_steps / (double)STEPS_PER_TICK;
			busy_steps = 0;
		}
		agent_run_ms(STEP_MS);
	}
}

#define PROTECTED(keys) "system: {latency: 100ms}\n" SHOP(keys)

Test(supervised_routes, shed_the_clients_that_overload_the_server_and_not_the_rest)
{
	static struct crowd heavy = { "/a", 20, .first_client = 1 },
			    light = { "/b", 20, 100, .pause_steps = 100 };

	load_shop(PROTECTED("routes: {a: {path: /a}, b: {path: /b}}"));
	run_crowds(&heavy, &light, 20);
	expect_between(100 * light.refused, 0, light.served);
	expect_between(light.waited_steps * STEP_MS / light.served, 0, 150);
	expect_between(heavy.served + light.served, 1700, 2100);
}

Test(supervised_routes, shed_the_same_clients_to_hold_the_cpu_down)
{
	static struct crowd heavy = { "/", 20, .first_client = 1 },
			    light = { "/", 10, 100, .pause_steps = 100 };

	load_shop("system: {cpu: 80%}\n" SHOP("observe: true"));
	run_crowds(&heavy, &light, 20);
	expect_between(100 * light.refused, 0, light.served);
	expect_between(heavy.served + light.served, 1300, 1800);
}

Test(supervised_routes, are_shed_in_order_of_priority)
{
	static struct crowd low = { "/low", 200, 1, .pause_steps = 100 },
			    normal = { "/", 60, 1000, .pause_steps = 100 };

	load_shop(PROTECTED("routes: {low: {path: /low, priority: low}}"));
	run_crowds(&low, &normal, 20);
	expect_between(low.refused, 2000, 4000);
	expect_between(10 * normal.refused, 0, normal.served);
}

Test(supervised_routes, are_not_shed_for_long_polls_beside_prompt_answers)
{
	static struct crowd polls = { "/poll", 200, 1, .hold_steps = 300 },
			    pages = { "/", 10, 1000, .pause_steps = 100 };

	load_shop(PROTECTED("routes: {poll: {path: /poll}}"));
	run_crowds(&polls, &pages, 15);
	expect_number(polls.refused + pages.refused, 0);
}

Test(supervised_routes, are_not_shed_for_long_polls_alone)
{
	static struct crowd polls = { "/poll", 200, 1, .hold_steps = 300 }, nobody;

	load_shop(PROTECTED("routes: {poll: {path: /poll}}"));
	run_crowds(&polls, &nobody, 15);
	expect_number(polls.refused, 0);
}
