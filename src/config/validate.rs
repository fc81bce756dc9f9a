//! The checks that span more than one value.

use super::{Config, KeyMap, Kind, OrphanAction};
use crate::json::Path;
use crate::util::Span;

type Invalid = (Path<'static>, String);

fn require(holds: bool, at: &Path<'static>, keys: &[&str], cause: impl Into<String>) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err((keys.iter().fold(at.clone(), |path, key| path.key(key)), cause.into())) }
}

pub fn config(config: &Config, built_in: &[Kind]) -> Result<(), Invalid> {
    let Config { rollouts, loops, vpa, .. } = config;
    let is_known = config.version.is_none_or(|version| version == 1);
    require(is_known, &Path::default(), &["version"], "this release reads version 1 only")?;

    let at = Path::of(&["rollouts"]);
    let (min, max) = (rollouts.min_interval, rollouts.max_interval);
    require(min > Span::ZERO, &at, &["minInterval"], "minInterval must be more than zero")?;
    let named = if min > super::Rollouts::default().max_interval { "minInterval" } else { "maxInterval" };
    require(min <= max, &at, &[named], format!("minInterval ({min}) is longer than maxInterval ({max})"))?;
    require(rollouts.rate > 0.0, &at, &["rate"], "rate must be more than zero")?;
    require(rollouts.burst > 0, &at, &["burst"], "burst must be at least 1")?;

    let at = Path::of(&["loops"]);
    for (key, span) in [("window", loops.window), ("maxGap", loops.max_gap)] {
        require(span > Span::ZERO, &at, &[key], format!("{key} must be more than zero"))?;
    }
    let counts = [
        ("fightCycles", loops.fight_cycles),
        ("noOpWrites", loops.no_op_writes),
        ("hotWrites", loops.hot_writes),
        ("recreations", loops.recreations),
    ];
    for (key, count) in counts {
        require(count >= 2, &at, &[key], format!("{key} must be at least 2"))?;
    }

    let has_modes = vpa.contract.update_modes.as_ref().is_none_or(|modes| !modes.is_empty());
    let cause = "an empty updateModes would deny every VPA; leave the key out to allow all modes";
    require(has_modes, &Path::of(&["vpa", "contract"]), &["updateModes"], cause)?;
    for (index, exemption) in vpa.exemptions.iter().enumerate() {
        let at = Path::of(&["vpa", "exemptions"]).index(index);
        require(!exemption.reason.trim().is_empty(), &at, &[], "an exemption needs a `reason`")?;
        let cause = format!("{} is no rule of the VPA guard, and cannot be exempted here", exemption.rule);
        require(exemption.rule.can_be_exempted(), &at, &["rule"], cause)?;
    }

    for (index, entry) in config.resources.iter().enumerate() {
        let at = Path::of(&["resources"]).index(index);
        let is_first = !config.resources.iter().take(index).any(|other| other.is(&entry.group, &entry.kind));
        require(is_first, &at, &["kind"], format!("{} is listed twice", entry.id()))?;
        kind(entry, built_in, &at)?;
    }
    Ok(())
}

fn group_and_kind(group: &str, kind: &str, at: &Path<'static>) -> Result<(), Invalid> {
    let is_kind = kind.starts_with(|first: char| first.is_ascii_uppercase())
        && kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    require(is_kind, at, &["kind"], "`kind` must be one kind as a manifest spells it, such as Deployment")?;
    let is_group = group.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'));
    require(
        is_group && group != "v1",
        at,
        &["group"],
        "`group` must be an API group with no version, such as apps, or \"\" for the core group",
    )
}

fn kind(entry: &Kind, built_in: &[Kind], at: &Path<'static>) -> Result<(), Invalid> {
    group_and_kind(&entry.group, &entry.kind, at)?;
    let namesake = built_in.iter().find(|known| known.kind == entry.kind);
    if let Some(known) = namesake {
        require(!entry.group.is_empty(), at, &["kind"], format!("{} needs `group: {}`", known.kind, known.group))?;
    }
    let is_plural =
        |name: &String| !name.is_empty() && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    require(
        entry.resource.as_ref().is_none_or(is_plural),
        at,
        &["resource"],
        "`resource` must be a lower-case plural, such as widgets",
    )?;

    let is_guarded =
        entry.pod_template.is_some() || !entry.metadata.protections().is_empty() || !entry.quantities.paths.is_empty();
    let cause = format!("a {} is never changed, so it can be listed only for loop detection and orphans", entry.kind);
    require(!(is_guarded && entry.is_observed_only()), at, &["kind"], cause)?;

    let has_template = entry.pod_template.is_some()
        || namesake.is_some_and(|known| known.group == entry.group && known.pod_template.is_some());
    for (index, protection) in entry.metadata.protections().iter().enumerate() {
        let at = at.clone().key("metadata").key("protect").index(index);
        let needs_template = protection.map == KeyMap::TemplateAnnotations;
        require(has_template || !needs_template, &at, &[], "`templateAnnotation` needs `podTemplate` on this kind")?;
        require(!protection.key.as_str().is_empty(), &at, &[], "the key is empty")?;
    }

    let (orphans, at) = (&entry.orphans, at.clone().key("orphans"));
    let is_idle_delete = orphans.action == OrphanAction::Delete && orphans.parents.is_empty();
    require(!is_idle_delete, &at, &["action"], "`action: delete` needs `parents`")?;
    require(orphans.sweep_interval > Span::ZERO, &at, &["sweepInterval"], "sweepInterval must be more than zero")?;
    for (index, parent) in orphans.parents.iter().enumerate() {
        let at = at.clone().key("parents").index(index);
        group_and_kind(&parent.group, &parent.kind, &at)?;
        require(!parent.label.is_empty(), &at, &["label"], "`label` is empty")?;
    }
    Ok(())
}
