# shellcheck shell=bash disable=SC2034,SC2154
# The agent's web server, and a headless Chromium that the tests drive through its debugging pipe.

SITE=http://127.0.0.1:9747

# start_web [OPTION...]: an agent that serves $SITE.
start_web() {
	(($#)) || set -- --listen 9747
	start agent weir agent "$@"
	await "${CURL[@]}" --fail --output /dev/null "$SITE/metrics"
}

web_supervisor() {
	pgrep --parent "${job_ids[agent]}" --exact weir-web-keeper
}

# These print the ids of the process that speaks HTTP, and of the one that reads weir's state for it.
web_server() {
	pgrep --parent "$(web_supervisor)" --exact weir-web
}

web_reader() {
	pgrep --parent "$(web_supervisor)" --exact weir-web-reader
}

# metrics_have LINE...: each is a pattern for a whole line. The page is left in the file `metrics`.
metrics_have() {
	local line
	mismatch=' no answer'
	"${CURL[@]}" --fail --output metrics "$SITE/metrics" || return
	for line; do
		mismatch=" no $line in $(grep -v '^#' metrics | head -n 100)"
		grep -qx -- "$line" metrics || return
	done
}

# tell_browser METHOD PARAMETERS: fills `got` with the answer. Events go to the file `browser-events`.
tell_browser() {
	local message
	printf '{"id": %d, "method": "%s", "params": %s%s}\0' $((++browser_calls)) "$1" "$2" \
		"${browser_session:+, \"sessionId\": \"$browser_session\"}" >&"$to_browser"
	while IFS= read -rd '' -t $((4 * PATIENCE_SECONDS)) -u "$from_browser" message; do
		if [[ $message == "{\"id\":$browser_calls,"* ]]; then
			browser_answer=$message
			read_json "$message"
			return
		fi
		echo "$message" >>browser-events
	done
	fail "Chromium did not answer $1: $(tail browser-log)"
}

# open_page URL
open_page() {
	browser_calls=0 browser_session=
	ln -s /run/etc/{chromium.d,fonts} /etc
	mount -t tmpfs shm /dev/shm
	mkfifo to-browser from-browser
	exec {to_browser}<>to-browser {from_browser}<>from-browser
	HOME=$PWD TMPDIR=$PWD start browser chromium --headless --no-sandbox --disable-gpu \
		--no-proxy-server --disable-background-networking --hide-scrollbars \
		--user-data-dir=profile --remote-debugging-pipe 3<to-browser 4>from-browser 2>browser-log
	tell_browser Target.createTarget '{"url": "about:blank"}'
	tell_browser Target.attachToTarget "{\"targetId\": \"${got[result.targetId]}\", \"flatten\": true}"
	browser_session=${got[result.sessionId]}
	tell_browser Runtime.enable '{}'
	tell_browser Log.enable '{}'
	view_as 1280 900 light
	tell_browser Page.navigate "{\"url\": \"$1\"}"
}

# view_as WIDTH HEIGHT light|dark
view_as() {
	tell_browser Emulation.setDeviceMetricsOverride \
		"{\"width\": $1, \"height\": $2, \"deviceScaleFactor\": 1, \"mobile\": false}"
	tell_browser Emulation.setEmulatedMedia \
		"{\"features\": [{\"name\": \"prefers-color-scheme\", \"value\": \"$3\"}]}"
}

# page_gives EXPRESSION PATTERN. The JavaScript has no double quotes or backslashes.
page_gives() {
	tell_browser Runtime.evaluate \
		"{\"expression\": \"String(${1//[$'\n\t']/ }).replace(/\\\\s+/g, ' ')\"}"
	has "result.result.type=string" "result.result.value=$2"
}

# expect_shown SELECTOR PATTERN: waits for the element's text, with its white space collapsed.
expect_shown() {
	await page_gives "document.querySelector('$1').innerText" "$2"
}

# No script has thrown, nothing has broken the content security policy, and all came from $SITE.
expect_clean_page() {
	await page_gives "performance.getEntriesByType('resource')
		.filter((entry) => !entry.name.startsWith('$SITE/')).length" 0
	if grep -E 'Runtime.exceptionThrown|"source":"(security|javascript)"|status of 404' browser-events; then
		fail "the page has errors"
	fi
}

# many_services COUNT: rules for s1 on udp/10001, and so on.
many_services() {
	local n
	echo services:
	for ((n = 1; n <= $1; n++)); do
		echo "  s$n: {match: udp/$((10000 + n)), limits: {each: {per: source, rate: 1 packet/h}}}"
	done
}
