# A shop behind nginx, limited by route, user and product. Copy this and defaults.json to /etc/weir;
# weir.yaml(5) describes each key. The queue, the breaker and shedding need the agent.

# nginx calls the shop on lo. eth0 is where a banned client is shut out.
interfaces: [eth0, lo]

# Refuses nothing, and counts what it would. Delete it once `weir status` shows no real client there.
dry-run: true

# nginx ends TLS and HTTP/2. It must name each client, with
#   proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
proxies: [127.0.0.1, "::1"]

services:
  # A ban leaves a critical service open, so that it cannot lock you out.
  ssh: {match: tcp/22, priority: critical, observe: false}

  shop:
    match: tcp/8000
    protocol: http
    limits:
      # These suit an API whose files nginx serves itself. Raise them, and drop the ban, if many of
      # your customers share an address.
      each-client:
        per: source
        rate: 10 requests/s
        burst: 21
        ban: {after: 200, for: 10m, everywhere: true}
    routes:
      # A flash sale: one try a second for each user, let in evenly.
      seckill:
        method: POST
        path: /seckill/:sku
        limits:
          each-user: {per: header X-User-Id, rate: 1 request/s}
          paced: {rate: 100 requests/s, queue: 500ms}

      # One hot product cannot take the capacity of the rest.
      product:
        path: /product/:id
        limits:
          each-product: {per: param id, rate: 1000 requests/s, except: {hot-a: 100 requests/s}}

      orders:
        path: /order/*
        limits:
          total: {rate: 1000 requests/s, warm-up: 10s}
          in-flight: {concurrent: 50 requests}
        # A call that hangs gets a 504 after two seconds.
        breaker: {error-ratio: 50%, timeout: 2s, cut: true}

      # Shed first. The page then shows a fixed list, and no error.
      recommendations:
        path: /recommend
        priority: low
        refuse: {busy: defaults.json, status: 200}

# Sheds requests, lowest priority first, while the mean latency is above this.
system: {latency: 500ms}
