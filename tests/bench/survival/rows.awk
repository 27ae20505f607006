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
}

$3 == "served" {
	served[$4, $1, $2] = 100 * $5 / $6
}
