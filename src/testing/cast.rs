//! The writers and the objects of the tests of loops.

use serde_json::{Value, json};

use super::simulation::{Simulation, Who};
use super::values::object;

pub const OPERATOR: Who = ["ops", "operator"];
pub const AGENT: Who = ["node", "agent"];
pub const ARGO: Who = ["argo", "argocd-controller"];
pub const KUBERNETES: Who = ["admin", "kube-controller-manager"];

pub fn named(api_version: &str, kind: &str, name: &str) -> Value {
    object(api_version, kind, json!({"metadata": {"name": name}}))
}

pub fn widget(name: &str) -> Value {
    named("example.com/v1", "Widget", name)
}

pub fn with(objects: &[Value]) -> Simulation {
    let mut cluster = Simulation::new("");
    for object in objects {
        cluster.create(["person", "creator"], object);
    }
    cluster
}

/// The rows of `top` and of `watch`.
pub fn by_both(what: &str, top: &str, watch: &str) -> [String; 2] {
    [top, watch].map(|writers| format!("{what} by {writers}"))
}
