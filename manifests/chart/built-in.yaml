# The kinds that are covered with no config file. The chart holds the same list.
- group: apps
  kind: Deployment
  resource: deployments
  podTemplate: spec.template
  metadata:
    keepRevision: true
- group: apps
  kind: StatefulSet
  resource: statefulsets
  podTemplate: spec.template
- group: apps
  kind: DaemonSet
  resource: daemonsets
  podTemplate: spec.template
- group: compute.datumapis.com
  kind: WorkloadDeployment
  resource: workloaddeployments
  podTemplate: spec.template
  metadata:
    protect:
      - annotation: compute.datumapis.com/expected-referenced-data
- group: clickhouse-keeper.altinity.com
  kind: ClickHouseKeeperInstallation
  resource: clickhousekeeperinstallations
- group: clickhouse.altinity.com
  kind: ClickHouseInstallation
  resource: clickhouseinstallations
- group: clickhouse.altinity.com
  kind: ClickHouseInstallationTemplate
  resource: clickhouseinstallationtemplates
- group: autoscaling.k8s.io
  kind: VerticalPodAutoscaler
  resource: verticalpodautoscalers
- group: autoscaling
  kind: HorizontalPodAutoscaler
  resource: horizontalpodautoscalers
- group: keda.sh
  kind: ScaledObject
  resource: scaledobjects
- group: policy
  kind: PodDisruptionBudget
  resource: poddisruptionbudgets
