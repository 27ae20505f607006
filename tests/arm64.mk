# weir and the datapath tests, cross-built into build/arm64 and run there on Debian's kernel under
# QEMU. That takes hours, so it is not in CI. ONLY names some tests, as tests/run takes them.
.PHONY: arm64 test-arm64

ARM64_ROOT := $(CURDIR)/build/arm64/root
ARM64_MAKE = PKG_CONFIG_LIBDIR=$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(ARM64_ROOT)/usr/share/pkgconfig \
	PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) $(MAKE) $(SUBMAKE_FLAGS) BUILD=build/arm64 \
	SYSROOT=$(ARM64_ROOT) CC='aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)'
ARM64_TESTS = $(if $(ONLY),tests/run $(ONLY),build/tests/datapath --ignore-warnings)

arm64:
	@scripts/setup build arm64
	@scripts/make-arm64-root
	+@$(ARM64_MAKE) build/arm64/weir

test-arm64: arm64
	+@$(ARM64_MAKE) build/arm64/tests/datapath
	VM_ARCH=arm64 VM_KERNELS='$(or $(VM_KERNELS),6.1)' VM_TIME_LIMIT_SECONDS=43200 \
		scripts/test-in-vm $(ARM64_TESTS)
