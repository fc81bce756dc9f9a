//! The public JSON of breakers, which has an entry for each object. Format 1 of their Lease has it too.

use serde::{Deserialize, Serialize};

use super::breaker::{Breaker, BreakerState};
use super::plan::Plan;
use crate::loops::{LoopEntry, readable};
use crate::util::Time;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BreakerEntry {
    #[serde(flatten)]
    report: LoopEntry,
    state: BreakerState,
    last_active: Time,
    #[serde(default)]
    has_rule: bool,
    #[serde(default)]
    has_status_subresource: bool,
}

impl BreakerEntry {
    fn all_of(breaker: &Breaker) -> impl Iterator<Item = BreakerEntry> {
        LoopEntry::all_of(&breaker.report)
            .into_iter()
            .map(|report| BreakerEntry {
                report,
                state: breaker.state,
                last_active: breaker.last_active,
                has_rule: breaker.has_rule,
                has_status_subresource: breaker.has_status_subresource,
            })
    }

    /// It gets a plan when its loop is next seen.
    fn into_breaker(self) -> Breaker {
        Breaker {
            has_rule: self.has_rule,
            has_status_subresource: self.has_status_subresource,
            ..Breaker::new(
                self.report.into_loop(),
                Plan::default(),
                self.state,
                self.last_active,
            )
        }
    }
}

/// Reads the breakers' Lease.
pub fn read_breakers(format: u32, text: &str) -> Vec<Breaker> {
    let input = &mut serde_json::Deserializer::from_str(text);
    let breakers = match format {
        1 => breakers_as_entries::deserialize(input),
        _ => readable(input),
    };
    breakers.unwrap_or_default()
}

/// For `#[serde(with)]` on a list of breakers.
pub mod breakers_as_entries {
    use serde::{Deserializer, Serializer};

    use super::{Breaker, BreakerEntry, readable};

    pub fn serialize<S: Serializer>(breakers: &[Breaker], output: S) -> Result<S::Ok, S::Error> {
        output.collect_seq(breakers.iter().flat_map(BreakerEntry::all_of))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Breaker>, D::Error> {
        let entries: Vec<BreakerEntry> = readable(input)?;
        Ok(entries
            .into_iter()
            .map(BreakerEntry::into_breaker)
            .collect())
    }
}
