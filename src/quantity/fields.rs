//! Which fields of an object are quantities.

use std::sync::LazyLock;

use crate::config::{PathPattern, Segment};
use crate::json::Node;
use crate::review::Object;

const CONTAINER: &[&str] = &["resources.limits.*", "resources.requests.*", "env[].valueFrom.resourceFieldRef.divisor"];
const CLAIM: &[&str] = &["resources.limits.*", "resources.requests.*"];
/// A schema deeper than this is not followed, which bounds the recursion.
const MAX_SCHEMA_DEPTH: usize = 48;

static POD_SPEC: LazyLock<Fields> = LazyLock::new(|| Fields::default().with_pod_spec(""));
static CLAIM_SPEC: LazyLock<Fields> = LazyLock::new(|| Fields::default().with("", CLAIM));

/// A tree of field paths.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    pub is_quantity: bool,
    /// The schema rules out a quantity here, wherever else this field may look like one.
    pub is_ruled_out: bool,
    /// Pod specs and volume claims may be anywhere below, and are recognised by their shape.
    pub is_open: bool,
    children: Vec<(Segment, Fields)>,
}

impl Fields {
    pub fn of_kind(group: &str, kind: &str, configured: &[PathPattern]) -> Self {
        let fields = Fields::default();
        let mut fields = match (group, kind) {
            _ if is_clickhouse(group) => fields
                .with_pod_spec("spec.templates.podTemplates[].spec.")
                .with("spec.templates.volumeClaimTemplates[].spec.", CLAIM),
            ("compute.datumapis.com", "WorkloadDeployment") => fields
                .with_instance("spec.template.spec.")
                .with("spec.scaleSettings.metrics[].resource.target.", &["value", "averageValue"]),
            ("compute.datumapis.com", "Instance") => fields.with_instance("spec."),
            ("autoscaling.k8s.io", "VerticalPodAutoscaler") => {
                fields.with("spec.", &["startupBoost.cpu.quantity"]).with(
                    "spec.resourcePolicy.containerPolicies[].",
                    &["minAllowed.*", "maxAllowed.*", "oomBumpUpRatio", "oomMinBumpUp", "startupBoost.cpu.quantity"],
                )
            }
            _ => Fields { is_open: is_custom(group), ..fields },
        };
        for pattern in configured {
            fields.insert(&pattern.0);
        }
        fields
    }

    /// The fields of each version of a CRD.
    pub fn of_crd(crd: &Object) -> impl Iterator<Item = (String, Self)> {
        let read = |version: Node| {
            (version.get("name").text().into_owned(), Fields::of_schema(version.get("schema").get("openAPIV3Schema")))
        };
        crd.spec.get("versions").items().map(read)
    }

    pub fn of_schema(schema: Node) -> Self {
        let mut fields = Fields::read_schema(schema, 0, false).unwrap_or_default();
        fields.children.retain(|(segment, _)| !matches!(segment, Segment::Key(key) if key == "status"));
        fields
    }

    /// The fields of a pod spec or a volume claim's spec, if `node` has the shape of one.
    pub fn embedded_in(node: Node, is_claim_template_spec: bool) -> Option<&'static Fields> {
        let [containers, init, modes] = node.pick(["containers", "initContainers", "accessModes"]);
        if containers.is_array() || init.is_array() {
            return Some(&POD_SPEC);
        }
        (is_claim_template_spec || modes.is_array()).then_some(&CLAIM_SPEC)
    }

    /// What applies to the child with this key, or to a list item if there is no key.
    pub fn below(&self, key: Option<&str>) -> impl Iterator<Item = &Fields> {
        let applies = move |segment: &Segment| match segment {
            Segment::Key(known) => key == Some(known),
            Segment::AnyKey => key.is_some(),
            Segment::AnyItem => key.is_none(),
        };
        self.children.iter().filter(move |(segment, _)| applies(segment)).map(|(_, fields)| fields)
    }

    pub fn is_empty(&self) -> bool {
        self.children.is_empty() && !self.is_open
    }

    fn read_schema(schema: Node, depth: usize, looks_like_quantity: bool) -> Option<Self> {
        let [pattern, kind, choices, properties, values, items] =
            schema.pick(["pattern", "type", "enum", "properties", "additionalProperties", "items"]);
        if !schema.is_object() || depth > MAX_SCHEMA_DEPTH {
            return None;
        }
        let pattern = pattern.text();
        let is_quantity = pattern.contains("[KMGTPE]i") && pattern.contains("[numkMGTPE]");
        let is_restricted = matches!(&*kind.text(), "integer" | "number") || choices.exists() || !pattern.is_empty();
        let named = properties.entries().map(|(key, schema)| (Segment::Key(key.into_owned()), schema));
        let read = |(segment, schema): (Segment, Node)| {
            let suggests = |key: &str| matches!(key, "limits" | "requests" | "overhead" | "sizeLimit" | "divisor");
            let looks = looks_like_quantity || matches!(&segment, Segment::Key(key) if suggests(key));
            Some((segment, Fields::read_schema(schema, depth + 1, looks)?))
        };
        let fields = Fields {
            is_quantity,
            is_ruled_out: looks_like_quantity && is_restricted && !is_quantity,
            is_open: false,
            children: named.chain([(Segment::AnyKey, values), (Segment::AnyItem, items)]).filter_map(read).collect(),
        };
        (fields.is_quantity || fields.is_ruled_out || !fields.is_empty()).then_some(fields)
    }

    fn insert(&mut self, path: &[Segment]) {
        let Some((first, rest)) = path.split_first() else {
            self.is_quantity = true;
            return;
        };
        if let Some((_, child)) = self.children.iter_mut().find(|(segment, _)| segment == first) {
            return child.insert(rest);
        }
        let mut child = Fields::default();
        child.insert(rest);
        self.children.push((first.clone(), child));
    }

    fn with(mut self, prefix: &str, paths: &[&str]) -> Self {
        for pattern in paths.iter().flat_map(|path| PathPattern::try_from(format!("{prefix}{path}"))) {
            self.insert(&pattern.0);
        }
        self
    }

    fn with_pod_spec(self, prefix: &str) -> Self {
        let own = [
            "resources.limits.*",
            "resources.requests.*",
            "overhead.*",
            "volumes[].emptyDir.sizeLimit",
            "volumes[].downwardAPI.items[].resourceFieldRef.divisor",
            "volumes[].projected.sources[].downwardAPI.items[].resourceFieldRef.divisor",
        ];
        (["containers", "initContainers", "ephemeralContainers"].iter())
            .fold(self, |fields, list| fields.with(&format!("{prefix}{list}[]."), CONTAINER))
            .with(&format!("{prefix}volumes[].ephemeral.volumeClaimTemplate.spec."), CLAIM)
            .with(prefix, &own)
    }

    fn with_instance(self, prefix: &str) -> Self {
        self.with(prefix, &["runtime.resources.requests.*", "volumes[].disk.template.spec.resources.requests.*"])
            .with(&format!("{prefix}runtime.sandbox.containers[]."), CONTAINER)
    }
}

/// Their operator compares spellings, and loops on one that is not canonical.
pub fn is_clickhouse(group: &str) -> bool {
    matches!(group, "clickhouse.altinity.com" | "clickhouse-keeper.altinity.com")
}

/// A CRD's group must have a dot. The API server respells its own kinds, and those of them whose
/// groups have a dot embed no pod spec.
pub fn is_custom(group: &str) -> bool {
    group.contains('.')
}
