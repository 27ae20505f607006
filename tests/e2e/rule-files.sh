# shellcheck shell=bash disable=SC2154
# Rules and lists that are not plain files, and what `up` says of rules that need the agent.

test_a_pipe_without_a_writer_is_not_an_empty_list() {
	mkfifo feed
	echo 'deny-files: feed' >rules.yaml
	fails 2 '*feed is a pipe that nothing writes to*' weir check rules.yaml
	fails 2 '*feed is a pipe that nothing writes to*' weir check feed
}

# The pause outlasts the wait for a writer to come.
test_a_pipe_with_a_slow_or_silent_writer_is_read() {
	prints '*list entries: 2.' weir check <(sleep 1.5 && echo "deny: [$OTHER, $CROWD]")
	echo 'deny-files: /dev/stdin' >rules.yaml
	prints '*list entries: 0.' weir check rules.yaml < <(sleep 1.5)
	prints '*list entries: 0.' weir check rules.yaml < <(:)
}

test_no_break_spaces_are_named() {
	printf 'services:\n\xc2\xa0\xc2\xa0dns: {match: udp/53}\n' >rules.yaml
	fails 2 'rules.yaml:2:1: this is a no-break space*' weir check rules.yaml
}

test_set_cannot_pass_the_most_list_entries() {
	head -n 4000000 < <(yes "$OTHER") >/etc/weir/feed
	up <<<'deny-files: feed'
	fails 2 '*more than 4000000 entries in all lists*' weir set allow "$CLIENT"
	expect_status list_entries=4000000
}

test_an_endless_list_is_refused_within_a_gibibyte() {
	ulimit -v $((1 << 20))
	fails 2 '*/dev/zero is larger than the 256 MiB*' weir check <(echo 'deny-files: /dev/zero')
}

test_only_what_was_written_is_called_inactive() {
	up <<<'services: {web: {match: tcp/80, breaker: {error-count: 5}}}'
	expect_match "$err" '*inactive: breaker.*'
	up <<<'services: {web: {match: tcp/80, observe: true}}'
	expect_match "$err" '*inactive: observe.*'
}
