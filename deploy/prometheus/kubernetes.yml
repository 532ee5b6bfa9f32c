# For a plain Prometheus inside the cluster. It must be allowed to list and watch pods, and have
# the generated rules mounted, for instance from:
#   kubectl create configmap ctest-rules --from-file deploy/generated/rules
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - /etc/prometheus/ctest-rules/*.yml

scrape_configs:
  - job_name: ctest-exporter
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [ctest-exporter]
    relabel_configs:
      - action: keep
        source_labels:
          - __meta_kubernetes_pod_label_app_kubernetes_io_name
          - __meta_kubernetes_pod_container_port_name
        regex: ctest-exporter;metrics
      - target_label: instance
        source_labels: [__meta_kubernetes_pod_node_name]
