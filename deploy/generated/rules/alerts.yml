# Written by `ctest-exporter generate`. Change its settings, not this file.
groups:
- name: ctest-exporter-alerts
  rules:
  - alert: GpuMemoryOversubscribed
    expr: ctest_gpu_memory_demand_bytes > ctest_gpu_memory_capacity_bytes
    labels:
      severity: warning
    annotations:
      summary: Tests need more memory than GPU {{ $labels.gpu }} on {{ $labels.instance }} has
      description: 'Demand reached {{ $value | humanize1024 }}B against a capacity of {{ with query (printf
        "ctest_gpu_memory_capacity_bytes{job=%q,instance=%q,gpu=%q}" $labels.job $labels.instance $labels.gpu)
        }}{{ . | first | value | humanize1024 }}B{{ end }}. Tests: {{ range $i, $part := query (printf
        "sort_desc(topk(32, ctest_gpu_oversubscribed_test_demand_bytes{job=%q,instance=%q,gpu=%q}))" $labels.job
        $labels.instance $labels.gpu) }}{{ if $i }}, {{ end }}{{ $part.Labels.test }} ({{ $part.Value
        | humanize1024 }}B){{ else }}none{{ end }}.'
      runbook_url: docs/alerts.md#gpumemoryoversubscribed
  - alert: GpuMemoryNearlyFull
    expr: ctest_gpu_memory_used_bytes / ctest_gpu_memory_capacity_bytes > 0.95
    for: 10m
    labels:
      severity: info
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} is nearly full
      description: '{{ $value | humanizePercentage }} of its memory is in use. {{ with query (printf "ctest_gpu_memory_unattributed_bytes{job=%q,instance=%q,gpu=%q}"
        $labels.job $labels.instance $labels.gpu) }}{{ . | first | value | humanize1024 }}B{{ end }} is
        held by no running test.'
      runbook_url: docs/alerts.md#gpumemorynearlyfull
  - alert: HostMemoryOversubscribed
    expr: ctest_host_memory_demand_bytes > ctest_host_memory_capacity_bytes
    labels:
      severity: warning
    annotations:
      summary: Tests need more RAM than {{ if ne $labels.pool "host" }}{{ $labels.pool }} on {{ end }}{{
        $labels.instance }} has
      description: 'Demand reached {{ $value | humanize1024 }}B against a capacity of {{ with query (printf
        "ctest_host_memory_capacity_bytes{job=%q,instance=%q,pool=%q}" $labels.job $labels.instance $labels.pool)
        }}{{ . | first | value | humanize1024 }}B{{ end }}. Tests: {{ range $i, $part := query (printf
        "sort_desc(topk(32, ctest_host_oversubscribed_test_demand_bytes{job=%q,instance=%q,pool=%q}))"
        $labels.job $labels.instance $labels.pool) }}{{ if $i }}, {{ end }}{{ $part.Labels.test }} ({{
        $part.Value | humanize1024 }}B){{ else }}none{{ end }}.'
      runbook_url: docs/alerts.md#hostmemoryoversubscribed
  - alert: MemoryHeldByFinishedTest
    expr: ctest_test_leaked_gpu_memory_bytes > 134217728 or ctest_test_leaked_memory_bytes > 1073741824
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: A finished test still holds memory on {{ $labels.instance }}
      description: Processes that outlived {{ $labels.test }} ({{ $labels.project }}) hold {{ $value |
        humanize1024 }}B {{ with $labels.gpu }}on GPU {{ . }}{{ else }}of RAM{{ end }}.
      runbook_url: docs/alerts.md#memoryheldbyfinishedtest
  - alert: TestMemoryPeakGrown
    expr: max_over_time(test:ctest_memory_need_bytes:max[1h]) > 1.25 * last_over_time(test:ctest_memory_need_bytes:baseline[10m])
      and max_over_time(test:ctest_memory_need_bytes:max[1h]) - last_over_time(test:ctest_memory_need_bytes:baseline[10m])
      > 536870912
    labels:
      severity: info
    annotations:
      summary: '{{ $labels.test }} ({{ $labels.project }}) needs more memory than it did'
      description: Its passing runs now peak at {{ $value | humanize1024 }}B ({{ $labels.memory }}), against
        at most {{ with query (printf "last_over_time(test:ctest_memory_need_bytes:baseline{project=%q,test=%q,memory=%q}[10m])"
        $labels.project $labels.test $labels.memory) }}{{ . | first | value | humanize1024 }}B{{ end }}
        in the 7d before.
      runbook_url: docs/alerts.md#testmemorypeakgrown
  - alert: GpuHardwareXid
    expr: time() - last_over_time(ctest_gpu_xid_last_timestamp_seconds{class="hardware"}[15m]) < 15 *
      60
    labels:
      severity: critical
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} reported a hardware fault
      description: The driver raised Xid {{ $labels.xid }}. Results of tests on this card are in doubt.
      runbook_url: docs/alerts.md#gpuhardwarexid
  - alert: GpuDown
    expr: (ctest_gpu_up == 0 unless ignoring (gpu) ctest_exporter_gpus_released == 1)
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} does not answer
      description: The card is lost or its driver hangs. Tests that use it will fail.
      runbook_url: docs/alerts.md#gpudown
  - alert: CtestAgentDown
    expr: instance:ctest_agent:up == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The agent on {{ $labels.instance }} cannot be scraped
      description: No other alert can fire for this host until it is back.
      runbook_url: docs/alerts.md#ctestagentdown
  - alert: CtestAgentStalled
    expr: ctest_exporter_last_sample_timestamp_seconds == ctest_exporter_last_sample_timestamp_seconds
      offset 2m
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The agent on {{ $labels.instance }} has stopped sampling
      description: It answers scrapes, but its figures no longer change.
      runbook_url: docs/alerts.md#ctestagentstalled
  - alert: CtestAttributionDegraded
    expr: label_replace(ctest_exporter_source_up{source=~"process_access|test_files"} == 0 or (ctest_exporter_source_up{source="gpu_pids"}
      == 0 and ignoring (source) ctest_exporter_source_up{source="gpu"} == 1), "reason", "$1", "source",
      "(.*)") or label_replace(increase(ctest_exporter_event_overflows_total[15m]) > 0, "reason", "event_overflow",
      "", "") or label_replace(sum without (how) (increase(ctest_exporter_named_runs_total{how="corrected"}[30m]))
      > 0.05 * sum without (how) (increase(ctest_exporter_named_runs_total[30m])) and sum without (how)
      (increase(ctest_exporter_named_runs_total{how="corrected"}[30m])) >= 3, "reason", "corrected_names",
      "", "")
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The agent on {{ $labels.instance }} cannot tell what every test uses
      description: 'Reason: {{ $labels.reason }}. Run `ctest-exporter doctor` on the host for the remedy.'
      runbook_url: docs/alerts.md#ctestattributiondegraded
