//! Feeds the detector with the writes that come to the webhook.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::config::Config;
use crate::detect::{Detector, Effect, UidCheck};
use crate::json::Node;
use crate::k8s::{ABSENT_LASTS, Discovery};
use crate::model::{ObjectId, ObjectRef, Write};
use crate::report::Recorder;
use crate::sources::{Fate, ReviewedWrite};
use crate::util::Time;

const CONCURRENT_UID_CHECKS: usize = 4;

pub struct Observer {
    detector: Arc<Detector>,
    recorder: Recorder,
    /// `None` with no cluster.
    discovery: Option<Arc<Discovery>>,
    uid_checks: Arc<Semaphore>,
}

impl Observer {
    pub fn new(
        detector: Arc<Detector>,
        recorder: Recorder,
        discovery: Option<Arc<Discovery>>,
    ) -> Self {
        Observer {
            detector,
            recorder,
            discovery,
            uid_checks: Arc::new(Semaphore::new(CONCURRENT_UID_CHECKS)),
        }
    }

    /// `is_slowed` if the object has a breaker that may act.
    pub fn observe(&self, write: &Write, fate: Fate, is_slowed: bool, config: &Config) {
        let time = Time::now();
        let mut object = write.id();
        // A `scale` write arrives as a Scale, and only the resource says whose it is.
        let scaled = if write.subresource == "scale" {
            self.scaled_kind(write, config)
        } else {
            None
        };
        if let Some([group, version, kind]) = &scaled {
            object = ObjectId {
                group,
                version,
                kind,
                ..object
            };
        }
        let uid_check = ReviewedWrite {
            write,
            object,
            fate,
            time,
        }
        .observe(config, |observation| {
            if matches!(observation.effect, Effect::NoOp) {
                // What the breaker has skipped arrives here as a no-op, and is counted already.
                if is_slowed {
                    return None;
                }
                self.recorder.metrics.no_op_write(&write.namespace, time);
            }
            self.detector.observe(observation, config)
        });
        if let Some(check) = uid_check {
            self.check_uid(object.to_ref(), check);
        }
    }

    /// Its group, version and kind.
    fn scaled_kind(&self, write: &Write, config: &Config) -> Option<[String; 3]> {
        let [group, version, plural] = write
            .resource
            .pick(["group", "version", "resource"])
            .map(Node::text);
        let discovered = self
            .discovery
            .as_ref()
            .and_then(|discovery| discovery.kind_of_plural(&group, &plural));
        let kind = discovered.or_else(|| {
            let configured = config
                .resources
                .iter()
                .find(|kind| kind.group == group && kind.guessed_plural() == plural);
            configured.map(|kind| kind.kind.clone())
        })?;
        Some([group.into_owned(), version.into_owned(), kind])
    }

    /// In the background, if there is room to.
    fn check_uid(&self, object: ObjectRef, check: UidCheck) {
        let Some(discovery) = self.discovery.clone() else {
            return;
        };
        let Ok(turn) = self.uid_checks.clone().try_acquire_owned() else {
            return;
        };
        let detector = self.detector.clone();
        tokio::spawn(async move {
            let _turn = turn;
            let collection = discovery
                .find(object.group(), &object.kind, ABSENT_LASTS)
                .await
                .ok()??;
            let stored = collection
                .get::<true>(&object.namespace, &object.name)
                .await
                .ok()??;
            detector.found_stored_uid(check, &stored.object().uid.text());
            Some(())
        });
    }
}
