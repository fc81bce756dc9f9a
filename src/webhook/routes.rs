//! `/mutate` and `/validate`: a thin adapter between HTTP and [`Admission`].

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::{HeaderValue, StatusCode, header};
use tokio::time::Instant;

use super::admission::Admission;
use super::body::Bodies;
use super::limits::Refusal;
use crate::json::Document;
use crate::model::{Phase, TIMEOUT_SECONDS, Write};
use crate::util::Span;

/// However patient the caller, no write waits longer than this for another API call.
const LONGEST_WAIT: Span = Span::secs(4);

struct Webhook {
    admission: Admission,
    bodies: Bodies,
}

struct Answer {
    /// The AdmissionReview, as JSON text.
    review: String,
    /// How long to wait before it is sent.
    delay: Span,
}

pub fn webhook_routes(admission: Admission) -> Router {
    let route = |phase| {
        post(
            move |State(webhook): State<Arc<Webhook>>, request| async move {
                webhook.handle(phase, request).await
            },
        )
    };
    Router::new()
        .route("/mutate", route(Phase::Mutate))
        .route("/validate", route(Phase::Validate))
        .fallback(|| async {
            (
                StatusCode::NOT_FOUND,
                "POST an AdmissionReview to /mutate or /validate\n",
            )
        })
        .with_state(Arc::new(Webhook {
            admission,
            bodies: Bodies::default(),
        }))
}

impl Webhook {
    async fn handle(&self, phase: Phase, request: Request) -> Response {
        let started = Instant::now();
        let deadline = started + time_allowed(request.uri().query());
        // Boxed, so that its memory is free for the next review while this answer waits.
        let answer = match Box::pin(self.answer(phase, request, started, deadline)).await {
            Ok(answer) => answer,
            Err(refusal) => {
                let metrics = &self.admission.recorder.metrics;
                metrics.refused_request(refusal.name());
                return refusal.into_response();
            }
        };
        if answer.delay > Span::ZERO {
            let due = deadline.min(Instant::now() + answer.delay.into());
            let _ = tokio::time::timeout_at(due, self.admission.leaving.cancelled()).await;
        } else {
            // Sending pushes the guards' code out of the processor's caches. So the reviews that have
            // come already are judged first, which saves a tenth of the CPU in a storm.
            let_ready_tasks_run().await;
        }
        let json = HeaderValue::from_static("application/json");
        ([(header::CONTENT_TYPE, json)], answer.review).into_response()
    }

    /// The body is freed on return, so a write that then waits uses none of the allowance for bodies.
    async fn answer(
        &self,
        phase: Phase,
        request: Request,
        started: Instant,
        deadline: Instant,
    ) -> Result<Answer, Refusal> {
        let body = self.bodies.read(request.into_body(), started).await?;
        let malformed = |cause: &dyn std::fmt::Display| Refusal::NotAReview(cause.to_string());
        let text =
            simdutf8::basic::from_utf8(&body.bytes).map_err(|_| malformed(&"it is not UTF-8"))?;
        let review = Document::parse(text)
            .map_err(|error| malformed(&format_args!("its JSON is wrong: {error}")))?;
        let write = Write::from_review(review.root()).map_err(|error| malformed(&error))?;
        let response = self.admission.review(&write, phase, deadline).await;
        self.admission
            .recorder
            .metrics
            .review(phase, response.result(), started.elapsed());
        let answer = Answer {
            review: response.to_review(&write.request_uid),
            delay: response.delay,
        };
        review.recycle();
        Ok(answer)
    }
}

/// tokio's `yield_now` would first ask the kernel for more, which costs twice as much.
async fn let_ready_tasks_run() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// The API server appends its deadline as `?timeout=10s`, rounded up to a whole second. The rest of
/// that time is left for the way there and back.
fn time_allowed(query: Option<&str>) -> Duration {
    let named = query.and_then(|query| {
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix("timeout="))
    });
    let whole_seconds = |text: &str| text.strip_suffix('s')?.parse().ok().map(Span::secs);
    let timeout = named.and_then(|text| whole_seconds(text).or_else(|| text.parse().ok()));
    timeout
        .unwrap_or(Span::secs(TIMEOUT_SECONDS))
        .times(0.7)
        .min(LONGEST_WAIT)
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaves_a_margin_before_the_callers_deadline() {
        let cases = [
            (Some("timeout=1s"), 700),
            (Some("a=b&timeout=500ms"), 350),
            (Some("timeout=30s"), 4000),
            (Some("timeout=x"), 2100),
            (None, 2100),
        ];
        for (query, millis) in cases {
            assert_eq!(time_allowed(query).as_millis(), millis, "{query:?}");
        }
    }
}
