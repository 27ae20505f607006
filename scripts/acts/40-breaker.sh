# shellcheck shell=bash disable=SC2154

# Leaves the callers' total wait in `waited_ms`.
call_the_dependency() {
	request 8443 200 150 --rate 50 --callers 60 --log calls
	waited_ms=$(awk '{ sum += $2 } END { printf "%d", sum / 1000 }' calls)
	figure "calls answered" "${got[ok]}" "of 150"
	figure "failed at once" "${got[refused]}"
	figure "time spent waiting" "$waited_ms" ms
	echo
}

act "A dependency that turns slow, with weir off and then on"
succeeds weir down
arrange out-4
respond 8443 --workers 60 --delay-ms 1000
kill -USR1 "${job_ids[port-8443]}"
say "This host calls a payment service 50 times a second, and each answer now takes a second."
echo
call_the_dependency
unprotected_ms=$waited_ms
show_rules <<-END
	services:
	  payments:
	    direction: out
	    match: tcp/8443
	    breaker: {slow: 100ms, slow-ratio: 50%, open: 3s}
END
call_the_dependency
expect "$waited_ms < $unprotected_ms / 3"
show weir status
say "The service recovers. Three probes succeed, and the breaker closes."
echo
kill -USR1 "${job_ids[port-8443]}"
expect_status services.payments.breaker=half-open
request 8443 200 3
expect_status services.payments.breaker=closed
request 8443 200 50
figure "calls answered" "${got[ok]}" "of 50"
expect_got ok=50
stop agent
stop port-8443
