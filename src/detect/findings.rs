//! Turns what the histories detect into reports: with names, and without what is to be ignored.

use super::changes::reported_path;
use super::changes::{FieldChange, FieldChanges};
use super::fixes::application_of;
use super::found::{Loop, Source};
use super::observation::{Effect, ObservedWrite};
use super::reports::{Report, Reports};
use super::streak::Detection;
use super::suspect::Threshold;
use super::writer::{Writer, WriterKind};
use crate::config::{Config, LoopFacts};
use crate::model::{Pattern, UNKNOWN_WRITER, reported_writer};
use crate::util::{BoundedMap, Time, digest, printable};

const MAX_REPORTS: usize = 1_700;
const MAX_SUSPECTS: usize = 100;
const MAX_WRITER_NAMES: usize = 1_700;

struct WriterName {
    name: String,
    seen: Time,
}

pub struct Findings {
    source: Source,
    pub loops: Reports,
    pub suspects: Reports,
    names: BoundedMap<WriterName>,
}

impl Findings {
    pub fn new(source: Source) -> Self {
        Findings {
            source,
            loops: Reports::new(MAX_REPORTS),
            suspects: Reports::new(MAX_SUSPECTS),
            names: BoundedMap::new(MAX_WRITER_NAMES),
        }
    }

    /// Remembers the writer's name, in case it turns out to be looping.
    pub fn writer(&mut self, user: &str, manager: &str, config: &Config, now: Time) -> Writer {
        let writer = Writer::new(user, manager, config);
        let new = || WriterName {
            name: reported_writer(user, manager),
            seen: now,
        };
        let known = self.names.entry(digest(writer), |known| known.seen, new);
        known.seen = now;
        writer
    }

    /// Counts a write that churnguard has stopped toward the object's loops. Returns whether it has any.
    pub fn count_refused(&mut self, write: &ObservedWrite, config: &Config) -> bool {
        let writer = name_in(&self.names, write.writer);
        self.loops.count_refused(write, writer, &config.loops)
    }

    pub fn count_stored(&mut self, write: &ObservedWrite, changes: &FieldChanges) {
        if !self.loops.is_empty() {
            let writer = name_in(&self.names, write.writer);
            self.loops.count_stored(write, writer, changes);
        }
    }

    /// Returns the loop, unless it is ignored or there is no room for it.
    pub fn report(
        &mut self,
        detection: &Detection,
        write: &ObservedWrite,
        change: Option<&FieldChange>,
        config: &Config,
    ) -> Option<&mut Loop> {
        let sighting = self.sighting(detection, write, change, config)?;
        let report = self.loops.open(detection, write, self.source)?;
        sighting.add_to(report, config);
        Some(&mut report.found)
    }

    /// Notes writes that may be this pod's share of a loop. A watch sees all of a loop by itself.
    pub fn suspect(
        &mut self,
        share: &Detection,
        threshold: Threshold,
        write: &ObservedWrite,
        change: Option<&FieldChange>,
        config: &Config,
    ) {
        if self.source == Source::Admission
            && threshold.may_have_share(&share.streak)
            && let Some(sighting) = self.sighting(share, write, change, config)
            && let Some(report) = self.suspects.open(share, write, self.source)
        {
            sighting.add_to(report, config);
            report.threshold = Some(threshold);
        }
    }

    /// `None` if the config says to ignore it.
    fn sighting<'a>(
        &self,
        detection: &'a Detection,
        write: &'a ObservedWrite<'a>,
        change: Option<&FieldChange>,
        config: &Config,
    ) -> Option<Sighting<'a>> {
        let object = write.observation.object;
        let field = change.map(|change| reported_path(&change.path));
        let parties = [Some(detection.writers.latest), detection.writers.other];
        let writers = parties.into_iter().flatten();
        let writers: Vec<_> = writers
            .filter_map(|writer| self.name_of(writer, detection.pattern))
            .collect();
        // `loops.ignore` may spell out a key that a report shows as a digest.
        let verbatim = change.map(|change| format!("{:#}", change.path));
        let facts = LoopFacts {
            group: object.group,
            kind: object.kind,
            namespace: object.namespace,
            name: write.name,
            fields: verbatim.as_slice(),
            writers: &writers,
            pattern: detection.pattern,
            evidence: detection.evidence,
        };
        let mut ignored = config.loops.ignore.iter().chain(&config.loops.handshakes);
        if ignored.any(|rule| rule.matches(&facts)) {
            return None;
        }
        let is_throttled = matches!(
            write.observation.effect,
            Effect::Throttled(_) | Effect::Stopped { .. }
        );
        Some(Sighting {
            detection,
            write,
            field,
            writers,
            is_stored: !is_throttled && !change.is_some_and(|change| change.is_held),
        })
    }

    fn name_of(&self, writer: Writer, pattern: Pattern) -> Option<String> {
        // The control plane creates only what something else makes it create.
        if pattern == Pattern::Flood && writer.kind == WriterKind::ControlPlane {
            return Some(UNKNOWN_WRITER.to_owned());
        }
        Some(self.names.get(digest(writer))?.name.clone())
    }
}

fn name_in(names: &BoundedMap<WriterName>, writer: Writer) -> &str {
    let known = names.get(digest(writer));
    known.map_or(UNKNOWN_WRITER, |known| &known.name)
}

/// One write of a loop, in words.
struct Sighting<'a> {
    detection: &'a Detection,
    write: &'a ObservedWrite<'a>,
    field: Option<String>,
    writers: Vec<String>,
    is_stored: bool,
}

impl Sighting<'_> {
    fn add_to(self, report: &mut Report, config: &Config) {
        let observation = self.write.observation;
        let streak = self.detection.streak;
        let timeline = &mut report.found.timeline;
        if timeline.is_empty() {
            let earlier = streak.count.saturating_sub(1);
            timeline.spread(&self.writers, earlier, streak.started, observation.time);
        }
        let writer = self.writers.first().map_or(UNKNOWN_WRITER, String::as_str);
        let silence = streak.silence(&config.loops);
        report.confirm(self.write, writer, self.is_stored, silence, &config.loops);
        if report.application.is_none() {
            report.application = application_of(observation.content, &config.loops);
        }
        let found = &mut report.found;
        found.evidence = self.detection.evidence.or(found.evidence);
        // A Scale has none of its workload's labels.
        if !matches!(&observation.effect, Effect::Update(update) if update.subresource == "scale") {
            found.is_opted_out = observation.content.is_opted_out();
        }
        if let Some(field) = &self.field {
            found.add_field(field);
            found.timeline.add_field(writer, field);
        }
        self.writers.iter().for_each(|name| found.add_writer(name));
        if !observation.pod.is_empty() {
            found.add_pod(&printable(observation.pod, 253));
        }
    }
}
