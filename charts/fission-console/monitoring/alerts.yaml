groups:
  - name: fission-console
    rules:
      - alert: FissionConsoleDown
        expr: absent(up{job="fission-console"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica answers Prometheus.
      - alert: FissionConsoleApiFailing
        expr: >-
          sum(rate(fission_console_request_duration_seconds_count{route=~"/(console/api|v1)/.*", route!~".*/(invoke|run)", status="5xx"}[5m]))
          / sum(rate(fission_console_request_duration_seconds_count{route=~"/(console/api|v1)/.*"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of API requests fail. See /status and the log.
      - alert: FissionConsoleCallsFailing
        expr: >-
          sum(rate(fission_console_call_duration_seconds_count{outcome=~"upstream_unavailable|internal"}[5m]))
          / sum(rate(fission_console_call_duration_seconds_count[5m])) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of calls fail for a cause that is not the function's own.
      - alert: FissionConsoleTicksMissed
        # The series begins with the first such tick, which increase() does not see.
        expr: >-
          sum(increase(fission_console_call_duration_seconds_count{outcome="missed_tick"}[15m])) > 0
          or sum(fission_console_call_duration_seconds_count{outcome="missed_tick"}
          unless fission_console_call_duration_seconds_count{outcome="missed_tick"} offset 15m)
        labels: {severity: warning}
        annotations:
          summary: Scheduled calls were lost.
      - alert: FissionConsoleJobsWaiting
        expr: max(fission_console_task_delay_seconds{kind="job"}) > 900
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A job has been due for over 15 minutes.
      - alert: FissionConsoleUsageNotStored
        expr: fission_console_usage_delay_seconds > 120
        labels: {severity: critical}
        annotations:
          summary: A replica cannot store usage. Keep its data folder until it can.
      - alert: FissionConsoleHistoryDropped
        expr: increase(fission_console_history_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Entries of history could not be stored.
      - alert: FissionConsoleStoreNearlyFull
        expr: max(fission_console_store_bytes / (fission_console_store_budget_bytes > 0)) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The store has used 80% of its budget. At 90%, large tenants' deploys are refused.
      - alert: FissionConsoleRecordsMissing
        expr: max(fission_console_record_faults) > 0
        labels: {severity: critical}
        annotations:
          summary: Versions lack their records or files. Run fission-console doctor with the admin token.
      - alert: FissionConsoleOutOfDescriptors
        expr: process_open_fds{job="fission-console"} / process_max_fds{job="fission-console"} > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica has used 80% of its file descriptors.
