// The agent's readings of the host, from mock trees.
#include "agent/sensors.h"

#include <sys/stat.h>

#include "../support/expect.h"
#include "../support/scratch.h"

#define HOST_CORES 16.0
#define TICKS_PER_SECOND 100.0

#define CGROUPS "sys/fs/cgroup/"

static struct sensors sensors;
static uint64_t now_ns = NS_PER_HOUR;

static void start(void)
{
	scratch_enter();
	sensors_open(&sensors, ".");
}

static void stop(void)
{
	sensors_close(&sensors);
	scratch_remove();
}

TestSuite(sensors, .init = start, .fini = stop);

static void mock_text(const char *path, char *text)
{
	AUTO_FREE char *dir = format_text("%s", path);

	for (char *end = strchr(dir, '/'); end; end = strchr(end + 1, '/')) {
		*end = '\0';
		mkdir(dir, S_IRWXU);
		*end = '/';
	}
	scratch_write(path, text);
	free(text);
}

#define mock(path, ...) mock_text(path, format_text(__VA_ARGS__))

// A second passes, in which the host keeps so many cores busy.
static struct host_sample after_a_second(enum signal signal, double busy_cores)
{
	static double busy = 1e6, idle = 3e6;
	struct system_rule rule = { 0 };
	struct host_sample sample;
	struct error error;

	busy += busy_cores * TICKS_PER_SECOND;
	idle += (HOST_CORES - busy_cores) * TICKS_PER_SECOND;
	// user, nice, system, idle, iowait, irq, softirq, steal, and guests, who are in user too
	mock("proc/stat", "cpu  %.0f 0 0 %.0f %.0f 0 %.0f 0 %.0f 0\ncpu0 1 2 3 4\n", busy / 2,
	     idle / 2, idle / 2, busy / 2, busy / 4);
	now_ns += NS_PER_SECOND;
	rule.thresholds[signal] = 0.8;
	assert_succeeds(sensors_sample(&sensors, &rule, now_ns, &sample, &error), error);
	return sample;
}

#define expect_near(actual, expected) expect_between(actual, (expected) - 0.01, (expected) + 0.01)

Test(sensors, read_the_cpu_of_a_host_without_quotas)
{
	mock("proc/self/cgroup", "0::/weir.service\n");
	mock(CGROUPS "weir.service/cpu.max", "max 100000\n");
	mock(CGROUPS "weir.service/cpu.stat", "usage_usec 5\n");
	expect_number(after_a_second(SIGNAL_CPU, 16).cpu, 0);
	expect_near(after_a_second(SIGNAL_CPU, 4).cpu, 0.25);
	expect_near(after_a_second(SIGNAL_CPU, 16).cpu, 1);
}

Test(sensors, hold_cpu_against_the_quota_of_a_version_2_container)
{
	struct system_rule rule = { .thresholds[SIGNAL_CPU] = 0.8 };
	struct shedder shedder = { 0 };

	mock("proc/self/cgroup", "0::/\n");
	mock(CGROUPS "cpu.max", "125000 100000\n");
	for (int second = 0; second < 8; second++) {
		mock(CGROUPS "cpu.stat", "usage_usec %d\nuser_usec 1\n",
		     9000000 + 1250000 * second);

		struct load_sample sample = { 1, after_a_second(SIGNAL_CPU, 1.25).cpu,
					      .work[PRIORITY_NORMAL].admitted = 100 };

		expect_near(sample.cpu, second > 0);
		shedder_step(&shedder, &rule, PRIORITY_NORMAL, &sample);
		expect_number(shedder_is_shedding(&shedder), second > 0);
	}
}

Test(sensors, take_the_fullest_of_the_quotas_around_them_and_the_host)
{
	mock("proc/self/cgroup", "0::/pod/app\n");
	mock(CGROUPS "pod/cpu.max", "400000 100000\n");
	mock(CGROUPS "pod/app/cpu.max", "100000 50000\n");
	mock(CGROUPS "pod/cpu.stat", "usage_usec 0\n");
	mock(CGROUPS "pod/app/cpu.stat", "usage_usec 0\n");
	after_a_second(SIGNAL_CPU, 0);
	mock(CGROUPS "pod/cpu.stat", "usage_usec 3000000\n");
	mock(CGROUPS "pod/app/cpu.stat", "usage_usec 1000000\n");
	expect_near(after_a_second(SIGNAL_CPU, 3).cpu, 0.75);
	expect_near(after_a_second(SIGNAL_CPU, 8).cpu, 0.5);
	remove(CGROUPS "pod/cpu.stat");
	expect_near(after_a_second(SIGNAL_CPU, 4).cpu, 0.25);
}

Test(sensors, find_a_version_1_quota_that_is_set_later)
{
	// A container sees its own cgroup at the top, whatever its path says.
	mock("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1\n1:name=systemd:/\n");
	mock(CGROUPS "cpu/cpu.cfs_quota_us", "-1\n");
	mock(CGROUPS "cpu/cpu.cfs_period_us", "100000\n");
	for (long long second = 0; second < 10; second++) {
		mock(CGROUPS "cpuacct/cpuacct.usage", "%lld\n", 1250000000 * second);

		double cpu = after_a_second(SIGNAL_CPU, 1.25).cpu;

		if (second)
			expect_near(cpu, second > 5 ? 1 : 1.25 / HOST_CORES);
		mock(CGROUPS "cpu/cpu.cfs_quota_us", "125000\n");
	}
}

#define PRESSURE "some avg10=9.00 avg60=9.00 avg300=9.00 total=%d\nfull avg10=0.00 total=7\n"

Test(sensors, read_load_and_the_pressure_of_the_host)
{
	mock("proc/loadavg", "12.50 3.00 1.00 2/300 999\n");
	expect_number(after_a_second(SIGNAL_LOAD, 0).load, 12.5);
	mock("proc/pressure/cpu", PRESSURE, 5000000);
	expect_number(after_a_second(SIGNAL_PRESSURE, 0).pressure, 0);
	mock("proc/pressure/cpu", PRESSURE, 5400000);
	expect_near(after_a_second(SIGNAL_PRESSURE, 0).pressure, 0.4);
}

Test(sensors, prefer_the_pressure_of_their_container)
{
	for (int second = 1; second <= 2; second++) {
		mock("proc/pressure/cpu", PRESSURE, 100000 * second);
		mock(CGROUPS "cpu.pressure", PRESSURE, 700000 * second);
		expect_near(after_a_second(SIGNAL_PRESSURE, 0).pressure, second == 1 ? 0 : 0.7);
	}
}

Test(sensors, say_what_is_missing_and_read_the_rest)
{
	struct system_rule rule = { .thresholds = { [SIGNAL_LOAD] = 1, [SIGNAL_PRESSURE] = 1 } };
	struct host_sample sample;
	struct error error;

	mock("proc/loadavg", "3.00 0 0\n");
	cr_assert(sensors_sample(&sensors, &rule, now_ns, &sample, &error));
	expect_text_has(error.text, "psi=1");
	expect_number(sample.load, 3);
	expect_number(sample.pressure, 0);
}

Test(sensors, remember_for_three_seconds_that_a_listener_overflowed)
{
	static const struct {
		int overflows;
		bool is_recent;
	} seconds[] = { { 70, false }, { 70, false }, { 71, true },
			{ 71, true },  { 71, true },  { 71, false } };

	for_each_case(second, seconds) {
		mock("proc/self/net/netstat",
		     "TcpExt: SyncookiesSent ListenOverflows ListenDrops\nTcpExt: 1 %d %d\n",
		     second->overflows, (int)(second - seconds));
		now_ns += NS_PER_SECOND;
		expect_number(sensors_listeners_overflow(&sensors, now_ns), second->is_recent);
	}
}

#define SOCKETS_HEADING "  sl  local_address rem_address   st tx_queue rx_queue tr\n"

static bool port_is(enum transport transport, uint32_t port, enum port_state state)
{
	uint32_t target = target_of(transport, port);

	return host_ports_have(sensors.ports, target, target, state, now_ns);
}

Test(sensors, find_ports_that_listen_and_datagrams_that_lie_unread)
{
	mock("proc/net/tcp", SOCKETS_HEADING
	     "   0: 00000000:0050 00000000:0000 0A 00000000:00000000 00:00000000\n"
	     "   1: 020012C6:01BB 010012C6:9C40 01 00000000:00000000 00:00000000\n");
	mock("proc/net/udp6",
	     SOCKETS_HEADING
	     "  71: %032d:0035 %032d:0000 07 00000000:00000340 00:00000000\n"
	     "  72: %032d:007B %032d:0000 07 00000340:00000000 00:00000000\ncut short",
	     0, 0, 0, 0);
	cr_expect(port_is(TRANSPORT_TCP, 80, PORT_BOUND) &&
		  !port_is(TRANSPORT_UDP, 80, PORT_BOUND));
	cr_expect(!port_is(TRANSPORT_TCP, 443, PORT_BOUND));
	for (unsigned reading = 1; reading <= 4; reading++) {
		expect_number(port_is(TRANSPORT_UDP, 53, PORT_UNREAD), reading >= 3);
		now_ns += NS_PER_SECOND;
	}
	cr_expect(port_is(TRANSPORT_UDP, 123, PORT_BOUND) &&
		  !port_is(TRANSPORT_UDP, 123, PORT_UNREAD));
	mock("proc/net/tcp", SOCKETS_HEADING);
	now_ns += NS_PER_SECOND;
	cr_expect(!port_is(TRANSPORT_TCP, 80, PORT_BOUND));
}
