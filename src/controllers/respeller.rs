//! Ends a loop over the spelling of a quantity where the looping operator writes only `status`, so
//! that no write of the object itself would ever come by.
//!
//! It sends an empty patch, which `/mutate` respells. So no field changes its owner, and where
//! `/mutate` is not registered, nothing changes at all.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};

use super::job::Job;
use crate::config::{Config, Kind, LiveConfig, QuantityAction};
use crate::guards::quantities::{QUANTITY_SPELLING, QuantityGuard, is_managed_by};
use crate::guards::{Guard, Inspected};
use crate::k8s::{
    ABSENT_LASTS, ApiError, Collection, Discovery, LeaseRole, Leases, Namespaces, Schemas, Whole,
    with_timeout,
};
use crate::loops::{FieldPath, Loop};
use crate::model::{Action, Mode, Object, ObjectRef, Pattern, RESPELL_MANAGER, is_custom_group};
use crate::status::{RESPELLED_LEASE, Recorder, StatusSource, Taken, UIDS_ANNOTATION};
use crate::telemetry::Reason;
use crate::util::{BoundedMap, Span, Time, list, printable};

const TICK: Duration = Duration::from_millis(500);
const LOOK_AGAIN_AFTER: Span = Span::secs(30);
const PER_TICK: usize = 8;
/// The oldest is forgotten first, and is respelled again if it loops again.
const MAX_REMEMBERED: usize = 1_000;

pub struct Respeller {
    pub leases: Leases,
    pub discovery: Arc<Discovery>,
    pub schemas: Arc<Schemas>,
    pub namespaces: Arc<Namespaces>,
    pub config: LiveConfig,
    pub source: StatusSource,
    pub recorder: Recorder,
    pub is_validating_only: bool,
}

impl Job for Respeller {
    const NAME: &'static str = "respeller";

    async fn run(&mut self) {
        let mut looked_at = BoundedMap::<Time, 2_000>::default();
        loop {
            tokio::time::sleep(TICK).await;
            let config = self.config.borrow().clone();
            let now = Time::now();
            let mut due = Vec::new();
            let loops = self.source.leader_view.lock().own_loops();
            let on_each_object = loops
                .iter()
                .filter(|found| kind_of(found, &config).is_some())
                .flat_map(Loop::on_each_object);
            for found in on_each_object {
                let last = looked_at.entry(found.object.key(), |last| *last, || Time::EPOCH);
                if due.len() < PER_TICK && now - *last >= LOOK_AGAIN_AFTER {
                    *last = now;
                    due.push(found);
                }
            }
            for (found, outcome) in due
                .iter()
                .zip(join_all(due.iter().map(|found| self.look_at(found, &config))).await)
            {
                if let Err(error) = outcome {
                    self.leases.server.report(
                        "patch",
                        &found.object.group_kind().to_string(),
                        &error,
                    );
                }
            }
        }
    }
}

/// `None` if no loop of this sort can be about spelling.
fn kind_of<'a>(found: &Loop, config: &'a Config) -> Option<&'a Kind> {
    let kind = config.kind(found.object.group(), &found.object.kind)?;
    let is_judged = is_custom_group(&kind.group) && kind.quantities.action != QuantityAction::Off;
    (is_judged
        && !kind.status_follows_load
        && !matches!(
            found.pattern,
            Pattern::Recreate | Pattern::Flood | Pattern::Conflict | Pattern::PodChurn
        ))
    .then_some(kind)
}

/// A fight over another field is no reason to touch the spec. An operator that compares spellings
/// loops by itself, in `status`.
fn may_be_caused_by(found: &Loop, kind: &Kind, misspelled: &[FieldPath]) -> bool {
    let is_over_quantity = found
        .fields
        .iter()
        .any(|field| misspelled.contains(&field.path));
    let is_over_status = match found.fields.as_slice() {
        [] => kind.quantities.compares_spelling,
        fields => fields.iter().all(|field| field.path.is_under(&["status"])),
    };
    is_over_quantity || (is_over_status && !found.is_between_writers())
}

impl Respeller {
    async fn look_at(&self, found: &Loop, config: &Config) -> Result<(), ApiError> {
        let Some(kind) = kind_of(found, config) else {
            return Ok(());
        };
        let ObjectRef {
            namespace, name, ..
        } = &found.object;
        let Some(collection) = self
            .discovery
            .find(&kind.group, &kind.kind, ABSENT_LASTS)
            .await?
        else {
            return Ok(());
        };
        let Some(stored) = collection.get::<false>(namespace, name).await? else {
            return Ok(());
        };
        let stored = stored.object();
        let misspelled = self.misspelled(&collection, &stored, config);
        let mode = self
            .namespaces
            .read_live(namespace)
            .await?
            .unwrap_or(config.mode);
        let mode = config.rules.mode_of(QUANTITY_SPELLING, mode);
        if misspelled.is_empty() || !may_be_caused_by(found, kind, &misspelled) || mode == Mode::Off
        {
            tracing::debug!(
                kind = kind.kind,
                namespace,
                name,
                "the loop is not about the spelling of a quantity"
            );
            return Ok(());
        }

        let object = collection.reference_to(&stored);
        let fields = list(&misspelled, 3);
        if is_managed_by(&stored, &config.field_managers.terraform) {
            self.advise(found, &object, &fields, "Terraform manages it, so churnguard leaves it alone. Respell it in the Terraform configuration");
        } else if !kind.quantities.action.respells() || self.is_validating_only {
            self.advise(
                found,
                &object,
                &fields,
                "churnguard is set not to patch it. Respell it in its manifest",
            );
        } else if mode == Mode::DryRun {
            let taken = Taken {
                object: &object,
                rule: QUANTITY_SPELLING,
                action: Action::Respell.name(),
                mode,
                times: 1,
                writers: &found.writer_names(),
                causes_drift: is_managed_by(&stored, &config.field_managers.argocd),
            };
            self.recorder.action(&taken, config);
            self.advise(
                found,
                &object,
                &fields,
                "In enforce mode churnguard would respell it. Or respell it in its manifest",
            );
        } else {
            // In dry-run mode it may have said that it would.
            self.source.detector.lock().ledger.advise(found.id, None);
            let written = self.respell(&collection, &stored, config).await?;
            if !self
                .misspelled(&collection, &written.object(), config)
                .is_empty()
            {
                self.advise(
                    found,
                    &object,
                    &fields,
                    "Its writes do not reach churnguard's /mutate. Respell it in its manifest",
                );
            }
        }
        Ok(())
    }

    /// An empty patch, which `/mutate` respells. The field then keeps its owner.
    async fn respell(
        &self,
        collection: &Collection,
        stored: &Object<'_>,
        config: &Config,
    ) -> Result<Whole, ApiError> {
        let ObjectRef {
            namespace,
            name,
            uid,
            ..
        } = collection.reference_to(stored);
        if is_managed_by(stored, &config.field_managers.argocd) {
            self.remember(&uid).await?;
        }
        let params = PatchParams {
            field_manager: Some(RESPELL_MANAGER.to_owned()),
            ..PatchParams::default()
        };
        let empty = Patch::Merge(serde_json::json!({"metadata": {"uid": uid}}));
        with_timeout(
            collection
                .api::<false>(&namespace)
                .patch(&name, &params, &empty),
        )
        .await
    }

    fn misspelled(
        &self,
        collection: &Collection,
        object: &Object,
        config: &Config,
    ) -> Vec<FieldPath> {
        let kube::api::ApiResource {
            group,
            version,
            kind,
            ..
        } = &collection.resource;
        let schema = self.schemas.cached(group, kind, version).flatten();
        let findings = QuantityGuard.inspect(
            &Inspected {
                group,
                kind,
                object,
                schema: schema.as_deref(),
            },
            config,
        );
        let spellings = findings
            .iter()
            .filter(|finding| finding.rule == QUANTITY_SPELLING);
        spellings
            .map(|finding| FieldPath::of(&finding.field))
            .collect()
    }

    fn advise(&self, found: &Loop, object: &ObjectRef, fields: &str, cure: &str) {
        let advice = format!(
            "It loops, and {fields} is not spelled as Kubernetes spells it. {cure}: `churnguard scan` gives the spelling."
        );
        let ObjectRef {
            kind,
            namespace,
            name,
            ..
        } = object;
        let advice = printable(&advice, 1000);
        let now = Time::now();
        tracing::warn!(
            group = object.group(),
            kind,
            namespace,
            name,
            advice,
            "a looping object has a misspelled quantity"
        );
        self.recorder.events.publish(
            object,
            Reason::QuantityMisspelled,
            "report",
            || advice.clone(),
            now,
        );
        self.source
            .detector
            .lock()
            .ledger
            .advise(found.id, Some(advice));
    }

    /// So that every pod respells what Argo CD applies next. A marker on the object would not do:
    /// operators copy its annotations to their pods, which would restart.
    async fn remember(&self, uid: &str) -> Result<(), ApiError> {
        for _ in 0..2 * PER_TICK {
            let former = self.leases.get(RESPELLED_LEASE).await?;
            let known = former
                .as_ref()
                .and_then(|lease| lease.annotations().get(UIDS_ANNOTATION));
            let Some(uids) = with_uid(known.map_or("", String::as_str), uid) else {
                return Ok(());
            };
            let mut lease = LeaseRole::Respelled.lease(RESPELLED_LEASE, "", Span::secs(1));
            lease
                .annotations_mut()
                .insert(UIDS_ANNOTATION.to_owned(), uids);
            match self.leases.swap(former.as_ref(), lease).await {
                Err(ApiError::Conflict) => {}
                outcome => return outcome.map(drop),
            }
        }
        Err(ApiError::Conflict)
    }
}

/// `None` if the list has it already.
fn with_uid(known: &str, uid: &str) -> Option<String> {
    let mut uids: Vec<&str> = known.split_whitespace().collect();
    if uids.contains(&uid) {
        return None;
    }
    uids.push(uid);
    Some(
        uids.split_off(uids.len().saturating_sub(MAX_REMEMBERED))
            .join(" "),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loops::{Field, Label};
    use crate::testing::{START, config};

    #[test]
    fn looks_only_at_loops_that_spelling_can_cause() {
        let config = config("resources: [{group: a.io, kind: Widget}]");
        let keeper = (
            "clickhouse-keeper.altinity.com/v1",
            "ClickHouseKeeperInstallation",
        );
        let cases = [
            (keeper, Pattern::NoOp, "", true),
            (keeper, Pattern::Recreate, "", false),
            (keeper, Pattern::Fight, "spec.replicas", false),
            (("a.io/v1", "Widget"), Pattern::Fight, "status.phase", true),
            (("a.io/v1", "Widget"), Pattern::Fight, "spec.size", true),
            (
                ("a.io/v1", "Widget"),
                Pattern::Fight,
                "metadata.labels.tier",
                false,
            ),
            (
                ("apps/v1", "Deployment"),
                Pattern::Fight,
                "status.phase",
                false,
            ),
        ];
        for ((api_version, kind), pattern, field, expected) in cases {
            let object = ObjectRef {
                api_version: api_version.into(),
                kind: kind.into(),
                ..ObjectRef::default()
            };
            let found = Loop {
                fields: Vec::from_iter(
                    (!field.is_empty()).then(|| Field::new(field.to_owned().into(), Label::Undo)),
                ),
                ..Loop::new(pattern, object, START, crate::loops::Source::Admission)
            };
            let is_suspect = kind_of(&found, &config).is_some_and(|kind| {
                may_be_caused_by(&found, kind, &["spec.size".to_owned().into()])
            });
            assert_eq!(is_suspect, expected, "{kind} {field}");
        }
    }

    #[test]
    fn remembers_each_uid_once_and_forgets_the_oldest() {
        let full: Vec<String> = (0..MAX_REMEMBERED)
            .map(|number| number.to_string())
            .collect();
        let grown = with_uid(&full.join(" "), "new").unwrap();
        assert!(grown.starts_with("1 2 ") && grown.ends_with(" 999 new"));
        assert_eq!(with_uid(&grown, "new"), None);
    }
}
