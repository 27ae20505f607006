# The Criterion suites. A new file in tests/unit, tests/datapath or tests/support needs no entry.
# CRITERION_FLAGS='--filter fragments/*' runs some; WEIR_SEED=N varies the random input.
CRITERION_FLAGS ?=
CRITERION_LIBS = $(shell $(PKG_CONFIG) --libs criterion) -lm -pthread
SANITIZED_CFLAGS ?= -O1 -g
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

COMMON_SOURCES := $(wildcard tests/support/*.c) \
	$(filter-out user/cli/% user/web/% user/agent/%,$(USER_SOURCES))
UNIT_SOURCES := $(wildcard tests/unit/*.c) user/agent/sensors.c user/web/http_endpoint.c \
	user/web/admit/request.c $(COMMON_SOURCES)
DATAPATH_SOURCES := $(wildcard tests/datapath/*.c) $(COMMON_SOURCES)

.PHONY: test-unit test-datapath

test-unit test-datapath: test-%: $(BUILD)/tests/%
	$< $(CRITERION_FLAGS)

# Not position-independent: GCC 12's ASan can fail to start where addresses have 32 random bits.
$(BUILD)/tests/unit: $(UNIT_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) -no-pie $(LDFLAGS) -o $@ $^ $(LDLIBS) $(CRITERION_LIBS)

$(BUILD)/tests/datapath: $(DATAPATH_SOURCES:%.c=$(BUILD)/objects/%.o)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) $(CRITERION_LIBS)

# tests/support/shell.c runs these.
$(BUILD)/tests/unit $(BUILD)/tests/datapath: | $(BUILD)/sanitized/weir $(BUILD)/tools/traffic
$(BUILD)/tests/unit: | $(BUILD)/weir $(BUILD)/man/weir.8 $(BUILD)/man/weir.yaml.5

$(BUILD)/sanitized/weir: $(USER_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	$(CC) $(SANITIZERS) -no-pie $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/sanitized/%.o: %.c | $$(SKELETON_IF_INCLUDED)
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CPPFLAGS) $(SANITIZED_CFLAGS) $(SANITIZERS) -MD -MP -c -o $@ $<
