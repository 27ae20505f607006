# shellcheck shell=bash disable=SC2154
# The check of the layers catches what it is there for.

# breach FILE LINE: a copy of the tree, with the line added.
breach() {
	rm -rf tree
	mkdir tree
	cp -r "$ROOT"/{CONTRIBUTING.md,bpf,include,user} tree
	mkdir -p "tree/${1%/*}"
	echo "$2" >>"tree/$1"
}

test_breaches_are_named() {
	succeeds "$ROOT/scripts/check-layers"
	breach user/rules/units.c '#include "plan/plan.h"'
	fails 1 'user/rules/units.c:*: rules may not include plan/*' "$ROOT/scripts/check-layers" tree
	breach user/cli/up.c '#include <bpf/bpf.h>'
	fails 1 'user/cli/up.c:*only user/datapath*' "$ROOT/scripts/check-layers" tree
	breach user/control/window.c '#include <unistd.h>'
	fails 1 'user/control/window.c:*pure*' "$ROOT/scripts/check-layers" tree
	breach user/rules/reader.c '#include "rules/rules.h"'
	fails 1 '*in a circle*rules/reader*' "$ROOT/scripts/check-layers" tree
	breach user/extra/extra.c ''
	fails 1 'user/extra/: add it*' "$ROOT/scripts/check-layers" tree
}
