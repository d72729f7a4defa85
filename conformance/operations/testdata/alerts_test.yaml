rule_files: [../../../deploy/monitoring/alerts.yaml]
tests:
  - name: two replicas make one alert, and a pause ends it
    interval: 1m
    input_series:
      - {series: 'backstop_subscription_failing{instance="a",resource_kind="Trigger",resource_namespace="shop",resource_name="billing"}', values: 1x30}
      - {series: 'backstop_subscription_failing{instance="b",resource_kind="Trigger",resource_namespace="shop",resource_name="billing"}', values: 1x30}
      - {series: 'backstop_subscription_paused{instance="a",resource_kind="Trigger",resource_namespace="shop",resource_name="billing"}', values: 0x15 1x15}
      - {series: 'backstop_waiting_events{instance="a",resource_kind="Trigger",resource_namespace="shop",resource_name="billing"}', values: 7x30}
      - {series: 'backstop_backlog_events{instance="a",resource_kind="Trigger",resource_namespace="shop",resource_name="billing"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: BackstopSubscriberFailing}
      - eval_time: 11m
        alertname: BackstopSubscriberFailing
        exp_alerts:
          - exp_labels: {severity: warning, resource_kind: Trigger, resource_namespace: shop, resource_name: billing}
            exp_annotations: {summary: The subscriber of shop/billing keeps failing., action: backstop get Trigger/shop/billing}
      - {eval_time: 20m, alertname: BackstopSubscriberFailing}
  - name: only a dispatcher's target counts as down
    interval: 1m
    input_series:
      - {series: 'up{job="events",instance="a"}', values: 1 1 0x20}
      - {series: 'up{job="other",instance="b"}', values: 0x22}
      - {series: 'backstop_build_info{job="events",instance="a"}', values: 1 1 stale}
    alert_rule_test:
      - eval_time: 15m
        alertname: BackstopDown
        exp_alerts:
          - exp_labels: {severity: critical, job: events, instance: a}
            exp_annotations: {summary: The dispatcher at a does not respond.}
