//! The series of `churnguard_active_loops`. They are made anew for each scrape, and are bounded.

use std::collections::BTreeMap;

use crate::loops::Loop;
use crate::model::Pattern;
use crate::telemetry::LoopSeries;

const MAX_SERIES: usize = 100;
/// No kind or namespace can have this name.
const OTHER: &str = "_other";

/// `loops` come with the worst first, and so those keep their labels.
pub fn set_loop_series(family: &LoopSeries, loops: &[Loop]) {
    let mut counts: BTreeMap<Vec<(&str, String)>, i64> = BTreeMap::new();
    for found in loops {
        for (position, member) in found.members.iter().enumerate() {
            let mut key = labels_of(found, &found.object.kind, &member.namespace);
            if counts.len() >= MAX_SERIES && !counts.contains_key(&key) {
                key = labels_of(found, OTHER, OTHER);
            }
            // The first stands for those that are not known by name yet.
            let unlisted = if position == 0 {
                found.object_count - found.members.len()
            } else {
                0
            };
            *counts.entry(key).or_default() += 1 + unlisted as i64;
        }
    }
    family.clear();
    // So that a sum by pattern is zero, and not absent, while nothing loops.
    for pattern in Pattern::ALL {
        if loops.iter().all(|found| found.pattern != pattern) {
            counts.insert(vec![("pattern", pattern.name().to_owned())], 0);
        }
    }
    for (labels, count) in counts {
        family.get_or_create(&labels).set(count);
    }
}

fn labels_of(found: &Loop, kind: &str, namespace: &str) -> Vec<(&'static str, String)> {
    let writers = if found.is_between_writers() {
        "several"
    } else {
        "one"
    };
    vec![
        ("pattern", found.pattern.name().to_owned()),
        ("kind", label_value(kind)),
        ("namespace", label_value(namespace)),
        ("storm", found.is_storm().to_string()),
        ("writers", writers.to_owned()),
    ]
}

/// Anyone may send a review, with any text for a kind.
fn label_value(name: &str) -> String {
    let is_possible = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if is_possible { name } else { OTHER }.to_owned()
}
