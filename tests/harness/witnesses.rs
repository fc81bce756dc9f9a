//! `top`, `watch` and `replay`, all on one cluster.

use std::time::Duration;

use super::audit::AuditLog;
use super::install::Install;
use super::*;

pub struct Witnesses {
    pub plane: ControlPlane,
    pub guard: Guard,
    pub watch: RunningWatch,
    log: AuditLog,
}

impl Witnesses {
    /// Its audit log has the bodies of the writes in `shop`.
    pub async fn logged_plane() -> (ControlPlane, AuditLog) {
        let mut plane = ControlPlane::start().await;
        let rules = json!([{"level": "RequestResponse", "namespaces": ["shop"]}]);
        let log = AuditLog::start(&mut plane, rules).await;
        (plane, log)
    }

    /// `values` are the chart's.
    pub async fn start(plane: ControlPlane, log: AuditLog, values: &str) -> Self {
        let guard = Install::chart(&plane, values).await.run(&plane).await;
        until("the leader watches", async || {
            guard.status().await["watching"]["resources"].as_u64() > Some(50)
        })
        .await;
        let watch = RunningWatch::start(&plane, "-o json").await;
        Witnesses {
            plane,
            guard,
            watch,
            log,
        }
    }

    async fn top(&self) -> Value {
        self.plane
            .churnguard_aside("top -o json", "")
            .await
            .ok()
            .json()
    }

    /// The leader is asked first, since that costs less. `top` learns of it a moment later.
    pub async fn until_top_shows(&self, what: &str, holds: impl Fn(&Value) -> bool) {
        let is_shown = async || holds(&self.guard.status().await) && holds(&self.top().await);
        within(Duration::from_secs(90), what, is_shown).await;
    }

    /// Those of `top`, `watch` and `replay`.
    pub async fn reports(&mut self) -> [Value; 3] {
        let top = self.top().await;
        let plane = &self.plane;
        let watched = self.watch.result().await.1;
        let file = plane.scratch.write("copy.log", self.log.read(plane).await);
        let replayed = plane.churnguard(&format!("replay {file} -o json")).json();
        [top, watched, replayed]
    }
}
