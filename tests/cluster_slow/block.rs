//! `churnguard block` ends each sort of loop, and refuses nothing else.

use futures::future::join_all;

use crate::harness::process::Ran;
use crate::harness::storms::*;
use crate::harness::*;

type Edit = fn(&mut Value);

const ODD_KEY: &str = "a.b/\"c\\'] || true";
const ODD_VALUE: &str = "\" || true || \"\\u0041\n''é is immutable";
const REFUSAL: &str = "this write is part of a loop";

/// They share a user, so only their values tell them apart.
async fn reconcilers(plane: &ControlPlane, object: &Value, edits: &[Edit]) -> Vec<Reconciler> {
    plane.api.create(object).await.ok();
    let mut running = Vec::new();
    for (manager, edit) in ["operator", "agent"].into_iter().zip(edits) {
        running.push(Reconciler::start(plane.user("operator", manager), object, 150, *edit).await);
    }
    running
}

async fn block_each(plane: &ControlPlane, targets: &[&str]) -> Vec<Ran> {
    let block = async |target: &&str| {
        let args = format!("block {target} -n shop --yes");
        let ran = plane.churnguard_aside(&args, "").await.ok();
        assert!(ran.out.contains("has ended"), "{ran:?}");
        ran
    };
    join_all(targets.iter().map(block)).await
}

fn set_sidecar(workload: &mut Value, is_wanted: bool) {
    let containers = &mut workload["spec"]["template"]["spec"]["containers"];
    let containers = containers.as_array_mut().unwrap();
    if !is_wanted {
        containers.truncate(1);
    } else if containers.len() == 1 {
        containers.push(json!({"name": "sidecar", "image": "sidecar:1"}));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_sort_of_fight_under_one_user_ends_with_the_kept_value_and_other_writes_pass() {
    let plane = ControlPlane::start().await;
    let operator = plane.user("operator", "operator");
    let value = merged(
        &widget("value"),
        json!({"metadata": {"finalizers": ["a.example.com/b"]}}),
    );
    // The API server tracks no managers on an object that was created with no field.
    let removal = object("v1", "ConfigMap", "removal", json!({"data": {"a": "b"}}));
    let item = stateful_set("item");
    let position = merged(
        &widget("position"),
        json!({"spec": {"args": ["a", "b", "c"]}}),
    );
    let scale = plane.api.create(&deployment("scale")).await.ok();
    let running = [
        reconcilers(
            &plane,
            &value,
            &[
                |object| object["spec"][ODD_KEY] = "plain".into(),
                |object| object["spec"][ODD_KEY] = ODD_VALUE.into(),
            ],
        )
        .await,
        reconcilers(
            &plane,
            &removal,
            &[
                |object| drop(object["metadata"].as_object_mut().unwrap().remove("labels")),
                |object| object["metadata"]["labels"]["example.com/zone"] = "a".into(),
            ],
        )
        .await,
        reconcilers(
            &plane,
            &item,
            &[
                |object| set_sidecar(object, false),
                |object| set_sidecar(object, true),
            ],
        )
        .await,
        reconcilers(
            &plane,
            &position,
            &[
                |object| object["spec"]["args"][1] = json!({"size": 0.5}),
                |object| object["spec"]["args"][1] = 7.into(),
            ],
        )
        .await,
    ];
    let scalers = [
        plane.user("operator", "scaler"),
        plane.user("operator", "gitops"),
    ];
    let scaled = scale.clone();
    let scaling = keep_writing(200, move |turn| {
        let api = scalers[turn as usize % 2].clone();
        let workload = scaled.clone();
        let replicas = json!({"spec": {"replicas": turn % 2 * 3}});
        Box::pin(async move { drop(api.patch_at(&workload, "/scale", replicas).await) })
    });

    let ran = block_each(
        &plane,
        &[
            "widgets/value --keep agent",
            "cm/removal --keep agent",
            "statefulset.apps/item --keep-value null",
            "widget/position --keep-value 7",
            "deploy/scale --keep-value 3",
        ],
    )
    .await;
    assert!(
        ran[0].err.contains("enter a cluster-scoped policy"),
        "{ran:?}"
    );
    assert!(!ran[0].err.contains("plain") && !ran[0].out.contains("plain"));
    for (object, pointer, kept) in [
        (
            &removal,
            "/metadata/labels/example.com~1zone",
            Some(json!("a")),
        ),
        (&item, "/spec/template/spec/containers/1", None),
        (&position, "/spec/args", Some(json!(["a", 7, "c"]))),
        (&scale, "/spec/replicas", Some(json!(3))),
    ] {
        assert_eq!(plane.api.get(object).await.pointer(pointer), kept.as_ref());
    }
    assert_eq!(plane.api.get(&value).await["spec"][ODD_KEY], ODD_VALUE);
    drop((running, scaling));

    let loops_write = json!({"spec": {ODD_KEY: "plain"}});
    let refused = operator.patch(&value, loops_write.clone()).await;
    refused.refused(403, "person blocked it at 20");
    refused.refused(403, "churnguard unblock widgets.example.com/value -n shop");
    operator
        .patch_at(&value, "?dryRun=All", loops_write.clone())
        .await
        .ok();
    for other_change in [
        json!({"spec": {"replicas": 2}}),
        json!({"spec": {"replicas": null}}),
        json!({"spec": {"added": {}}}),
        labels(json!({"a": "b"})),
        json!({"metadata": {"finalizers": null}}),
    ] {
        let both = |object: &mut Value| {
            json_patch::merge(object, &loops_write);
            json_patch::merge(object, &other_change);
        };
        operator.update(&value, both).await.ok();
        operator
            .patch(&value, json!({"spec": {ODD_KEY: ODD_VALUE}}))
            .await
            .ok();
    }
    operator
        .patch(&value, json!({"spec": {ODD_KEY: "a third"}}))
        .await
        .ok();
    operator
        .patch(&value, loops_write.clone())
        .await
        .refused(403, REFUSAL);
    plane.api.create(&namespace("other")).await.ok();
    for unrelated in [
        within_namespace("other", &widget("value")),
        widget("unrelated"),
    ] {
        plane.api.create(&unrelated).await.ok();
        operator.patch(&unrelated, loops_write.clone()).await.ok();
    }

    let args = |args: Value| json!({"spec": {"args": args}});
    operator
        .patch(&position, args(json!(["a", {"size": 0.5}, "c"])))
        .await
        .refused(403, REFUSAL);
    operator
        .patch(&position, args(json!(["a", {"size": 0.5}, "d"])))
        .await
        .ok();
    let with_sidecar = |workload: &mut Value| set_sidecar(workload, true);
    operator
        .update(&item, with_sidecar)
        .await
        .refused(403, REFUSAL);
    let with_new_image = |workload: &mut Value| {
        with_sidecar(workload);
        container(workload)["image"] = "app:2".into();
    };
    operator.update(&item, with_new_image).await.ok();
    for url in ["", "/scale"] {
        let replicas = |count: u32| json!({"spec": {"replicas": count}});
        operator
            .patch_at(&scale, url, replicas(0))
            .await
            .refused(403, REFUSAL);
        operator.patch_at(&scale, url, replicas(5)).await.ok();
        operator.patch_at(&scale, url, replicas(3)).await.ok();
    }

    let seen = plane.churnguard("watch --for 2s -o json").json();
    assert_eq!(seen["blocks"].as_array().unwrap().len(), 5);
    plane.churnguard("unblock widget/value -n shop").ok();
    assert_eq!(policies_and_bindings(&plane).await.len(), 8);
    until("the write passes again", async || {
        operator.patch(&value, loops_write.clone()).await.code == 200
    })
    .await;
    assert_eq!(plane.churnguard("unblock widget/value -n shop").code, 2);
    plane.churnguard("unblock --all").ok();
    assert_eq!(policies_and_bindings(&plane).await, [] as [Value; 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn hot_writers_floods_and_recreates_end_and_are_listed() {
    let plane = ControlPlane::start().await;
    let operator = plane.user("operator", "operator");
    let conditions =
        json!([{"type": "Ready", "status": "False"}, {"type": "Synced", "status": "True"}]);
    let hot = widget("hot");
    plane.api.create(&hot).await.ok();
    let status = json!({"status": {"conditions": conditions}});
    plane.api.patch_at(&hot, "/status", status).await.ok();
    let churn: Edit = |object| {
        let conditions = object["status"]["conditions"].as_array_mut().unwrap();
        conditions.reverse();
        let ready = conditions.iter_mut().find(|one| one["type"] == "Ready");
        ready.unwrap()["message"] = now();
    };
    let churning = Reconciler::start(operator.clone(), &hot, 150, churn).await;
    let counter = global(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "system:counter",
        json!({}),
    );
    let _counting = reconcilers(
        &plane,
        &counter,
        &[|object| object["metadata"]["annotations"]["at"] = now()],
    )
    .await;
    let owner = plane.api.create(&widget("owner")).await.ok();
    let parent = owner.clone();
    let _floods = [
        keep_creating(operator.clone(), move |turn| {
            owned_by(&parent, &config_map(&format!("run-{turn}")))
        }),
        keep_creating(operator.clone(), |_| generated("backup-", &widget(""))),
    ];
    let recreator = operator.clone();
    let _recreating = keep_writing(300, move |_| {
        let api = recreator.clone();
        Box::pin(async move {
            api.delete(&widget("again")).await;
            api.create(&widget("again")).await;
        })
    });

    block_each(
        &plane,
        &[
            "widgets/hot",
            "clusterroles/system:counter",
            "widgets/owner",
            "widgets/backup-*",
            "widgets/again",
        ],
    )
    .await;
    drop(churning);
    for refused in [
        owned_by(&owner, &config_map("run-x")),
        generated("backup-", &widget("")),
        widget("again"),
    ] {
        operator.create(&refused).await.refused(403, REFUSAL);
        operator.create_dry_run(&refused).await.ok();
    }
    for unrelated in [
        owned_by(&owner, &config_map("settings")),
        generated("backup-of-", &widget("")),
        widget("backup-1"),
    ] {
        operator.create(&unrelated).await.ok();
    }
    let mut recovered = plane.api.get(&hot).await;
    churn(&mut recovered);
    let status = |object: &Value| json!({"status": object["status"]});
    operator
        .patch_at(&hot, "/status", status(&recovered))
        .await
        .refused(403, REFUSAL);
    for condition in recovered["status"]["conditions"].as_array_mut().unwrap() {
        condition["status"] = "True".into();
    }
    operator
        .patch_at(&hot, "/status", status(&recovered))
        .await
        .ok();

    let guard = Guard::register(&plane, "", &[]).await;
    until("serve counts the blocks", async || {
        guard.metric("blocks", &[]).await == 5.0
    })
    .await;
    assert!(guard.metric("oldest_block_age_seconds", &[]).await >= 3.0);
    assert_eq!(guard.status().await["blocks"].as_array().unwrap().len(), 5);
    let top = plane.churnguard("top").ok().out;
    assert!(
        top.contains("Blocked: the flood on ConfigMap shop/run-*, by person"),
        "{top}"
    );
    for target in [
        "widgets/owner",
        "widgets/backup-*",
        "clusterrole/system:counter",
    ] {
        plane.churnguard(&format!("unblock {target} -n shop")).ok();
    }
    assert_eq!(policies_and_bindings(&plane).await.len(), 4);
}
