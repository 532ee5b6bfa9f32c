apiVersion: 1
providers:
  - name: ctest-exporter
    folder: ctest
    type: file
    options:
      path: /etc/generated/dashboards
