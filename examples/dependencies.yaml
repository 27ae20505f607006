# An application that calls other services. Copy this to /etc/weir/weir.yaml; weir.yaml(5)
# describes each key. Breakers and shedding need the agent.

interfaces: [eth0]

# Refuses nothing, and counts what it would. Delete it once `weir status` shows no healthy call there.
dry-run: true

# The load balancers, which are spared any limit per source. Keep the dependencies out of `allow`,
# or their breakers will refuse nothing.
proxies: [10.1.0.0/24]

services:
  api:
    match: tcp/8080
    priority: high
    # The balancer gets a 429 or 503 with Retry-After, and can try another host. Plain HTTP only.
    refuse: busy
    limits:
      # About three quarters of what the application accepts in a load test.
      total: {rate: 1000 connections/s}

  reports:
    match: tcp/8081
    # Shed first. Its answers are always slow, so they are kept out of `latency` below.
    priority: low
    observe: false
    refuse: busy

  database:
    direction: out
    match: tcp/5432
    to: [10.2.0.0/24]
    limits:
      # This host's share of the database's connections. One more fails at once.
      pool: {concurrent: 80}
    # A breaker for each replica. A long query is no error, since `timeout` is not set.
    breaker: {error-ratio: 50%, open: 5s, per: destination}

  payments:
    direction: out
    match: tcp/8443
    to: [10.3.0.0/24]
    # When half the calls fail or crawl, connect() fails at once and no worker is left waiting.
    breaker: {error-ratio: 50%, slow: 2s, slow-ratio: 50%, timeout: 10s, open: 15s, recover: 30s}

# Sheds new work, lowest priority first, while the mean latency is above this. Keep it to a fraction
# of the callers' deadline.
system: {latency: 500ms}
