//! Finds the orphans of one kind with paged, metadata-only lists, and no request per object.

use foldhash::HashSet;

use super::{Parents, reference};
use crate::cluster::api::Collection;
use crate::cluster::error::ApiError;
use crate::config::Orphans;
use crate::guards::orphans::{self, ParentRef};
use crate::loops::Subject;
use crate::review::Object;

pub struct Orphan {
    pub subject: Subject,
    /// Each parent that is gone, with the position of its rule in the config.
    pub missing: Vec<(usize, ParentRef)>,
    pub is_kept: bool,
    pub is_deleting: bool,
    /// One of its parent labels does not parse.
    pub is_doubtful: bool,
}

/// What was learned of the parents that one rule names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    Sound,
    /// There are none at all, as with a wrong kubeconfig.
    Empty {
        is_local_peer: bool,
    },
    Unknown(ApiError),
}

pub struct Survey {
    pub orphans: Vec<Orphan>,
    /// One for each rule.
    pub evidence: Vec<Evidence>,
}

impl Survey {
    /// Why a rule's parents could not be read, for each such rule.
    pub fn unknowns(&self) -> impl Iterator<Item = (usize, &ApiError)> {
        self.evidence.iter().enumerate().filter_map(|(rule, evidence)| match evidence {
            Evidence::Unknown(error) => Some((rule, error)),
            _ => None,
        })
    }
}

struct Copy {
    /// Namespace, name and UID.
    id: [Box<str>; 3],
    parents: Vec<Option<Box<str>>>,
    is_kept: bool,
    is_deleting: bool,
    is_doubtful: bool,
}

/// `namespace` narrows it if it is not empty, and `is_exempt` leaves namespaces out.
pub async fn survey(
    parents: &Parents,
    copies: &Collection,
    config: &Orphans,
    namespace: &str,
    is_exempt: impl Fn(&str) -> bool,
) -> Result<Survey, ApiError> {
    // Copies are listed first. A parent is then missing only if it was so after its copy existed.
    let mut listed = Vec::new();
    let note = |copy: &Object| {
        let names: Vec<_> =
            config.parents.iter().map(|rule| orphans::parent_name(copy, rule).map(String::into_boxed_str)).collect();
        if names.iter().any(Option::is_some) && !is_exempt(&copy.namespace.text()) {
            listed.push(Copy {
                id: [copy.namespace, copy.name, copy.uid].map(|part| part.text().into()),
                is_kept: orphans::is_kept(copy),
                is_deleting: copy.is_deleting(),
                is_doubtful: config
                    .parents
                    .iter()
                    .zip(&names)
                    .any(|(rule, name)| name.is_none() && copy.labels.get(&rule.label).exists()),
                parents: names,
            });
        }
    };
    copies.list::<true>(namespace, note).await?;

    let mut evidence = Vec::new();
    let mut existing = Vec::new();
    for rule in &config.parents {
        let mut names = HashSet::default();
        let read = async {
            let collection = parents.collection(rule).await?;
            if collection.is_namespaced && !copies.is_namespaced {
                return Err(ApiError::Other("a cluster-scoped copy cannot name a namespaced parent".to_owned()));
            }
            let note = |parent: &Object| {
                names.extend([reference(&collection, &parent.namespace.text(), parent.name.text().into_owned())])
            };
            collection.list::<true>(namespace, note).await.map(|()| collection.clone())
        }
        .await;
        evidence.push(match &read {
            Ok(collection) if names.is_empty() => {
                Evidence::Empty { is_local_peer: collection.is_namespaced && rule.kubeconfig.is_none() }
            }
            Ok(_) => Evidence::Sound,
            Err(error) => Evidence::Unknown(error.clone()),
        });
        existing.push(read.ok().map(|collection| (collection, names)));
    }

    let as_orphan = |copy: Copy| {
        let [namespace, name, uid] = copy.id.map(String::from);
        let mut missing = Vec::new();
        for (rule, (parent, existing)) in copy.parents.into_iter().zip(&existing).enumerate() {
            let Some((name, (collection, names))) = parent.zip(existing.as_ref()) else { continue };
            let parent = reference(collection, &namespace, name.into());
            missing.extend((!names.contains(&parent)).then_some((rule, parent)));
        }
        let (api_version, kind) = (copies.resource.api_version.clone(), copies.resource.kind.clone());
        let subject = Subject { api_version, kind, namespace, name, uid };
        (!missing.is_empty()).then_some(Orphan {
            subject,
            missing,
            is_kept: copy.is_kept,
            is_deleting: copy.is_deleting,
            is_doubtful: copy.is_doubtful,
        })
    };
    Ok(Survey { orphans: listed.into_iter().filter_map(as_orphan).collect(), evidence })
}
