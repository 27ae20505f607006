VERSION := 0.2.0
PREFIX ?= /usr/local
BUILD := build

# BPF_CLANG names the programs' compiler. It is looked for, or checked, only when it is needed.
CLANG = $(or $(shell scripts/find-clang $(BPF_CLANG)),$(error cannot compile the BPF programs))
BPF_STRIP ?= $(shell $(CLANG) -print-prog-name=llvm-strip)
PKG_CONFIG ?= pkg-config
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now

# Each new compiler has new warnings, so they stop a build only with WERROR=1, as in CI.
WARNINGS := -Wall -Wextra -Wconversion -Wshadow $(if $(filter 1,$(WERROR)),-Werror)
LIBRARIES := libbpf yaml-0.1 jansson libpcap libmnl libevent_core zlib
USER_FLAGS := -std=gnu11 -D_GNU_SOURCE -DWEIR_VERSION='"$(VERSION)"' $(WARNINGS) \
	-Iinclude -Iuser -isystem $(BUILD)/skeletons
BPF_FLAGS := -std=gnu11 -O2 -g -target bpf -mcpu=v3 $(WARNINGS) -Iinclude -iquote bpf \
	-idirafter $(SYSROOT)/usr/include/$(shell $(CC) -dumpmachine 2>/dev/null)
LDLIBS = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lm

USER_SOURCES := $(sort $(wildcard user/*/*.c user/*/*/*.c))
SKELETON := $(BUILD)/skeletons/weir.skel.h
# The programs take longest to compile, so they start first, and only the files that include their
# skeleton wait for them. No header may include it.
SKELETON_IF_INCLUDED = $(if $(findstring skeleton.h",$(file <$*.c)),$(SKELETON))

.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.PHONY: all clean

all: $(BUILD)/weir

$(BUILD)/weir: $(SKELETON) $(USER_SOURCES:%.c=$(BUILD)/objects/%.o)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(LDLIBS)

$(BUILD)/objects/%.o: %.c | $$(SKELETON_IF_INCLUDED)
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/objects/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -fdebug-prefix-map=$(CURDIR)=. -MD -MP -c -o $@ $<
	$(BPF_STRIP) -g $@

$(SKELETON): $(BUILD)/objects/bpf/weir.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name weir_bpf >$@

clean:
	rm -rf $(BUILD)

# Each suite under tests/ brings its own targets, and so does the package.
include $(wildcard user/*/*.mk tests/*.mk tests/*/*.mk packaging/*.mk)

-include $(shell find $(addprefix $(BUILD)/,objects sanitized fuzzed) -type f -name '*.d' 2>/dev/null)
