//! The Pods that a workload loses and replaces while its spec stands, which find a `pod-churn`.
//!
//! Pods are counted by their controller: a ReplicaSet, a StatefulSet or a DaemonSet. A rollout or a
//! scaling gives that a new generation, which starts its count again.

use std::collections::VecDeque;

use super::detection::Sighting;
use super::nodes::LeavingNodes;
use super::streak::Streak;
use crate::loops::classify::PodLoss;
use crate::loops::observation::{Effect, Observation};
use crate::loops::thresholds::replaced_pods;
use crate::loops::writer::Writer;
use crate::model::{Evidence, Object, ObjectId, ObjectRef, group_of};
use crate::util::{BoundedMap, Span, Time, digest};

const MAX_CONTROLLERS: usize = 1_700;
const MAX_LOST_PODS: usize = 1_700;
/// Further losses are added to the newest batch.
const MAX_BATCHES: usize = 32;
const BATCH_LASTS: Span = Span::secs(60);
/// From then on, the controller and its Pods are worth seeing whole.
const REPLACEMENTS_OF_INTEREST: u32 = 2;
/// An evictor records its Event right after the eviction.
const EVENT_FOLLOWS_WITHIN: Span = Span::secs(3);

/// A workload that has met the threshold.
pub struct PodChurn {
    pub workload: ObjectRef,
    /// Of the Pods that were replaced.
    pub streak: Streak,
    pub last_loss: PodLoss,
    pub remover: Writer,
    pub may_be_a_drain: bool,
}

/// The Pods that were lost on one Node within a minute.
struct Batch {
    node: Option<u64>,
    started: Time,
    pods: u32,
}

#[derive(Default)]
struct ControllerStreak {
    /// The Deployment, where the controller is a ReplicaSet.
    workload: ObjectRef,
    generation: Option<i64>,
    size: Option<u32>,
    creates: Streak,
    /// Those on leaving Nodes too.
    all_losses: Streak,
    batches: VecDeque<Batch>,
    last_loss: PodLoss,
    remover: Writer,
}

/// A Pod's end shows in several of its versions, and counts once.
struct LostPod {
    uid: u64,
    controller: u64,
    time: Time,
}

#[derive(Default)]
pub struct PodChurnStreaks {
    /// By UID.
    controllers: BoundedMap<ControllerStreak, MAX_CONTROLLERS>,
    /// By namespace and name.
    lost_pods: BoundedMap<LostPod, MAX_LOST_PODS>,
    nodes: LeavingNodes,
}

/// A Job's Pods are meant to end, and a Node's own are only mirrored.
fn controller_key(pod: &Object) -> Option<u64> {
    let owner = pod.controller()?;
    let keeps_pods_running = group_of(&owner.get("apiVersion").text()) == "apps"
        || owner.get("kind").text() == "ReplicationController";
    keeps_pods_running.then(|| digest(&*owner.get("uid").text()))
}

/// A ReplicaSet's annotation spares seeing it whole.
fn size_of(controller: &Object) -> Option<u32> {
    let sizes = [
        controller.spec.get("replicas"),
        controller.root.get("status").get("desiredNumberScheduled"),
        controller
            .annotations
            .get("deployment.kubernetes.io/desired-replicas"),
    ];
    sizes
        .into_iter()
        .find_map(|size| size.scalar_text().parse().ok())
}

impl PodChurnStreaks {
    /// It takes every write, and ignores all but those of Pods, their controllers and Nodes.
    pub fn add(&mut self, write: Sighting) -> Option<PodChurn> {
        let observation = write.observation;
        let object = observation.object;
        if object.is_core("Pod") {
            return self.add_pod(write);
        }
        if object.is_core("Node") {
            // An autoscaler evicts first, and deletes the Node afterwards.
            let leaving = self.nodes.add(observation)?;
            for streak in self.controllers.values_mut() {
                streak
                    .batches
                    .retain(|batch| batch.node.is_some_and(|node| node != leaving));
            }
        } else if observation.content.uid.exists() {
            self.controllers
                .get_mut(digest(object.uid))?
                .note_controller(observation);
        }
        None
    }

    /// A watch shows no user, but an evictor tends to record an Event on the Pod.
    pub fn add_event(&mut self, event: ObjectId, manager: &str, now: Time) -> Option<()> {
        let (pod, _) = event.name.rsplit_once('.')?;
        let lost = self.lost_pods.get(digest((event.namespace, pod)))?;
        let streak = self.controllers.get_mut(lost.controller)?;
        if now - lost.time <= EVENT_FOLLOWS_WITHIN && streak.last_loss.component.is_empty() {
            streak.remover = Writer::new("", manager);
        }
        Some(())
    }

    /// Whether the object's metadata is not enough.
    pub fn wants_to_see(
        &self,
        object: ObjectId,
        content: &Object,
        window: Span,
        now: Time,
    ) -> bool {
        let is_pod = object.is_core("Pod");
        let key = if is_pod {
            controller_key(content)
        } else {
            Some(digest(object.uid))
        };
        key.and_then(|key| self.controllers.get(key))
            .is_some_and(|streak| {
                let (replaced, last) = streak.priority();
                replaced >= REPLACEMENTS_OF_INTEREST
                    && now - last <= window
                    && (is_pod || object.kind != "ReplicaSet" || streak.size.is_none())
            })
    }

    fn add_pod(&mut self, write: Sighting) -> Option<PodChurn> {
        let pod = write.observation.content;
        let now = write.now;
        let window = write.config.loops.window;
        let key = controller_key(pod)?;
        match write.observation.effect {
            Effect::Create => {
                let are_nodes_seen = self.nodes.are_seen(now);
                let streak = self.streak_of(key);
                streak.creates.add(window, now);
                return streak.churn(are_nodes_seen, window, now);
            }
            Effect::Delete | Effect::Evict => self.add_loss(key, write),
            _ if PodLoss::shows_in(pod) => self.add_loss(key, write),
            _ => {}
        }
        None
    }

    fn add_loss(&mut self, controller: u64, write: Sighting) {
        let Sighting {
            observation, now, ..
        } = write;
        let object = observation.object;
        let key = digest((object.namespace, object.name));
        let uid = digest(object.uid);
        if self.lost_pods.get(key).is_some_and(|lost| lost.uid == uid) {
            return;
        }
        let pod = LostPod {
            uid,
            controller,
            time: now,
        };
        self.lost_pods.insert(key, |lost| lost.time, pod);

        let mut loss = PodLoss::of(observation.content);
        let effect = &observation.effect;
        if matches!(effect, Effect::Evict) {
            loss.evidence = Some(Evidence::Evicted);
        }
        // Only an audit log tells who has asked for it.
        let has_remover = matches!(effect, Effect::Delete | Effect::Evict)
            && !observation.user.is_empty()
            && !write.writer.is_control_plane();
        let is_meant = loss.is_with_its_node
            || self.nodes.may_include(loss.node, now)
            || (has_remover && write.writer.is_person());

        let streak = self.streak_of(controller);
        streak.all_losses.add(write.config.loops.window, now);
        if is_meant {
            return;
        }
        streak.add_to_batch(loss.node, now);
        if has_remover {
            streak.remover = observation.writer();
        } else if loss.evidence.is_some()
            && (!loss.component.is_empty() || !streak.last_loss.component.is_empty())
        {
            streak.remover = Writer::new("", loss.component);
        }
        if loss.evidence.is_some() {
            streak.last_loss = loss;
        }
    }

    fn streak_of(&mut self, controller: u64) -> &mut ControllerStreak {
        self.controllers
            .entry_or_default(controller, ControllerStreak::priority)
    }
}

impl ControllerStreak {
    fn priority(&self) -> (u32, Time) {
        (
            self.creates.count.min(self.all_losses.count),
            self.creates.last.max(self.all_losses.last),
        )
    }

    fn note_controller(&mut self, write: &Observation) {
        let Observation {
            object, content, ..
        } = *write;
        let generation = Some(content.generation());
        if self.generation.is_some() && self.generation != generation {
            *self = ControllerStreak::default();
        }
        self.generation = generation;
        self.size = size_of(content).or(self.size);
        self.workload = match content.controller().filter(|_| object.kind == "ReplicaSet") {
            Some(deployment) => ObjectRef::of_owner(deployment, object.namespace),
            None => object.to_ref(),
        };
    }

    fn add_to_batch(&mut self, node: Option<u64>, now: Time) {
        let is_full = self.batches.len() >= MAX_BATCHES;
        match self.batches.back_mut() {
            Some(newest)
                if is_full || (newest.node == node && now - newest.started < BATCH_LASTS) =>
            {
                newest.pods = newest.pods.saturating_add(1);
            }
            _ => self.batches.push_back(Batch {
                node,
                started: now,
                pods: 1,
            }),
        }
    }

    fn churn(&mut self, are_nodes_seen: bool, window: Span, now: Time) -> Option<PodChurn> {
        self.batches.retain(|batch| now - batch.started <= window);
        let size = self.size?;
        let mut streak = self.creates;
        streak.started = self.batches.front()?.started;
        streak.count = streak.count.min(self.lost_on(|_| true));
        if streak.count < replaced_pods(size) {
            return None;
        }
        // A drain takes no more from one Node than the workload has.
        let mut nodes = self.batches.iter().filter_map(|batch| batch.node);
        let has_a_repeat = nodes.any(|node| self.lost_on(|other| other == Some(node)) > size);
        Some(PodChurn {
            workload: self.workload.clone(),
            streak,
            last_loss: self.last_loss.clone(),
            remover: self.remover.clone(),
            may_be_a_drain: !are_nodes_seen && !has_a_repeat && self.last_loss.component.is_empty(),
        })
    }

    fn lost_on(&self, is_wanted: impl Fn(Option<u64>) -> bool) -> u32 {
        let batches = self.batches.iter().filter(|batch| is_wanted(batch.node));
        batches.fold(0, |sum, batch| sum.saturating_add(batch.pods))
    }
}
