# shellcheck shell=bash
# What weir is compared with.

readonly REFLECTOR_PORTS='{ 19, 123, 389, 1900, 11211 }'

# nft_key V4_MASK V6_MASK
nft_key() {
	if ((FAMILY == 4)); then
		echo "ip saddr & $1"
	else
		echo "ip6 saddr & $2"
	fi
}

nft_source() {
	nft_key 255.255.255.255 ffff:ffff:ffff:ffff::
}

# nft_meter NAME KEY RATE [VERDICT]: nothing if the rate is empty.
nft_meter() {
	[[ ! $3 ]] ||
		echo "meter $1 size 262144 { $2 timeout 1s limit rate over $3/second burst $3 packets } ${4:-drop}"
}

nft_network() {
	nft_key 255.255.255.0 ffff:ffff:ffff::
}

# plain_service MATCH ALL EACH [EACH_NETWORK]
plain_service() {
	nft -f - <<-END
		table inet limiter {
			chain service {
				$(nft_meter each "$(nft_source)" "$3")
				$(nft_meter network "$(nft_network)" "${4-}")
				limit rate over $2/second burst $2 packets drop
			}
			chain arrivals { type filter hook prerouting priority -300; $1 jump service; }
		}
	END
}

# tuned_service MATCH ALL EACH [EACH_NETWORK]
# A source is known once it comes back after a second, in calm. For five seconds after a refusal,
# half of the budget is for the known alone, and they are spared their network's limit.
tuned_service() {
	local source type=ipv${FAMILY}_addr half="$(($2 / 2))/second burst $(($2 / 10)) packets"
	local match=$1 refuse='update @flooded { meta l4proto } drop'
	source=$(nft_source)
	if [[ $match == tcp* ]]; then
		prove_handshakes
		match="iif lo $match"
	fi
	nft -f - <<-END
		table inet limiter {
			set known { type $type; size 131072; flags dynamic, timeout; timeout 10m; }
			set seen { type $type; size 131072; flags dynamic, timeout; timeout 10s; }
			set just_seen { type $type; size 131072; flags dynamic, timeout; timeout 1s; }
			set flooded { type inet_proto; size 8; flags dynamic, timeout; timeout 5s; }
			chain contested {
				$source @known limit rate $half accept
				$(nft_meter strangers "$(nft_network)" "${4-}" "$refuse")
				limit rate $half accept
				$refuse
			}
			chain service {
				udp sport $REFLECTOR_PORTS drop
				$(nft_meter each "$source" "$3")
				meta l4proto @flooded goto contested
				$(nft_meter network "$(nft_network)" "${4-}" "$refuse")
				limit rate over $2/second burst $2 packets $refuse
				$source @seen $source != @just_seen update @known { $source } accept
				add @seen { $source } add @just_seen { $source }
			}
			chain arrivals { type filter hook prerouting priority -300; $match jump service; }
		}
	END
}

# synproxy answers every SYN with a cookie, and sends its own over lo once a client has returned one.
# With timestamps, recent kernels reject its last ACK, and a connection in a hundred stalls.
prove_handshakes() {
	sysctl -qw net.netfilter.nf_conntrack_tcp_loose=0 net.ipv4.tcp_syncookies=1
	nft -f - <<-END
		table inet proxy {
			chain untrack {
				type filter hook prerouting priority -300
				iif server0 tcp flags & (syn | ack) == syn notrack
			}
			chain prove {
				type filter hook input priority 0
				iif server0 tcp dport 80 ct state invalid, untracked synproxy mss 1440
				ct state invalid drop
			}
		}
	END
}

# plain_transfer RATE
plain_transfer() {
	nft "table inet limiter { chain arrivals { type filter hook prerouting priority -300;
		tcp dport 80 limit rate over $1 drop; }; }"
}

# tuned_transfer RATE: only the packets of tracked connections are charged.
tuned_transfer() {
	sysctl -qw net.netfilter.nf_conntrack_tcp_loose=0
	nft "table inet limiter { chain arrivals { type filter hook prerouting priority -150;
		ct state invalid drop; tcp dport 80 limit rate over $1 drop; }; }"
}
