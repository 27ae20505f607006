# shellcheck shell=bash disable=SC2154
# Answers and queues on a VLAN device, and on the interface under it.

variants test_reject_divert_and_queue in-4-{vlan,trunk} out-6-{vlan,trunk}
test_reject_divert_and_queue() {
	arrange "$1"
	listen 80 --echo
	serve 8080 --echo
	guard '[tcp/80, udp/80]' 'rate: 0 pps' 'refuse: reject'
	call ask 80 --tcp
	expect_got rejected=1
	call ask 80
	expect_got rejected=1
	guard tcp/80 'rate: 0 connections/s' 'refuse: {divert: 8080}'
	call ask 80 --tcp
	expect_got answered=1
	expect_served 8080 connections=1
	guard udp/80 'rate: 5 packets/s, queue: 10s'
	start_agent
	call send 80 --count 6
	expect_served 80 datagrams=6
	expect_status 'events.held>0'
}
