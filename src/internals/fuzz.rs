//! What each fuzz target checks. They panic on a fault, and `cargo test` runs them on the seeds.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a target reports"
)]

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::config::{Config, read_config};
use crate::guards::rollouts::RolloutState;
use crate::guards::vpa::Audit;
use crate::guards::{ClusterFacts, Context, Guards, LazyAuthor, RuleSet};
use crate::json;
use crate::json::{Document, Node};
use crate::loops::audit::{AuditLog, Input, replay};
use crate::loops::{Detector, Effect, Observation, Outcome, ReviewCounter, Reviewed, Update};
use crate::model::quantity::{QuantityFields, Spelling, multiply, spelling};
use crate::model::{
    MARKER, Mode, Object, Operation, PathPattern, Phase, ROLLOUT_STATE, Write, group_of,
};
use crate::util::{Span, Time};
use crate::webhook::{Judged, Verdict, stage_of};
use crate::yaml;
use crate::yaml::{Dialect, Source};

const NOW: Time = Time::from_secs(1_800_000_000);

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let text = "resources: [{group: apps, kind: Deployment, quantities: {paths: ['spec.template.spec.containers[].resources.*.*']},
                 metadata: {protect: [{annotation: 'guard*'}, {label: 'example*'}, {templateAnnotation: 'checksum*', removableBy: []}]}}]";
    read_config("fuzz", text.as_bytes()).unwrap()
});

fn has_repeated_key(node: Node) -> bool {
    let mut seen = foldhash::HashSet::default();
    node.entries()
        .any(|(key, value)| !seen.insert(key) || has_repeated_key(value))
        || node.items().any(has_repeated_key)
}

fn reads_as(node: Node, value: &Value) -> bool {
    match value {
        Value::Object(map) => {
            node.entries().count() == map.len()
                && map
                    .iter()
                    .all(|(key, value)| reads_as(node.get(key), value))
        }
        Value::Array(items) => {
            node.items().count() == items.len()
                && node
                    .items()
                    .zip(items)
                    .all(|(node, item)| reads_as(node, item))
        }
        Value::String(text) => node.as_str().is_some_and(|read| read == *text),
        other => node.raw().parse::<Value>().is_ok_and(|read| read == *other),
    }
}

/// The reader agrees with serde_json, no guard panics, and every patch applies.
pub fn review(bytes: &[u8]) {
    let Ok(text) = std::str::from_utf8(bytes) else {
        return;
    };
    let read = Document::parse(text);
    if text.len() < 20_000 {
        assert_eq!(
            read.is_ok(),
            serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
        );
    }
    let Ok(document) = read else { return };
    // The API server repeats no key, and sends nothing that serde_json cannot hold.
    let plausible = text
        .parse::<Value>()
        .ok()
        .filter(|_| !has_repeated_key(document.root()));
    assert!(
        plausible
            .as_ref()
            .is_none_or(|value| reads_as(document.root(), value))
    );
    let Ok(write) = Write::from_review(document.root()) else {
        return;
    };
    let Some(kind) = CONFIG
        .kind(&write.group, &write.kind)
        .filter(|_| write.operation != Operation::Other)
    else {
        return;
    };
    let guards = Guards::default();
    for phase in [Phase::Mutate, Phase::Validate] {
        let context = Context {
            rules: RuleSet::All,
            config: &CONFIG,
            kind,
            stage: stage_of(Mode::Enforce, phase, false),
            author: &LazyAuthor::of(&write, &CONFIG.field_managers),
            is_exempt: false,
            cluster: ClusterFacts {
                has_releaser: true,
                is_kind_watched: &|| true,
                ..ClusterFacts::default()
            },
            now: NOW,
        };
        let judged = Judged::by(&guards, &write, &context);
        if !judged.patch.is_empty() && plausible.is_some() {
            let patch: json_patch::Patch =
                serde_json::from_str(&format!("[{}]", judged.patch.join(",")))
                    .expect("the patch is JSON");
            json_patch::patch(&mut write.new.root.raw().parse().unwrap(), &patch)
                .expect("the patch applies");
        }
        let response = Verdict::of(&write, phase, Mode::Enforce, judged, &CONFIG).response;
        response
            .to_review(&write.request_uid)
            .parse::<Value>()
            .expect("the response is JSON");
    }
    let counter = ReviewCounter::default();
    for outcome in [Outcome::Stored, Outcome::Conflict, Outcome::Throttled] {
        counter.count(&Reviewed {
            write: &write,
            object: write.id(),
            outcome,
            is_probed: false,
            time: NOW,
        });
    }
    let update = Update {
        object: write.id(),
        old: &write.old,
        new: &write.new,
        subresource: &write.subresource,
        is_stored: &|_| true,
        time: NOW,
    };
    let observation = Observation {
        object: write.id(),
        content: &write.new,
        time: NOW,
        user: &write.user,
        manager: "",
        pod: "",
        effect: Effect::Update {
            old: &write.old,
            changes: &update.classify(&update.differences(), &CONFIG),
        },
    };
    Detector::for_watch().observe(&observation, &CONFIG);
}

/// A respelled quantity is canonical.
pub fn quantity(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Spelling::Respelled(canonical) = spelling(&text) {
        assert_eq!(spelling(&canonical), Spelling::Canonical);
    }
    multiply(&text, 128);
}

pub fn path(bytes: &[u8]) {
    if let Ok(pattern) = PathPattern::try_from(String::from_utf8_lossy(bytes).into_owned()) {
        let mut fields = QuantityFields::default();
        fields.insert(&pattern.0);
        assert!(!fields.is_empty());
    }
}

/// Whatever the annotations hold, no change waits past `maxInterval`, and a release is valid JSON.
pub fn state(bytes: &[u8]) {
    let value = String::from_utf8_lossy(bytes);
    let object = |hash: &str| {
        let annotations = json!({ROLLOUT_STATE: value, MARKER: value, "x.io/a": hash});
        let pod =
            json!({"containers": [{"name": "app", "env": [{"name": "STAKATER_A", "value": "x"}]}]});
        let template = json!({"metadata": {"annotations": {"wave.pusher.com/config-hash": hash}}, "spec": pod});
        json!({"metadata": {"uid": "u1", "resourceVersion": "7", "annotations": annotations}, "spec": {"template": template}})
    };
    let request = json!({"uid": "r", "kind": {"group": "apps", "kind": "Deployment"}, "operation": "UPDATE", "object": object("2"), "oldObject": object("1")});
    review(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
            .to_string()
            .as_bytes(),
    );

    let stored = Document::parse(object("1").to_string()).unwrap();
    let stored = Object::new(stored.root());
    if let Some(state) = RolloutState::of(&stored) {
        assert!(
            Time::EPOCH + state.backoff.wait(&CONFIG.rollouts, NOW)
                <= Time::EPOCH + CONFIG.rollouts.max_interval + Span::secs(2)
        );
        let released =
            json::apply(stored.root, &state.release(&stored, &CONFIG.rollouts, NOW)).document;
        assert!(
            released
                .root()
                .raw()
                .parse::<Value>()
                .is_ok_and(|value| reads_as(released.root(), &value))
        );
    }
}

/// A config is read, or refused with a line.
pub fn config(bytes: &[u8]) {
    if let Err(error) = read_config("fuzz", bytes) {
        assert!(error.line.is_some_and(|line| line > 0), "{error}");
    }
}

/// Every span is within the source, and the VPA rules take whatever was read.
pub fn manifest(bytes: &[u8]) {
    let Ok(source) = Source::read(bytes) else {
        return;
    };
    assert_eq!(source.encode(source.text().to_owned()), bytes);
    let mut objects = Vec::new();
    for parsed in yaml::documents(&source, Dialect::Kubectl).flatten() {
        assert!(parsed.spans().all(|span| source.text().get(span).is_some()));
        let [api_version, kind] = parsed.root().pick(["apiVersion", "kind"]).map(Node::text);
        let object = Object::new(parsed.root());
        objects.push(CONFIG.summarize(
            group_of(&api_version),
            &kind,
            &object.namespace.text(),
            &object,
        ));
    }
    Audit::of(&objects.iter().collect::<Vec<_>>(), &CONFIG.vpa, |_| true);
}

/// A file is replayed or refused, and its report can be shown.
pub fn audit(bytes: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    std::io::Write::write_all(&mut file, bytes).unwrap();
    let inputs = Input::list(&[file.path().to_owned()]).unwrap();
    let progress = indicatif::ProgressBar::hidden();
    match AuditLog::read(&inputs, Default::default(), &progress) {
        Ok(log) => {
            let period = log.read.from..=log.read.to;
            let report = replay(log, period, &CONFIG, &progress).unwrap();
            assert!(!crate::report::replay_text(&report, Some(80)).contains('\u{1b}'));
            assert!(!crate::report::replay_html(&report).contains("<script"));
        }
        Err(error) => assert!(error.to_string().contains("no audit"), "{error}"),
    }
}
