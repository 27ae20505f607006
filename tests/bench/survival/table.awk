# Prints each row beside its target, and fails if one is missed.
function cell(name, limiter, family) {
	return (name, limiter, family) in served ? sprintf("%.2f", served[name, limiter, family]) : "-"
}

function verdict(is_met) {
	missed += !is_met
	return is_met ? "met" : "MISSED"
}

$3 == "flood" && $1 == "weir" && $6 / $7 > fullest {
	fullest = $6 / $7
	fullest_trial = $4 ", IPv" $2
}

$3 == "flood" && $4 != "surge" && (!slowest_trial || $5 < slowest) {
	slowest = $5
	slowest_trial = $4 ", " $1 ", IPv" $2
}

END {
	format = "%-35s %-25s %9s %7s %13s %7s  %s\n"
	printf format, "FLOOD", "WHO", "weir IPv4", "IPv6", "nftables IPv4", "IPv6", "TARGET"
	for (i = 1; i <= row_count; i++) {
		name = names[i]
		if ((name, "weir", 4) in served)
			printf format, flood_of[name], clients_of[name], cell(name, "weir", 4),
				cell(name, "weir", 6), cell(name, "nftables", 4), cell(name, "nftables", 6),
				target[name] " " verdict(served[name, "weir", 4] >= target[name] &&
					served[name, "weir", 6] >= target[name])
	}
	printf "Under weir, the service received at most %.2f%% of what its limits allow (%s): 100 %s\n",
		100 * fullest, fullest_trial, verdict(fullest <= 1)
	if (slowest_trial)
		printf "The slowest flood was %d packets/s (%s): 100000 %s\n", slowest, slowest_trial,
			verdict(slowest >= 100000)
	exit missed > 0
}
