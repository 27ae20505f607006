# shellcheck shell=bash disable=SC2154
# The dashboard, in headless Chromium.
# shellcheck source=lib/web.sh
. "$ROOT/tests/e2e/lib/web.sh"

# expect_drawn SELECTOR TONE: that chart has a line in that colour of the style sheet.
expect_drawn() {
	await page_gives "((canvas, colour) => new Uint32Array(
			canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.buffer)
		.some((pixel) => [0, 1, 2].every((i) => Math.abs(
			(pixel >> 8 * i & 255) - parseInt(colour.substr(1 + 2 * i, 2), 16)) < 8)))(
		document.querySelector('$1 canvas'),
		getComputedStyle(document.body).getPropertyValue('--$2').trim())" true
}

# expect_track BREAKER STATES: what its timeline shows, from left to right.
expect_track() {
	await page_gives "[...[...document.querySelectorAll('.track')]
		.find((track) => track.previousSibling.innerText === '$1').children]
		.map((stretch) => stretch.className)" "$2"
}

expect_no_overflow() {
	await page_gives 'document.documentElement.scrollWidth <= innerWidth' true
}

test_it_shows_a_flood_in_light_dark_and_narrow() {
	up <<<"$(dns_rules 1)"
	start_web
	start_flood 53 --from "$OTHER"
	open_page "$SITE/"
	expect_shown '#services' 'dns udp/53 *Refused by each [1-9]*/s*'
	expect_shown '#refused-sources' "*$OTHER dns.each*"
	expect_shown '#system-figures' '[0-9]*%*CPU*[0-9].[0-9]*load'
	expect_shown '#rules' '*rate: 1 packet/h, burst: 1*'
	expect_drawn '#services' refused
	await page_gives 'getComputedStyle(document.body).backgroundColor' 'rgb(2??, 2??, 2??)'
	view_as 360 700 dark
	await page_gives 'getComputedStyle(document.body).backgroundColor' 'rgb(??, ??, ??)'
	expect_drawn '#traffic-chart' refused
	expect_no_overflow
	succeeds weir set dns.each burst 7
	expect_shown '#rules' '*burst: 7*'
	expect_clean_page
}

test_it_shows_what_a_breaker_did_before_it_was_opened() {
	arrange in-4
	respond 80
	up <<<'services: {web: {match: tcp/80, breaker: {open: 1s, probes: 1, window: 10m, error-count: 3, min-calls: 3}}}'
	start_web
	expect_status agent.running=true
	expect_requests failed=3 80 500 3 --from "$CROWD" --sources 3
	expect_status services.web.breaker=half-open
	await request_gets ok=1 80 200 1
	expect_status services.web.breaker=closed
	open_page "$SITE/"
	expect_track web 'closed,open,*closed'
	expect_shown '#events' '*breaker*web*'
	expect_requests failed=3 80 500 3 --from "$CROWD" --sources 3
	expect_shown '#services' '*breaker half-open*'
	expect_track web 'closed,open,*closed,*half-open'
	expect_clean_page
}

test_the_breaker_of_one_source_has_its_own_timeline() {
	arrange in-4
	respond 80
	up <<<'services: {web: {match: tcp/80, breaker: {open: 1h, window: 10m, error-count: 3, min-calls: 3}}}'
	start_web
	expect_status agent.running=true
	expect_requests failed=3 80 500 3
	open_page "$SITE/"
	expect_track "web for $CLIENT" closed,open
	expect_shown '#services' '*breaker open for 1 peer *'
	await page_gives "document.querySelectorAll('.track').length" 1
	expect_clean_page
}

test_it_says_when_weir_is_down_and_when_the_agent_is_lost() {
	start_web
	open_page "$SITE/"
	expect_shown '#notices' 'weir is not up.*Run weir up.'
	expect_shown '#notices code' 'weir up'
	up <<<"$(dns_rules 1)"
	expect_shown '#services' 'dns*'
	expect_shown '#notices' ''
	signal_agent STOP
	expect_shown '#notices' 'The agent is not controlling.*'
	signal_agent KILL
	expect_shown '#notices' 'Agent lost.*These figures are from ??:??:?? UTC.*'
	start_web
	expect_shown '#connection' live
	succeeds weir down
	expect_shown '#notices' 'weir is not up.*'
	up <<<'services: {web: {match: tcp/80}}'
	expect_shown '#services' 'web tcp/80 0*passed 0*refused'
	expect_clean_page
}

test_it_says_how_long_a_trial_has_left() {
	up <<<"$(dns_rules 5)"
	start_web
	open_page "$SITE/"
	up --confirm-within 3h <<<"$(dns_rules 6)"
	expect_shown '#notices' 'On trial.*rolled back in 3 h, unless weir confirm follows.'
	succeeds weir confirm
	await has_no_timer
	signal_agent STOP
	up --confirm-within 3s <<<"$(dns_rules 7)"
	kill -KILL "$(timer_id)"
	expect_shown '#notices' '*On trial.*The time to confirm these rules is up; run weir rollback.'
	signal_agent CONT
	expect_shown '#notices' ''
	expect_clean_page
}

test_it_names_the_banned_and_labels_every_source() {
	up <<<"$(dns_rules 1)"
	start_web
	start_flood 7777
	open_page "$SITE/"
	expect_shown '#admitted-sources' "*Now*$CLIENT no service [0-9]*/s*"
	expect_shown '#events' '*weir up*'
	expect_shown '#events' '!(*`*)'
	succeeds weir ban "$OTHER" --for 3h
	expect_shown '#bans' "*$OTHER by hand 3 h*"
	succeeds weir unban "$OTHER"
	await page_gives "document.getElementById('bans-card').hidden" true
	expect_clean_page
}

variants test_a_dry_run_only_would_shed of-all of-system
test_a_dry_run_only_would_shed() {
	local of_all=true of_system=false
	[[ $1 == of-all ]] || of_all=false of_system=true
	arrange in-4
	serve 80
	up <<-END
		dry-run: $of_all
		system: {concurrent: 1, dry-run: $of_system}
		services: {web: {match: tcp/80, priority: low}}
	END
	start_web
	hold callers 80 5
	open_page "$SITE/"
	expect_shown '#shedding' 'would shed *% of low*'
}

test_it_pages_and_filters_a_thousand_services() {
	up <<<"$(many_services 1000)"
	start_web
	start_flood 10777
	open_page "$SITE/"
	expect_shown '#services article' 's777 *Refused by each*'
	expect_shown '#service-count' '1–12 of 1000*'
	await page_gives "document.querySelectorAll('#services canvas').length" 12
	await page_gives "document.getElementById('next').click()" undefined
	expect_shown '#service-count' '13–24 of 1000*'
	await page_gives "document.getElementById('filter').focus()" undefined
	tell_browser Input.insertText '{"text": "udp/10999"}'
	expect_shown '#services' 's999 udp/10999 0*passed 0*refused'
	expect_clean_page
}

test_names_stay_text() {
	local name='<b>x<i>'
	ip link set server0 down
	ip link set server0 name "$name"
	up <<<"interfaces: ['$name']"$'\n'"services: {__proto__: {match: udp/53}, constructor: {match: udp/54}}"
	start_web
	open_page "$SITE/"
	expect_shown '#interfaces' "$name · *"
	expect_shown '#rules' "*$name*"
	expect_shown '#services' '__proto__ udp/53 *constructor udp/54 *'
	expect_clean_page
}

reload_page() {
	await page_gives 'window.isOld = true' true
	tell_browser Page.reload '{}'
	await page_gives 'window.isOld' undefined
}

# history_has CLAIM...: of /history.json, with the service dns.
history_has() {
	succeeds "${CURL[@]}" --fail "$SITE/history.json?services=dns"
	read_json "$out"
	has "$@"
}

expect_past_flood() {
	expect_shown '#floods' "*dns.each*/s*refused $OTHER*"
	expect_drawn '#traffic-chart' refused
	expect_drawn '#traffic-chart' flood
	expect_drawn '#services' refused
	expect_drawn '#services' flood
	expect_shown '#traffic-figures' '*passed 0*refused*'
}

test_it_opens_on_a_past_flood_whatever_has_happened_since() {
	local n
	up <<<"$(dns_rules 1)"
	start_web
	expect_status agent.running=true
	start_flood 53 --from "$OTHER"
	await shows "*\"address\":\"$OTHER\",\"packets\":*\"peak_per_second\"*" "${CURL[@]}" "$SITE/state.json"
	stop flood
	succeeds weir set dns.each burst 2
	stop agent
	start_web
	await history_has 'peaks.dns.refused=[1-9]*'
	# Twenty-one events each.
	for n in {1..6}; do
		succeeds weir ban "100.70.$n".{1..40}
	done
	open_page "$SITE/"
	expect_shown '#events' '*is banned*'
	expect_past_flood

	kill_job agent
	expect_shown '#connection' 'agent lost'
	start_web
	expect_shown '#connection' live
	expect_past_flood

	succeeds weir down
	expect_shown '#connection' 'not up'
	up <<<"$(dns_rules 3)"
	expect_shown '#rules' '*burst: 3*'
	expect_past_flood
	reload_page
	expect_past_flood
	start_flood 53 --from "$CLIENT"
	expect_shown '#services' '*Refused by each [1-9]*/s*'
	expect_clean_page
}

# select_text SELECTOR
select_text() {
	await page_gives "getSelection().selectAllChildren(document.querySelector('$1'))" undefined
}

# expect_to_change SELECTOR
expect_to_change() {
	await page_gives "window.former = document.querySelector('$1').innerText" '*'
	await page_gives "document.querySelector('$1').innerText === former" false
}

test_a_selection_stays_and_freezes_nothing() {
	up <<<"$(dns_rules 1)"
	succeeds weir ban 100.70.0.1 100.70.0.2
	start_web
	start_flood 53 --from "$OTHER" --rate 300
	open_page "$SITE/"
	expect_shown '#refused-sources' "*$OTHER*"
	select_text '#refused-sources .address'
	expect_to_change '#refused-sources'
	start heavier "${ON_CLIENT[@]}" traffic send --retry --to "$SERVER" --port 53 --from "$CROWD" \
		--rate 2000 --count 600000
	expect_shown '#refused-sources' "*$CROWD*$OTHER*"
	await page_gives 'getSelection()' "$OTHER"

	select_text '#bans .address'
	succeeds weir unban 100.70.0.1
	expect_shown '#ban-count' 1
	expect_shown '#bans .gone' '100.70.0.1*'
	await page_gives 'getSelection()' 100.70.0.1
	await page_gives 'getSelection().empty()' undefined
	expect_shown '#bans' '!(*100.70.0.1*)'
	expect_clean_page
}

test_a_dry_run_claims_no_protection() {
	up <<<$'dry-run: true\nservices: {dns: {match: udp/53, limits: {all: {rate: 100 packets/s}}}, ntp: {match: udp/123}}'
	succeeds weir ban "$OTHER"
	succeeds weir switch ntp off
	start_web
	start_flood 53 --from "$CROWD" --sources 50000
	open_page "$SITE/"
	expect_shown '#notices' '*dns.all is flooded.It is a dry run, and lets the flood through.*'
	expect_shown '#services' 'dns*flooded (dry run)*ntp*switched off (dry run)*'
	expect_shown '#floods' '*dns.all (dry run)*would be refused*'
	expect_shown '#bans' "*$OTHER by hand (dry run)*"
	signal_agent KILL
	expect_shown '#notices' 'Agent lost.*The dry run goes on, and refuses nothing.*'
}

# expect_whole_address SELECTOR ADDRESS: it is there, and wherever it is, on one line of the screen.
expect_whole_address() {
	await page_gives "((walker, lines) => {
		for (let node; node = walker.nextNode();) {
			const start = node.data.indexOf('$2'), range = new Range();
			if (start < 0) continue;
			range.setStart(node, start);
			range.setEnd(node, start + '$2'.length);
			lines.add(range.getBoundingClientRect().right < innerWidth && range.getClientRects().length);
		}
		return [...lines];
	})(document.createTreeWalker(document.querySelector('$1'), NodeFilter.SHOW_TEXT), new Set())" 1
}

test_a_phone_shows_addresses_whole_and_times_with_their_zone() {
	local banned=2001:db8:9abc:def0:1234:5678:9abc:def0 panel
	use_family 6
	up <<<"$(dns_rules 1)"
	succeeds weir ban "$banned" 100.127.255.255
	start_web
	start_flood 53 --from 2001:db8:9abc:def1::1
	TZ=Etc/GMT-3 open_page "$SITE/"
	view_as 360 700 light
	for panel in bans events; do
		expect_whole_address "#$panel" "$banned"
		expect_whole_address "#$panel" 100.127.255.255
	done
	for panel in floods refused-sources; do
		expect_whole_address "#$panel" 2001:db8:9abc:def1::/64
	done
	expect_no_overflow
	await page_gives "[...document.querySelectorAll('td')].filter((cell) => cell.scrollWidth > cell.clientWidth).length" 0
	expect_shown '#zone' GMT+3
	expect_shown '#floods' '??:??:?? GMT+3 *'
	succeeds weir events --past
	expect_shown '#events' "*$(TZ=Etc/GMT-3 date -d "${out%% *}" +%T) GMT+3 reload*"
	expect_clean_page
}

# search_bans TEXT
search_bans() {
	await page_gives "document.getElementById('ban-search').select()" undefined
	tell_browser Input.insertText "{\"text\": \"$1\"}"
}

# requests_for PATH: leaves in `out` how many the page has made.
requests_for() {
	await page_gives "performance.getEntriesByType('resource').filter(({name}) => name.includes('$1')).length" '*'
	out=${got[result.result.value]}
}

has_polled_more_than() {
	requests_for state.json
	((out > $1))
}

test_bans_are_searched_by_the_server_and_fetched_only_on_a_change() {
	local asked
	up <<<"$(dns_rules 1)"
	succeeds weir ban 100.70.0.{1..150} 100.99.0.0/16 --for 100s
	start_web
	open_page "$SITE/"
	expect_shown '#bans' '*51 more; search for one*'
	search_bans 100.99.3.4
	expect_shown '#bans' 'Address Cause Time left 100.99.0.0/16 by hand +([0-9]) s*( )'
	expect_shown '#ban-count' '1 of 151 match'
	requests_for bans.json
	asked=$out
	requests_for state.json
	await has_polled_more_than $((out + 2))
	expect_to_change '#bans'
	requests_for bans.json
	expect "$out == $asked"
	search_bans '<b>&search=hand'
	expect_shown '#ban-count' '0 of 151 match'
	search_bans 100.70.0.128/25
	expect_shown '#ban-count' '23 of 151 match'
	succeeds weir unban 100.70.0.150
	expect_shown '#ban-count' '22 of 150 match'
	expect_clean_page
}

# The server's answer is played in the page, so that any text can be a reason.
test_the_reason_for_a_ban_is_shown_as_text() {
	up <<<"$(dns_rules 1)"
	start_web
	open_page "$SITE/"
	expect_shown '#connection' live
	await page_gives "((real) => { window.fetch = async (path, options) => {
		const response = await real(path, options);
		if (!path.startsWith('bans.json')) return response;
		const report = await response.json();
		report.bans[0].reason = '<img src=x> sshd';
		return Response.json(report);
	}; })(fetch.bind(window))" undefined
	succeeds weir ban "$OTHER"
	expect_shown '#bans' "*Reason $OTHER by hand until lifted <img src=x> sshd"
	expect_clean_page
}
