//! When the requests in flight are sampled: in short bursts, and only while a question is open.
//!
//! Samples at random moments are a profile of the API server's time. But a writer that takes 3 ms
//! twice a second is in under 1% of those. So further samples are aimed at the moment when a loop's
//! next write is due. They count toward its users, and not toward the profile.

use foldhash::HashMap;

use crate::model::ObjectId;
use crate::util::{Span, Time, TokenBucket, digest};

const MEAN_PAUSE_MILLIS: u64 = 50;
/// Even once a question has its answer, since a second user may share the first one's field manager.
const SHORTEST_BURST: Span = Span::secs(5);
const LONGEST_BURST: Span = Span::secs(15);
/// After a burst that has left its question open. It doubles each time.
const FIRST_REST: Span = Span::secs(30);
const LONGEST_REST: Span = Span::secs(16 * 60);
const MAX_QUESTIONS: usize = 200;
/// However many questions come.
const SAMPLES_PER_SECOND: f64 = 10.0;
const SAMPLES_AT_ONCE: f64 = 2_000.0;
const AIMED_PER_SECOND: f64 = 12.0;
const AIMED_AT_ONCE: f64 = 60.0;
/// Around the moment at which the next version is due.
const AIM_BEFORE: Span = Span::millis(12);
const AIM_AFTER: Span = Span::millis(6);
/// A quicker loop is in enough of the random samples.
const SHORTEST_AIMED_CYCLE: Span = Span::millis(150);
/// About as long as a write takes.
const BETWEEN_AIMED: Span = Span::millis(3);
const BETWEEN_LOOKS: Span = Span::millis(100);

#[derive(Debug, PartialEq)]
pub enum Step {
    Wait(Span),
    /// At a random moment. The first after a rest starts a new profile.
    Profile {
        is_first: bool,
    },
    Aim,
}

struct Question {
    started: Time,
    is_open: bool,
    rest: Span,
    /// The last three versions of its object or its kind, oldest first.
    versions: [Time; 3],
}

impl Question {
    fn is_sampled_for(&self, now: Time) -> bool {
        now - self.started
            < if self.is_open {
                LONGEST_BURST
            } else {
                SHORTEST_BURST
            }
    }

    /// In a fight, the gaps are short and long in turn. So each write comes one cycle after the last but one.
    fn next_versions(&self) -> impl Iterator<Item = Time> {
        let [first, second, third] = self.versions;
        let cycle = third - first;
        let is_known = first != Time::EPOCH && cycle >= SHORTEST_AIMED_CYCLE;
        let due = [second + cycle, third + cycle].into_iter();
        due.filter(move |_| is_known)
    }
}

#[derive(Default)]
pub struct Sampling {
    /// By the key of an object, of a kind, or of anything else.
    questions: HashMap<u64, Question>,
    next_random: Time,
    last_sample: Time,
    budget: TokenBucket,
    aimed_budget: TokenBucket,
}

impl Sampling {
    /// Any other question has its answer, or no longer matters.
    pub fn set_open_questions(&mut self, open: &[u64], now: Time) {
        self.questions.retain(|key, question| {
            question.is_open = open.contains(key);
            question.is_open || now - question.started < LONGEST_REST
        });
        for key in open {
            let rest = match self.questions.get(key) {
                Some(known) if now - known.started < LONGEST_BURST + known.rest => continue,
                Some(known) => known.rest.times(2.0).min(LONGEST_REST),
                None if self.questions.len() >= MAX_QUESTIONS => continue,
                None => FIRST_REST,
            };
            let question = Question {
                started: now,
                is_open: true,
                rest,
                versions: [Time::EPOCH; 3],
            };
            self.questions.insert(*key, question);
        }
    }

    pub fn note_version(&mut self, object: ObjectId, now: Time) {
        for key in [object.key(), object.kind_key()] {
            if let Some(question) = self.questions.get_mut(&key) {
                let [_, second, third] = question.versions;
                question.versions = [second, third, now];
            }
        }
    }

    /// An aimed sample is sent earlier by the `round_trip` of the last one.
    pub fn next_step(&mut self, round_trip: Span, now: Time) -> Step {
        let mut current = (self.questions.values())
            .filter(|question| question.is_sampled_for(now))
            .peekable();
        if current.peek().is_none() {
            return Step::Wait(BETWEEN_LOOKS);
        }
        let arrival = now + round_trip;
        let next_aim = (current.filter(|question| question.is_open))
            .flat_map(Question::next_versions)
            .filter(|due| arrival <= *due + AIM_AFTER)
            .map(|due| {
                (due.before(AIM_BEFORE) - arrival).max(self.last_sample + BETWEEN_AIMED - now)
            })
            .min();
        let step = if now >= self.next_random {
            let pause = digest(now) % (2 * MEAN_PAUSE_MILLIS);
            self.next_random = now + Span::millis(1 + pause as u32);
            Step::Profile {
                is_first: now - self.last_sample > SHORTEST_BURST,
            }
        } else if next_aim == Some(Span::ZERO)
            && (self.aimed_budget.take(AIMED_PER_SECOND, AIMED_AT_ONCE, now)).is_ok()
        {
            Step::Aim
        } else {
            let until_random = self.next_random - now;
            let until_aim = next_aim.filter(|wait| *wait > Span::ZERO);
            return Step::Wait(until_aim.unwrap_or(until_random).min(until_random));
        };
        match self.budget.take(SAMPLES_PER_SECOND, SAMPLES_AT_ONCE, now) {
            Ok(()) => self.last_sample = now,
            Err(wait) => return Step::Wait(wait),
        }
        step
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::START;

    /// The times of the samples, with a version of one object every 500 ms.
    fn samples(seconds: u32, open_at: impl Fn(Span) -> Vec<u64>) -> Vec<Span> {
        let mut sampling = Sampling::default();
        let mut taken = Vec::new();
        let mut wakes = START;
        for millis in 0..seconds * 1000 {
            let now = START + Span::millis(millis);
            if millis % 500 == 0 {
                sampling.set_open_questions(&open_at(now - START), now);
                sampling.note_version(ObjectId::default(), now);
            }
            if now >= wakes {
                match sampling.next_step(Span::millis(1), now) {
                    Step::Wait(span) => wakes = now + span,
                    _ => taken.push(now - START),
                }
            }
        }
        taken
    }

    #[test]
    fn nothing_is_sampled_without_a_question_or_long_after_its_answer() {
        assert_eq!(samples(60, |_| Vec::new()), []);
        let answered = samples(60, |time| {
            Vec::from_iter((time < Span::secs(1)).then_some(1))
        });
        assert!(answered.len() > 50 && answered.last() < Some(&SHORTEST_BURST));
    }

    #[test]
    fn an_open_question_is_asked_ever_more_rarely_and_any_number_stay_within_the_budget() {
        assert!(samples(1800, |_| vec![1]).len() < 1800 * 2);
        let endless = samples(600, |time| vec![time.as_secs_f64() as u64 / 4]);
        assert!(endless.len() as f64 <= SAMPLES_AT_ONCE + 600.0 * SAMPLES_PER_SECOND);
    }

    #[test]
    fn most_writes_of_a_slow_storm_are_aimed_at() {
        let taken = samples(10, |_| vec![ObjectId::default().key()]);
        let is_hit = |write: &u32| {
            let executing = Span::millis(write * 500 - 3)..Span::millis(write * 500);
            taken.iter().any(|sample| executing.contains(sample))
        };
        assert!((1..20).filter(is_hit).count() >= 8);
        assert!(taken.len() <= 600);
    }
}
