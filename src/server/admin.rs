//! The admin port: probes, metrics and loops, over plain HTTP.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use http::{StatusCode, header};

use super::Shutdown;
use super::tls::Tls;
use crate::cluster::Cluster;
use crate::loops::Pattern;
use crate::replica::Replica;
use crate::util::Time;

#[derive(Clone)]
pub struct Admin {
    pub replica: Arc<Replica>,
    pub cluster: Option<Arc<Cluster>>,
    pub tls: Arc<Tls>,
    pub shutdown: Shutdown,
}

pub fn router(admin: Admin) -> Router {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/loops", get(loops))
        .route(
            "/ca.crt",
            get(|State(admin): State<Arc<Admin>>| async move { admin.tls.identity().unwrap_or_default().bundle }),
        )
        .with_state(Arc::new(admin))
}

impl Admin {
    fn why_unready(&self) -> Option<String> {
        if self.shutdown.leaving.is_cancelled() {
            return Some("shutting down".to_owned());
        }
        let waiting = self.cluster.as_ref().and_then(|cluster| cluster.why_unready());
        waiting.or_else(|| self.tls.identity().is_none().then(|| "waiting for a certificate".to_owned()))
    }
}

async fn ready(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    admin
        .why_unready()
        .map_or((StatusCode::OK, "ok\n".to_owned()), |cause| (StatusCode::SERVICE_UNAVAILABLE, cause + "\n"))
}

async fn metrics(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    let metrics = &admin.replica.metrics;
    let loops = admin.replica.detector.active(Time::now());
    for pattern in Pattern::ALL {
        let count = loops.iter().filter(|found| found.pattern == pattern).count();
        metrics.active_loops.get_or_create(&[("pattern", pattern.name())]).set(count as i64);
    }
    metrics.ready.set(admin.why_unready().is_none().into());
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics.encode())
}

async fn loops(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    let now = Time::now();
    let status = admin.cluster.as_ref().map_or_else(|| admin.replica.status(now), |cluster| cluster.status(now));
    ([(header::CONTENT_TYPE, "application/json")], serde_json::to_string(&status).unwrap_or_default())
}
