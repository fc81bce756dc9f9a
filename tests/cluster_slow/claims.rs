//! The Leases with which pods agree on a VPA's target.

use crate::harness::*;

#[tokio::test]
async fn a_claim_whose_write_never_lands_expires_and_is_collected() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, "", &[]).await;
    plane.api.create(&deployment("web")).await.quiet();
    let never_stored = review(
        &Value::Null,
        &merged(&vpa("ghost", "web"), json!({"metadata": {"uid": "u1"}})),
    );
    assert_eq!(
        guard
            .caller(https::Protocol::Http2)
            .await
            .post("/validate", never_stored.to_string())
            .await
            .ok()["response"]["allowed"],
        true
    );
    plane
        .api
        .create(&vpa("real", "web"))
        .await
        .refused(403, "ghost");
    until("the claim expires", async || {
        plane.api.create(&vpa("real", "web")).await.code == 201
    })
    .await;
    let claims = "/apis/coordination.k8s.io/v1/namespaces/churnguard/leases?labelSelector=churnguard.dev/role=vpa-claim";
    assert_eq!(plane.api.list(claims).await.len(), 1);
    until("the claim is collected", async || {
        plane.api.list(claims).await.is_empty()
    })
    .await;
    plane
        .api
        .create(&vpa("late", "web"))
        .await
        .refused(403, "real");
}
