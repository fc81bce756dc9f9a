//! The checks that span more than one value.

use super::kind::Kind;
use super::loops::LoopSettings;
use super::metadata::KeyMap;
use super::orphans::{OrphanAction, OrphanSettings};
use super::root::Config;
use super::settings::Rollouts;
use super::vpa::VpaSettings;
use crate::json::Path;
use crate::util::Span;

pub struct Invalid {
    pub path: Path<'static>,
    pub cause: String,
}

/// A place in the file, at which checks can fail.
#[derive(Clone, Default)]
struct Section(Path<'static>);

impl Section {
    fn key(&self, key: &str) -> Section {
        Section(self.0.clone().key(key))
    }

    fn item(&self, index: usize) -> Section {
        Section(self.0.clone().index(index))
    }

    fn require(&self, holds: bool, cause: impl Into<String>) -> Result<(), Invalid> {
        if holds {
            return Ok(());
        }
        Err(Invalid {
            path: self.0.clone(),
            cause: cause.into(),
        })
    }

    fn require_positive(&self, key: &str, span: Span) -> Result<(), Invalid> {
        self.key(key)
            .require(span > Span::ZERO, format!("{key} must be more than zero"))
    }
}

pub fn validate(config: &Config, built_in: &Config) -> Result<(), Invalid> {
    let file = Section::default();
    let is_known = config.version.is_none_or(|version| version == 1);
    file.key("version")
        .require(is_known, "this release reads version 1 only")?;
    rollouts(&config.rollouts, &built_in.rollouts, &file.key("rollouts"))?;
    loops(&config.loops, &file.key("loops"))?;
    file.key("breakers")
        .require_positive("interval", config.breakers.interval)?;
    let ceiling = config.breakers.ceiling;
    file.key("breakers").key("ceiling").require(
        (1.0..=1000.0).contains(&ceiling),
        "ceiling is in versions a second, from 1 to 1000",
    )?;
    vpa(&config.vpa, &file.key("vpa"))?;
    for (index, entry) in config.resources.iter().enumerate() {
        let at = file.key("resources").item(index);
        let is_first = !config
            .resources
            .iter()
            .take(index)
            .any(|other| other.id() == entry.id());
        at.key("kind")
            .require(is_first, format!("{} is listed twice", entry.id()))?;
        kind(entry, built_in, &at)?;
        orphans(&entry.orphans, &at.key("orphans"))?;
    }
    Ok(())
}

fn rollouts(settings: &Rollouts, defaults: &Rollouts, at: &Section) -> Result<(), Invalid> {
    let Rollouts {
        min_interval,
        max_interval,
        ..
    } = *settings;
    at.require_positive("minInterval", min_interval)?;
    let culprit = if min_interval > defaults.max_interval {
        "minInterval"
    } else {
        "maxInterval"
    };
    let cause = format!("minInterval ({min_interval}) is longer than maxInterval ({max_interval})");
    at.key(culprit)
        .require(min_interval <= max_interval, cause)?;
    at.key("rate")
        .require(settings.rate > 0.0, "rate must be more than zero")?;
    at.key("burst")
        .require(settings.burst > 0, "burst must be at least 1")
}

fn loops(settings: &LoopSettings, at: &Section) -> Result<(), Invalid> {
    at.require_positive("window", settings.window)?;
    at.require_positive("maxGap", settings.max_gap)?;
    let counts = [
        ("fightCycles", settings.fight_cycles),
        ("noOpWrites", settings.no_op_writes),
        ("hotWrites", settings.hot_writes),
        ("recreations", settings.recreations),
    ];
    for (key, count) in counts {
        at.key(key)
            .require(count >= 2, format!("{key} must be at least 2"))?;
    }
    for (index, rule) in settings.ignore.iter().enumerate() {
        let at = at.key("ignore").item(index);
        at.require(
            !rule.reason.trim().is_empty(),
            "an entry of `ignore` needs a `reason`",
        )?;
        let cause = "this would ignore every loop; give a kind, name, field or writer";
        at.require(!rule.matches_everything(), cause)?;
    }
    for (index, rule) in settings.fixes.iter().enumerate() {
        let has_fix = !rule.fix.trim().is_empty();
        at.key("fixes")
            .item(index)
            .require(has_fix, "an entry of `fixes` needs a `fix`")?;
    }
    Ok(())
}

fn vpa(settings: &VpaSettings, at: &Section) -> Result<(), Invalid> {
    let has_modes = settings
        .contract
        .update_modes
        .as_ref()
        .is_none_or(|modes| !modes.is_empty());
    let cause = "an empty updateModes would deny every VPA; leave the key out to allow all modes";
    at.key("contract")
        .key("updateModes")
        .require(has_modes, cause)?;
    for (index, exemption) in settings.exemptions.iter().enumerate() {
        let has_reason = !exemption.reason.trim().is_empty();
        at.key("exemptions")
            .item(index)
            .require(has_reason, "an exemption needs a `reason`")?;
    }
    Ok(())
}

fn group_and_kind(group: &str, kind: &str, at: &Section) -> Result<(), Invalid> {
    let is_kind = kind.starts_with(|first: char| first.is_ascii_uppercase())
        && kind
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let cause = "`kind` must be one kind as a manifest spells it, such as Deployment";
    at.key("kind").require(is_kind, cause)?;
    let is_group = group
        .bytes()
        .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'));
    let cause =
        "`group` must be an API group with no version, such as apps, or \"\" for the core group";
    at.key("group").require(is_group && group != "v1", cause)
}

fn kind(entry: &Kind, built_in: &Config, at: &Section) -> Result<(), Invalid> {
    group_and_kind(&entry.group, &entry.kind, at)?;
    if let Some(namesake) = built_in
        .resources
        .iter()
        .find(|default| default.kind == entry.kind)
    {
        let cause = format!("{} needs `group: {}`", namesake.kind, namesake.group);
        at.key("kind").require(!entry.group.is_empty(), cause)?;
    }
    if let Some(plural) = &entry.resource {
        let is_plural = plural
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let cause = "`resource` must be a lower-case plural, such as widgets";
        at.key("resource")
            .require(is_plural && !plural.is_empty(), cause)?;
    }

    let protections = entry.metadata.protections();
    let is_guarded =
        entry.template().is_some() || !protections.is_empty() || !entry.quantities.paths.is_empty();
    let cause = format!(
        "a {} is never changed, so it can be listed only for loop detection and orphans",
        entry.kind
    );
    at.key("kind")
        .require(!(is_guarded && entry.is_observed_only()), cause)?;

    for (index, protection) in protections.iter().enumerate() {
        let at = at.key("metadata").key("protect").item(index);
        let has_its_map =
            entry.template().is_some() || protection.map != KeyMap::TemplateAnnotations;
        at.require(
            has_its_map,
            "`templateAnnotation` needs `podTemplate` on this kind",
        )?;
        at.require(!protection.key.as_str().is_empty(), "the key is empty")?;
    }
    Ok(())
}

fn orphans(settings: &OrphanSettings, at: &Section) -> Result<(), Invalid> {
    let has_what_it_needs = settings.action != OrphanAction::Delete || !settings.parents.is_empty();
    at.key("action")
        .require(has_what_it_needs, "`action: delete` needs `parents`")?;
    at.require_positive("sweepInterval", settings.sweep_interval)?;
    at.key("maxShare").require(
        (0.0..=1.0).contains(&settings.max_share),
        "maxShare must be from 0 to 1",
    )?;
    for (index, parent) in settings.parents.iter().enumerate() {
        let at = at.key("parents").item(index);
        group_and_kind(&parent.group, &parent.kind, &at)?;
        at.key("label")
            .require(!parent.label.is_empty(), "`label` is empty")?;
    }
    Ok(())
}
