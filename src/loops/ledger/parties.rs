//! Who takes part in a loop. A watch knows field managers, and reviews add their users.

use crate::loops::writer::Writer;

const MAX_WRITERS: usize = 8;
/// A user with fewer of the loop's writes than this, beside the busiest, only happened to make one.
const LEAST_SHARE: f64 = 0.2;

#[derive(Clone, Debug, Default)]
pub struct Parties {
    /// As the source that found the loop names them.
    found: Vec<Writer>,
    /// With the number of their writes.
    reviewed: Vec<(Writer, u64)>,
}

impl Parties {
    pub fn add_found(&mut self, writer: &Writer) {
        let mut known = self.found.iter();
        let is_known = known.any(|known| known.manager == writer.manager && known.may_be(writer));
        if !is_known && self.found.len() < MAX_WRITERS {
            self.found.push(writer.clone());
        }
    }

    pub fn add_reviewed(&mut self, writer: &Writer, writes: u64) {
        if let Some((_, count)) = self.reviewed.iter_mut().find(|(known, _)| known == writer) {
            *count += writes;
        } else if self.reviewed.len() < MAX_WRITERS {
            self.reviewed.push((writer.clone(), writes));
        }
    }

    pub fn absorb(&mut self, other: &Parties) {
        other.found.iter().for_each(|writer| self.add_found(writer));
        for (writer, writes) in &other.reviewed {
            self.add_reviewed(writer, *writes);
        }
    }

    pub fn found(&self) -> &[Writer] {
        &self.found
    }

    pub fn may_include(&self, writer: &Writer) -> bool {
        self.found.iter().any(|known| known.may_be(writer))
    }

    /// Whether one of the two sets of writers is within the other.
    pub fn are_like(&self, others: &[Writer]) -> bool {
        is_within(&self.found, others) || is_within(others, &self.found)
    }

    /// Whether one field manager has turned out to be two programs.
    pub fn has_two_users_of_one_manager(&self) -> bool {
        let users = self.regular_users();
        let is_shared = |found: &Writer| {
            users
                .iter()
                .filter(|user| user.manager == found.manager)
                .count()
                > 1
        };
        matches!(self.found.as_slice(), [only] if is_shared(only))
    }

    fn regular_users(&self) -> Vec<&Writer> {
        let most = self
            .reviewed
            .iter()
            .map(|(_, writes)| *writes)
            .max()
            .unwrap_or(0);
        let regular = (self.reviewed.iter())
            .filter(|(_, writes)| *writes as f64 >= most as f64 * LEAST_SHARE);
        regular.map(|(writer, _)| writer).collect()
    }

    /// Each writer once, with as much of its name as is known.
    pub fn writers(&self, is_fight: bool) -> Vec<Writer> {
        let (named, mut spare): (Vec<&Writer>, Vec<&Writer>) = (self.regular_users().into_iter())
            .partition(|user| {
                !user.manager.is_empty()
                    && self.found.iter().any(|found| found.manager == user.manager)
            });
        let mut writers: Vec<Writer> = named.into_iter().cloned().collect();
        let mut without_user = Vec::new();
        for found in &self.found {
            if !found.user.is_empty() {
                writers.push(found.clone());
            } else if !writers.iter().any(|known| known.manager == found.manager) {
                without_user.push(found.clone());
            }
        }
        // A review of a removal, a held value or a Scale names no manager, or one that left no trace.
        if without_user.len() > 1 || !without_user.iter().any(Writer::is_unknown) {
            spare.retain(|user| user.manager.is_empty());
        }
        match (without_user.as_mut_slice(), spare.as_slice()) {
            ([one], [user]) if !one.is_unknown() => one.user.clone_from(&user.user),
            ([one], [_, ..]) if one.is_unknown() => {
                without_user = spare.into_iter().cloned().collect()
            }
            _ => {}
        }
        writers.extend(without_user);
        tidied(writers, is_fight)
    }
}

fn is_within(some: &[Writer], all: &[Writer]) -> bool {
    some.iter().all(|one| {
        let mut others = all.iter();
        others.any(|other| one.may_be(other) && one.is_unknown() == other.is_unknown())
    })
}

/// Drops each name that is only a part of another.
fn tidied(mut writers: Vec<Writer>, is_fight: bool) -> Vec<Writer> {
    writers.sort_by_cached_key(Writer::to_string);
    writers.dedup();
    let all = writers.clone();
    writers.retain(|writer| {
        let mut others = all.iter().filter(|other| *other != writer);
        if writer.is_unknown() {
            // In a fight it is the side that removes. Any other loop has one writer.
            is_fight || others.next().is_none()
        } else {
            !writer.manager.is_empty() || !others.any(|other| other.user == writer.user)
        }
    });
    writers
}

/// The one of `writers` whose writes a lane of the timeline has.
pub fn writer_of_lane(lane: &Writer, writers: &[Writer]) -> Writer {
    let exact = writers
        .iter()
        .filter(|writer| writer.manager == lane.manager && writer.may_be(lane));
    let mut candidates: Vec<&Writer> = exact.collect();
    if candidates.is_empty() {
        candidates = writers
            .iter()
            .filter(|writer| writer.may_be(lane))
            .collect();
    }
    match candidates.as_slice() {
        [only] => Writer::clone(only),
        _ => lane.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_program_is_one_writer_with_its_user() {
        type Reviewed = &'static [(&'static str, &'static str, u64)];
        let cases: [(&[&str], Reviewed, &str); 7] = [
            (&["a", ""], &[], "a, unknown"),
            (&["a", ""], &[("u", "a", 9), ("v", "", 9)], "u (a), v"),
            (&["a", ""], &[("u", "a", 9), ("v", "b", 9)], "u (a), v (b)"),
            (&["a", ""], &[("u", "a", 9), ("u", "", 9)], "u (a)"),
            (
                &["a", "hpa"],
                &[("u", "a", 9), ("v", "", 9)],
                "u (a), v (hpa)",
            ),
            (&["a"], &[("u", "a", 9), ("v", "a", 9)], "u (a), v (a)"),
            (
                &["a"],
                &[("u", "a", 90), ("bystander", "a", 1), ("helm", "helm", 80)],
                "u (a)",
            ),
        ];
        for (managers, reviewed, expected) in cases {
            let mut parties = Parties::default();
            for manager in managers {
                parties.add_found(&Writer::new("", manager));
            }
            for (user, manager, writes) in reviewed {
                parties.add_reviewed(&Writer::new(user, manager), *writes);
            }
            let names: Vec<_> = parties
                .writers(true)
                .iter()
                .map(Writer::to_string)
                .collect();
            assert_eq!(names.join(", "), expected);
        }
    }
}
