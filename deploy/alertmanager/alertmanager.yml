route:
  receiver: team
  group_by: [alertname, instance]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 12h

receivers:
  # Alerts go nowhere until this has a destination, such as:
  #   webhook_configs: [{url: "https://chat.example.com/hooks/ci"}]
  - name: team
