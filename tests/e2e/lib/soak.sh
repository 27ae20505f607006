# shellcheck shell=bash disable=SC2034,SC2154
# Rounds of everything that the agent does.
# shellcheck source=web.sh
. "$ROOT/tests/e2e/lib/web.sh"

# soak_rules ROUND: the services and limits of one round are not those of the next.
soak_rules() {
	cat <<-END
		system: {latency: 10s}
		services:
		  dns:
		    match: udp/53
		    limits:
		      each: {per: source, rate: 20 pps, ban: {after: 20, for: 1s, unproven: true}}
		      all: {rate: 300 pps}
		  paced: {match: udp/55, limits: {all: {rate: 100 pps, queue: 1s}}}
		  full: {match: tcp/80, refuse: busy, limits: {none: {rate: 0 cps}}}
		  app:
		    match: tcp/81
		    limits: {open: {per: source, concurrent: 100}}
		    breaker: {error-count: 3, min-calls: 3, window: 1s, open: 200ms, max-open: 200ms, probes: 1}
		  passing-$1: {match: tcp/82, breaker: {error-count: 1}, limits: {l: {rate: $1 cps}}}
	END
}

# start_soak AGENT_PROGRAM
start_soak() {
	arrange in-4
	respond 81
	serve 55
	up < <(soak_rules 1)
	start agent "$1" agent --listen 9747 2>agent-log
	expect_status agent.running=true
	start events weir events
}

breaker_closes() {
	request 81 200 1
	status_has services.app.breaker=closed
}

breaker_opens() {
	request 81 500 3
	has 'refused>0'
}

# soak_round NUMBER
soak_round() {
	local page
	start flood "${ON_CLIENT[@]}" traffic send --to "$SERVER" --port 53 --from "$CROWD" \
		--sources 100000 --rate 2000 --count 4000
	send 53 100 --from "$OTHER"
	send 55 20
	prints '429*' fetch "$URL"
	await breaker_opens
	await breaker_closes
	report <<<'absent ok'
	for page in metrics state.json rules.yaml bans.json history.json ''; do
		succeeds "${CURL[@]}" --fail "$SITE/$page"
	done
	up < <(soak_rules "$1")
	succeeds weir ban "100.101.$(($1 / 256)).$(($1 % 256))" --for 2s
	finish flood
}
