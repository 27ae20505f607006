# shellcheck shell=bash disable=SC2154
# The shipped examples, enforced, under a real flood in native XDP.
# shellcheck source=lib/floods.sh
. "$ROOT/tests/e2e/lib/floods.sh"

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
	sed '/^dry-run:/d; /^interfaces:/d' "$ROOT/examples/$example.yaml" >rules.yaml
	succeeds weir up server0 -c rules.yaml
	expect_status dry_run=false interfaces.0.mode=native
	forge "$kind" "$port" 5000 --sources 1 --bytes 0
	expect_status "services.$service.reasons.$limit>1000"
	visit newcomers "$port" "$NEWCOMERS" 5 5 5 "${protocol[@]}" \
		--timeout-ms $((PATIENCE_SECONDS * 1000))
	finish newcomers
	expect_got answered=5
}
