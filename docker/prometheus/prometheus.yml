global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each installation, with a name that starts with "nextup", and one target for each
  # replica. The alerts and the dashboard rely on both.
  - job_name: nextup
    # The metrics of sales and experiments need the server's NEXTUP_API_KEY, if it has one:
    # authorization: {credentials_file: /path/to/a/file/with/the/key}
    static_configs:
      - targets: [nextup:8080]
