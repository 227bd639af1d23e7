# promtool test rules rules_test.yaml
rule_files: [rules.yaml]
tests:
  - name: a healthy tap, beside another program that is down
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="a"}', values: 1x120}
      - {series: 'up{job="pods", instance="other"}', values: 0x120}
      - {series: 'mcptap_build_info{job="pods", instance="a"}', values: 1x120}
      - {series: 'mcptap_ready{job="pods", instance="a"}', values: 0 0 1x118}
      - {series: 'mcptap_sink_up{job="pods", instance="a", sink="hec"}', values: 1x120}
      - {series: 'mcptap_spool_up{job="pods", instance="a"}', values: 1x120}
      - {series: 'mcptap_spool_stranded_events{job="pods", instance="a"}', values: 0x120}
      - {series: 'mcptap_config_last_reload_successful{job="pods", instance="a"}', values: 1x120}
      - {series: 'mcptap_changes_total{job="pods", instance="a", route="page"}', values: 0x90 1x30}
      - {series: 'mcptap_events_lost_total{job="pods", instance="a"}', values: 0x120}
      - {series: 'mcptap_packets_dropped_total{job="pods", instance="a"}', values: 0x111 5x8}
      - {series: 'mcptap_connections_encrypted_total{job="pods", instance="a"}', values: 0+1x120}
      - {series: 'mcptap_mcp_messages_total{job="pods", instance="a"}', values: 0+1x120}
      - {series: 'mcptap_discards_total{job="pods", instance="a", stage="pipeline", reason="session_forgotten"}', values: 0+1x120}
      - {series: 'mcptap_judge_lag_records{job="pods", instance="j", partition="0"}', values: 50x115 90000x5}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 3m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 2h, exp_samples: []}

  - name: a tap with every fault
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="gone"}', values: 1 0x120}
      - {series: 'mcptap_build_info{job="pods", instance="gone"}', values: 1 stale}
      - {series: 'mcptap_ready{job="pods", instance="a"}', values: 0x120}
      - {series: 'mcptap_sink_up{job="pods", instance="a", sink="hec"}', values: 0x120}
      - {series: 'mcptap_spool_up{job="pods", instance="a"}', values: 0x120}
      - {series: 'mcptap_spool_stranded_events{job="pods", instance="a"}', values: 7x120}
      - {series: 'mcptap_config_last_reload_successful{job="pods", instance="a"}', values: 0x120}
      - {series: 'mcptap_changes_total{job="pods", instance="a", route="page"}', values: 0x90 1x30}
      - {series: 'mcptap_events_lost_total{job="pods", instance="a"}', values: 0x115 3x5}
      - {series: 'mcptap_packets_dropped_total{job="pods", instance="a"}', values: 0+5x120}
      - {series: 'mcptap_connections_encrypted_total{job="pods", instance="a"}', values: 0+1x120}
      - {series: 'mcptap_mcp_messages_total{job="pods", instance="a"}', values: 0x120}
      - {series: 'mcptap_discards_total{job="pods", instance="a", stage="pipeline", reason="store_write"}', values: 0+1x120}
      - {series: 'mcptap_judge_lag_records{job="pods", instance="j", partition="0"}', values: 0+500x120}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="MCPTapDown", severity="critical"}', value: 1}
          - {labels: '{alertname="MCPTapNotWatching", severity="critical"}', value: 1}
          - {labels: '{alertname="MCPTapLosingEvents", severity="critical"}', value: 1}
          - {labels: '{alertname="MCPTapPageUndelivered", severity="critical"}', value: 1}
          - {labels: '{alertname="MCPTapSinkFailing", severity="warning"}', value: 1}
          - {labels: '{alertname="MCPTapSpoolFailing", severity="warning"}', value: 1}
          - {labels: '{alertname="MCPTapBacklogStranded", severity="warning"}', value: 1}
          - {labels: '{alertname="MCPTapStoreFailing", severity="warning"}', value: 1}
          - {labels: '{alertname="MCPTapDroppingPackets", severity="warning"}', value: 1}
          - {labels: '{alertname="MCPTapSeesOnlyTLS", severity="warning"}', value: 1}
          - {labels: '{alertname="MCPTapReloadFailed", severity="warning"}', value: 1}
          - {labels: '{alertname="MCPTapJudgeBehind", severity="warning"}', value: 1}
