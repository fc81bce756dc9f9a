//! One Lease per target decides between VPAs that are written at the same moment. No cache can.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::api::{Collection, Whole, is_path_segment};
use super::autoscalers::known_in;
use super::error::{ApiError, by};
use super::{Cluster, leases};
use crate::config::Config;
use crate::guards::vpa::{self, Known, VPA};
use crate::review::Write;
use crate::util::{Span, Time, stable_digest};

/// How long a claim binds if its write never lands.
const CLAIM_LASTS: Span = Span::secs(5);
const POLL: Duration = Duration::from_millis(50);
/// A rival's write lands within milliseconds, or not at all.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const CLAIM_ANNOTATION: &str = "churnguard.dev/claim";

/// The VPA's name is the Lease's holder.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Claim {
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
    Held(Known),
    /// The rival was admitted and is not stored yet, or was deleted and no watch has said so.
    InFlight(Known),
}

impl Cluster {
    /// Claims the target of `subject`, or returns the VPA that has it. `blocks` says whether a rival
    /// matters: the claim of one that is being replaced, say, is taken over.
    pub(super) async fn claim(
        &self,
        write: &Write<'_>,
        subject: &Known,
        config: &Config,
        blocks: &(dyn Fn(&Known) -> bool + Sync),
        deadline: Instant,
    ) -> Result<Option<Known>, ApiError> {
        let Some(target) = subject.target().filter(|_| is_path_segment(&subject.id.name)) else {
            return Ok(None);
        };
        let target = format!("{}/{}/{}", subject.namespace, target.kind, target.name);
        let name = format!("churnguard-vpa-{}", stable_digest(&target));
        let printable = crate::util::text::printable;
        let claim = Claim {
            target: printable(&target, 400),
            uid: printable(&write.new.uid.text(), 64),
            generation: write.old.generation(),
        };
        let stop_waiting = Instant::now() + LONGEST_WAIT;
        let mut in_flight = None;

        let contend = async {
            let vpas = self.catalog.find(VPA.0, VPA.1, Duration::ZERO).await?.ok_or(ApiError::NotFound)?;
            // A create of a name that exists will get 409, and its claim would only be in the way.
            let may_exist = !write.old.exists() && self.index.read().find(&subject.namespace, &subject.id).is_some();
            if may_exist && vpas.get::<true>(&subject.namespace, &subject.id.name).await?.is_some() {
                return Ok(None);
            }
            // Most targets have no claim, and creating one then takes a single request.
            let mut former = if write.is_dry_run { self.leases().get_opt(&name).await? } else { None };
            loop {
                let standing = match &former {
                    Some(lease) => self.standing(lease, subject, &vpas, config).await?,
                    None => Standing::Free,
                };
                in_flight = None;
                match standing {
                    Standing::Ours => return Ok(None),
                    Standing::Held(rival) if blocks(&rival) => return Ok(Some(rival)),
                    Standing::InFlight(rival) if blocks(&rival) => {
                        if Instant::now() >= stop_waiting {
                            return Ok(Some(rival));
                        }
                        in_flight = Some(rival);
                        tokio::time::sleep(POLL).await;
                    }
                    _ if write.is_dry_run => return Ok(None),
                    _ => {
                        let mut lease = leases::new(&name, leases::CLAIM, &subject.id.name, CLAIM_LASTS, Time::now());
                        lease
                            .annotations_mut()
                            .insert(CLAIM_ANNOTATION.to_owned(), serde_json::to_string(&claim).unwrap_or_default());
                        match self.swap_lease(former.as_ref(), lease).await {
                            Err(ApiError::Conflict) => {}
                            Err(ApiError::NotFound) if former.is_some() => {}
                            other => return other.map(|_| None),
                        }
                    }
                }
                former = self.leases().get_opt(&name).await?;
                in_flight = former
                    .as_ref()
                    .filter(|lease| is_binding(lease))
                    .map(|lease| stand_in(subject, lease))
                    .filter(|rival| blocks(rival));
            }
        };
        let outcome = by(deadline, contend).await;
        // A live claim that could not be looked into is still a claim.
        outcome
            .or_else(|error| in_flight.map(Some).ok_or(error))
            .inspect_err(|error| self.trouble.report("create", leases::RESOURCE, error))
    }

    async fn standing(
        &self,
        lease: &Lease,
        subject: &Known,
        vpas: &Collection,
        config: &Config,
    ) -> Result<Standing, ApiError> {
        let holder = leases::holder(lease);
        let claim: Claim = lease
            .annotations()
            .get(CLAIM_ANNOTATION)
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        if !is_path_segment(holder) {
            return Ok(Standing::Free);
        }
        let is_ours = holder == &*subject.id.name;
        let stored: Option<Whole> = vpas.get(&subject.namespace, holder).await?;
        let is_settled = match stored.as_ref().map(Whole::object) {
            Some(object) => {
                let known = known_in(vpas, &object, config);
                if known.target() == subject.target() && vpa::holds_target(&known, &config.vpa) {
                    return Ok(if is_ours { Standing::Ours } else { Standing::Held(known) });
                }
                object.uid.text() != claim.uid || object.generation() > claim.generation || object.is_deleting()
            }
            None => claim.generation > 0 || self.index.read().was_deleted(&claim.uid),
        };
        Ok(if is_ours || is_settled || !is_binding(lease) {
            Standing::Free
        } else {
            Standing::InFlight(stand_in(subject, lease))
        })
    }
}

fn is_binding(lease: &Lease) -> bool {
    leases::age(lease, Time::now()) < CLAIM_LASTS
}

/// All that is known of a rival in flight is its name, and that it wants the same target.
fn stand_in(subject: &Known, lease: &Lease) -> Known {
    let mut rival = subject.clone();
    rival.id.name = leases::holder(lease).into();
    rival
}
