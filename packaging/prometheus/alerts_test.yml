# For promtool test rules. Each case has series that must fire, and series that must not.
rule_files: [alerts.yml]
tests:
  - name: ScalwsAgentDown spares another job, and one missed scrape
    interval: 1m
    input_series:
      - {series: 'up{job="scalws",instance="web1"}', values: 0x20}
      - {series: 'up{job="scalws",instance="web2"}', values: 1x18 0 0}
      - {series: 'up{job="node",instance="web1"}', values: 0x20}
    alert_rule_test:
      - alertname: ScalwsAgentDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: scalws, instance: web1}
            exp_annotations:
              summary: scalwsd on web1 does not answer, so nothing is scaled.
              next_step: Run systemctl status scalwsd, then scalwsctl status.

  - name: ScalwsNoReadyWorker spares apps that sleep, are stopped or have a worker
    interval: 1m
    input_series:
      - {series: 'scalws_app_workers{tenant="acme",app="shop",state="ready"}', values: 0x20}
      - {series: 'scalws_app_state{tenant="acme",app="shop",state="sleeping"}', values: 0x20}
      - {series: 'scalws_app_state{tenant="acme",app="shop",state="starting"}', values: 1x20}
      - {series: 'scalws_app_workers{tenant="acme",app="wiki",state="ready"}', values: 0x20}
      - {series: 'scalws_app_state{tenant="acme",app="wiki",state="sleeping"}', values: 1x20}
      - {series: 'scalws_app_workers{tenant="acme",app="old",state="ready"}', values: 0x20}
      - {series: 'scalws_app_state{tenant="acme",app="old",state="stopped"}', values: 1x20}
      - {series: 'scalws_app_workers{tenant="acme",app="blog",state="ready"}', values: 1x20}
    alert_rule_test:
      - alertname: ScalwsNoReadyWorker
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, state: ready, tenant: acme, app: shop}
            exp_annotations:
              summary: acme/shop has no ready worker.
              next_step: Run scalwsctl status, then scalwsctl logs acme/shop.

  - name: ScalwsCrashLoop spares a loop that ended
    interval: 1m
    input_series:
      - {series: 'scalws_app_state{tenant="acme",app="shop",state="crash-loop"}', values: 1x17 0 1 1}
      - {series: 'scalws_app_state{tenant="acme",app="blog",state="crash-loop"}', values: 1x10 0x9}
    alert_rule_test:
      - alertname: ScalwsCrashLoop
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, state: crash-loop, tenant: acme, app: shop}
            exp_annotations:
              summary: A worker of acme/shop keeps failing.
              next_step: Run scalwsctl logs acme/shop.

  - name: ScalwsHighErrorRate spares a low ratio, and a handful of errors
    interval: 1m
    input_series:
      - {series: 'scalws_app_errors_total{tenant="acme",app="shop"}', values: 0+10x20}
      - {series: 'scalws_app_request_duration_seconds_count{tenant="acme",app="shop"}', values: 0+100x20}
      - {series: 'scalws_app_errors_total{tenant="acme",app="blog"}', values: 0+4x20}
      - {series: 'scalws_app_request_duration_seconds_count{tenant="acme",app="blog"}', values: 0+100x20}
      - {series: 'scalws_app_errors_total{tenant="acme",app="wiki"}', values: 0+0.5x20}
      - {series: 'scalws_app_request_duration_seconds_count{tenant="acme",app="wiki"}', values: 0+1x20}
    alert_rule_test:
      - alertname: ScalwsHighErrorRate
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, tenant: acme, app: shop}
            exp_annotations:
              summary: 10% of the answers of acme/shop are 5xx.
              next_step: Run scalwsctl logs acme/shop.

  - name: ScalwsRequestsRejected spares one burst
    interval: 1m
    input_series:
      - {series: 'scalws_app_rejected_total{tenant="acme",app="shop"}', values: 0+3x20}
      - {series: 'scalws_app_rejected_total{tenant="acme",app="blog"}', values: 0x15 50x4}
    alert_rule_test:
      - alertname: ScalwsRequestsRejected
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme, app: shop}
            exp_annotations:
              summary: The queue of acme/shop turns requests away.
              next_step: Run scalwsctl explain acme/shop to see what keeps it from growing.

  - name: ScalwsHeldAtMaximum spares an app at its maximum with little load, and one that can grow
    interval: 1m
    input_series:
      - {series: 'scalws_app_target_workers{tenant="acme",app="shop"}', values: 4x20}
      - {series: 'scalws_app_max_workers{tenant="acme",app="shop"}', values: 4x20}
      - {series: 'scalws_app_target_concurrency{tenant="acme",app="shop"}', values: 8x20}
      - {series: 'scalws_app_in_flight_requests{tenant="acme",app="shop"}', values: 40x20}
      - {series: 'scalws_app_target_workers{tenant="acme",app="blog"}', values: 4x20}
      - {series: 'scalws_app_max_workers{tenant="acme",app="blog"}', values: 4x20}
      - {series: 'scalws_app_target_concurrency{tenant="acme",app="blog"}', values: 8x20}
      - {series: 'scalws_app_in_flight_requests{tenant="acme",app="blog"}', values: 10x20}
      - {series: 'scalws_app_target_workers{tenant="acme",app="wiki"}', values: 2x20}
      - {series: 'scalws_app_max_workers{tenant="acme",app="wiki"}', values: 4x20}
      - {series: 'scalws_app_target_concurrency{tenant="acme",app="wiki"}', values: 8x20}
      - {series: 'scalws_app_in_flight_requests{tenant="acme",app="wiki"}', values: 40x20}
    alert_rule_test:
      - alertname: ScalwsHeldAtMaximum
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme, app: shop}
            exp_annotations:
              summary: acme/shop has more load than its most workers are meant to carry.
              next_step: Raise workers.max if the host has room, then run scalwsctl reload.

  - name: ScalwsMemoryNearLimit spares file cache, and a tenant with no limit
    interval: 1m
    input_series:
      - {series: 'scalws_tenant_memory_bytes{tenant="acme"}', values: 99x20}
      - {series: 'scalws_tenant_memory_bytes{tenant="cached"}', values: 99x20}
      - {series: 'scalws_tenant_memory_bytes{tenant="pools"}', values: 99x20}
      - {series: 'scalws_tenant_memory_bytes{tenant="free"}', values: 99x20}
      - {series: 'scalws_tenant_memory_limit_bytes{tenant="acme"}', values: 100x20}
      - {series: 'scalws_tenant_memory_limit_bytes{tenant="cached"}', values: 100x20}
      - {series: 'scalws_tenant_memory_limit_bytes{tenant="pools"}', values: 100x20}
      - {series: 'scalws_app_memory_working_set_ratio{tenant="acme",app="shop"}', values: 0.95x20}
      - {series: 'scalws_app_memory_working_set_ratio{tenant="cached",app="shop"}', values: 0.4x20}
    alert_rule_test:
      - alertname: ScalwsMemoryNearLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme}
            exp_annotations:
              summary: acme uses 95% of its memory limit.
              next_step: Raise limits.memory, or set workers.max_memory to recycle workers that leak.
          - exp_labels: {severity: warning, tenant: pools}
            exp_annotations:
              summary: pools uses 99% of its memory limit.
              next_step: Raise limits.memory, or set workers.max_memory to recycle workers that leak.

  - name: ScalwsOOMKills spares old kills
    interval: 1m
    input_series:
      - {series: 'scalws_tenant_oom_kills_total{tenant="acme"}', values: 0x17 1x2}
      - {series: 'scalws_tenant_oom_kills_total{tenant="calm"}', values: 3x20}
    alert_rule_test:
      - alertname: ScalwsOOMKills
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme}
            exp_annotations:
              summary: The kernel killed a process of acme for lack of memory.
              next_step: Find it with journalctl -k -g oom-kill, then raise limits.memory or set workers.max_memory.

  - name: ScalwsPoolExhausted spares one exhaustion
    interval: 1m
    input_series:
      - {series: 'scalws_pool_exhaustions_total{tenant="acme",pool="refusing"}', values: 0+1x20}
      - {series: 'scalws_pool_exhaustions_total{tenant="acme",pool="stuck"}', values: 1x20}
      - {series: 'scalws_pool_waiting_acquires{tenant="acme",pool="stuck"}', values: 1x20}
      - {series: 'scalws_pool_exhaustions_total{tenant="acme",pool="calm"}', values: 0x15 1x4}
    alert_rule_test:
      - alertname: ScalwsPoolExhausted
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme, pool: refusing}
            exp_annotations:
              summary: Acquires find no room in acme/refusing.
              next_step: Run scalwsctl explain acme/refusing; raise sessions.max_active, or acquire with a ttl.
          - exp_labels: {severity: warning, tenant: acme, pool: stuck}
            exp_annotations:
              summary: Acquires find no room in acme/stuck.
              next_step: Run scalwsctl explain acme/stuck; raise sessions.max_active, or acquire with a ttl.

  - name: ScalwsConfigRefused spares one that was mended
    interval: 1m
    input_series:
      - {series: 'scalws_config_refused{instance="web1"}', values: 1x20}
      - {series: 'scalws_config_refused{instance="web2"}', values: 1x15 0x4}
    alert_rule_test:
      - alertname: ScalwsConfigRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: web1}
            exp_annotations:
              summary: scalwsd on web1 refused its configuration, and runs an older one.
              next_step: Mend what scalwsctl status names, then run scalwsctl reload.
