# Draws the chief rows as SVG. weir's bars are the worse of the two families.
function text(x, y, attributes, words) {
	printf "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, attributes, words
}

function box(x, y, width, height, colour) {
	printf "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", x, y, width, height, colour
}

function bar(name, limiter, y,    percent, width) {
	percent = least_served[name, limiter]
	width = BAR_WIDTH * (percent < 100 ? percent : 100) / 100
	box(BAR_LEFT, y, width, 12, colours[limiter])
	text(BAR_LEFT + width + 6, y + 10, " font-size=\"11\"", int(percent * 10) / 10 "%")
}

function legend(x, limiter, words) {
	box(x, 40, 12, 12, colours[limiter])
	text(x + 18, 51, "", words)
}

END {
	WIDTH = 720; BAR_LEFT = 250; BAR_WIDTH = 410; TOP = 68; ROW_HEIGHT = 50
	colours["weir"] = "#0969da"
	colours["tuned"] = "#8250df"
	colours["plain"] = "#d1862c"
	count = split("random-regulars random-newcomers port-newcomers syn-returning syn-newcomers " \
		"packets-ack pulses-regulars persistent-regulars botnet-newcomers sleepers-regulars", drawn)
	height = TOP + count * ROW_HEIGHT + 6
	printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" %s>\n", WIDTH, height,
		"font-family=\"sans-serif\" font-size=\"13\" fill=\"#1f2328\""
	box(0, 0, WIDTH, height, "#ffffff")
	text(12, 26, " font-size=\"16\" font-weight=\"bold\"", "Real clients served under a flood")
	legend(BAR_LEFT, "weir", "weir")
	legend(BAR_LEFT + 70, "tuned", "tuned nftables")
	legend(BAR_LEFT + 200, "plain", "the same limits in plain nftables")
	for (i = 1; i <= count; i++) {
		y = TOP + (i - 1) * ROW_HEIGHT
		text(12, y + 11, "", flood_of[drawn[i]])
		text(12, y + 25, " font-size=\"11\" fill=\"#59636e\"", clients_of[drawn[i]])
		bar(drawn[i], "weir", y)
		bar(drawn[i], "tuned", y + 14)
		bar(drawn[i], "plain", y + 28)
	}
	print "</svg>"
}
