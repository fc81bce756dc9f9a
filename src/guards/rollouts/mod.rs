//! Spaces out the rollouts that restart triggers cause, and limits other template churn.

mod backoff;
mod budget;
mod dropping;
mod hold;
mod limits;
mod own_write;
mod rollout_guard;
mod situation;
mod state;
#[cfg(test)]
mod tests;
mod triggers;
#[cfg(test)]
mod writer_tests;

pub use budget::{BudgetShare, SharedBudget};
pub use rollout_guard::RolloutGuard;
pub use situation::RESTART_TRIGGER;
#[cfg(test)]
pub use situation::TEMPLATE_CHURN;
pub use state::{Held, RolloutState};
pub use triggers::{Templates, is_trigger};
