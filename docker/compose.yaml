# Nextup, Prometheus and Grafana on one machine. Only that machine reaches their ports.
name: nextup

services:
  nextup:
    image: nextup:0.1.0
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cpu
    environment:
      NEXTUP_ADMIN_KEY: ${NEXTUP_ADMIN_KEY:?give it a long random value}
      NEXTUP_API_KEY: ${NEXTUP_API_KEY:?give it a long random value}
      NEXTUP_LOG_FORMAT: json
      NEXTUP_MEMORY_BUDGET: 1GiB
    # The budget, and the page cache for 500,000 items during a re-index.
    mem_limit: 4g
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - nextup:/var/lib/nextup
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    stop_grace_period: 30s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?give it a long random value}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/nextup.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  nextup:
  prometheus:
  grafana:
