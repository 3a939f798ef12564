# Give each store a Prometheus job whose name starts with "shardwell".
groups:
  - name: shardwell
    rules:
      - alert: ShardwellDataLost
        expr: max by (job) (shardwell_lost_chunks) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Some data cannot be read. Bring offline drives back, and see shardwell status."
      - alert: ShardwellNoQuorum
        expr: max by (job, state) (shardwell_health{state=~"read-only|unavailable"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The store is {{ $labels.state }}, as seen from at least one node."
      - alert: ShardwellNoProtectionLeft
        expr: min by (job) (shardwell_can_lose{kind="drives"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The next drive that fails may take data with it."
      - alert: ShardwellNodeDown
        expr: up{job=~"shardwell.*"} == 0
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: ShardwellDriveOffline
        expr: shardwell_drive_online == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.drive }} on {{ $labels.instance }} is offline."
      - alert: ShardwellDegradedForLong
        expr: max by (job) (shardwell_health{state="degraded"}) == 1
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: "The store has been degraded for 6 hours."
      - alert: ShardwellWorkHeldUp
        expr: max by (job, kind, state) (shardwell_work_left_bytes{state!="running"}) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.kind }} is {{ $labels.state }}."
      - alert: ShardwellAlmostFull
        expr: min by (job) (shardwell_free_bytes / shardwell_capacity_bytes) < 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Under a tenth of the space is free."
      - alert: ShardwellRequestsFail
        expr: >-
          sum by (job) (rate(shardwell_requests_total{status="5xx"}[5m]))
          / sum by (job) (rate(shardwell_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of requests fail."
      - alert: ShardwellReplicationLags
        expr: max by (job, bucket) (shardwell_replication_lag_seconds) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The target of {{ $labels.bucket }} is over 15 minutes behind."
      - alert: ShardwellReplicationHeldUp
        expr: min by (job, bucket) (shardwell_replication_running) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The replication of {{ $labels.bucket }} fails, or needs a resync."
      - alert: ShardwellScrubOverdue
        expr: time() - max by (job) (shardwell_last_scrub_timestamp_seconds) > 60 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "No scrub has finished for 60 days."
      - alert: ShardwellAuditLogDrops
        expr: increase(shardwell_audit_dropped_total[10m]) > 0
        for: 0m
        labels: { severity: warning }
        annotations:
          summary: "Requests are missing from the audit log of {{ $labels.instance }}."
