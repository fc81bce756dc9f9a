//! What is being watched, and what is not.

use std::collections::BTreeMap;

use crate::k8s::ApiError;
use crate::loops::coverage::NotWatched;
use crate::util::{Span, Time};

/// A shorter interruption loses nothing, since the watch goes on from where it was.
const NOTICEABLE: Span = Span::secs(5);

/// Every watch takes a moment to open.
const LATE: Span = Span::secs(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Starting,
    Watching,
    /// The user may not watch it in all namespaces.
    WatchingOnly(String),
    /// The object that was asked for by name has not been seen.
    Absent,
    Excluded,
    Failed(String),
}

impl State {
    pub fn failed(error: &ApiError) -> Self {
        State::Failed(match error {
            ApiError::Forbidden(_) => NotWatched::NO_PERMISSION.to_owned(),
            other => other.to_string(),
        })
    }

    fn is_watching(&self) -> bool {
        matches!(self, State::Watching | State::WatchingOnly(_))
    }
}

struct Status {
    state: State,
    since: Time,
    /// The longest failure that is over, and its cause.
    outage: Option<(Span, String)>,
    wanted_since: Time,
    first_opened: Option<Time>,
}

/// By resource, or by API group where discovery has failed.
#[derive(Default)]
pub struct States {
    by_label: BTreeMap<String, Status>,
    has_ever_watched: bool,
}

impl States {
    pub fn set(&mut self, label: &str, state: State, now: Time) {
        self.has_ever_watched |= state.is_watching();
        let status = self.by_label.entry(label.to_owned()).or_insert(Status {
            state: State::Starting,
            since: now,
            outage: None,
            wanted_since: now,
            first_opened: None,
        });
        if state.is_watching() || state == State::Absent {
            status.first_opened.get_or_insert(now);
        }
        match (&status.state, &state) {
            (State::Failed(_), State::Failed(_)) => {}
            (State::Failed(cause), _) => {
                let outage = Some((now - status.since, cause.clone()));
                status.outage = status.outage.take().max(outage);
                status.since = now;
            }
            _ => status.since = now,
        }
        status.state = state;
    }

    pub fn remove(&mut self, label: &str) {
        self.by_label.remove(label);
    }

    pub fn is_watching(&self, label: &str) -> bool {
        let status = self.by_label.get(label);
        status.is_some_and(|status| status.state.is_watching())
    }

    pub fn watched(&self) -> impl Iterator<Item = &str> {
        let watched = self
            .by_label
            .iter()
            .filter(|(_, status)| status.state.is_watching());
        watched.map(|(label, _)| label.as_str())
    }

    pub fn have_started(&self) -> bool {
        self.by_label
            .values()
            .all(|status| status.state != State::Starting)
    }

    /// Whether trying again could not help: all that was asked for is forbidden, and always was.
    /// An API server that restarts refuses everyone for a moment.
    pub fn is_hopeless(&self) -> bool {
        let forbidden = State::Failed(NotWatched::NO_PERMISSION.to_owned());
        let mut states = self.by_label.values().map(|status| &status.state);
        !self.has_ever_watched
            && states.all(|state| *state == forbidden || *state == State::Excluded)
    }

    pub fn not_watched(&self) -> Vec<NotWatched> {
        let mut all = Vec::new();
        for (label, status) in &self.by_label {
            let cause = match &status.state {
                State::Watching => continue,
                State::Starting => NotWatched::STARTING.to_owned(),
                State::WatchingOnly(namespace) => {
                    format!("no permission outside the namespace {namespace}")
                }
                State::Absent => NotWatched::ABSENT.to_owned(),
                State::Excluded => NotWatched::EXCLUDED.to_owned(),
                State::Failed(cause) => cause.clone(),
            };
            all.push(NotWatched::new(label, cause));
        }
        all
    }

    /// What is watched now, and was not all the time.
    pub fn outages(&self) -> Vec<NotWatched> {
        let mut all = Vec::new();
        for (label, status) in &self.by_label {
            if let Some((lasted, cause)) = &status.outage
                && status.state == State::Watching
                && *lasted >= NOTICEABLE
            {
                all.push(NotWatched::new(label, format!("for a while, {cause}")));
            }
        }

        let delays = self.by_label.iter().filter_map(|(label, status)| {
            let delay = status.first_opened? - status.wanted_since;
            (delay >= LATE).then_some((label, delay))
        });
        if let Some(longest) = delays.clone().map(|(_, delay)| delay.rounded()).max() {
            let cause = format!("for up to {longest} at the start, while watches were opening");
            all.extend(delays.map(|(label, _)| NotWatched::new(label, cause.clone())));
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::START;

    #[test]
    fn a_refusal_is_hopeless_only_if_nothing_was_ever_watched() {
        let forbidden = State::Failed(NotWatched::NO_PERMISSION.to_owned());
        for (first, is_hopeless) in [(State::Starting, true), (State::Watching, false)] {
            let mut states = States::default();
            states.set("pods", first, START);
            states.set("pods", forbidden.clone(), START);
            assert_eq!(states.is_hopeless(), is_hopeless);
        }
    }
}
