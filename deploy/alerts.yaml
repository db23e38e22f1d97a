# Example alerts for Prometheus. They assume a scrape job named "ingot" that has every replica as a target.
groups:
  - name: ingot
    rules:
      - alert: IngotDown
        expr: up{job="ingot"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} does not answer." }
      - alert: IngotDatabaseDown
        expr: ingot_database_up == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot reach PostgreSQL." }
      - alert: IngotDegraded
        expr: ingot_degraded > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot do all its work. Its /readyz says why." }
      - alert: IngotMachinesHeld
        expr: max(ingot_hardware_held) > 0
        labels: { severity: warning }
        annotations: { summary: "The database was restored. {{ $value }} machines wait for: ingot hardware resume" }
      - alert: IngotDeadlinesLate
        expr: max(ingot_deadline_lag_seconds) > 60
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "Workflows are not timed out when they should be. Read the server's log." }
      - alert: IngotWorkflowsFailing
        expr: |
          sum(max by (state) (ingot_workflows_recently_ended{state=~"failed|timeout"})) >= 3
          > sum(max by (state) (ingot_workflows_recently_ended)) / 4
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Over a quarter of the last hour's workflows failed." }
      - alert: IngotMachinesQuarantined
        expr: max(ingot_hardware{phase="quarantined"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "A wipe failed. See: ingot hardware list --phase quarantined" }
      - alert: IngotNetworkUnserved
        expr: max(ingot_networks_unserved) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Machines cannot netboot on a Network. See: ingot network list" }
      - alert: IngotPoolNearlyFull
        expr: max by (network) (ingot_dhcp_pool_used_ratio) > 0.9
        for: 15m
        labels: { severity: warning }
        annotations: { summary: 'The DHCP pool of {{ or $labels.network "a Network" }} is nearly full.' }
      - alert: IngotBackupOld
        expr: time() - max(ingot_last_backup_timestamp_seconds) > 2 * 86400
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "There has been no backup for two days." }
      - alert: IngotTokenExpiring
        expr: max(ingot_tokens_expiring) > 0
        labels: { severity: info }
        annotations: { summary: "A token expires within a week. See: ingot token list" }
