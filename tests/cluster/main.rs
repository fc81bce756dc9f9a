//! Behaviour, proved through a real kube-apiserver. Each test has a control plane of its own.

mod agreement;
mod certificates;
mod guards;
#[path = "../harness/mod.rs"]
mod harness;
mod install;
mod loops;
mod metadata;
mod modes;
mod monitoring;
mod orphans;
mod quantities;
mod replicas;
mod resilience;
mod rollouts;
mod vpa;
