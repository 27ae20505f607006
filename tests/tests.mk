# These targets install what they need and then make again, since make reads the machine (compiler,
# libraries) before it runs any recipe.
.PHONY: test test-all test-quick test-e2e test-selection test-install test-bare test-vm \
	test-tc-mode test-vm-kernels test-vm-systemd test-newer-libbpf everything demo lint format lint-checks lint-stack lint-python

SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
TEST_PROGRAMS = all tools earlier-weir $(BUILD)/tests/datapath

# Both run every unit test. Of the datapath and live tests, `test` runs those that tests/quick names.
test: SUITES = test-unit test-quick
test-all: SUITES = test-selection test-unit test-datapath test-tc-mode test-e2e

# A Criterion test that skips says why in a warning, which would otherwise fail the run.
test test-all:
	@scripts/setup build test
	@$(MAKE) $(SUBMAKE_FLAGS) $(TEST_PROGRAMS) $(BUILD)/tests/unit test-newer-libbpf
	@$(MAKE) --no-print-directory -j1 --keep-going $(SUITES) \
		CRITERION_FLAGS="--ignore-warnings $(CRITERION_FLAGS)"

# The datapath tests of what tc mode does in its own way, and a live test of each feature that
# answers or holds packets, again in that mode.
TC_MODE_SUITES = challenges|dns|everywhere|fragments|parsing|prepaid|rejections|spared
TC_MODE_LIVE_TESTS = $(addsuffix /in-4-native,divert:large_response busy:a_rate_is_429 \
	queue:order_within_a_flow concurrent:back refused-requests:each_kind_of_answer \
	cuts:callers_are_freed breakers:each_trigger dns:dig_goes_on_over_tcp bans:automatic)
test-tc-mode: $(BUILD)/tests/datapath all tools
	WEIR_TEST_MODE=tc $< --filter '@($(TC_MODE_SUITES))/*' --ignore-warnings
	WEIR_TEST_MODE=tc tests/e2e/run $(TC_MODE_LIVE_TESTS)

# ONLY names other tests, as tests/run takes them.
test-quick: $(TEST_PROGRAMS)
	$(if $(ONLY),tests/run $(ONLY),tests/quick)

test-selection: $(BUILD)/tests/datapath
	tests/quick --check

# ONLY names files or tests, as tests/e2e/run takes them.
test-e2e: all tools earlier-weir
	tests/e2e/run $(ONLY)

test-install: deb
	@scripts/setup test test-install
	@$(MAKE) $(SUBMAKE_FLAGS) tools
	tests/e2e/run tests/e2e/installed/*.sh

# libbpf's headers define these from 1.6, which no stable Debian has.
test-newer-libbpf:
	$(CLANG) $(BPF_FLAGS) '-Dlikely(x)=(x)' '-Dunlikely(x)=(x)' -fsyntax-only bpf/weir.bpf.c

# Installing a Debian uses one CPU, and so does a guest under QEMU, so they run side by side. Each
# one's output is shown when it ends.
SIDE_BY_SIDE = $(SUBMAKE_FLAGS) --keep-going --output-sync
KERNELS = $(or $(VM_KERNELS),6.1 6.12)

# One after the other, since the demo overloads a server and needs the CPUs to itself.
test-bare:
	@scripts/setup bare
	@$(MAKE) --no-print-directory -j1 --keep-going test-bare-bookworm test-bare-trixie

test-bare-bookworm: README_STEPS = demo test install
test-bare-trixie: README_STEPS = install package demo test
test-bare-%:
	scripts/test-in-bare-debian $* tests/follow-readme $(README_STEPS)

test-vm:
	@$(MAKE) --no-print-directory test-vm-kernels
	@$(MAKE) --no-print-directory test-vm-systemd

test-vm-systemd:
	@scripts/setup build test vm
	@$(MAKE) $(SUBMAKE_FLAGS) all tools
	@rm -rf $(BUILD)/vm/installed
	@$(MAKE) --no-print-directory --silent install DESTDIR=$(BUILD)/vm/installed
	VM_KERNELS=$(firstword $(KERNELS)) VM_INIT=systemd scripts/test-in-vm scripts/vm/boot-test

test-vm-kernels:
	@scripts/setup build test vm
	@$(MAKE) $(SUBMAKE_FLAGS) $(TEST_PROGRAMS)
	@$(MAKE) $(if $(word 2,$(KERNELS)),$(SIDE_BY_SIDE),$(SUBMAKE_FLAGS)) $(KERNELS:%=test-vm-%)

test-vm-%:
	VM_KERNELS=$* scripts/test-in-vm scripts/vm/kernel-tests $(VM_TESTS)

# It makes `all`, so that a `make` without sudo then finds nothing to write in root's folder.
demo:
	@scripts/setup build demo
	@test -x $(BUILD)/weir || echo "Building weir..."
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all tools
	@scripts/demo

CLANG_FORMAT ?= clang-format-19
CLANG_TIDY ?= clang-tidy-19
C_FILES := $(sort $(shell find bpf include user tests -name '*.[ch]'))
SHELL_FILES := $(sort $(shell grep -rlE '^.(!/bin/| shellcheck shell=)' .ci scripts tests packaging))
LINT_STAMPS := $(addprefix $(BUILD)/lint/,$(C_FILES:=.format) $(SHELL_FILES:=.shellcheck) \
	$(addsuffix .tidy,$(filter %.c,$(C_FILES))))

# All that the tests and the linters compile. Once it is made, they may run at the same time.
everything: $(TEST_PROGRAMS) $(BUILD)/tests/unit fuzz-programs \
	$(patsubst %.c,$(BUILD)/objects/%.o,$(filter %.c,$(C_FILES)))

lint:
	@scripts/setup build lint
	@$(MAKE) $(SUBMAKE_FLAGS) --silent --keep-going --output-sync WERROR=1 lint-checks

lint-checks: $(LINT_STAMPS) lint-stack lint-python
	@scripts/check-layers
	@echo "lint: $(words $(C_FILES)) C files and $(words $(SHELL_FILES)) scripts are clean"

lint-stack: $(BUILD)/objects/bpf/weir.bpf.o
	@scripts/check-stack $<

lint-python:
	mypy --strict --no-error-summary --cache-dir $(BUILD)/lint/mypy tests/tools/web

format:
	$(CLANG_FORMAT) -i $(C_FILES)

$(BUILD)/lint/%.format: % .clang-format
	$(CLANG_FORMAT) --dry-run --Werror $<
	@mkdir -p $(@D) && touch $@

# A file's object is rebuilt whenever one of its headers changes, so it stands in for them.
# The analyser would not believe that libbpf, as a system header, frees a skeleton.
# Huge pages make it a tenth faster.
$(BUILD)/lint/%.c.tidy: %.c $(BUILD)/objects/%.o .clang-tidy
	GLIBC_TUNABLES=glibc.malloc.hugetlb=1 \
		$(CLANG_TIDY) --quiet $< -- -fno-caret-diagnostics --no-system-header-prefix=bpf/libbpf.h \
		$(if $(filter %.bpf.c,$<),$(BPF_FLAGS),$(USER_FLAGS) $(CPPFLAGS))
	@mkdir -p $(@D) && touch $@

$(BUILD)/lint/%.shellcheck: % $(wildcard tests/e2e/lib/*.sh)
	shellcheck --external-sources --source-path=SCRIPTDIR $<
	@mkdir -p $(@D) && touch $@
