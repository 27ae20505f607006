# shellcheck shell=bash disable=SC2034,SC2154,SC2016
# However requests are written and sent, a real server handles no more than the limit.
# SPELLING_SEED and SPELLING_ROUNDS choose other trials, and more.
# shellcheck source=lib/shop.sh
. "${BASH_SOURCE[0]%/*}/lib/shop.sh"

# The clients here have a TCP of their own.
hide_answers_from_the_clients_kernel() {
	lose caller input 'tcp sport {8000, 8001}'
}

serve_by_nginx() {
	start_nginx <<-END
		log_format trial escape=none
			'\$server_port|\$status|\$remote_addr|\$uri|\$http_x_user_id|\$args|\$cookie_session';
		server {
			listen ${URL#http://}:8000 fastopen=256; listen ${URL#http://}:8001 fastopen=256;
			access_log handled trial; error_log stderr crit; return 200;
		}
	END
}

# It reads a body only for a backend, so it is its own.
serve_by_lighttpd() {
	mkdir empty
	cat >lighttpd.conf <<-END
		server.modules = ("mod_accesslog", "mod_proxy")
		server.document-root = "$PWD/empty"
		server.upload-dirs = ("$PWD")
		server.errorlog = "$PWD/lighttpd.log"
		server.bind = "${URL#http://}"
		server.port = 8000
		\$SERVER["socket"] == "${URL#http://}:8001" {}
		\$SERVER["socket"] == "127.0.0.1:8002" {}
		\$HTTP["remoteip"] != "127.0.0.1" {
			proxy.server = ("" => (("host" => "127.0.0.1", "port" => 8002)))
			accesslog.filename = "$PWD/handled"
		}
		accesslog.format = "%p|%s|%h|%U|%{X-User-Id}i|%q|%{session}C"
	END
	start lighttpd lighttpd -D -f lighttpd.conf
	await listens 8001
}

variants test_no_spelling_escapes nginx-4 lighttpd-6 older-4
test_no_spelling_escapes() {
	local server=${1%-*} few='rate: 1 request/h, burst: 3'
	local trials=(--seed "${SPELLING_SEED:-${1#*-}}" --rounds "${SPELLING_ROUNDS:-1}" --guarded 8000 --open 8001)
	arrange "in-${1#*-}"
	local spell=("${ON_CLIENT[@]}" web spell client0 "$SERVER_MAC" "$SERVER")
	hide_answers_from_the_clients_kernel
	# Every listener takes data in a SYN, with no cookie.
	sysctl -qw net.ipv4.tcp_fastopen=$((0x602))
	if [[ $server == older ]]; then
		server=nginx trials+=(--older)
		ulimit -n 8192
	fi
	"serve_by_$server"
	if [[ $1 == older-* ]]; then
		start spell "${spell[@]}" "${trials[@]}"
		await said spell paused=1
	fi
	shop_has "limits: {each: {per: source, rate: 1 request/h, burst: 8}}, routes: {
		order: {path: /order/*, limits: {each: {per: source, $few}}},
		param: {path: /product/:id, limits: {each: {per: param id, $few}}},
		header: {path: /header, limits: {each: {per: header X-User-Id, $few}}},
		query: {path: /query, limits: {each: {per: query q, $few}}},
		cookie: {path: /cookie, limits: {each: {per: cookie session, $few}}}}"
	if [[ $1 == older-* ]]; then resume spell paused=1; else succeeds "${spell[@]}" "${trials[@]}"; fi
	# lighttpd writes its log out as it ends, and says by its status that connections were open.
	kill "${job_ids[$server]}"
	wait "${job_ids[$server]}" || true
	succeeds web judge handled "$SERVER" "${trials[@]}"
	read_words "$out"
	expect "${got[over_the_limit_without_it]} > ${got[trials]} / 3"
}

variants test_a_forged_segment_charges_nobody in-4 in-6
test_a_forged_segment_charges_nobody() {
	arrange "$1"
	hide_answers_from_the_clients_kernel
	serve_by_nginx
	admit 3
	prints statuses=200,200,200,429 on_client web forge client0 "$SERVER_MAC" "$SERVER" 8000 "$CROWD" \
		--count 4
	prints 3 grep -c . handled
}
