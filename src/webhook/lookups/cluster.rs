//! The caches and live reads that a review draws on.

use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::autoscaling::AutoscalingLookup;
use super::found::Found;
use super::replicas::{applier_of_new_target, autoscaled_workload, changes_replicas};
use crate::cluster::{Claims, Parents, WatchedKinds};
use crate::config::{Config, Kind, ParentRule, QuantityAction};
use crate::guards::{ORPHAN, ParentLookup, parent_name};
use crate::json::same;
use crate::k8s::{Discovery, Namespaces, Schemas, by_deadline};
use crate::model::autoscaling::{V1_METRICS, is_autoscaling_kind};
use crate::model::quantity::QuantityFields;
use crate::model::{Finding, Operation, Uncertainty, Write, is_custom_group};
use crate::status::Peers;

/// Reviews that may wait on the API server at once, so that a storm is not passed on to it.
pub const CONCURRENT_LOOKUPS: usize = 64;

pub struct Lookups {
    pub namespaces: Arc<Namespaces>,
    pub discovery: Arc<Discovery>,
    pub schemas: Arc<Schemas>,
    pub kinds: Arc<WatchedKinds>,
    pub peers: Arc<Peers>,
    pub parents: Arc<Parents>,
    pub claims: Claims,
    pub turns: Semaphore,
}

/// Whether [`Lookups::related`] can find anything for this write.
pub fn needs_related(write: &Write, kind: &Kind) -> bool {
    let is_autoscaling = is_autoscaling_kind(&kind.group, &kind.kind);
    if kind.template().is_some() && changes_replicas(write) {
        return true;
    }
    if write.operation == Operation::Create {
        return is_autoscaling || !kind.orphans.parents.is_empty();
    }
    is_autoscaling
        && (write.old.spec.raw() != write.new.spec.raw()
            || !same(
                write.old.annotations.get(V1_METRICS),
                write.new.annotations.get(V1_METRICS),
            ))
}

impl Lookups {
    /// The quantity fields that the kind's CRD declares, if it has one that can be read.
    pub async fn schema(
        &self,
        write: &Write<'_>,
        kind: &Kind,
        deadline: Instant,
    ) -> Option<Arc<QuantityFields>> {
        if !is_custom_group(&kind.group) || kind.quantities.action == QuantityAction::Off {
            return None;
        }
        self.schemas.fields(&self.discovery, write, deadline).await
    }

    pub async fn related(
        &self,
        write: &Write<'_>,
        kind: &Kind,
        config: &Config,
        deadline: Instant,
    ) -> Found {
        let mut found = Found::default();
        if kind.template().is_some() {
            found.related.autoscaling = autoscaled_workload(write, &self.kinds, config);
            // That took no read, so a workload's write waits for no turn.
            if kind.orphans.parents.is_empty() {
                return found;
            }
        }
        let _turn = tokio::time::timeout_at(deadline, self.turns.acquire()).await;
        if write.operation == Operation::Create {
            let lookups: Vec<_> = kind
                .orphans
                .parents
                .iter()
                .map(|rule| self.parent(write, rule, deadline))
                .collect();
            for lookup in join_all(lookups).await.into_iter().flatten() {
                match lookup {
                    Ok(parent) => found.related.parents.push(parent),
                    Err(undecided) => found.undecided.push(undecided),
                }
            }
        }
        if is_autoscaling_kind(&kind.group, &kind.kind) {
            let lookup = AutoscalingLookup {
                discovery: &self.discovery,
                kinds: &self.kinds,
                claims: &self.claims,
                config,
                deadline,
            };
            found.related.autoscaling = lookup.run(write, &mut found.undecided).await;
            if let Some(autoscaling) = &mut found.related.autoscaling {
                let applier = applier_of_new_target(autoscaling, &self.discovery, config);
                let timely = tokio::time::timeout_at(deadline, applier).await;
                autoscaling.replicas_applier = timely.ok().flatten();
            }
        }
        found
    }

    /// `None` if the copy has no label for this rule.
    async fn parent(
        &self,
        write: &Write<'_>,
        rule: &ParentRule,
        deadline: Instant,
    ) -> Option<Result<ParentLookup, Finding>> {
        if !write.new.labels.get(&rule.label).exists() {
            return None;
        }
        let Some(name) = parent_name(&write.new, rule) else {
            let cause = format!("the label {} names no possible {}", rule.label, rule.kind);
            return Some(Err(Finding::undecided(ORPHAN, Uncertainty::Shape, &cause)));
        };
        let lookup = by_deadline(
            deadline,
            self.parents.look_up(rule, &write.namespace, &name),
        )
        .await;
        Some(lookup.map_err(|error| error.undecided(ORPHAN, &format!("its parent {}", rule.kind))))
    }
}
