//! The second pass: shows the writes to the detector by the log's own clock, and keeps a history.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::{Context as _, anyhow};
use indicatif::ProgressBar;
use serde::Serialize;

use super::kinds::Kinds;
use super::observer::AuditObserver;
use super::reader::AuditLog;
use super::runs::{Merge, RunFile};
use super::tally::Read;
use super::write::{AuditWrite, Content, Outcome, Verb};
use crate::config::Config;
use crate::json::Document;
use crate::loops::coverage::Busy;
use crate::loops::ledger::{Loop, as_entries};
use crate::model::{ObjectId, ObjectRef};
use crate::util::{BoundedMap, Span, Time, printable};

const BETWEEN_UPKEEPS: Span = Span::secs(1);
const BATCH_BYTES: usize = 256 << 10;
/// These hold credentials, which must stay out of any log.
const NEVER_LOGGED: [&str; 5] = [
    "secrets",
    "oauthaccesstokens.oauth.openshift.io",
    "oauthauthorizetokens.oauth.openshift.io",
    "oauthclients.oauth.openshift.io",
    "tokens.management.cattle.io",
];
const BUSIEST: usize = 5;

type Batch = Vec<(AuditWrite, Option<Document<'static>>)>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replayed {
    #[serde(with = "as_entries")]
    pub loops: Vec<Loop>,
    #[serde(with = "as_entries")]
    pub suspects: Vec<Loop>,
    pub busiest: Vec<Busy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit_rule: Option<String>,
    pub read: Read,
}

/// `progress` counts the writes.
pub fn replay(
    log: AuditLog,
    period: RangeInclusive<Time>,
    config: &Config,
    progress: &ProgressBar,
) -> anyhow::Result<Replayed> {
    let AuditLog {
        mut read,
        runs,
        kinds,
    } = log;
    let mut replayer = Replayer::new(kinds, config);
    let merged = std::thread::scope(|scope| {
        let (sender, batches) = sync_channel(2);
        let runs = &runs;
        let period = &period;
        let merging = scope.spawn(move || merge_runs(runs, period, &sender, progress));
        for (write, body) in batches.into_iter().flatten() {
            replayer.take(&write, body);
        }
        merging
            .join()
            .map_err(|_| anyhow!("the merge failed, which is a bug in churnguard"))
    });
    read.repeated = merged?.context("cannot sort the log")?;
    read.writes = replayer.writes;
    read.from = *period.start();
    read.to = *period.end();
    let ledger = &mut replayer.observer.detector.ledger;
    ledger.end_all(config, replayer.now);
    let mut loops = ledger.ended().to_vec();
    loops.sort_by_key(|found| (!found.is_storm(), found.since));
    let suspects = ledger.former_suspects().to_vec();
    let minutes = (read.to - read.from).max(Span::secs(1)).as_secs_f64() / 60.0;
    Ok(Replayed {
        audit_rule: replayer.audit_rule(loops.iter().chain(&suspects)),
        busiest: [&replayer.resources, &replayer.objects]
            .into_iter()
            .flat_map(|counts| busiest(counts, minutes))
            .collect(),
        loops,
        suspects,
        read,
    })
}

/// Returns how many writes were in the log more than once.
fn merge_runs(
    runs: &[RunFile],
    period: &RangeInclusive<Time>,
    batches: &SyncSender<Batch>,
    progress: &ProgressBar,
) -> std::io::Result<u64> {
    let mut merge = Merge::of(runs);
    let mut batch = Batch::new();
    let mut bytes = 0;
    while let Some(mut write) = merge.next()?
        && write.time() <= *period.end()
    {
        progress.inc(1);
        if write.time() < *period.start() {
            continue;
        }
        bytes += write.body.len() + size_of::<AuditWrite>();
        let body = match write.content {
            Content::Unknown => None,
            _ => Document::parse(std::mem::take(&mut write.body)).ok(),
        };
        batch.push((write, body));
        if bytes >= BATCH_BYTES {
            bytes = 0;
            let _ = batches.send(std::mem::take(&mut batch));
        }
    }
    let _ = batches.send(batch);
    Ok(merge.repeated)
}

struct Counted {
    resource: String,
    object: ObjectRef,
    writes: u64,
    has_update_without_body: bool,
    last: Time,
}

struct Replayer<'a> {
    config: &'a Config,
    kinds: Kinds,
    observer: AuditObserver<'a>,
    now: Time,
    last_upkeep: Time,
    writes: u64,
    resources: BoundedMap<Counted>,
    objects: BoundedMap<Counted>,
}

impl<'a> Replayer<'a> {
    fn new(kinds: Kinds, config: &'a Config) -> Self {
        Replayer {
            config,
            kinds,
            observer: AuditObserver::new(config),
            now: Time::EPOCH,
            last_upkeep: Time::EPOCH,
            writes: 0,
            resources: BoundedMap::new(2_000),
            objects: BoundedMap::new(7_000),
        }
    }

    fn take(&mut self, write: &AuditWrite, body: Option<Document<'static>>) {
        let now = write.time();
        if now - self.last_upkeep >= BETWEEN_UPKEEPS {
            let ledger = &mut self.observer.detector.ledger;
            // As of the last write first, since this one may come after a long silence.
            if now - self.now >= BETWEEN_UPKEEPS {
                ledger.keep_up(self.config, self.now);
            }
            ledger.keep_up(self.config, now);
            self.last_upkeep = now;
        }
        self.now = now;
        self.writes += 1;
        let target = &write.target;
        let object = ObjectId {
            group: &target.group,
            version: &target.version,
            kind: &self.kinds.of(target, self.config),
            namespace: &target.namespace,
            name: &target.name,
            uid: "",
        };
        if write.outcome == Outcome::Succeeded {
            count(
                &mut self.resources,
                write,
                ObjectId {
                    namespace: "",
                    name: "",
                    ..object
                },
            );
            if !target.name.is_empty() && !target.is_event() {
                count(&mut self.objects, write, object);
            }
        }
        if !target.is_event() {
            self.observer.observe(write, object, body);
        }
    }

    /// The rule for the audit policy that would show the fields that these loops lack.
    fn audit_rule<'l>(&self, loops: impl Iterator<Item = &'l Loop>) -> Option<String> {
        let mut by_group: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
        for found in loops {
            let object = &found.object;
            let lacks_fields = found.is_over_fields() && found.fields.is_empty();
            let counted = self.resources.get(
                ObjectId {
                    group: object.group(),
                    kind: &object.kind,
                    ..ObjectId::default()
                }
                .key(),
            );
            if let Some(Counted {
                resource,
                has_update_without_body: true,
                ..
            }) = counted
                && lacks_fields
                && !NEVER_LOGGED.contains(&resource.as_str())
            {
                let plural = resource.split('.').next().unwrap_or(resource);
                let resources = by_group.entry(object.group()).or_default();
                // Any other subresource may hold a secret, as `serviceaccounts/token` does.
                resources.extend(["", "/status", "/scale"].map(|part| format!("{plural}{part}")));
            }
        }
        if by_group.is_empty() {
            return None;
        }
        let mut rule =
            "- level: RequestResponse\n  verbs: [create, update, patch, delete]\n  resources:\n"
                .to_owned();
        for (group, resources) in by_group {
            let [group, resources] = [serde_json::json!(group), serde_json::json!(resources)];
            rule += &format!("    - {{group: {group}, resources: {resources}}}\n");
        }
        Some(rule)
    }
}

fn count(counts: &mut BoundedMap<Counted>, write: &AuditWrite, object: ObjectId) {
    let target = &write.target;
    let new = || Counted {
        resource: printable(
            format!("{}.{}", target.resource, target.group).trim_end_matches('.'),
            320,
        ),
        object: object.to_ref(),
        writes: 0,
        has_update_without_body: false,
        last: Time::EPOCH,
    };
    let counted = counts.entry(object.key(), |counted| (counted.writes, counted.last), new);
    counted.writes += 1;
    counted.has_update_without_body |=
        write.content == Content::Unknown && matches!(write.verb, Verb::Update | Verb::Patch);
    counted.last = write.time();
}

fn busiest(counts: &BoundedMap<Counted>, minutes: f64) -> Vec<Busy> {
    let mut all: Vec<&Counted> = counts.values().collect();
    all.sort_by_key(|counted| (std::cmp::Reverse(counted.writes), &counted.object));
    let busy = |counted: &Counted| Busy {
        resource: counted.resource.clone(),
        object: counted.object.clone(),
        writes_per_minute: (counted.writes as f64 / minutes * 100.0).round() / 100.0,
    };
    all.into_iter().take(BUSIEST).map(busy).collect()
}
