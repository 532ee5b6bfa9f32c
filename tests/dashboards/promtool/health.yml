rule_files:
  - ../../../deploy/generated/rules/recording.yml
  - ../../../deploy/generated/rules/alerts.yml
evaluation_interval: 1m
group_eval_order: [ctest-exporter-counts, ctest-exporter-summaries, ctest-exporter-alerts]

tests:
  - name: a hardware Xid fires although its series then vanishes; a test's own Xid does not
    interval: 1m
    input_series:
      - {series: 'ctest_gpu_xid_last_timestamp_seconds{instance="a", gpu="0", class="application", xid="31"}', values: 0+60x30}
      - {series: 'ctest_gpu_xid_last_timestamp_seconds{instance="a", gpu="1", class="hardware", xid="79"}', values: _ _ 100 stale _x10 100x16}
    alert_rule_test:
      - {eval_time: 1m, alertname: GpuHardwareXid}
      - eval_time: 10m
        alertname: GpuHardwareXid
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, gpu: "1", class: hardware, xid: "79"}
            exp_annotations:
              summary: GPU 1 on a reported a hardware fault
              description: The driver raised Xid 79. Results of tests on this card are in doubt.
              runbook_url: docs/alerts.md#gpuhardwarexid
      - {eval_time: 20m, alertname: GpuHardwareXid}

  - name: a lost card, but not one that an administrator released
    interval: 1m
    input_series:
      - {series: 'ctest_gpu_up{instance="a", gpu="0"}', values: 1 0 0}
      - {series: 'ctest_exporter_gpus_released{instance="a"}', values: 0 0 0}
      - {series: 'ctest_gpu_up{instance="b", gpu="0"}', values: 0 0 0}
      - {series: 'ctest_exporter_gpus_released{instance="b"}', values: 1 1 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: GpuDown}
      - eval_time: 2m
        alertname: GpuDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, gpu: "0"}
            exp_annotations:
              summary: GPU 0 on a does not answer
              description: The card is lost or its driver hangs. Tests that use it will fail.
              runbook_url: docs/alerts.md#gpudown

  - name: an agent in any job stays down for as long as it is a target; other exporters do not count
    interval: 1m
    input_series:
      - {series: 'up{job="any", instance="a"}', values: 1 0x90}
      - {series: 'ctest_exporter_info{job="any", instance="a", mode="events"}', values: 1 stale}
      - {series: 'up{job="any", instance="retired"}', values: 1 0 stale}
      - {series: 'ctest_exporter_info{job="any", instance="retired", mode="events"}', values: 1 stale}
      - {series: 'up{job="ctest-exporter", instance="never"}', values: 0x90}
      - {series: 'up{job="node", instance="a"}', values: 0x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: CtestAgentDown}
      - eval_time: 90m
        alertname: CtestAgentDown
        exp_alerts:
          - exp_labels: {severity: warning, job: any, instance: a}
            exp_annotations:
              summary: The agent on a cannot be scraped
              description: No other alert can fire for this host until it is back.
              runbook_url: docs/alerts.md#ctestagentdown
          - exp_labels: {severity: warning, job: ctest-exporter, instance: never}
            exp_annotations:
              summary: The agent on never cannot be scraped
              description: No other alert can fire for this host until it is back.
              runbook_url: docs/alerts.md#ctestagentdown

  - name: a sampling loop that stopped, but not a clock that is wrong
    interval: 1m
    input_series:
      - {series: 'ctest_exporter_last_sample_timestamp_seconds{instance="a"}', values: 0+60x5 300x10}
      - {series: 'ctest_exporter_last_sample_timestamp_seconds{instance="late"}', values: -9000+60x16}
    alert_rule_test:
      - {eval_time: 8m, alertname: CtestAgentStalled}
      - eval_time: 13m
        alertname: CtestAgentStalled
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The agent on a has stopped sampling
              description: It answers scrapes, but its figures no longer change.
              runbook_url: docs/alerts.md#ctestagentstalled

  - name: each reason for degraded attribution
    interval: 1m
    input_series:
      - {series: 'ctest_exporter_source_up{instance="a", source="test_files"}', values: 0x20}
      - {series: 'ctest_exporter_source_up{instance="a", source="gpu"}', values: 1x20}
      - {series: 'ctest_exporter_source_up{instance="a", source="gpu_pids"}', values: 0x20}
      - {series: 'ctest_exporter_event_overflows_total{instance="a"}', values: 0+1x20}
      - {series: 'ctest_exporter_named_runs_total{instance="a", how="live"}', values: 0+10x20}
      - {series: 'ctest_exporter_named_runs_total{instance="a", how="corrected"}', values: 0+2x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: CtestAttributionDegraded}
      - eval_time: 20m
        alertname: CtestAttributionDegraded
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: test_files, source: test_files}
            exp_annotations:
              summary: The agent on a cannot tell what every test uses
              description: "Reason: test_files. Run `ctest-exporter doctor` on the host for the remedy."
              runbook_url: docs/alerts.md#ctestattributiondegraded
          - exp_labels: {severity: warning, instance: a, reason: gpu_pids, source: gpu_pids}
            exp_annotations:
              summary: The agent on a cannot tell what every test uses
              description: "Reason: gpu_pids. Run `ctest-exporter doctor` on the host for the remedy."
              runbook_url: docs/alerts.md#ctestattributiondegraded
          - exp_labels: {severity: warning, instance: a, reason: event_overflow}
            exp_annotations:
              summary: The agent on a cannot tell what every test uses
              description: "Reason: event_overflow. Run `ctest-exporter doctor` on the host for the remedy."
              runbook_url: docs/alerts.md#ctestattributiondegraded
          - exp_labels: {severity: warning, instance: a, reason: corrected_names}
            exp_annotations:
              summary: The agent on a cannot tell what every test uses
              description: "Reason: corrected_names. Run `ctest-exporter doctor` on the host for the remedy."
              runbook_url: docs/alerts.md#ctestattributiondegraded

  - name: a polling host with no card, short tests and a rare correction is healthy
    interval: 1m
    input_series:
      - {series: 'ctest_exporter_source_up{instance="a", source="process_events"}', values: 0x20}
      - {series: 'ctest_exporter_source_up{instance="a", source="gpu"}', values: 0x20}
      - {series: 'ctest_exporter_source_up{instance="a", source="gpu_pids"}', values: 0x20}
      - {series: 'ctest_exporter_event_overflows_total{instance="a"}', values: 7x20}
      - {series: 'ctest_exporter_named_runs_total{instance="a", how="late"}', values: 0+100x20}
      - {series: 'ctest_exporter_named_runs_total{instance="a", how="corrected"}', values: 0+1x20}
    promql_expr_test:
      - {eval_time: 20m, expr: ALERTS, exp_samples: []}
