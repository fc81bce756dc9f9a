//! The loops that have ended, through restarts and changes of leader.

use std::time::Instant;

use crate::harness::breakers::until_open;
use crate::harness::install::Install;
use crate::harness::storms::*;
use crate::harness::*;

fn history_lease() -> Value {
    within_namespace(
        "churnguard",
        &object(
            "coordination.k8s.io/v1",
            "Lease",
            "churnguard-history",
            json!({}),
        ),
    )
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_loop_is_one_entry_across_leaders_and_is_kept_through_a_restart_with_no_writes() {
    let plane = ControlPlane::start().await;
    let install = Install::chart(&plane, "").await;
    let (mut guards, service) = install.run_several(&plane, 2, &[]).await;
    let hot = plane.api.create(&widget("hot")).await.ok();
    assert!(!plane.api.exists(&history_lease()).await);

    let operator = plane.user("operator", "widget-operator");
    let began = jiff::Timestamp::now();
    let sent = std::cell::Cell::new(0);
    let traffic = repeat(1000, 100, async |_| {
        sent.set(sent.get() + 1);
        let status = json!({"status": {"lastSyncTime": now()}});
        operator.patch_at(&hot, "/status", status).await
    });
    let change_leader = async {
        until_open(&guards[0], "hot").await;
        let leader = usize::from(guards[1].metric("leader", &[]).await == 1.0);
        let former = guards.remove(leader);
        service.route(&guards);
        former.stop().await;
        until("the other pod leads, and absorbs", async || {
            guards[0].metric("leader", &[]).await == 1.0
                && guards[0].metric_so_far("actions_total", &["absorb"]).await > 30.0
        })
        .await;
    };
    tokio::select! { () = traffic => panic!("the traffic ran out"), () = change_leader => {} }
    let stopped = jiff::Timestamp::now();

    assert_eq!(
        guards[0].logged("a loop has ended", 1).await[0]["name"],
        "hot"
    );
    until("the end has an Event", async || {
        let events = plane.api.events("LoopEnded").await;
        events.len() == 1 && events[0]["type"] == "Normal"
    })
    .await;
    guards.remove(0).stop().await;
    let guard = install.launch(None, &[], &[]).ready().await;
    until("the new pod has the history", async || {
        guard.status().await["ended"][0].is_object()
    })
    .await;

    let view = plane.churnguard("top -o json").ok().json();
    let [ended] = &view["ended"].as_array().unwrap()[..] else {
        panic!("{view:#}");
    };
    let seconds_after = |key: &str, time: jiff::Timestamp| {
        let stamp: jiff::Timestamp = ended[key].as_str().unwrap().parse().unwrap();
        stamp.duration_since(time).as_secs_f64()
    };
    assert!(seconds_after("since", began).abs() < 4.0, "{ended:#}");
    assert!(seconds_after("until", stopped).abs() < 2.0, "{ended:#}");
    assert!(seconds_after("actedAt", began) > 4.0, "{ended:#}");
    let writes = ended["writes"].as_u64().unwrap();
    assert!(
        writes > sent.get() / 2 && writes <= sent.get() + 5,
        "{sent:?} {ended:#}"
    );
    assert!(
        ended["stoppedWrites"].as_u64() >= Some(30)
            && ended["peakPerMinute"].as_f64() > Some(120.0)
    );
    assert_eq!(ended["writers"], json!(["operator (widget-operator)"]));
    assert_eq!(ended["actions"], json!(["absorb"]));

    let top = |args: &str| plane.churnguard(args).ok().out;
    assert!(top("top").contains("1 loop ended in the last week"));
    assert!(top("top --since 12h").contains("Widget shop/hot: hot-writer"));
    assert!(top(&format!("top --since {}", jiff::Timestamp::now())).contains("0 loops ended"));
    assert!(top("top --since 7d -n other").contains("0 loops ended"));
    assert!(top("top -o html").contains("churnguard stepped in"));
    assert_eq!(
        versions_during(&plane.api, &[history_lease()], Instant::now(), 0..5).await,
        [0]
    );
    assert_eq!(guard.logs("a loop has ended").len(), 0);
}
