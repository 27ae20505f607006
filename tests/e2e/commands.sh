# shellcheck shell=bash disable=SC2154
# What each command says, and how it exits.

test_an_up_without_the_default_file_gets_advice_and_attaches_nothing() {
	fails 2 '*there is no /etc/weir/weir.yaml*' weir up server0
	fails 2 '*no interface is named*' weir up --total '1 pps'
	expect_nothing_left server0
}

test_check_reads_the_default_file_and_attaches_nothing() {
	printf '# a feed\n100.64.0.0/24 ; listed\n100.65.0.1\n' >/etc/weir/feed.netset
	write_rules <<<"deny-files: [feed.netset]"$'\n'"$(dns_rules 5)"
	prints 'The rules are valid. Services: 1, limits: 1, list entries: 2.' weir check
	expect_nothing_left server0
}

test_changes_when_not_running() {
	fails 1 '*not running*weir up*' weir set dns.each rate '1 pps'
	prints 'weir was not running.' weir down
	weir_json down
	expect_got was_up=false
	expect_no_pins
}

test_up_and_down_say_what_they_did() {
	write_rules <<<"$(dns_rules 5)"
	prints $'weir is up.\nserver0: native XDP*' weir up
	prints 'weir replaced its rules, as a dry run*' weir up --dry-run
	weir_json up
	expect_got reloaded=true interfaces.0.name=server0 interfaces.0.attached=true
	prints 'weir is down.' weir down
}

test_status_as_a_table_and_as_json() {
	up <<<"$(dns_rules 5)"
	send 53 12
	expect_status services.dns.{passed=5,refused=7,would_refuse=0,reasons.each=7} \
		services.dns.{breaker=closed,concurrent=0,passed_bytes=300} refused=7 'passed>4'
	prints 'server0: native XDP*SERVICE*PASSED*REFUSED*dns +( )udp/53 +( )5 +( )7*' weir status
	expect_match "$out" '*each +( )1 packet/h per source +( )7*all traffic*'
}

test_show_round_trips() {
	up <<-END
		allow: [198.18.0.9, "2001:db8:1::/48"]
		limits: {all: {per: source, rate: 50k packets/s}}
		$(dns_rules 5)
	END
	succeeds weir set dns.each burst 7
	prints '*2001:db8:1::/48*50k packets/s*burst: 7*' weir show
	local shown=$out
	echo "$shown" >shown.yaml
	weir show --json >shown.json
	succeeds weir check shown.json
	succeeds weir down
	succeeds weir up -c shown.yaml
	succeeds weir show
	[[ $out == "$shown" ]] || fail "$shown"$'\n'"became"$'\n'"$out"
	send 53 10
	expect_counts dns 7 3
}

test_set_lasts_until_the_next_up() {
	up <<<"$(dns_rules 5)"
	prints 'dns.each burst is 8 until the next*' weir set dns.each burst 8
	send 53 10
	expect_counts dns 8 2
	weir_json set deny "[$OTHER]"
	expect_got key=deny
	send 99 3 --from "$OTHER"
	expect_status reasons.deny=3
	prints '*burst is unset*' weir set dns.each burst ''
	prints '!(*burst*)' weir show
	succeeds weir up
	weir_json show
	expect_got services.dns.limits.each.burst=5 deny.0=
}

sale_answers() {
	prints "$1" on_client "${CURL[@]}" -w ' %{http_code}' "http://$SERVER/sale/7"
}

test_a_route_is_set_switched_and_rolled_back() {
	start_nginx <<<"server { listen $SERVER:80; return 200 served; }"
	printf 'sold out' >fallback.txt
	up <<-END
		services:
		  shop:
		    match: tcp/80
		    protocol: http
		    routes:
		      sale: {path: /sale/:id, limits: {each: {per: param id, rate: 100 rps}}}
	END
	sale_answers 'served 200'
	prints '*shop.sale.each except: added' weir set shop.sale.each except '{7: 0 rps}'
	sale_answers '* 429'
	succeeds weir set shop.sale refuse '{busy: fallback.txt, status: 200}'
	sale_answers 'sold out 200'
	weir show >shown.yaml
	prints '*routes: 1*' weir check shown.yaml
	succeeds weir set shop.sale.each except ''
	sale_answers 'served 200'
	succeeds weir rollback
	sale_answers 'sold out 200'
	succeeds weir up
	fails 2 '*in front of the route*shop.sale' weir switch sale off
	prints 'shop.sale is off*' weir switch Shop.Sale off
	succeeds weir set shop.sale.breaker error-count 5
	sale_answers '* 503'
	prints served on_client "${CURL[@]}" "http://$SERVER/other"
	succeeds weir switch shop.sale auto
	sale_answers 'served 200'
}

test_set_refuses_mistakes_and_changes_nothing() {
	up <<<"$(dns_rules 5)"
	weir show >before.yaml
	fails 2 '*packets/s*' weir set dns.each rate 100/s
	fails 1 '*no interface absent0*' weir set interfaces '[absent0]'
	weir show | cmp - before.yaml
	send 53 10
	expect_counts dns 5 5
}
