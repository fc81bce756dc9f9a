//! Routes each write to the tracks of its fields, and keeps a report for each loop that they see.

use parking_lot::Mutex;

use super::status::{Loop, MAX_FIELDS, MAX_WRITERS, Subject, add_once};
use super::track::{Motion, Place, Sighting, Step, Track, Versions};
use crate::config::Loops;
use crate::guards::rollouts::State;
use crate::guards::vpa::{SCALED_OBJECT, VPA};
use crate::json::{Diff, Path};
use crate::names;
use crate::review::{Operation, Write, is_bookkeeping, ownership};
use crate::util::text::printable;
use crate::util::{Span, Table, Time, digest};

/// These fill an index of 32,768 slots, and with the two below stay within the 8 MiB in the docs.
const TRACKS: usize = 28_000;
const REPORTS: usize = 800;
const WRITERS: usize = 1_700;
/// So that one large write cannot flush the table.
const FIELDS_PER_WRITE: usize = 24;
/// The rate is that of about the last minute.
const RATE_WINDOW: Span = Span::secs(60);

/// Asks for the UID of the object that is stored under a name.
pub struct Question(u64);

#[derive(Default)]
pub struct Seen {
    pub is_no_op: bool,
    pub started: Vec<Loop>,
    pub question: Option<Question>,
}

struct Report {
    found: Loop,
    ends: Time,
    /// The writes since a time.
    writes: (Time, f64),
    last_write: u64,
}

struct Tables {
    tracks: Table<Track>,
    reports: Table<Report>,
    writers: Table<(String, Time)>,
    writes: u64,
}

pub struct Detector(Mutex<Tables>);

impl Default for Detector {
    fn default() -> Self {
        Detector(Mutex::new(Tables {
            tracks: Table::new(TRACKS),
            reports: Table::new(REPORTS),
            writers: Table::new(WRITERS),
            writes: 0,
        }))
    }
}

/// Never zero, which tracks take for "nobody".
fn fingerprint(value: impl std::hash::Hash) -> u32 {
    digest(value) as u32 | 1
}

impl Detector {
    pub fn observe(&self, write: &Write, subject: &dyn Fn() -> Subject, config: &Loops, now: Time) -> Seen {
        let [group, plural] = write.resource.pick(["group", "resource"]).map(|part| part.raw());
        let object = digest((group, plural, &write.namespace, &write.name));
        let (mut changes, mut held) = (Vec::new(), Vec::new());
        let mut seen = Seen::default();
        if write.operation == Operation::Update {
            changes = Diff::between(write.old.root, write.new.root, is_bookkeeping).changes;
            seen.is_no_op = changes.is_empty();
            // A held value keeps changing in the state annotation, and not in its own field.
            if changes.iter().any(|change| change.path.last().is_some_and(|step| step.is(names::ROLLOUT_STATE))) {
                held = State::held_moves(write);
            }
            changes.retain(|change| !change.path.last().and_then(|step| step.key()).is_some_and(names::is_state_key));
            changes.truncate(FIELDS_PER_WRITE);
        }
        let manager = match write.operation {
            Operation::Create => {
                write.field_manager.clone().or_else(|| write.new.managers().next()).unwrap_or_default()
            }
            _ => write.manager(&changes),
        };

        let tables = &mut *self.0.lock();
        tables.writes += 1;
        let writer = tables.writer(&write.user, &manager, now);
        let mut call = Call { tables, object, subject, config, now, started: Vec::new() };
        if write.operation == Operation::Create {
            let key = digest((object, "create"));
            let (sighting, should_ask) = call.track(key).create(fingerprint(write.new.uid.raw()), writer, config, now);
            seen.question = should_ask.then_some(Question(key));
            call.report(sighting, None);
        } else if seen.is_no_op {
            let sighting = call.track(digest((object, writer))).no_op(writer, config, now);
            call.report(sighting, None);
        } else {
            let direct = changes
                .iter()
                .map(|change| (&change.path, fingerprint(change.old.raw()), fingerprint(change.new.raw())));
            let held = held
                .iter()
                .take(FIELDS_PER_WRITE)
                .map(|held| (&held.field, fingerprint(&held.from), fingerprint(&held.to)));
            call.changes(write, &direct.chain(held).collect::<Vec<_>>(), writer, &manager);
        }
        seen.started =
            call.started.iter().filter_map(|key| Some(call.tables.reports.get(*key)?.found.clone())).collect();
        seen
    }

    pub fn answer(&self, Question(key): Question, stored_uid: &str) {
        if let Some(track) = self.0.lock().tracks.get_mut(key) {
            track.found_stored(fingerprint(stored_uid));
        }
    }

    /// The loops under way, fastest first.
    pub fn active(&self, now: Time) -> Vec<Loop> {
        let mut loops: Vec<Loop> = self
            .0
            .lock()
            .reports
            .values()
            .filter(|report| now < report.ends)
            .map(|report| report.found.clone())
            .collect();
        loops.sort_by(|a, b| {
            b.writes_per_minute.total_cmp(&a.writes_per_minute).then_with(|| a.subject.cmp(&b.subject))
        });
        loops
    }
}

impl Tables {
    fn writer(&mut self, user: &str, manager: &str, now: Time) -> u32 {
        let id = fingerprint((user, manager));
        let name = || match (printable(user, 120), printable(manager, 60)) {
            (user, manager) if manager.is_empty() => (user, now),
            (user, manager) => (format!("{user} ({manager})").trim_start().to_owned(), now),
        };
        self.writers.entry(id.into(), |(_, seen)| *seen, name).1 = now;
        id
    }
}

struct Call<'a> {
    tables: &'a mut Tables,
    object: u64,
    subject: &'a dyn Fn() -> Subject,
    config: &'a Loops,
    now: Time,
    started: Vec<u64>,
}

impl Call<'_> {
    fn track(&mut self, key: u64) -> &mut Track {
        let (config, now) = (self.config, self.now);
        self.tables.tracks.entry(key, |track| track.worth(config, now), Track::default)
    }

    /// Each change is a field, and the fingerprints of its old and new value.
    fn changes(&mut self, write: &Write, changes: &[(&Path, u32, u32)], writer: u32, manager: &str) {
        let (config, now) = (self.config, self.now);
        let is_under = |field: &Path, top| field.first().is_some_and(|step| step.is(top));
        let is_counter = |(field, ..): &(&Path, u32, u32)| {
            let name = field.last().and_then(|step| step.key()).unwrap_or_default();
            is_under(field, "status") && (name.contains("Replicas") || name.starts_with("replicas"))
        };
        let follows_load = write.is_from_controller_manager(manager)
            || [VPA, SCALED_OBJECT].contains(&(&write.group, &write.kind))
            || changes.iter().any(is_counter);
        let versions = Versions {
            resource: fingerprint(write.old.resource_version.raw()),
            generation: write.old.generation() as u32,
            status: fingerprint(write.old.root.get("status").raw()),
        };
        for &(field, old, new) in changes {
            let place = match &*write.subresource {
                "scale" => Place::Scale,
                "status" if is_under(field, "status") => Place::Status,
                _ if is_under(field, "spec") => Place::Spec,
                _ => Place::Elsewhere,
            };
            let motion = match field.0.as_slice() {
                _ if place == Place::Scale => Motion::Scaled,
                [spec, replicas] if spec.is("spec") && replicas.is("replicas") => Motion::Scaled,
                _ if follows_load && is_under(field, "status") => Motion::Echoed,
                _ => Motion::Steady,
            };
            // An object that is made anew starts afresh.
            let key = digest((self.object, write.old.uid.raw(), field));
            let may_have_rival =
                place != Place::Scale && self.tables.tracks.get(key).is_some_and(|track| track.is_repeat(old));
            let rival = may_have_rival.then(|| ownership::latest_owner(&write.old, field)).flatten();
            let rival = rival.filter(|rival| rival != manager).map(|rival| self.tables.writer("", &rival, now));
            let sighting =
                self.track(key).change(Step { old, new, writer, rival, versions, place, motion }, config, now);
            self.report(sighting, Some(field));
        }
    }

    fn report(&mut self, sighting: Option<Sighting>, field: Option<&Path>) {
        let Some(Sighting { pattern, streak, silence, writers }) = sighting else { return };
        let (key, now) = (digest((self.object, pattern)), self.now);
        let Tables { reports, writers: names, writes, .. } = self.tables;
        let new = || Report {
            found: Loop {
                pattern,
                subject: (self.subject)(),
                fields: Vec::new(),
                writers: Vec::new(),
                writes_per_minute: 0.0,
                since: streak.started,
                actions: Vec::new(),
            },
            ends: Time::default(),
            writes: (streak.started, f64::from(streak.count) - 2.0),
            last_write: 0,
        };
        let report = reports.entry(key, |report| (now < report.ends, now - report.found.since), new);
        if report.ends <= now {
            *report = new();
            self.started.push(key);
        }
        report.ends = report.ends.max(now + silence);
        if std::mem::replace(&mut report.last_write, *writes) != *writes {
            let (since, count) = &mut report.writes;
            *count += 1.0;
            let elapsed = (now - *since).max(Span::millis(1));
            report.found.writes_per_minute = (*count * 6000.0 / elapsed.as_secs_f64()).round() / 100.0;
            if elapsed > RATE_WINDOW && *count > 8.0 {
                (*since, *count) = (*since + elapsed.times(0.5), *count / 2.0);
            }
        }
        if let Some(field) = field {
            add_once(&mut report.found.fields, MAX_FIELDS, || printable(&field.to_string(), 250));
        }
        for (name, _) in writers.iter().filter_map(|writer| names.get((*writer).into())) {
            add_once(&mut report.found.writers, MAX_WRITERS, || name.clone());
        }
    }
}
