//! Whether a pod should be sent reviews.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::cluster::WatchedKinds;
use crate::k8s::Namespaces;
use crate::status::Peers;
use crate::tls::Tls;
use crate::webhook::Shutdown;

/// How far a pod has come with its cluster. Both flags stay true once they are: an API server that
/// is down is no reason to stop answering it.
#[derive(Clone)]
pub struct StartUp {
    pub kinds: Arc<WatchedKinds>,
    pub namespaces: Arc<Namespaces>,
    pub peers: Arc<Peers>,
    pub has_started_jobs: Arc<AtomicBool>,
    pub is_installed: Arc<AtomicBool>,
}

impl StartUp {
    /// What the caches still wait for.
    pub fn why_unsettled(&self) -> Option<String> {
        self.kinds
            .why_unsettled()
            .or_else(|| self.namespaces.watch.why_unsettled())
            .or_else(|| self.peers.watch.why_unsettled())
    }

    fn why_unready(&self) -> Option<String> {
        if !self.has_started_jobs.load(Relaxed) {
            return Some(
                self.why_unsettled()
                    .unwrap_or_else(|| "starting".to_owned()),
            );
        }
        if !self.is_installed.load(Relaxed) {
            return Some("waiting for the certificate and the registration".to_owned());
        }
        None
    }
}

pub struct Readiness {
    /// `None` with no cluster.
    pub start_up: Option<StartUp>,
    pub tls: Arc<Tls>,
    pub shutdown: Shutdown,
}

impl Readiness {
    pub fn why_unready(&self) -> Option<String> {
        if self.shutdown.leaving.is_cancelled() {
            return Some("shutting down".to_owned());
        }
        if let Some(cause) = self.start_up.as_ref().and_then(StartUp::why_unready) {
            return Some(cause);
        }
        self.tls
            .identity()
            .is_none()
            .then(|| "waiting for a certificate".to_owned())
    }
}
