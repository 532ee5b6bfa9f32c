# GRAFANA_ADMIN_PASSWORD=... docker compose up --detach --build
# With NVIDIA cards, add: --file compose.yaml --file compose.gpu.yaml (before `up`)
name: ctest-exporter

# The agent needs the host's network for process events. The others join it there, so that all
# four can listen on loopback alone.
x-service: &service
  network_mode: host
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  agent:
    <<: *service
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    pid: host
    cgroup: host
    userns_mode: host
    # Each is explained in ../systemd/ctest-exporter.service.
    cap_add: [SYS_PTRACE, DAC_READ_SEARCH, NET_ADMIN, SYS_ADMIN]
    # The default AppArmor and SELinux profiles hide other processes' /proc entries.
    security_opt: ["no-new-privileges:true", "apparmor:unconfined", "label:disable"]
    mem_limit: 1g
    volumes:
      - /var/lib/ctest-exporter:/var/lib/ctest-exporter
      - /sys/fs/cgroup:/sys/fs/cgroup:ro

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ../prometheus:/etc/prometheus:ro,z
      - ../generated:/etc/generated:ro,z
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.listen-address=127.0.0.1:9093
      - --cluster.listen-address=
    volumes:
      - ../alertmanager:/etc/alertmanager:ro,z
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?choose a password for Grafana's admin}
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/generated/dashboards/ctest-fleet.json
    volumes:
      - ../grafana/datasources.yml:/etc/grafana/provisioning/datasources/ctest.yml:ro,z
      - ../grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/ctest.yml:ro,z
      - ../generated:/etc/generated:ro,z
      - grafana:/var/lib/grafana

volumes:
  prometheus:
  alertmanager:
  grafana:
