# promtool test rules alerts.test.yml
# Each case lists all the alerts that fire, so it also shows that the others do not.
rule_files:
  - alerts.yml

tests:
  - name: a replica goes, and then the last one
    interval: 1m
    input_series:
      - series: up{job="nextup", instance="a"}
        values: 1x30
      - series: nextup_ready{job="nextup", instance="a"}
        values: 1x10 0x20
      - series: up{job="nextup", instance="b"}
        values: 0x30
    promql_expr_test:
      - expr: &firing count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="NextupReplicaDown", job="nextup", instance="b"}', value: 1}
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="NextupNotServing", job="nextup"}', value: 1}

  - name: there is no target at all
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="NextupNotServing"}', value: 1}

  - name: errors count over all replicas, and probes do not
    interval: 1m
    input_series:
      - &up
        series: up{job="nextup", instance="a"}
        values: 1x500
      - &ready
        series: nextup_ready{job="nextup", instance="a"}
        values: 1x500
      - series: nextup_http_requests_total{job="nextup", instance="a", route="/v1/recommend", status="200"}
        values: 0+1000x60
      - series: nextup_http_requests_total{job="nextup", instance="b", route="/v1/recommend", status="500"}
        values: 0+5x20 200+100x39
      - series: nextup_http_requests_total{job="nextup", instance="b", route="/readyz", status="503"}
        values: 0+500x60
      - series: nextup_http_requests_total{job="nextup", instance="a", route="/v1/recommend", status="429"}
        values: 0+5x20 200+100x39
      - series: nextup_rate_limited_total{job="nextup", instance="a", limit="address"}
        values: 0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 28m
        exp_samples:
          - {labels: '{alertname="NextupErrors", job="nextup"}', value: 1}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="NextupErrors", job="nextup"}', value: 1}
          - {labels: '{alertname="NextupOverloaded", job="nextup"}', value: 1}

  - name: browsers pass a rate limit, which is no overload
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_http_requests_total{job="nextup", instance="a", route="/v1/public/recommend", status="200"}
        values: 0+1000x60
      - series: nextup_http_requests_total{job="nextup", instance="a", route="/v1/public/recommend", status="429"}
        values: 0+500x60
      - series: nextup_rate_limited_total{job="nextup", instance="a", limit="address"}
        values: 0+500x60
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="NextupRateLimited", job="nextup"}', value: 1}

  - name: recommendations turn slow
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_http_request_duration_seconds_bucket{job="nextup", instance="a", route="/v1/recommend", le="0.128"}
        values: 0+1000x20 20900+900x29
      - series: nextup_http_request_duration_seconds_bucket{job="nextup", instance="a", route="/v1/recommend", le="0.512"}
        values: 0+1000x50
      - series: nextup_http_request_duration_seconds_bucket{job="nextup", instance="a", route="/v1/recommend", le="+Inf"}
        values: 0+1000x50
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="NextupSlow", job="nextup"}', value: 1}

  - name: one replica loses the database, then the store, and then the worker does
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_database_up{job="nextup", instance="a"}
        values: 1x60
      - series: nextup_database_up{job="nextup", instance="b"}
        values: 0x4 1x55
      - series: nextup_object_store_up{job="nextup", instance="a"}
        values: 1x9 0x9 1x40
      - series: nextup_job_waits_for_store{job="nextup", instance="a"}
        values: 0x29 1x30
      - series: nextup_job_waits_for_store{job="nextup", instance="b"}
        values: 0x29 1x30
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="NextupDatabaseDown", job="nextup"}', value: 1}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="NextupObjectStoreDown", job="nextup"}', value: 1}
      - expr: *firing
        eval_time: 25m
        exp_samples: []
      - expr: *firing
        eval_time: 36m
        exp_samples:
          - {labels: '{alertname="NextupObjectStoreDown", job="nextup"}', value: 1}

  - name: one replica takes a while to swap, and another finds damage and never does
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_active_generation{job="nextup", instance="a"}
        values: 2x60
      - series: nextup_active_generation{job="nextup", instance="b"}
        values: 2x60
      - series: nextup_generation{job="nextup", instance="a"}
        values: 1x20 2x39
      - series: nextup_generation{job="nextup", instance="b"}
        values: 1x60
      - series: nextup_generation_damaged{job="nextup", instance="b"}
        values: 0x20 1x39
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="NextupReplicaBehind", job="nextup", instance="b"}', value: 1}
          - {labels: '{alertname="NextupGenerationDamaged", job="nextup", instance="b"}', value: 1}

  - name: a job advances, stalls and fails
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_job_running{job="nextup", instance="a"}
        values: 1x139 0x20
      - series: nextup_job_running{job="nextup", instance="b"}
        values: 1x139 0x20
      - series: nextup_job_progress_ratio{job="nextup", instance="a"}
        values: 0+0.01x70 0.7x89
      - series: nextup_job_progress_ratio{job="nextup", instance="b"}
        values: 0+0.01x70 0.7x89
      - series: nextup_job_failed{job="nextup", instance="a"}
        values: 0x139 1x20
      - series: nextup_job_failed{job="nextup", instance="b"}
        values: 0x139 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 125m
        exp_samples: []
      - expr: *firing
        eval_time: 135m
        exp_samples:
          - {labels: '{alertname="NextupJobStalled", job="nextup"}', value: 1}
      - expr: *firing
        eval_time: 150m
        exp_samples:
          - {labels: '{alertname="NextupJobFailed", job="nextup"}', value: 1}

  - name: no worker is missed until a job waits, and then items do too
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_workers{job="nextup", instance="a"}
        values: 0x200
      - series: nextup_workers{job="nextup", instance="b"}
        values: 0x200
      - series: nextup_jobs{job="nextup", instance="a", status="queued"}
        values: 0x20 1x179
      - series: nextup_jobs{job="nextup", instance="b", status="queued"}
        values: 0x20 1x179
      - series: nextup_jobs{job="nextup", instance="a", status="succeeded"}
        values: 4x200
      - series: nextup_jobs{job="nextup", instance="b", status="succeeded"}
        values: 4x200
      - series: nextup_pending_items{job="nextup", instance="a"}
        values: 0x20 9000x179
      - series: nextup_pending_items{job="nextup", instance="b"}
        values: 0x20 9000x179
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="NextupNoWorker", job="nextup"}', value: 1}
      - expr: *firing
        eval_time: 145m
        exp_samples:
          - {labels: '{alertname="NextupNoWorker", job="nextup"}', value: 1}
          - {labels: '{alertname="NextupItemsPending", job="nextup"}', value: 1}

  - name: an old generation matters only once there are new events
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_generation_age_seconds{job="nextup", instance="a"}
        values: 700000+60x200
      - series: nextup_events{job="nextup", instance="a"}
        values: 50x100 51+1x99
    promql_expr_test:
      - expr: *firing
        eval_time: 100m
        exp_samples: []
      - expr: *firing
        eval_time: 170m
        exp_samples:
          - {labels: '{alertname="NextupGenerationOld", job="nextup"}', value: 1}

  - name: a worse generation is activated
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_generation_recall_ratio{job="nextup", instance="a"}
        values: 0.99x30 0.9x29
      - series: nextup_generation_recall_ratio{job="nextup", instance="b"}
        values: 0.99x30 0.9x29
      - series: nextup_generation_ndcg_ratio{job="nextup", instance="a"}
        values: 0.1x9 0.09x20 0.07x29
      - series: nextup_generation_ndcg_ratio{job="nextup", instance="b"}
        values: 0.1x9 0.09x20 0.07x29
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: []
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="NextupRecallLow", job="nextup"}', value: 1}
          - {labels: '{alertname="NextupQualityFell", job="nextup"}', value: 1}

  - name: of two generations with fewer clicks, only the active one alerts
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_active_generation{job="nextup", instance="a"}
        values: 3x500
      - series: nextup_placement_click_through_ratio{job="nextup", instance="a", placement="home", generation="1", bound="lower"}
        values: 0.01x500
      - series: nextup_placement_click_through_ratio{job="nextup", instance="a", placement="home", generation="1", bound="upper"}
        values: 0.02x500
      - series: nextup_placement_click_through_ratio{job="nextup", instance="a", placement="home", generation="2", bound="lower"}
        values: 0.05x500
      - series: nextup_placement_click_through_ratio{job="nextup", instance="a", placement="home", generation="2", bound="upper"}
        values: 0.07x500
      - series: nextup_placement_click_through_ratio{job="nextup", instance="a", placement="home", generation="3", bound="lower"}
        values: 0.02x500
      - series: nextup_placement_click_through_ratio{job="nextup", instance="a", placement="home", generation="3", bound="upper"}
        values: 0.04x500
    promql_expr_test:
      - expr: *firing
        eval_time: 5h
        exp_samples: []
      - expr: *firing
        eval_time: 7h
        exp_samples:
          - {labels: '{alertname="NextupClicksFell", job="nextup", placement="home", generation="3"}', value: 1}

  - name: intervals that overlap do not alert
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_active_generation{job="nextup", instance="a"}
        values: 3x500
      - series: nextup_placement_click_through_ratio{job="nextup", instance="a", placement="home", generation="2", bound="lower"}
        values: 0.05x500
      - series: nextup_placement_click_through_ratio{job="nextup", instance="a", placement="home", generation="2", bound="upper"}
        values: 0.07x500
      - series: nextup_placement_click_through_ratio{job="nextup", instance="a", placement="home", generation="3", bound="lower"}
        values: 0.01x500
      - series: nextup_placement_click_through_ratio{job="nextup", instance="a", placement="home", generation="3", bound="upper"}
        values: 0.06x500
    promql_expr_test:
      - expr: *firing
        eval_time: 7h
        exp_samples: []

  - name: callers start to send other ids
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_recommendations_total{job="nextup", instance="a"}
        values: 0+100x120
      - series: nextup_recommend_fallbacks_total{job="nextup", instance="a"}
        values: 0+30x50 1590+90x69
      - series: nextup_unknown_items_total{job="nextup", instance="a"}
        values: 0+10x50 800+300x69
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
        exp_samples: []
      - expr: *firing
        eval_time: 100m
        exp_samples:
          - {labels: '{alertname="NextupFallbacks", job="nextup"}', value: 1}
          - {labels: '{alertname="NextupUnknownItems", job="nextup"}', value: 1}

  - name: the budget is for each replica, and covers its server and its worker
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_memory_budget_bytes{job="nextup", instance="a"}
        values: 100x30
      - series: nextup_memory_budget_bytes{job="nextup", instance="b"}
        values: 100x30
      - series: nextup_memory_used_bytes{job="nextup", instance="a", process="server"}
        values: 60x30
      - series: nextup_memory_used_bytes{job="nextup", instance="b", process="server"}
        values: 60x30
      - series: nextup_memory_used_bytes{job="nextup", instance="a", process="worker"}
        values: 30x10 50x19
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NextupOverBudget", job="nextup", instance="a"}', value: 1}

  - name: what every replica reports of one job counts once
    interval: 1m
    input_series:
      - *up
      - *ready
      - series: nextup_job_running{job="nextup", instance="a"}
        values: 1x20 0x9
      - series: nextup_job_running{job="nextup", instance="b"}
        values: 1x20 0x9
      - series: nextup_job_memory_share_bytes{job="nextup", instance="a"}
        values: 100x30
      - series: nextup_job_memory_share_bytes{job="nextup", instance="b"}
        values: 100x30
      - series: nextup_job_memory_bytes{job="nextup", instance="a"}
        values: 60x10 120x19
      - series: nextup_job_memory_bytes{job="nextup", instance="b"}
        values: 60x10 120x19
      - series: nextup_gpu_memory_budget_bytes{job="nextup", instance="a"}
        values: 100x30
      - series: nextup_gpu_memory_budget_bytes{job="nextup", instance="b"}
        values: 100x30
      - series: nextup_gpu_memory_used_bytes{job="nextup", instance="a", process="worker"}
        values: 60x10 120x9 0x9
      - series: nextup_gpu_memory_used_bytes{job="nextup", instance="b", process="worker"}
        values: 60x10 120x9 0x9
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NextupJobOverBudget", job="nextup"}', value: 1}
          - {labels: '{alertname="NextupGpuOverBudget", job="nextup"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples: []
