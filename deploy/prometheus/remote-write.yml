# For a large fleet: one Prometheus for each site, of up to a few hundred hosts. It evaluates the
# rules itself, so alerts outlive a lost link, and sends all series to the store behind Grafana.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
  external_labels:
    site: lab-1 # different for each site

rule_files:
  - ../generated/rules/recording.yml
  - ../generated/rules/alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager.example.com:9093]

scrape_configs:
  - job_name: ctest-exporter
    # Each file holds a list such as [{targets: [ci-001.example.com:21873]}].
    file_sd_configs:
      - files: [targets/*.yml]

remote_write:
  # VictoriaMetrics, or Prometheus with --web.enable-remote-write-receiver. Mimir: /api/v1/push.
  - url: https://metrics.example.com/api/v1/write
    queue_config:
      retry_on_http_429: true
