# House rules for a GitOps cluster. One file serves `check`, `scan` and the chart's `config`.
version: 1
vpa:
  contract:
    updateModes: [InPlaceOrRecreate, "Off"]
    minReplicas: 1
    controlledValues: RequestsOnly
    requireMaxAllowed: true
    requireCoverage: true
  exemptions:
    - rule: vpa-coverage
      kind: Deployment
      namespace: batch
      name: "worker-*"
      reason: Scaled to zero between jobs.
    - rule: vpa-missing-target
      kind: Deployment
      namespace: gateway
      name: "envoy-*"
      reason: The gateway controller makes these at run time.
