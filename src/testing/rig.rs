//! Stands in for the API server around the real guards and the real verdict.

use serde_json::{Value, json};

use super::values::{START, config, document, merged, review};
use crate::config::{Config, Kind};
use crate::guards::rollouts::TEMPLATE_CHURN;
use crate::guards::{ClusterFacts, Context, Guards, LazyAuthor, RuleSet};
use crate::json::same;
use crate::model::{Finding, Mode, Phase, Write};
use crate::util::{Span, Time};
use crate::webhook::{Judged, Verdict, stage_of};

/// One object, and the writes that are sent for it.
pub struct Rig {
    pub config: Config,
    pub guards: Guards,
    pub now: Time,
    pub stored: Value,
    /// Overrides for each request.
    pub request: Value,
    pub has_cluster: bool,
    pub is_kind_watched: bool,
    pub was_seen_looping: bool,
    pub is_validating_only: bool,
}

/// What one webhook answered.
pub struct Answer {
    pub is_allowed: bool,
    pub findings: Vec<Finding>,
    pub patched: Value,
}

impl Rig {
    pub fn new(config_text: &str, stored: Value) -> Self {
        Rig {
            config: config(config_text),
            guards: Guards::default(),
            now: START,
            stored,
            request: json!({}),
            has_cluster: true,
            is_kind_watched: true,
            was_seen_looping: false,
            is_validating_only: false,
        }
    }

    pub fn wait(&mut self, secs: u32) {
        self.now = self.now + Span::secs(secs);
    }

    pub fn write_as(&mut self, manager: &str) {
        self.request = json!({"options": {"fieldManager": manager}});
    }

    pub fn call(&self, new: &Value, phase: Phase) -> Answer {
        let review = review(&self.stored, new, &self.request);
        let write = Write::from_review(review.root()).unwrap();
        let context = Context {
            rules: RuleSet::All,
            config: &self.config,
            kind: (self.config.kind(&write.group, &write.kind)).unwrap_or(Kind::unlisted()),
            stage: stage_of(Mode::Enforce, phase, self.is_validating_only),
            author: &LazyAuthor::of(&write, &self.config.field_managers),
            is_exempt: false,
            cluster: ClusterFacts {
                schema: None,
                has_releaser: self.has_cluster && !self.is_validating_only,
                is_kind_watched: &|| self.is_kind_watched,
                was_seen_looping: &|| self.was_seen_looping,
            },
            now: self.now,
        };
        let judged = Judged::by(&self.guards, &write, &context);
        let Verdict { response, reported } =
            Verdict::of(&write, phase, Mode::Enforce, judged, &self.config);
        let patch: json_patch::Patch =
            serde_json::from_str(&format!("[{}]", response.patch.join(","))).unwrap();
        let mut patched = new.clone();
        json_patch::patch(&mut patched, &patch).expect("every patch applies");
        Answer {
            is_allowed: response.denial.is_none(),
            findings: reported,
            patched,
        }
    }

    /// Sends a whole object through both webhooks, and stores it unless it is refused. Every such
    /// write also checks that a second pass changes nothing and that `/validate` accepts the result.
    pub fn put(&mut self, mut new: Value) -> Vec<Finding> {
        let mut findings = Vec::new();
        if !self.is_validating_only {
            let mutated = self.call(&new, Phase::Mutate);
            if !mutated.is_allowed {
                return mutated.findings;
            }
            findings = mutated.findings;
            new = mutated.patched;
            self.now = self.now + Span::millis(1);
            assert_eq!(
                self.call(&new, Phase::Mutate).patched,
                new,
                "a second pass changed the object"
            );
        }
        let validated = self.call(&new, Phase::Validate);
        let is_rate_limit = validated
            .findings
            .iter()
            .any(|finding| finding.rule == TEMPLATE_CHURN);
        assert!(
            validated.is_allowed || self.is_validating_only || is_rate_limit,
            "/validate refused what /mutate made: {:?}",
            validated.findings
        );
        if validated.is_allowed {
            self.store(new);
        }
        findings.extend(validated.findings);
        findings
    }

    fn store(&mut self, mut new: Value) {
        // The API server never stores it.
        new["metadata"].as_object_mut().unwrap().remove("selfLink");
        if !same(document(&new).root(), document(&self.stored).root()) {
            let metadata = &self.stored["metadata"];
            let version = metadata["resourceVersion"].as_str().unwrap_or("");
            let version = version.parse::<i64>().unwrap_or(0) + 1;
            let is_status = self.request["subResource"] == "status";
            let generation = metadata["generation"].as_i64().unwrap_or(0) + i64::from(!is_status);
            self.stored = merged(
                &new,
                json!({"metadata": {"resourceVersion": version.to_string(), "generation": generation}}),
            );
        }
    }

    /// Sends a merge patch, and returns the names of the actions taken.
    pub fn patch(&mut self, patch: Value) -> String {
        actions(&self.put(merged(&self.stored, patch)))
    }

    pub fn version(&self) -> i64 {
        self.stored["metadata"]["generation"].as_i64().unwrap()
    }
}

pub fn actions(findings: &[Finding]) -> String {
    findings
        .iter()
        .map(|finding| finding.action.name())
        .collect::<Vec<_>>()
        .join(" ")
}
