//! Background runs.

use super::*;

#[test]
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

#[test]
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

#[test]
async fn a_result_that_is_too_deep_is_kept_as_text() {
    let user = shared().await.user();
    deploy(&user, "nest", "def handle(n): return '[' * n + ']' * n, 200, {'content-type': 'application/json'}").await;
    for depth in [125, 126, 40_000] {
        let name = format!("deep-{depth}");
        start_job(&user, json!({"name": name, "function": "nest", "event": depth})).await;
        let job = finished(&user, &name).await;
        assert_eq!(job["result"].as_str().map(str::len), (depth > 125).then_some(depth * 2));
        assert_eq!(job["result_note"].as_str().is_some_and(|note| note.contains("125 levels")), depth > 125);
    }
    assert_eq!(column(&user, "/v1/jobs", "result_truncated").await, [true, false, false]);
}

#[test]
async fn a_result_is_whole_up_to_the_response_limit() {
    let user = shared().await.user();
    deploy(&user, "fill", "def handle(n): return {'text': 'x' * n} if n else b'\\xff\\x00'").await;
    let run = async |length: usize| {
        let job = start_job(&user, json!({"function": "fill", "event": length})).await;
        finished(&user, job["name"].as_str().unwrap()).await
    };
    for length in [100_000, 6_000_000] {
        let job = run(length).await;
        assert!(job["phase"] == "Succeeded" && job["result_truncated"] == false, "{}", job["error"]);
        assert!(job["result"] == json!({"text": "x".repeat(length)}));
    }
    assert_has(&user.read("/v1/jobs").await[0], json!({"result": null, "result_truncated": true}));
    assert_has(&run(34_000_000).await, json!({"phase": "Failed", "result": null}));
    assert_eq!(run(0).await["result_base64"], "/wA=");
}

#[test]
async fn long_numbers_keep_their_digits() {
    const DIGITS: &str = "123456789012345678901234567890";
    let user = shared().await.user();
    deploy(&user, "next", "def handle(event): return [event['n'], event['n'] + 1]").await;
    let body = format!(r#"{{"name": "next", "function": "next", "event": {{"n": {DIGITS}}}}}"#);
    user.post("/v1/jobs").body(body).await.expect(201);
    finished(&user, "next").await;
    for path in ["/v1/jobs/next", "/v1/jobs"] {
        let text = user.get(path).await.expect(200).text().replace(' ', "");
        assert!(text.contains(&format!(r#""result":[{DIGITS},123456789012345678901234567891]"#)), "{text}");
    }
}

const AS_ASKED: &str = "def handle(event): return 'x' * event.get('size', 1), event['status']";

async fn run_job(user: &Client, name: &str, function: &str, event: Value) {
    start_job(user, json!({"name": name, "function": function, "event": event})).await;
    finished(user, name).await;
}

#[test]
async fn failed_jobs_are_kept_apart_from_successes() {
    needs!(OwnServer);
    keep_failures(Server::builder()).await;
}

#[test]
async fn failed_jobs_are_kept_apart_in_postgresql_too() {
    needs!(OwnServer, LocalEngine, Tool("postgres"));
    let mut postgres = Postgres::new().await;
    postgres.start().await;
    keep_failures(Server::builder().envs(postgres.settings())).await;
}

async fn keep_failures(settings: Builder) {
    let settings = settings.env("QUOTA_JOBS", "3").env("QUOTA_JOB_BYTES", "250k").flag("--failures-kept", "2");
    let server = settings.start().await;
    let user = server.user();
    for function in ["rare", "noisy"] {
        deploy(&user, function, AS_ASKED).await;
    }
    run_job(&user, "rare", "rare", json!({"status": 404})).await;
    for (kind, status) in [("bad", 500), ("good", 200)] {
        for number in 1..=4 {
            run_job(&user, &format!("{kind}-{number}"), "noisy", json!({"status": status})).await;
        }
    }
    assert_eq!(column(&user, "/v1/jobs", "name").await, ["good-4", "good-3", "good-2", "bad-4", "bad-3", "rare"]);
    assert_eq!(user.read("quota").await["jobs"], json!({"used": 3, "limit": 3}));

    for name in ["big-1", "big-2", "big-3"] {
        run_job(&user, name, "noisy", json!({"status": 200, "size": 100_000})).await;
    }
    assert_eq!(column(&user, "/v1/jobs", "name").await, ["big-3", "big-2", "bad-4", "bad-3", "rare"]);
}

#[test]
async fn a_job_that_is_cancelled_while_it_runs_is_in_history() {
    let user = shared().await.user();
    deploy(&user, "nap", "import time\ndef handle(event): time.sleep(25)").await;
    start_job(&user, json!({"name": "long", "function": "nap"})).await;
    job_in(&user, "long", &["Running"]).await;
    user.delete("/v1/jobs/long").await.expect(204);
    let latest = async || {
        user.read("/v1/functions/nap/invocations").await.get(0).filter(|call| call["running"] == false).cloned()
    };
    let error = r#"the job "long" was cancelled while it ran"#;
    let expected = json!({"source": "job", "status": 499, "failed": true, "error": error, "version": "1"});
    assert_has(&eventually("it is in history", latest).await, expected);
}

#[test]
async fn deleting_a_running_job_frees_its_slot_and_the_quota_holds() {
    needs!(OwnServer);
    let server = Server::builder()
        .env("QUOTA_JOBS", "2")
        .env("QUOTA_WAITING_JOBS", "2")
        .flag("--max-running-jobs", "1")
        .start()
        .await;
    let user = server.user();
    deploy(&user, "nap", "import time\ndef handle(seconds): time.sleep(seconds)").await;
    user.put("/v1/functions/nap").json(json!({"timeout_sec": 900})).await.expect(200);
    start_job(&user, json!({"name": "long", "function": "nap", "event": 800})).await;
    job_in(&user, "long", &["Running"]).await;
    start_job(&user, json!({"name": "short", "function": "nap", "event": 0})).await;
    user.post("/v1/jobs").json(json!({"function": "nap"})).await.expect_error(403, "waiting_jobs");
    assert_eq!(user.read("/v1/jobs/short").await["phase"], "Pending");
    assert_eq!(user.read("quota").await["waiting_jobs"], json!({"used": 2, "limit": 2}));

    user.delete("/v1/jobs/long").await.expect(204);
    assert_eq!(finished(&user, "short").await["phase"], "Succeeded");
    for name in ["third", "fourth"] {
        run_job(&user, name, "nap", json!(0)).await;
    }
    assert_eq!(column(&user, "/v1/jobs", "name").await, ["fourth", "third"]);
}

#[test]
async fn the_size_of_an_event_is_a_setting() {
    needs!(OwnServer);
    let server = Server::builder().flag("--max-job-event", "1Ki").start().await;
    let user = server.user();
    deploy(&user, "echo", ECHO).await;
    let job = |length| json!({"name": "echo", "function": "echo", "event": "x".repeat(length)});
    user.post("/v1/jobs").json(job(2000)).await.expect_error(413, "1 KB");
    start_job(&user, job(1000)).await;
    assert_eq!(finished(&user, "echo").await["result"], "x".repeat(1000));
}
