//! What the API server's `/metrics` shows and no watch does: sizes, lists, and the updates that store
//! nothing. It has them only for a resource as a whole.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::summary::Load;
use crate::k8s::{ApiError, ResourceMetrics, ServerMetrics};
use crate::model::{Pattern, Workload};
use crate::util::{Span, Time, per_minute};

/// `/metrics` is megabytes, so it is read rarely: soon for a first answer, and then less often.
const FIRST_INTERVAL: Span = Span::secs(5);
const INTERVAL: Span = Span::secs(30);
const SHORTEST_INTERVAL: Span = Span::secs(3);
/// The rates of lists and of growth are those of about this much time.
const RECENT: Span = Span::secs(60);
const LEAST_UNSTORED_PER_SECOND: f64 = 2.0;
/// One list may be anyone's, churnguard's own included.
const FEWEST_LISTS: f64 = 2.0;
const MAX_BUSY: usize = 50;
/// Each count is a request, so a thousand CRDs must not get one each.
const MAX_COUNTED: usize = 200;
const WRITES_BETWEEN_COUNTS: f64 = 1_000.0;

/// Of a resource for which the API server has no gauge.
struct Count {
    /// `None` if they could not be listed.
    objects: Option<u64>,
    /// How many versions the resource had stored by then.
    stored: f64,
}

/// A resource with many updates that store nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unstored {
    pub resource: String,
    pub pattern: Pattern,
    pub requests_per_minute: f64,
    pub stored_per_minute: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    pub find_the_writer: String,
    /// Who was sampled while sending such updates, and to which object if it was mostly one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<Workload>,
}

impl Unstored {
    pub fn new(resource: &str, pattern: Pattern) -> Self {
        Unstored {
            resource: resource.to_owned(),
            pattern,
            requests_per_minute: 0.0,
            stored_per_minute: 0.0,
            until: None,
            find_the_writer: "To find the writer, run `churnguard replay` on the API server's audit log. \
                Where churnguard is installed, `churnguard top` names a writer that keeps at the same objects."
                .to_owned(),
            users: Vec::new(),
            namespace: String::new(),
            name: String::new(),
            workloads: Vec::new(),
        }
    }
}

/// What happened between two readings of one API server.
struct Interval {
    length: Span,
    storage_growth: f64,
    /// By resource, where there is any gain.
    gains: BTreeMap<String, ResourceMetrics>,
}

#[derive(Default)]
pub struct Readings {
    last: Option<(ServerMetrics, Time)>,
    due: Time,
    /// When two readings of one API server were last compared.
    compared: Time,
    intervals: VecDeque<Interval>,
    /// Whatever any interval has shown, with its latest figures. What the last did not show has ended.
    unstored: BTreeMap<(String, Pattern), Unstored>,
    counts: BTreeMap<String, Count>,
    pub failure: Option<ApiError>,
}

impl Interval {
    fn between(earlier: &ServerMetrics, later: &ServerMetrics, length: Span) -> Self {
        let mut gains = BTreeMap::new();
        for (resource, after) in &later.by_resource {
            let before = earlier.by_resource.get(resource).copied();
            let before = before.unwrap_or_default();
            let gain = ResourceMetrics {
                successful_updates: after.successful_updates - before.successful_updates,
                conflicts: after.conflicts - before.conflicts,
                stored: after.stored - before.stored,
                lists: after.lists - before.lists,
                list_bytes: after.list_bytes - before.list_bytes,
                ..ResourceMetrics::default()
            };
            if gain != ResourceMetrics::default() {
                gains.insert(resource.clone(), gain);
            }
        }
        let sizes = earlier.storage_bytes.zip(later.storage_bytes);
        Interval {
            length,
            storage_growth: sizes.map_or(0.0, |(before, after)| after - before),
            gains,
        }
    }
}

impl Readings {
    pub fn is_due(&self, now: Time) -> bool {
        now >= self.due
    }

    /// Whether one more reading would tell of the time since the last.
    pub fn is_worth_a_last_reading(&self, now: Time) -> bool {
        let last = self.last.as_ref();
        last.is_some_and(|(_, read)| now - *read >= SHORTEST_INTERVAL)
    }

    pub fn add(&mut self, reading: Result<ServerMetrics, ApiError>, now: Time) {
        self.due = now + INTERVAL;
        if now - self.compared > INTERVAL.times(3.0) {
            self.end_all(self.compared);
            self.intervals.clear();
        }
        self.failure = reading.as_ref().err().cloned();
        let Ok(metrics) = reading else {
            return;
        };
        match self.last.take() {
            None => self.due = now + FIRST_INTERVAL,
            Some((earlier, read)) if earlier.server_started == metrics.server_started => {
                self.end_all(read);
                self.compared = now;
                self.add_interval(Interval::between(&earlier, &metrics, now - read));
            }
            // A load balancer has picked another API server.
            Some(_) => {}
        }
        self.last = Some((metrics, now));
    }

    fn end_all(&mut self, time: Time) {
        for found in self.unstored.values_mut() {
            found.until.get_or_insert(time);
        }
    }

    fn add_interval(&mut self, interval: Interval) {
        for (resource, gain) in &interval.gains {
            // Events bypass the cache that counts what is stored.
            if resource != "events" && resource != "events.events.k8s.io" {
                self.look_for_unstored(resource, gain, interval.length);
            }
        }
        self.intervals.push_back(interval);
        while self.intervals.len() > 1 && self.covered() > RECENT.times(1.1) {
            self.intervals.pop_front();
        }
    }

    fn covered(&self) -> Span {
        let lengths = self.intervals.iter().map(|interval| interval.length);
        lengths.fold(Span::ZERO, |sum, length| sum + length)
    }

    fn look_for_unstored(&mut self, resource: &str, gain: &ResourceMetrics, length: Span) {
        let no_ops = gain.successful_updates - gain.stored;
        for (pattern, requests) in [(Pattern::NoOp, no_ops), (Pattern::Conflict, gain.conflicts)] {
            if requests > gain.stored
                && requests >= LEAST_UNSTORED_PER_SECOND * length.as_secs_f64()
            {
                let found = self.unstored.entry((resource.to_owned(), pattern));
                let found = found.or_insert_with(|| Unstored::new(resource, pattern));
                found.until = None;
                found.requests_per_minute = per_minute(requests, length).round();
                found.stored_per_minute = per_minute(gain.stored, length).round();
            }
        }
    }

    pub fn unstored(&mut self) -> impl Iterator<Item = &mut Unstored> {
        self.unstored.values_mut()
    }

    fn resources(&self) -> impl Iterator<Item = (&String, &ResourceMetrics)> {
        self.last.iter().flat_map(|(last, _)| &last.by_resource)
    }

    /// Those with most writes of late, or else since the API server started.
    pub fn busy_resources(&self) -> Vec<String> {
        let mut written: Vec<_> = match self.intervals.back() {
            Some(latest) => latest.gains.iter().collect(),
            None => self.resources().collect(),
        };
        written.retain(|(_, metrics)| writes_in(metrics) > 0);
        written.sort_by_key(|(_, metrics)| std::cmp::Reverse(writes_in(metrics)));
        let busiest = written.into_iter().take(MAX_BUSY);
        busiest.map(|(resource, _)| resource.clone()).collect()
    }

    pub fn mean_object_bytes(&self) -> impl Iterator<Item = (&str, usize)> {
        self.resources().filter_map(|(resource, metrics)| {
            Some((resource.as_str(), metrics.mean_object_bytes? as usize))
        })
    }

    fn metrics_of(&self, resource: &str) -> Option<ResourceMetrics> {
        let (last, _) = self.last.as_ref()?;
        Some(last.by_resource.get(resource).copied().unwrap_or_default())
    }

    /// On an etcd that sends no progress notifications, Kubernetes 1.34 knows the size of hardly any.
    pub fn needs_a_count(&self, resource: &str) -> bool {
        let Some(metrics) = self.metrics_of(resource) else {
            return false;
        };
        metrics.objects.is_none()
            && self
                .counts
                .get(resource)
                .map_or(self.counts.len() < MAX_COUNTED, |count| {
                    metrics.stored - count.stored >= WRITES_BETWEEN_COUNTS
                })
    }

    pub fn add_count(&mut self, resource: String, objects: Option<u64>) {
        let stored = self.metrics_of(&resource).unwrap_or_default().stored;
        self.counts.insert(resource, Count { objects, stored });
    }

    pub fn add_to(&self, load: &mut Load) {
        let last = self.last.as_ref();
        load.storage_bytes = last.and_then(|(last, _)| Some(last.storage_bytes? as u64));
        for (resource, count) in &self.counts {
            let has_gauge = self
                .metrics_of(resource)
                .is_some_and(|metrics| metrics.objects.is_some());
            if !has_gauge && count.objects > Some(0) {
                load.resource(resource).objects = count.objects;
            }
        }
        for (resource, metrics) in self.resources() {
            if let Some(objects) = metrics.objects.filter(|objects| *objects > 0.0) {
                let row = load.resource(resource);
                row.objects = Some(objects as u64);
                row.bytes = (metrics.mean_object_bytes).map(|mean| (mean * objects) as u64);
            }
        }
        if self.intervals.is_empty() {
            return;
        }
        let covered = self.covered();
        let growth = self.intervals.iter().map(|one| one.storage_growth).sum();
        load.storage_growth_bytes_per_minute =
            (load.storage_bytes).map(|_| per_minute(growth, covered) as u64);
        let mut lists: BTreeMap<&str, (f64, f64)> = BTreeMap::new();
        for (resource, gain) in self.intervals.iter().flat_map(|one| &one.gains) {
            let (count, bytes) = lists.entry(resource).or_default();
            *count += gain.lists;
            *bytes += gain.list_bytes;
        }
        for (resource, (count, bytes)) in lists {
            if count >= FEWEST_LISTS && !resource.is_empty() {
                let row = load.resource(resource);
                row.lists_per_minute = per_minute(count, covered);
                row.list_bytes_per_minute = per_minute(bytes, covered) as u64;
            }
        }
    }
}

fn writes_in(metrics: &ResourceMetrics) -> u64 {
    (metrics.stored.max(metrics.successful_updates) + metrics.conflicts) as u64
}
