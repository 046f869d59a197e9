apiVersion: 1
providers:
  - name: Nextup
    type: file
    options:
      path: /etc/grafana/dashboards
