# Prints the lines of `trial` as a table, and fails if weir misses a target.
BEGIN {
	format = "%-11s %-8s %8s %8s %9s %14s %10s  %s\n"
	printf format, "FLOOD", "LIMITER", "FLOOD/S", "SERVED", "AT NSD/S", "VICTIM MBIT/S", "AMPLIFIED", "TARGET"
}

{
	reflects = NF > 7
	verdict = "met"
	if ($3 < 0.99 * $4)
		verdict = "MISSED: 99% served"
	else if ($6 > 1.05 * $7)
		verdict = "MISSED: at most " $7 " a second at NSD"
	else if (reflects && $9 > $10)
		verdict = "MISSED: no amplification"
	if ($2 != "weir")
		verdict = ""
	missed += verdict ~ /MISSED/
	printf format, $1, $2, $5, sprintf("%.1f%%", 100 * $3 / $4), $6,
		reflects ? sprintf("%.1f", $8) : "", reflects ? sprintf("%.2f", $9 / $10) : "", verdict
	fflush()
}

END {
	exit missed > 0
}
