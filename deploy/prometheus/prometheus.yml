# One Prometheus that scrapes its agents. List more hosts under `targets`.
global:
  # Keep it well under the agent's --metrics.peak-window and --metrics.retention.
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - ../generated/rules/recording.yml
  - ../generated/rules/alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [127.0.0.1:9093]

scrape_configs:
  - job_name: ctest-exporter
    static_configs:
      - targets: [127.0.0.1:21873]
