//! The rollout guard beside each kind of writer: people, Terraform, Wave and Reloader.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::guards::Guards;
use crate::model::ROLLOUT_STATE;
use crate::testing::{Rig, actions, hash, merged, seeded};
use crate::util::Span;

#[test]
fn people_are_never_throttled() {
    for manager in ["kubectl-set", "kubectl-client-side-apply", "helm"] {
        let mut rig = Rig::deployment("");
        rig.write_as(manager);
        for image in 2..20 {
            assert_eq!(rig.set_image(image), "", "{manager}");
        }
    }
}

#[test]
fn terraform_gets_back_what_it_sent() {
    for manager in ["Terraform", "HashiCorp"] {
        let mut rig = Rig::deployment("");
        rig.write_as(manager);
        for turn in 2..20 {
            assert_eq!(
                rig.patch(hash(turn)) + &rig.set_image(turn),
                "",
                "{manager}"
            );
            assert_eq!(rig.live_hash(), &turn.to_string());
        }
        assert_eq!(
            rig.stored["metadata"]["annotations"][ROLLOUT_STATE],
            Value::Null,
            "{manager}"
        );
    }
}

#[test]
fn a_writer_that_each_version_wakes_stops_and_still_gets_its_restart() {
    let mut rig = Rig::deployment("");
    let mut sent = 0;
    let mut seen_version = 0;
    while std::mem::replace(&mut seen_version, rig.version()) != rig.version() {
        assert!(matches!(rig.patch(hash(sent)).as_str(), "" | "hold"));
        sent += 1;
        assert!(sent < 20);
    }
    assert_eq!(rig.lands(), (sent - 2).to_string());
}

#[test]
fn a_writer_that_goes_on_by_itself_loses_two_values_a_minute_and_lands_its_last() {
    for gap in [9, 200, 300, 400, 550] {
        let mut rig = Rig::deployment("");
        for value in 0..100 {
            rig.now = rig.now + Span::millis(gap);
            rig.patch(hash(value));
        }
        // A restart that falls between two dropped values starts the count again.
        let dropped = 1 + 100 - rig.version();
        assert!((2..=3).contains(&dropped), "every {gap} ms: {dropped}");
        assert_eq!(rig.lands(), "99", "every {gap} ms");
    }
}

#[test]
fn a_storm_of_annotations_drops_times_and_never_a_value_that_may_mean_something() {
    let time: fn(u32) -> String = |turn| format!("2027-01-15T08:00:{turn:02}Z");
    let quantity: fn(u32) -> String = |turn| format!("{turn}m");
    for (value_of, is_refused) in [(time, false), (quantity, true)] {
        let mut rig = Rig::deployment("");
        rig.write_as("injector");
        let (accepted, refused): (Vec<_>, Vec<_>) = (0..40).map(value_of).partition(|value| {
            let template = json!({"metadata": {"annotations": {"setting": value}}});
            rig.patch(json!({"spec": {"template": template}})) != "throttle"
        });
        assert_eq!(!refused.is_empty(), is_refused);
        let dropped = accepted.len() as i64 - (rig.version() - 1);
        assert_eq!(dropped, if is_refused { 0 } else { 2 });
        rig.lands();
        let live = &rig.stored["spec"]["template"]["metadata"]["annotations"]["setting"];
        assert_eq!(live, accepted.last().unwrap());
    }
}

#[test]
fn a_long_storm_under_reloader_stores_few_versions_and_ends_on_the_last_config() {
    let mut model = Model::new(Writer::Reloader);
    let mut versions = Vec::new();
    for second in 1..=240 {
        model.take(Step::Wait(1));
        model.take(Step::Release);
        model.take(Step::Configure(second));
        versions.push(model.rig.version());
    }
    assert!(versions[239] - versions[180] <= 7, "{versions:?}");
    model.settle();
    assert_eq!(model.pods_read, 240);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Writer {
    /// Sends the config's hash whenever the live one differs, and again at each stored version.
    Wave,
    /// The same, and its own webhook puts that hash into every write.
    WaveWithWebhook,
    /// Sends the hash once for each change, and only if the live one differs.
    Reloader,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Configure(u8),
    Wait(u32),
    Release,
    OtherPod,
}

/// A workload, its config, and the config that its pods read when they started.
struct Model {
    rig: Rig,
    writer: Writer,
    config: u8,
    pods_read: u8,
    template: Value,
}

impl Model {
    fn new(writer: Writer) -> Self {
        let mut model = Model {
            rig: Rig::deployment(""),
            writer,
            config: 0,
            pods_read: 0,
            template: Value::Null,
        };
        model.send();
        model
    }

    fn send(&mut self) {
        let value = self.config.to_string();
        let taken = match self.writer {
            Writer::Wave | Writer::WaveWithWebhook if self.rig.live_hash() != &value => {
                self.rig.patch(hash(value))
            }
            Writer::Reloader
                if self.template["spec"]["containers"][0]["env"][0]["value"] != value =>
            {
                let env = json!([{"name": "STAKATER_SETTINGS_CONFIGMAP", "value": value}]);
                actions(&self.rig.edit_container(|container| container["env"] = env))
            }
            _ => String::new(),
        };
        assert!(!taken.contains("throttle"));
        self.restart_if_changed();
    }

    fn restart_if_changed(&mut self) {
        if self.rig.stored["spec"]["template"] != self.template {
            self.template = self.rig.stored["spec"]["template"].clone();
            self.pods_read = self.config;
        }
    }

    fn release(&mut self) {
        let Some(mut released) = self.rig.due_release() else {
            return;
        };
        if self.writer == Writer::WaveWithWebhook {
            released = merged(&released, hash(self.config));
        }
        self.rig.put_own(released);
        self.restart_if_changed();
        if self.writer != Writer::Reloader {
            self.send();
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Configure(config) if config == self.config => {}
            Step::Configure(config) => {
                self.config = config;
                self.send();
            }
            Step::Wait(secs) => self.rig.wait(secs),
            Step::Release => self.release(),
            Step::OtherPod => self.rig.guards = Guards::default(),
        }
    }

    fn settle(&mut self) {
        for _ in 0..3 {
            self.rig.wait(300);
            self.release();
        }
    }
}

#[test]
fn reloader_can_return_to_a_value_that_was_released_late() {
    let mut model = Model::new(Writer::Reloader);
    model.take(Step::Configure(1));
    model.take(Step::Configure(0));
    model.settle();
    model.take(Step::Configure(1));
    model.settle();
    assert_eq!(model.pods_read, 1);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_pods_end_up_on_the_last_config_and_nothing_stays_held(
        writer in prop::sample::select(vec![Writer::Wave, Writer::WaveWithWebhook, Writer::Reloader]),
        steps in prop::collection::vec(prop_oneof![
            9 => (0..3u8).prop_map(Step::Configure),
            2 => (0..40u32).prop_map(Step::Wait),
            2 => Just(Step::Release),
            1 => Just(Step::OtherPod),
        ], 0..48),
    ) {
        let mut model = Model::new(writer);
        steps.into_iter().for_each(|step| model.take(step));
        model.settle();
        prop_assert_eq!(model.pods_read, model.config);
        prop_assert!(model.rig.state().is_none_or(|state| state.held.is_none()));
    }
}
