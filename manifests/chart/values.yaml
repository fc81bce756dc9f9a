image:
  # Name the image that you have built and pushed. A packaged chart names its release's image.
  repository: churnguard
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# churnguard's config file. The webhook rules and the RBAC follow its `resources`.
config: {}

replicas: 2

# Register /validate alone. Nothing is ever patched: what would be restored gets 403, and what would
# be held gets 429.
validatingOnly: false
# Let churnguard make the webhook configurations churnguard-breakers, with which breakers and probes reach
# any kind. Unset, it is on with churnguard's own certificate and off with yours.
breakerWebhook: null
# For each kind that sets no `failurePolicy` of its own in `config.resources`.
failurePolicy: Ignore
timeoutSeconds: 3
# For both webhook configurations.
webhookAnnotations: {}

# Where a pod listens. The Service's ports stay 8443 and 8080. A private GKE cluster needs port 10250.
port: 8443
adminPort: 8080
# For a control plane that cannot reach pods, as on EKS with another CNI. Each pod then needs a node of
# its own, with both ports free.
hostNetwork: false

# Each field replaces the default one. The defaults pass the restricted Pod Security Standard, as user
# and group 65532. On OpenShift they name no user or group.
podSecurityContext: {}
securityContext: {}

certificate:
  # A Secret with tls.crt and tls.key. With none, churnguard makes and rotates its own.
  secretName: ""
  # With a Secret, one of these two: a cert-manager Certificate in this namespace, or a CA in PEM.
  certManagerCertificate: ""
  caBundle: ""
  # A ConfigMap whose ca.crt signed the API server's client certificate. No other caller is admitted.
  clientCAConfigMap: ""

# Kubeconfigs of clusters that hold orphans' parents. Each is mounted at /etc/churnguard/<name>.
parentKubeconfigs: []
#  - name: projects
#    secretName: projects-kubeconfig
#    key: kubeconfig

# The leader names loops on every kind that it may list and watch. `config.watch` turns that off.
# By default it may read everything but Secrets, in the API groups that exist at install or upgrade.
watch:
  # Name each API group that Helm finds in the cluster. Kubernetes' own and the configured kinds' always are.
  discoverGroups: true
  # Groups that come later, or that `helm template` cannot know of.
  extraGroups: []
  # Grant every group, present and future. That includes Secrets.
  allResources: false

# Further rules for the ClusterRole, such as `get` on custom resources that VPAs target.
extraRules: []

resources:
  requests:
    cpu: 100m
    # Half as much again as the measured peak with 10,000 Deployments and 10,000 VPAs.
    memory: 64Mi
  # There is no CPU limit, since throttling would slow every write in the cluster.
  limits:
    memory: 256Mi

networkPolicy:
  enabled: false
  # Peers that may reach each port. An empty list means anyone.
  webhookFrom: []
  adminFrom: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# The alerts, for the Prometheus Operator or the VictoriaMetrics one. `labels` must match its
# ruleSelector: kube-prometheus-stack looks for `release: <the name of its own Helm release>`.
prometheusRule:
  enabled: false
  labels: {}
  # Where your team reads docs/runbook.md.
  runbookUrl: ""
vmRule:
  enabled: false
  labels: {}
  runbookUrl: ""

# The dashboard, as a ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  # Defaults to grafana_dashboard: "1".
  labels: {}
  # Defaults to the release's.
  namespace: ""

# Have `helm uninstall` unregister first, and then release every held rollout.
uninstallHook: true
# How long its Job may take, with the pull of the image.
uninstallTimeoutSeconds: 120

extraArgs: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
