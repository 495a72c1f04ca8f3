//! The kaniko Job, and an image on Fission's container executor.

use super::*;
use crate::support::fission::{Cluster, cluster};
use crate::support::kubernetes::{BUILDS, path};

async fn start(builder: Builder) -> (Pushing, Client, &'static Cluster) {
    needs!(FissionEngine);
    let pushing = Pushing::start(builder.flag("--kaniko-jobs", "100")).await;
    let user = pushing.user().await;
    (pushing, user, cluster().await)
}

/// The tenant's Jobs, or their pods.
async fn builds(cluster: &Cluster, user: &Client, kind: &str) -> Vec<Value> {
    let mut all = cluster.kubernetes.api().list(&path(kind, BUILDS)).await;
    all.retain(|object| object["spec"].to_string().contains(&user.sless()));
    all
}

/// Uploads code whose build does not end by itself. Gives the answer, and the Job's pod.
async fn held_upload(cluster: &Cluster, user: &Client) -> (Value, Value) {
    cluster.fission.held_builds.lock().insert(user.sless());
    let queued = upload(user, "app", &[("handler.py", "def handle(event): return 'new'")]).await;
    let running =
        async || builds(cluster, user, "pods").await.into_iter().find(|pod| pod["status"]["phase"] == "Running");
    (queued, eventually("the Job has a pod", running).await)
}

async fn await_no_job(cluster: &Cluster, user: &Client) {
    until_none("Jobs are left", async || builds(cluster, user, "jobs").await).await;
}

#[test]
async fn a_job_is_admitted_under_baseline_and_found_again_after_a_restart() {
    let (mut pushing, user, cluster) = start(Server::builder()).await;
    let api = cluster.kubernetes.api();
    let namespace = api.get(&path(&format!("namespaces/{BUILDS}"), "")).await.unwrap();
    assert_eq!(namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "baseline");
    let (queued, pod) = held_upload(cluster, &user).await;
    assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
    assert_eq!(pod["spec"]["volumes"].as_array().unwrap().len(), 1);
    assert!(!pod.to_string().contains(S3::SECRET));
    let context = format!("--context=s3://functions/console/{}", queued["s3_key"].as_str().unwrap());
    assert_eq!(pod["spec"]["containers"][0]["args"][0], context);
    let job = builds(cluster, &user, "jobs").await.remove(0);
    assert_eq!(job["spec"]["activeDeadlineSeconds"], 600);

    pushing.server.restart().await;
    let is_building = async || (user.read("functions/app/build").await["running"] == true).then_some(());
    eventually("the new server follows it", is_building).await;
    let uids = |jobs: Vec<Value>| jobs.iter().map(|job| job["metadata"]["uid"].clone()).collect::<Vec<_>>();
    assert_eq!(uids(builds(cluster, &user, "jobs").await), uids(vec![job]));
    cluster.fission.held_builds.lock().remove(&user.sless());
    assert_eq!(outcome(&user, &queued).await["active"], true);
    assert_eq!(user.output("app").await, "new");
    await_no_job(cluster, &user).await;

    // Nothing goes on with a deploy whose request has been cut off.
    cluster.fission.held_builds.lock().insert(user.sless());
    let deploy = tokio::spawn(user.put_code("app", "def handle(event): return 'lost'").try_send());
    eventually("it has a Job", async || builds(cluster, &user, "jobs").await.pop()).await;
    assert_eq!(user.read("functions/app/versions/2").await["status"], "building");
    pushing.server.restart().await;
    deploy.await.unwrap().unwrap_err();
    assert_failed(&user.read("functions/app/versions/2").await, "the server stopped before its image was made");
    cluster.fission.held_builds.lock().remove(&user.sless());
}

#[test]
async fn an_image_outlives_the_interpreter_that_it_was_built_for() {
    let index = crate::dependencies::index::Index::start();
    let builder = crate::dependencies::builder_with(&[("PIP_INDEX_URL", format!("{}/pip/", index.url))]);
    let (mut pushing, user, _) = start(builder).await;
    let code = "import greeting\ndef handle(event): return greeting.TEXT";
    outcome(&user, &upload(&user, "app", &[("requirements.txt", "greeting==1.0.0"), ("handler.py", code)]).await).await;
    let offline = format!("PIP_INDEX_URL=http://127.0.0.1:{}/", free_port());
    pushing
        .server
        .restart_with(|server| server.flag("--image-versions", "python=3.99").flag("--builder-env", offline))
        .await;
    assert!(user.output("app").await.contains("1.0.0"));
    user.post("functions/app/versions/1/activate").await.expect(200);
    assert_eq!(user.read("rebuilds").await, json!([]));
}

#[test]
async fn a_job_that_is_evicted_or_late_or_an_image_that_cannot_be_pulled_fails_the_version() {
    let (mut pushing, user, cluster) = start(Server::builder()).await;
    cluster.fission.failing_pulls.lock().insert(user.namespace());
    assert_failed(&upload_saying(&user, "first").await, "its image cannot be pulled: no basic auth credentials");
    cluster.fission.failing_pulls.lock().remove(&user.namespace());
    upload_saying(&user, "old").await;
    assert_eq!(user.output("app").await, "old");

    let (queued, pod) = held_upload(cluster, &user).await;
    let status = json!({"status": {"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."}});
    let status_path = path(&format!("pods/{}/status", pod["metadata"]["name"].as_str().unwrap()), BUILDS);
    cluster.kubernetes.api().patch(&status_path, status).await;
    assert_failed(&outcome(&user, &queued).await, "was evicted: The node was low on memory.");

    pushing.server.restart_with(|server| server.flag("--builder-timeout", "5s")).await;
    let queued = upload(&user, "app", &[("handler.py", "def handle(event): return 'new'")]).await;
    assert_failed(&outcome(&user, &queued).await, "the image was not built in 5 seconds");
    await_no_job(cluster, &user).await;
    assert_eq!(user.output("app").await, "old");
}

#[test]
async fn a_build_waits_while_the_most_jobs_run() {
    let (first, holder, cluster) = start(Server::builder()).await;
    held_upload(cluster, &holder).await;
    let second = Pushing::start(Server::builder().flag("--kaniko-jobs", "1").flag("--builder-timeout", "2s")).await;
    let user = second.user().await;
    assert_failed(&upload_saying(&user, "waits").await, "no builder of images became free in time");
    assert!(builds(cluster, &user, "jobs").await.is_empty());
    cluster.fission.held_builds.lock().remove(&holder.sless());
    drop(first);
}
