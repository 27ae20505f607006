# A game server on UDP. Copy this to /etc/weir/weir.yaml; weir.yaml(5) describes each key.

interfaces: [eth0]

# Refuses nothing, and counts what it would. Delete it once `weir status` shows no real player there.
dry-run: true

# Your admins and the matchmaker are never refused.
# allow: [192.0.2.10, "2001:db8:1::/48"]

services:
  # Reflected floods come from the ports of chargen, DNS, NTP and CLDAP. SSDP's and memcached's are
  # left to the game's limits, because a NAT may give a player any port from 1024 up. The first
  # service that matches owns a packet, so this one goes first.
  reflections:
    match: udp/27015-27030
    from-port: [19, 53, 123, 389]
    limits:
      none: {rate: 0 packets/s}

  game:
    match: udp/27015-27030
    limits:
      # Room for sixteen players behind one address at 128 ticks a second. There is no ban, because
      # anyone can forge a player's address over UDP.
      each-home: {per: source, rate: 2500 packets/s}
      each-home-bytes: {per: source, rate: 10 Mbit/s}
      # A budget for each port, so that a flood on one match leaves the others alone.
      each-match: {per: port, rate: 20k packets/s}
      # Under a forged flood, those who were already playing are served from this first.
      total: {rate: 100k packets/s}

  remote-console:
    match: tcp/27015-27030
    limits:
      # Room for a tool that connects for each command. A ban on TCP needs completed handshakes,
      # so nobody can be framed.
      each-client: {per: source, rate: 120 connections/min, ban: {after: 300, for: 10m}}
      open-per-client: {per: source, concurrent: 50}
