//! Who writes, as far as that is known.

use super::fingerprint::Fingerprint;
use crate::config::{Config, Glob};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum WriterKind {
    #[default]
    Controller,
    /// kubectl, Helm or Terraform.
    Person,
    ControlPlane,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Writer {
    user: Fingerprint,
    manager: Fingerprint,
    pub kind: WriterKind,
}

impl Writer {
    pub fn new(user: &str, manager: &str, config: &Config) -> Self {
        let managers = &config.field_managers;
        let kind = if config.is_control_plane(user, manager) {
            WriterKind::ControlPlane
        } else if Glob::any(&managers.people, manager) || Glob::any(&managers.terraform, manager) {
            WriterKind::Person
        } else {
            WriterKind::Controller
        };
        Writer {
            user: Fingerprint::of_name(user),
            manager: Fingerprint::of_name(manager),
            kind,
        }
    }

    /// Two replicas of one program have one user, and are two writers.
    pub fn in_pod(self, pod: &str) -> Self {
        Writer {
            user: Fingerprint::of((self.user, pod)),
            ..self
        }
    }

    pub fn has_manager(self) -> bool {
        self.manager != Fingerprint::NONE
    }

    pub fn is_unknown(self) -> bool {
        self.user == Fingerprint::NONE && !self.has_manager()
    }

    pub fn is_person(self) -> bool {
        self.kind == WriterKind::Person
    }

    /// A write that only removes a field names no manager, and may be anyone's.
    pub fn is_known_to_differ(self, other: Writer) -> bool {
        let differ = |one: Fingerprint, two: Fingerprint| {
            one != two && one != Fingerprint::NONE && two != Fingerprint::NONE
        };
        differ(self.user, other.user) || differ(self.manager, other.manager)
    }
}

/// After this many writes by one writer alone, the one before it is no party.
const PARTY_FOR_WRITES: u8 = 4;

/// The last writer, and the one before it if that still takes turns.
#[derive(Clone, Copy, Debug, Default)]
pub struct LastWriters {
    pub latest: Writer,
    pub other: Option<Writer>,
    writes_by_latest: u8,
}

impl LastWriters {
    pub fn only(writer: Writer) -> Self {
        LastWriters {
            latest: writer,
            other: None,
            writes_by_latest: 1,
        }
    }

    pub fn add(&mut self, writer: Writer) {
        if self.writes_by_latest > 0 && self.latest != writer {
            self.other = Some(self.latest);
            self.writes_by_latest = 0;
        }
        self.latest = writer;
        self.writes_by_latest = self.writes_by_latest.saturating_add(1);
        if self.writes_by_latest > PARTY_FOR_WRITES {
            self.other = None;
        }
    }

    /// Whether, for all that is known, only people's tools write.
    pub fn are_people(&self) -> bool {
        let Some(other) = self.other else {
            return self.latest.is_person();
        };
        match (self.latest.is_person(), other.is_person()) {
            (true, true) => true,
            (false, false) => false,
            _ => !self.latest.is_known_to_differ(other),
        }
    }
}
