use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;

use crate::harness::incidents::holding;
use crate::harness::install::Install;
use crate::harness::*;

async fn leader(guards: &[Guard]) -> Option<usize> {
    join_all(guards.iter().map(|guard| guard.metric("leader", &[])))
        .await
        .iter()
        .position(|leads| *leads == 1.0)
}

#[tokio::test]
async fn of_twenty_concurrent_creates_over_three_replicas_one_is_admitted() {
    let plane = ControlPlane::start().await;
    let (guards, _service) = Install::chart(&plane, "")
        .await
        .run_several(&plane, 3, &[])
        .await;
    for round in 0..10 {
        let replies = incidents::race_for_a_target(&plane.api, &format!("web-{round}"), 20).await;
        let count = |code| replies.iter().filter(|reply| reply.code == code).count();
        assert_eq!(
            (count(201), count(403)),
            (1, 19),
            "round {round}: {replies:?}"
        );
    }
    for guard in &guards {
        assert!(guard.metric("reviews_total", &["denied"]).await > 0.0);
    }
}

#[tokio::test]
async fn another_replica_leads_at_once_after_a_clean_stop_and_soon_after_a_kill() {
    let plane = ControlPlane::start().await;
    let install = Install::chart(
        &plane,
        "config: {rollouts: {minInterval: 5s, maxInterval: 5s}}",
    )
    .await;
    let (mut guards, service) = install
        .run_several(&plane, 3, &["--shutdown-delay", "0s"])
        .await;
    until("there is a leader", async || {
        leader(&guards).await.is_some()
    })
    .await;

    let stopped = guards.remove(leader(&guards).await.unwrap());
    service.route(&guards);
    stopped.stop().await;
    // A Lease that had to run out would take at least 7 s.
    within(Duration::from_secs(5), "another leads", async || {
        leader(&guards).await.is_some()
    })
    .await;

    let web = holding(&plane, "web").await;
    drop(guards.remove(leader(&guards).await.unwrap()));
    service.route(&guards);
    within(
        Duration::from_secs(20),
        "the last replica releases",
        async || hash_of(&plane.api.get(&web).await) == "2",
    )
    .await;
}

#[tokio::test]
async fn a_rolling_restart_fails_no_write() {
    let plane = ControlPlane::start().await;
    let install = Install::chart(&plane, "failurePolicy: Fail").await;
    let (mut guards, service) = install.run_several(&plane, 2, &[]).await;
    let (is_done, writes) = (Cell::new(false), Cell::new(0));
    let write_steadily = async |name: String| {
        let (object, mut ticks) = (plane.api.create(&deployment(&name)).await.ok(), every(20));
        while !is_done.get() {
            ticks.tick().await;
            plane
                .api
                .patch(
                    &object,
                    labels(json!({"write": writes.replace(writes.get() + 1).to_string()})),
                )
                .await
                .ok();
        }
    };
    let restart = async {
        for _ in 0..2 {
            guards.push(install.launch(None, &[], &[]).ready().await);
            service.route(&guards);
            let mut old = guards.remove(0);
            old.process.signal("TERM");
            until("it turns unready", async || !old.is_ready().await).await;
            // Endpoints lag, and meanwhile it gets new connections.
            let seen = writes.get();
            until("more writes pass", async || writes.get() > seen + 30).await;
            service.route(&guards);
            until("it ends", async || {
                old.process
                    .exit_status()
                    .is_some_and(|status| status.success())
            })
            .await;
        }
        is_done.set(true);
    };
    tokio::join!(
        join_all((0..4).map(|number| write_steadily(format!("web-{number}")))),
        restart
    );
}
