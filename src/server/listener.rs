//! Accepts connections, and drains them at the end.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connection::Connection;
use super::limits::{self, Refusal};
use super::tls::Tls;
use crate::replica::Replica;

/// No caller waits longer for an answer.
const DRAIN_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Shutdown {
    /// The replica is unready, and asks each caller to reconnect, but still serves everyone.
    pub leaving: CancellationToken,
    /// It takes no new connections, and finishes what it has.
    pub draining: CancellationToken,
}

/// Serves until [`Shutdown::draining`], and returns once the last request is answered.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Arc<Tls>>,
    router: Router,
    replica: Arc<Replica>,
    shutdown: Shutdown,
) {
    let slots = Arc::new(Semaphore::new(limits::CONNECTIONS));
    let spare_slots = Arc::new(Semaphore::new(limits::REFUSED_CONNECTIONS));
    let refusing = Router::new().fallback(|request: Request| async {
        super::body::drain(request.into_body()).await;
        Refusal::TooManyConnections
    });
    let connections = TaskTracker::new();
    while let Some(accepted) = shutdown.draining.run_until_cancelled(listener.accept()).await {
        let Ok((stream, _)) = accepted else {
            // Out of file descriptors, most likely. Some will be closed soon.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let slot = slots.clone().try_acquire_owned();
        let is_refused = slot.is_err();
        if is_refused {
            replica.metrics.refused_requests.get_or_create(&[("reason", Refusal::TooManyConnections.name())]).inc();
        }
        let Ok(slot) = slot.or_else(|_| spare_slots.clone().try_acquire_owned()) else { continue };
        let router = if is_refused { refusing.clone() } else { router.clone() };
        let connection = Connection { router, shutdown: shutdown.clone(), slots: slots.clone(), is_refused };
        let (tls, replica) = (tls.clone(), replica.clone());
        connections.spawn(async move {
            let _slot = slot;
            let Some(tls) = tls else { return connection.serve(stream, false).await };
            match tokio::time::timeout(limits::SEND_TIME, tls.accept(stream)).await {
                Ok(Ok(stream)) => {
                    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                    connection.serve(stream, is_http2).await;
                }
                failed => {
                    replica.metrics.refused_requests.get_or_create(&[("reason", "handshake")]).inc();
                    let cause = failed.map_or("it took too long".to_owned(), |failed| {
                        failed.err().map(|error| error.to_string()).unwrap_or_default()
                    });
                    tracing::debug!(cause, "a TLS handshake failed");
                }
            }
        });
    }
    drop(listener);
    connections.close();
    let _ = tokio::time::timeout(DRAIN_TIME, connections.wait()).await;
}
