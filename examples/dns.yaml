# A name server. Copy this to /etc/weir/weir.yaml; weir.yaml(5) describes each key.

interfaces: [eth0]

# Refuses nothing, and counts what it would. Delete it once `weir status` shows no real client there.
dry-run: true

# Your secondaries and monitoring are never refused, nor is UDP that is forged in their names.
# allow: [192.0.2.10, "2001:db8:1::/48"]

services:
  # A query that is refused over UDP gets a truncated answer, and a real client asks again over TCP.
  # A zone transfer or a NOTIFY is one request. The server's own queries are not limited.
  dns:
    match: [udp/53, tcp/53]
    protocol: dns
    limits:
      # One resolver speaks for thousands of people, so be generous. UDP and TCP each get this
      # much, so queries that are forged in a resolver's name leave it its TCP.
      each-client: {per: source, rate: 2500 requests/s, burst: 5000}
      # Room for a public resolver's farm, and a cap on the answers that can be reflected at one
      # victim's /24 or /48.
      each-network: {per: network, rate: 10k requests/s}
      # About three quarters of what the server answers in a load test. Under a flood, names in use
      # and regular clients are served from this first.
      total: {rate: 50k requests/s}
      # A resolver may open one for each truncated answer.
      each-client-connections: {per: source, rate: 500 connections/s, burst: 1000}
      # Idle connections would otherwise use up the server's slots. Give it well over this many.
      open-per-client: {per: source, concurrent: 500}
      total-connections: {rate: 2000 connections/s}
    routes:
      # Reflections ask for these, since their answers are the largest. Real clients seldom do.
      large-answers:
        type: [ANY, RRSIG]
        limits:
          reflected: {per: network, rate: 100 requests/s}

  # weir cannot read queries inside TLS, so only their connections are limited.
  dns-over-tls:
    match: tcp/853
    limits:
      # An office opens one for each device.
      each-client: {per: source, rate: 500 connections/s, burst: 1000}
      open-per-client: {per: source, concurrent: 500}
      total: {rate: 2000 connections/s}
