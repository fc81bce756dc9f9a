//! What has been looked at, since when, and what has not. "No loops" means nothing without it.

use indexmap::IndexMap;

use crate::loops::{NotWatched, Watching};
use crate::status::Reviewing;
use crate::util::{Time, count, list};

/// `62 resources in all namespaces since …`.
pub fn describe_watching(watching: &Watching, now: Time) -> String {
    let place = match watching.namespace.as_str() {
        "" => "all namespaces".to_owned(),
        namespace => format!("the namespace {namespace}"),
    };
    let resources = count(watching.resources, "resource");
    format!("{resources} in {place} {}", since(watching.since, now))
}

pub fn describe_reviewing(reviewing: &Reviewing, now: Time) -> String {
    format!(
        "{} {}",
        list(&reviewing.kinds, 12),
        since(reviewing.since, now)
    )
}

fn since(start: Time, now: Time) -> String {
    format!("since {start} ({})", (now - start).rounded())
}

/// One line for each cause.
pub fn not_watched_lines(all: &[NotWatched]) -> Vec<String> {
    let mut by_cause: IndexMap<(bool, bool, &str), Vec<&str>> = IndexMap::new();
    for entry in all {
        let key = (entry.hides_held, entry.is_fault(), entry.cause.as_str());
        by_cause.entry(key).or_default().push(&entry.resource);
    }
    let line = |((hides_held, is_fault, cause), resources): ((bool, bool, &str), Vec<&str>)| {
        let resources = list(resources, 6);
        if hides_held {
            format!("error: cannot watch {resources}, so what is held there is unknown: {cause}")
        } else if is_fault {
            format!("warning: not watched ({cause}): {resources}")
        } else {
            format!("Not watched ({cause}): {resources}")
        }
    };
    by_cause.into_iter().map(line).collect()
}
