//! Helpers for the unit tests: writes as plain JSON, and a clock that the test moves.

use proptest::test_runner::{Config as Cases, RngSeed};
use serde_json::{Value, json};

use crate::admission::pipeline::{Memory, Pipeline, Plan};
use crate::config::Config;
use crate::guards::{Action, Finding, Phase};
use crate::json::Document;
use crate::review::{Write, group_of};
use crate::util::{Span, Time};

pub const START: Time = Time::from_secs(1_800_000_000);

pub fn seeded(cases: u32) -> Cases {
    Cases { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Cases::default() }
}

pub fn document(value: &Value) -> Document<'static> {
    Document::parse(value.to_string()).unwrap()
}

pub fn config(text: &str) -> Config {
    Config::read("test.yaml", text.as_bytes()).unwrap()
}

/// The value with a JSON merge patch applied.
pub fn merged(value: &Value, patch: Value) -> Value {
    let mut value = value.clone();
    json_patch::merge(&mut value, &patch);
    value
}

pub fn object(api_version: &str, kind: &str, rest: Value) -> Value {
    let metadata = json!({"name": "web", "namespace": "shop", "uid": "u1", "resourceVersion": "1", "generation": 1});
    merged(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), rest)
}

/// A review of a write from `old`, which is null for a create. `request` overrides its fields.
pub fn review(old: &Value, new: &Value, request: &Value) -> Document<'static> {
    let (group, kind) = (group_of(new["apiVersion"].as_str().unwrap_or_default()), &new["kind"]);
    let standard = json!({
        "uid": "r1",
        "kind": {"group": group, "version": "v1", "kind": kind},
        "resource": {"group": group, "version": "v1", "resource": kind},
        "namespace": new["metadata"]["namespace"],
        "operation": if old.is_null() { "CREATE" } else { "UPDATE" },
        "userInfo": {"username": "operator"},
        "object": new,
        "oldObject": old,
    });
    document(
        &json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": merged(&standard, request.clone())}),
    )
}

/// Runs the guards over one object's writes.
pub struct Rig {
    pub config: Config,
    pub memory: Memory,
    pub now: Time,
    pub stored: Value,
    /// Overrides for each request.
    pub request: Value,
    pub can_release: bool,
    pub is_validating_only: bool,
}

impl Rig {
    pub fn new(config_text: &str, stored: Value) -> Self {
        let (memory, request) = (Memory::new(START), json!({}));
        Rig {
            config: config(config_text),
            memory,
            now: START,
            stored,
            request,
            can_release: true,
            is_validating_only: false,
        }
    }

    pub fn wait(&mut self, secs: u32) {
        self.now = self.now + Span::secs(secs);
    }

    /// One call. Returns the findings, and the object with the patch applied.
    pub fn call(&self, new: &Value, phase: Phase) -> (Vec<Finding>, Value) {
        let review = review(&self.stored, new, &self.request);
        let write = Write::from_review(review.root()).unwrap();
        let Rig { config, memory, now, can_release, .. } = self;
        let kind = config.kind(&write.group, &write.kind).unwrap();
        let pipeline =
            Pipeline { config, kind, schema: None, memory, can_release: *can_release, is_exempt: false, now: *now };
        let judged = pipeline.run(&write, Plan::of(phase));
        let patch: json_patch::Patch = serde_json::from_str(&format!("[{}]", judged.patch.join(","))).unwrap();
        let mut patched = new.clone();
        json_patch::patch(&mut patched, &patch).expect("every patch applies");
        (judged.findings, patched)
    }

    /// Sends a whole object through both webhooks, and stores it unless it is refused. Every such
    /// write also checks that a second pass changes nothing and that `/validate` accepts the result.
    pub fn put(&mut self, mut new: Value) -> Vec<Finding> {
        let refuses = |findings: &[Finding]| findings.iter().any(|finding| finding.action.refuses());
        let mut findings = Vec::new();
        if !self.is_validating_only {
            (findings, new) = self.call(&new, Phase::Mutate);
            if refuses(&findings) {
                return findings;
            }
            self.now = self.now + Span::millis(1);
            assert_eq!(self.call(&new, Phase::Mutate).1, new, "a second pass changed the object");
            findings.retain(|finding| finding.action != Action::Warn);
        }
        let (validated, _) = self.call(&new, Phase::Validate);
        let is_own_verdict =
            |finding: &Finding| !finding.action.refuses() || finding.rule == crate::guards::Rule::TemplateChurn;
        assert!(
            self.is_validating_only || validated.iter().all(is_own_verdict),
            "/validate refused what /mutate made: {validated:?}"
        );
        if !refuses(&validated) && !document(&new).root().same(document(&self.stored).root()) {
            let next = self.stored["metadata"]["generation"].as_i64().unwrap_or(0) + 1;
            self.stored = merged(&new, json!({"metadata": {"resourceVersion": next.to_string(), "generation": next}}));
        }
        findings.extend(validated);
        findings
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
    findings.iter().map(|finding| finding.action.name()).collect::<Vec<_>>().join(" ")
}
