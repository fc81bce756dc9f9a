//! When a breaker is made, opens, closes and gives way.

use serde_json::json;

use super::list::MAX_BREAKERS;
use super::step::Step;
use super::*;
use crate::config::Config;
use crate::json::to_json;
use crate::loops::{Field, Label, Loop, Source, State, Update, Writer, WriterId};
use crate::model::{Mode, Object, ObjectRef, Pattern};
use crate::testing::{START, config, document};
use crate::util::{Span, Time};

struct Leader {
    config: Config,
    list: BreakerList,
    stored: StoredSteps,
    is_registered: bool,
    can_add_rules: bool,
    now: Time,
}

impl Leader {
    fn new(config_text: &str) -> Self {
        Leader {
            config: config(config_text),
            list: BreakerList::default(),
            stored: StoredSteps::default(),
            is_registered: true,
            can_add_rules: true,
            now: START,
        }
    }

    /// Returns the transitions, in words.
    fn sees(&mut self, after_secs: u32, loops: &[Loop]) -> String {
        self.now = self.now + Span::secs(after_secs);
        for found in loops.iter().filter(|found| found.source == Source::Watch) {
            self.watches(found);
        }
        let rules = Eligibility {
            config: &self.config,
            namespace_label: &Mode::from_label,
            is_registered: self.is_registered,
            can_add_rules: self.can_add_rules,
            is_validating_only: false,
        };
        let describe = |transition| match transition {
            Transition::Opened(_) => "opened",
            Transition::WouldOpen(_) => "would open",
            Transition::Closed(_, cause) => cause,
        };
        let transitions = self.list.update(loops, &[], &self.stored, &rules, self.now);
        Vec::from_iter(transitions.into_iter().map(describe)).join(", ")
    }

    /// Has its watch see two writers take turns at `spec.size`.
    fn watches(&mut self, found: &Loop) {
        let sizes = [0, 1].map(|size| document(&json!({"spec": {"size": size}})));
        let object = &found.object;
        for turn in 0..8 {
            let update = Update {
                object: object.id(),
                old: &Object::new(sizes[turn % 2].root()),
                new: &Object::new(sizes[1 - turn % 2].root()),
                subresource: "",
                is_stored: &|_| true,
                time: self.now + Span::millis(10 * turn as u32),
            };
            let manager = ["agent", "operator"][turn % 2];
            let changes = update.classify(&update.differences(), &self.config);
            let step = Step::of(
                &changes,
                WriterId::new("", manager, &self.config),
                update.time,
            );
            self.stored.add(object.key(), step.unwrap());
        }
    }

    fn with_open_breaker() -> Self {
        let mut leader = Leader::new("");
        assert_eq!(leader.sees(0, &[fight("shop", "a")]), "");
        assert_eq!(leader.sees(1, &[slowed(fight("shop", "a"))]), "opened");
        leader
    }

    fn count_in(&self, namespace: &str) -> usize {
        let breakers = self.list.breakers.iter();
        breakers
            .filter(|one| one.report.object.namespace == namespace)
            .count()
    }
}

/// At 100 writes a second.
fn fight_on(api_version: &str, kind: &str) -> Loop {
    let object =
        json!({"apiVersion": api_version, "kind": kind, "namespace": "shop", "name": "web"});
    let object = serde_json::from_value(object).unwrap();
    Loop {
        fields: vec![Field::new("spec.size".to_owned().into(), Label::Undo)],
        writers: ["agent", "operator"].map(Writer::from_name).into(),
        writes_per_minute: 6000.0,
        ..Loop::new(Pattern::Fight, object, START, Source::Watch)
    }
}

fn fight(namespace: &str, name: &str) -> Loop {
    let like = fight_on("example.com/v1", "Widget");
    let object = ObjectRef {
        namespace: namespace.to_owned(),
        name: name.to_owned(),
        ..like.object.clone()
    };
    Loop {
        id: object.key(),
        members: vec![crate::loops::Member::of(&object)],
        object,
        ..like
    }
}

fn slowed(found: Loop) -> Loop {
    Loop {
        state: State::Slowed,
        stored_per_minute: Some(6.0),
        ..found
    }
}

#[test]
fn only_some_loops_get_a_breaker() {
    let like = |pattern, source, per_minute| Loop {
        pattern,
        source,
        writes_per_minute: per_minute,
        ..fight("shop", "a")
    };
    let by = |writers: [&str; 2]| Loop {
        writers: writers.map(Writer::from_name).into(),
        ..fight("shop", "a")
    };
    let with = [
        fight("shop", "a"),
        fight("", "cluster-scoped"),
        by(["kube-controller-manager", "operator"]),
        fight_on("apps/v1", "Deployment"),
    ];
    let without = [
        like(Pattern::Fight, Source::Watch, 15.0),
        like(Pattern::Fight, Source::Admission, 6000.0),
        like(Pattern::NoOp, Source::Watch, 6000.0),
        like(Pattern::Conflict, Source::Watch, 6000.0),
        like(Pattern::Recreate, Source::Watch, 6000.0),
        like(Pattern::Flood, Source::Watch, 6000.0),
        by(["kube-controller-manager", "admin (kubectl-edit)"]),
        by([
            "system:cloud-controller-manager",
            "system:cluster-autoscaler",
        ]),
        fight("kube-system", "a"),
        fight("openshift-ingress", "a"),
        fight("off", "a"),
        fight_on("v1", "Secret"),
        fight_on("v1", "Node"),
        fight_on("v1", "Pod"),
        fight_on("v1", "Event"),
        fight_on("apps/v1", "ReplicaSet"),
        fight_on("coordination.k8s.io/v1", "Lease"),
        fight_on("certificates.k8s.io/v1", "CertificateSigningRequest"),
        fight_on(
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
        ),
    ];
    for (loops, expected) in [(&with[..], 1), (&without[..], 0)] {
        for found in loops {
            let mut leader = Leader::new("");
            leader.sees(0, std::slice::from_ref(found));
            assert_eq!(leader.list.breakers.len(), expected, "{found:?}");
            assert_eq!(
                leader.list.remarks[&found.id].note.is_some(),
                expected == 0,
                "{found:?}"
            );
        }
    }
}

#[test]
fn with_no_webhook_of_their_own_only_listed_kinds_get_breakers() {
    let mut leader = Leader::new("");
    leader.can_add_rules = false;
    let listed = fight_on("apps/v1", "Deployment");
    leader.sees(0, &[fight("staging", "a"), listed]);
    assert_eq!(
        [leader.count_in("staging"), leader.count_in("shop")],
        [0, 1]
    );
}

#[test]
fn stays_armed_for_an_hour_after_it_last_acted() {
    let mut leader = Leader::with_open_breaker();
    assert_eq!(leader.sees(3000, &[slowed(fight("shop", "a"))]), "");
    assert_eq!(leader.sees(3599, &[]), "");
    assert_eq!(leader.sees(1, &[]), "it has not acted for an hour");
    assert_eq!(leader.list.breakers, []);
}

#[test]
fn one_that_never_acts_goes_quietly_with_its_loop() {
    let mut leader = Leader::new("");
    assert_eq!(leader.sees(0, &[fight("shop", "a")]), "");
    assert_eq!(leader.sees(100, &[fight("shop", "a")]), "");
    assert_eq!(
        Breaker::listed(leader.list.breakers.clone(), leader.now),
        []
    );
    assert_eq!(leader.count_in("shop"), 1);
    assert_eq!(leader.sees(1, &[]), "");
    assert_eq!(leader.count_in("shop"), 0);
}

#[test]
fn dry_run_and_report_say_once_what_they_would_do() {
    for (config, namespace) in [
        ("mode: dry-run", "shop"),
        ("breakers: {action: report}", "shop"),
        ("", "dry-run"),
    ] {
        let mut leader = Leader::new(config);
        assert_eq!(leader.sees(0, &[fight(namespace, "a")]), "would open");
        assert_eq!(leader.sees(100, &[fight(namespace, "a")]), "");
    }
}

#[test]
fn closes_at_once_when_it_is_no_longer_wanted() {
    for (text, cause) in [
        ("mode: dry-run", "it is only to report now"),
        (
            "exempt: {namespaces: [shop]}",
            "its namespace is exempt or labelled off",
        ),
        (
            "loops: {ignore: [{kind: Widget, reason: known}]}",
            "the loop is ignored",
        ),
    ] {
        let mut leader = Leader::with_open_breaker();
        leader.config = config(text);
        assert_eq!(leader.sees(1, &[]), cause);
    }
    let mut leader = Leader::with_open_breaker();
    let mut labelled = [fight("shop", "a")];
    labelled[0].members[0].is_opted_out = true;
    assert_eq!(leader.sees(1, &labelled), "the object is labelled off");
    assert_eq!(leader.list.breakers, []);

    let mut leader = Leader::with_open_breaker();
    leader.is_registered = false;
    assert_eq!(
        leader.sees(1, &[fight("shop", "a")]),
        "churnguard's registration is gone"
    );
    assert_eq!(leader.list.breakers, []);
}

fn many(namespace: &str, count: usize) -> Vec<Loop> {
    (0..count)
        .map(|number| fight(namespace, &number.to_string()))
        .collect()
}

#[test]
fn a_full_list_is_shared_fairly_and_does_not_flap() {
    let mut leader = Leader::new("");
    let mut loops = many("noisy", 250);
    leader.sees(0, &loops);
    assert_eq!(leader.count_in("noisy"), MAX_BREAKERS);
    loops.extend([many("quiet", 1), many("loud", 150)].concat());
    leader.sees(1, &loops);
    let counts = ["noisy", "quiet", "loud"].map(|namespace| leader.count_in(namespace));
    assert!(matches!(counts, [100, 1, 99] | [99, 1, 100]), "{counts:?}");
    let before = leader.list.breakers.clone();
    leader.sees(1, &loops);
    assert_eq!(leader.list.breakers, before);
}

#[test]
fn a_live_storm_takes_the_place_of_an_idle_breaker_only() {
    let mut leader = Leader::new("");
    leader.sees(0, &many("shop", MAX_BREAKERS));
    let mut loops: Vec<Loop> = many("shop", MAX_BREAKERS).into_iter().map(slowed).collect();
    leader.sees(1, &loops);
    loops[7] = fight("shop", "new");
    assert_eq!(leader.sees(29, &loops), "");
    assert_eq!(leader.sees(1, &loops), "another loop needs its place");
    let has = |name: &str| {
        leader
            .list
            .breakers
            .iter()
            .any(|one| one.report.object.name == name)
    };
    assert!(has("new") && !has("7"));
}

#[test]
fn the_list_fits_in_an_annotation_however_its_reports_grow() {
    let mut leader = Leader::new("");
    let mut loops = many("shop", MAX_BREAKERS);
    for _ in 0..3 {
        leader.sees(1, &loops);
        assert!(to_json(&leader.list.breakers).len() < 250 << 10);
        for found in &mut loops {
            found.fields.extend(
                (0..5).map(|number| Field::new(format!("{number:y<250}").into(), Label::Undo)),
            );
            found.writers = (0..8)
                .map(|number| Writer::new(&format!("{number:x<120}"), "agent"))
                .collect();
        }
    }
}

#[test]
fn the_objects_of_one_controller_share_its_interval() {
    let mut leader = Leader::new("");
    let bystander = Loop {
        writers: vec![Writer::from_name("mesh")],
        ..fight("other", "a")
    };
    leader.sees(0, &[many("shop", 40), vec![bystander]].concat());
    for breaker in &leader.list.breakers {
        let expected = if breaker.report.object.namespace == "shop" {
            40
        } else {
            1
        };
        assert_eq!(breaker.plan.pacing.as_ref().unwrap().objects, expected);
    }
}
