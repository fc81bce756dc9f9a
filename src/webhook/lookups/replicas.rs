//! Finds out whether both a manifest and an autoscaler set a workload's `replicas`. That only warns.

use crate::cluster::WatchedKinds;
use crate::config::Config;
use crate::guards::Autoscaling;
use crate::guards::vpa::{MAX_NEIGHBOURS, replicas_applier};
use crate::k8s::{ABSENT_LASTS, Discovery, is_path_segment};
use crate::model::Write;
use crate::model::autoscaling::{Reference, Summary};

pub fn changes_replicas(write: &Write) -> bool {
    write.old.spec.get("replicas").raw() != write.new.spec.get("replicas").raw()
}

/// For a write that changes a workload's `replicas`. The index is enough for a warning.
pub fn autoscaled_workload(
    write: &Write,
    kinds: &WatchedKinds,
    config: &Config,
) -> Option<Autoscaling> {
    let workload = Reference {
        kind: write.kind.as_ref().into(),
        name: write.name.as_ref().into(),
    };
    let index = kinds.index.read();
    let scalers = (index.autoscalers_of(&write.namespace, &workload))
        .filter(|other| other.scaler().is_some());
    let scalers: Vec<Summary> = scalers
        .take(MAX_NEIGHBOURS)
        .map(|scaler| Summary::clone(scaler))
        .collect();
    drop(index);
    if scalers.is_empty() {
        return None;
    }
    let subject = config.summarize(&write.group, &write.kind, &write.namespace, &write.new);
    Some(Autoscaling {
        autoscalers: scalers,
        replicas_applier: replicas_applier(&write.new, config),
        ..Autoscaling::of(subject, None)
    })
}

/// For a horizontal autoscaler that someone has just given this target.
pub async fn applier_of_new_target(
    write: &Autoscaling,
    discovery: &Discovery,
    config: &Config,
) -> Option<String> {
    let Autoscaling {
        subject, former, ..
    } = write;
    let target = &subject.scaler()?.target;
    let is_new = former.as_ref().and_then(Summary::target) != Some(target);
    if !is_new || subject.controller.is_some() || !is_path_segment(&target.name) {
        return None;
    }
    let kind = config
        .resources
        .iter()
        .find(|kind| *kind.kind == *target.kind)?;
    let collection = discovery
        .find(&kind.group, &kind.kind, ABSENT_LASTS)
        .await
        .ok()??;
    let stored = collection
        .get::<false>(&subject.namespace, &target.name)
        .await
        .ok()??;
    replicas_applier(&stored.object(), config)
}
