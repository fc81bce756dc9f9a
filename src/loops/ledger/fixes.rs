//! Picks the fix that fits a loop, from `loops.fixes`.

use super::record::Loop;
use crate::config::LoopSettings;
use crate::model::Object;
use crate::util::printable;

/// The Argo CD Application that the object says it belongs to.
pub fn application_of(object: &Object, config: &LoopSettings) -> Option<String> {
    let value = config.application_keys.iter().find_map(|key| {
        let annotation = object.annotations.get(key).as_str();
        annotation.or_else(|| object.labels.get(key).as_str())
    })?;
    // A tracking id goes on with the object's own name.
    let name = value.split(':').next()?;
    Some(printable(name, 130))
}

pub fn fix_for(found: &Loop, application: Option<&str>, config: &LoopSettings) -> String {
    let facts = found.facts();
    let Some(rule) = config.fixes.iter().find(|rule| rule.matches(&facts)) else {
        return found.general_fix().to_owned();
    };
    let words = [
        ("$(group)", facts.group),
        ("$(kind)", facts.kind),
        ("$(namespace)", facts.namespace),
        ("$(name)", facts.name),
        ("$(application)", application.unwrap_or("that manages it")),
    ];
    let fix = words.iter().fold(rule.fix.clone(), |text, (word, value)| {
        text.replace(word, value)
    });
    printable(fix.trim(), 900)
}
