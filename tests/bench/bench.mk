# Speed targets. Nothing else should run on the machine meanwhile.
BENCH_PROGRAMS := $(BUILD)/tests/bench-cost $(BUILD)/tests/bench-wire $(BUILD)/tests/bench-queue
BENCH_LIBRARY := $(filter-out $(BUILD)/objects/user/cli/%,$(USER_SOURCES:%.c=$(BUILD)/objects/%.o))
PEERS_SKELETON := $(BUILD)/skeletons/peers.skel.h

.PHONY: bench bench-programs

bench:
	@scripts/setup build bench
	@$(MAKE) --no-print-directory -s -j$$(nproc) bench-programs
	@tests/bench/run $(BENCH)

bench-programs: $(BUILD)/weir $(BENCH_PROGRAMS)

$(PEERS_SKELETON): $(BUILD)/objects/tests/bench/peers.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name peers_bpf >$@

$(BUILD)/objects/tests/bench/cost.o: $(PEERS_SKELETON)

$(BUILD)/tests/bench-%: $(BUILD)/objects/tests/bench/%.o $(BUILD)/objects/tests/bench/flood.o $(BENCH_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)
