# Prints the trials' results, and fails if a client is worse off with weir.
function cell(row, weather, weir) {
	return sprintf("%5.1f %5.0f", served[row, weather, weir], mean_ms[row, weather, weir])
}

# The margins are for the round trips that a challenge adds, and for noise, which is greatest when
# about half is lost. A mean is of the served alone, so it may rise when more are served.
function is_worse(row, weather,    lost_off, lost_on) {
	lost_off = 100 - served[row, weather, "off"]
	lost_on = 100 - served[row, weather, "on"]
	return lost_on > lost_off + 1 + lost_off * (100 - lost_off) / 200 || (lost_on > lost_off - 1 && lost_off < 100 &&
		mean_ms[row, weather, "on"] > 1.25 * mean_ms[row, weather, "off"] + 2 * round_trip_ms)
}

function verdict(row) {
	if (served[row, "calm", "off"] < 99)
		return "FAILS WITHOUT WEIR"
	if (is_worse(row, "calm"))
		return "WORSE"
	return is_worse(row, "flooded") ? "WORSE IN A FLOOD" : "no worse"
}

$1 == "client" {
	row = $2 SUBSEP $3
	if (!(row in is_listed))
		rows[is_listed[row] = ++row_count] = row
	served[row, $4, $5] = $7 ? 100 * $6 / $7 : 0
	mean_ms[row, $4, $5] = $6 ? 1000 * $8 / $6 : 0
}

$1 == "flood" {
	floods = floods sprintf("%s: the flood was %d packets/s, and weir refused %.0f%% of it%s\n",
		$2, $3, 100 * $5 / $4, $5 ? "" : ": MISSED")
	missed += !$5
}

END {
	format = "%-13s %-17s %12s %12s %13s %12s  %s\n"
	printf format, "EXAMPLE", "CLIENT", "CALM, OFF", "ON", "FLOODED, OFF", "ON", "WITH WEIR"
	for (i = 1; i <= row_count; i++) {
		row = rows[i]
		split(row, names, SUBSEP)
		printf format, names[1], names[2], cell(row, "calm", "off"), cell(row, "calm", "on"),
			cell(row, "flooded", "off"), cell(row, "flooded", "on"), verdict(row)
		missed += verdict(row) != "no worse"
	}
	printf "%s", floods
	exit missed > 0 || !row_count
}
