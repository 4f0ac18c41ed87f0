# promtool test rules monitoring/alerts_test.yaml
rule_files: [alerts.yaml]

tests:
  - name: failed events alert on the primary only
    interval: 1m
    input_series:
      - {series: 'outbox_topic_failed_events{instance="a",database="shop",topic="orders"}', values: 0 0 2 2 2 0}
      - {series: 'outbox_state_active{instance="a",database="shop",state="standby"}', values: 0x5}
      - {series: 'outbox_topic_failed_events{instance="b",database="shop",topic="orders"}', values: 0 0 2 2 2 0}
      - {series: 'outbox_state_active{instance="b",database="shop",state="standby"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: OutboxEventsFailed}
      - eval_time: 3m
        alertname: OutboxEventsFailed
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, database: shop, topic: orders}
            exp_annotations:
              summary: 2 events for orders have failed in shop
              description: Later events of their keys wait. See outbox.failed_events, then retry or discard them.
      - {eval_time: 5m, alertname: OutboxEventsFailed}

  - name: an outage that changes its cause is one outage
    interval: 1m
    input_series:
      - {series: 'outbox_state_active{database="shop",state="broker_unavailable"}', values: 1 1 1 0 0 0 0}
      - {series: 'outbox_state_active{database="shop",state="auth_failed"}', values: 0 0 0 1 1 1 0}
      - {series: 'outbox_state_active{database="shop",state="running"}', values: 0 0 0 0 0 0 1}
    alert_rule_test:
      - {eval_time: 4m, alertname: OutboxNotPublishing}
      - eval_time: 5m
        alertname: OutboxNotPublishing
        exp_alerts:
          - exp_labels: {severity: critical, database: shop}
            exp_annotations:
              summary: shop cannot publish
              description: Events are kept. outbox.check() gives the cause and the fix.
      - {eval_time: 6m, alertname: OutboxNotPublishing}

  - name: a pause alerts as a pause, and not as lag
    interval: 1m
    input_series:
      - {series: 'outbox_state_active{database="shop",state="paused"}', values: 1x70}
      - {series: 'outbox_topic_lag_seconds{database="shop",topic="orders"}', values: 0+60x70}
    alert_rule_test:
      - {eval_time: 59m, alertname: OutboxPaused}
      - {eval_time: 60m, alertname: OutboxLagging}
      - eval_time: 60m
        alertname: OutboxPaused
        exp_alerts:
          - exp_labels: {severity: warning, database: shop, state: paused}
            exp_annotations:
              summary: shop has been paused for an hour
              description: outbox.resume() ends the pause.

  - name: only the topic that is behind lags
    interval: 1m
    input_series:
      - {series: 'outbox_topic_lag_seconds{database="shop",topic="orders"}', values: 0+60x20}
      - {series: 'outbox_topic_lag_seconds{database="shop",topic="clicks"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: OutboxLagging}
      - eval_time: 11m
        alertname: OutboxLagging
        exp_alerts:
          - exp_labels: {severity: warning, database: shop, topic: orders}
            exp_annotations:
              summary: orders is 11m 0s behind shop
              description: See outbox.topic_stats and outbox.check().

  - name: a small or draining backlog does not alert
    interval: 1m
    input_series:
      - {series: 'outbox_pending_bytes{database="shop"}', values: 2000000000+1000000x30}
      - {series: 'outbox_pending_bytes{database="draining"}', values: 3000000000-1000000x30}
      - {series: 'outbox_pending_bytes{database="small"}', values: 0+1000x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: OutboxBacklogGrowing}
      - eval_time: 20m
        alertname: OutboxBacklogGrowing
        exp_alerts:
          - exp_labels: {severity: warning, database: shop}
            exp_annotations:
              summary: The backlog of shop is over 1 GiB and growing
              description: It is never dropped, so watch the free disk space. See outbox.topic_stats.

  - name: one database goes silent
    interval: 1m
    input_series:
      - {series: 'outbox_pending_events{database="shop"}', values: 0 0 stale}
      - {series: 'outbox_pending_events{database="billing"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: OutboxMetricsMissing}
      - eval_time: 7m
        alertname: OutboxMetricsMissing
        exp_alerts:
          - exp_labels: {severity: warning, database: shop}
            exp_annotations:
              summary: shop reports no outbox metrics
              description: Check the exporter, and that its role has the level monitor.
