//! Makes one report of each cause, from what several pods and sources have seen.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::found::{Loop, Source};
use super::group::arrange;
use super::timeline::Timeline;
use crate::model::{Evidence, Pattern, UNKNOWN_WRITER, writer_parts};

/// The loops come in the order in which they are shown, each with its likely fix.
pub fn merge_loops(parts: Vec<Loop>) -> Vec<Loop> {
    let mut by_object: HashMap<u64, Vec<Loop>> = HashMap::default();
    for part in parts {
        by_object.entry(part.object.key()).or_default().push(part);
    }
    let looping: HashSet<u64> = by_object.keys().copied().collect();
    let mut loops: Vec<Loop> = by_object.into_values().flat_map(merge_one_object).collect();
    loops.retain(|found| {
        let is_reaction = found.evidence == Some(Evidence::OwnerChanges);
        let mut owners = found.owner.iter();
        !(is_reaction && owners.any(|owner| looping.contains(&owner.key())))
    });
    for found in &mut loops {
        found.group = found.object.group().to_owned();
        found.fix = Some(found.likely_fix().to_owned());
        found.stored_per_minute = found.versions_per_minute.take().or(found.stored_per_minute);
        found.sum_up();
    }
    arrange(loops)
}

fn merge_one_object(mut parts: Vec<Loop>) -> Vec<Loop> {
    // A fight comes before what may fold into it, and a pod's share before the whole.
    parts.sort_by_key(|part| (part.pattern, part.source));
    let mut loops: Vec<Loop> = Vec::new();
    for views in parts.chunk_by_mut(|one, two| one.pattern == two.pattern) {
        let timeline = timeline_of(views);
        let whole = views.iter().cloned().reduce(add_view);
        loops.extend(whole.map(|whole| Loop { timeline, ..whole }));
    }
    let mut causes: Vec<Loop> = Vec::new();
    for found in loops {
        match causes
            .iter_mut()
            .find(|cause| is_side_effect(&found, cause))
        {
            Some(_) if found.has_breaker => causes.push(found),
            Some(cause) if found.pattern == Pattern::HotWriter => fold(cause, found),
            Some(_) => {}
            None => causes.push(found),
        }
    }
    causes
}

/// Takes the timelines out of the views. Those of one sort are the pods' shares, and add up.
fn timeline_of(views: &mut [Loop]) -> Timeline {
    let mut by_sort: BTreeMap<(Source, bool), Timeline> = BTreeMap::new();
    for view in views {
        let shares = by_sort.entry((view.source, view.has_breaker)).or_default();
        shares.add(std::mem::take(&mut view.timeline));
    }
    let mut whole = Timeline::default();
    by_sort.into_values().for_each(|view| whole.overlay(view));
    whole
}

/// Each pod sees its own share of the writes. A watch sees all that are stored.
fn add_view(mut whole: Loop, part: Loop) -> Loop {
    let stored = |found: &Loop| found.stored_per_minute.unwrap_or(found.writes_per_minute);
    let is_slowed = whole.stored_per_minute.or(part.stored_per_minute).is_some();
    if whole.has_breaker != part.has_breaker {
        // The other view still has the rate from before the breaker.
        if part.has_breaker {
            whole.writes_per_minute = part.writes_per_minute;
            whole.stored_per_minute = part.stored_per_minute;
        }
    } else if part.source == Source::Admission {
        whole.stored_per_minute = is_slowed.then(|| stored(&whole) + stored(&part));
        whole.writes_per_minute += part.writes_per_minute;
    } else if part.source == Source::Watch && is_slowed {
        whole.stored_per_minute = Some(part.writes_per_minute);
    } else {
        whole.writes_per_minute = part.writes_per_minute;
    }
    whole.source = part.source;
    whole.absorb(part);
    whole
}

/// A fight's writers also move timestamps, and run into each other.
pub fn is_side_effect(found: &Loop, cause: &Loop) -> bool {
    let is_party = |name: &String| {
        let mut parties = cause.writers.iter().flat_map(|party| writer_parts(party));
        name == UNKNOWN_WRITER || parties.any(|part| writer_parts(name).contains(&part))
    };
    let can_follow = matches!(
        (cause.pattern, found.pattern),
        (Pattern::Fight, Pattern::HotWriter | Pattern::Conflict)
            | (Pattern::HotWriter, Pattern::Conflict)
    );
    can_follow && found.writers.iter().all(is_party)
}

fn fold(fight: &mut Loop, hot_writer: Loop) {
    for field in &hot_writer.fields {
        fight.add_field(field);
    }
    if !fight.has_breaker {
        fight.writes_per_minute = fight.writes_per_minute.max(hot_writer.writes_per_minute);
    }
    fight.since = fight.since.min(hot_writer.since);
    fight.timeline.overlay(hot_writer.timeline);
}
