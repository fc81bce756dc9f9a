//! What breakers and probes need to see, and the standing registration does not send.
//!
//! Each resource gets one rule for its updates, so that no write makes two calls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::config::Config;
use crate::guards::breakers::{Breaker, BreakerState, is_never_added};
use crate::json::to_json;
use crate::k8s::Collection;
use crate::loops::{Member, Probe};
use crate::model::{GroupKind, Pattern, Phase};
use crate::util::stable_digest;

/// CEL parses 100,000 characters. With more names, every object of the resource is sent.
const MAX_CONDITION_BYTES: usize = 90_000;

pub type Collections = BTreeMap<GroupKind, Arc<Collection>>;

#[derive(Default)]
pub struct Rules {
    pub by_name: BTreeMap<String, Rule>,
    /// The positions of the breakers that need one.
    pub breakers: Vec<usize>,
}

pub struct Rule {
    collection: Arc<Collection>,
    operation: &'static str,
    resources: BTreeSet<String>,
    /// As `namespace/name`, or the name alone.
    objects: BTreeSet<String>,
    /// Every object in these is sent too.
    namespaces: BTreeSet<String>,
    has_every_object: bool,
}

/// Which writes of a resource are needed.
struct Need<'a> {
    collection: &'a Arc<Collection>,
    operation: &'static str,
    has_status: bool,
    has_scale: bool,
}

impl Rules {
    pub fn of(
        phase: Phase,
        breakers: &[Breaker],
        probes: &[Probe],
        collections: &Collections,
        config: &Config,
    ) -> Self {
        let mut rules = Rules::default();
        for (position, breaker) in breakers.iter().enumerate() {
            let report = &breaker.report;
            let need = collections
                .get(&report.object.group_kind())
                .and_then(|of| Need::of_breaker(phase, breaker, of, config));
            if let Some(rule) = need.and_then(|need| rules.rule_for(&need, config)) {
                rule.add_objects(&report.members);
                if report.is_cut() {
                    rule.has_every_object |=
                        report.namespaces.is_empty() || !rule.collection.is_namespaced;
                    rule.namespaces.extend(report.namespaces.iter().cloned());
                }
                rules.breakers.push(position);
            }
        }
        for probe in probes {
            let need = collections
                .get(&probe.kind)
                .and_then(|of| Need::of_probe(phase, probe, of));
            if let Some(rule) = need.and_then(|need| rules.rule_for(&need, config)) {
                rule.add_objects(&probe.objects);
                rule.has_every_object |= probe.objects.is_empty();
            }
        }
        rules
    }

    /// `None` if the standing registration sends all that is needed.
    fn rule_for(&mut self, need: &Need, config: &Config) -> Option<&mut Rule> {
        let collection = need.collection;
        let kube::api::ApiResource {
            group,
            kind,
            plural,
            ..
        } = &collection.resource;
        let subresources = collection.subresources.iter().filter(|name| match **name {
            "status" => need.has_status,
            _ => need.has_scale,
        });
        let mut resources: Vec<String> = subresources
            .map(|name| format!("{plural}/{name}"))
            .collect();
        if config.kind(group, kind).is_none() {
            resources.push(plural.clone());
        }
        if resources.is_empty() || is_never_added(group, kind) {
            return None;
        }
        let name = format!("{} {}", need.operation, collection.name());
        let rule = self.by_name.entry(name).or_insert_with(|| Rule {
            collection: collection.clone(),
            operation: need.operation,
            resources: BTreeSet::new(),
            objects: BTreeSet::new(),
            namespaces: BTreeSet::new(),
            has_every_object: false,
        });
        rule.resources.extend(resources);
        Some(rule)
    }
}

impl<'a> Need<'a> {
    fn of_breaker(
        phase: Phase,
        breaker: &Breaker,
        collection: &'a Arc<Collection>,
        config: &Config,
    ) -> Option<Self> {
        let report = &breaker.report;
        let is_needed = match phase {
            Phase::Mutate => breaker.needs_mutate(),
            Phase::Validate => breaker.needs_validate(),
        };
        let may_act =
            breaker.state != BreakerState::WouldOpen && !breaker.only_remembers_heartbeat();
        let is_configured = config
            .kind(report.object.group(), &report.object.kind)
            .is_some();
        (is_needed && may_act).then(|| Need {
            collection,
            operation: "UPDATE",
            has_status: match phase {
                Phase::Mutate if is_configured => {
                    report.fields.is_empty() || report.has_field_under(&["status"])
                }
                _ => report.may_write_status(),
            },
            // A write to `scale` cannot be skipped.
            has_scale: phase == Phase::Validate && report.has_field_under(&["spec"]),
        })
    }

    fn of_probe(phase: Phase, probe: &Probe, collection: &'a Arc<Collection>) -> Option<Self> {
        // A stale write never reaches `/validate`, and only that shows which writes get through.
        let is_update = !probe.is_for_creates();
        (phase == Phase::Validate || probe.pattern == Pattern::Conflict).then_some(Need {
            collection,
            operation: if is_update { "UPDATE" } else { "CREATE" },
            has_status: is_update && probe.needs_status,
            has_scale: is_update && probe.needs_scale,
        })
    }
}

impl Rule {
    fn add_objects(&mut self, members: &[Member]) {
        self.objects.extend(members.iter().map(|member| {
            if self.collection.is_namespaced {
                format!("{}/{}", member.namespace, member.name)
            } else {
                member.name.clone()
            }
        }));
    }

    pub fn to_webhook(&self, name: &str, exemption: Option<&Value>) -> Value {
        let own = (self.condition())
            .map(|expression| json!({"name": "is-looping", "expression": expression}));
        let conditions = Vec::from_iter(own.into_iter().chain(exemption.cloned()));
        json!({
            // A resource's own name could be too long for this.
            "name": format!("{:.8}.breakers.churnguard.dev", stable_digest(name)),
            "rules": [{
                "apiGroups": [self.collection.resource.group],
                "apiVersions": ["*"],
                "operations": [self.operation],
                "resources": self.resources,
            }],
            "matchConditions": conditions,
        })
    }

    /// A JSON list of strings is a CEL list of the same strings.
    fn condition(&self) -> Option<String> {
        let requested = if self.collection.is_namespaced {
            "request.namespace + '/' + request.name"
        } else {
            "request.name"
        };
        let mut condition = format!("{requested} in {}", to_json(&self.objects));
        if !self.namespaces.is_empty() {
            condition += &format!(" || request.namespace in {}", to_json(&self.namespaces));
        }
        (!self.has_every_object && condition.len() <= MAX_CONDITION_BYTES).then_some(condition)
    }
}
