# shellcheck shell=bash disable=SC2034,SC2154
# Floods from forged sources, and the real clients that call meanwhile.

readonly FLOOD_RULES="services:
  dns: {match: udp/53, limits: {each: {per: source, rate: 100 packets/s}, all: {rate: 5000 packets/s}}}
  web: {match: tcp/80, limits: {each: {per: source, rate: 20 connections/s}, all: {rate: 1000 connections/s}}}"
# What runs a flood, and its real clients, besides "${ON_CLIENT[@]}".
AS_FLOOD=() AS_VISITOR=()

# prepare_floods FAMILY. Regulars come from CROWD and first-time clients from NEWCOMERS, both among
# the flood's own sources.
prepare_floods() {
	use_family "$1"
	NEWCOMERS=100.65.0.1
	(($1 == 4)) || NEWCOMERS=2001:db8:8001::1
	# Without it, a veth loses what native XDP sends back.
	on_client ethtool -K client0 gro on
	# Forged sources stay silent, though the client owns their addresses.
	on_client nft 'table netdev forged { chain answers {
		type filter hook ingress device client0 priority 0;
		meta l4proto { tcp, udp } th dport < 32768 drop; }; }'
}

# lengthen_wire ROUND_TRIP_MS. All of the delay is on the way to the client, so that the flood need
# not cross it.
lengthen_wire() {
	on_client ip -batch - <<-END
		tuntap add wire0 mode tap
		link set wire0 address $CLIENT_MAC txqueuelen 10000 up
	END
	on_client sysctl -qw net.ipv4.conf.{all,wire0}.rp_filter=0
	start wire chrt --fifo 1 "${ON_CLIENT[@]}" traffic delay --tun wire0 \
		--delay-ms "$1" --seconds 600
	on_client nft 'table netdev wire { chain delay {
		type filter hook ingress device client0 priority 10; fwd to wire0; }; }'
}

# enforced FILE: its rules, less their dry run and their interfaces.
enforced() {
	sed '/^dry-run:/d; /^interfaces:/d' "$1"
}

# forge KIND PORT RATE [OPTION...]: until `stop flood`. By default its packets look like a client's.
forge() {
	start flood "${AS_FLOOD[@]}" "${ON_CLIENT[@]}" traffic forge --interface client0 \
		--mac "$SERVER_MAC" --to "$SERVER" --from "$CROWD" --sources 4000000 --count 30000000 \
		--kind "$1" --port "$2" --rate "${@:3}"
}

# visit NAME PORT FIRST_SOURCE SOURCES CALLS RATE [OPTION...]: until `finish NAME`.
visit() {
	start "$1" "${AS_VISITOR[@]}" "${ON_CLIENT[@]}" traffic visit --to "$SERVER" --port "$2" \
		--from "$3" --sources "$4" --count "$5" --timeout-ms 1000 --rate "${@:6}"
}
