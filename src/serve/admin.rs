//! The admin port: probes, metrics and loops, over plain HTTP.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use http::{StatusCode, header};

use super::loop_series::set_loop_series;
use super::readiness::Readiness;
use crate::guards::breakers::{Breaker, BreakerState};
use crate::json::to_json;
use crate::status::StatusSource;
use crate::telemetry::{Liveness, Metrics};
use crate::util::{Span, Time};
use crate::webhook::{Shutdown, accept_connections};

pub struct Admin {
    pub liveness: Liveness,
    pub readiness: Readiness,
    pub metrics: Arc<Metrics>,
    pub source: StatusSource,
}

impl Admin {
    /// On a thread of its own, so that probes answer however busy the webhook is.
    pub fn serve(self, listener: std::net::TcpListener) -> std::io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = {
            let _context = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        let counters = self.metrics.clone();
        let router = Router::new()
            .route("/healthz", get(healthz))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .route("/loops", get(loops))
            .route("/ca.crt", get(ca_bundle))
            .with_state(Arc::new(self));
        let serving = accept_connections(listener, None, router, counters, Shutdown::default());
        std::thread::Builder::new()
            .name("admin".to_owned())
            .spawn(move || runtime.block_on(serving))?;
        Ok(())
    }

    /// These are cheap to work out when asked, and so are never stale.
    fn update_gauges(&self, now: Time) {
        let Admin {
            metrics, source, ..
        } = self;
        set_loop_series(
            &metrics.active_loops,
            &source.leader_view.lock().own_loops(),
        );
        let breakers = Breaker::listed(source.breakers.breakers(), Time::now());
        for state in BreakerState::ALL {
            let count = breakers.iter().filter(|one| one.state == state).count();
            let labels = [("state", state.name())];
            metrics.breakers.get_or_create(&labels).set(count as i64);
        }
        let blocks = source.blocks.all();
        metrics.blocks.set(blocks.len() as i64);
        let oldest = blocks.first().map_or(Span::ZERO, |block| now - block.since);
        metrics.oldest_block_age.set(oldest.as_secs_f64() as i64);
        {
            let view = source.leader_view.lock();
            let watched = view
                .watching
                .as_ref()
                .map_or(0, |watching| watching.resources);
            metrics.watched_resources.set(watched as i64);
            let faults = view.not_watched.iter().filter(|entry| entry.is_fault());
            metrics.unwatched_resources.set(faults.count() as i64);
        }
        metrics
            .ready
            .set(self.readiness.why_unready().is_none().into());
        metrics
            .unwatched_kinds
            .set(source.kinds.unwatched().len() as i64);
        metrics.held_rollouts.set(source.kinds.held.count() as i64);
        let oldest = source
            .kinds
            .held
            .oldest_since()
            .map_or(Span::ZERO, |since| now - since);
        metrics
            .oldest_held_age
            .set(std::time::Duration::from(oldest).as_secs_f64());
    }
}

fn probe(failure: Option<String>) -> (StatusCode, String) {
    match failure {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(cause) => (StatusCode::SERVICE_UNAVAILABLE, cause + "\n"),
    }
}

async fn healthz(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    probe(admin.liveness.why_unhealthy(Instant::now()))
}

async fn readyz(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    probe(admin.readiness.why_unready())
}

async fn metrics(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    admin.update_gauges(Time::now());
    (
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        admin.metrics.encode(),
    )
}

async fn loops(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "application/json")],
        to_json(&admin.source.status(Time::now())),
    )
}

async fn ca_bundle(State(admin): State<Arc<Admin>>) -> String {
    admin
        .readiness
        .tls
        .identity()
        .map_or_else(String::new, |identity| identity.bundle)
}
