# shellcheck shell=bash disable=SC2154
# The examples in the manual.

test_every_yaml_example_is_valid() {
	local page example
	for page in "$ROOT"/README.md "$ROOT"/docs/*.md; do
		awk -v page="${page##*/}" '
			/^ *```/ { file = /```ya?ml/ ? page "-line-" NR ".yaml" : ""; next }
			file { print >file }' "$page"
	done
	# With no examples, the pattern itself is checked, and fails.
	for example in *.yaml; do
		succeeds weir check -c "$example"
	done
}
