//! The API server as background work uses it: a client, and somewhere to report its failures.

use std::sync::Arc;

use parking_lot::Mutex;

use super::error::ApiError;
use crate::telemetry::{Liveness, Metrics};
use crate::util::{BoundedMap, Span, Time, digest};

const BETWEEN_LOGS: Span = Span::secs(60);

#[derive(Clone)]
pub struct ApiServer {
    pub client: kube::Client,
    /// Supervises the tasks of watches.
    pub liveness: Liveness,
    metrics: Arc<Metrics>,
    logged: Arc<Mutex<BoundedMap<Time, 400>>>,
}

impl ApiServer {
    pub fn new(client: kube::Client, metrics: Arc<Metrics>, liveness: Liveness) -> Self {
        ApiServer {
            client,
            liveness,
            metrics,
            logged: Arc::default(),
        }
    }

    /// Counts a failed request, and logs each kind of failure once a minute. `resource` becomes a
    /// label, so it must be one that discovery or the config named.
    pub fn report(&self, verb: &str, resource: &str, error: &ApiError) {
        let reason = error.reason().name();
        let labels = [
            ("resource", resource.to_owned()),
            ("reason", reason.to_owned()),
        ];
        self.metrics.api_errors.get_or_create(&labels).inc();

        let now = Time::now();
        let mut logged = self.logged.lock();
        let last = logged.entry(
            digest((verb, resource, reason)),
            |last| *last,
            || Time::EPOCH,
        );
        if now - *last < BETWEEN_LOGS {
            return;
        }
        *last = now;
        if let ApiError::Forbidden(cause) = error {
            tracing::error!(
                verb,
                resource,
                cause,
                "RBAC is missing; grant it, and no restart is needed"
            );
        } else {
            tracing::warn!(verb, resource, cause = %error, "a request to the API server failed");
        }
    }
}
