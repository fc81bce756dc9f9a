//! One Lease per target decides between VPAs that are written at the same moment. No cache can.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::config::Config;
use crate::guards::vpa::holds_target;
use crate::json::to_json;
use crate::k8s::{
    ApiError, Collection, Discovery, Index, LEASES, LeaseRole, Leases, Whole, by_deadline,
    holder_of, is_path_segment, renewed_at,
};
use crate::model::Write;
use crate::model::autoscaling::{Summary, VPA};
use crate::util::{Span, Time, printable, stable_digest};

/// How long a claim binds if its write never lands.
const CLAIM_LASTS: Span = Span::secs(5);
const POLL: Duration = Duration::from_millis(50);
/// A rival's write lands within milliseconds, or not at all.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const CLAIM_ANNOTATION: &str = "churnguard.dev/claim";

/// The VPA's name is the Lease's holder.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredClaim {
    /// For people. The Lease's name is a digest of it.
    target: String,
    uid: String,
    /// The generation that the claiming write started from: zero for a create.
    generation: i64,
}

enum Standing {
    Free,
    /// This very VPA exists already, so its create will get 409.
    Ours,
    Held(Summary),
    /// The rival was admitted and is not stored yet, or was deleted and no watch has said so.
    InFlight(Summary),
}

/// One VPA's bid for its target.
pub struct Bid<'a> {
    pub write: &'a Write<'a>,
    pub vpa: &'a Summary,
    pub config: &'a Config,
    /// Whether a rival matters. The claim of one that is being replaced, say, is taken over.
    pub is_blocked_by: &'a (dyn Fn(&Summary) -> bool + Sync),
}

impl Bid<'_> {
    fn lease(&self) -> Option<Lease> {
        let target = self.vpa.target()?;
        let target = format!("{}/{}/{}", self.vpa.namespace, target.kind, target.name);
        let claim = StoredClaim {
            target: printable(&target, 400),
            uid: printable(&self.write.new.uid.text(), 64),
            generation: self.write.old.generation(),
        };
        let name = format!("churnguard-vpa-{}", stable_digest(&target));
        let mut lease = LeaseRole::VpaClaim.lease(&name, &self.vpa.id.name, CLAIM_LASTS);
        lease
            .annotations_mut()
            .insert(CLAIM_ANNOTATION.to_owned(), to_json(&claim));
        Some(lease)
    }

    /// All that is known of a rival in flight is its name, and that it wants the same target.
    fn rival_in_flight(&self, lease: &Lease) -> Option<Summary> {
        // In either direction, so that a wrong clock cannot make a claim last for ever.
        let now = Time::now();
        let renewed = renewed_at(lease)?;
        if (now - renewed).max(renewed - now) >= CLAIM_LASTS {
            return None;
        }
        let mut rival = self.vpa.clone();
        rival.id.name = holder_of(lease).into();
        Some(rival)
    }
}

pub struct Claims {
    pub leases: Leases,
    pub discovery: Arc<Discovery>,
    pub index: Arc<RwLock<Index>>,
}

impl Claims {
    /// Claims the target, or returns the VPA that has it.
    pub async fn claim(
        &self,
        bid: &Bid<'_>,
        deadline: Instant,
    ) -> Result<Option<Summary>, ApiError> {
        if !is_path_segment(&bid.vpa.id.name) {
            return Ok(None);
        }
        let mut in_flight = None;
        match by_deadline(deadline, self.contend(bid, &mut in_flight)).await {
            // A live claim that could not be looked into is still a claim.
            Err(_) if in_flight.is_some() => Ok(in_flight),
            outcome => {
                outcome.inspect_err(|error| self.leases.server.report("create", LEASES, error))
            }
        }
    }

    async fn contend(
        &self,
        bid: &Bid<'_>,
        in_flight: &mut Option<Summary>,
    ) -> Result<Option<Summary>, ApiError> {
        let Some(name) = bid.lease().and_then(|lease| lease.metadata.name) else {
            return Ok(None);
        };
        let vpas = self
            .discovery
            .find(VPA.0, VPA.1, Duration::ZERO)
            .await?
            .ok_or(ApiError::NotFound)?;
        if self.is_create_of_existing_name(bid, &vpas).await? {
            return Ok(None);
        }
        let stop_waiting = Instant::now() + LONGEST_WAIT;
        // Most targets have no claim, and creating one then takes a single request.
        let mut former = if bid.write.is_dry_run {
            self.leases.get(&name).await?
        } else {
            None
        };
        loop {
            let standing = match &former {
                Some(lease) => self.standing(lease, bid, &vpas).await?,
                None => Standing::Free,
            };
            *in_flight = None;
            match standing {
                Standing::Ours => return Ok(None),
                Standing::Held(rival) if (bid.is_blocked_by)(&rival) => return Ok(Some(rival)),
                Standing::InFlight(rival) if (bid.is_blocked_by)(&rival) => {
                    if Instant::now() >= stop_waiting {
                        return Ok(Some(rival));
                    }
                    *in_flight = Some(rival);
                    tokio::time::sleep(POLL).await;
                }
                _ => {
                    if bid.write.is_dry_run || self.take_over(former.as_ref(), bid).await? {
                        return Ok(None);
                    }
                }
            }
            former = self.leases.get(&name).await?;
            let rival = former.as_ref().and_then(|lease| bid.rival_in_flight(lease));
            *in_flight = rival.filter(bid.is_blocked_by);
        }
    }

    /// It will get 409, and its claim would only be in the way.
    async fn is_create_of_existing_name(
        &self,
        bid: &Bid<'_>,
        vpas: &Collection,
    ) -> Result<bool, ApiError> {
        let Summary { namespace, id, .. } = bid.vpa;
        let may_exist = !bid.write.old.exists() && self.index.read().find(namespace, id).is_some();
        Ok(may_exist && vpas.get::<true>(namespace, &id.name).await?.is_some())
    }

    /// Returns false if another writer came first.
    async fn take_over(&self, former: Option<&Lease>, bid: &Bid<'_>) -> Result<bool, ApiError> {
        let Some(lease) = bid.lease() else {
            return Ok(true);
        };
        match self.leases.swap(former, lease).await {
            Ok(_) => Ok(true),
            Err(ApiError::Conflict) => Ok(false),
            Err(ApiError::NotFound) if former.is_some() => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn standing(
        &self,
        lease: &Lease,
        bid: &Bid<'_>,
        vpas: &Collection,
    ) -> Result<Standing, ApiError> {
        let holder = holder_of(lease);
        if !is_path_segment(holder) {
            return Ok(Standing::Free);
        }
        // A claim that cannot be read is taken for a create's.
        let text = lease.annotations().get(CLAIM_ANNOTATION);
        let claim: StoredClaim = text
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        let is_ours = holder == &*bid.vpa.id.name;
        let stored: Option<Whole> = vpas.get(&bid.vpa.namespace, holder).await?;
        let is_settled = match stored.as_ref().map(Whole::object) {
            Some(object) => {
                let rival = vpas.summarize(&object, bid.config);
                if rival.target() == bid.vpa.target() && holds_target(&rival, &bid.config.vpa) {
                    return Ok(if is_ours {
                        Standing::Ours
                    } else {
                        Standing::Held(rival)
                    });
                }
                object.uid.text() != claim.uid
                    || object.generation() > claim.generation
                    || object.is_deleting()
            }
            None => claim.generation > 0 || self.index.read().was_deleted(&claim.uid),
        };
        if is_ours || is_settled {
            return Ok(Standing::Free);
        }
        Ok(bid
            .rival_in_flight(lease)
            .map_or(Standing::Free, Standing::InFlight))
    }
}
