# Alerts for weir. Name this file under rule_files, and scrape the agents in a job named weir.
groups:
  - name: weir
    rules:
      - alert: WeirAgentDown
        expr: up{job="weir"} == 0 or weir_agent_running == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The agent on {{ $labels.instance }} is down or stuck.
          description: Limits still hold, but breakers and shedding do not. See the agent's log.

      - alert: WeirNotUp
        expr: weir_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No rules are loaded on {{ $labels.instance }}.
          description: Nothing is limited. Run `weir up`.

      - alert: WeirInterfaceUnprotected
        expr: weir_interface_attached == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.interface }} on {{ $labels.instance }} is not protected."
          description: The interface is missing, or weir cannot attach to it. See `weir status`.

      - alert: WeirListIncomplete
        expr: weir_list_incomplete == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.file }} on {{ $labels.instance }} is bad, and has no good copy."
          description: "`weir lists` says what is not in force. Mend the file, and run `weir lists reload`."

      - alert: WeirListDeclined
        expr: weir_list_declined == 1 unless weir_list_incomplete == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} on {{ $labels.instance }} is declined."
          description: "Its last good entries are in force. `weir lists` says why."

      - alert: WeirBreakerOpen
        # A breaker that keeps failing its probes goes between open and half-open.
        expr: max without (state) (weir_service_breaker_state{state!="closed"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The breaker of {{ $labels.service }} on {{ $labels.instance }} is open.
          description: The service is failing or slow. See `weir events`.

      - alert: WeirBreakerFlapping
        expr: changes(weir_service_breaker_state{state="closed"}[30m]) >= 6
        labels: {severity: warning}
        annotations:
          summary: The breaker of {{ $labels.service }} on {{ $labels.instance }} keeps reopening.
          description: The service fails when its traffic returns. Give the breaker `recover`.

      - alert: WeirShedding
        expr: avg_over_time(weir_shedding[5m]) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is overloaded, and is shedding new work."
          description: "`weir status` shows which signal is over its threshold."

      - alert: WeirFlood
        expr: max_over_time(weir_limit_flooded[1m]) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.limit }} on {{ $labels.instance }} is flooded."
          description: Light and known clients go first, and new ones may be refused. See `weir top`.

      - alert: WeirRefusingMuch
        expr: >
          rate(weir_service_refused_packets_total[5m]) > 1
          and
          rate(weir_service_refused_packets_total[5m])
            > 0.25 * rate(weir_service_passed_packets_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} refuses over a fifth of its packets."
          description: It is being abused, or a limit is too low. `weir top` shows who is refused.

      - alert: WeirRefusingRequests
        expr: >
          rate(weir_service_refused_requests_total[5m]) > 1
          and
          rate(weir_service_refused_requests_total[5m])
            > 0.25 * rate(weir_service_passed_requests_total[5m])
          or
          rate(weir_route_refused_requests_total[5m]) > 1
          and
          rate(weir_route_refused_requests_total[5m])
            > 0.25 * rate(weir_route_passed_requests_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} refuses over a fifth of its requests."
          description: It is being abused, or a limit is too low. `weir top` shows the hottest keys.

      - alert: WeirFleetLost
        expr: weir_fleet_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is out of touch with its fleet."
          description: "It keeps its last rules and a fallback share. `weir status` says why."

      - alert: WeirSwitchForgotten
        expr: weir_service_switch{position!="auto"} == 1
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} has been switched {{ $labels.position }} for hours."
          description: "`weir switch {{ $labels.service }} auto` ends that."

      - alert: WeirTableFull
        expr: >
          rate(weir_table_evictions_total[5m]) > 1
          or
          rate(weir_events_total{event="untracked"}[5m]) > 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A table on {{ $labels.instance }} is full.
          description: Slow limits and counts of connections may let too much through. Raise `capacity`.
