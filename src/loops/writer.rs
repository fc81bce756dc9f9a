//! Who writes, as far as that is known.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::classify::Fingerprint;
use crate::config::{Config, Glob};
use crate::model::{UNKNOWN_WRITER, short_writer, writer_name, writer_parts};
use crate::util::printable;

/// Either part is empty if it is not known. A watch knows no user, and a write that only removes a
/// field names no manager.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "StoredWriter")]
pub struct Writer {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub user: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub manager: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredWriter {
    /// Format 1.
    Name(String),
    Parts {
        #[serde(default)]
        user: String,
        #[serde(default)]
        manager: String,
    },
}

impl From<StoredWriter> for Writer {
    fn from(stored: StoredWriter) -> Self {
        match stored {
            StoredWriter::Name(name) => Writer::from_name(&name),
            StoredWriter::Parts { user, manager } => Writer { user, manager },
        }
    }
}

impl Writer {
    /// Each part is cut and escaped, so that it can be kept and shown.
    pub fn new(user: &str, manager: &str) -> Self {
        Writer {
            user: printable(user, 120),
            manager: printable(manager, 60),
        }
    }

    /// Reads what `Display` prints. A single word is taken for a manager, unless it has a colon.
    pub fn from_name(name: &str) -> Self {
        match writer_parts(name) {
            [UNKNOWN_WRITER, UNKNOWN_WRITER] => Writer::default(),
            [user, manager] if user != name => Writer::new(user, manager),
            _ if name.contains(':') => Writer::new(name, ""),
            _ => Writer::new("", name),
        }
    }

    pub fn is_unknown(&self) -> bool {
        self.user.is_empty() && self.manager.is_empty()
    }

    /// Whether nothing that is known of the two tells them apart.
    pub fn may_be(&self, other: &Writer) -> bool {
        parts_agree(&self.user, &other.user) && parts_agree(&self.manager, &other.manager)
    }

    /// With `ops/tuner` for `system:serviceaccount:ops:tuner`.
    pub fn short_name(&self) -> String {
        short_writer(&self.to_string())
    }
}

fn parts_agree(one: &str, other: &str) -> bool {
    one.is_empty() || other.is_empty() || one == other
}

impl fmt::Display for Writer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&writer_name(&self.user, &self.manager))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum WriterKind {
    #[default]
    Controller,
    /// kubectl, Helm or Terraform.
    Person,
    ControlPlane,
}

impl WriterKind {
    pub fn of(user: &str, manager: &str, config: &Config) -> Self {
        let managers = &config.field_managers;
        if config.is_control_plane(user, manager) {
            WriterKind::ControlPlane
        } else if Glob::any(&managers.people, manager) || Glob::any(&managers.terraform, manager) {
            WriterKind::Person
        } else {
            WriterKind::Controller
        }
    }
}

/// Stands for a [`Writer`] in the tables that have an entry for each field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct WriterId {
    user: Fingerprint,
    manager: Fingerprint,
    pub kind: WriterKind,
}

impl WriterId {
    pub fn new(user: &str, manager: &str, config: &Config) -> Self {
        WriterId {
            user: Fingerprint::of_name(user),
            manager: Fingerprint::of_name(manager),
            kind: WriterKind::of(user, manager, config),
        }
    }

    /// Two replicas of one program have one user, and are two writers.
    pub fn in_pod(self, pod: &str) -> Self {
        WriterId {
            user: Fingerprint::of((self.user, pod)),
            ..self
        }
    }

    pub fn manager(self) -> Fingerprint {
        self.manager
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

    pub fn is_control_plane(self) -> bool {
        self.kind == WriterKind::ControlPlane
    }

    /// A write that only removes a field names no manager, and may be anyone's.
    pub fn is_known_to_differ(self, other: WriterId) -> bool {
        self.user.is_known_to_differ(other.user) || self.manager.is_known_to_differ(other.manager)
    }
}

/// After this many writes by one writer alone, the one before it is no party.
const PARTY_FOR_WRITES: u8 = 4;

/// The last writer, and the one before it if that still takes turns.
#[derive(Clone, Copy, Debug, Default)]
pub struct LastWriters {
    pub latest: WriterId,
    pub other: Option<WriterId>,
    writes_by_latest: u8,
}

impl LastWriters {
    pub fn only(writer: WriterId) -> Self {
        LastWriters {
            latest: writer,
            other: None,
            writes_by_latest: 1,
        }
    }

    pub fn add(&mut self, writer: WriterId) {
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

    pub fn all(&self) -> impl Iterator<Item = WriterId> {
        [self.latest].into_iter().chain(self.other)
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
