//! Keeps this pod's share of the restart budget in step with the other pods.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::job::Job;
use super::leadership::Leadership;
use crate::config::LiveConfig;
use crate::guards::rollouts::{BudgetShare, SharedBudget};
use crate::status::{PeerLeases, Peers};
use crate::util::Time;

const TICK: Duration = Duration::from_millis(100);

pub struct BudgetKeeper {
    pub config: LiveConfig,
    pub peers: Arc<Peers>,
    pub leadership: Arc<Leadership>,
    pub own_lease: String,
    pub enforced: SharedBudget,
    pub dry_run: SharedBudget,
}

impl Job for BudgetKeeper {
    const NAME: &'static str = "budget keeper";

    async fn run(&mut self) {
        loop {
            tokio::time::sleep(TICK).await;
            self.share();
        }
    }
}

impl BudgetKeeper {
    pub fn share(&self) {
        let config = self.config.borrow().clone();
        let share = share_of(&self.peers.leases.read(), &self.leadership, &self.own_lease);
        self.enforced
            .lock()
            .set_share(share, &config.rollouts, Time::now());
        // Dry-run mode holds nothing, so it has no backlog.
        self.dry_run.lock().set_share(
            BudgetShare {
                has_backlog: false,
                ..share
            },
            &config.rollouts,
            Time::now(),
        );
    }
}

/// The leader too goes by its Lease, so that it takes the whole rate only once the others can know.
fn share_of(peers: &PeerLeases, leadership: &Leadership, own_lease: &str) -> BudgetShare {
    let has_backlog = if leadership.is_leaderless() {
        leadership.has_backlog() == Some(true)
    } else {
        peers.has_backlog
    };
    BudgetShare {
        pods: peers.pods(own_lease, Instant::now()),
        is_leader: leadership.may_release(),
        has_backlog,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_counts_once_it_is_published_or_where_nothing_can_be() {
        let mut peers = PeerLeases::default();
        let leadership = Leadership::default();
        leadership.set_backlog(Some(true));
        assert!(!share_of(&peers, &leadership, "own").has_backlog);
        leadership.set_leaderless(true);
        assert_eq!(
            share_of(&peers, &leadership, "own"),
            BudgetShare {
                pods: 1,
                is_leader: true,
                has_backlog: true
            }
        );
        peers.has_backlog = true;
        let follower = share_of(&peers, &Leadership::default(), "own");
        assert_eq!(
            follower,
            BudgetShare {
                pods: 1,
                is_leader: false,
                has_backlog: true
            }
        );
    }
}
