//! A Deployment under the rollout guard, and what churnguard's own jobs do to it.

use serde_json::{Value, json};

use super::rig::{Rig, actions};
use super::values::{document, object};
use crate::guards::rollouts::RolloutState;
use crate::json;
use crate::json::Edit;
use crate::model::{Finding, Object, RELEASE_MANAGER};
use crate::util::Span;

pub const HASH: &str = "wave.pusher.com/config-hash";

pub fn hash(value: impl ToString) -> Value {
    json!({"spec": {"template": {"metadata": {"annotations": {HASH: value.to_string()}}}}})
}

impl Rig {
    pub fn deployment(config_text: &str) -> Rig {
        let container = json!({"name": "app", "image": "1", "env": [{"name": "A", "value": "a"}, {"name": "B", "value": "b"}]});
        Rig::new(
            config_text,
            object(
                "apps/v1",
                "Deployment",
                json!({"spec": {"template": {"spec": {"containers": [container]}}}}),
            ),
        )
    }

    /// Its live hash is 1, with 2 held.
    pub fn holding() -> Rig {
        let mut rig = Rig::deployment("");
        assert_eq!([rig.patch(hash(1)), rig.patch(hash(2))], ["", "hold"]);
        assert_eq!(rig.live_hash(), "1");
        rig
    }

    pub fn live_hash(&self) -> &Value {
        &self.stored["spec"]["template"]["metadata"]["annotations"][HASH]
    }

    pub fn state(&self) -> Option<RolloutState> {
        RolloutState::of(&Object::new(document(&self.stored).root()))
    }

    pub fn edit_container(&mut self, edit: impl FnOnce(&mut Value)) -> Vec<Finding> {
        let mut new = self.stored.clone();
        edit(&mut new["spec"]["template"]["spec"]["containers"][0]);
        self.put(new)
    }

    pub fn set_image(&mut self, image: impl ToString) -> String {
        actions(&self.edit_container(|container| container["image"] = image.to_string().into()))
    }

    /// The stored object with these edits.
    pub fn edited(&self, edits: &[Edit]) -> Value {
        json::apply(document(&self.stored).root(), edits)
            .document
            .root()
            .raw()
            .parse()
            .unwrap()
    }

    /// Sends an object as churnguard itself does.
    pub fn put_own(&mut self, new: Value) {
        let request = self.request.clone();
        self.write_as(RELEASE_MANAGER);
        assert!(
            self.put(new)
                .iter()
                .all(|finding| !finding.action.refuses())
        );
        self.request = request;
    }

    /// The object that the releaser would send now, if anything is due.
    pub fn due_release(&self) -> Option<Value> {
        let state = self.state()?;
        if state.held.is_none() || state.backoff.wait(&self.config.rollouts, self.now) > Span::ZERO
        {
            return None;
        }
        let stored = document(&self.stored);
        Some(self.edited(&state.release(
            &Object::new(stored.root()),
            &self.config.rollouts,
            self.now,
        )))
    }

    /// Returns whether anything was due.
    pub fn release_if_due(&mut self) -> bool {
        let Some(released) = self.due_release() else {
            return false;
        };
        self.put_own(released);
        true
    }

    /// The live hash after the longest wait.
    pub fn lands(&mut self) -> Value {
        self.wait(301);
        self.release_if_due();
        self.live_hash().clone()
    }
}
