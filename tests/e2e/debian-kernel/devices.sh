# shellcheck shell=bash disable=SC2154
# Devices that not every kernel has. `make test-vm` runs these on Debian's, which does.

# Joins the hosts by wg0, as 198.19.0.2 and 2001:db8:1::2 (the server) and .1 and ::1.
make_wireguard() {
	umask 077
	wg genkey >server.key
	wg genkey >client.key
	ip link add wg0 up type wireguard || skip "this kernel has no WireGuard"
	on_client ip link add wg0 up type wireguard
	wg set wg0 listen-port 51820 private-key server.key peer "$(wg pubkey <client.key)" \
		allowed-ips 198.19.0.1,2001:db8:1::1
	on_client wg set wg0 private-key client.key peer "$(wg pubkey <server.key)" \
		allowed-ips 198.19.0.2,2001:db8:1::2 endpoint "$SERVER:51820"
	ip address add 198.19.0.2/24 dev wg0
	ip address add 2001:db8:1::2/64 dev wg0
	on_client ip address add 198.19.0.1/24 dev wg0
	on_client ip address add 2001:db8:1::1/64 dev wg0
	succeeds on_client ping -c 1 -w "$PATIENCE_SECONDS" 198.19.0.2
}

test_wireguard() {
	local network
	make_wireguard
	serve 53
	serve_on_client 99
	serve_on_client 7 --echo
	up wg0 <<-END
		$(dns_rules 5)
		  leaving: {direction: out, match: udp/99, limits: {each: {per: destination, rate: 4 packets/h}}}
		  rest: {match: any, limits: {none: {rate: 0 pps}}}
	END
	for network in 198.19.0. 2001:db8:1::; do
		send 53 20 --to "${network}2"
		from_server send --to "${network}1" --port 99 --count 10
		from_server ask --to "${network}1" --port 7 --tcp
		expect_got answered=1
	done
	expect_status interfaces.0.mode=generic services.dns.{passed=10,refused=30} \
		services.leaving.{passed=8,refused=12}
	expect_served 53 datagrams=10
	expect_served 99 datagrams=8
	succeeds weir down
	expect_nothing_left wg0
}

variants test_vlan_device server0 vlan7
test_vlan_device() {
	ip link add vlan7 link server0 up type vlan id 7 || skip "this kernel has no VLAN devices"
	on_client ip link add vlan7 link client0 up type vlan id 7
	ip address add 198.19.0.2/24 dev vlan7
	on_client ip address add 198.19.0.1/24 dev vlan7
	serve 53
	serve_on_client 99
	up "$1" <<-END
		$(dns_rules 5)
		  leaving: {direction: out, match: udp/99, limits: {all: {rate: 4 packets/h}}}
	END
	succeeds on_client ping -c 1 -w "$PATIENCE_SECONDS" 198.19.0.2
	send 53 20 --to 198.19.0.2
	from_server send --to 198.19.0.1 --port 99 --count 10
	expect_status services.dns.{passed=5,refused=15} services.leaving.{passed=4,refused=6}
	expect_served 53 datagrams=5
	expect_served 99 datagrams=4
}
