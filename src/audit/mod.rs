//! The guards over a set of objects that already exist: in files for `check`, in a cluster for `scan`.

pub mod files;
mod fix;
mod inputs;
pub mod live;
mod render;
mod report;

pub use render::Format;
pub use report::Report;

use crate::config::{Config, QuantityAction};
use crate::guards::quantities::{self, Misspelled};
use crate::guards::vpa::Audit;
use crate::guards::{Action, Finding, Rule};
use crate::json::{Node, Path};
use crate::quantity::{self, Fields};
use crate::review::Object;
use report::{Entry, Place};

/// A configured kind is judged as at admission. Of any other kind, only the fields that its CRD
/// marks as quantities are.
fn misspellings<'a>(
    config: &Config,
    (group, kind): (&str, &str),
    object: &Object<'a>,
    schema: Option<&Fields>,
) -> Vec<(Misspelled<'a>, Finding)> {
    let configured = config.kind(group, kind).map(|kind| &kind.quantities);
    let action = match configured.map(|quantities| quantities.action) {
        Some(QuantityAction::Off) => return Vec::new(),
        Some(QuantityAction::Reject) => Action::Deny,
        _ => Action::Warn,
    };
    let fields: Vec<&Fields> = configured.map(|quantities| &quantities.fields).into_iter().chain(schema).collect();
    let mut found = Vec::new();
    if !object.is_deleting() {
        quantities::find(Node::default(), object.root, &fields, &mut |quantity| {
            let finding = quantity.finding(action);
            found.push((quantity, finding));
        });
    }
    found
}

fn may_have_quantities(config: &Config, group: &str, kind: &str) -> bool {
    quantity::is_custom(group) || config.kind(group, kind).is_some_and(|kind| !kind.quantities.fields.is_empty())
}

/// `namespace` is the only one that was looked at, if it is not empty.
fn stale_exemptions(config: &Config, config_file: &str, audit: &Audit, namespace: &str) -> Vec<Entry> {
    let unused = config.vpa.exemptions.iter().zip(&audit.used_exemptions).filter(|(_, used)| !**used);
    let stale = unused.filter_map(|(exemption, _)| {
        let name = exemption.name.as_ref().filter(|name| name.is_exact())?;
        let [kind, within] =
            [&exemption.kind, &exemption.namespace].map(|glob| glob.as_ref().map_or("", |glob| glob.as_str()));
        let problem = format!("the exemption from {} matches nothing", exemption.rule);
        let finding = Finding::new(
            Rule::StaleExemption,
            Action::Deny,
            Path::default(),
            problem,
            "Remove it from the config, or correct its name.",
        );
        let place = Place { file: config_file.to_owned(), line: exemption.line, ..Place::default() };
        (namespace.is_empty() || namespace == within)
            .then(|| Entry::new(finding, kind, within, name.as_str()).at(place))
    });
    stale.collect()
}
