//! Behaviour, proved through a real kube-apiserver. Each test has one to itself while it runs.

mod block_by_user;
mod certificates;
mod dry_run;
mod guards;
#[path = "../harness/mod.rs"]
mod harness;
mod healthy;
mod held_restarts;
mod horizontal;
mod install;
mod kubeconfigs;
mod logins;
mod looping_spellings;
mod metadata;
mod modes;
mod monitoring;
mod own_faults;
mod quantities;
mod rollouts;
mod skipping;
mod stored_formats;
mod trust;
mod vpa;
mod watch;
