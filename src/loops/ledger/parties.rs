//! Who takes part in a loop. A watch knows field managers, and reviews or samples add their users.

use crate::loops::writer::Writer;
use crate::util::Votes;

const MAX_WRITERS: usize = 8;
/// A version may be paired with the wrong sample now and then.
const LEAST_SAMPLES: u64 = 3;

#[derive(Clone, Debug, Default)]
pub struct Parties {
    /// As the source that found the loop names them.
    found: Vec<Writer>,
    /// By the number of their writes.
    reviewed: Votes<Writer>,
    sampled: Votes<Writer>,
}

impl Parties {
    pub fn add_found(&mut self, writers: &[Writer]) {
        for writer in writers {
            let mut known = self.found.iter();
            let is_known =
                known.any(|known| known.manager == writer.manager && known.may_be(writer));
            if !is_known && self.found.len() < MAX_WRITERS {
                self.found.push(writer.clone());
            }
        }
    }

    pub fn add_reviewed(&mut self, writer: &Writer, writes: u64) {
        self.reviewed.add(writer, writes);
    }

    pub fn add_sampled(&mut self, writer: &Writer) {
        self.sampled.add(writer, 1);
    }

    pub fn absorb(&mut self, other: &Parties) {
        self.add_found(&other.found);
        self.reviewed.add_all(&other.reviewed);
        self.sampled.add_all(&other.sampled);
    }

    pub fn found(&self) -> &[Writer] {
        &self.found
    }

    pub fn may_include(&self, writer: &Writer) -> bool {
        self.found.iter().any(|known| known.may_be(writer))
    }

    pub fn may_include_all(&self, writers: &[Writer]) -> bool {
        writers.iter().all(|writer| self.may_include(writer))
    }

    /// Whether one of the two sets of writers is within the other.
    pub fn are_like(&self, others: &[Writer]) -> bool {
        is_within(&self.found, others) || is_within(others, &self.found)
    }

    /// Whether one field manager has turned out to be two programs.
    pub fn has_two_users_of_one_manager(&self) -> bool {
        let [only] = self.found.as_slice() else {
            return false;
        };
        let users = self.regular_users().into_iter();
        users.filter(|user| user.manager == only.manager).count() > 1
    }

    fn regular_users(&self) -> Vec<&Writer> {
        let sampled = self.sampled.counts().iter();
        let sampled = sampled.filter(|(writer, votes)| self.is_well_sampled(writer, *votes));
        (self.reviewed.regulars(0))
            .chain(sampled.map(|(writer, _)| writer))
            .collect()
    }

    /// In a quick fight, some of one side's samples are paired with the other side's versions.
    fn is_well_sampled(&self, writer: &Writer, votes: u64) -> bool {
        // The commonest come first, so the first rival has most votes.
        let others = (self.sampled.counts().iter()).filter(|(other, _)| other != writer);
        let of_same_user = others.clone().find(|(other, _)| other.user == writer.user);
        let of_same_manager = others
            .clone()
            .find(|(other, _)| other.manager == writer.manager);
        let as_another_manager = of_same_user.map_or(0, |(_, votes)| *votes);
        let of_another_user = of_same_manager.map_or(0, |(_, votes)| *votes);
        let is_its_manager = votes > as_another_manager
            || (of_another_user == 0 && votes * 3 >= as_another_manager * 2);
        votes >= LEAST_SAMPLES && is_its_manager && votes * 5 >= of_another_user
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
    fn a_sampled_user_counts_if_it_is_seen_often_and_is_no_mismatch() {
        type Sampled = &'static [(&'static str, &'static str, usize)];
        let cases: [(&[&str], Sampled, &str); 5] = [
            (&["a"], &[("u", "a", 2)], "a"),
            (
                &["kopf"],
                &[("u", "kopf", 9), ("v", "kopf", 4)],
                "u (kopf), v (kopf)",
            ),
            (
                &["a", "b"],
                &[("u", "a", 40), ("u", "b", 9), ("v", "b", 5)],
                "u (a), v (b)",
            ),
            // The other side writes through another API server.
            (&["a", "b"], &[("u", "a", 40), ("u", "b", 9)], "b, u (a)"),
            (&["a", "b"], &[("u", "a", 9), ("u", "b", 8)], "u (a), u (b)"),
        ];
        for (managers, sampled, expected) in cases {
            let mut parties = Parties::default();
            for manager in managers {
                parties.add_found(&[Writer::new("", manager)]);
            }
            for (user, manager, times) in sampled {
                (0..*times).for_each(|_| parties.add_sampled(&Writer::new(user, manager)));
            }
            assert_eq!(crate::util::list(parties.writers(true), 9), expected);
        }
    }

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
                parties.add_found(&[Writer::new("", manager)]);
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
