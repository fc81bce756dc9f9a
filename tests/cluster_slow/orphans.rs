//! The copies live in one control plane and their projects in another.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::harness::incidents::reclaiming_config;
use crate::harness::install::Install;
use crate::harness::*;

struct Federation {
    copies: ControlPlane,
    projects: ControlPlane,
    witnesses: Cell<u32>,
}

fn deployment_of(name: &str, project: &str) -> Value {
    merged(
        &workload_deployment(name),
        labels(json!({PROJECT_LABEL: format!("cluster-{project}")})),
    )
}

fn instance_of(name: &str, project: &str, owner: &str) -> Value {
    merged(
        &instance(name, project),
        labels(json!({OWNER_LABEL: owner})),
    )
}

impl Federation {
    /// With the projects `acme` and `other`.
    async fn start() -> Self {
        let copies = ControlPlane::start().await;
        let projects = ControlPlane::second().await;
        projects.add_crds(&[crd(&project(""), json!({}))]).await;
        projects
            .api
            .create_all([project("acme"), project("other")])
            .await;
        Federation {
            copies,
            projects,
            witnesses: Cell::new(0),
        }
    }

    async fn guard(&self, grace: &str) -> Guard {
        Guard::register(
            &self.copies,
            &reclaiming_config(&self.projects.kubeconfig("churnguard"), grace),
            &[],
        )
        .await
    }

    /// Makes an orphan and waits for it to go. Whatever was an orphan before has then had its turn.
    async fn wait_for_a_full_grace_period(&self) {
        let name = format!(
            "zz-witness-{}",
            self.witnesses.replace(self.witnesses.get() + 1)
        );
        let witness = merged(
            &instance(&name, "never"),
            labels(json!({"velero.io/restore-name": "r"})),
        );
        self.copies
            .api
            .create(&witness)
            .await
            .warned("does not exist");
        until("the witness is reclaimed", async || {
            !self.copies.api.exists(&witness).await
        })
        .await;
    }

    async fn names(&self) -> String {
        let mut names = Vec::new();
        for plural in ["workloaddeployments", "instances"] {
            names.extend(
                self.copies
                    .api
                    .list(&format!("/apis/compute.datumapis.com/v1alpha/{plural}"))
                    .await
                    .iter()
                    .map(|copy| copy["metadata"]["name"].as_str().unwrap().to_owned()),
            );
        }
        names.join(" ")
    }
}

async fn wait_for_sweeps(guard: &Guard, count: f64) {
    let before = guard
        .metric_so_far("orphan_sweeps_total", &["Instance"])
        .await;
    until("more sweeps", async || {
        guard
            .metric_so_far("orphan_sweeps_total", &["Instance"])
            .await
            >= before + count
    })
    .await;
}

#[tokio::test]
async fn the_chart_reclaims_a_deleted_projects_copies_and_no_others() {
    let federation = Federation::start().await;
    let Federation {
        copies, projects, ..
    } = &federation;
    let config = yaml_documents(&reclaiming_config("/etc/churnguard/projects", "1s")).remove(0);
    let values = json!({"config": config, "parentKubeconfigs": [{"name": "projects", "secretName": "projects"}]});
    let mut install = Install::chart(copies, &values.to_string()).await;
    install.move_file(
        "/etc/churnguard/projects",
        &projects.kubeconfig("churnguard"),
    );
    let guard = install.run(copies).await;
    let may_delete = |resource| {
        copies
            .kubectl(&format!("auth can-i delete {resource} -A --as=system:serviceaccount:churnguard:churnguard"), "")
            .code
            == 0
    };
    assert!(may_delete("instances") && !may_delete("deployments"));

    for copy in [
        deployment_of("acme-wd", "acme"),
        deployment_of("other-wd", "_other"),
        deployment_of("doomed-wd", "other"),
    ] {
        copies.api.create(&copy).await.quiet();
    }
    for copy in [
        instance_of("acme-vm", "acme", "acme-wd"),
        instance_of("other-vm", "other", "other-wd"),
        instance_of("stranded", "other", "doomed-wd"),
    ] {
        copies.api.create(&copy).await.quiet();
    }
    projects
        .api
        .patch(
            &project("acme"),
            json!({"metadata": {"finalizers": ["example.com/a"]}}),
        )
        .await
        .ok();
    projects.api.delete(&project("acme")).await.ok();
    copies
        .api
        .create(&instance("late", "acme"))
        .await
        .refused(403, "is being deleted");
    projects
        .api
        .patch(&project("acme"), json!({"metadata": {"finalizers": null}}))
        .await
        .ok();
    copies
        .api
        .create(&instance("late", "acme"))
        .await
        .refused(403, "Project acme");
    copies
        .api
        .delete(&workload_deployment("doomed-wd"))
        .await
        .ok();
    until("only the other project's copies are left", async || {
        federation.names().await == "other-wd other-vm"
    })
    .await;

    for number in 0..10 {
        projects
            .api
            .create(&project(&format!("new-{number}")))
            .await
            .ok();
        copies
            .api
            .create_dry_run(&instance("fresh", &format!("new-{number}")))
            .await
            .quiet();
    }
    copies
        .api
        .create_dry_run(&instance_of("early", "other", "not-yet"))
        .await
        .warned("Create the parent too");
    until("the gauge is back at zero", async || {
        guard.metric("orphans", &[]).await == 0.0
    })
    .await;
    assert!(
        https::get(&guard.admin, "/metrics")
            .await
            .text
            .contains("churnguard_orphans{kind=\"Instance\",kept=\"false\"} 0")
    );
    assert_eq!(
        (
            guard.metric_so_far("actions_total", &["delete"]).await,
            guard
                .metric_if_any("api_errors_total", &["forbidden"])
                .await
        ),
        (3.0, None)
    );
}

#[tokio::test]
async fn nothing_is_deleted_or_refused_while_the_parents_cannot_be_seen() {
    let mut federation = Federation::start().await;
    federation
        .copies
        .api
        .create_all([
            instance("orphan", "gone"),
            instance("healthy", "acme"),
            deployment_of("wd", "acme"),
            instance_of("stranded", "acme", "gone"),
        ])
        .await;
    let kubeconfig = federation.copies.scratch.path("projects");
    let point_at =
        |plane: &ControlPlane, user| std::fs::copy(plane.kubeconfig(user), &kubeconfig).unwrap();
    point_at(&federation.projects, "nobody");
    let guard = Guard::register(
        &federation.copies,
        &reclaiming_config(&kubeconfig, "0s"),
        &[],
    )
    .await;
    let nothing_happens = async |federation: &Federation, cause: &str, sweeps| {
        federation
            .copies
            .api
            .create_dry_run(&instance("new", "gone"))
            .await
            .warned(cause);
        wait_for_sweeps(&guard, sweeps).await;
        assert_eq!(
            federation.names().await,
            "wd healthy orphan stranded",
            "{cause}"
        );
        assert_eq!(
            guard
                .metric_so_far("orphan_sweep_blocked", &["Instance", "unreadable"])
                .await,
            1.0
        );
    };
    nothing_happens(&federation, "cannot get resource", 3.0).await;

    point_at(&federation.copies, "churnguard");
    nothing_happens(&federation, "does not serve", 3.0).await;

    // A cluster that has the CRD and no projects, as a wrong kubeconfig would find.
    federation
        .copies
        .add_crds(&[crd(&project(""), json!({}))])
        .await;
    until("it raises the alert", async || {
        guard
            .metric_so_far("orphan_sweep_blocked", &["Instance", "no-parents"])
            .await
            == 1.0
    })
    .await;
    wait_for_sweeps(&guard, 3.0).await;
    assert_eq!(federation.names().await, "wd healthy orphan stranded");

    federation.projects.servers.apiserver.signal("STOP");
    point_at(&federation.projects, "churnguard");
    nothing_happens(&federation, "in time", 1.0).await;
    federation.projects.servers.apiserver.kill();
    nothing_happens(&federation, "cannot be reached", 3.0).await;

    federation.projects.restart_apiserver(&[]).await;
    until("the orphans go once it can see", async || {
        federation.names().await == "wd healthy"
    })
    .await;
}

#[tokio::test]
async fn some_orphans_are_spared_and_a_stuck_one_is_deleted_once() {
    let federation = Federation::start().await;
    let Federation {
        copies, projects, ..
    } = &federation;
    let stuck = merged(
        &instance("stuck", "gone"),
        json!({"metadata": {"finalizers": ["example.com/never"]}}),
    );
    let kept = merged(
        &instance("kept", "gone"),
        annotations(json!({"churnguard.dev/keep": "Under audit."})),
    );
    let unparsed = merged(
        &instance_of("unparsed", "", "gone"),
        labels(json!({PROJECT_LABEL: "gone"})),
    );
    copies
        .api
        .create_all([
            stuck,
            kept,
            unparsed,
            instance("returning", "back"),
            instance("replaced", "gone"),
            deployment_of("wd", "acme"),
        ])
        .await;
    let guard = federation.guard("5s").await;
    until("all are reported", async || {
        guard.metric_so_far("orphans", &["Instance"]).await == 5.0
    })
    .await;

    projects.api.create(&project("back")).await.ok();
    copies.api.delete(&instance("replaced", "")).await.ok();
    copies
        .api
        .create(&instance("replaced", "acme"))
        .await
        .quiet();
    for _ in 0..2 {
        federation.wait_for_a_full_grace_period().await;
    }
    assert_eq!(
        federation.names().await,
        "wd kept replaced returning stuck unparsed"
    );
    assert_eq!(
        guard
            .logs("deleted an orphan")
            .iter()
            .filter(|line| line["name"] == "stuck")
            .count(),
        1
    );
    assert_eq!(guard.metric_if_any("api_errors_total", &[]).await, None);

    let events = copies.api.events("Orphaned").await;
    let on_stuck: Vec<_> = events
        .iter()
        .filter(|event| event["involvedObject"]["name"] == "stuck")
        .collect();
    assert!(
        on_stuck.len() == 1
            && on_stuck[0]["message"]
                .as_str()
                .unwrap()
                .contains("Project gone"),
        "{events:?}"
    );
    let scan = copies.churnguard(&format!(
        "scan --config {} -o json",
        guard.scratch.path("config.yaml")
    ));
    let findings = scan.json()["findings"].as_array().unwrap().clone();
    assert_eq!(
        findings
            .iter()
            .map(|found| format!("{} {}", found["name"], found["severity"]).replace('"', ""))
            .collect::<Vec<_>>(),
        ["kept warning", "stuck error", "unparsed error"]
    );
    assert!(
        scan.code == 1
            && findings[1]["rule"] == "orphan"
            && findings[1]["message"]
                .as_str()
                .unwrap()
                .contains("missing since 20")
    );
    copies
        .api
        .patch(
            &instance("stuck", ""),
            json!({"metadata": {"finalizers": null}}),
        )
        .await
        .quiet();
}

#[tokio::test]
async fn report_and_dry_run_delete_nothing_and_a_restart_begins_the_grace_period_again() {
    let federation = Federation::start().await;
    federation
        .copies
        .api
        .create_all((0..5).map(|number| instance(&format!("vm-{number}"), "gone")))
        .await;
    let config = |grace| reclaiming_config(&federation.projects.kubeconfig("churnguard"), grace);
    let guard = Guard::register(
        &federation.copies,
        &config("0s").replace("action: delete", "action: report"),
        &[],
    )
    .await;
    wait_for_sweeps(&guard, 3.0).await;
    guard.reconfigure(&(config("0s") + "mode: dry-run")).await;
    wait_for_sweeps(&guard, 5.0).await;
    assert_eq!(
        (
            guard.logged("would delete", 5).await.len(),
            guard.metric_so_far("orphans", &[]).await
        ),
        (5, 5.0)
    );
    assert_eq!(federation.names().await.split(' ').count(), 5);
    // Deleting the registration is the emergency switch.
    federation
        .copies
        .kubectl("delete validatingwebhookconfiguration churnguard", "")
        .ok();
    until("it notices", async || {
        guard.metric("unregistered_kinds", &[]).await > 0.0
    })
    .await;
    guard.reconfigure(&config("0s")).await;
    wait_for_sweeps(&guard, 3.0).await;
    assert_eq!(federation.names().await.split(' ').count(), 5);
    guard.process.signal("INT");
    guard.stop().await;

    let restarted = Instant::now();
    let guard = Guard::register(
        &federation.copies,
        &config("4s").replace(
            "sweepInterval: 200ms",
            "sweepInterval: 2s\n      maxDeletesPerSweep: 2",
        ),
        &[],
    )
    .await;
    until("the first are deleted", async || {
        guard.metric_so_far("actions_total", &["delete"]).await >= 2.0
    })
    .await;
    assert!(restarted.elapsed() >= Duration::from_secs(4));
    assert_eq!(federation.names().await, "vm-2 vm-3 vm-4");
}

async fn is_blocked(guard: &Guard, reason: &str) -> bool {
    guard
        .metric_if_any("orphan_sweep_blocked", &["Instance", reason])
        .await
        == Some(1.0)
}

#[tokio::test]
async fn deletes_nothing_unregistered_in_bulk_or_before_a_new_grace_period() {
    let federation = Federation::start().await;
    let Federation {
        copies, projects, ..
    } = &federation;
    let config = |grace| reclaiming_config(&projects.kubeconfig("churnguard"), grace);
    copies.api.create(&instance("orphan", "never")).await.ok();

    // As after the emergency stop, when a pod restarts.
    let unregistered = Guard::start(
        &config("1ms"),
        &["--kubeconfig", &copies.kubeconfig("churnguard")],
    )
    .await;
    until("the sweep is blocked", async || {
        is_blocked(&unregistered, "unregistered").await
    })
    .await;
    wait_for_sweeps(&unregistered, 3.0).await;
    assert_eq!(federation.names().await, "orphan");
    unregistered.stop().await;

    let guard = Guard::register(
        copies,
        &config("4s").replace("action: delete", "action: report"),
        &[],
    )
    .await;
    until("it sweeps", async || {
        guard.metric_if_any("orphans", &[]).await == Some(1.0)
    })
    .await;
    wait_for_sweeps(&guard, 22.0).await;
    let switched = Instant::now();
    guard.reconfigure(&config("4s")).await;
    until("the orphan goes", async || {
        federation.names().await.is_empty()
    })
    .await;
    assert!(switched.elapsed() >= Duration::from_secs(4));

    guard.reconfigure(&config("1ms")).await;
    copies
        .api
        .create_all((0..21).map(|number| instance(&format!("vm-{number}"), "acme")))
        .await;
    projects.api.delete(&project("acme")).await.ok();
    until("the sweep stops", async || {
        is_blocked(&guard, "too-many").await
    })
    .await;
    wait_for_sweeps(&guard, 3.0).await;
    assert_eq!(federation.names().await.split(' ').count(), 21);
}
