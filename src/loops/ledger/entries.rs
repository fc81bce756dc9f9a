//! The public JSON of loops, which has an entry for each object. Format 1 of the Leases has it too.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::record::{Blocked, Field, Loop, Member, Source, State, is_default};
use super::timeline::Timeline;
use crate::loops::classify::{FieldPath, Label};
use crate::loops::writer::Writer;
use crate::model::{Evidence, ObjectRef, Pattern, Workload};
use crate::util::{Time, digest};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Figures {
    writes_per_minute: f64,
    #[serde(skip_serializing_if = "is_default")]
    stored_per_minute: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    peak_per_minute: Option<f64>,
    writes: u64,
    stopped_writes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LoopEntry {
    pattern: Pattern,
    #[serde(default, skip_serializing_if = "is_default")]
    cluster: String,
    #[serde(flatten)]
    object: ObjectRef,
    #[serde(default)]
    group: String,
    fields: Vec<FieldPath>,
    #[serde(default, skip_serializing_if = "is_default")]
    other_fields: Vec<FieldPath>,
    writers: Vec<String>,
    #[serde(skip_deserializing)]
    workloads: Vec<Workload>,
    /// Of all of its objects together.
    #[serde(skip_deserializing, skip_serializing_if = "is_default")]
    bytes_per_minute: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    object_bytes: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    blocked: Option<Blocked>,
    since: Time,
    #[serde(default, skip_serializing_if = "is_default")]
    until: Option<Time>,
    #[serde(default)]
    last_write: Time,
    /// Of this one object.
    #[serde(flatten)]
    figures: Figures,
    /// How many objects the loop has, if there are several.
    #[serde(default, skip_serializing_if = "is_default")]
    objects: Option<usize>,
    /// Of all of those together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    total: Option<Figures>,
    #[serde(default, skip_serializing_if = "is_default")]
    is_estimate: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    acted_at: Option<Time>,
    /// Only in a loop's first entry.
    #[serde(default, skip_serializing_if = "Timeline::is_empty")]
    timeline: Timeline,
    #[serde(default)]
    actions: Vec<String>,
    #[serde(default)]
    fix: String,
    #[serde(default, skip_serializing_if = "is_default")]
    evidence: Option<Evidence>,
    #[serde(default)]
    source: Source,
    #[serde(default, skip_serializing_if = "is_default")]
    pods: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    owner: Option<Box<ObjectRef>>,
    #[serde(default, skip_serializing_if = "is_default")]
    count: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    reason: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    caused_by: Option<Box<ObjectRef>>,
    #[serde(default, skip_serializing_if = "is_default")]
    has_breaker: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    is_opted_out: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    note: Option<String>,
}

impl Figures {
    fn of(found: &Loop) -> Self {
        Figures {
            writes_per_minute: found.writes_per_minute,
            stored_per_minute: found.stored_per_minute,
            peak_per_minute: Some(found.peak_per_minute).filter(|peak| *peak > 0.0),
            writes: found.writes,
            stopped_writes: found.stopped_writes,
        }
    }

    fn plus(self, other: Figures) -> Self {
        let stored =
            [self, other].map(|one| one.stored_per_minute.unwrap_or(one.writes_per_minute));
        Figures {
            writes_per_minute: self.writes_per_minute + other.writes_per_minute,
            stored_per_minute: (self.stored_per_minute.or(other.stored_per_minute))
                .map(|_| stored.iter().sum()),
            peak_per_minute: self
                .peak_per_minute
                .into_iter()
                .chain(other.peak_per_minute)
                .reduce(|one, two| one + two),
            writes: self.writes.saturating_add(other.writes),
            stopped_writes: self.stopped_writes.saturating_add(other.stopped_writes),
        }
    }
}

impl LoopEntry {
    /// One for each object that the loop lists.
    pub fn all_of(found: &Loop) -> Vec<LoopEntry> {
        let mut entries: Vec<_> = (found.members.iter().zip(found.on_each_object()))
            .map(|(member, share)| LoopEntry::of(found, member, &share))
            .collect();
        if let Some(first) = entries.first_mut() {
            first.timeline = found.timeline.clone();
        }
        entries
    }

    fn of(found: &Loop, member: &Member, share: &Loop) -> Self {
        LoopEntry {
            pattern: found.pattern,
            cluster: found.cluster.clone(),
            object: found.object_of(member),
            group: found.object.group().to_owned(),
            fields: paths_of(&found.fields),
            other_fields: paths_of(&found.other_fields),
            writers: found.writer_names(),
            workloads: found.workloads.clone(),
            bytes_per_minute: found.bytes_per_minute(),
            object_bytes: found.object_bytes,
            blocked: found.blocked.clone(),
            since: found.since,
            until: found.until(),
            last_write: found.last_write,
            figures: Figures::of(share),
            objects: found.is_many().then_some(found.object_count),
            total: found.is_many().then(|| Figures::of(found)),
            is_estimate: found.is_estimate,
            acted_at: found.acted_at,
            timeline: Timeline::default(),
            actions: found.actions.clone(),
            fix: found.fix.clone(),
            evidence: found.evidence,
            source: found.source,
            pods: found.pods.clone(),
            owner: member.owner.clone(),
            count: member.created,
            reason: member.reason.clone(),
            caused_by: found.caused_by.clone(),
            has_breaker: found.state == State::Slowed
                || (found.state == State::Ended && found.was_slowed),
            is_opted_out: member.is_opted_out,
            note: found.note.clone(),
        }
    }

    fn member(&self) -> Member {
        Member {
            writes: self.figures.writes,
            owner: self.owner.clone(),
            created: self.count,
            reason: self.reason.clone(),
            is_opted_out: self.is_opted_out,
            ..Member::of(&self.object)
        }
    }

    /// The loop on this one object.
    pub fn into_loop(self) -> Loop {
        let label = match (self.evidence, self.pattern) {
            (Some(Evidence::Order), _) => Label::Order,
            (_, Pattern::Fight) => Label::Undo,
            _ => Label::New,
        };
        let mut found = Loop {
            state: match self.until {
                Some(_) => State::Ended,
                None if self.has_breaker => State::Slowed,
                None => State::Active,
            },
            evidence: self.evidence,
            members: vec![self.member()],
            is_estimate: self.is_estimate,
            fields: labelled(self.fields, label),
            writers: self
                .writers
                .iter()
                .map(|name| Writer::from_name(name))
                .collect(),
            other_fields: labelled(self.other_fields, Label::New),
            object_bytes: self.object_bytes,
            blocked: self.blocked,
            caused_by: self.caused_by,
            pods: self.pods,
            last_write: self.until.unwrap_or(self.last_write).max(self.since),
            timeline: self.timeline,
            acted_at: self.acted_at,
            actions: self.actions,
            was_slowed: self.has_breaker,
            fix: self.fix,
            note: self.note,
            ..Loop::new(self.pattern, self.object, self.since, self.source)
        };
        set_figures(&mut found, self.figures);
        if found.fix.is_empty() {
            found.fix = found.general_fix().to_owned();
        }
        found
    }
}

fn paths_of(fields: &[Field]) -> Vec<FieldPath> {
    fields.iter().map(|field| field.path.clone()).collect()
}

fn labelled(paths: Vec<FieldPath>, label: Label) -> Vec<Field> {
    let paths = paths.into_iter();
    paths.map(|path| Field::new(path, label)).collect()
}

fn set_figures(found: &mut Loop, figures: Figures) {
    found.writes_per_minute = figures.writes_per_minute;
    found.stored_per_minute = figures.stored_per_minute;
    found.peak_per_minute = figures.peak_per_minute.unwrap_or(0.0);
    found.writes = figures.writes;
    found.stopped_writes = figures.stopped_writes;
}

/// Entries with `objects` that are alike, and of one time, are one loop.
pub fn loops_of(entries: Vec<LoopEntry>) -> Vec<Loop> {
    let mut loops: Vec<(Option<u64>, Loop)> = Vec::new();
    for entry in entries {
        let (objects, total) = (entry.objects, entry.total);
        let key = objects.map(|_| {
            let when = (entry.until.is_some(), total.map(|_| entry.since));
            let what = (entry.object.group_kind(), entry.pattern, &entry.fields);
            digest((what, &entry.writers, when))
        });
        let mut one = entry.into_loop();
        let its_loop = loops.iter_mut().rfind(|(of, found)| {
            key.is_some()
                && *of == key
                && (one.state != State::Ended || one.is_at_the_time_of(found))
        });
        let Some((_, found)) = its_loop else {
            one.object_count = objects.unwrap_or(1).max(1);
            total
                .into_iter()
                .for_each(|total| set_figures(&mut one, total));
            loops.push((key, one));
            continue;
        };
        set_figures(
            found,
            total.unwrap_or(Figures::of(found).plus(Figures::of(&one))),
        );
        found.since = found.since.min(one.since);
        found.last_write = found.last_write.max(one.last_write);
        found.timeline.add(one.timeline);
        found.members.extend(one.members);
        found.object_count = found.object_count.max(found.members.len());
    }
    loops.into_iter().map(|(_, found)| found).collect()
}

/// A later release may add patterns. One item that cannot be read must not hide the rest.
pub fn readable<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    input: D,
) -> Result<Vec<T>, D::Error> {
    let items = Vec::<serde_json::Value>::deserialize(input)?.into_iter();
    Ok(items.flat_map(serde_json::from_value).collect())
}

/// For `#[serde(with)]` on a list of loops.
pub mod as_entries {
    use serde::{Deserializer, Serializer};

    use super::{Loop, LoopEntry, loops_of, readable};

    pub fn serialize<S: Serializer>(loops: &[Loop], output: S) -> Result<S::Ok, S::Error> {
        output.collect_seq(loops.iter().flat_map(LoopEntry::all_of))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Loop>, D::Error> {
        readable(input).map(loops_of)
    }
}
