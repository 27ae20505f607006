# Reads the trials' results, each line after its limiter and family, for table.awk and chart.awk.
function row(name, percent, flood_words, client_words) {
	names[++row_count] = name
	target[name] = percent
	flood_of[name] = flood_words
	clients_of[name] = client_words
}

BEGIN {
	row("random-regulars", 99.9, "UDP from random sources", "regulars")
	row("random-newcomers", 95, "UDP from random sources", "first-timers, one retry")
	row("replayed-regulars", 99.9, "The same at 10 million/s, replayed", "regulars")
	row("port-newcomers", 99, "UDP from one source port", "first-timers, first try")
	row("network-newcomers", 99, "UDP from one network", "first-timers, first try")
	row("length-newcomers", 99, "UDP of one length", "first-timers, first try")
	row("syn-returning", 99.9, "SYNs from random sources", "returning, within 1 s")
	row("syn-newcomers", 99, "SYNs from random sources", "first-timers, within 1 s")
	row("packets-ack", 90, "ACKs against a packet budget", "a transfer's throughput")
	row("packets-rst", 90, "RSTs against a packet budget", "a transfer's throughput")
	row("packets-fragment", 90, "Fragments against a packet budget", "a transfer's throughput")
	row("bytes-ack", 90, "ACKs against a byte budget", "a transfer's throughput")
	row("bytes-rst", 90, "RSTs against a byte budget", "a transfer's throughput")
	row("bytes-fragment", 90, "Fragments against a byte budget", "a transfer's throughput")
	row("pulses-regulars", 99, "UDP in pulses of 200 ms", "regulars")
	row("persistent-regulars", 99, "5,000 sources for a minute", "regulars")
	row("surge-clients", 99, "An honest surge", "share of the budget")
	row("botnet-regulars", 99, "Real hosts, each within its limit", "regulars, within 1 s")
	row("botnet-newcomers", 95, "Real hosts, each within its limit", "first-timers, within 1 s")
	row("prefix-regulars", 99, "One host with an IPv6 /48", "regulars, within 1 s")
	row("prefix-newcomers", 95, "One host with an IPv6 /48", "first-timers, within 1 s")
	row("sleepers-regulars", 99, "Forged sources that behave first", "regulars")
	row("sleepers-newcomers", 95, "Forged sources that behave first", "first-timers, first try")
	row("neighbours-regulars", 99, "Neighbours, at a network's limit", "regulars")
	row("doubled-regulars", 99, "UDP with each packet sent twice", "regulars")
	# Four fifths of what a plain bucket's odds give in three tries.
	row("doubled-newcomers", sprintf("%.1f", 80 * (1 - (1 - 5000 / 105000) ^ 3)) + 0,
		"UDP with each packet sent twice", "first-timers, two retries")
	row("vectors-regulars", 99, "Five reflections at once", "regulars")
	row("vectors-newcomers", 95, "Five reflections at once", "first-timers, first try")
	row("window-regulars", 99, "1,500 sources against a window", "regulars")
	row("window-newcomers", 95, "1,500 sources against a window", "first-timers, first try")
	row("impostor-slow", 100, "50 SYNs/s in a client's name", "that client, within 3.5 s")
	row("impostor-fast", 100, "A flood of SYNs in a client's name", "that client, within 3.5 s")
}

$3 == "served" {
	percent = served[$4, $1, $2] = 100 * $5 / $6
	if (!(($4, $1) in least_served) || percent < least_served[$4, $1])
		least_served[$4, $1] = percent
}
