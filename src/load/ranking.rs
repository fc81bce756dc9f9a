//! Adds up writes by some subject, in bounded space.

use std::cmp::Reverse;

use super::summary::Writes;
use crate::util::{BoundedMap, Span, Votes, hundredths, per_minute};

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub writes: u64,
    pub bytes: u64,
    /// The updates whose earlier version was known, and those of them that achieved nothing.
    pub compared: u64,
    pub noise: u64,
}

impl Amount {
    fn plus(self, other: Amount) -> Self {
        Amount {
            writes: self.writes + other.writes,
            bytes: self.bytes + other.bytes,
            compared: self.compared + other.compared,
            noise: self.noise + other.noise,
        }
    }
}

pub struct Row<T> {
    pub subject: T,
    pub users: Votes<String>,
    earlier: Amount,
    current: Amount,
}

impl<T> Row<T> {
    pub fn amount(&self) -> Amount {
        self.earlier.plus(self.current)
    }

    pub fn writes_over(&self, period: Span) -> Writes {
        let amount = self.amount();
        Writes {
            count: amount.writes,
            per_minute: per_minute(amount.writes as f64, period),
            bytes_per_minute: per_minute(amount.bytes as f64, period) as u64,
            noise_share: (amount.compared > 0)
                .then(|| hundredths(amount.noise as f64 / amount.compared as f64)),
        }
    }
}

pub struct Ranking<T, const CAPACITY: usize>(BoundedMap<Row<T>, CAPACITY>);

impl<T, const CAPACITY: usize> Ranking<T, CAPACITY> {
    pub fn new() -> Self {
        Ranking(BoundedMap::default())
    }

    /// `user` is empty if it is not known.
    pub fn add(
        &mut self,
        key: u64,
        subject: impl FnOnce() -> T,
        amount: Amount,
        user: &String,
    ) -> &mut T {
        let row = self.0.entry(
            key,
            |row| (row.amount().writes, row.amount().bytes),
            || Row {
                subject: subject(),
                users: Votes::default(),
                earlier: Amount::default(),
                current: Amount::default(),
            },
        );
        row.current = row.current.plus(amount);
        if !user.is_empty() {
            row.users.add(user, 1);
        }
        &mut row.subject
    }

    /// Forgets what was added before the last call.
    pub fn start_next_half(&mut self) {
        self.0.retain(|row| row.current.writes > 0);
        for row in self.0.values_mut() {
            row.earlier = std::mem::take(&mut row.current);
        }
    }

    /// Those with most of `measure` come first.
    pub fn first_by<M: Ord>(&self, most: usize, measure: impl Fn(Amount) -> M) -> Vec<&Row<T>> {
        let mut rows: Vec<&Row<T>> = self.0.values().collect();
        rows.sort_by_key(|row| Reverse(measure(row.amount())));
        rows.truncate(most);
        rows
    }
}
