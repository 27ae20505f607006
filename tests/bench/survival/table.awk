# Prints each row beside its target, and fails if one is missed.
function cell(name, limiter, family) {
	return (name, limiter, family) in served ? sprintf("%.2f", served[name, limiter, family]) : "-"
}

function least(name, limiter) {
	return (name, limiter) in least_served ? sprintf("%.2f", least_served[name, limiter]) : "-"
}

# Only weir's has a target, since a slower flood favours its limiter.
function print_slowest(limiter, words, target_words) {
	printf "The slowest flood against %s was %d packets/s (%s)%s\n", words, slowest[limiter],
		slowest_trial[limiter], target_words
}

function verdict(is_met) {
	missed += !is_met
	return is_met ? "met" : "MISSED"
}

$3 == "flood" && $1 == "weir" && $6 / $7 > fullest {
	fullest = $6 / $7
	fullest_trial = $4 ", IPv" $2
}

$3 == "flood" && $5 != "-" && (!($1 in slowest) || $5 < slowest[$1]) {
	slowest[$1] = $5
	slowest_trial[$1] = $4 ", IPv" $2
}

END {
	format = "%-35s %-25s %9s %7s %15s %7s  %s\n"
	printf format, "FLOOD", "WHO", "weir IPv4", "IPv6", "nftables plain", "tuned", "TARGET"
	for (i = 1; i <= row_count; i++) {
		name = names[i]
		if ((name, "weir") in least_served || (name, "plain") in least_served ||
		    (name, "tuned") in least_served)
			printf format, flood_of[name], clients_of[name], cell(name, "weir", 4),
				cell(name, "weir", 6), least(name, "plain"), least(name, "tuned"),
				(name, "weir") in least_served ? target[name] " " \
					verdict(least_served[name, "weir"] >= target[name]) : ""
	}
	if (fullest_trial)
		printf "Under weir, the service received at most %.2f%% of what its limits allow (%s): 100 %s\n",
			100 * fullest, fullest_trial, verdict(fullest <= 1)
	if ("weir" in slowest)
		print_slowest("weir", "weir", ": 100000 " verdict(slowest["weir"] >= 100000))
	if ("plain" in slowest)
		print_slowest("plain", "plain nftables", "")
	if ("tuned" in slowest)
		print_slowest("tuned", "tuned nftables", "")
	exit missed > 0
}
