//! One replica's part of the cluster-wide restart budget.

use crate::config::Rollouts;
use crate::review::Write;
use crate::util::{Bucket, Span, Table, Time, digest};

/// A retry or a second pass within this time spends nothing more.
const GRANT_LASTS: Span = Span::secs(10);
const GRANTS: usize = 3_500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub replicas: usize,
    pub is_leader: bool,
    /// Restarts are waiting for the budget. Only the leader spends then, oldest first.
    pub has_backlog: bool,
}

impl Share {
    fn rate(self, config: &Rollouts) -> f64 {
        match (self.has_backlog, self.is_leader) {
            (true, true) => config.rate,
            (true, false) => 0.0,
            (false, _) => config.rate / self.replicas.max(1) as f64,
        }
    }

    fn burst(self, config: &Rollouts) -> f64 {
        (f64::from(config.burst) / self.replicas.max(1) as f64).max(1.0)
    }
}

pub struct Budget {
    bucket: Bucket,
    /// `None` until the replica has seen the cluster.
    share: Option<Share>,
    grants: Table<Time>,
}

impl Budget {
    pub fn new(now: Time) -> Self {
        Budget { bucket: Bucket::full(now), share: None, grants: Table::new(GRANTS) }
    }

    pub fn set_share(&mut self, share: Share, config: &Rollouts, now: Time) {
        match self.share.replace(share) {
            Some(former) => self.bucket.refill(former.rate(config), former.burst(config), now),
            // The replica that this one replaces has spent the burst, or there would be no backlog.
            None if share.has_backlog => self.bucket = Bucket::empty(now),
            None => {}
        }
    }

    /// For a restart at admission. One that can be held does not pass those that already wait.
    pub fn admit(&mut self, write: &Write, config: &Rollouts, can_wait: bool, now: Time) -> Result<(), Span> {
        let restart = digest((&write.namespace, &write.name, write.old.uid.raw(), write.old.spec.raw()));
        let is_queued = can_wait && self.share.is_some_and(|share| share.has_backlog);
        self.spend(restart, is_queued, config, now)
    }

    /// For the release of a held change, which `restart` identifies.
    pub fn release(&mut self, restart: u64, config: &Rollouts, now: Time) -> Result<(), Span> {
        self.spend(restart, false, config, now)
    }

    /// For a release that failed. Its next try pays again, or all could land at once later.
    pub fn refund(&mut self, restart: u64) {
        if let Some(granted) = self.grants.get_mut(restart) {
            *granted = Time::default();
            self.bucket.give_back();
        }
    }

    fn spend(&mut self, restart: u64, is_queued: bool, config: &Rollouts, now: Time) -> Result<(), Span> {
        let lasts = GRANT_LASTS.min(config.min_interval);
        if self.grants.get(restart).is_some_and(|granted| now - *granted < lasts) {
            return Ok(());
        }
        let one_turn = Span::from_secs_f64(1.0 / config.rate);
        if is_queued {
            return Err(one_turn);
        }
        let share = self.share.unwrap_or(Share { replicas: 1, is_leader: true, has_backlog: false });
        let longest = one_turn.times(share.replicas.max(1) as f64);
        self.bucket.take(share.rate(config), share.burst(config), now).map_err(|wait| wait.min(longest))?;
        *self.grants.entry(restart, |granted| *granted, || now) = now;
        Ok(())
    }
}

/// Tells a backlog from releases that keep failing, which must not hold up every other restart. Only
/// the leader sees a failure, but every replica sees an entry that stays first in line.
#[derive(Default)]
pub struct Queue {
    first: Option<(u64, Time)>,
    stuck: foldhash::HashSet<u64>,
}

impl Queue {
    /// `waiting` identifies the restarts that are due and have not landed, oldest first.
    pub fn has_backlog(&mut self, waiting: &[u64], config: &Rollouts, now: Time) -> bool {
        self.stuck = waiting.iter().copied().filter(|restart| self.stuck.contains(restart)).collect();
        let patience = Span::from_secs_f64(3.0 / config.rate).max(Span::secs(5));
        self.stuck.extend(self.first.take_if(|(_, since)| now - *since > patience).map(|(restart, _)| restart));
        let first = waiting.iter().find(|restart| !self.stuck.contains(restart));
        self.first = first.map(|first| self.first.filter(|(known, _)| known == first).unwrap_or((*first, now)));
        self.first.is_some()
    }
}
