# Alert rules for scalws. The first expects the scrape job to be named scalws.
groups:
  - name: scalws
    rules:
      - alert: ScalwsAgentDown
        expr: up{job="scalws"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "scalwsd on {{ $labels.instance }} does not answer, so nothing is scaled."
          next_step: "Run systemctl status scalwsd, then scalwsctl status."

      - alert: ScalwsNoReadyWorker
        expr: |
          scalws_app_workers{state="ready"} == 0
            unless ignoring (state) scalws_app_state{state=~"sleeping|stopping|stopped"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.tenant }}/{{ $labels.app }} has no ready worker."
          next_step: "Run scalwsctl status, then scalwsctl logs {{ $labels.tenant }}/{{ $labels.app }}."

      - alert: ScalwsCrashLoop
        # A worker that lives for a while between crashes must not restart the wait.
        expr: max_over_time(scalws_app_state{state="crash-loop"}[2m]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A worker of {{ $labels.tenant }}/{{ $labels.app }} keeps failing."
          next_step: "Run scalwsctl logs {{ $labels.tenant }}/{{ $labels.app }}."

      - alert: ScalwsHighErrorRate
        expr: |
          rate(scalws_app_errors_total[5m]) / rate(scalws_app_request_duration_seconds_count[5m]) > 0.05
            and increase(scalws_app_errors_total[5m]) >= 5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the answers of {{ $labels.tenant }}/{{ $labels.app }} are 5xx."
          next_step: "Run scalwsctl logs {{ $labels.tenant }}/{{ $labels.app }}."

      - alert: ScalwsRequestsRejected
        expr: rate(scalws_app_rejected_total[5m]) > 0
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.tenant }}/{{ $labels.app }} turns requests away."
          next_step: "Run scalwsctl explain {{ $labels.tenant }}/{{ $labels.app }} to see what keeps it from growing."

      - alert: ScalwsHeldAtMaximum
        expr: |
          scalws_app_target_workers >= scalws_app_max_workers
            and avg_over_time(scalws_app_in_flight_requests[5m]) > scalws_app_max_workers * scalws_app_target_concurrency
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }}/{{ $labels.app }} has more load than its most workers are meant to carry."
          next_step: "Raise workers.max if the host has room, then run scalwsctl reload."

      - alert: ScalwsMemoryNearLimit
        # File cache fills any limit harmlessly, so the working set counts where an app reports it.
        expr: |
          (
            max without (app) (scalws_app_memory_working_set_ratio)
              or scalws_tenant_memory_bytes / scalws_tenant_memory_limit_bytes
          ) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }} uses {{ $value | humanizePercentage }} of its memory limit."
          next_step: "Raise limits.memory, or set workers.max_memory to recycle workers that leak."

      - alert: ScalwsOOMKills
        expr: increase(scalws_tenant_oom_kills_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The kernel killed a process of {{ $labels.tenant }} for lack of memory."
          next_step: "Find it with journalctl -k -g oom-kill, then raise limits.memory or set workers.max_memory."

      - alert: ScalwsPoolExhausted
        expr: rate(scalws_pool_exhaustions_total[5m]) > 0 or scalws_pool_waiting_acquires > 0
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "Acquires find no room in {{ $labels.tenant }}/{{ $labels.pool }}."
          next_step: "Run scalwsctl explain {{ $labels.tenant }}/{{ $labels.pool }}; raise sessions.max_active, or acquire with a ttl."

      - alert: ScalwsConfigRefused
        expr: scalws_config_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "scalwsd on {{ $labels.instance }} refused its configuration, and runs an older one."
          next_step: "Mend what scalwsctl status names, then run scalwsctl reload."
