# Written by manifests/render from rules.yaml.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: churnguard
spec:
  groups:
    # These need no churnguard metric, and cover every controller-runtime controller.
    - name: controllers
      rules:
        - alert: ReconcileStorm
          expr: |
            sum by (job, namespace, name) (rate(workqueue_adds_total{job!~".*(apiserver|kube-controller-manager|kube-scheduler|kubelet).*"}[5m])) > 1
            and
            sum by (job, namespace, name) (avg_over_time(workqueue_depth[5m])) < 1
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: Controller {{ $labels.name }} keeps reconciling with no backlog, so it is probably waking itself.
            runbook_url: docs/runbook.md#reconcilestorm
        # Backoff spaces retries about 17 minutes apart. Over a short window the ratio is often 0/0,
        # and the alert would keep resolving.
        - alert: PersistentReconcileErrors
          expr: |
            sum by (job, namespace, controller) (increase(controller_runtime_reconcile_errors_total[2h]))
            /
            sum by (job, namespace, controller) (increase(controller_runtime_reconcile_total[2h])) > 0.5
            and
            sum by (job, namespace, controller) (increase(controller_runtime_reconcile_errors_total[2h])) > 4
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: Most reconciles of controller {{ $labels.controller }} fail.
            runbook_url: docs/runbook.md#persistentreconcileerrors
    - name: churnguard
      rules:
        - alert: ChurnguardStorm
          expr: max by (pattern, kind, namespace) (churnguard_active_loops{storm="true"}) > 0
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: A {{ $labels.pattern }} loop on {{ $labels.kind }}{{ with $labels.namespace }} in {{ . }}{{ end }} stores two or more versions a second. `churnguard top` names the writers.
            runbook_url: docs/runbook.md#churnguardstorm
        - alert: ChurnguardFight
          expr: max by (kind, namespace) (churnguard_active_loops{pattern="fight", writers="several", storm="false"}) > 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: Two writers keep undoing each other on {{ $labels.kind }}{{ with $labels.namespace }} in {{ . }}{{ end }}. `churnguard top` names them.
            runbook_url: docs/runbook.md#churnguardfight
        - alert: ChurnguardLoop
          expr: max by (pattern, kind, namespace) (churnguard_active_loops) > 0
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: A {{ $labels.pattern }} loop is under way on {{ $labels.kind }}{{ with $labels.namespace }} in {{ . }}{{ end }}. `churnguard top` names the object and its writers.
            runbook_url: docs/runbook.md#churnguardloop
        - alert: ChurnguardBreakerActing
          expr: sum by (namespace) (increase(churnguard_actions_total{rule="breaker", mode="enforce"}[30m])) > 0
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: A breaker{{ with $labels.namespace }} in {{ . }}{{ end }} has been slowing a loop for an hour, and the controller still needs its fix. `churnguard top` names it.
            runbook_url: docs/runbook.md#churnguardbreakeracting
        - alert: ChurnguardBlockLeftStanding
          expr: max(churnguard_oldest_block_age_seconds) > 86400
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A policy of `churnguard block` has been refusing writes for more than a day. `churnguard top` lists it.
            runbook_url: docs/runbook.md#churnguardblockleftstanding
        - alert: ChurnguardBlind
          expr: max(max_over_time(churnguard_unwatched_resources[5m])) > 0
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: churnguard cannot watch some resources, so it would miss a loop on them. `churnguard top` lists them.
            runbook_url: docs/runbook.md#churnguardblind
        - alert: ChurnguardRolloutHeldTooLong
          expr: max(churnguard_oldest_held_rollout_age_seconds) > 900
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A restart has been held for more than 15 minutes.
            runbook_url: docs/runbook.md#churnguardrolloutheldtoolong
        - alert: ChurnguardDown
          expr: absent(churnguard_ready == 1)
          for: 3m
          labels:
            severity: critical
          annotations:
            summary: No churnguard pod is ready, so writes pass unguarded, or fail where a kind fails closed.
            runbook_url: docs/runbook.md#churnguarddown
        - alert: ChurnguardFailingOpen
          expr: sum(rate(apiserver_admission_webhook_fail_open_count{name=~".+[.]churnguard[.]dev"}[5m])) > 0
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: The API server cannot call churnguard, and lets writes pass unguarded.
            runbook_url: docs/runbook.md#churnguardfailingopen
        - alert: ChurnguardCannotDecide
          expr: sum by (guard, reason) (rate(churnguard_undecided_total[10m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The {{ $labels.guard }} guard keeps allowing writes that it cannot judge ({{ $labels.reason }}).
            runbook_url: docs/runbook.md#churnguardcannotdecide
        - alert: ChurnguardMissingPermission
          expr: sum by (resource) (rate(churnguard_api_errors_total{reason="forbidden"}[10m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: churnguard lacks a permission on {{ $labels.resource }}.
            runbook_url: docs/runbook.md#churnguardmissingpermission
        - alert: ChurnguardKindNotRegistered
          expr: max(churnguard_unregistered_kinds) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Writes of a configured kind do not reach churnguard.
            runbook_url: docs/runbook.md#churnguardkindnotregistered
        - alert: ChurnguardKindNotWatched
          expr: max(churnguard_unwatched_kinds) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: churnguard cannot watch a configured kind, so its restarts pass and are not held.
            runbook_url: docs/runbook.md#churnguardkindnotwatched
        - alert: ChurnguardCertificateExpiring
          expr: min(churnguard_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: churnguard's serving certificate expires within a week.
            runbook_url: docs/runbook.md#churnguardcertificateexpiring
        - alert: ChurnguardBadConfig
          expr: min(churnguard_config_valid) == 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: churnguard's config file is bad. Running pods keep the last good one, and new ones cannot start.
            runbook_url: docs/runbook.md#churnguardbadconfig
        - alert: ChurnguardVpaViolations
          expr: max by (rule) (churnguard_vpa_violations) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The cluster holds VPAs that break {{ $labels.rule }}. `churnguard scan` lists them.
            runbook_url: docs/runbook.md#churnguardvpaviolations
        # The window bridges a change of leader, and the wait outlasts the default grace period.
        - alert: ChurnguardOrphans
          expr: max by (kind) (max_over_time(churnguard_orphans{kept="false"}[5m])) > 0
          for: 2h
          labels:
            severity: warning
          annotations:
            summary: Objects of kind {{ $labels.kind }} have outlived their parent. `churnguard scan` lists them.
            runbook_url: docs/runbook.md#churnguardorphans
        - alert: ChurnguardOrphanSweepBlocked
          expr: max by (kind, reason) (max_over_time(churnguard_orphan_sweep_blocked[5m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Orphans of kind {{ $labels.kind }} cannot be judged or deleted ({{ $labels.reason }}).
            runbook_url: docs/runbook.md#churnguardorphansweepblocked
