//! Each call's entry and its logs.

use super::*;

const PRINTS: &str = "def main(event):
    print('saw', event.get('say'), '\\0')
    if event.get('fail'): raise ValueError('as asked')
    return 'done'";

#[test]
async fn each_call_has_its_own_logs_and_a_failure_its_trace() {
    let user = shared().await.user();
    user.create("talker", Python, PRINTS).await;
    let direct = user.call("talker").await.expect(200);
    let failed = user.post("/v1/functions/talker/invoke").json(json!({"say": "boom", "fail": true})).await.json();

    let calls = user.read("/v1/functions/talker/invocations").await;
    assert_has(&calls[0], json!({"id": failed["id"], "status": 500, "source": "invoke", "version": "1"}));
    assert_has(
        &calls[1],
        json!({"id": direct.header("x-request-id"), "status": 200, "source": "http", "cold_start": true, "error": null}),
    );
    assert!(calls[0]["error"].as_str().unwrap().contains("as asked") && calls[0].get("logs").is_none());
    assert!(calls[1]["duration_ms"].as_f64().unwrap() > 0.0);
    assert!(instant(&calls[0]["started_at"]) >= instant(&calls[1]["started_at"]));

    let entry = user.read(&format!("/v1/functions/talker/invocations/{}", failed["id"].as_str().unwrap())).await;
    let logs = entry["logs"].as_str().unwrap();
    assert!(logs.contains("saw boom") && logs.contains("line 3") && !logs.contains("saw None"), "{logs}");
    for missing in ["nonsense", "00000000-0000-7000-8000-000000000000"] {
        user.get(&format!("functions/talker/invocations/{missing}")).await.expect_error(404, "invocation");
    }
}

#[test]
async fn logs_are_paged_and_followed() {
    let user = shared().await.user();
    user.create("talker", Python, PRINTS).await;
    let mut ids = Vec::new();
    for say in 0..4 {
        let answer = user.post("/v1/functions/talker/invoke").json(json!({"say": say})).await.json();
        ids.push(answer["id"].as_str().unwrap().to_owned());
    }
    for (query, expected) in [
        ("logs?limit=2".to_owned(), [3, 2]),
        (format!("logs?limit=2&after={}", ids[0]), [2, 1]),
        (format!("logs?before={}", ids[2]), [1, 0]),
        (format!("invocations?limit=2&before={}", ids[3]), [2, 1]),
    ] {
        assert_eq!(
            column(&user, &format!("functions/talker/{query}"), "id").await,
            expected.map(|call| &*ids[call]),
            "{query}"
        );
    }
    assert!(user.read("functions/talker/logs").await[0]["logs"].as_str().unwrap().starts_with("saw 3"));
    assert_eq!(user.read(&format!("functions/talker/logs?after={}", ids[3])).await, json!([]));
    user.get("functions/talker/invocations?before=yesterday").await.expect_error(400, "before");
}

#[test]
async fn a_new_function_of_an_old_name_starts_with_nothing() {
    let user = shared().await.user();
    deploy(&user, "app", ECHO).await;
    start_job(&user, json!({"name": "task", "function": "app"})).await;
    finished(&user, "task").await;
    user.delete("functions/app").await.expect(200);
    declare(&user, "app").await;
    for path in ["functions/app/invocations", "functions/app/versions", "jobs"] {
        assert_eq!(user.read(&format!("/v1/{path}")).await, json!([]), "{path}");
    }
}

#[test]
async fn a_noisy_functions_oldest_calls_are_evicted_at_the_byte_quota() {
    needs!(OwnServer);
    fill_history(Server::builder()).await;
}

#[test]
async fn calls_are_evicted_in_postgresql_too() {
    needs!(OwnServer, LocalEngine, Tool("postgres"));
    let mut postgres = Postgres::new().await;
    postgres.start().await;
    fill_history(Server::builder().envs(postgres.settings())).await;
}

async fn fill_history(settings: Builder) {
    let server = settings.env("QUOTA_STORED_BYTES", "1000k").start().await;
    let user = server.user();
    let used = async || number(&user.read("quota").await["stored_bytes"]["used"]);
    for name in ["quiet", "noisy"] {
        user.create(name, Python, PRINTS).await;
    }
    let versions = used().await;
    let quiet = user.invoke("quiet", json!({})).await["id"].take();
    let failure = user.invoke("noisy", json!({"fail": true})).await["id"].take();
    let mut noisy = Vec::new();
    for _ in 0..5 {
        noisy.insert(0, user.invoke("noisy", json!({"say": "x".repeat(30_000)})).await["id"].take());
    }
    assert_eq!(column(&user, "functions/noisy/invocations", "id").await, [&noisy[..3], &[failure]].concat());
    assert_eq!(column(&user, "functions/quiet/invocations", "id").await, [quiet]);
    assert!((90_000..=100_000).contains(&(used().await - versions)));

    user.delete("functions/noisy").await.expect(200);
    assert!(used().await < versions + 1000);
}

#[test]
async fn history_jobs_and_metrics_agree_on_what_failed() {
    needs!(OwnServer);
    let server = Server::builder().flag("--calls-kept", "1").start().await;
    let user = server.user();
    deploy(&user, "app", "def handle(event): return 'as asked', int(event['status'])").await;
    let latest = async || user.read("/v1/functions/app/invocations").await[0].take();
    for (status, call_fails, job_fails) in [("404", false, true), ("503", true, true), ("200", false, false)] {
        user.invoke("app", json!({"status": status})).await;
        assert_has(&latest().await, json!({"source": "invoke", "failed": call_fails, "error": null}));
        start_job(&user, json!({"name": format!("job-{status}"), "function": "app", "event": {"status": status}}))
            .await;
        let job = finished(&user, &format!("job-{status}")).await;
        assert_eq!(job["phase"], if job_fails { "Failed" } else { "Succeeded" });
        assert_has(&latest().await, json!({"id": job["invocation_id"], "failed": job_fails, "error": job["error"]}));
    }
    assert_eq!(column(&user, "/v1/functions/app/invocations", "status").await, [200, 503, 503, 404]);

    let metrics = server.anonymous().get("/metrics").await.expect(200).text();
    for (source, outcome, count) in
        [("invoke", "answered", 2), ("invoke", "error_status", 1), ("job", "answered", 1), ("job", "error_status", 2)]
    {
        let line = format!("call_duration_seconds_count{{source=\"{source}\",outcome=\"{outcome}\"}} {count}\n");
        assert!(metrics.contains(&line), "{line} is not in {metrics}");
    }
}
