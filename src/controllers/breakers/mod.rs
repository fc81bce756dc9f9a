//! Keeps the list of breakers, and the webhooks that bring their objects' writes to churnguard.

mod keeper;
mod notices;
mod publisher;
mod rules;
mod webhook;

pub use keeper::BreakerKeeper;
pub use publisher::BreakerPublisher;
pub use webhook::BreakerWebhook;
