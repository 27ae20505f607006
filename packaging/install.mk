# What `make install` installs. The Debian package is made by it too.
.PHONY: install uninstall

SBIN_DIR = $(PREFIX)/sbin
LIBEXEC_DIR = $(PREFIX)/libexec/weir
UNIT_DIR = $(PREFIX)/lib/systemd/system
MAN_DIR = $(PREFIX)/share/man
COMPLETION_DIR = $(PREFIX)/share/bash-completion/completions
DOC_DIR = $(PREFIX)/share/doc/weir

UNITS := weir.service weir-agent.service
MANUALS := $(BUILD)/man/weir.8 $(BUILD)/man/weir.yaml.5
PAGES := $(wildcard docs/*.*)
EXAMPLES := $(wildcard examples/*.yaml packaging/prometheus/*.rules.yml) packaging/systemd/weir.default \
	packaging/fail2ban/weir.py

# The last commit's time, so that two builds of it give the same files.
ifndef SOURCE_DATE_EPOCH
SOURCE_DATE_EPOCH := $(shell git log -1 --format=%ct 2>/dev/null || date +%s)
endif
export SOURCE_DATE_EPOCH

all: $(MANUALS)

$(BUILD)/man/%: docs/man/%.md packaging/make-man-page $(wildcard docs/*.md docs/internals/*.md) \
		$(BUILD)/weir
	@mkdir -p $(@D)
	packaging/make-man-page $(BUILD)/weir $< >$@

install: $(BUILD)/weir $(MANUALS)
	install -D -m 755 -t "$(DESTDIR)$(SBIN_DIR)" $(BUILD)/weir
	install -D -m 755 -t "$(DESTDIR)$(LIBEXEC_DIR)" packaging/crowdsec/crowdsec-bouncer
	install -D -m 644 -t "$(DESTDIR)$(MAN_DIR)/man8" $(filter %.8,$(MANUALS))
	install -D -m 644 -t "$(DESTDIR)$(MAN_DIR)/man5" $(filter %.5,$(MANUALS))
	install -D -m 644 packaging/completion.bash "$(DESTDIR)$(COMPLETION_DIR)/weir"
	install -D -m 644 -t "$(DESTDIR)$(DOC_DIR)" $(wildcard *.md)
	install -D -m 644 -t "$(DESTDIR)$(DOC_DIR)/docs" $(PAGES)
	install -D -m 644 -t "$(DESTDIR)$(DOC_DIR)/docs/internals" $(wildcard docs/internals/*)
	install -D -m 644 -t "$(DESTDIR)$(DOC_DIR)/examples" $(EXAMPLES)
	install -D -m 644 -t "$(DESTDIR)$(DOC_DIR)/examples/asking" $(wildcard packaging/asking/*)
	install -D -m 644 -t "$(DESTDIR)$(DOC_DIR)/examples/shop" $(wildcard examples/shop/*)
	install -m 644 packaging/debian/copyright "$(DESTDIR)$(DOC_DIR)"
	for unit in $(UNITS); do \
		sed -e 's|@SBIN@|$(SBIN_DIR)|' -e '/@SANDBOX@/{r packaging/systemd/sandbox.conf' -e 'd}' \
			packaging/systemd/$$unit | \
			install -D -m 644 /dev/stdin "$(DESTDIR)$(UNIT_DIR)/$$unit" || exit; \
	done

uninstall:
	rm -f "$(DESTDIR)$(SBIN_DIR)/weir" "$(DESTDIR)$(COMPLETION_DIR)/weir" \
		"$(DESTDIR)$(MAN_DIR)/man8/weir.8" "$(DESTDIR)$(MAN_DIR)/man5/weir.yaml.5" \
		$(UNITS:%="$(DESTDIR)$(UNIT_DIR)/%")
	rm -rf "$(DESTDIR)$(DOC_DIR)" "$(DESTDIR)$(LIBEXEC_DIR)"
