//! The little that the VPA rules need to know about an object. Indexes keep this and no more.

use super::budget::DisruptionBudget;
use crate::config::Config;
use crate::json::{Node, Path};
use crate::names::REPLACES;
use crate::review::Object;

pub const VPA: (&str, &str) = ("autoscaling.k8s.io", "VerticalPodAutoscaler");
pub const HPA: (&str, &str) = ("autoscaling", "HorizontalPodAutoscaler");
pub const SCALED_OBJECT: (&str, &str) = ("keda.sh", "ScaledObject");
pub const PDB: (&str, &str) = ("policy", "PodDisruptionBudget");

/// An object within a namespace. Its `apiVersion` plays no part.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub kind: Box<str>,
    pub name: Box<str>,
}

impl Reference {
    fn read(node: Node) -> Self {
        let [kind, name] = node.pick(["kind", "name"]).map(text);
        Reference { kind, name }
    }
}

impl std::fmt::Display for Reference {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", self.kind, self.name)
    }
}

fn text(node: Node) -> Box<str> {
    node.text().into()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Known {
    pub id: Reference,
    pub namespace: Box<str>,
    /// RFC 3339, which sorts by time. Empty in a manifest.
    pub created: Box<str>,
    pub is_deleting: bool,
    pub controller: Option<Box<Reference>>,
    pub detail: Detail,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    Vpa(Vpa),
    Scaler(Scaler),
    Budget(DisruptionBudget),
    /// Any other object, since a VPA may target a custom resource.
    Workload(Workload),
}

impl Known {
    pub fn read(group: &str, kind: &str, namespace: &str, object: &Object, config: &Config) -> Self {
        let detail = match (group, kind) {
            VPA => Detail::Vpa(Vpa::read(object)),
            HPA => Detail::Scaler(Scaler::read_hpa(object.spec)),
            SCALED_OBJECT => Detail::Scaler(Scaler::read_keda(object.spec)),
            PDB => Detail::Budget(DisruptionBudget::read(object.spec)),
            _ => Detail::Workload(Workload::read(object, config.kind(group, kind).and_then(|kind| kind.template()))),
        };
        let controller = object.owners.items().find(|owner| owner.get("controller").is_true());
        Known {
            id: Reference { kind: kind.into(), name: text(object.name) },
            namespace: namespace.into(),
            created: text(object.root.get("metadata").get("creationTimestamp")),
            is_deleting: object.is_deleting(),
            controller: controller.map(|owner| Box::new(Reference::read(owner))),
            detail,
        }
    }

    pub fn vpa(&self) -> Option<&Vpa> {
        if let Detail::Vpa(vpa) = &self.detail { Some(vpa) } else { None }
    }

    pub fn scaler(&self) -> Option<&Scaler> {
        if let Detail::Scaler(scaler) = &self.detail { Some(scaler) } else { None }
    }

    pub fn workload(&self) -> Option<&Workload> {
        if let Detail::Workload(workload) = &self.detail { Some(workload) } else { None }
    }

    /// What an autoscaler scales, if it names both a kind and a name.
    pub fn target(&self) -> Option<&Reference> {
        let target = self.vpa().map(|vpa| &vpa.target).or(self.scaler().map(|scaler| &scaler.target))?;
        (!target.kind.is_empty() && !target.name.is_empty()).then_some(target)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Cpu,
    Memory,
}

impl Resource {
    pub const BOTH: [Resource; 2] = [Resource::Cpu, Resource::Memory];

    pub fn name(self) -> &'static str {
        if self == Resource::Cpu { "cpu" } else { "memory" }
    }

    fn read(node: Node) -> Option<Self> {
        Resource::BOTH.into_iter().find(|resource| resource.name() == node.text())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Vpa {
    pub target: Reference,
    pub target_api_version: Box<str>,
    /// `None` means `Recreate`.
    pub mode: Option<Box<str>>,
    pub min_replicas: Option<i64>,
    pub policies: Box<[Policy]>,
    pub has_boost: bool,
    pub replaces: Option<Box<str>>,
    /// A mode that was written as a bare `Off`, which YAML 1.1 reads as false.
    pub bare_off: Option<Box<Path<'static>>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub container: Box<str>,
    ignores: [bool; 2],
    pub controlled_values: Option<Box<str>>,
    ceilings: [Option<Box<str>>; 2],
}

impl Policy {
    pub fn path(index: usize) -> Path<'static> {
        Path::of(&["spec", "resourcePolicy", "containerPolicies"]).index(index)
    }

    pub fn controls(&self, resource: Resource) -> bool {
        let [cpu, memory] = self.ignores;
        !if resource == Resource::Cpu { cpu } else { memory }
    }

    pub fn controlled(&self) -> impl Iterator<Item = Resource> {
        Resource::BOTH.into_iter().filter(|resource| self.controls(*resource))
    }

    pub fn ceiling(&self, resource: Resource) -> Option<&str> {
        let [cpu, memory] = &self.ceilings;
        if resource == Resource::Cpu { cpu } else { memory }.as_deref()
    }

    fn read(policy: Node) -> Self {
        let [container, mode, resources, values, ceilings] =
            policy.pick(["containerName", "mode", "controlledResources", "controlledValues", "maxAllowed"]);
        let is_listed =
            |resource| !resources.exists() || resources.items().any(|item| Resource::read(item) == Some(resource));
        let ceiling = |value: Node| value.exists().then(|| value.as_str().unwrap_or(value.raw().into()).into());
        Policy {
            container: text(container),
            ignores: Resource::BOTH.map(|resource| is_off(mode) || !is_listed(resource)),
            controlled_values: values.as_str().map(Into::into),
            ceilings: ceilings.pick(["cpu", "memory"]).map(ceiling),
        }
    }
}

fn is_off(mode: Node) -> bool {
    mode.text() == "Off" || mode.raw() == "false"
}

impl Vpa {
    pub fn mode(&self) -> &str {
        self.mode.as_deref().unwrap_or("Recreate")
    }

    /// A startup boost changes pods whatever the mode.
    pub fn is_active(&self) -> bool {
        self.mode() != "Off" || self.has_boost
    }

    /// A named policy replaces `*` whole. `None` means that the container is fully controlled.
    pub fn policy_for(&self, container: &str) -> Option<(usize, &Policy)> {
        let named = |name: &str| self.policies.iter().enumerate().find(|(_, policy)| &*policy.container == name);
        named(container).or_else(|| named("*"))
    }

    fn read(object: &Object) -> Self {
        let [target, update, resources, boost] =
            object.spec.pick(["targetRef", "updatePolicy", "resourcePolicy", "startupBoost"]);
        let (mode, policies) = (update.get("updateMode"), resources.get("containerPolicies"));
        let bare_off = match policies.items().position(|policy| policy.get("mode").raw() == "false") {
            _ if mode.raw() == "false" => Some(Path::of(&["spec", "updatePolicy", "updateMode"])),
            index => index.map(|index| Policy::path(index).key("mode")),
        };
        Vpa {
            target: Reference::read(target),
            target_api_version: text(target.get("apiVersion")),
            mode: if is_off(mode) {
                Some("Off".into())
            } else {
                mode.as_str().filter(|mode| !mode.is_empty()).map(Into::into)
            },
            min_replicas: update.get("minReplicas").as_i64(),
            policies: policies.items().take(MAX_CONTAINERS).map(Policy::read).collect(),
            has_boost: boost.exists() || policies.items().any(|policy| policy.get("startupBoost").exists()),
            replaces: object
                .annotations
                .get(REPLACES)
                .as_str()
                .or(object.labels.get(REPLACES).as_str())
                .map(Into::into),
            bare_off: bare_off.map(Box::new),
        }
    }
}

/// Policies, goals and containers are matched against each other, so their number is bounded.
const MAX_CONTAINERS: usize = 128;

/// An HPA or a KEDA ScaledObject.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaler {
    pub target: Reference,
    pub min_replicas: i64,
    pub goals: Box<[Goal]>,
}

/// A `Utilization` goal, the only kind that divides by the request.
#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    pub resource: Resource,
    pub container: Option<Box<str>>,
    pub field: Path<'static>,
}

impl Scaler {
    fn read_hpa(spec: Node) -> Self {
        let [target, min, metrics] = spec.pick(["scaleTargetRef", "minReplicas", "metrics"]);
        let goal = |(index, metric): (usize, Node)| {
            let source = metric.get(if metric.get("type").text() == "ContainerResource" {
                "containerResource"
            } else {
                "resource"
            });
            let goal = source.get("target");
            let is_utilization = goal.get("averageUtilization").exists() && !goal.get("averageValue").exists()
                || goal.get("type").text() == "Utilization"
                || source.get("targetAverageUtilization").exists();
            Some(Goal {
                resource: Resource::read(source.get("name")).filter(|_| is_utilization)?,
                container: source.get("container").as_str().map(Into::into),
                field: Path::of(&["spec", "metrics"]).index(index),
            })
        };
        // With no metrics, and so in `autoscaling/v1`, an HPA follows CPU utilization.
        let goals = match metrics.items().next() {
            None => [Goal { resource: Resource::Cpu, container: None, field: Path::of(&["spec"]) }].into(),
            Some(_) => metrics.items().enumerate().filter_map(goal).take(MAX_CONTAINERS).collect(),
        };
        Scaler { target: Reference::read(target), min_replicas: min.as_i64().unwrap_or(1), goals }
    }

    fn read_keda(spec: Node) -> Self {
        let [target, min, triggers] = spec.pick(["scaleTargetRef", "minReplicaCount", "triggers"]);
        let goal = |(index, trigger): (usize, Node)| {
            let [resource, metric_type, metadata] = trigger.pick(["type", "metricType", "metadata"]);
            let is_utilization = metric_type.as_str().unwrap_or_else(|| metadata.get("type").text()) == "Utilization";
            Some(Goal {
                resource: Resource::read(resource).filter(|_| is_utilization)?,
                container: metadata.get("containerName").as_str().filter(|name| !name.is_empty()).map(Into::into),
                field: Path::of(&["spec", "triggers"]).index(index),
            })
        };
        let mut target = Reference::read(target);
        if target.kind.is_empty() {
            target.kind = "Deployment".into();
        }
        let goals = triggers.items().enumerate().filter_map(goal).take(MAX_CONTAINERS).collect();
        Scaler { target, min_replicas: min.as_i64().unwrap_or(0), goals }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// The rollouts guard covers its kind, so it is one that should have a VPA.
    pub runs_pods: bool,
    pub replicas: Option<i64>,
    /// Empty if the object shows no pod template, as an operator's resource may not.
    pub containers: Box<[Box<str>]>,
    pub init_containers: Box<[Box<str>]>,
    pub pod_labels: Box<[(Box<str>, Box<str>)]>,
}

impl Workload {
    fn read(object: &Object, configured: Option<&Path>) -> Self {
        let usual = [object.spec, object.spec.get("jobTemplate").get("spec")].map(|spec| spec.get("template"));
        let template = configured
            .map(|path| object.root.at(path))
            .or(usual.into_iter().find(|node| node.exists()))
            .unwrap_or_default();
        let [metadata, pod] = template.pick(["metadata", "spec"]);
        let [containers, init_containers] = (pod.pick(["containers", "initContainers"]))
            .map(|list| list.items().take(MAX_CONTAINERS).map(|container| text(container.get("name"))).collect());
        Workload {
            runs_pods: configured.is_some(),
            replicas: object.spec.get("replicas").as_i64(),
            containers,
            init_containers,
            pod_labels: metadata.get("labels").entries().map(|(key, value)| (key.into(), text(value))).collect(),
        }
    }
}
