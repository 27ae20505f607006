VERSION := 0.2.0
PREFIX ?= /usr/local
BUILD := build

BPF_CLANG ?= clang-19
BPF_STRIP ?= llvm-strip-19
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Werror
LIBRARIES := libbpf yaml-0.1 jansson libpcap libmnl libevent_core zlib
USER_FLAGS := -std=gnu11 -D_GNU_SOURCE -DWEIR_VERSION='"$(VERSION)"' $(WARNINGS) \
	-Iinclude -Iuser -isystem $(BUILD)/skeletons
BPF_FLAGS := -std=gnu11 -O2 -g -target bpf -mcpu=v3 $(WARNINGS) -Iinclude -iquote bpf \
	-idirafter /usr/include/$(shell $(CC) -dumpmachine 2>/dev/null)
LDLIBS = $(shell pkg-config --libs $(LIBRARIES)) -lm

USER_SOURCES := $(sort $(wildcard user/*/*.c user/*/*/*.c))
SKELETON := $(BUILD)/skeletons/weir.skel.h

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean

all: $(BUILD)/weir

$(BUILD)/weir: $(USER_SOURCES:%.c=$(BUILD)/objects/%.o)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/objects/%.o: %.c | $(SKELETON)
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/objects/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(BPF_CLANG) $(BPF_FLAGS) -fdebug-prefix-map=$(CURDIR)=. -MD -MP -c -o $@ $<
	$(BPF_STRIP) -g $@

$(SKELETON): $(BUILD)/objects/bpf/weir.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name weir_bpf >$@

clean:
	rm -rf $(BUILD)

# Each suite under tests/ brings its own targets, and so does the package.
include $(wildcard user/*/*.mk tests/*.mk tests/*/*.mk packaging/*.mk)

-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)
