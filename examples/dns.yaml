# A name server. Copy this to /etc/weir/weir.yaml; weir.yaml(5) describes each key.

interfaces: [eth0]

# Refuses nothing, and counts what it would. Delete it once `weir status` shows no real client there.
dry-run: true

# Your secondaries and monitoring are never refused.
# allow: [192.0.2.10, "2001:db8:1::/48"]

services:
  dns:
    match: udp/53
    limits:
      # One resolver speaks for thousands of people, so be generous. There is no ban, because
      # anyone can forge a resolver's address over UDP.
      each-client: {per: source, rate: 2500 packets/s, burst: 5000}
      # Room for a public resolver's farm, and a cap on the queries that can be reflected at one
      # victim's /24 or /48. The server's own response rate limiting can cut those further.
      each-network: {per: network, rate: 10k packets/s}
      # About three quarters of what the server answers in a load test. Under a forged flood,
      # regular clients are served from this first.
      total: {rate: 50k packets/s}

  dns-over-tcp:
    match: [tcp/53, tcp/853]
    limits:
      # A resolver opens one for each truncated answer, and an office one for each device.
      each-client: {per: source, rate: 500 connections/s, burst: 1000}
      # Idle connections would otherwise use up the server's slots. Give it well over this many.
      open-per-client: {per: source, concurrent: 500}
      total: {rate: 2000 connections/s}
