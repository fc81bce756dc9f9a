//! One churnguard pod's part of the cluster-wide restart budget.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::Rollouts;
use crate::model::Write;
use crate::util::{BoundedMap, Span, Time, TokenBucket, digest};

/// A retry or a second pass within this time spends nothing more.
const GRANT_LASTS: Span = Span::secs(10);
const MAX_GRANTS: usize = 3_500;

/// Admission and the releaser both spend from it.
pub type SharedBudget = Arc<Mutex<RestartBudget>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetShare {
    /// How many churnguard pods are running.
    pub pods: usize,
    pub is_leader: bool,
    /// Restarts are waiting for the budget. Only the leader spends then, oldest first.
    pub has_backlog: bool,
}

impl BudgetShare {
    const WHOLE: BudgetShare = BudgetShare {
        pods: 1,
        is_leader: true,
        has_backlog: false,
    };

    fn rate(self, config: &Rollouts) -> f64 {
        if !self.has_backlog {
            config.rate / self.pods.max(1) as f64
        } else if self.is_leader {
            config.rate
        } else {
            0.0
        }
    }

    fn burst(self, config: &Rollouts) -> f64 {
        (f64::from(config.burst) / self.pods.max(1) as f64).max(1.0)
    }
}

#[derive(Default)]
pub struct RestartBudget {
    bucket: TokenBucket,
    /// `None` until this pod has seen the cluster.
    share: Option<BudgetShare>,
    grants: BoundedMap<Time, MAX_GRANTS>,
}

impl RestartBudget {
    pub fn set_share(&mut self, share: BudgetShare, config: &Rollouts, now: Time) {
        match self.share.replace(share) {
            Some(former) => self
                .bucket
                .refill(former.rate(config), former.burst(config), now),
            // The pod that this one replaces has spent the burst, or there would be no backlog.
            None if share.has_backlog => self.bucket = TokenBucket::empty(now),
            None => {}
        }
    }

    /// For a restart at admission. One that can be held does not pass those that already wait.
    pub fn admit(
        &mut self,
        write: &Write,
        config: &Rollouts,
        can_queue: bool,
        now: Time,
    ) -> Result<(), Span> {
        let restart = digest((
            &write.namespace,
            &write.name,
            write.old.uid.raw(),
            write.old.spec.raw(),
        ));
        let must_queue = can_queue && self.share.is_some_and(|share| share.has_backlog);
        if must_queue && !self.is_granted(restart, config, now) {
            return Err(Span::from_secs_f64(1.0 / config.rate));
        }
        self.spend(restart, config, now)
    }

    /// Pays for the restart that `restart` identifies, or says how long it must wait.
    pub fn spend(&mut self, restart: u64, config: &Rollouts, now: Time) -> Result<(), Span> {
        if self.is_granted(restart, config, now) {
            return Ok(());
        }
        let share = self.share.unwrap_or(BudgetShare::WHOLE);
        let longest_wait = Span::from_secs_f64(share.pods.max(1) as f64 / config.rate);
        self.bucket
            .take(share.rate(config), share.burst(config), now)
            .map_err(|wait| wait.min(longest_wait))?;
        *self.grants.entry(restart, |granted| *granted, || now) = now;
        Ok(())
    }

    /// For a release that restarted nothing. Its next try pays again, or all could land at once later.
    pub fn refund(&mut self, restart: u64) {
        if let Some(granted) = self.grants.get_mut(restart) {
            *granted = Time::EPOCH;
            self.bucket.give_back();
        }
    }

    fn is_granted(&self, restart: u64, config: &Rollouts, now: Time) -> bool {
        let lasts = GRANT_LASTS.min(config.min_interval);
        self.grants
            .get(restart)
            .is_some_and(|granted| now - *granted < lasts)
    }
}
