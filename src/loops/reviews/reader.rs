//! The leader's reading of the pods' counts.

use foldhash::HashMap;

use super::counter::Count;
use crate::config::Config;
use crate::loops::detector::Detector;
use crate::loops::ledger::Loop;
use crate::loops::observation::{Attempts, Effect, Observation, Outcome};
use crate::model::{Object, ObjectRef};
use crate::util::{Span, Time, digest};

const REMEMBERED_FOR: Span = Span::secs(60);

pub struct CountReader {
    /// What a count had before then, the last leader has read.
    started: Time,
    /// Each count as it was last read, by its pod and its key.
    read: HashMap<u64, Count>,
}

impl CountReader {
    pub fn new(started: Time) -> Self {
        CountReader {
            started,
            read: HashMap::default(),
        }
    }

    /// Shows the detector what the counts have gained. Each comes with the name of its pod's Lease.
    /// `report_of_breaker` finds the breaker whose writes are counted for an object.
    pub fn read<'a>(
        &mut self,
        counts: impl Iterator<Item = (&'a str, &'a Count)>,
        report_of_breaker: impl Fn(&ObjectRef) -> Option<Loop>,
        detector: &mut Detector,
        config: &Config,
        now: Time,
    ) {
        let mut former = std::mem::take(&mut self.read);
        let mut gains = Vec::new();
        for (pod, count) in counts {
            let key = digest((pod, count.key(), count.since));
            let is_of_last_leader = count.since < self.started && count.outcome.is_stopped();
            let earlier =
                (former.remove(&key)).or_else(|| is_of_last_leader.then(|| count.clone()));
            gains.extend(gain_of(count, earlier.as_ref(), now).map(|gain| (count, gain)));
            let unchanged = earlier.filter(|earlier| earlier.writes == count.writes);
            self.read
                .insert(key, unchanged.unwrap_or_else(|| count.clone()));
        }
        // A count that did not fit in its pod's Lease may come back.
        former.retain(|_, count| now - count.last <= REMEMBERED_FOR);
        self.read.extend(former);
        // A write that got through ends its writer's run of conflicts, and a later run is a new one.
        gains.sort_by_key(|(count, _)| (count.outcome != Outcome::Stored, count.last));
        for (count, gain) in gains {
            if count.outcome.is_by_breaker() {
                let Some(report) = report_of_breaker(&count.object) else {
                    continue;
                };
                detector.ledger.revive(&report, gain.since);
            }
            let observation = Observation {
                object: count.object.id(),
                content: &Object::default(),
                // Another pod's clock may be ahead.
                time: count.last.min(now),
                user: &count.writer.user,
                manager: &count.writer.manager,
                pod: &count.pod,
                effect: Effect::Attempts(gain),
            };
            detector.observe(&observation, config);
        }
    }
}

fn gain_of<'a>(count: &'a Count, earlier: Option<&Count>, now: Time) -> Option<Attempts<'a>> {
    let (writes, different_writes, since) = earlier.map_or((0, 0, count.since), |earlier| {
        (earlier.writes, earlier.different_writes, earlier.last)
    });
    (count.writes > writes).then(|| Attempts {
        outcome: count.outcome,
        writes: count.writes - writes,
        different_writes: count.different_writes.saturating_sub(different_writes),
        since: since.min(now),
        fields: &count.fields,
        is_probed: count.is_probed,
    })
}
