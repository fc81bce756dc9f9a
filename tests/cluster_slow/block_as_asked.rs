//! `churnguard block` does exactly what was asked, or nothing. The sides of each fight here share a
//! user, which is the harder case.

use futures::future::join_all;

use crate::harness::process::Ran;
use crate::harness::storms::*;
use crate::harness::*;

const REFUSAL: &str = "this write is part of a loop";

fn sides(plane: &ControlPlane) -> [Api; 2] {
    [
        plane.user("operator", "kept"),
        plane.user("operator", "loser"),
    ]
}

async fn block(plane: &ControlPlane, args: &str) -> Ran {
    plane
        .churnguard_aside(&format!("block -n shop --yes {args}"), "")
        .await
}

async fn end_each(plane: &ControlPlane, targets: &[&str]) -> Vec<Ran> {
    let all = join_all(targets.iter().map(|args| block(plane, args))).await;
    for ran in &all {
        assert!(ran.code == 0 && ran.out.contains("has ended"), "{ran:?}");
    }
    all
}

/// The kept side's value on even turns, and the loser's on odd ones.
fn in_turns(kept: Value, losing: Value) -> impl Fn(u64) -> Value {
    move |turn| [&kept, &losing][turn as usize % 2].clone()
}

fn spec(field: &str, value: Value) -> Value {
    json!({"spec": {field: value}})
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_kept_side_wins_over_a_blank_an_order_a_shorter_list_and_a_long_float() {
    let plane = ControlPlane::start().await;
    let secret = object(
        "v1",
        "Secret",
        "token",
        json!({"stringData": {"other": "a"}}),
    );
    let names = ["fresh", "order", "team", "float"];
    plane
        .api
        .create_all(names.map(widget).into_iter().chain([secret.clone()]))
        .await;
    let writers = sides(&plane);
    let fresh_or_blank = |turn: u64| {
        if turn.is_multiple_of(2) {
            format!("fresh-{turn:04}")
        } else {
            String::new()
        }
    };
    let float = 0.123_456_789_012_345_66;
    let zones = json!(["a", "b", "c"]);
    let team = json!(["ann", "bob", "eve"]);
    let fight = |name, field, kept, losing| {
        keep_patching(
            &writers,
            &widget(name),
            200,
            in_turns(spec(field, kept), spec(field, losing)),
        )
    };
    let running = [
        keep_patching(&writers, &widget("fresh"), 200, move |turn| {
            spec("token", fresh_or_blank(turn).into())
        }),
        keep_patching(
            &writers,
            &secret,
            200,
            move |turn| json!({"stringData": {"token": fresh_or_blank(turn)}}),
        ),
        fight("order", "zones", zones.clone(), json!(["c", "a", "b"])),
        fight("team", "members", team.clone(), json!(["ann"])),
        fight("float", "share", json!(0.5), json!(float)),
    ];

    end_each(
        &plane,
        &[
            "widgets/fresh --keep kept",
            "secrets/token --keep kept",
            "widgets/order --keep kept",
            "widgets/team --keep kept",
            "widgets/float --keep kept",
        ],
    )
    .await;
    drop(running);

    let stored = async |name, field: &str| plane.api.get(&widget(name)).await["spec"][field].take();
    assert!(
        stored("fresh", "token")
            .await
            .as_str()
            .unwrap()
            .starts_with("fresh-")
    );
    assert_ne!(plane.api.get(&secret).await["data"]["token"], "");
    assert_eq!(stored("order", "zones").await, zones);
    assert_eq!(stored("team", "members").await, team);
    assert_eq!(stored("float", "share").await, 0.5);

    let [kept, loser] = &writers;
    kept.patch(&secret, json!({"stringData": {"token": "newer"}}))
        .await
        .ok();
    loser
        .patch(&secret, json!({"stringData": {"token": ""}}))
        .await
        .refused(403, REFUSAL);
    loser
        .patch(&widget("team"), spec("members", json!(["ann"])))
        .await
        .refused(403, REFUSAL);
    plane
        .api
        .patch(&widget("team"), spec("members", json!(["ann", "bob"])))
        .await
        .ok();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn lists_that_grow_get_new_names_or_are_long_stop_changing() {
    let plane = ControlPlane::start().await;
    let objects = ["grows", "renamed", "long"].map(widget);
    plane.api.create_all(objects.clone()).await;
    let operator = [plane.user("operator", "operator")];
    let _running = [
        keep_patching(&operator, &objects[0], 200, |turn| {
            let conditions = (0..=turn)
                .map(|number| json!({"type": "Synced", "message": format!("try {number}")}));
            json!({"status": {"conditions": Vec::from_iter(conditions)}})
        }),
        keep_patching(&operator, &objects[1], 200, |turn| {
            spec(
                "resourceRefs",
                json!([{"kind": "Bucket", "name": format!("b-{:x}", turn * 7919)}]),
            )
        }),
        keep_patching(&operator, &objects[2], 200, |turn| {
            let mut hosts = Vec::from_iter((0..700).map(|number| format!("host-{number}")));
            hosts.rotate_left(turn as usize % 699 + 1);
            spec("hosts", hosts.into())
        }),
    ];

    end_each(
        &plane,
        &["widgets/grows", "widgets/renamed", "widgets/long"],
    )
    .await;
    let versions = versions_during(&plane.api, &objects, std::time::Instant::now(), 0..2).await;
    assert_eq!(versions, [0, 0, 0]);
    let one_more_host = |object: &mut Value| {
        object["spec"]["hosts"]
            .as_array_mut()
            .unwrap()
            .push("new".into())
    };
    operator[0].update(&objects[2], one_more_host).await.ok();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_name_means_that_object_and_a_prefix_means_all_of_it() {
    let plane = ControlPlane::start().await;
    let operator = plane.user("operator", "operator");
    let status = plane.api.create(&config_map("ci-status")).await.ok();
    let revision = |number: u64| {
        object(
            "v1",
            "Secret",
            &format!("sh.helm.release.v1.app.v{number}"),
            json!({}),
        )
    };
    let running = [
        keep_patching(
            std::slice::from_ref(&operator),
            &status,
            200,
            |_| json!({"data": {"at": now()}}),
        ),
        keep_creating(operator.clone(), |_| generated("ci-", &config_map(""))),
        keep_creating(operator.clone(), |_| generated("run-", &widget(""))),
        keep_creating(operator.clone(), move |turn| revision(1_100 + turn)),
    ];

    let ran = end_each(
        &plane,
        &[
            "configmaps/ci-status",
            "widgets/run-*",
            "secrets/sh.helm.release.v1.app.v*",
        ],
    )
    .await;
    drop(running);
    operator
        .create(&generated("ci-", &config_map("")))
        .await
        .ok();
    operator
        .patch(&status, json!({"data": {"at": now()}}))
        .await
        .refused(403, REFUSAL);
    operator
        .create(&revision(2_000))
        .await
        .refused(403, REFUSAL);
    operator
        .create(&object(
            "v1",
            "Secret",
            "sh.helm.release.v1.app.vault.v1",
            json!({}),
        ))
        .await
        .ok();

    operator.create(&widget("run-by-hand")).await.ok();
    plane
        .shell(ran[1].printed_after("To delete what it has made, the newest too: "))
        .await
        .ok();
    let left = plane.api.list(&api::collection(&widget(""))).await;
    assert_eq!(
        Vec::from_iter(left.iter().map(|widget| &widget["metadata"]["name"])),
        ["run-by-hand"]
    );

    plane
        .churnguard("unblock secrets/sh.helm.release.v1.app.v* -n shop")
        .ok();
    assert_eq!(policies_and_bindings(&plane).await.len(), 4);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_quota_that_only_the_control_plane_writes_is_not_blocked() {
    let plane = ControlPlane::start().await.with_controllers().await;
    let quota = object(
        "v1",
        "ResourceQuota",
        "quota",
        json!({"spec": {"hard": {"pods": "100"}}}),
    );
    plane.api.create(&quota).await.ok();
    let pod = json!({"spec": {"containers": [{"name": "app", "image": "app:1"}]}});
    let pod = generated("run-", &object("v1", "Pod", "", pod));
    until("the quota has a status", async || {
        plane.api.create(&pod).await.code == 201
    })
    .await;

    // The API server counts each Pod in, and the controller manager counts it out.
    let api = plane.api.clone();
    let short_lived = pod.clone();
    let _pods = keep_writing(200, move |_| {
        let (api, pod) = (api.clone(), short_lived.clone());
        Box::pin(async move {
            let created = api.create(&pod).await;
            if created.code == 201 {
                api.delete(&created.body()).await;
            }
        })
    });

    let ran = block(
        &plane,
        "resourcequota/quota --keep kube-controller-manager --for 10s",
    )
    .await;
    assert!(
        ran.code == 2 && ran.err.contains("only the control plane writes"),
        "{ran:?}"
    );
    assert_eq!(policies_and_bindings(&plane).await, [] as [Value; 0]);
    plane.api.create(&pod).await.ok();
}
