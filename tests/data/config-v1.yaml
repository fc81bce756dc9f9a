version: 1
mode: dry-run
exempt:
  namespaces: [kube-system, "sandbox-*"]
  users: ["system:serviceaccount:backup:*"]
resources:
  - group: example.com
    kind: Widget
    enabled: true
    resource: widgets
    failurePolicy: Fail
    podTemplate: spec.template
    metadata:
      action: reject
      learn: false
      keepRevision: false
      protect:
        - annotation: example.com/expected-*
        - templateAnnotation: kubectl.kubernetes.io/restartedAt
        - label: example.com/tier
          removableBy: ["system:serviceaccount:tiers:*"]
    quantities:
      action: warn
      paths: ["spec.nodePools[].diskSize"]
    orphans:
      action: delete
      gracePeriod: 1h
      sweepInterval: 1m
      maxDeletesPerSweep: 10
      parents:
        - group: resourcemanager.miloapis.com
          kind: Project
          resource: projects
          label: meta.datumapis.com/upstream-cluster-name
          pattern: '^cluster-(?:.*_)?(.+)$'
          kubeconfig: /etc/churnguard/projects
rollouts:
  action: reject
  minInterval: 500ms
  maxInterval: 1m30s
  rate: 0.5
  burst: 10
  triggers:
    - annotation: checksum/*
    - env: CONFIG_HASH
vpa:
  allowOffDuplicates: true
  contract:
    updateModes: [InPlaceOrRecreate, "Off"]
    minReplicas: 1
    controlledValues: RequestsOnly
    requireMaxAllowed: true
    requireCoverage: true
  exemptions:
    - {rule: vpa-coverage, kind: Deployment, namespace: batch, name: "worker-*", reason: Scaled to zero.}
loops:
  window: 20m
  maxGap: 3s
  minDuration: 5s
  fightCycles: 3
  noOpWrites: 35
  hotWrites: 35
  recreations: 4
