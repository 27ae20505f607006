# The programs that the end-to-end tests and the demo use.
TOOLS := $(addprefix $(BUILD)/tools/,traffic json-words tcx-first old-kernel.so mlx5-driver.so \
	netvsc-driver.so bystander.bpf.o pass.bpf.o web)
TOOL_BASE := $(addprefix $(BUILD)/objects/user/base/,memory.o text.o)

.PHONY: tools
tools: $(TOOLS)

$(BUILD)/tools/traffic: $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard tests/tools/traffic/*.c))
$(BUILD)/tools/json-words: $(BUILD)/objects/tests/tools/json-words.o
$(BUILD)/tools/tcx-first: $(BUILD)/objects/tests/tools/tcx-first.o
$(BUILD)/tools/traffic $(BUILD)/tools/json-words $(BUILD)/tools/tcx-first: $(TOOL_BASE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LDLIBS)

$(filter %.so,$(TOOLS)): $(BUILD)/tools/%.so: tests/tools/%.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CFLAGS) -shared -fPIC -o $@ $<

$(BUILD)/tools/%.bpf.o: $(BUILD)/objects/tests/tools/%.bpf.o
	install -D -m 644 $< $@

$(BUILD)/tools/web:
	@mkdir -p $(@D)
	printf '#!/bin/sh\nexec /usr/bin/python3 -BS "%s" "$$@"\n' '$(CURDIR)/tests/tools/web' >$@
	chmod +x $@
