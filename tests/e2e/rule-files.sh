# shellcheck shell=bash disable=SC2154
# Lists that are too large, and what `up` says of rules that need the agent.

test_set_cannot_pass_the_most_list_entries() {
	head -n 4000000 < <(yes "$OTHER") >/etc/weir/feed
	up <<<'deny-files: feed'
	fails 2 '*more than 4000000 entries in all lists*' weir set allow "$CLIENT"
	expect_status list_entries=4000000
}

test_only_what_was_written_is_called_inactive() {
	up <<<'services: {web: {match: tcp/80, breaker: {error-count: 5}}}'
	expect_match "$err" '*inactive: breaker.*'
	up <<<'services: {web: {match: tcp/80, observe: true}}'
	expect_match "$err" '*inactive: observe.*'
}
