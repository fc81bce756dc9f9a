//! A real control plane on loopback, and churnguard beside it. The tests, the demo and the
//! benchmark all run on this.

#![allow(
    dead_code,
    unused_imports,
    reason = "each program that includes this uses a part of it"
)]

pub mod api;
pub mod audit;
pub mod breakers;
pub mod control_plane;
pub mod download;
mod etcd;
pub mod guard;
pub mod https;
pub mod incidents;
pub mod install;
pub mod kopf;
pub mod kubeconfig;
pub mod objects;
pub mod other_webhook;
pub mod process;
pub mod programs;
pub mod prometheus;
pub mod proxy;
pub mod repository;
pub mod running_watch;
pub mod sarif;
mod servers;
pub mod storms;
pub mod witnesses;
pub mod workers;

use std::time::{Duration, Instant};

pub use api::{Api, Reply};
pub use control_plane::ControlPlane;
pub use guard::Guard;
pub use objects::*;
pub use running_watch::RunningWatch;
pub use serde_json::{Value, json};

/// Waits for a condition. The limit is only there to end a test that has failed.
pub async fn until(what: &str, holds: impl AsyncFnMut() -> bool) {
    within(Duration::from_secs(60), what, holds).await;
}

pub async fn within(limit: Duration, what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(
            started.elapsed() < limit,
            "waited {limit:?} for this in vain: {what}"
        );
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Paces traffic, and never stands in for a condition.
pub fn every(millis: u64) -> tokio::time::Interval {
    let mut ticks = tokio::time::interval(Duration::from_millis(millis));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    ticks
}

/// Sends this many writes at this pace.
pub async fn repeat(turns: u64, millis: u64, step: impl AsyncFn(u64) -> Reply) {
    let mut ticks = every(millis);
    for turn in 0..turns {
        ticks.tick().await;
        step(turn).await;
    }
}

/// The loop on the object of this name, in the JSON of `top`, `watch` or `/loops`.
pub fn find_loop(report: &Value, name: &str, pattern: &str) -> Option<Value> {
    let mut loops = report["loops"].as_array().unwrap().iter();
    let found = loops.find(|found| found["name"] == name && found["pattern"] == pattern);
    found.cloned()
}

/// With churnguard and these programs on `PATH`.
pub fn shell(script: &str, programs: &[&str]) -> std::process::Command {
    let others = programs.iter().map(|name| programs::program(name));
    let files = others.chain([guard::command().get_program().into()]);
    let folders = files.map(|file| file.parent().unwrap().to_owned());
    let inherited = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(folders.chain(std::env::split_paths(&inherited))).unwrap();
    let mut command = std::process::Command::new("sh");
    command.args(["-c", script]).env("PATH", path);
    command
}

pub fn project_file(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn yaml_documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}
