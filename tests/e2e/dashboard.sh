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
	expect_shown '#notices' 'Agent lost.*These figures are from ??:??:??*'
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
