rule_files: [../../../deploy/alerts.yaml]
tests:
  - name: two replicas report the same failures, which count once
    interval: 1m
    input_series:
      - { series: 'ingot_workflows_recently_ended{instance="a",state="failed"}', values: 2x9 4x9 4x9 }
      - { series: 'ingot_workflows_recently_ended{instance="b",state="failed"}', values: 2x9 4x9 4x9 }
      - { series: 'ingot_workflows_recently_ended{instance="a",state="success"}', values: 1x9 1x9 100x9 }
    alert_rule_test:
      - { eval_time: 9m, alertname: IngotWorkflowsFailing }
      - eval_time: 19m
        alertname: IngotWorkflowsFailing
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Over a quarter of the last hour's workflows failed." }
      - { eval_time: 29m, alertname: IngotWorkflowsFailing }
