# Scraping, for the Prometheus Operator. Without it, see ../prometheus/kubernetes.yml.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: ctest-exporter
  namespace: ctest-exporter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ctest-exporter
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        - targetLabel: job
          replacement: ctest-exporter
        - targetLabel: instance
          sourceLabels: [__meta_kubernetes_pod_node_name]
        # A new pod on the same node carries on the same series.
        - action: labeldrop
          regex: pod|container
