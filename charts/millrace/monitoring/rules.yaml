# The label "millrace" is the name of the pods' StatefulSet. docs/operations.md says what to do.
groups:
  - name: millrace
    rules:
      - alert: MillraceNoLeader
        expr: max by (namespace, millrace) (millrace_raft_is_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.millrace }} has no leader, so its clients wait"}
      - alert: MillracePodDown
        expr: up{millrace!=""} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.millrace }} has a pod that cannot be scraped"}
      - alert: MillraceMemberSilent
        expr: min by (namespace, millrace) (millrace_raft_member_active) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.millrace }} is doing without a member"}
      - alert: MillraceDiskDamaged
        expr: max by (namespace, millrace) (millrace_raft_damaged) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.millrace }} has damage on a disk that is not repaired"}
      - alert: MillraceSendsRefused
        expr: max by (namespace, millrace) (millrace_broker_disk_refusing) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.millrace }} refuses sends for lack of room"}
      - alert: MillraceDiskWillFill
        expr: min by (namespace, millrace) (predict_linear(millrace_broker_disk_free_bytes[1h], 4 * 3600)) < 0 and max by (namespace, millrace) (millrace_broker_lag_seconds) > 1800
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.millrace }} will fill its disk within four hours, while a consumer group is behind"}
      - alert: MillraceConsumerBehind
        expr: max by (namespace, millrace) (millrace_broker_lag_seconds) > 900
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.millrace }} has a consumer group over 15 minutes behind"}
      - alert: MillraceSlowCommits
        expr: histogram_quantile(0.99, sum by (namespace, millrace, le) (rate(millrace_broker_commit_duration_seconds_bucket[5m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.millrace }} takes over 500 ms to commit"}
      - alert: MillraceGroupUnreachable
        expr: max by (namespace, millrace) (millrace_cluster_unreachable_groups) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.millrace }} cannot reach another group of its cluster"}
      - alert: MillraceAnalyzersBehind
        expr: max by (namespace, millrace) (millrace_monitor_lag_bytes) > 64 * 1024 * 1024
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.millrace }} is behind with its trees"}
      - alert: MillraceConfigRefused
        expr: max by (namespace, millrace) (millrace_config_refused) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.millrace }} has files that it cannot load, and would not start on"}
