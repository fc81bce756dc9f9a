//! `check`: the guards over manifest files.

use std::ops::Range;
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};

use super::fix::{self, Respelling};
use super::inputs::{self, Input, Item, Manifest};
use super::report::{Entry, Report, Severity};
use crate::config::Config;
use crate::guards::vpa::{self, Known};
use crate::guards::{Finding, Rule};
use crate::json::Path;
use crate::quantity::{Fields, Spelling};
use crate::util::digest;
use crate::yaml::{self, Dialect, Parsed};

pub struct Options<'a> {
    pub config: &'a Config,
    pub config_file: &'a str,
    /// For objects that have none. May be empty.
    pub namespace: &'a str,
    pub fix: bool,
}

/// A document, as the first pass leaves it.
struct Document {
    input: usize,
    /// Its objects' positions in [`Inventory::objects`].
    objects: Range<usize>,
    /// Kept only if a finding could point anywhere but at an object's name.
    parsed: Option<Parsed>,
}

#[derive(Default)]
struct Inventory {
    documents: Vec<Document>,
    /// With the source of each one's name.
    objects: Vec<(Known, Range<usize>)>,
    /// By group, version and kind.
    schemas: HashMap<(String, String, String), Fields>,
}

/// Reads everything first, since a target or a CRD may come after what refers to it.
pub fn check(paths: &[PathBuf], options: &Options) -> Report {
    let (inputs, not_checked) = inputs::read(paths);
    let mut report = Report { not_checked, ..Report::default() };
    let mut inventory = Inventory::default();
    for (position, input) in inputs.iter().enumerate() {
        inventory.read(position, input, options, &mut report.not_checked);
    }
    if inventory.objects.is_empty() && report.not_checked.is_empty() {
        let message = "found no manifest in the input; did the command before this one fail?".to_owned();
        report.not_checked.push(Entry::not_checked(Severity::Error, "", message));
    }

    // The same object, rendered twice, counts once.
    let mut seen: HashMap<u64, &Known> = HashMap::default();
    let (mut positions, mut judged) = (Vec::new(), Vec::new());
    for (position, (known, _)) in inventory.objects.iter().enumerate() {
        let is_new = seen.insert(digest((&known.namespace, &known.id)), known) != Some(known);
        if is_new && !options.config.exempts_namespace(&known.namespace) {
            positions.push(position);
            judged.push(known);
        }
    }
    report.objects = seen.len();
    let mut found: HashMap<usize, Vec<Finding>> = HashMap::default();
    // An exempted object may be in a document that could not be read.
    let is_whole = report.not_checked.is_empty();
    let audit = vpa::audit(
        &judged,
        &options.config.vpa,
        |_| true,
        |index, finding| {
            found.entry(positions.get(index).copied().unwrap_or_default()).or_default().push(finding);
        },
    );
    (report.vpas, report.unique_targets) = (audit.vpas, audit.unique_targets);

    let mut locator = Locator { inventory: &inventory, options, found, reported: HashSet::default() };
    for documents in inventory.documents.chunk_by(|one, next| one.input == next.input) {
        let Some(input) = documents.first().and_then(|document| inputs.get(document.input)) else {
            continue;
        };
        let mut located = Vec::new();
        documents.iter().for_each(|document| locator.locate(input, document, &mut located));
        if options.fix {
            let respellings: Vec<&Respelling> = located.iter().filter_map(|item| item.respelling.as_ref()).collect();
            match fix::apply(input, &respellings) {
                Ok(count) => {
                    report.fixed += count;
                    located.retain(|item| item.respelling.is_none());
                }
                Err(error) => report.not_checked.push(inputs::unreadable(
                    &input.name,
                    None,
                    format!("cannot write the fixes: {error}"),
                )),
            }
        }
        located.sort_by_key(|item| item.span.start);
        report.findings.extend(located.into_iter().filter_map(|item| Some(item.entry?.at(input.place(&item.span)))));
    }
    if is_whole {
        report.findings.extend(super::stale_exemptions(options.config, options.config_file, &audit, ""));
    }
    report
}

impl Inventory {
    fn read(&mut self, position: usize, input: &Input, options: &Options, problems: &mut Vec<Entry>) {
        let mut broken = |offset, cause: String| {
            problems.push(inputs::unreadable(&input.name, Some(input.source.line_of(offset)), cause))
        };
        let is_meant =
            !input.is_incidental || ["apiVersion", "kind"].iter().all(|word| input.source.text().contains(word));
        for read in yaml::documents(&input.source, Dialect::Kubectl) {
            let parsed = match read {
                Ok(parsed) => parsed,
                Err(problem) if is_meant => {
                    broken(problem.offset, problem.cause);
                    continue;
                }
                Err(_) => continue,
            };
            let (first, mut is_needed) = (self.objects.len(), false);
            inputs::for_each_item(parsed.root(), &mut |item| match item {
                Item::Manifest(manifest) => is_needed |= self.add(&manifest, &parsed, options),
                Item::Lacks(node, what) => broken(parsed.span_of(node).start, format!("the manifest has no {what}")),
                Item::Other(node) if !input.is_incidental => {
                    broken(
                        parsed.span_of(node).start,
                        "this is no manifest: one has `apiVersion`, `kind` and `metadata.name`".to_owned(),
                    );
                }
                Item::Other(_) => {}
            });
            self.documents.push(Document {
                input: position,
                objects: first..self.objects.len(),
                parsed: is_needed.then_some(parsed),
            });
        }
    }

    /// Returns whether its document must be kept.
    fn add(&mut self, Manifest { group, kind, object, .. }: &Manifest, parsed: &Parsed, options: &Options) -> bool {
        let namespace = object.namespace.as_str().filter(|name| !name.is_empty()).unwrap_or(options.namespace.into());
        let mut known = Known::read(group, kind, &namespace, object, options.config);
        if known.id.name.is_empty() {
            known.id.name = format!(
                "{}(generated {})",
                object.root.get("metadata").get("generateName").text(),
                self.objects.len() + 1
            )
            .into();
        }
        let is_crd = group == "apiextensions.k8s.io" && kind == "CustomResourceDefinition";
        if is_crd {
            let (group, kind) = (object.spec.get("group").text(), object.spec.get("names").get("kind").text());
            self.schemas.extend(
                Fields::of_crd(object)
                    .map(|(version, fields)| ((group.to_string(), version, kind.to_string()), fields)),
            );
        }
        let is_needed =
            known.workload().is_none() || (!is_crd && super::may_have_quantities(options.config, group, kind));
        self.objects.push((known, parsed.locate(object.root, &Path::of(&["metadata", "name"]))));
        is_needed
    }
}

struct Located {
    /// `None` if it repeats an earlier finding, and is here only to be fixed.
    entry: Option<Entry>,
    span: Range<usize>,
    respelling: Option<Respelling>,
}

/// The second pass, which judges quantities and finds each finding's source.
struct Locator<'a> {
    inventory: &'a Inventory,
    options: &'a Options<'a>,
    found: HashMap<usize, Vec<Finding>>,
    reported: HashSet<u64>,
}

impl Locator<'_> {
    fn entry(&mut self, known: &Known, finding: Finding) -> Option<Entry> {
        let is_new = self.reported.insert(digest((&known.namespace, &known.id, finding.rule, &finding.problem)));
        is_new.then(|| Entry::new(finding, &known.id.kind, &known.namespace, &known.id.name))
    }

    fn locate(&mut self, input: &Input, document: &Document, located: &mut Vec<Located>) {
        let (inventory, config) = (self.inventory, self.options.config);
        let mut manifests = Vec::new();
        if let Some(parsed) = &document.parsed {
            inputs::for_each_item(parsed.root(), &mut |item| {
                manifests.extend(if let Item::Manifest(manifest) = item { Some(manifest) } else { None })
            });
        }
        let first = located.len();
        for (offset, position) in document.objects.clone().enumerate() {
            let Some((known, name)) = inventory.objects.get(position) else { continue };
            let whole = document.parsed.as_ref().zip(manifests.get(offset));
            for finding in self.found.remove(&position).unwrap_or_default() {
                let span = whole
                    .map_or(name.clone(), |(parsed, manifest)| parsed.locate(manifest.object.root, &finding.field));
                located.push(Located { entry: self.entry(known, finding), span, respelling: None });
            }
            let Some((parsed, manifest)) = whole.filter(|_| !config.exempts_namespace(&known.namespace)) else {
                continue;
            };
            let Manifest { group, version, kind, object } = &**manifest;
            let schema = inventory.schemas.get(&(group.clone(), version.clone(), kind.clone()));
            for (quantity, mut finding) in super::misspellings(config, (group, kind), object, schema) {
                let span = parsed.span_of(quantity.value);
                let respelling = match &quantity.spelling {
                    Spelling::Respelled(canonical) => Respelling::of(input, parsed, quantity.value, canonical),
                    _ => None,
                };
                if finding.rule == Rule::QuantitySpelling && respelling.is_some() && !self.options.fix {
                    finding.advice.push_str(" `churnguard check --fix` does that.");
                }
                located.push(Located { entry: self.entry(known, finding), span, respelling });
            }
        }
        if let Some(parsed) = document.parsed.as_ref().filter(|_| self.options.fix) {
            let ours = located.get_mut(first..).unwrap_or_default();
            fix::spare_shared(parsed, ours.iter_mut().map(|item| &mut item.respelling).collect());
        }
    }
}
