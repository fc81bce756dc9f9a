//! Counts every failed request to the API server, and logs each kind of failure once a minute.

use std::sync::Arc;

use parking_lot::Mutex;

use super::error::ApiError;
use crate::replica::Replica;
use crate::util::{Span, Table, Time, digest};

const BETWEEN_LOGS: Span = Span::secs(60);

pub struct Trouble {
    replica: Arc<Replica>,
    logged: Mutex<Table<Time>>,
}

impl Trouble {
    pub fn new(replica: Arc<Replica>) -> Self {
        Trouble { replica, logged: Mutex::new(Table::new(400)) }
    }

    /// `resource` becomes a label, so it must be one that discovery or the config named.
    pub fn report(&self, verb: &str, resource: &str, error: &ApiError) {
        let reason = error.reason().name();
        self.replica
            .metrics
            .api_errors
            .get_or_create(&[("resource", resource.to_owned()), ("reason", reason.to_owned())])
            .inc();
        let (now, mut logged) = (Time::now(), self.logged.lock());
        let last = logged.entry(digest((verb, resource, reason)), |last| *last, Time::default);
        if now - *last < BETWEEN_LOGS {
            return;
        }
        *last = now;
        match error {
            ApiError::Forbidden(cause) => {
                tracing::error!(verb, resource, cause, "RBAC is missing; grant it, and no restart is needed")
            }
            _ => {
                tracing::warn!(verb, resource, cause = %error, "a request to the API server failed")
            }
        }
    }
}
