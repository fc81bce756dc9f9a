//! What can be seen of breakers from outside.

use serde_json::Value;

use super::install::registrations;
use super::{ControlPlane, Guard, until};

/// The mutating one, if there are both.
pub async fn own_webhook(plane: &ControlPlane) -> Option<Value> {
    let mut all = registrations(plane).await.into_iter();
    all.find(|one| one["metadata"]["name"] == "churnguard-breakers")
}

pub async fn breakers_in(guard: &Guard, state: &str) -> Vec<String> {
    let status = guard.status().await;
    let all = status["breakers"].as_array().unwrap().iter();
    let mut names: Vec<String> = all
        .filter(|breaker| breaker["state"] == state)
        .map(|breaker| breaker["name"].as_str().unwrap().to_owned())
        .collect();
    names.sort();
    names
}

pub async fn until_open(guard: &Guard, name: &str) {
    until(&format!("{name} has an open breaker"), async || {
        breakers_in(guard, "open").await.contains(&name.to_owned())
    })
    .await;
}
