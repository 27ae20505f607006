# shellcheck shell=bash disable=SC2154

start_server() {
	respond 80 --workers 1 --work-us 10000
}

# Leaves the count of timely answers in `answered`.
overload_a_server() {
	# Other work on the machine can make the server seem slower for a moment than it is.
	local rate=$((3 * (capacity > 150 ? capacity : 150)))
	request 80 200 $((6 * rate)) --rate "$rate" --callers 400 --timeout-ms 1000
	answered=${got[ok]}
	figure "answered within a second" "$answered" "of about $((6 * capacity)) that it could"
	figure "refused at once" "${got[refused]}"
	figure "gave up waiting" "${got[late]}"
	stop port-80
}

act "An overloaded server, with weir off and then on"
succeeds weir down
arrange in-4
say "The server spends 10 ms of CPU on each request. For six seconds it is offered at least three times" \
	"what it can do, by clients that wait a second. Soon it only answers those who have left."
echo
start_server
request 80 200 1000 --seconds 1 --callers 2
capacity=${got[ok]}
overload_a_server
unprotected=$answered
echo
show_rules <<-END
	system: {latency: 200ms}
	services:
	  web: {match: tcp/80}
END
start_server
overload_a_server
stop agent
expect "$answered > 2 * $unprotected"
