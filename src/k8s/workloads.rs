//! Leads from a ServiceAccount to the workloads whose Pods use it.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use parking_lot::Mutex;

use super::collection::{Collection, is_path_segment};
use super::error::{ApiError, by_deadline};
use crate::model::{Workload, is_control_plane_user};
use crate::util::{BoundedMap, Span, Time, digest};

const MAX_USERS: usize = 500;
const PODS_LISTED: u32 = 20;
const LOOKUPS_AT_ONCE: usize = 10;
/// A report must not wait for a slow API server.
const LOOKUP_TIME: Duration = Duration::from_secs(2);
const ANSWER_LASTS: Span = Span::secs(120);

pub struct Workloads {
    pods: Collection,
    by_user: Mutex<BoundedMap<Answer, MAX_USERS>>,
}

struct Answer {
    workloads: Result<BTreeSet<Workload>, ApiError>,
    time: Time,
}

/// The namespace and the name, if the user is a ServiceAccount that Pods may have.
fn service_account(user: &str) -> Option<(&str, &str)> {
    let (namespace, name) = user
        .strip_prefix("system:serviceaccount:")?
        .split_once(':')?;
    (is_path_segment(name) && !is_control_plane_user(user)).then_some((namespace, name))
}

impl Workloads {
    pub fn new(client: &kube::Client) -> Self {
        Workloads {
            pods: Collection::of::<Pod>(client, true),
            by_user: Mutex::default(),
        }
    }

    /// One small list of Pods for each user that has not had one lately.
    pub async fn look_up(&self, users: impl IntoIterator<Item = String>) {
        let now = Time::now();
        let is_due = |user: &String| {
            let known = self.by_user.lock();
            let answer = known.get(digest(user));
            service_account(user).is_some()
                && answer.is_none_or(|answer| now - answer.time > ANSWER_LASTS)
        };
        let due: BTreeSet<String> = users.into_iter().filter(is_due).collect();
        let lookups = due.iter().take(LOOKUPS_AT_ONCE);
        futures::future::join_all(lookups.map(|user| self.look_up_one(user, now))).await;
    }

    async fn look_up_one(&self, user: &str, now: Time) {
        let Some((namespace, account)) = service_account(user) else {
            return;
        };
        let params = ListParams::default()
            .fields(&format!("spec.serviceAccountName={account}"))
            .limit(PODS_LISTED);
        let mut workloads = BTreeSet::new();
        let listing = self.pods.page::<true>(namespace, params, |pod| {
            workloads.insert(Workload::of_pod(pod));
        });
        let listed = by_deadline(tokio::time::Instant::now() + LOOKUP_TIME, listing).await;
        let answer = Answer {
            workloads: listed.map(|_| workloads),
            time: now,
        };
        let mut known = self.by_user.lock();
        known.remove(digest(user));
        known.entry(digest(user), |answer| answer.time, || answer);
    }

    /// As far as they have been looked up.
    pub fn of<'a>(&self, users: impl IntoIterator<Item = &'a String>) -> Vec<Workload> {
        let known = self.by_user.lock();
        let answers = users.into_iter().filter_map(|user| known.get(digest(user)));
        let all = answers.flat_map(|answer| answer.workloads.iter().flatten());
        BTreeSet::from_iter(all).into_iter().cloned().collect()
    }

    /// Why some user's Pods could not be listed.
    pub fn failure(&self) -> Option<ApiError> {
        let known = self.by_user.lock();
        let mut answers = known.values();
        answers.find_map(|answer| answer.workloads.clone().err())
    }
}
