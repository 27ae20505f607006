# Has Traefik ask weir about each request. Put it among the file provider's files, add `weir-shop@file`
# to a router's middlewares, and start the agent with `--admit 127.0.0.1:9748`.
#
# Traefik cannot fail open: without the agent, it answers 500.
http:
  middlewares:
    weir-shop:
      forwardAuth:
        address: http://127.0.0.1:9748/shop
        trustForwardHeader: false
        authResponseHeaders: [Weir-Route]
