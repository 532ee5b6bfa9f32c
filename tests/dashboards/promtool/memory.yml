rule_files:
  - ../../../deploy/generated/rules/recording.yml
  - ../../../deploy/generated/rules/alerts.yml
evaluation_interval: 1m
group_eval_order: [ctest-exporter-counts, ctest-exporter-summaries, ctest-exporter-alerts]

tests:
  - name: one scrape of oversubscription fires at once, and names only that card's tests
    interval: 1m
    input_series:
      - series: ctest_gpu_memory_capacity_bytes{job="j", instance="a", gpu="0"}
        values: 85899345920x3
      - series: ctest_gpu_memory_demand_bytes{job="j", instance="a", gpu="0"}
        values: 85899345920 96636764160 0 0
      - series: ctest_gpu_oversubscribed_test_demand_bytes{job="j", instance="a", gpu="0", project="p", test="small"}
        values: _ 32212254720 stale
      - series: ctest_gpu_oversubscribed_test_demand_bytes{job="j", instance="a", gpu="0", project="p", test="S/C.x<int>(1) [gpu] \"{{ . }}\" %s"}
        values: _ 64424509440 stale
      - series: ctest_gpu_oversubscribed_test_demand_bytes{job="j", instance="a", gpu="1", project="p", test="other_card"}
        values: 1x3
      - series: ctest_gpu_oversubscribed_test_demand_bytes{job="j", instance="b", gpu="0", project="p", test="other_host"}
        values: 1x3
    alert_rule_test:
      - {eval_time: 0m, alertname: GpuMemoryOversubscribed}
      - eval_time: 1m
        alertname: GpuMemoryOversubscribed
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: a, gpu: "0"}
            exp_annotations:
              summary: Tests need more memory than GPU 0 on a has
              description: >-
                Demand reached 90GiB against a capacity of 80GiB.
                Tests: S/C.x<int>(1) [gpu] "{{ . }}" %s (60GiB), small (30GiB).
              runbook_url: docs/alerts.md#gpumemoryoversubscribed
      - {eval_time: 2m, alertname: GpuMemoryOversubscribed}

  - name: a card must stay nearly full
    interval: 1m
    input_series:
      - {series: 'ctest_gpu_memory_capacity_bytes{job="j", instance="a", gpu="0"}', values: 102400x30}
      - {series: 'ctest_gpu_memory_used_bytes{job="j", instance="a", gpu="0"}', values: 99328x8 50000 99328x20}
      - {series: 'ctest_gpu_memory_unattributed_bytes{job="j", instance="a", gpu="0"}', values: 2048x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: GpuMemoryNearlyFull}
      - eval_time: 20m
        alertname: GpuMemoryNearlyFull
        exp_alerts:
          - exp_labels: {severity: info, job: j, instance: a, gpu: "0"}
            exp_annotations:
              summary: GPU 0 on a is nearly full
              description: 97% of its memory is in use. 2kiB is held by no running test.
              runbook_url: docs/alerts.md#gpumemorynearlyfull

  - name: a container runs short of RAM on a host that has plenty, then the host does
    interval: 1m
    input_series:
      - {series: 'ctest_host_memory_capacity_bytes{job="j", instance="a", pool="host"}', values: 68719476736x2}
      - {series: 'ctest_host_memory_demand_bytes{job="j", instance="a", pool="host"}', values: 0 6442450944 75161927680}
      - {series: 'ctest_host_memory_capacity_bytes{job="j", instance="a", pool="container-1"}', values: 4294967296x2}
      - {series: 'ctest_host_memory_demand_bytes{job="j", instance="a", pool="container-1"}', values: 0 6442450944 0}
      - series: ctest_host_oversubscribed_test_demand_bytes{job="j", instance="a", pool="container-1", project="p", test="big"}
        values: _ 6442450944 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: HostMemoryOversubscribed}
      - eval_time: 1m
        alertname: HostMemoryOversubscribed
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: a, pool: container-1}
            exp_annotations:
              summary: Tests need more RAM than container-1 on a has
              description: "Demand reached 6GiB against a capacity of 4GiB. Tests: big (6GiB)."
              runbook_url: docs/alerts.md#hostmemoryoversubscribed
      - eval_time: 2m
        alertname: HostMemoryOversubscribed
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: a, pool: host}
            exp_annotations:
              summary: Tests need more RAM than a has
              description: "Demand reached 70GiB against a capacity of 64GiB. Tests: none."
              runbook_url: docs/alerts.md#hostmemoryoversubscribed

  - name: only large leaks that last
    interval: 1m
    input_series:
      - {series: 'ctest_test_leaked_gpu_memory_bytes{instance="a", project="p", test="server", gpu="1"}', values: 1073741824x9}
      - {series: 'ctest_test_leaked_memory_bytes{instance="a", project="p", test="server"}', values: 2147483648x9}
      - {series: 'ctest_test_leaked_memory_bytes{instance="a", project="p", test="tiny"}', values: 1048576x9}
      - {series: 'ctest_test_leaked_memory_bytes{instance="a", project="p", test="brief"}', values: 2147483648x3 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: MemoryHeldByFinishedTest}
      - eval_time: 5m
        alertname: MemoryHeldByFinishedTest
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, project: p, test: server, gpu: "1"}
            exp_annotations:
              summary: A finished test still holds memory on a
              description: Processes that outlived server (p) hold 1GiB on GPU 1.
              runbook_url: docs/alerts.md#memoryheldbyfinishedtest
          - exp_labels: {severity: warning, instance: a, project: p, test: server}
            exp_annotations:
              summary: A finished test still holds memory on a
              description: Processes that outlived server (p) hold 2GiB of RAM.
              runbook_url: docs/alerts.md#memoryheldbyfinishedtest

  - name: growth is judged across hosts, must be large both ways, and is news for about an hour
    interval: 1m
    input_series:
      - {series: 'ctest_test_gpu_memory_need_bytes{instance="a", project="p", test="grew"}', values: 4294967296x2 stale}
      - {series: 'ctest_test_gpu_memory_need_bytes{instance="b", project="p", test="grew"}', values: _x90 6442450944x2 stale}
      - {series: 'ctest_test_gpu_memory_need_bytes{instance="a", project="p", test="slightly"}', values: 8589934592x2 stale _x86 9663676416x2 stale}
      - {series: 'ctest_test_memory_need_bytes{instance="a", project="p", test="tiny"}', values: 1048576x2 stale _x86 9048576x2 stale}
      - {series: 'ctest_test_gpu_memory_need_bytes{instance="a", project="p", test="new"}', values: _x90 6442450944x2 stale}
    alert_rule_test:
      - {eval_time: 85m, alertname: TestMemoryPeakGrown}
      - eval_time: 100m
        alertname: TestMemoryPeakGrown
        exp_alerts:
          - exp_labels: {severity: info, project: p, test: grew, memory: GPU}
            exp_annotations:
              summary: grew (p) needs more memory than it did
              description: Its passing runs now peak at 6GiB (GPU), against at most 4GiB in the 7d before.
              runbook_url: docs/alerts.md#testmemorypeakgrown
      - {eval_time: 160m, alertname: TestMemoryPeakGrown}
