# Alerts on the health of the taps. Findings are the SIEM's to page on. docs/operations.md has the remedy for each.
groups:
  - name: mcptap
    rules:
      - alert: MCPTapDown
        expr: up == 0 and on (job, instance) last_over_time(mcptap_build_info[1d])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The tap does not answer.
      - alert: MCPTapNotWatching
        expr: mcptap_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The tap judges no traffic. Its log says why.
      - alert: MCPTapLosingEvents
        expr: increase(mcptap_events_lost_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Events were discarded before they reached a sink.
      - alert: MCPTapPageUndelivered
        expr: increase(mcptap_changes_total{route="page"}[1h]) > 0 and on (job, instance) mcptap_sink_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The tap found a change that pages, and a sink is failing.
      - alert: MCPTapSinkFailing
        expr: mcptap_sink_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.sink }} sink is failing, and its events wait in the spool.
      - alert: MCPTapSpoolFailing
        expr: mcptap_spool_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The spool cannot be written, so events wait in memory only.
      - alert: MCPTapBacklogStranded
        expr: mcptap_spool_stranded_events > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Events wait in the spool for a sink that the tap no longer has.
      - alert: MCPTapStoreFailing
        expr: increase(mcptap_discards_total{stage="pipeline", reason=~"store_.+"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The baseline store is failing, so a restart would forget what was seen.
      - alert: MCPTapDroppingPackets
        expr: increase(mcptap_packets_dropped_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The capture buffer overflows, so listings may be missed.
      - alert: MCPTapSeesOnlyTLS
        expr: increase(mcptap_connections_encrypted_total[1h]) > 0 and increase(mcptap_mcp_messages_total[1h]) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The tap sees TLS that it cannot decrypt, and no MCP.
      - alert: MCPTapReloadFailed
        expr: mcptap_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The configuration file is bad, and the tap would not start with it.
      - alert: MCPTapJudgeBehind
        expr: sum by (job) (mcptap_judge_lag_records) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The judges are behind the taps, so findings are late.
