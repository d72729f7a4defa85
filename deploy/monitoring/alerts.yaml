# Prometheus alert rules. Every replica reports the same stored counts, hence max.
groups:
  - name: backstop
    rules:
      - alert: BackstopDown
        expr: up == 0 and on (job, instance) last_over_time(backstop_build_info[1h])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The dispatcher at {{ $labels.instance }} does not respond."

      - alert: BackstopNotReady
        expr: min by (resource_kind, resource_namespace, resource_name) (backstop_topic_ready or backstop_subscription_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.resource_kind }} {{ $labels.resource_namespace }}/{{ $labels.resource_name }} cannot take or deliver events."
          action: &get "backstop get {{ $labels.resource_kind }}/{{ $labels.resource_namespace }}/{{ $labels.resource_name }}"

      - alert: BackstopRefusingEvents
        expr: sum by (resource_kind, resource_namespace, resource_name) (rate(backstop_topic_events_total{result!="accepted"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.resource_kind }} {{ $labels.resource_namespace }}/{{ $labels.resource_name }} rejects events: it is full, or its backend fails."
          action: *get

      - alert: BackstopSubscriberFailing
        expr: >-
          max by (resource_kind, resource_namespace, resource_name) (backstop_subscription_failing) == 1
          and max by (resource_kind, resource_namespace, resource_name) (backstop_waiting_events + backstop_backlog_events) > 0
          unless max by (resource_kind, resource_namespace, resource_name) (backstop_subscription_paused) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The subscriber of {{ $labels.resource_namespace }}/{{ $labels.resource_name }} keeps failing."
          action: *get

      - alert: BackstopBacklogGrowing
        expr: >-
          max by (resource_kind, resource_namespace, resource_name) (backstop_backlog_events > 1000 and deriv(backstop_backlog_events[10m]) > 0)
          unless max by (resource_kind, resource_namespace, resource_name) (backstop_subscription_paused) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The subscriber of {{ $labels.resource_namespace }}/{{ $labels.resource_name }} is falling behind."
          action: *get

      - alert: BackstopLeftPaused
        expr: max by (resource_kind, resource_namespace, resource_name) (backstop_subscription_paused) == 1
        for: 12h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource_name }} has been paused for 12 hours."
          action: *get

      - alert: BackstopEventsParked
        expr: max by (resource_kind, resource_namespace, resource_name) (backstop_parked_events) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.resource_name }} has {{ $value | humanize }} parked events."
          action: "backstop dead list {{ $labels.resource_kind }}/{{ $labels.resource_namespace }}/{{ $labels.resource_name }}"

      - alert: BackstopEventsAtRisk
        expr: max by (resource_kind, resource_namespace, resource_name) (backstop_subscription_retention_warning) == 1
        labels: {severity: critical}
        annotations:
          summary: "A retention limit is about to remove events that are pending for {{ $labels.resource_namespace }}/{{ $labels.resource_name }}."
          action: *get

      - alert: BackstopEventsLost
        expr: max by (resource_kind, resource_namespace, resource_name) (increase(backstop_lost_events_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A retention limit removed events that were pending for {{ $labels.resource_namespace }}/{{ $labels.resource_name }}."
          action: *get
