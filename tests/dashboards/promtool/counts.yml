rule_files:
  - ../../../deploy/generated/rules/recording.yml
  - ../../../deploy/generated/rules/alerts.yml
evaluation_interval: 1m
group_eval_order: [ctest-exporter-counts, ctest-exporter-summaries, ctest-exporter-alerts]

tests:
  - name: a test's runs are counted exactly
    interval: 1m
    input_series:
      # Born at 1, which increase() reads as 0.
      - {series: 'ctest_test_runs_total{test="once", outcome="failed"}', values: _ 1 1 stale}
      - {series: 'ctest_test_series_start_timestamp_seconds{test="once"}', values: _ 1800000050.5 1800000050.5 stale}
      # Reborn between two scrapes, at the same count and then at a higher one.
      - {series: 'ctest_test_runs_total{test="reborn", outcome="failed"}', values: 1 1 1 1 3 3 stale}
      - {series: 'ctest_test_series_start_timestamp_seconds{test="reborn"}', values: 1800000000x1 1800000100x1 1800000230x1 stale}
      # Scrapes fail, and the test fails twice more meanwhile.
      - {series: 'ctest_test_runs_total{test="missed", outcome="failed"}', values: 2 stale _x7 2 stale 4 stale}
      - {series: 'ctest_test_series_start_timestamp_seconds{test="missed"}', values: 1800000000 stale _x7 1800000000 stale 1800000000 stale}
      # The outcome returns well into the next life.
      - {series: 'ctest_test_runs_total{test="later", outcome="failed"}', values: 1 stale _ _ 1 stale}
      - {series: 'ctest_test_series_start_timestamp_seconds{test="later"}', values: 1800000000 1800000050x3 stale}
      # The host's clock steps back between two lives.
      - {series: 'ctest_test_runs_total{test="clock", outcome="failed"}', values: 1 1 2 stale}
      - {series: 'ctest_test_series_start_timestamp_seconds{test="clock"}', values: 1800000000x1 1799999999 stale}
    promql_expr_test:
      - eval_time: 30m
        expr: sum by (test) (sum_over_time(instance_test:ctest_runs:new[1h]))
        exp_samples:
          - {labels: '{test="once"}', value: 1}
          - {labels: '{test="reborn"}', value: 5}
          - {labels: '{test="missed"}', value: 4}
          - {labels: '{test="later"}', value: 2}
          - {labels: '{test="clock"}', value: 3}

  - name: a host's runs are counted from first sight, across a missed scrape and a restart
    interval: 1m
    input_series:
      - {series: 'ctest_runs_total{instance="a", outcome="passed"}', values: 500 510 stale 520 7 7}
      - {series: 'ctest_runs_total{instance="a", outcome="failed"}', values: 1 1 stale 2 2 2}
      - {series: 'ctest_runs_total{instance="b", outcome="failed"}', values: 3x5}
    promql_expr_test:
      - eval_time: 10m
        expr: sum_over_time(instance:ctest_runs:new[1h])
        exp_samples:
          - {labels: '{instance="a", outcome="passed"}', value: 27}
          - {labels: '{instance="a", outcome="failed"}', value: 3}

  - name: time on an oversubscribed card adds up over lives, to a tenth of a second
    interval: 1m
    input_series:
      - {series: 'ctest_test_gpu_oversubscribed_seconds_total{test="t", gpu="0"}', values: 0 1.5 4 0.48 stale}
      - {series: 'ctest_test_series_start_timestamp_seconds{test="t"}', values: 1800000000x2 1800000170 stale}
    promql_expr_test:
      - eval_time: 10m
        expr: sum_over_time(instance_test:ctest_gpu_oversubscribed_seconds:new[1h])
        exp_samples:
          - {labels: '{test="t", gpu="0"}', value: 4.5}
