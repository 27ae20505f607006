# Speed targets. Nothing else should run on the machine meanwhile.
BENCH_PROGRAMS := $(BUILD)/tests/bench-cost $(BUILD)/tests/bench-wire $(BUILD)/tests/bench-queue
BENCH_LIBRARY := $(filter-out $(BUILD)/objects/user/cli/%,$(USER_SOURCES:%.c=$(BUILD)/objects/%.o))
PEERS_SKELETON := $(BUILD)/skeletons/peers.skel.h
REPLAYER_SKELETON := $(BUILD)/skeletons/replayer.skel.h

.PHONY: bench bench-programs

bench:
	@scripts/setup build bench $(if $(BENCH),$(filter harm dns,$(BENCH)),harm dns)
	@$(MAKE) --no-print-directory -s -j$$(nproc) bench-programs
	@tests/bench/run $(BENCH)

bench-programs: $(BUILD)/weir tools $(BENCH_PROGRAMS)

$(PEERS_SKELETON) $(REPLAYER_SKELETON): $(BUILD)/skeletons/%.skel.h: $(BUILD)/objects/tests/bench/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name $*_bpf >$@

$(BUILD)/objects/tests/bench/replayed.o: $(REPLAYER_SKELETON)

DRIVEN := cost random requests scaling sampling
bench_objects = $(patsubst %,$(BUILD)/objects/tests/bench/%.o,$(1))
bench-programs: tools $(BUILD)/tests/bench-replayed $(DRIVEN:%=$(BUILD)/tests/bench-%)
$(call bench_objects,driver): $(PEERS_SKELETON)
$(DRIVEN:%=$(BUILD)/tests/bench-%): $(call bench_objects,driver subject)
$(BUILD)/tests/bench-cost: $(call bench_objects,cell target crowd examples)
$(BUILD)/tests/bench-random: $(call bench_objects,cell target crowd draw)

$(BUILD)/tests/bench-%: $(BUILD)/objects/tests/bench/%.o $(BUILD)/objects/tests/bench/flood.o $(BENCH_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)
