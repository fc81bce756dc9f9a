//! Reads from the API server's `/metrics` how many updates each resource gets, and how many it stores.

use std::pin::pin;

use foldhash::HashMap;
use futures::{AsyncBufReadExt, AsyncReadExt, TryStreamExt};

use super::error::{ApiError, with_timeout};

/// Twenty times that of a bare cluster.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UpdateCounts {
    pub succeeded: f64,
    pub conflicts: f64,
    /// Creates and deletes too.
    pub stored: f64,
}

#[derive(Debug, Default)]
pub struct RequestCounts {
    /// Tells one API server from another, and from itself after a restart.
    pub server_started: String,
    /// By names such as `deployments.apps`.
    pub by_resource: HashMap<String, UpdateCounts>,
}

impl RequestCounts {
    pub async fn read(client: &kube::Client) -> Result<Self, ApiError> {
        // So large an answer leaves its connection with a buffer of 400 KiB, which it would keep in the pool.
        let request = http::Request::get("/metrics").header(http::header::CONNECTION, "close");
        let request = request.body(Vec::new());
        let request = request.map_err(kube::Error::HttpError)?;
        with_timeout(async {
            let body = client.request_stream(request).await?;
            let mut lines = pin!(body.take(MAX_BYTES).lines());
            let mut counts = RequestCounts::default();
            while let Some(line) = lines.try_next().await.map_err(|_| ApiError::unreadable())? {
                counts.add_line(&line);
            }
            Ok::<_, ApiError>(counts)
        })
        .await
    }

    pub fn add_line(&mut self, line: &str) -> Option<()> {
        let (series, value) = line.rsplit_once(' ')?;
        if series == "process_start_time_seconds" {
            self.server_started = value.to_owned();
        }
        let (metric, labels) = series.strip_suffix('}')?.split_once('{')?;
        let label = |name: &str| {
            let mut pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
            let found = pairs.find(|(key, _)| *key == name);
            found.map_or("", |(_, value)| value.trim_matches('"'))
        };
        let is_stored = metric == "apiserver_storage_events_received_total";
        let is_update = metric == "apiserver_request_total"
            && ["PUT", "PATCH", "APPLY"].contains(&label("verb"))
            && label("dry_run").is_empty();
        if !is_stored && !is_update {
            return None;
        }
        // Before Kubernetes 1.34, the storage metric has the group inside `resource`.
        let name = format!("{}.{}", label("resource"), label("group"));
        let name = name.trim_end_matches('.').to_owned();
        let counts = self.by_resource.entry(name).or_default();
        let count = match label("code") {
            _ if is_stored => &mut counts.stored,
            "200" => &mut counts.succeeded,
            "409" => &mut counts.conflicts,
            _ => return None,
        };
        *count += value.parse::<f64>().ok()?;
        Some(())
    }
}
