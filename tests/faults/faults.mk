# The tools that cause faults, and the runs that are too long for `make test`.
.PHONY: test-faults soak

tools: $(BUILD)/tools/jumping-clock.so
# It knows the registers and system calls of one architecture. Its tests skip on the others.
tools: $(if $(filter x86_64,$(shell uname -m)),$(BUILD)/tools/saboteur)

$(BUILD)/tools/saboteur: $(addprefix $(BUILD)/objects/,tests/tools/saboteur.o \
		user/base/memory.o user/base/text.o)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

$(BUILD)/tools/jumping-clock.so: tests/tools/jumping-clock.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CFLAGS) -shared -fPIC -o $@ $<

# WEIR_SEED=N varies the points at which commands are harmed.
test-faults: all tools $(BUILD)/sanitized/weir
	E2E_VERBOSE=1 tests/e2e/run tests/e2e/long/*.sh

soak: all tools
	tests/faults/soak $(SOAK_SECONDS)
