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
	local example=${1%-*} family=${1##*-} kind=udp port service limit protocol=() payload=(--bytes 0)
	case $example in
	dns) port=53 service=dns.requests limit=each-client payload=(--query www.example.com) ;;
	game-server) port=27015 service=game limit=each-home ;;
	web-server) port=443 service=web limit=each-client kind=syn protocol=(--tcp) ;;
	esac
	arrange "in-$family-native"
	prepare_floods "$family"
	serve "$port" --echo
	enforce "$example"
	forge "$kind" "$port" 20000 --sources 1 "${payload[@]}"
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
	serve 443 --echo
	enforce web-server
	visit balancer 443 "$CROWD" 1 100000 3000 --tcp --timeout-ms 200
	expect_status 'services.web.reasons.each-client>1000'
	stop balancer
	prints '!(*'"$CROWD"'*)' weir bans
	from_client ask --tcp --port 443 --from "$CROWD" --count 5
	expect_got answered=5
}

test_an_office_loads_its_pages_and_a_scraper_is_slowed() {
	arrange in-4-native
	respond 80 --workers 600
	enforce web-server
	request 80 200 10000 --keep-alive --callers 600
	expect_status services.http.{refused=0,requests.refused=0,requests.passed=10000}
	await scraper_is_refused
	prints '!(*'"$CLIENT"'*)' weir bans
}

scraper_is_refused() {
	request 80 200 5000 --keep-alive --callers 4
	weir_json status
	has 'services.http.requests.reasons.each-client-requests>0'
}

test_transfers_and_websockets_are_one_request_each() {
	arrange in-6-native
	head -c 30M /dev/urandom >large
	start_nginx <<-END
		server {
			listen [$SERVER]:80;
			location /copy { dav_methods PUT; client_max_body_size 0; }
			location /101 {
				proxy_pass http://[$SERVER]:9000; proxy_http_version 1.1;
				proxy_set_header Upgrade websocket; proxy_set_header Connection upgrade;
			}
		}
	END
	respond 9000
	enforce web-server
	succeeds fetch --fail --max-time 30 --upload-file large "$URL/copy"
	succeeds fetch --fail --max-time 30 --output back "$URL/copy"
	succeeds cmp large back
	connect socket 80
	tell socket 'GET /101 HTTP/1.1\r\nHost: test\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n'
	await grep -q ' 101 ' /run/job-socket
	tell socket '\x81\x06a note'
	await grep -qa 'a note' /run/job-socket
	expect_status services.http.{refused=0,requests.refused=0,requests.passed=3}
}

# as_customer ADDRESS PATH [CURL_ARGUMENT...]: calls the shop as its proxy does, and prints the body
# and the status.
as_customer() {
	"${CURL[@]}" -H "X-Forwarded-For: $1" --write-out '%{http_code}' "http://127.0.0.1:8000$2" "${@:3}"
}

test_the_shop_limits_each_user_and_has_its_fallback() {
	arrange in-4
	start_nginx <<<'server { listen 127.0.0.1:8000; return 204; }'
	cp "$ROOT/examples/shop/defaults.json" "${RULES%/*}"
	up < <(sed '/^dry-run:/d; s/eth0/server0/' "$ROOT/examples/shop/weir.yaml")
	start_agent
	prints '204*429' as_customer 100.64.7.1 /seckill/a -X POST -H 'X-User-Id: 1' http://127.0.0.1:8000/seckill/b
	prints 204 as_customer 100.64.7.1 /seckill/a -X POST -H 'X-User-Id: 2'
	succeeds weir switch shop.recommendations off
	prints '{"products"*200' as_customer 100.64.7.2 /recommend
	prints 204 as_customer 100.64.7.2 /product/hot-a
}

test_the_example_files_load_as_they_are_and_as_they_advise() {
	local example
	echo 'nameserver 100.64.0.53' >/etc/resolv.conf
	export SSH_CONNECTION="$CLIENT 40000 $SERVER 22"
	for example in "$ROOT"/examples/*.yaml; do
		weir_json up server0 -c "$example"
		expect_got dry_run=true
		sed -E '/^dry-run:/d; s/^# ([a-z]+: \[)/\1/' "$example" >edited.yaml
		weir_json up server0 -c edited.yaml
		expect_got dry_run=false
	done
}
