# A web server. Copy this to /etc/weir/weir.yaml; weir.yaml(5) describes each key.

interfaces: [eth0]

# Refuses nothing, and counts what it would. Delete it once `weir status` shows no real client there.
dry-run: true

# Your own network and monitoring are never refused.
# allow: [192.0.2.10, "2001:db8:1::/48"]

# Behind a load balancer or CDN, list its addresses, or all its visitors count as one client.
# proxies: [198.51.100.0/24]

services:
  ssh:
    match: tcp/22
    # A long command is not a slow answer, so it is kept out of `latency` below.
    observe: false
    limits:
      # Slows password guessing, after a burst that is enough for a deployment script.
      each-client: {per: source, rate: 1 connection/s, burst: 300}

  web:
    # TLS hides the requests. docs/requests.md has two ways to limit them all the same.
    match: tcp/443
    limits:
      # An office of 100 browsers opens 600 at once from one address. There is no ban, because one
      # address can be all of your visitors.
      each-client: {per: source, rate: 500 connections/s, burst: 1500}
      # Uploads and the acknowledgements of downloads both count: a gigabit is up to 85k a second.
      each-client-packets: {per: source, rate: 200k packets/s}
      # Against clients that open connections and leave them idle. The server must have room for
      # well over this many: in nginx, worker_connections times worker_processes.
      open-per-client: {per: source, concurrent: 2000}
      # About three quarters of what the server accepts in a load test.
      total: {rate: 3000 connections/s}

  http:
    match: tcp/80
    protocol: http
    limits:
      # That office asks for 10,000 files if each browser loads a page of 100. A download, an upload
      # or a WebSocket is one request, however long it lasts.
      each-client-requests: {per: source, rate: 2000 requests/s, burst: 10000}
      # About three quarters of what the server answers in a load test.
      total-requests: {rate: 20000 requests/s}
      # The rest are as for `web`.
      each-client: {per: source, rate: 500 connections/s, burst: 1500}
      each-client-packets: {per: source, rate: 200k packets/s}
      open-per-client: {per: source, concurrent: 2000}
      total: {rate: 3000 connections/s}

  http3:
    match: udp/443
    limits:
      # A gigabit upload is about 100k a second.
      each-client: {per: source, rate: 200k packets/s}
      total: {rate: 500k packets/s}

# While answers take this long on average, the agent refuses a share of new work, so that the
# rest are served in time. Keep it well above your usual latency. SSH is never shed.
system: {latency: 1s}
