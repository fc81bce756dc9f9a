//! The order in which reports list loops: the worst first, and what follows from a loop beneath it.

use super::record::Loop;

/// Those that are under way come first, by what they cost etcd a minute, and then the others by what
/// they have cost. Only two digits count, so that rows stay where they are while rates move.
pub fn rank_by_bytes(loops: &mut [Loop]) {
    loops.sort_by_key(|found| {
        let bytes = match found.until() {
            None => found.bytes_per_minute(),
            Some(_) => (found.writes.saturating_sub(found.stopped_writes))
                .saturating_mul(found.object_bytes),
        };
        let unit = 10_u64.pow(bytes.checked_ilog10().unwrap_or(0).saturating_sub(1));
        (
            found.until().is_some(),
            std::cmp::Reverse(bytes / unit * unit),
        )
    });
    put_effects_beneath(loops);
}

/// The order is kept otherwise.
pub fn put_effects_beneath(loops: &mut [Loop]) {
    if loops.iter().all(|found| found.caused_by.is_none()) {
        return;
    }
    let mut sorted = Vec::new();
    for (position, found) in loops.iter().enumerate() {
        let mut chain = causes_among(found, loops);
        chain.push(position);
        sorted.push((chain, found.clone()));
    }
    sorted.sort_by(|one, other| one.0.cmp(&other.0));
    for (place, (_, found)) in loops.iter_mut().zip(sorted) {
        *place = found;
    }
}

/// The positions of the loops that lead to this one, from the first cause on.
pub fn causes_among(found: &Loop, all: &[Loop]) -> Vec<usize> {
    let mut chain = Vec::new();
    let mut effect = found;
    while let Some((position, cause)) = all
        .iter()
        .enumerate()
        .find(|(_, other)| is_cause_of(other, effect))
        && !chain.contains(&position)
        && cause != found
    {
        chain.insert(0, position);
        effect = cause;
    }
    chain
}

fn is_cause_of(cause: &Loop, effect: &Loop) -> bool {
    let Some(object) = &effect.caused_by else {
        return false;
    };
    (cause.lists(object)
        || (cause.is_of_kind(object.id()) && cause.may_have_more_in(&object.namespace)))
        && cause.cluster == effect.cluster
        && cause.is_at_the_time_of(effect)
}
