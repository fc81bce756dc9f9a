//! Which fields differ between two values.

use foldhash::{HashMap, HashMapExt, HashSet};

use super::node::{Member, Members, Node};
use super::path::{Path, Step};
use crate::util::digest;

/// Below this depth a subtree counts as one field, which bounds the recursion.
const MAX_DEPTH: usize = 48;
/// No caller needs more than this to see that a write is large.
const MAX_CHANGES: usize = 512;

#[derive(Debug)]
pub struct Change<'a> {
    pub path: Path<'a>,
    pub old: Node<'a>,
    pub new: Node<'a>,
    /// The field is a list whose items changed places.
    pub reordered: bool,
}

#[derive(Debug)]
pub struct Diff<'a> {
    pub changes: Vec<Change<'a>>,
    limit: usize,
    path: Vec<Step<'a>>,
}

type ItemKey<'r> = &'r dyn Fn(&[Step], Node, Node) -> Option<String>;

/// Is given the step to a child, and the child's old and new value.
type Visit<'v, 'a> = &'v mut dyn FnMut(Step<'a>, Node<'a>, Node<'a>);
type Children<'a> = Vec<(Step<'a>, Node<'a>)>;

struct Rules<'r> {
    skip: &'r dyn Fn(&[Step]) -> bool,
    item_key: ItemKey<'r>,
}

impl<'a> Diff<'a> {
    /// The changed fields, leaving out the subtrees for which `skip` is true.
    pub fn between(old: Node<'a>, new: Node<'a>, skip: impl Fn(&[Step]) -> bool) -> Self {
        Diff::with_item_keys(old, new, skip, |_, _, _| None)
    }

    /// `item_key` is asked about each list that differs, and may name a key to pair its items by.
    pub fn with_item_keys(
        old: Node<'a>,
        new: Node<'a>,
        skip: impl Fn(&[Step]) -> bool,
        item_key: impl Fn(&[Step], Node, Node) -> Option<String>,
    ) -> Self {
        let mut diff = Diff {
            changes: Vec::new(),
            limit: MAX_CHANGES,
            path: Vec::with_capacity(8),
        };
        let rules = Rules {
            skip: &skip,
            item_key: &item_key,
        };
        if old.raw() != new.raw() {
            diff.walk(old, new, &rules);
        }
        diff
    }

    fn any(old: Node<'a>, new: Node<'a>) -> bool {
        let mut diff = Diff {
            changes: Vec::new(),
            limit: 1,
            path: Vec::new(),
        };
        diff.walk(
            old,
            new,
            &Rules {
                skip: &|_| false,
                item_key: &|_, _, _| None,
            },
        );
        !diff.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// There may be more changes than are listed.
    pub fn is_full(&self) -> bool {
        self.changes.len() >= self.limit
    }

    /// The texts of the two differ.
    fn walk(&mut self, old: Node<'a>, new: Node<'a>, rules: &Rules) {
        if self.is_full() || (rules.skip)(&self.path) {
            return;
        }
        let both = |is: fn(Node<'a>) -> bool| [old, new].iter().all(|n| is(*n) || !n.exists());
        // A list item that comes or goes is one change, not one for each of its fields.
        let is_item = matches!(
            self.path.last(),
            Some(Step::Index(_) | Step::Named { .. } | Step::Keyed(_))
        );
        let whole = self.path.len() >= MAX_DEPTH || (is_item && old.exists() != new.exists());
        if whole
            || self.is_empty_for_none(old, new)
            || !(both(Node::is_object) || both(Node::is_array))
        {
            let respelled = old.is_string() && old.as_str() == new.as_str();
            if !respelled {
                self.record(old, new, false);
            }
            return;
        }
        if old.is_array() && is_permutation(old, new) {
            return self.record(old, new, true);
        }
        let mut item_key = None;
        if old.is_array() || new.is_array() {
            item_key = (rules.item_key)(&self.path, old, new);
        }
        let mut visit = |step, old, new| {
            self.path.push(step);
            self.walk(old, new, rules);
            self.path.pop();
        };
        let moved = match item_key {
            Some(key) => pair(keyed_items(old, &key), keyed_items(new, &key), &mut visit),
            None => differing_children(old, new, &mut visit),
        };
        if moved && !self.is_full() {
            self.record(old, new, true);
        }
    }

    /// `emptyDir: {}` and `namespaceSelector: {}` say something. The API server stores no empty
    /// `annotations` or `labels`, so those do not.
    fn is_empty_for_none(&self, old: Node, new: Node) -> bool {
        let comes_or_goes = (old.is_empty() && !new.exists()) || (new.is_empty() && !old.exists());
        comes_or_goes && !is_annotations_or_labels(&self.path)
    }

    fn record(&mut self, old: Node<'a>, new: Node<'a>, reordered: bool) {
        self.changes.push(Change {
            path: Path(self.path.clone()),
            old,
            new,
            reordered,
        });
    }
}

pub fn is_annotations_or_labels(path: &[Step]) -> bool {
    matches!(path, [.., metadata, map]
        if metadata.is("metadata") && (map.is("annotations") || map.is("labels")))
}

/// Equality that ignores key order, and takes `null` for a missing value.
pub fn same(one: Node, other: Node) -> bool {
    one.raw() == other.raw() || !Diff::any(one, other)
}

/// Whether the first difference between the two texts is in a string, number or boolean that has
/// changed, and below none of `keys`. It reads no further, so it costs a fraction of a [`Diff`].
pub fn first_differs_outside<'a>(mut old: Node<'a>, mut new: Node<'a>, keys: &[&str]) -> bool {
    while old.is_object() || old.is_array() {
        let children = if old.is_object() {
            first_differing_members(old, new)
                .filter(|(member, _)| !keys.iter().any(|key| member.has_key(key)))
                .map(|(before, after)| (before.value(), after.value()))
        } else {
            let mut pairs = old.items().zip(new.items());
            pairs.find(|(before, after)| before.raw() != after.raw())
        };
        let Some(children) = children else {
            return false;
        };
        (old, new) = children;
    }
    old.exists() && new.exists() && old.scalar_text() != new.scalar_text()
}

fn first_differing_members<'a>(old: Node<'a>, new: Node<'a>) -> Option<(Member<'a>, Member<'a>)> {
    let (mut olds, mut news) = (old.members(), new.members());
    olds.skip_shared(&mut news);
    let pair = olds.next().zip(news.next());
    pair.filter(|(before, after)| before.key() == after.key())
}

/// Whether two lists hold the same items in another order.
fn is_permutation(old: Node, new: Node) -> bool {
    if old.raw().len() != new.raw().len() {
        return false;
    }
    let pairs = old.items().zip(new.items());
    let mut moved = pairs.filter(|(old, new)| old.raw() != new.raw());
    moved.nth(1).is_some() && sum_of_digests(old) == sum_of_digests(new)
}

fn sum_of_digests(list: Node) -> u64 {
    let digests = list.items().map(|item| digest(item.raw()));
    digests.fold(0, u64::wrapping_add)
}

/// Calls `visit` for each pair of children whose text differs. Map entries pair by key, list items
/// by `name` where each has one, and otherwise by position. Returns whether named items changed
/// places. The cost is linear.
pub fn differing_children<'a>(old: Node<'a>, new: Node<'a>, visit: Visit<'_, 'a>) -> bool {
    if old.is_object() || new.is_object() {
        differing_members(old.members(), new.members(), visit);
        false
    } else {
        differing_items(old, new, visit)
    }
}

/// Both sides nearly always list the same keys in the same order, which needs no table.
fn differing_members<'a>(mut olds: Members<'a>, mut news: Members<'a>, visit: Visit<'_, 'a>) {
    loop {
        olds.skip_shared(&mut news);
        match (olds.next(), news.next()) {
            (None, None) => return,
            (Some(before), Some(after)) if before.key() == after.key() => {
                if before.value().raw() != after.value().raw() {
                    visit(Step::Key(after.key()), before.value(), after.value());
                }
            }
            (before, after) => {
                pair(entries_from(before, olds), entries_from(after, news), visit);
                return;
            }
        }
    }
}

fn entries_from<'a>(first: Option<Member<'a>>, rest: Members<'a>) -> Children<'a> {
    let members = first.into_iter().chain(rest);
    members
        .map(|member| (Step::Key(member.key()), member.value()))
        .collect()
}

fn differing_items<'a>(old: Node<'a>, new: Node<'a>, visit: Visit<'_, 'a>) -> bool {
    if let (Some(old), Some(new)) = (named_items(old), named_items(new)) {
        return pair(old, new, visit);
    }
    let (mut olds, mut news) = (old.items(), new.items());
    for index in 0.. {
        let (old, new) = match (olds.next(), news.next()) {
            (None, None) => break,
            (old, new) => (old.unwrap_or_default(), new.unwrap_or_default()),
        };
        if old.raw() != new.raw() {
            visit(Step::Index(index), old, new);
        }
    }
    false
}

/// An env list may repeat a name. The repeats go by position, and the other items keep their names.
fn named_items(list: Node<'_>) -> Option<Children<'_>> {
    /// So few names are sooner compared than hashed.
    const SHORT_LIST: usize = 8;
    let mut named = Children::new();
    let mut later_names = HashSet::default();
    for (index, item) in list.items().enumerate() {
        let step = Step::Named {
            name: item.get("name").as_str()?,
        };
        let mut first_items = named.iter().take(SHORT_LIST);
        let is_repeat = first_items.any(|(known, _)| *known == step)
            || (index >= SHORT_LIST && !later_names.insert(step.clone()));
        named.push((if is_repeat { Step::Index(index) } else { step }, item));
    }
    Some(named)
}

fn keyed_items<'a>(list: Node<'a>, key: &str) -> Children<'a> {
    let keyed = list.items().map(|item| {
        let value = item.get(key).scalar_text();
        (Step::Keyed(format!("{key}={value}").into()), item)
    });
    keyed.collect()
}

/// Returns whether children changed places.
#[inline(never)]
fn pair<'a>(mut old: Children<'a>, mut new: Children<'a>, visit: Visit<'_, 'a>) -> bool {
    let mut in_place = 0;
    for ((old_step, before), (step, after)) in old.iter().zip(&new) {
        if old_step != step {
            break;
        }
        if before.raw() != after.raw() {
            visit(step.clone(), *before, *after);
        }
        in_place += 1;
    }
    let are_all_paired = in_place == old.len() && in_place == new.len();
    !are_all_paired && pair_by_table(old.split_off(in_place), new.split_off(in_place), visit)
}

fn pair_by_table<'a>(old: Children<'a>, new: Children<'a>, visit: Visit<'_, 'a>) -> bool {
    let mut unmatched = HashMap::new();
    unmatched.extend(
        old.into_iter()
            .enumerate()
            .map(|(position, (key, node))| (key, (position, node))),
    );
    let (mut moved, mut latest) = (false, 0);
    for (key, after) in new {
        let (position, before) = unmatched.remove(&key).unwrap_or((latest, Node::default()));
        moved |= position < latest;
        latest = position;
        if before.raw() != after.raw() {
            visit(key, before, after);
        }
    }
    let mut removed: Vec<_> = unmatched.into_iter().collect();
    removed.sort_unstable_by_key(|(_, (position, _))| *position);
    for (key, (_, before)) in removed {
        visit(key, before, Node::default());
    }
    moved
}
