//! The users that Kubernetes' own components write as.

/// The controller manager gives each controller one of these ServiceAccounts in `kube-system`.
/// Other programs live there too, so the namespace alone says nothing.
const CONTROLLER_ACCOUNTS: &[&str] = &[
    "attachdetach-controller",
    "bootstrap-signer",
    "certificate-controller",
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "disruption-controller",
    "endpoint-controller",
    "endpointslice-controller",
    "endpointslicemirroring-controller",
    "ephemeral-volume-controller",
    "expand-controller",
    "generic-garbage-collector",
    "horizontal-pod-autoscaler",
    "job-controller",
    "legacy-service-account-token-cleaner",
    "namespace-controller",
    "node-controller",
    "persistent-volume-binder",
    "pod-garbage-collector",
    "pv-protection-controller",
    "pvc-protection-controller",
    "replicaset-controller",
    "replication-controller",
    "resource-claim-controller",
    "resourcequota-controller",
    "root-ca-cert-publisher",
    "route-controller",
    "selinux-warning-controller",
    "service-account-controller",
    "service-cidrs-controller",
    "service-controller",
    "statefulset-controller",
    "token-cleaner",
    "ttl-after-finished-controller",
    "ttl-controller",
    "validatingadmissionpolicy-status-controller",
    "volumeattributesclass-protection-controller",
];

const USERS: &[&str] = &[
    "system:apiserver",
    "system:kube-controller-manager",
    "system:kube-scheduler",
    // GKE. Its `vpa-recommender` also does the work of the HPA controller.
    "system:cloud-controller-manager",
    "system:cluster-autoscaler",
    "system:vpa-recommender",
    // AKS.
    "aksService",
];

pub fn is_control_plane_user(user: &str) -> bool {
    match user.strip_prefix("system:serviceaccount:kube-system:") {
        Some(account) => CONTROLLER_ACCOUNTS.contains(&account),
        None => user.starts_with("system:node:") || USERS.contains(&user),
    }
}
