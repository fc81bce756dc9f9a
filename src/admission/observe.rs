//! Feeds loop detection with each write that is about to be stored.

use super::Admission;
use crate::config::Config;
use crate::loops::Subject;
use crate::review::Write;
use crate::telemetry::Reason;
use crate::util::Time;

impl Admission {
    pub(super) fn observe(&self, write: &Write, config: &Config, now: Time) {
        let replica = &self.replica;
        // A `scale` write arrives as a Scale, and only the resource says whose it is.
        let parent = (write.subresource == "scale").then(|| self.parent_of_scale(write, config)).flatten();
        let subject = || {
            let mut subject = Subject::of(write);
            if let Some((api_version, kind)) = &parent {
                (subject.api_version, subject.kind) = (api_version.clone(), kind.clone());
            }
            subject
        };
        let seen = replica.detector.observe(write, &subject, &config.loops, now);
        if seen.is_no_op {
            replica.metrics.no_op_write(&write.namespace);
        }
        if let Some((question, cluster)) = seen.question.zip(self.cluster.as_ref()) {
            cluster.ask_stored_uid(write, question);
        }
        for found in seen.started {
            let (pattern, fields, writers) = (found.pattern.name(), found.fields.join(", "), found.writers.join(", "));
            let Subject { kind, namespace, name, .. } = &found.subject;
            tracing::warn!(pattern, kind, namespace, name, fields, writers, "found a loop");
            let on = if fields.is_empty() { String::new() } else { format!(" on {fields}") };
            let note = || format!("A {pattern} loop{on}, written by {writers}. {}", found.pattern.likely_fix());
            replica.events.publish(&found.subject, Reason::LoopDetected, pattern, note, now);
        }
    }

    fn parent_of_scale(&self, write: &Write, config: &Config) -> Option<(String, String)> {
        let [group, version, plural] = write.resource.pick(["group", "version", "resource"]).map(|part| part.text());
        let discovered = self.cluster.as_ref().and_then(|cluster| cluster.kind_of_plural(&group, &plural));
        let kind = discovered.or_else(|| {
            let is_named = |kind: &&crate::config::Kind| kind.group == group && kind.guessed_plural() == plural;
            config.resources.iter().find(is_named).map(|kind| kind.kind.clone())
        })?;
        Some((crate::review::api_version(&group, &version), kind))
    }
}
