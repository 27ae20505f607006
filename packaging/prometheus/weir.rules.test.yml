# For `promtool test rules`. Host a has the trouble, and host b comes close to it.
rule_files: [weir.rules.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="weir", instance="a"}', values: 1 0x9}
      - {series: 'up{job="weir", instance="b"}', values: 1 0 1x8}
      - {series: 'up{job="other", instance="b"}', values: 0x10}
      - {series: 'weir_agent_running{instance="stuck"}', values: 1x4 0x5}
      - {series: 'weir_up{instance="a"}', values: 1 0x9}
      - {series: 'weir_up{instance="b"}', values: 1 0 1x8}
      - {series: 'weir_interface_attached{instance="a", interface="eth0"}', values: 1 0x9}
      - {series: 'weir_interface_attached{instance="b", interface="eth0"}', values: 1x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 2m, exp_samples: []}
      - expr: count by (instance) (ALERTS{alertname="WeirAgentDown", alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{instance="a"}', value: 1}
          - {labels: '{instance="stuck"}', value: 1}
    alert_rule_test:
      - alertname: WeirAgentDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: weir, instance: a}
            exp_annotations:
              summary: The agent on a is down or stuck.
              description: Limits still hold, but breakers and shedding do not. See the agent's log.
      - alertname: WeirNotUp
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: No rules are loaded on a.
              description: Nothing is limited. Run `weir up`.
      - alertname: WeirInterfaceUnprotected
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, interface: eth0}
            exp_annotations:
              summary: eth0 on a is not protected.
              description: The interface is missing, or weir cannot attach to it. See `weir status`.

  - interval: 1m
    input_series:
      - {series: 'weir_service_breaker_state{instance="a", service="web", state="open"}', values: 1 0 1 0 1}
      - {series: 'weir_service_breaker_state{instance="a", service="web", state="half-open"}', values: 0 1 0 1 0}
      - {series: 'weir_service_breaker_state{instance="b", service="web", state="open"}', values: 1 1 0x8}
      - {series: 'weir_service_breaker_state{instance="b", service="web", state="closed"}', values: 0 0 1x8}
      - {series: 'weir_service_breaker_state{instance="a", service="api", state="closed"}', values: 1 0 1 0 1 0 1x4}
    alert_rule_test:
      - alertname: WeirBreakerOpen
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, service: web}
            exp_annotations:
              summary: The breaker of web on a is open.
              description: The service is failing or slow. See `weir events`.
      - {alertname: WeirBreakerFlapping, eval_time: 4m, exp_alerts: []}
      - alertname: WeirBreakerFlapping
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, service: api, state: closed}
            exp_annotations:
              summary: The breaker of api on a keeps reopening.
              description: The service fails when its traffic returns. Give the breaker `recover`.

  - interval: 1m
    input_series:
      - {series: 'weir_shedding{instance="a"}', values: 1 1 1 0 1 1 1 0 1 1 1}
      - {series: 'weir_shedding{instance="b"}', values: 0 0 0 1 0 0 0 1 1 0 0}
      - {series: 'weir_limit_flooded{instance="a", limit="dns.total"}', values: 0 1x9}
      - {series: 'weir_limit_flooded{instance="b", limit="dns.total"}', values: 0 0 1 0x7}
    alert_rule_test:
      - alertname: WeirShedding
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a is overloaded, and is shedding new work.
              description: "`weir status` shows which signal is over its threshold."
      - alertname: WeirFlood
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, limit: dns.total}
            exp_annotations:
              summary: dns.total on a is flooded.
              description: Light and known clients go first, and new ones may be refused. See `weir top`.

  - interval: 1m
    input_series:
      - {series: 'weir_service_passed_packets_total{instance="a", service="dns"}', values: 0+7000x20}
      - {series: 'weir_service_refused_packets_total{instance="a", service="dns"}', values: 0+2000x20}
      - {series: 'weir_service_passed_packets_total{instance="b", service="dns"}', values: 0+9000x20}
      - {series: 'weir_service_refused_packets_total{instance="b", service="dns"}', values: 0+2000x20}
      - {series: 'weir_service_passed_packets_total{instance="b", service="quiet"}', values: 0x20}
      - {series: 'weir_service_refused_packets_total{instance="b", service="quiet"}', values: 0+5x20}
      - {series: 'weir_table_evictions_total{instance="a"}', values: 0+600x20}
      - {series: 'weir_table_evictions_total{instance="b"}', values: 0+6x20}
      - {series: 'weir_events_total{instance="a", event="untracked"}', values: 0+600x20}
      - {series: 'weir_events_total{instance="b", event="answered"}', values: 0+600x20}
    alert_rule_test:
      - {alertname: WeirRefusingMuch, eval_time: 9m, exp_alerts: []}
      - alertname: WeirRefusingMuch
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, service: dns}
            exp_annotations:
              summary: dns on a refuses over a fifth of its packets.
              description: It is being abused, or a limit is too low. `weir top` shows who is refused.
      - alertname: WeirTableFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations: &table_full
              summary: A table on a is full.
              description: Slow limits and counts of connections may let too much through. Raise `capacity`.
          - exp_labels: {severity: info, instance: a, event: untracked}
            exp_annotations: *table_full

  - interval: 1m
    input_series:
      - {series: 'weir_service_switch{instance="a", service="web", position="off"}', values: 1x300}
      - {series: 'weir_service_switch{instance="b", service="web", position="auto"}', values: 1x300}
    alert_rule_test:
      - {alertname: WeirSwitchForgotten, eval_time: 3h, exp_alerts: []}
      - alertname: WeirSwitchForgotten
        eval_time: 5h
        exp_alerts:
          - exp_labels: {severity: info, instance: a, service: web, position: "off"}
            exp_annotations:
              summary: web on a has been switched off for hours.
              description: "`weir switch web auto` ends that."

  - name: one route refuses much, though its service does not
    interval: 1m
    input_series:
      - {series: 'weir_service_passed_requests_total{instance="a", service="shop"}', values: 0+90000x20}
      - {series: 'weir_service_refused_requests_total{instance="a", service="shop"}', values: 0+2000x20}
      - {series: 'weir_route_passed_requests_total{instance="a", service="shop.sale"}', values: 0+7000x20}
      - {series: 'weir_route_refused_requests_total{instance="a", service="shop.sale"}', values: 0+2000x20}
    alert_rule_test:
      - {alertname: WeirRefusingRequests, eval_time: 9m, exp_alerts: []}
      - alertname: WeirRefusingRequests
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, service: shop.sale}
            exp_annotations:
              summary: shop.sale on a refuses over a fifth of its requests.
              description: It is being abused, or a limit is too low. `weir top` shows the hottest keys.

  - name: a host is out of touch with its fleet
    interval: 1m
    input_series:
      - {series: 'weir_fleet_connected{instance="a"}', values: 1 0 1 0x5}
    alert_rule_test:
      - {alertname: WeirFleetLost, eval_time: 4m, exp_alerts: []}
      - alertname: WeirFleetLost
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a is out of touch with its fleet.
              description: "It keeps its last rules and a fallback share. `weir status` says why."

  - name: one list falls back on its copy, and another has none
    interval: 1m
    input_series:
      - {series: 'weir_list_declined{instance="a", use="deny", file="/drop"}', values: 0 1x5}
      - {series: 'weir_list_incomplete{instance="a", use="deny", file="/drop"}', values: 0x6}
      - {series: 'weir_list_declined{instance="a", use="allow", file="/office"}', values: 1x6}
      - {series: 'weir_list_incomplete{instance="a", use="allow", file="/office"}', values: 1x6}
    alert_rule_test:
      - {alertname: WeirListDeclined, eval_time: 2m, exp_alerts: []}
      - alertname: WeirListDeclined
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, use: deny, file: /drop}
            exp_annotations:
              summary: /drop on a is declined.
              description: "Its last good entries are in force. `weir lists` says why."
      - alertname: WeirListIncomplete
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, use: allow, file: /office}
            exp_annotations:
              summary: /office on a is bad, and has no good copy.
              description: "`weir lists` says what is not in force. Mend the file, and run `weir lists reload`."
