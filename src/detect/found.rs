//! A loop that has been found.

use serde::{Deserialize, Serialize};

use super::pace::STORM_PER_SECOND;
use super::timeline::Timeline;
use crate::config::LoopFacts;
use crate::model::{Evidence, ObjectRef, Pattern, UNKNOWN_WRITER, writer_parts};
use crate::util::Time;

const MAX_FIELDS: usize = 6;
const MAX_WRITERS: usize = 8;

/// Who has seen the loop, which says whether its rate is the whole.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// One pod, in the reviews that reach it.
    #[default]
    Admission,
    /// The sum of what each pod sees.
    AllPods,
    Watch,
    AuditLog,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loop {
    pub pattern: Pattern,
    #[serde(flatten)]
    pub object: ObjectRef,
    #[serde(default)]
    pub group: String,
    pub fields: Vec<String>,
    /// `user (field manager)`, or whichever is known.
    pub writers: Vec<String>,
    /// What the writers send.
    pub writes_per_minute: f64,
    /// What is stored, if churnguard holds or throttles the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored_per_minute: Option<f64>,
    /// All the versions of a workload with held restarts. Each pod counts the whole, so it does not
    /// add up as the other rates do. Merging puts it into `stored_per_minute`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub versions_per_minute: Option<f64>,
    pub since: Time,
    /// Only on a loop that has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    /// How many writes have been sent in all.
    #[serde(default)]
    pub writes: u64,
    /// Those of them that churnguard kept from being stored.
    #[serde(default)]
    pub stopped_writes: u64,
    /// The highest `writes_per_minute` that it has had. Only a history or a breaker knows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_per_minute: Option<f64>,
    /// When churnguard first did something about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acted_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Timeline::is_empty")]
    pub timeline: Timeline,
    /// What churnguard is doing about the object, such as `restore` or `would hold`.
    #[serde(default)]
    pub actions: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    #[serde(default)]
    pub source: Source,
    /// This pod has seen it in its own reviews, whatever else has seen it too.
    #[serde(skip)]
    pub is_reviewed: bool,
    #[serde(default)]
    pub last_write: Time,
    /// The writers' pods, where their requests name them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
    /// Of a flood's objects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<ObjectRef>,
    /// How many objects a flood has made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// How many objects loop in this very way, if it is five or more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objects: Option<usize>,
    /// A breaker is acting on it, and has counted its rates.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_breaker: bool,
    /// The object has the label that keeps breakers away.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_opted_out: bool,
    /// Its writer came back after a skipped write, at a slow pace, so it runs on a timer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_heartbeat: bool,
    /// Why it is only reported, or what else there is to know about its breaker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Loop {
    pub fn new(pattern: Pattern, object: ObjectRef, since: Time, source: Source) -> Self {
        Loop {
            pattern,
            group: object.group().to_owned(),
            object,
            fields: Vec::new(),
            writers: Vec::new(),
            writes_per_minute: 0.0,
            stored_per_minute: None,
            versions_per_minute: None,
            since,
            until: None,
            writes: 0,
            stopped_writes: 0,
            peak_per_minute: None,
            acted_at: None,
            timeline: Timeline::default(),
            actions: Vec::new(),
            fix: None,
            evidence: None,
            source,
            is_reviewed: source == Source::Admission,
            last_write: since,
            pods: Vec::new(),
            owner: None,
            count: None,
            objects: None,
            has_breaker: false,
            is_opted_out: false,
            is_heartbeat: false,
            note: None,
        }
    }

    /// Whether it stores two or more versions a second.
    pub fn is_storm(&self) -> bool {
        let versions_per_write = match self.pattern {
            Pattern::NoOp | Pattern::Conflict => 0.0,
            Pattern::Recreate => 2.0,
            Pattern::Fight | Pattern::HotWriter | Pattern::Flood => 1.0,
        };
        let stored = self.stored_per_minute.unwrap_or(self.writes_per_minute);
        stored * versions_per_write >= f64::from(STORM_PER_SECOND) * 60.0
    }

    pub fn is_between_writers(&self) -> bool {
        self.pattern == Pattern::Fight && self.writers.len() > 1
    }

    /// The object that its Events go on. A flood's name is that of no object.
    pub fn event_subject(&self) -> Option<&ObjectRef> {
        match self.pattern {
            Pattern::Flood => self.owner.as_ref(),
            _ => Some(&self.object),
        }
    }

    /// Counts one of its writes.
    pub fn count_write(&mut self, writer: &str, is_stored: bool, now: Time) {
        self.timeline.count(writer, is_stored, now);
        if !is_stored {
            self.acted_at.get_or_insert(now);
        }
    }

    /// The commands' JSON has the totals alone.
    pub fn drop_timeline(&mut self) {
        self.timeline = Timeline::default();
    }

    pub fn raise_peak(&mut self) {
        let peak = self.peak_per_minute.unwrap_or(0.0);
        self.peak_per_minute = Some(peak.max(self.writes_per_minute));
    }

    /// Brings the totals up to what the timeline has.
    pub fn sum_up(&mut self) {
        self.writes = self.writes.max(self.timeline.writes());
        self.stopped_writes = self.stopped_writes.max(self.timeline.stopped_writes());
    }

    pub fn likely_fix(&self) -> &str {
        self.fix.as_deref().unwrap_or(self.pattern.likely_fix())
    }

    pub fn has_own_fix(&self) -> bool {
        self.likely_fix() != self.pattern.likely_fix()
    }

    pub fn facts(&self) -> LoopFacts<'_> {
        LoopFacts {
            group: self.object.group(),
            kind: &self.object.kind,
            namespace: &self.object.namespace,
            name: &self.object.name,
            fields: &self.fields,
            writers: &self.writers,
            pattern: self.pattern,
            evidence: self.evidence,
        }
    }

    /// Of too many fields the shallow ones stay, since they say more than a copy of the spec does.
    pub fn add_field(&mut self, field: &str) {
        add_once(&mut self.fields, MAX_FIELDS + 1, field);
        if self.fields.len() > MAX_FIELDS {
            self.fields.sort_by_key(|field| field.matches('.').count());
            self.fields.truncate(MAX_FIELDS);
        }
    }

    pub fn add_writer(&mut self, writer: &str) {
        add_once(&mut self.writers, MAX_WRITERS, writer);
    }

    pub fn add_pod(&mut self, pod: &str) {
        add_once(&mut self.pods, 4, pod);
    }

    pub fn add_action(&mut self, action: &str) {
        add_once(&mut self.actions, 4, action);
    }

    /// Adds what else is known of the same loop, but for its rates and its timeline.
    pub fn absorb(&mut self, other: Loop) {
        other.fields.iter().for_each(|field| self.add_field(field));
        other.pods.iter().for_each(|pod| self.add_pod(pod));
        for action in &other.actions {
            self.add_action(action);
        }
        let parties = self.writers.len().max(other.writers.len());
        other.writers.iter().for_each(|name| self.add_writer(name));
        self.tidy_writers();
        if self.writers.len() > parties {
            self.writers.retain(|name| name != UNKNOWN_WRITER);
        }
        self.since = self.since.min(other.since);
        self.last_write = self.last_write.max(other.last_write);
        self.acted_at = self.acted_at.into_iter().chain(other.acted_at).min();
        if other.peak_per_minute > self.peak_per_minute {
            self.peak_per_minute = other.peak_per_minute;
        }
        if other.versions_per_minute > self.versions_per_minute {
            self.versions_per_minute = other.versions_per_minute;
        }
        self.writes = self.writes.max(other.writes);
        self.stopped_writes = self.stopped_writes.max(other.stopped_writes);
        self.is_reviewed |= other.is_reviewed;
        self.has_breaker |= other.has_breaker;
        self.is_opted_out |= other.is_opted_out;
        self.is_heartbeat |= other.is_heartbeat;
        self.note = self.note.take().or(other.note);
        self.until = self.until.zip(other.until).map(|(one, two)| one.max(two));
        if !self.has_own_fix() && other.fix.as_deref() != Some(other.pattern.likely_fix()) {
            self.fix = other.fix;
        }
        self.evidence = self.evidence.or(other.evidence);
        self.owner = self.owner.take().or(other.owner);
        self.count = self.count.max(other.count);
        self.objects = self.objects.max(other.objects);
    }

    /// Drops each name that is only a part of another, and sorts the rest.
    pub fn tidy_writers(&mut self) {
        let all = self.writers.clone();
        // In a fight, a user with no manager is the side that removes.
        let is_fight = self.pattern == Pattern::Fight;
        self.writers.retain(|name| {
            let mut others = all.iter().filter(|other| *other != name);
            !others.any(|other| {
                let [user, manager] = writer_parts(other);
                manager == name || (user == name && !is_fight)
            })
        });
        // Any other loop has one writer, which was unknown only some of the time.
        if !is_fight && self.writers.len() > 1 {
            self.writers.retain(|name| name != UNKNOWN_WRITER);
        }
        self.writers.sort();
    }
}

fn add_once(items: &mut Vec<String>, most: usize, item: &str) {
    if items.len() < most && !items.iter().any(|known| known == item) {
        items.push(item.to_owned());
    }
}
