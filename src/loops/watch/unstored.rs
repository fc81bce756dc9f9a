//! No-op and conflict storms leave no trace in a watch. The API server's `/metrics` shows them, for
//! a resource as a whole.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::k8s::{ApiError, RequestCounts};
use crate::loops::coverage::{NotWatched, Unstored};
use crate::model::Pattern;
use crate::util::{Span, Time};

/// `/metrics` is megabytes, so it is read rarely: soon for a first answer, and then less often.
const FIRST_INTERVAL: Span = Span::secs(5);
const INTERVAL: Span = Span::secs(30);
const SHORTEST_INTERVAL: Span = Span::secs(3);
const LEAST_PER_SECOND: f64 = 2.0;

#[derive(Default)]
pub struct UnstoredRequests {
    last: Option<(RequestCounts, Time)>,
    due: Time,
    /// When two readings of one API server were last compared.
    compared: Time,
    /// Whatever any interval has shown, with its latest figures. What the last did not show has ended.
    found: BTreeMap<(String, Pattern), Unstored>,
    failure: Option<ApiError>,
}

impl UnstoredRequests {
    /// Reads `/metrics` whenever that is due. Never returns.
    pub async fn follow(requests: &Mutex<Self>, client: &kube::Client) {
        loop {
            if requests.lock().is_due(Time::now()) {
                UnstoredRequests::read(requests, client).await;
            }
            tokio::time::sleep(Span::millis(500).into()).await;
        }
    }

    pub async fn read(requests: &Mutex<Self>, client: &kube::Client) {
        let reading = RequestCounts::read(client).await;
        requests.lock().add(reading, Time::now());
    }

    fn is_due(&self, now: Time) -> bool {
        now >= self.due
    }

    /// Whether one more reading would tell of the time since the last.
    pub fn is_worth_a_last_reading(&self, now: Time) -> bool {
        let last = self.last.as_ref();
        last.is_some_and(|(_, read)| now - *read >= SHORTEST_INTERVAL)
    }

    fn add(&mut self, reading: Result<RequestCounts, ApiError>, now: Time) {
        self.due = now + INTERVAL;
        if now - self.compared > INTERVAL.times(3.0) {
            self.end_all(self.compared);
        }
        self.failure = reading.as_ref().err().cloned();
        let Ok(counts) = reading else {
            return;
        };
        match self.last.take() {
            None => self.due = now + FIRST_INTERVAL,
            Some((earlier, read)) if earlier.server_started == counts.server_started => {
                self.end_all(read);
                self.compared = now;
                self.compare(&earlier, &counts, now - read);
            }
            // A load balancer has picked another API server.
            Some(_) => {}
        }
        self.last = Some((counts, now));
    }

    fn end_all(&mut self, time: Time) {
        for found in self.found.values_mut() {
            found.until.get_or_insert(time);
        }
    }

    fn compare(&mut self, earlier: &RequestCounts, later: &RequestCounts, elapsed: Span) {
        let per_minute = |count: f64| (count * 60.0 / elapsed.as_secs_f64()).round();
        for (resource, after) in &later.by_resource {
            // Events bypass the cache that counts what is stored.
            if resource == "events" || resource == "events.events.k8s.io" {
                continue;
            }
            let before = earlier
                .by_resource
                .get(resource)
                .copied()
                .unwrap_or_default();
            let stored = after.stored - before.stored;
            let no_ops = after.succeeded - before.succeeded - stored;
            let conflicts = after.conflicts - before.conflicts;
            for (pattern, requests) in [(Pattern::NoOp, no_ops), (Pattern::Conflict, conflicts)] {
                if requests > stored && requests >= LEAST_PER_SECOND * elapsed.as_secs_f64() {
                    let unstored =
                        Unstored::new(resource, pattern, per_minute(requests), per_minute(stored));
                    self.found.insert((resource.clone(), pattern), unstored);
                }
            }
        }
    }

    pub fn found(&self) -> impl Iterator<Item = &Unstored> {
        self.found.values()
    }

    pub fn not_watched(&self) -> Option<NotWatched> {
        let cause = match self.failure.as_ref()? {
            ApiError::Forbidden(_) => "no permission".to_owned(),
            other => other.to_string(),
        };
        let cause = format!("{cause}, so no-op and conflict storms cannot be seen");
        Some(NotWatched::new(NotWatched::METRICS, cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::START;

    fn reading(server: u32, ok: u32, conflicts: u32, stored_line: &str) -> RequestCounts {
        let request = |code, count| {
            format!(
                r#"apiserver_request_total{{code="{code}",dry_run="",group="apps",resource="deployments",verb="PUT"}} {count}"#
            )
        };
        let mut counts = RequestCounts::default();
        counts.add_line(&format!("process_start_time_seconds {server}"));
        counts.add_line(&request(200, ok));
        counts.add_line(&request(409, conflicts));
        counts.add_line(&format!(
            "apiserver_storage_events_received_total{stored_line}"
        ));
        counts
    }

    #[test]
    fn a_storm_ends_when_no_reading_can_confirm_it() {
        let mut requests = UnstoredRequests::default();
        let stored = r#"{resource="deployments.apps"} 0"#;
        for (turn, server) in (0..).zip([1, 1, 2, 1, 2, 1]) {
            let counts = reading(server, 1000 * turn, 0, stored);
            requests.add(Ok(counts), START + Span::secs(30 * turn));
        }
        let ends = Vec::from_iter(requests.found().map(|found| found.until));
        assert_eq!(ends, [Some(START + Span::secs(30))]);
    }

    #[test]
    fn reports_many_requests_that_store_little_on_one_api_server() {
        for labels in [
            r#"{resource="deployments.apps"}"#,
            r#"{group="apps",resource="deployments"}"#,
        ] {
            let cases = [
                (1, 100, 0, 2, vec![Pattern::NoOp]),
                (1, 2, 100, 2, vec![Pattern::Conflict]),
                (1, 500, 200, 490, vec![]),
                (1, 10, 0, 0, vec![]),
                (2, 100, 100, 2, vec![]),
            ];
            for (server, ok, conflicts, stored, expected) in cases {
                let mut requests = UnstoredRequests::default();
                requests.add(Ok(reading(1, 0, 0, &format!("{labels} 0"))), START);
                let later = reading(server, ok, conflicts, &format!("{labels} {stored}"));
                requests.add(Ok(later), START + Span::secs(10));
                let found: Vec<_> = requests.found().map(|found| found.pattern).collect();
                assert_eq!(found, expected, "{labels} {ok} {conflicts} {stored}");
                assert!(requests.found().all(|found| found.until.is_none()));

                let no_more = reading(server, ok, conflicts, &format!("{labels} {stored}"));
                requests.add(Ok(no_more), START + Span::secs(70));
                assert!(requests.found().all(|found| found.until.is_some()));
            }
        }
    }
}
