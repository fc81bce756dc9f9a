//! The tests through a real kube-apiserver that take longest, most of them since a loop must run
//! for a while and then stay ended. CI runs them, and a plain `cargo test` does not.

mod agreement;
mod block;
mod block_as_asked;
mod block_errors;
mod breakers;
mod causes;
mod claims;
mod deploy_tools;
#[path = "../harness/mod.rs"]
mod harness;
mod history;
mod load;
mod loops;
mod many_objects;
mod orphans;
mod overload;
mod pacing;
mod platforms;
mod pod_churn;
mod printed_commands;
mod probes;
mod replay;
mod replicas;
mod resilience;
mod settle;
mod upgrades;
mod watch_in_serve;
