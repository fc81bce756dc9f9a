//! When the leader has the API server send some writes to churnguard for a few seconds.

use foldhash::HashMap;

use super::counter::members_to_ask_about;
use crate::loops::ledger::{Loop, Member};
use crate::model::{GroupKind, Pattern};
use crate::util::{Span, Time, TokenBucket, digest};

const MAX_PROBES: usize = 4;
/// Each changes the registration twice.
const PROBES_PER_SECOND: f64 = 0.1;
/// The pods hear of a loop within a second or two.
const SHORTEST_PROBE: Span = Span::secs(5);
const LONGEST_PROBE: Span = Span::secs(60);
/// Each writer of a slow loop gets a turn or two.
const GAPS_PER_PROBE: f64 = 5.0;
/// Long enough for the slowest storm that `/metrics` shows to meet its threshold.
const SEARCH: Span = Span::secs(20);
/// A no-op or conflict loop is looked at again after this long, to learn whether it goes on.
const BETWEEN_LOOKS: Span = Span::secs(30);
/// After a probe that has not told what it was for. It doubles each time.
const FIRST_PAUSE: Span = Span::secs(30);
const LONGEST_PAUSE: Span = Span::secs(16 * 60);
/// More names than this make a condition that costs as much as a call.
const MAX_NAMES: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub kind: GroupKind,
    /// With none, every object of the kind.
    pub objects: Vec<Member>,
    pub pattern: Pattern,
    /// Which writes it needs, beside those of the resource itself.
    pub needs_status: bool,
    pub needs_scale: bool,
    /// The loop that can be seen only while it runs.
    pub keeps_up: Option<u64>,
    lasts: Span,
}

struct Schedule {
    probe: Probe,
    until: Time,
    next: Time,
    pause: Span,
    last_wanted: Time,
}

#[derive(Default)]
pub struct Probes {
    schedules: HashMap<u64, Schedule>,
    starts: TokenBucket,
}

impl Probe {
    /// For a kind whose updates store nothing, as `/metrics` shows.
    pub fn searching(kind: GroupKind, pattern: Pattern) -> Self {
        Probe {
            kind,
            objects: Vec::new(),
            pattern,
            needs_status: true,
            needs_scale: true,
            keeps_up: None,
            lasts: SEARCH,
        }
    }

    /// `None` if there is nothing to learn about the loop now.
    pub fn for_loop(found: &Loop, now: Time) -> Option<Self> {
        let mut probe = Probe::searching(found.object.group_kind(), found.pattern);
        probe.lasts = found
            .object_gap()
            .times(GAPS_PER_PROBE)
            .max(SHORTEST_PROBE)
            .min(LONGEST_PROBE);
        if found.pattern.stores_nothing() {
            probe.keeps_up = Some(found.id);
            if !found.is_cut() && found.members.len() <= MAX_NAMES {
                probe.objects.clone_from(&found.members);
            }
            return found.is_probed.then_some(probe);
        }
        // The other side of a slow fight tends to answer soon.
        if !found.lacks_a_user() || now - found.last_write > SHORTEST_PROBE {
            return None;
        }
        if found.goes_round_a_kind() {
            probe.lasts = SHORTEST_PROBE;
        } else if found.pattern != Pattern::Flood {
            probe.objects = members_to_ask_about(found);
        }
        probe.needs_status = found.may_write_status();
        probe.needs_scale = found.fields.iter().any(|field| {
            let last = field.path.steps().last().and_then(|step| step.key());
            field.path.is_under(&["spec"])
                && last.is_some_and(|key| key.to_lowercase().ends_with("replicas"))
        });
        Some(probe)
    }

    pub fn is_for_creates(&self) -> bool {
        matches!(self.pattern, Pattern::Recreate | Pattern::Flood)
    }

    fn key(&self) -> u64 {
        let first = self.objects.first().filter(|_| self.keeps_up.is_none());
        let name = first.map(|member| (&member.namespace, &member.name));
        digest((&self.kind, self.pattern, self.keeps_up, name))
    }
}

impl Probes {
    /// `wanted` are in the order of their urgency. Returns the probes that run now.
    pub fn update(&mut self, wanted: Vec<Probe>, now: Time) -> Vec<Probe> {
        self.schedules.retain(|_, schedule| {
            now < schedule.until || now - schedule.last_wanted < LONGEST_PAUSE
        });
        let mut running = self.running(now).count();
        for probe in wanted {
            let key = probe.key();
            let known = self.schedules.get_mut(&key);
            let pause = match &known {
                _ if probe.keeps_up.is_some() => BETWEEN_LOOKS,
                Some(known) => known.pause.times(2.0).min(LONGEST_PAUSE),
                None => FIRST_PAUSE,
            };
            match known {
                Some(known) if now < known.next => {
                    known.last_wanted = now;
                    continue;
                }
                // The search that has found it has only just seen it.
                None if probe.keeps_up.is_some() => {
                    self.schedule(probe, now, pause, now);
                    continue;
                }
                _ => {}
            }
            if running < MAX_PROBES
                && self
                    .starts
                    .take(PROBES_PER_SECOND, 2.0 * MAX_PROBES as f64, now)
                    .is_ok()
            {
                running += 1;
                let until = now + probe.lasts;
                self.schedule(probe, until, pause, now);
            }
        }
        self.running(now).cloned().collect()
    }

    fn running(&self, now: Time) -> impl Iterator<Item = &Probe> {
        let schedules = self.schedules.values();
        let running = schedules.filter(move |schedule| now < schedule.until);
        running.map(|schedule| &schedule.probe)
    }

    fn schedule(&mut self, probe: Probe, until: Time, pause: Span, now: Time) {
        let schedule = Schedule {
            until,
            next: until + pause,
            pause,
            last_wanted: now,
            probe,
        };
        self.schedules.insert(schedule.probe.key(), schedule);
    }

    /// The search has found its loop. If the kind storms again later, it starts at once.
    pub fn end_search(&mut self, kind: &GroupKind, pattern: Pattern) {
        self.schedules
            .remove(&Probe::searching(kind.clone(), pattern).key());
    }

    /// When the loop, whose writes are seen only by probes, has had its next look. `None` while one
    /// runs, or if the last one saw nothing.
    pub fn next_look_at(&self, found: &Loop, now: Time) -> Option<Time> {
        let mut schedules = self.schedules.values();
        let schedule = schedules.find(|schedule| schedule.probe.keeps_up == Some(found.id))?;
        let was_seen = found.last_write + schedule.probe.lasts >= schedule.until;
        (now >= schedule.until && was_seen)
            .then(|| schedule.next.max(now) + SHORTEST_PROBE.times(2.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::START;

    /// How many seconds of an hour have a probe, the most at once, and how often the set changes.
    fn in_an_hour(kinds: usize) -> (usize, usize, usize) {
        let mut probes = Probes::default();
        let (mut seconds, mut most, mut changes, mut last) = (0, 0, 0, 0);
        for second in 0..3600 {
            let wanted = (0..kinds).map(|number| {
                Probe::searching(GroupKind::new("", &number.to_string()), Pattern::NoOp)
            });
            let running = probes.update(wanted.collect(), START + Span::secs(second));
            let outline = running.iter().fold(0, |all, probe| all ^ probe.key());
            seconds += usize::from(!running.is_empty());
            most = most.max(running.len());
            changes += usize::from(std::mem::replace(&mut last, outline) != outline);
        }
        (seconds, most, changes)
    }

    #[test]
    fn a_search_that_finds_nothing_backs_off() {
        assert_eq!(in_an_hour(1), (160, 1, 16));
    }

    #[test]
    fn probes_are_bounded_however_many_are_wanted() {
        let (_, most, changes) = in_an_hour(500);
        assert_eq!(most, MAX_PROBES);
        assert!(changes <= 2 * (360 + 8), "{changes}");
    }
}
