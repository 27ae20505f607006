# shellcheck shell=bash disable=SC2154

# Prints the head of the answer to one request. The demo cannot count on curl.
get() {
	# shellcheck disable=SC2016
	on_client bash -c 'exec 3<>"/dev/tcp/$1/80"
		printf "GET %s HTTP/1.1\r\nHost: shop\r\n%s\r\n\r\n" "$2" "$3" >&3
		sed "s/\r//; /^$/Q" <&3' - "$SERVER" "$@"
}

# Leaves the count of searches that reached the server in `searched`.
scrape() {
	respond 80
	request 80 search 1000 --keep-alive --rate 500 \
		--say $'GET /search HTTP/1.1\r\nHost: shop\r\nX-User: scraper\r\n\r\n'
	sleep 0.1
	read_words "$(</run/port-80)"
	searched=${got[requests]}
	figure "searches that the server ran" "$searched"
	echo
}

act "A scraper on one connection, with weir off and then on"
succeeds weir down
arrange in-4
say "One user searches 500 times a second for two seconds, on a connection that it keeps open." \
	"No limit on connections would notice. The server is the same program both times."
echo
scrape
unprotected=$searched
stop port-80
write_rules <<-END
	services:
	  shop:
	    match: tcp/80
	    protocol: http
	    routes:
	      search:
	        path: /search
	        limits:
	          each-user: {per: header X-User, rate: 2 requests/min, burst: 20}
END
show cat "$RULES"
show weir up
scrape
say "The kernel answers the scraper. Another user at the same address is served."
echo
show get /search 'X-User: scraper'
show get /search 'X-User: alice'
show weir status
prints 'HTTP/1.1 429 *' get /search 'X-User: scraper'
prints 'HTTP/1.1 200 *' get /search 'X-User: alice'
expect "$unprotected > 900 && $searched == 20"
stop port-80
