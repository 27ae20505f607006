# shellcheck shell=bash disable=SC2154
# No wrapping of a packet that the kernel would deliver escapes the rules. WEIR_SEED=N varies the
# wrappings, and MANGLED_COUNT sets how many there are.

readonly WRAPPINGS=${MANGLED_COUNT:-10000}
readonly NONE='none: {rate: 0 pps}' SERVICE='match: [udp/53, tcp/53]'
declare -rA REFUSING=(
	[service]="services: {dns: {$SERVICE, limits: {$NONE}}}"
	[queue]="services: {dns: {$SERVICE, limits: {$NONE, paced: {rate: 9 pps, queue: 1s}}}}"
	[broad]="services: {rest: {match: any, limits: {$NONE}}}"
	[deny]="deny: [198.18.5.1, '2001:db8:0:5::1']"
)

make_tap() {
	ip tuntap add tap0 mode tap
	ip -batch - <<-END
		link set tap0 address $SERVER_MAC up
		address add 198.18.5.2/24 dev tap0
		address add 2001:db8:0:5::2/64 dev tap0 nodad
		neighbour add 198.18.5.1 lladdr $CLIENT_MAC dev tap0
		neighbour add 2001:db8:0:5::1 lladdr $CLIENT_MAC dev tap0
	END
	# Fragments that wait in vain must not crowd out those that would get through.
	echo $((256 << 20)) | tee /proc/sys/net/ipv4/ipfrag_high_thresh \
		>/proc/sys/net/ipv6/ip6frag_high_thresh
	echo 0 >/proc/sys/net/ipv4/ipfrag_max_dist
}

send_mangled() {
	succeeds mangle tap0 "$WRAPPINGS"
	read_words "$out"
	echo "$out"
}

variants test_no_wrapping_escapes {service,queue}-native service-{generic,tc} broad-native deny-generic
test_no_wrapping_escapes() {
	make_tap
	up --mode "${1#*-}" <<-END
		interfaces: [tap0]
		stray: 100M pps
		essential: 100M pps
		${REFUSING[${1%-*}]}
	END
	send_mangled
	expect_got arrived=0
	succeeds weir down
	send_mangled
	expect_got "arrived>$((WRAPPINGS / 4))" \
		{tags,options,extensions,atomic,fragments,disorder,overlap,decoy,padding,length,damage}'>9'
}
