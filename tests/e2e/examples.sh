# shellcheck shell=bash disable=SC2154
# The shipped examples, enforced, in native XDP.
# shellcheck source=lib/floods.sh
. "$ROOT/tests/e2e/lib/floods.sh"

enforce() {
	up --mode native < <(enforced "$ROOT/examples/$1.yaml")
	expect_status dry_run=false interfaces.0.mode=native
}

variants test_a_flood_is_dropped_and_clients_are_served {dns,game-server,web-server}-{4,6}
test_a_flood_is_dropped_and_clients_are_served() {
	local example=${1%-*} family=${1##*-} kind=udp port service limit protocol=()
	case $example in
	dns) port=53 service=dns limit=each-client ;;
	game-server) port=27015 service=game limit=each-home ;;
	web-server) port=80 service=web limit=each-client kind=syn protocol=(--tcp) ;;
	esac
	arrange "in-$family-native"
	prepare_floods "$family"
	serve "$port" --echo
	enforce "$example"
	forge "$kind" "$port" 20000 --sources 1 --bytes 0
	expect_status "services.$service.reasons.$limit>1000"
	visit newcomers "$port" "$NEWCOMERS" 5 5 5 "${protocol[@]}" \
		--timeout-ms $((PATIENCE_SECONDS * 1000))
	finish newcomers
	expect_got answered=5
}

test_an_office_connects_at_once_and_idle_connections_are_bounded() {
	local group
	ulimit -n 4096
	arrange in-4-native
	serve 443
	enforce web-server
	hold office 443 600
	expect_held office open=600
	expect_status services.web.refused=0
	for group in 1 2; do
		hold "idle-$group" 443 700
		expect_held "idle-$group" open=700
	done
	hold surplus 443 10
	expect_status 'services.web.reasons.open-per-client>9'
	expect_held surplus open=0
}

test_an_unlisted_balancer_past_its_limit_is_not_banned() {
	arrange in-4-native
	prepare_floods 4
	serve 80 --echo
	enforce web-server
	visit balancer 80 "$CROWD" 1 100000 3000 --tcp --timeout-ms 200
	expect_status 'services.web.reasons.each-client>1000'
	stop balancer
	prints '!(*'"$CROWD"'*)' weir bans
	from_client ask --tcp --port 80 --from "$CROWD" --count 5
	expect_got answered=5
}
