# Written by `ctest-exporter generate`. Change its settings, not this file.
groups:
- name: ctest-exporter-counts
  rules:
  - record: instance_test:ctest_runs:seen
    expr: ctest_test_runs_total + ignoring (outcome) group_left () (floor(ctest_test_series_start_timestamp_seconds)
      * 1e6)
  - record: instance_test:ctest_runs:new
    expr: (abs(instance_test:ctest_runs:seen - last_over_time(instance_test:ctest_runs:seen[15m] offset
      1ms)) <= instance_test:ctest_runs:seen % 1e6 or instance_test:ctest_runs:seen % 1e6) > 0
  - record: instance_test:ctest_failure_causes:seen
    expr: ctest_test_failure_causes_total + ignoring (cause) group_left () (floor(ctest_test_series_start_timestamp_seconds)
      * 1e6)
  - record: instance_test:ctest_failure_causes:new
    expr: (abs(instance_test:ctest_failure_causes:seen - last_over_time(instance_test:ctest_failure_causes:seen[15m]
      offset 1ms)) <= instance_test:ctest_failure_causes:seen % 1e6 or instance_test:ctest_failure_causes:seen
      % 1e6) > 0
  - record: instance_test:ctest_gpu_oversubscribed_seconds:seen
    expr: ceil(10 * (ctest_test_gpu_oversubscribed_seconds_total > 0)) + ignoring (gpu) group_left ()
      (floor(ctest_test_series_start_timestamp_seconds) * 1e6)
  - record: instance_test:ctest_gpu_oversubscribed_seconds:new
    expr: (abs(instance_test:ctest_gpu_oversubscribed_seconds:seen - last_over_time(instance_test:ctest_gpu_oversubscribed_seconds:seen[15m]
      offset 1ms)) <= instance_test:ctest_gpu_oversubscribed_seconds:seen % 1e6 or instance_test:ctest_gpu_oversubscribed_seconds:seen
      % 1e6) / 10 > 0
  - record: instance_test:ctest_cpu_wait_seconds:seen
    expr: floor(ctest_test_cpu_wait_seconds_total >= 1) + ignoring () group_left () (floor(ctest_test_series_start_timestamp_seconds)
      * 1e6)
  - record: instance_test:ctest_cpu_wait_seconds:new
    expr: (abs(instance_test:ctest_cpu_wait_seconds:seen - last_over_time(instance_test:ctest_cpu_wait_seconds:seen[15m]
      offset 1ms)) <= instance_test:ctest_cpu_wait_seconds:seen % 1e6 or instance_test:ctest_cpu_wait_seconds:seen
      % 1e6) > 0
  - record: instance:ctest_runs:seen
    expr: ctest_runs_total
  - record: instance:ctest_runs:new
    expr: ((instance:ctest_runs:seen and ignoring (outcome) (instance:ctest_runs:seen < last_over_time(instance:ctest_runs:seen[15m]
      offset 1ms))) or (instance:ctest_runs:seen - last_over_time(instance:ctest_runs:seen[15m] offset
      1ms))) > 0
  - record: instance:ctest_failure_causes:seen
    expr: ctest_failure_causes_total
  - record: instance:ctest_failure_causes:new
    expr: ((instance:ctest_failure_causes:seen and ignoring (cause) (instance:ctest_failure_causes:seen
      < last_over_time(instance:ctest_failure_causes:seen[15m] offset 1ms))) or (instance:ctest_failure_causes:seen
      - last_over_time(instance:ctest_failure_causes:seen[15m] offset 1ms))) > 0
  - record: instance_gpu:ctest_gpu_oversubscribed_seconds:seen
    expr: ctest_gpu_oversubscribed_seconds_total
  - record: instance_gpu:ctest_gpu_oversubscribed_seconds:new
    expr: ((instance_gpu:ctest_gpu_oversubscribed_seconds:seen and ignoring (gpu) (instance_gpu:ctest_gpu_oversubscribed_seconds:seen
      < last_over_time(instance_gpu:ctest_gpu_oversubscribed_seconds:seen[15m] offset 1ms))) or (instance_gpu:ctest_gpu_oversubscribed_seconds:seen
      - last_over_time(instance_gpu:ctest_gpu_oversubscribed_seconds:seen[15m] offset 1ms))) > 0
  - record: instance:ctest_agent:up
    expr: (up and on (job, instance) (ctest_exporter_info or last_over_time(instance:ctest_agent:up[1h])))
      or up{job="ctest-exporter"}
- name: ctest-exporter-summaries
  interval: 5m
  rules:
  - record: instance_gpu:ctest_gpu_memory_demand_ratio:max
    expr: max_over_time(ctest_gpu_memory_demand_bytes[6m]) / max_over_time(ctest_gpu_memory_capacity_bytes[6m])
  - record: instance:ctest_host_memory_demand_ratio:max
    expr: max without (pool) (max_over_time(ctest_host_memory_demand_bytes[6m]) / max_over_time(ctest_host_memory_capacity_bytes[6m]))
  - record: instance:ctest_host_cpu_pressure_ratio:avg
    expr: clamp_max(rate(ctest_host_pressure_seconds_total{resource="cpu"}[6m]), 1)
  - record: instance_gpu:ctest_gpu_down:max
    expr: 1 - min_over_time(ctest_gpu_up[6m]) > 0 unless ignoring (gpu) max_over_time(ctest_exporter_gpus_released[6m])
      == 1
  - record: test:ctest_memory_peak_bytes:top
    expr: topk by (memory) (15, label_replace(max by (project, test) (max_over_time(ctest_test_gpu_memory_peak_bytes[6m])),
      "memory", "GPU", "", "") or label_replace(max by (project, test) (max_over_time(ctest_test_memory_peak_bytes[6m])),
      "memory", "RAM", "", ""))
  - record: test:ctest_memory_need_bytes:max
    expr: label_replace(max by (project, test) (max_over_time(ctest_test_gpu_memory_need_bytes[6m])),
      "memory", "GPU", "", "") or label_replace(max by (project, test) (max_over_time(ctest_test_memory_need_bytes[6m])),
      "memory", "RAM", "", "")
  - record: test:ctest_memory_need_bytes:baseline
    expr: max_over_time(test:ctest_memory_need_bytes:max[7d] offset 1h)
  - record: test:ctest_memory_need_bytes:growth
    expr: test:ctest_memory_need_bytes:max - min_over_time(test:ctest_memory_need_bytes:max[7d]) > test:ctest_memory_need_bytes:max
      / 11
  - record: test:ctest_memory_need_bytes:grown
    expr: test:ctest_memory_need_bytes:max and test:ctest_memory_need_bytes:growth
