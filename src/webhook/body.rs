//! Reads request bodies within a fixed allowance of memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::limits;
use super::limits::Refusal;

/// Closing on a client that is still sending would reset the connection and lose the refusal.
const DRAIN_TIME: Duration = Duration::from_secs(1);

pub struct Bodies {
    small: Semaphore,
    large: Semaphore,
}

/// A body, which counts against the allowance until it is dropped.
pub struct Buffered<'a> {
    pub bytes: Bytes,
    _charge: Option<SemaphorePermit<'a>>,
}

impl Default for Bodies {
    fn default() -> Self {
        Bodies {
            small: Semaphore::new(limits::SMALL_BYTES_IN_FLIGHT),
            large: Semaphore::new(limits::LARGE_BYTES_IN_FLIGHT),
        }
    }
}

impl Bodies {
    pub async fn read(&self, mut body: Body, started: Instant) -> Result<Buffered<'_>, Refusal> {
        let due = started + limits::SEND_TIME;
        let refusal = match tokio::time::timeout_at(due, self.collect(&mut body)).await {
            Ok(Ok(buffered)) => return Ok(buffered),
            Ok(Err(refusal)) => refusal,
            Err(_) => return Err(Refusal::TooSlow),
        };
        drain(body).await;
        Err(refusal)
    }

    async fn collect(&self, body: &mut Body) -> Result<Buffered<'_>, Refusal> {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if declared > limits::BODY_BYTES {
            return Err(Refusal::TooLarge);
        }
        let (mut bytes, mut charge) = (Vec::new(), None);
        // Room is taken with the first bytes, so a caller that sends only headers holds none.
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Refusal::NotAReview("it was cut short".to_owned()))?;
            let Ok(data) = frame.into_data() else {
                continue;
            };
            if bytes.is_empty() && data.len() == declared && declared > 0 {
                return Ok(Buffered {
                    _charge: Some(self.charge(declared)?),
                    bytes: data,
                });
            }
            let needed = bytes.len() + data.len();
            if needed > limits::BODY_BYTES {
                return Err(Refusal::TooLarge);
            }
            if needed > bytes.capacity() {
                let capacity = if needed <= declared {
                    declared
                } else {
                    (2 * needed).min(limits::BODY_BYTES)
                };
                drop(charge);
                charge = Some(self.charge(capacity)?);
                bytes.reserve_exact(capacity - bytes.len());
            }
            bytes.extend_from_slice(&data);
        }
        Ok(Buffered {
            bytes: bytes.into(),
            _charge: charge,
        })
    }

    fn charge(&self, bytes: usize) -> Result<SemaphorePermit<'_>, Refusal> {
        let pool = if bytes <= limits::SMALL_BODY_BYTES {
            &self.small
        } else {
            &self.large
        };
        pool.try_acquire_many(bytes as u32)
            .map_err(|_| Refusal::Overloaded)
    }
}

pub async fn drain(mut body: Body) {
    let _ = tokio::time::timeout(DRAIN_TIME, async {
        while let Some(Ok(_)) = body.frame().await {}
    })
    .await;
}
