# What comes from the database is alike on every replica, so it is taken with `max by (job)` and
# fires once. alerts.test.yml tests these rules.
groups:
  - name: nextup-serving
    rules:
      - alert: NextupNotServing
        expr: |
          (count by (job) (up{job=~"nextup.*"}) unless max by (job) (nextup_ready) == 1)
          or absent(up{job=~"nextup.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server can recommend.
          action: >-
            If a server runs, its /readyz says why: a first index is being built, a job failed, or
            the catalogue is empty. If none runs, the last line of its log says why it ended.

      - alert: NextupReplicaDown
        expr: up{job=~"nextup.*"} == 0 and on (job) max by (job) (nextup_ready) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer, while others serve."
          action: >-
            Read its log. If the kernel killed it, raise the memory limit or lower --memory-budget.
            A replica cannot start while the database is away.

      - alert: NextupErrors
        expr: |
          sum by (job) (rate(nextup_http_requests_total{route=~"/v1/.*", status=~"5.."}[5m]))
          / sum by (job) (rate(nextup_http_requests_total{route=~"/v1/.*"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail."
          action: >-
            The dashboard shows the route and the status. A 503 is an outage or a server that is not
            ready. A 500 is in the log, under the x-request-id of its response.

      - alert: NextupOverloaded
        expr: |
          (
            sum by (job) (rate(nextup_http_requests_total{route=~"/v1/.*", status="429"}[5m]))
            - sum by (job) (rate(nextup_rate_limited_total[5m]))
          )
          / sum by (job) (rate(nextup_http_requests_total{route=~"/v1/.*"}[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are shed with 429."
          action: >-
            If the queue is long, add cores or replicas. If it is short, the memory for requests is
            full: raise --memory-budget, or send smaller batches.

      - alert: NextupRateLimited
        expr: |
          sum by (job) (rate(nextup_rate_limited_total[5m]))
          / sum by (job) (rate(nextup_http_requests_total{route=~"/v1/public/.*"}[5m])) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A rate limit refuses {{ $value | humanizePercentage }} of browsers' requests."
          action: >-
            If all visitors come through a proxy, name it in --trusted-proxies. Otherwise a bot is at
            work, or many visitors share an address and --address-rate-limit is too low.

      - alert: NextupSlow
        expr: |
          histogram_quantile(0.99, sum by (job, le) (
            rate(nextup_http_request_duration_seconds_bucket{route="/v1/recommend"}[5m])
          )) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One recommendation in a hundred takes over {{ $value | humanizeDuration }}.
          action: >-
            See which stage is slow. For queue, add cores or replicas. For search, leave the page
            cache as much as nextup_working_set_bytes. For history, look at the database.

      - alert: NextupDatabaseDown
        expr: min by (job) (nextup_database_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The database cannot be reached, so writes and requests for a stored user get 503.
          action: >-
            Restore PostgreSQL or the network to it. Do not restart the replicas: they still answer
            histories, could not start again, and recover by themselves.

      - alert: NextupObjectStoreDown
        expr: min by (job) (nextup_object_store_up) == 0 or max by (job) (nextup_job_waits_for_store) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The object store cannot be reached, so jobs wait and new replicas stay unready.
          action: >-
            The log has the store's answer. Restore the store, or correct the AWS_ variables. Keep
            the running replicas, which have the generation on their disks.

  - name: nextup-index
    rules:
      - alert: NextupReplicaBehind
        expr: nextup_generation != nextup_active_generation
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not serve the active generation."
          action: >-
            `problems` in its /v1/admin/status says why: usually too little disk, or a model that is
            over its --memory-budget. Give it more, or activate the earlier generation.

      - alert: NextupGenerationDamaged
        expr: nextup_generation_damaged > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has found a damaged generation."
          action: >-
            Check the disk, or the object store if the log names it. If no repair is under way, run
            `nextup reindex`. Then delete the damaged generation.

      - alert: NextupJobFailed
        expr: max by (job) (nextup_job_failed) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The latest re-index failed. The earlier generation serves on.
          action: >-
            Look up the `error` of /v1/admin/jobs in docs/reference/reindexing.md. Remove the
            cause, then run `nextup reindex`.

      - alert: NextupJobStalled
        expr: |
          max by (job) (nextup_job_running) == 1
          and max by (job) (changes(nextup_job_progress_ratio[30m])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A re-index has made no progress for an hour.
          action: >-
            Read the worker's log. If it waits for neither the database nor the store, restart it:
            the job resumes from its checkpoint.

      - alert: NextupNoWorker
        expr: |
          max by (job) (nextup_workers) == 0
          and max by (job) (nextup_jobs{status=~"queued|running"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A job waits, and there is no worker.
          action: >-
            Start `nextup worker`. In Kubernetes, see whether its pod waits for a node with a GPU.

      - alert: NextupItemsPending
        expr: max by (job) (nextup_pending_items) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: For two hours, new or edited items have waited for a vector. Now there are {{ $value }}.
          action: >-
            If a job runs, wait for it. If `rolled_back` is set in /v1/admin/status, or the last job
            failed, run `nextup reindex`.

      - alert: NextupGenerationOld
        expr: |
          min by (job) (nextup_generation_age_seconds) > 7 * 86400
          and max by (job) (delta(nextup_events[1d])) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Events keep coming, but the generation is {{ $value | humanizeDuration }} old.
          action: Run `nextup reindex` to learn from them. A rollback or --reindex-every holds back refreshes.

  - name: nextup-quality
    rules:
      - alert: NextupRecallLow
        expr: min by (job) (nextup_generation_recall_ratio) < 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The index finds only {{ $value | humanizePercentage }} of the best items.
          action: >-
            This generation was activated although it failed its check. Roll back with
            `nextup activate`, or try `nextup reindex --full`.

      - alert: NextupQualityFell
        expr: |
          min by (job) (nextup_generation_ndcg_ratio)
          / max by (job) (max_over_time(nextup_generation_ndcg_ratio[7d])) < 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: NDCG@10 on held-out events is {{ $value | humanizePercentage }} of the week's best.
          action: >-
            Look for a change in the events, such as a crawler or new item ids. Compare with
            `nextup evaluate --generation`, and roll back if the earlier one is better on today's events.

      - alert: NextupClicksFell
        expr: |
          max by (job, placement, generation) (nextup_placement_click_through_ratio{bound="upper"})
          < on (job, placement) group_left
          max by (job, placement) (nextup_placement_click_through_ratio{bound="lower"})
          and on (job, generation) count_values by (job) ("generation", nextup_active_generation)
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: >-
            In {{ $labels.placement }}, the active generation {{ $labels.generation }} is clicked less
            than another, beyond their 95% intervals.
          action: >-
            Check that clicks still arrive with their recommendation_id. The other generation may have
            had better days, so send it some requests as a canary before you roll back.

      - alert: NextupFallbacks
        expr: |
          sum by (job) (rate(nextup_recommend_fallbacks_total[15m]))
          / sum by (job) (rate(nextup_recommendations_total[15m])) > 0.5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of pages are filled with popular items."
          action: >-
            Check that callers send a history or a known user, and that events arrive. If most
            visitors are new, raise this threshold.

      - alert: NextupUnknownItems
        expr: |
          sum by (job) (rate(nextup_unknown_items_total[15m]))
          / sum by (job) (rate(nextup_recommendations_total[15m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A request names {{ $value | humanize }} unknown items on average.
          action: >-
            Responses list them in `unknown_items`. Import the missing items, or if callers send the
            ids of variants, import those with --alias-field.

  - name: nextup-memory
    rules:
      - alert: NextupOverBudget
        expr: sum without (process) (nextup_memory_used_bytes) > nextup_memory_budget_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanize1024 }}B, which is over its budget."
          action: >-
            Raise the memory limit so that it is not killed. This should not happen, so report it
            with /v1/admin/memory and the output of `nextup doctor`.

      - alert: NextupJobOverBudget
        expr: |
          max by (job) (nextup_job_memory_bytes) > max by (job) (nextup_job_memory_share_bytes)
          and max by (job) (nextup_job_running) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A job holds {{ $value | humanize1024 }}B, which is over its share of the budget.
          action: >-
            Raise the worker's memory limit. On a GPU, NVIDIA's libraries may take more than the
            1 GiB that is set aside for them: `nextup doctor` measures it.

      - alert: NextupGpuOverBudget
        expr: |
          sum by (job) (max by (job, process) (nextup_gpu_memory_used_bytes))
          > max by (job) (nextup_gpu_memory_budget_bytes)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nextup holds {{ $value | humanize1024 }}B on the GPU, which is over its budget.
          action: >-
            In a container, what other programs take on the card while a model loads counts as
            Nextup's. If there are none, run `nextup doctor --device cuda` and report its output.
