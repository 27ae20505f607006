# The release that wrote the oldest layout that weir reads, for upgrades.sh to start from. Without
# the commit, as in a tarball, nothing is built and those tests skip.
EARLIER_COMMIT := 3f94aed56a0338e70ffb5db0f011dd479001d296
EARLIER_WEIR := $(BUILD)/layout-3/weir
GIT := git -c safe.directory='$(CURDIR)'

.PHONY: earlier-weir
earlier-weir:
	@if $(GIT) cat-file -e $(EARLIER_COMMIT) 2>/dev/null; then \
		$(MAKE) --no-print-directory $(EARLIER_WEIR); fi

# Its tree is outside $(BUILD), where its lists of dependencies would be taken for this one's. Newer
# libraries warn of its code.
$(EARLIER_WEIR):
	@echo "Building the weir of layout 3..."
	@tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && \
		$(GIT) archive $(EARLIER_COMMIT) Makefile bpf include user | tar -x -C "$$tree" && \
		$(MAKE) --silent -C "$$tree" BUILD=build CFLAGS=-O0 WARNINGS=-w \
			BPF_CLANG='$(CLANG)' BPF_STRIP='$(BPF_STRIP)' build/weir && \
		install -D "$$tree/build/weir" $@
