//! What `/loops` serves, what each replica publishes in its Lease, and what `top` prints.

use serde::{Deserialize, Serialize};

use crate::review::{Object, Write, api_version};
use crate::util::Time;
use crate::util::text::printable;

pub const MAX_FIELDS: usize = 6;
pub const MAX_WRITERS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    Fight,
    NoOp,
    HotWriter,
    Recreate,
}

impl Pattern {
    pub const ALL: [Pattern; 4] = [Pattern::Fight, Pattern::NoOp, Pattern::HotWriter, Pattern::Recreate];

    pub fn name(self) -> &'static str {
        match self {
            Pattern::Fight => "fight",
            Pattern::NoOp => "no-op",
            Pattern::HotWriter => "hot-writer",
            Pattern::Recreate => "recreate",
        }
    }

    pub fn likely_fix(self) -> &'static str {
        match self {
            Pattern::Fight => {
                "Give the field one owner: drop it from the other writer's desired state, and merge into maps."
            }
            Pattern::NoOp => {
                "Have the writer compare before it writes, ignoring defaults and fields that it does not own."
            }
            Pattern::HotWriter => {
                "Have the writer set the field only on a real change, and not wake on its own writes."
            }
            Pattern::Recreate => {
                "Something deletes what this writer creates. Look for a GitOps prune or a wrong owner reference."
            }
        }
    }
}

/// The object that something is said about.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subject {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    #[serde(skip)]
    pub uid: String,
}

impl Subject {
    /// Each part is cut to what a real one could be, since anyone may send a review.
    pub fn of(write: &Write) -> Self {
        let uid = if write.old.exists() { write.old.uid } else { write.new.uid };
        Subject {
            api_version: printable(&api_version(&write.group, &write.version), 128),
            kind: printable(&write.kind, 63),
            namespace: printable(&write.namespace, 63),
            name: printable(&write.name, 253),
            uid: printable(&uid.text(), 36),
        }
    }

    pub fn stored(resource: &kube::api::ApiResource, object: &Object) -> Self {
        let [namespace, name, uid] = [object.namespace, object.name, object.uid].map(|part| part.text().into_owned());
        Subject { api_version: resource.api_version.clone(), kind: resource.kind.clone(), namespace, name, uid }
    }

    pub fn is(&self, other: &Subject) -> bool {
        (&self.kind, &self.namespace, &self.name) == (&other.kind, &other.namespace, &other.name)
    }

    pub fn describe(&self) -> String {
        crate::guards::describe(&self.kind, &self.namespace, &self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loop {
    pub pattern: Pattern,
    #[serde(flatten)]
    pub subject: Subject,
    pub fields: Vec<String>,
    /// `user (field manager)`.
    pub writers: Vec<String>,
    pub writes_per_minute: f64,
    pub since: Time,
    /// What churnguard is doing about the object, such as `restore` or `would hold`.
    #[serde(default)]
    pub actions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldRollout {
    #[serde(flatten)]
    pub subject: Subject,
    pub triggers: Vec<String>,
    pub since: Time,
    pub due: Time,
}

/// What dry-run mode would have done under one rule in one namespace, since the replica started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WouldHave {
    pub rule: String,
    pub action: String,
    pub count: u64,
    pub last: Time,
    /// The object that it last concerned.
    #[serde(flatten)]
    pub subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecentAction {
    #[serde(flatten)]
    pub subject: Subject,
    pub action: String,
    pub last: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrphanSince {
    #[serde(flatten)]
    pub subject: Subject,
    pub parent: String,
    pub since: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub loops: Vec<Loop>,
    pub held: Vec<HeldRollout>,
    pub dry_run: Vec<WouldHave>,
    pub recent_actions: Vec<RecentAction>,
    pub orphans: Vec<OrphanSince>,
    /// Some list was cut to fit. The metrics have the full counts.
    pub truncated: bool,
}

pub fn add_once(list: &mut Vec<String>, most: usize, item: impl FnOnce() -> String) {
    if list.len() < most {
        let item = item();
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

impl Status {
    /// Adds what another replica has seen.
    pub fn merge(&mut self, other: Status) {
        for theirs in other.loops {
            let Some(ours) =
                self.loops.iter_mut().find(|ours| ours.pattern == theirs.pattern && ours.subject.is(&theirs.subject))
            else {
                self.loops.push(theirs);
                continue;
            };
            theirs.fields.into_iter().for_each(|field| add_once(&mut ours.fields, MAX_FIELDS, || field));
            theirs.writers.into_iter().for_each(|writer| add_once(&mut ours.writers, 2 * MAX_WRITERS, || writer));
            ours.writes_per_minute += theirs.writes_per_minute;
            ours.since = ours.since.min(theirs.since);
        }
        for theirs in other.dry_run {
            let key = |entry: &WouldHave| (entry.rule.clone(), entry.action.clone(), entry.subject.namespace.clone());
            match self.dry_run.iter_mut().find(|ours| key(ours) == key(&theirs)) {
                Some(ours) if ours.last >= theirs.last => ours.count += theirs.count,
                Some(ours) => *ours = WouldHave { count: ours.count + theirs.count, ..theirs },
                None => self.dry_run.push(theirs),
            }
        }
        // Every replica watches the same workloads, so each held rollout comes once from each.
        let known = std::mem::take(&mut self.held);
        self.held = other
            .held
            .into_iter()
            .filter(|theirs| !known.iter().any(|ours| ours.subject.is(&theirs.subject)))
            .collect();
        self.held.extend(known);
        self.held.sort_by_key(|held| held.since);
        self.recent_actions.extend(other.recent_actions);
        self.orphans.extend(other.orphans);
        self.truncated |= other.truncated;
        self.loops.sort_by(|a, b| b.writes_per_minute.total_cmp(&a.writes_per_minute));
        self.name_actions();
    }

    /// The replica that acts on an object need not be the one that sees its loop.
    pub fn name_actions(&mut self) {
        for found in &mut self.loops {
            for recent in self.recent_actions.iter().filter(|recent| recent.subject.is(&found.subject)) {
                add_once(&mut found.actions, 4, || recent.action.clone());
            }
        }
    }

    pub fn keep_namespace(&mut self, namespace: &str) {
        self.loops.retain(|entry| entry.subject.namespace == namespace);
        self.held.retain(|entry| entry.subject.namespace == namespace);
        self.dry_run.retain(|entry| entry.subject.namespace == namespace);
        self.recent_actions.retain(|entry| entry.subject.namespace == namespace);
        self.orphans.retain(|entry| entry.subject.namespace == namespace);
    }

    /// JSON of at most about `bytes`. Each list has its most telling entries first.
    pub fn to_json_within(&self, bytes: usize) -> String {
        let mut status = self.clone();
        let mut most = 200;
        loop {
            let lengths = [status.loops.len(), status.held.len(), status.dry_run.len(), status.orphans.len()];
            status.truncated |= lengths.iter().any(|length| *length > most);
            status.loops.truncate(most);
            status.held.truncate(most);
            status.dry_run.truncate(most);
            status.recent_actions.truncate(most);
            status.orphans.truncate(most);
            let text = serde_json::to_string(&status).unwrap_or_default();
            if text.len() <= bytes || most == 0 {
                return text;
            }
            most /= 2;
        }
    }
}
