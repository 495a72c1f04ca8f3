//! Background runs.

use super::*;

#[tokio::test]
async fn a_job_that_follows_an_upload_runs_that_code() {
    let user = shared().await.user();
    declare(&user, "echo").await;
    user.post("/v1/jobs").json(json!({"function": "echo"})).await.expect_error(409, "no code");
    upload(&user, "echo", &[("handler.py", ECHO)]).await;
    let job = start_job(&user, json!({"function": "echo", "event": {"text": "nul \0"}})).await;
    assert_has(&job, json!({"phase": "Pending", "attempts": 0, "started_at": null, "finished_at": null}));

    let name = job["name"].as_str().unwrap();
    let job = finished(&user, name).await;
    assert_has(&job, json!({"phase": "Succeeded", "attempts": 1, "result": {"text": "nul \0"}, "error": null}));
    assert!(instant(&job["started_at"]) <= instant(&job["finished_at"]));
    assert_has(
        &user.read("/v1/functions/echo/invocations").await[0],
        json!({"id": job["invocation_id"], "source": "job"}),
    );
    user.post("/v1/jobs").json(json!({"function": "echo", "name": name})).await.expect_error(409, "exists");
    user.post("/v1/jobs").json(json!({"function": "echo", "name": job["id"]})).await.expect_error(409, "exists");
    user.post("/v1/jobs").json(json!({"function": "echo", "retries": 11})).await.expect_error(400, "retries");
    user.post("/v1/jobs")
        .json(json!({"function": "echo", "event": "x".repeat(300_000)}))
        .await
        .expect_error(413, "event");
    user.delete(&format!("/v1/jobs/{name}")).await.expect(204);
    assert_eq!(user.read("/v1/jobs").await, json!([]));
}

#[tokio::test]
async fn a_job_is_retried_as_often_as_it_allows() {
    let user = shared().await.user();
    let code = "def handle(event, context):
    if int(context.request.headers['x-job-attempt']) < event['works_at']: raise ValueError('not yet')
    return 'at last'";
    deploy(&user, "flaky", code).await;
    start_job(&user, json!({"name": "lucky", "function": "flaky", "event": {"works_at": 2}, "retries": 5})).await;
    start_job(&user, json!({"name": "unlucky", "function": "flaky", "event": {"works_at": 3}, "retries": 1})).await;
    assert_has(
        &finished(&user, "lucky").await,
        json!({"phase": "Succeeded", "attempts": 2, "result": "at last", "error": null}),
    );
    let unlucky = finished(&user, "unlucky").await;
    assert_has(&unlucky, json!({"phase": "Failed", "attempts": 2}));
    assert!(unlucky["error"].as_str().unwrap().contains("not yet"));
    assert_eq!(column(&user, "/v1/jobs", "name").await, ["unlucky", "lucky"]);
    assert_eq!(column(&user, "/v1/jobs?before=unlucky", "name").await, ["lucky"]);
}

#[tokio::test]
async fn a_result_that_is_too_large_or_too_deep_is_kept_as_text() {
    let user = shared().await.user();
    deploy(&user, "nest", "def handle(n): return '[' * n + ']' * n, 200, {'content-type': 'application/json'}").await;
    for (depth, length) in [(127, 254), (40_000, 65_536)] {
        let name = format!("deep-{depth}");
        start_job(&user, json!({"name": name, "function": "nest", "event": depth})).await;
        let job = finished(&user, &name).await;
        assert_eq!(
            (job["result"].as_str().unwrap().len(), &job["result_truncated"]),
            (length, &json!(length < depth * 2))
        );
    }
}

#[tokio::test]
async fn deleting_a_running_job_frees_its_place_and_the_quota_holds() {
    needs!(OwnServer);
    let server = Server::builder().env("QUOTA_JOBS", "2").flag("--max-running-jobs", "1").start().await;
    let user = server.user();
    deploy(&user, "nap", "import time\ndef handle(seconds): time.sleep(seconds)").await;
    user.put("/v1/functions/nap").json(json!({"timeout_sec": 900})).await.expect(200);
    start_job(&user, json!({"name": "long", "function": "nap", "event": 800})).await;
    job_in(&user, "long", &["Running"]).await;
    start_job(&user, json!({"name": "short", "function": "nap", "event": 0})).await;
    user.post("/v1/jobs").json(json!({"function": "nap"})).await.expect_error(403, "jobs");
    assert_eq!(user.read("/v1/jobs/short").await["phase"], "Pending");
    assert_eq!(user.read("quota").await["jobs"], json!({"used": 2, "limit": 2}));

    user.delete("/v1/jobs/long").await.expect(204);
    assert_eq!(finished(&user, "short").await["phase"], "Succeeded");
    for name in ["third", "fourth"] {
        start_job(&user, json!({"name": name, "function": "nap", "event": 0})).await;
    }
    assert_eq!(column(&user, "/v1/jobs", "name").await, ["fourth", "third"]);
}

#[tokio::test]
async fn the_sizes_of_an_event_and_a_result_are_settings() {
    needs!(OwnServer);
    let server = Server::builder().flag("--max-job-event", "1Ki").flag("--max-job-result", "10").start().await;
    let user = server.user();
    deploy(&user, "echo", ECHO).await;
    let job = |length| json!({"name": "echo", "function": "echo", "event": "x".repeat(length)});
    user.post("/v1/jobs").json(job(2000)).await.expect_error(413, "1 KB");
    start_job(&user, job(1000)).await;
    let job = finished(&user, "echo").await;
    assert_eq!((job["result"].as_str().unwrap().len(), &job["result_truncated"]), (10, &json!(true)));
}
