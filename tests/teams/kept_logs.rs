//! The logs of a job's attempts and of a schedule's last run, which outlast the function's history.

use crate::support::*;
use crate::v1::{column, deploy, finished, job_in, start_job};

const THIRD_TIME: &str = "def handle(event, context):
    attempt = context.request.headers.get('x-job-attempt')
    print('attempt', attempt, event.get('filler', 0) * 'x')
    if attempt == '1': raise ValueError('too early')
    return 'answer', 404 if attempt == '2' else 200";

async fn with_short_history() -> Server {
    Server::builder().flag("--calls-kept", "2").flag("--failures-kept", "0").start().await
}

async fn evict_history(user: &Client, function: &str) {
    for _ in 0..3 {
        user.post(&format!("/v1/functions/{function}/invoke")).json(json!({})).await.expect(200);
    }
    assert_eq!(column(user, &format!("/v1/functions/{function}/invocations"), "source").await, ["invoke", "invoke"]);
}

#[test]
async fn each_attempts_log_lasts_as_long_as_its_job() {
    needs!(OwnServer);
    let server = with_short_history().await;
    let user = server.user();
    deploy(&user, "flaky", THIRD_TIME).await;
    start_job(&user, json!({"name": "job", "function": "flaky", "retries": 1})).await;
    job_in(&user, "job", &["Failed"]).await;
    user.post("/v1/jobs/job/retry").await.expect(200);
    let job = finished(&user, "job").await;
    evict_history(&user, "flaky").await;

    assert_eq!(column(&user, "/v1/jobs/job/logs", "status").await, [500, 404, 200]);
    let attempts = user.read("/v1/jobs/job/logs").await;
    let first = attempts[0]["logs"].as_str().unwrap();
    assert!(first.starts_with("attempt 1") && first.contains("ValueError: too early"), "{first}");
    assert_has(&attempts[1], json!({"attempt": 2, "error": "the function answered with the status 404"}));
    assert_eq!([&attempts[0]["cause"], &attempts[1]["cause"]], [&Value::Null, &json!("error_status")]);
    assert_has(&attempts[2], json!({"logs": "attempt 3 \n", "error": null, "invocation_id": job["invocation_id"]}));
    user.delete("/v1/jobs/job").await.expect(204);
    user.get("/v1/jobs/job/logs").await.expect_error(404, "job");
}

#[test]
async fn the_logs_of_waiting_jobs_stay_within_their_quota() {
    needs!(OwnServer);
    let server = Server::builder().flag("--quota-job-bytes", "30000").start().await;
    let user = server.user();
    deploy(&user, "flaky", THIRD_TIME).await;
    start_job(&user, json!({"name": "job", "function": "flaky", "retries": 2, "event": {"filler": 20_000}})).await;
    finished(&user, "job").await;
    let logs = column(&user, "/v1/jobs/job/logs", "logs").await;
    let kept: Vec<_> = logs.iter().map(|log| !log.as_str().unwrap().contains("size quota")).collect();
    assert_eq!(kept, [true, false, true]);
    // A finished job's logs no longer count as waiting.
    start_job(&user, json!({"function": "flaky", "delay": "1h", "event": "x".repeat(29_000)})).await;
}

#[test]
async fn a_schedules_last_run_outlasts_history_and_a_change_of_function() {
    needs!(OwnServer);
    let server = with_short_history().await;
    let user = server.user();
    for name in ["old", "new"] {
        deploy(&user, name, &format!("def handle(event): print('{name} ran')")).await;
    }
    let fields = json!({"name": "yearly", "functionName": "old", "cron": "@yearly"});
    user.post("timetriggers").json(fields).await.expect(201);
    user.post("timetriggers/yearly/run").await.expect(200);
    user.put("timetriggers/yearly").json(json!({"functionName": "new"})).await.expect(200);
    evict_history(&user, "old").await;

    let run = user.read("timetriggers/yearly").await["last_run"].take();
    assert_eq!(run["function"], "old");
    let call = |function| format!("/v1/functions/{function}/invocations/{}", run["invocation_id"].as_str().unwrap());
    assert_has(&user.read(&call("old")).await, json!({"source": "cron", "status": 200, "logs": "old ran\n"}));
    user.get(&call("new")).await.expect(404);
    user.delete("timetriggers/yearly").await.expect(200);
    user.get(&call("old")).await.expect(404);
}
