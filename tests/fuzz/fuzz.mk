# A libFuzzer program for each file in targets/, with the first inputs in seeds/ under its name.
# `make fuzz` explores for FUZZ_SECONDS each, and keeps what it learns and finds in build/fuzz/.
# `make test-fuzz` tries a fixed number of inputs from a fixed seed. ONLY names some targets.
FUZZ_CLANG ?= clang-19
FUZZ_SECONDS ?= 60
FUZZ_FLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

# ONLY may be meant for the live tests, and a colon in it would end a rule's targets.
FUZZ_TARGETS := $(or $(subst :,-,$(ONLY)),$(basename $(notdir $(wildcard tests/fuzz/targets/*.c))))
FUZZED_SOURCES := $(wildcard $(addprefix user/,base/*.c rules/*.c plan/*.c control/*.c \
	supervisor/*.c replay/link.c replay/http_*.c replay/capture.c \
	suggest/packet_summary.c suggest/payload.c web/admit/request.c \
	$(patsubst %,fleet/%.c,adopt bundle exchange fleet_client host oplog)))
# Linked only because the fuzzed files refer to them, and so not built a second time.
UNFUZZED_SOURCES := $(filter-out $(FUZZED_SOURCES) user/cli/%,$(USER_SOURCES))

.PHONY: fuzz test-fuzz fuzz-programs

fuzz test-fuzz:
	@scripts/setup build fuzz
	@$(MAKE) $(SUBMAKE_FLAGS) --silent fuzz-programs
	@tests/fuzz/run $(if $(filter fuzz,$@),$(FUZZ_SECONDS),quick) $(FUZZ_TARGETS)

fuzz-programs: $(FUZZ_TARGETS:%=$(BUILD)/fuzz/%)

$(BUILD)/fuzzed/weir.a: $(FUZZED_SOURCES:%.c=$(BUILD)/fuzzed/%.o) \
	$(BUILD)/fuzzed/tests/fuzz/sound_rules.o \
	$(UNFUZZED_SOURCES:%.c=$(BUILD)/objects/%.o)
	rm -f $@
	$(AR) rcT $@ $^

$(BUILD)/fuzz/%: $(BUILD)/fuzzed/tests/fuzz/targets/%.o $(BUILD)/fuzzed/tests/fuzz/fuzz.o \
	$(BUILD)/fuzzed/weir.a
	@mkdir -p $(@D)
	$(FUZZ_CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^ -Wl,--as-needed $(LDLIBS)

# A bucket's arithmetic must not wrap, though C allows it to.
$(BUILD)/fuzzed/user/plan/bucket.o: FUZZ_FLAGS += -fsanitize=unsigned-integer-overflow

# These have the programs' own parsers in them, which read words at any address.
HOSTED_FILES := $(addprefix tests/fuzz/targets/,http_stream dns_stream)
$(HOSTED_FILES:%=$(BUILD)/fuzzed/%.o): FUZZ_FLAGS += -fno-sanitize=alignment,function
$(HOSTED_FILES:%=$(BUILD)/fuzzed/%.o) $(HOSTED_FILES:%=$(BUILD)/objects/%.o) \
$(HOSTED_FILES:%=$(BUILD)/lint/%.c.tidy): private USER_FLAGS += -isystem bpf

$(BUILD)/fuzzed/%.o: %.c | $$(SKELETON_IF_INCLUDED)
	@mkdir -p $(@D)
	$(FUZZ_CLANG) $(filter-out $(WARNINGS),$(USER_FLAGS)) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<
