//! Loops as text: a table where that fits, and otherwise a few lines for each.

use indexmap::{IndexMap, IndexSet};

use super::page::Page;
use crate::detect::{Loop, LoopGroup, group_loops};
use crate::model::{Evidence, ObjectRef, describe, short_writer};
use crate::util::{Time, list};

const NAMES_PER_GROUP: usize = 3;

pub struct Row<'a> {
    found: &'a Loop,
    pub object: String,
    /// A few of a group's objects.
    pub names: Option<String>,
    fields: String,
    writers: String,
    rate: String,
    age: String,
    action: String,
}

/// The kind gets its group where another kind in view has its name.
pub fn name_among<'a>(
    object: &ObjectRef,
    shown: impl IntoIterator<Item = &'a ObjectRef>,
) -> String {
    describe(&kind_among(object, shown), &object.namespace, &object.name)
}

fn kind_among<'a>(object: &ObjectRef, shown: impl IntoIterator<Item = &'a ObjectRef>) -> String {
    let mut shown = shown.into_iter();
    if shown.any(|other| other.kind == object.kind && other.group() != object.group()) {
        object.group_kind().to_string()
    } else {
        object.kind.clone()
    }
}

/// `a/one, b/two, c/three and 27 more`.
pub fn some_names(group: &LoopGroup) -> String {
    let name = |member: &&Loop| {
        let ObjectRef {
            namespace, name, ..
        } = &member.object;
        describe("", namespace, name).trim_start().to_owned()
    };
    // In a history, one object may be a member many times.
    let mut names: IndexSet<String> = group.members.iter().map(name).collect();
    names.truncate(NAMES_PER_GROUP);
    let names = Vec::from_iter(names);
    let more = group.objects.saturating_sub(names.len());
    format!("{} and {more} more", names.join(", "))
}

/// The fields, or for a flood its size and its owner.
pub fn what_changes(found: &Loop) -> String {
    if let Some(count) = found.count {
        return match &found.owner {
            Some(owner) => format!("{count} under {} {}", owner.kind, owner.name),
            None => format!("{count} created"),
        };
    }
    let fields = found.fields.join(", ");
    if found.evidence == Some(Evidence::Order) {
        fields + " (order only)"
    } else {
        fields
    }
}

/// One line that tells of a loop when it is found.
pub fn news_of(group: &LoopGroup) -> String {
    let found = group.first;
    let others = match group.objects {
        1 => String::new(),
        objects => format!(" and {} more", objects - 1),
    };
    let what = match what_changes(found) {
        changes if changes.is_empty() => changes,
        changes => format!(": {changes}"),
    };
    format!(
        "Found a {} on {}{others}{what}, by {}",
        found.pattern.name(),
        found.object.describe(),
        found.writers.join(", ")
    )
}

impl<'a> Row<'a> {
    fn of(group: &LoopGroup<'a>, all: &[LoopGroup], now: Time) -> Self {
        let found = group.first;
        let shown = all.iter().map(|other| &other.first.object);
        let (object, each) = if group.is_many() {
            let kind = kind_among(&found.object, shown);
            (format!("{} {kind} objects", group.objects), " each")
        } else {
            (name_among(&found.object, shown), "")
        };
        let mut writers = list(found.writers.iter().map(|name| short_writer(name)), 4);
        if !found.pods.is_empty() {
            writers += &format!("; pod {}", list(&found.pods, 2));
        }
        let mut rate = format!("{:.1}/min{each}", found.writes_per_minute);
        if let Some(stored) = found.stored_per_minute {
            rate += &format!(" sent, {stored:.1} stored");
        }
        Row {
            found,
            object,
            names: group.is_many().then(|| some_names(group)),
            fields: or(what_changes(found), "-"),
            writers: or(writers, "-"),
            rate,
            age: match found.until {
                Some(until) => format!("{}, ended", (until - found.since).rounded()),
                None => (now - found.since).rounded().to_string(),
            },
            action: or(found.actions.join(", "), "report"),
        }
    }

    fn cells(&self) -> [String; 7] {
        let pattern = self.found.pattern.name();
        [
            &self.object,
            pattern,
            &self.fields,
            &self.writers,
            &self.rate,
            &self.age,
            &self.action,
        ]
        .map(str::to_owned)
    }

    fn add_lines(&self, page: &mut Page, with_action: bool) {
        let Row {
            object, rate, age, ..
        } = self;
        page.section();
        let pattern = self.found.pattern.name();
        page.line(&format!("{object}: {pattern}, {rate}, for {age}"));
        self.add_what_and_who(page);
        if with_action {
            page.detail("action", &self.action);
        }
        if let Some(note) = &self.found.note {
            page.detail("note", note);
        }
        page.detail("fix", self.found.likely_fix());
    }

    pub fn add_what_and_who(&self, page: &mut Page) {
        if let Some(names) = &self.names {
            page.detail("objects", names);
        }
        if self.fields != "-" {
            let is_flood = self.found.count.is_some();
            page.detail(if is_flood { "objects" } else { "field" }, &self.fields);
        }
        page.detail("writers", &self.writers);
    }
}

pub fn rows_of<'a>(groups: &[LoopGroup<'a>], now: Time) -> Vec<Row<'a>> {
    let rows = groups.iter().map(|group| Row::of(group, groups, now));
    rows.collect()
}

fn or(text: String, if_empty: &str) -> String {
    if text.is_empty() {
        if_empty.to_owned()
    } else {
        text
    }
}

/// `with_actions` is false where nothing is installed that could act.
pub fn add_loops(page: &mut Page, loops: &[Loop], with_actions: bool, now: Time) {
    if loops.is_empty() {
        return page.line("No loops.");
    }
    let groups = group_loops(loops);
    let rows = rows_of(&groups, now);
    let cells = rows.iter().map(Row::cells);
    let is_table = if with_actions {
        let header = [
            "OBJECT", "PATTERN", "FIELD", "WRITERS", "RATE", "AGE", "ACTION",
        ];
        page.table_if_it_fits(header, cells)
    } else {
        let header = ["OBJECT", "PATTERN", "FIELD", "WRITERS", "RATE", "AGE"];
        page.table_if_it_fits(header, cells.map(|[rest @ .., _action]| rest))
    };
    if is_table {
        add_notes(page, &rows);
    } else {
        rows.iter()
            .for_each(|row| row.add_lines(page, with_actions));
    }
}

fn add_notes(page: &mut Page, rows: &[Row]) {
    page.section();
    let mut by_note: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for row in rows {
        if let Some(note) = &row.found.note {
            by_note.entry(note).or_default().push(&row.object);
        }
    }
    for (note, objects) in by_note {
        page.line(&format!("{}: {note}", list(objects, 3)));
    }
    let mut fixes: Vec<&str> = Vec::new();
    for row in rows {
        if let Some(names) = &row.names {
            page.line(&format!("The {} are {names}.", row.object));
        }
        let fix = row.found.likely_fix();
        if fixes.contains(&fix) {
            continue;
        }
        fixes.push(fix);
        let sharing = rows.iter().filter(|other| other.found.likely_fix() == fix);
        let subject = if row.found.has_own_fix() {
            list(sharing.map(|other| &other.object), 3)
        } else {
            format!("a {}", row.found.pattern.name())
        };
        page.line(&format!("Likely fix for {subject}: {fix}"));
    }
}
