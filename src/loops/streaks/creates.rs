//! Follows creates and deletes: of one name, and of the names that belong together.

use std::borrow::Cow;

use super::detection::{Detection, Flood, Sighting};
use super::flood::{Circumstances, FloodStreak};
use super::recreate::NameStreak;
use crate::json::Node;
use crate::loops::classify::Changes;
use crate::loops::observation::Observation;
use crate::model::{ObjectRef, group_of, helm_revisions_prefix};
use crate::util::{BoundedMap, Span, Time, digest};

const MAX_NAMES: usize = 3_500;
const MAX_FLOODS: usize = 1_700;
const MAX_BUSY_OWNERS: usize = 200;
/// A collision explains the creates that follow within this time.
const COLLISION_LASTS: Span = Span::secs(60);
const CREATES_OF_A_BUSY_OWNER: u32 = 3;

#[derive(Default)]
pub struct CreateStreaks {
    names: BoundedMap<NameStreak, MAX_NAMES>,
    floods: BoundedMap<FloodStreak, MAX_FLOODS>,
    /// By UID, the owners for which the control plane creates objects in quick succession.
    busy_owners: BoundedMap<BusyOwner, MAX_BUSY_OWNERS>,
}

#[derive(Default)]
struct BusyOwner {
    last_create: Time,
    /// When its `collisionCount` last rose.
    last_collision: Time,
}

/// The revisions of one Helm release, or the objects of one kind with one owner, or else with one
/// `generateName`.
struct Siblings<'a> {
    key: u64,
    owner: Node<'a>,
    /// What all their names start with, if that is known beforehand.
    prefix: Option<Cow<'a, str>>,
    are_helm_revisions: bool,
}

impl<'a> Siblings<'a> {
    fn of(observation: &Observation<'a>) -> Option<Self> {
        let Observation {
            object, content, ..
        } = observation;
        let owner = content.controller().or(content.owners.items().next());
        let generate_name = content.root.get("metadata").get("generateName");
        let revisions = helm_revisions_prefix(object.name);
        let bond = revisions.unwrap_or(owner.map_or(generate_name, |owner| owner.get("uid")).raw());
        let owner = owner.unwrap_or_default();
        let owner_version = owner.get("apiVersion").text();
        let is_workloads_pod = object.is_core("Pod")
            && owner.exists()
            && ["", "apps", "batch"].contains(&group_of(&owner_version));
        (!["", "null"].contains(&bond) && !is_workloads_pod).then(|| Siblings {
            key: digest((object.group, object.kind, object.namespace, bond)),
            owner,
            prefix: revisions.map(Cow::Borrowed).or(generate_name.as_str()),
            are_helm_revisions: revisions.is_some(),
        })
    }

    fn owner(&self, namespace: &str) -> Option<ObjectRef> {
        self.owner
            .exists()
            .then(|| ObjectRef::of_owner(self.owner, namespace))
    }
}

impl CreateStreaks {
    pub fn add_create(&mut self, create: Sighting) -> Option<Detection> {
        let name = self.streak_of(create);
        let is_new_name = !name.creates.is_running();
        let recreate = name.add_create(create);
        match Siblings::of(create.observation) {
            Some(siblings) if is_new_name => self.add_sibling(&siblings, create),
            _ => recreate,
        }
    }

    pub fn add_delete(&mut self, delete: Sighting) {
        self.streak_of(delete).add_delete(delete.now);
        if let Some(siblings) = Siblings::of(delete.observation)
            && let Some(flood) = self.floods.get_mut(siblings.key)
        {
            flood.add_delete();
        }
    }

    /// Whether the object's `status` would tell why the control plane creates so much for it.
    pub fn is_busy_owner(&self, uid: &str, now: Time) -> bool {
        let owner = self.busy_owners.get(digest(uid));
        owner.is_some_and(|owner| now - owner.last_create <= COLLISION_LASTS)
    }

    /// A workload's controller counts a collision when it does not recognise a revision of its own.
    pub fn note_collision(&mut self, update: Sighting, changes: &Changes) {
        let has_collided = changes.fields.iter().any(|change| {
            matches!(&change.path[..], [top, name] if top.is("status") && name.is("collisionCount"))
        });
        if has_collided {
            self.busy_owner(update.observation.object.uid)
                .last_collision = update.now;
        }
    }

    fn busy_owner(&mut self, uid: &str) -> &mut BusyOwner {
        self.busy_owners.entry_or_default(digest(uid), |owner| {
            owner.last_create.max(owner.last_collision)
        })
    }

    fn streak_of(&mut self, sighting: Sighting) -> &mut NameStreak {
        let window = sighting.config.loops.window;
        self.names.entry_or_default(sighting.object, |name| {
            (
                name.creates.priority(window, sighting.now),
                name.creates.last,
            )
        })
    }

    fn add_sibling(&mut self, siblings: &Siblings, create: Sighting) -> Option<Detection> {
        let object = create.observation.object;
        let now = create.now;
        let config = &create.config.loops;
        let is_by_control_plane = create.writer.is_control_plane();
        // With no owner to provoke it, the control plane only follows the cluster's size.
        if is_by_control_plane && !siblings.owner.exists() {
            return None;
        }
        let owner_uid = siblings.owner.get("uid").text();
        let owner = self.busy_owners.get(digest(&*owner_uid));
        let circumstances = Circumstances {
            writer: create.writer,
            // Of an object that is not seen as it was stored, the delete cannot be recognised.
            sees_deletes: create.observation.content.uid.exists(),
            are_helm_revisions: siblings.are_helm_revisions,
            has_collisions: owner
                .is_some_and(|owner| now - owner.last_collision <= COLLISION_LASTS),
        };
        let flood = self
            .floods
            .entry_or_default(siblings.key, |flood| flood.priority(config, now));

        flood.add_create(
            siblings.prefix.as_deref().unwrap_or(object.name),
            config,
            now,
        );
        let mut detection = flood.detection(&circumstances, config, now);
        if let Some(detection) = &mut detection {
            detection.flood = Some(Box::new(Flood {
                key: siblings.key,
                name: flood.name(),
                owner: siblings.owner(object.namespace),
                count: flood.piled_up.max(detection.streak.count),
            }));
        }
        if is_by_control_plane && flood.creates_in_a_row() >= CREATES_OF_A_BUSY_OWNER {
            self.busy_owner(&owner_uid).last_create = now;
        }
        detection
    }
}
