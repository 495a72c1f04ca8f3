//! The sweep, and the Lease that elects the replica that runs it.

use sha2::{Digest, Sha256};

use super::adoption::made_by_others;
use super::*;
use crate::support::kubernetes::{DYNAMIC, NAMESPACE};

const LEADING: &str = "this replica is now the leader";

pub async fn leads(server: &Server) {
    eventually("it takes the Lease", async || server.log().contains(LEADING).then_some(())).await;
}

fn ours(name: &str, function: &str) -> Value {
    json!({"name": name, "labels": {"app.kubernetes.io/managed-by": "fission-console", "fission-console/function": function}})
}

#[test]
async fn the_sweep_deletes_what_is_ours_unused_and_old_and_nothing_else() {
    needs!(FissionEngine, OwnServer);
    let cluster = exclusive().await;
    let mut server = cluster.server().start().await;
    let (user, namespace) = made_by_others(&server, &cluster).await;
    let archives = || cluster.fission.archives_of(&namespace.name).len();
    for name in ["kept", "cut-short", "deleted"] {
        user.create(name, Python, &large(name)).await;
    }
    user.create("node", Node, "module.exports = async () => 'node';").await;
    let package = user.put_code("kept", &large("new")).await.expect(200).json()["package"].take();
    user.delete("functions/deleted").await.expect(200);

    user.post("timetriggers")
        .json(json!({"name": "tick", "functionName": "cut-short", "cron": "@daily"}))
        .await
        .expect(201);

    // What crashes leave: an unfinished create, objects with no owner, and an Environment deleted while in use.
    namespace
        .patch("functions/cut-short", json!({"metadata": {"annotations": {"fission-console/unfinished": "true"}}}))
        .await;
    namespace.create("Secret", json!({"metadata": ours("stray", "gone")})).await;
    namespace.create("Secret", json!({"metadata": ours("never-used", "kept")})).await;
    namespace.api.delete(&namespace.path("functions/node")).await;
    namespace.api.delete(&namespace.path("environments/python-agent-256")).await;
    namespace.create("Secret", json!({"metadata": {"name": "their-secret"}})).await;
    cluster.fission.store(Some(&namespace.name), b"their archive".into());
    user.get("functions/cut-short").await.expect(404);
    user.get("timetriggers/tick").await.expect(404);
    user.post_code("cut-short", &says("again")).await.expect_error(409, "being created");

    server.restart_with(|server| server.sweeping("1h")).await;
    namespace.wait_for_names("environments", &["nodejs-agent-256", "py", "python-agent-256"]).await;
    for object in ["functions/cut-short", "secrets/stray", "secrets/never-used", "packages/kept-pkg"] {
        namespace.get(object).await;
    }
    assert_eq!(archives(), 5);

    server.restart_with(|server| server.sweeping("1s")).await;
    let secret = namespace.get("functions/kept").await["spec"]["secrets"][0]["name"].take();
    namespace.wait_for_names("functions", &["kept", "theirs", "twin"]).await;
    namespace.wait_for_names("packages", &["code", package.as_str().unwrap()]).await;
    namespace.wait_for_names("secrets", &[secret.as_str().unwrap(), "their-secret"]).await;
    namespace.wait_for_names("httptriggers", &["kept-route", "their-route"]).await;
    namespace.wait_for_names("environments", &["py", "python-agent-256"]).await;
    eventually("one archive of ours is left", async || (namespace.names("configmaps").await.len() == 1).then_some(()))
        .await;
    assert_eq!(archives(), 2);
    assert_eq!(user.output("kept").await, "new");
}

#[test]
async fn a_tenant_that_cannot_be_swept_does_not_stop_the_sweep_of_the_next() {
    needs!(FissionEngine, OwnServer);
    let cluster = exclusive().await;
    let mut server = cluster.server().start().await;
    let mut namespaces = [tenant_of(&server, &cluster).await.1, tenant_of(&server, &cluster).await.1];
    namespaces.sort_by_key(|namespace| namespace.name.clone());
    let [refusing, next] = namespaces;
    let binding = format!("rolebindings/{}", refusing.names("rolebindings").await[0]);
    let subjects = refusing.get(&binding).await["subjects"].take();
    refusing.patch(&binding, json!({"subjects": null})).await;

    server.restart_with(|server| server.sweeping("1s")).await;
    let is_failure = |line: &str| line.contains("cannot sweep") && line.contains(&refusing.name);
    eventually("its sweep fails", async || server.log().lines().any(is_failure).then_some(())).await;
    next.create("Secret", json!({"metadata": ours("stray", "gone")})).await;
    next.wait_for_names("secrets", &[]).await;
    refusing.patch(&binding, json!({"subjects": subjects})).await;
}

#[test]
async fn an_upload_whose_answer_was_lost_is_found_by_its_hash() {
    needs!(FissionEngine, OwnServer);
    let cluster = exclusive().await;
    let server = cluster.server().sweeping("1s").start().await;
    let (user, namespace) = tenant_of(&server, &cluster).await;
    let store = |owner, file: &str| cluster.fission.store(owner, file.into());
    let lost = store(Some(&namespace.name), "ours");
    let kept = [store(Some(&namespace.name), "theirs"), store(Some("another-tenant"), "ours"), store(None, "ours")];
    for (name, file) in [("archive-stored", "ours"), ("archive-never-sent", "nowhere")] {
        let labels = json!({"app.kubernetes.io/managed-by": "fission-console", "fission-console/role": "archive"});
        let hash = json!({"fission-console/archive-sha256": hex::encode(Sha256::digest(file))});
        namespace.create("ConfigMap", json!({"metadata": {"name": name, "labels": labels, "annotations": hash}})).await;
    }
    // Any change makes the sweep visit this namespace.
    user.create("hello", Python, &says("hello")).await;

    namespace.wait_for_names("configmaps", &[]).await;
    let archives = cluster.fission.archives.lock();
    assert!(!archives.contains_key(&lost) && kept.iter().all(|id| archives.contains_key(id)));
}

#[test]
async fn a_changed_quota_reaches_an_inactive_tenant() {
    needs!(FissionEngine, OwnServer);
    let cluster = exclusive().await;
    let mut server = cluster.server().start().await;
    let (_, namespace) = tenant_of(&server, &cluster).await;
    server.restart_with(|server| server.env("QUOTA_PODS", "7").flag("--sweep-interval", "300ms")).await;
    let is_changed =
        async || (namespace.get("resourcequotas/fission-console").await["spec"]["hard"]["pods"] == "7").then_some(());
    eventually("the quota is rewritten", is_changed).await;
}

#[test]
async fn one_replica_holds_the_lease_and_the_other_reaps_once_it_dies() {
    needs!(FissionEngine, OwnServer);
    let cluster = exclusive().await;
    let replica = |name: &str| cluster.server().env("HOSTNAME", name).flag("--lease-duration", "8s").start();
    let mut first = replica("first").await;
    leads(&first).await;
    let second = replica("second").await;
    let (user, namespace) = tenant_of(&second, &cluster).await;
    user.create("hello", Python, &says("one")).await;
    assert_eq!(first.login(user.token()).output("hello").await, "one");
    user.put_code("hello", &says("two")).await.expect(200);
    // Another replica's reads go to the store, but its warm calls learn of a change from a watch.
    let there = first.login(user.token());
    assert_eq!(there.read("functions/hello").await["code"], says("two"));
    eventually("the new code answers there", async || (there.output("hello").await == "two").then_some(())).await;

    let lease = path(&format!("leases/{DYNAMIC}"), NAMESPACE);
    let holder =
        async || namespace.api.get(&lease).await.unwrap()["spec"]["holderIdentity"].as_str().unwrap().to_owned();
    assert!(holder().await.starts_with("first_") && !second.log().contains(LEADING));
    first.kill();
    let expired = json!({"metadata": {"annotations": {"fission-console/expires-at": "2020-01-01T00:00:00Z"}}});
    namespace.patch("functions/hello", expired).await;
    namespace.wait_for_no_functions().await;
    assert!(holder().await.starts_with("second_"));
}
