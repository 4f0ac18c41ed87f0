groups:
  - name: outbox
    rules:
      - alert: OutboxEventsFailed
        expr: outbox_topic_failed_events > 0 unless ignoring (topic, state) outbox_state_active{state="standby"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} events for {{ $labels.topic }} have failed in {{ $labels.database }}"
          description: Later events of their keys wait. See outbox.failed_events, then retry or discard them.

      # Summed over the states, so that a change from one to another does not restart the clock.
      - alert: OutboxNotPublishing
        expr: |
          sum without (state) (
            outbox_state_active{state=~"broker_unavailable|auth_failed|not_configured|restored|stopped"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.database }} cannot publish"
          description: Events are kept. outbox.check() gives the cause and the fix.

      - alert: OutboxPaused
        expr: outbox_state_active{state="paused"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.database }} has been paused for an hour"
          description: outbox.resume() ends the pause.

      - alert: OutboxLagging
        expr: |
          outbox_topic_lag_seconds > 300
            unless ignoring (topic, state) outbox_state_active{state=~"standby|paused"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }} is {{ $value | humanizeDuration }} behind {{ $labels.database }}"
          description: See outbox.topic_stats and outbox.check().

      - alert: OutboxBacklogGrowing
        expr: |
          (outbox_pending_bytes > 2 ^ 30 and deriv(outbox_pending_bytes[10m]) > 0)
            unless ignoring (state) outbox_state_active{state="standby"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The backlog of {{ $labels.database }} is over 1 GiB and growing"
          description: It is never dropped, so watch the free disk space. See outbox.topic_stats.

      - alert: OutboxMetricsMissing
        expr: max_over_time(outbox_pending_events[1h]) unless outbox_pending_events
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.database }} reports no outbox metrics"
          description: Check the exporter, and that its role has the level monitor.
