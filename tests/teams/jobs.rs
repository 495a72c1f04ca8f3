//! The job queue, `on_failure`, a schedule's event and retries, and the filters of history.

use chrono::{SecondsFormat, TimeDelta, Utc};
use futures_util::{StreamExt, stream};

use crate::console::handlers::merged;
use crate::support::*;
use crate::v1::{ECHO, column, deploy, finished, job_in, redeploy, start_job};

const FAILS: &str = "def handle(event): raise ValueError('as asked')";
const AS_ASKED: &str = "def handle(event): return 'as asked', event['status']";

async fn set_on_failure(user: &Client, function: &str, target: &str) {
    user.put(&format!("/v1/functions/{function}")).json(json!({"on_failure": target})).await.expect(200);
}

async fn list(user: &Client, path: &str) -> Vec<Value> {
    user.read(path).await.as_array().unwrap().clone()
}

/// The oldest item of the list, once it has one.
async fn oldest(user: &Client, path: &str) -> Value {
    eventually(&format!("{path} lists something"), async || list(user, path).await.pop()).await
}

/// A cron that fires soon, and then not for a day.
fn once() -> String {
    (Utc::now() + TimeDelta::seconds(5)).format("%S %M %H * * *").to_string()
}

#[test]
async fn a_job_waits_for_its_time() {
    let user = shared().await.user();
    deploy(&user, "echo", ECHO).await;
    let tomorrow = (Utc::now() + TimeDelta::days(1)).to_rfc3339_opts(SecondsFormat::Secs, true);
    let large = "x".repeat(100_000);
    start_job(&user, json!({"name": "later", "function": "echo", "run_at": tomorrow, "event": large})).await;
    start_job(&user, json!({"name": "soon", "function": "echo", "delay": "1s", "event": {"n": 1}})).await;

    let soon = finished(&user, "soon").await;
    assert_has(&soon, json!({"event": {"n": 1}, "result": {"n": 1}}));
    assert!(instant(&soon["created_at"]) < instant(&soon["run_at"]));
    assert!(instant(&soon["run_at"]) <= instant(&soon["started_at"]));
    assert_has(&user.read("/v1/jobs/later").await, json!({"phase": "Pending", "run_at": tomorrow, "event": large}));
    assert_eq!(column(&user, "/v1/jobs", "event").await, [json!({"n": 1}), Value::Null]);

    for (fields, named) in [
        (json!({"delay": "1s", "run_at": tomorrow}), "not both"),
        (json!({"delay": "soon"}), "delay must be"),
        (json!({"run_at": "2027-01-01"}), "run_at must be"),
        (json!({"delay": "367d"}), "366 days"),
        (json!({"delay": "500000000000y"}), "366 days"),
    ] {
        user.post("/v1/jobs").json(merged(fields, json!({"function": "echo"}))).await.expect_error(400, named);
    }
}

#[test]
async fn a_failed_job_is_found_and_run_again() {
    let user = shared().await.user();
    deploy(&user, "app", FAILS).await;
    deploy(&user, "nap", "import time\ndef handle(event): time.sleep(25)").await;
    start_job(&user, json!({"name": "bad", "function": "app", "event": [7]})).await;
    start_job(&user, json!({"name": "later", "function": "app", "delay": "1d"})).await;
    start_job(&user, json!({"name": "long", "function": "nap"})).await;
    let failed = finished(&user, "bad").await;
    job_in(&user, "long", &["Running"]).await;
    for (query, names) in [
        ("phase=Failed", &["bad"][..]),
        ("phase=pending", &["later"]),
        ("phase=Running", &["long"]),
        ("function=app", &["later", "bad"]),
        ("function=nap&phase=Failed", &[]),
    ] {
        assert_eq!(column(&user, &format!("/v1/jobs?{query}"), "name").await, names, "{query}");
    }
    user.get("/v1/jobs?phase=done").await.expect_error(400, "phase");
    user.get("/v1/jobs?function=absent").await.expect_error(404, "absent");
    user.delete("/v1/jobs/long").await.expect(204);

    redeploy(&user, "app", ECHO).await;
    let again = user.post("/v1/jobs/bad/retry").await.expect(200).json();
    assert_has(&again, json!({"id": failed["id"], "phase": "Pending", "error": null, "finished_at": null}));
    assert_has(&finished(&user, "bad").await, json!({"phase": "Succeeded", "attempts": 2, "result": [7]}));
    assert_eq!(column(&user, "/v1/jobs?phase=Succeeded", "name").await, ["bad"]);
    for name in ["bad", "later"] {
        user.post(&format!("/v1/jobs/{name}/retry")).await.expect_error(409, "only a failed one");
    }
    assert_eq!(column(&user, "audit?name=bad", "action").await, ["update"]);
}

#[test]
async fn waiting_jobs_have_a_quota_of_their_own() {
    needs!(OwnServer);
    fill_the_queue(Server::builder()).await;
}

#[test]
async fn the_jobs_that_the_first_release_left_in_postgresql_are_listed_and_counted() {
    needs!(OwnServer, LocalEngine, Tool("postgres"));
    let mut postgres = Postgres::new().await;
    postgres.start().await;
    let (login, now) = (unique("user"), Utc::now().timestamp_micros());
    let (namespace, id) = (namespace_of(&login), |number: usize| format!("00000000-0000-7000-8000-{number:012}"));
    let (schema, function) = (include_str!("../../src/records/schema.sql"), id(0));
    postgres.query(&format!(
        "{schema} CREATE TABLE migrations (version BIGINT PRIMARY KEY); INSERT INTO migrations VALUES (1);
         INSERT INTO functions (namespace, id, created_at) VALUES ('{namespace}', '{function}', {now})"
    ));
    let phases = ["Pending", "Running", "Succeeded", "Failed"];
    for (index, phase) in phases.into_iter().enumerate() {
        let (id, name, finished) = (id(index + 1), phase.to_lowercase(), u8::from(index >= 2));
        let data = format!(
            r#"{{"id":"{id}","name":"{name}","function":"f","phase":"{phase}","retries":0,"attempts":1,"result":[1],
                "result_truncated":false,"error":null,"invocation_id":null,"created_at":"2026-01-01T00:00:00Z"}}"#
        );
        postgres.query(&format!(
            "INSERT INTO jobs VALUES ('{namespace}', '{name}', '{id}', '{function}', {finished}, '{data}')"
        ));
    }

    let server = Server::builder().envs(postgres.settings()).start().await;
    let user = server.login(&login);
    for phase in phases {
        let jobs = list(&user, &format!("/v1/jobs?phase={phase}")).await;
        assert_eq!(jobs.iter().map(|job| &job["phase"]).collect::<Vec<_>>(), [phase]);
    }
    assert_eq!(user.read("quota").await["waiting_jobs"]["used"], 2);
    user.delete("/v1/jobs/pending").await.expect(204);
    assert_eq!(user.read("quota").await["waiting_jobs"]["used"], 1);
    assert_eq!(user.read("/v1/jobs/failed/logs").await, json!([]));
    user.post("/v1/jobs/failed/retry").await.expect_error(409, "before events were kept");
    assert_eq!(user.post("/v1/kv/count").json(json!({"add": 1})).await.expect(200).json()["value"], 1);
}

#[test]
async fn waiting_jobs_are_counted_in_postgresql_too() {
    needs!(OwnServer, LocalEngine, Tool("postgres"));
    let mut postgres = Postgres::new().await;
    postgres.start().await;
    fill_the_queue(Server::builder().envs(postgres.settings())).await;
}

async fn fill_the_queue(settings: Builder) {
    let settings = settings.env("QUOTA_WAITING_JOBS", "2").env("QUOTA_JOBS", "1").env("QUOTA_JOB_BYTES", "10k");
    let server = settings.start().await;
    let user = server.user();
    let waiting = async || number(&user.read("quota").await["waiting_jobs"]["used"]);
    let later = |name: &str| json!({"name": name, "function": "app", "delay": "1d", "event": "x".repeat(6000)});
    deploy(&user, "app", AS_ASKED).await;
    for (name, status) in [("bad", 500), ("old", 200), ("new", 200)] {
        start_job(&user, json!({"name": name, "function": "app", "event": {"status": status}})).await;
        finished(&user, name).await;
    }
    start_job(&user, later("first")).await;
    user.post("/v1/jobs").json(later("second")).await.expect_error(403, "size of waiting jobs");
    start_job(&user, json!({"name": "second", "function": "app", "delay": "1d"})).await;
    user.post("/v1/jobs").json(json!({"function": "app"})).await.expect_error(403, "waiting_jobs");
    user.post("/v1/jobs/bad/retry").await.expect_error(403, "waiting_jobs");
    assert_eq!(column(&user, "/v1/jobs", "name").await, ["second", "first", "new", "bad"]);
    assert_eq!(column(&user, "/v1/jobs?phase=Failed&function=app", "name").await, ["bad"]);
    assert_eq!(column(&user, "functions/app/invocations?status=5xx&source=job", "status").await, [500]);

    for name in ["first", "new"] {
        user.delete(&format!("/v1/jobs/{name}")).await.expect(204);
    }
    assert_eq!(waiting().await, 1);
    start_job(&user, later("third")).await;
    user.delete("functions/app").await.expect(200);
    assert_eq!(waiting().await, 0);
}

#[test]
async fn a_burst_of_jobs_is_accepted_and_holds_up_no_other_write() {
    needs!(OwnServer);
    let server = Server::builder().env("CONSOLE_RATE_LIMIT", "23").start().await;
    let user = server.user();
    deploy(&user, "echo", ECHO).await;
    let start = |_| start_job(&user, json!({"function": "echo", "delay": "1d"}));
    assert_eq!(stream::iter(0..230).map(start).buffer_unordered(32).count().await, 230);
    assert_eq!(user.read("quota").await["waiting_jobs"], json!({"used": 230, "limit": 10_000}));
    user.delete("functions/echo").await.expect(200);
}

#[test]
async fn history_is_filtered_on_the_server() {
    let user = shared().await.user();
    deploy(&user, "app", AS_ASKED).await;
    let call = async |status: u16| user.invoke("app", json!({"status": status})).await["id"].take();
    let failure = call(503).await;
    stream::iter(0..1100).map(|_| call(200)).buffer_unordered(4).count().await;
    start_job(&user, json!({"name": "job", "function": "app", "event": {"status": 404}})).await;
    let job = finished(&user, "job").await;
    let (missing, between) = (call(404).await, job["created_at"].as_str().unwrap());

    let job = &job["invocation_id"];
    for (query, expected) in [
        ("status=failed".to_owned(), vec![job, &failure]),
        (format!("status=failed&before={}", job.as_str().unwrap()), vec![&failure]),
        ("status=5xx".to_owned(), vec![&failure]),
        ("status=404".to_owned(), vec![&missing, job]),
        ("source=job".to_owned(), vec![job]),
        (format!("since={between}&status=4xx&source=invoke"), vec![&missing]),
        (format!("since={between}&status=failed"), vec![job]),
        (format!("until={between}&status=failed"), vec![&failure]),
        ("status=ok&limit=1".to_owned(), vec![&missing]),
    ] {
        for path in ["functions/app/invocations", "/v1/functions/app/logs"] {
            let found = column(&user, &format!("{path}?{query}"), "id").await;
            assert_eq!(found.iter().collect::<Vec<_>>(), expected, "{path}?{query}");
        }
    }
    for (query, named) in [
        ("since=1h", "since must be"),
        ("status=bad", "status must be"),
        ("source=worker", "logs"),
        ("since=2027-01-02T00:00:00Z&until=2027-01-01T00:00:00Z", "later than"),
    ] {
        user.get(&format!("functions/app/invocations?{query}")).await.expect_error(400, named);
    }
}

#[test]
async fn a_jobs_last_failure_is_reported_once_and_starts_no_loop() {
    let user = shared().await.user();
    for (name, other) in [("work", "alert"), ("alert", "work")] {
        deploy(&user, name, FAILS).await;
        set_on_failure(&user, name, other).await;
    }
    start_job(&user, json!({"name": "order", "function": "work", "event": {"n": 1}, "retries": 1})).await;
    let job = finished(&user, "order").await;
    let report = oldest(&user, "/v1/jobs?function=alert&phase=Failed").await;
    let details = json!({
        "function": "work", "source": "job", "job": "order", "schedule": null, "event": {"n": 1},
        "attempts": 2, "error": job["error"], "invocation_id": job["invocation_id"],
    });
    assert_eq!([&report["event"], &report["failure_of"]], [&details, &json!("work")]);

    let name = report["name"].as_str().unwrap();
    user.post(&format!("/v1/jobs/{name}/retry")).await.expect(200);
    finished(&user, name).await;
    assert_eq!(column(&user, "/v1/jobs", "function").await, ["alert", "work"]);

    user.delete("functions/alert").await.expect(200);
    start_job(&user, json!({"name": "unheard", "function": "work"})).await;
    finished(&user, "unheard").await;
    let entry = oldest(&user, "functions/work/invocations?status=404").await;
    assert!(entry["error"].as_str().unwrap().starts_with("on_failure could not start \"alert\""), "{entry}");
}

#[test]
async fn a_schedules_last_failure_is_reported() {
    let user = shared().await.user();
    deploy(&user, "alert", ECHO).await;
    for name in ["plain", "stubborn"] {
        deploy(&user, name, "def handle(event): raise ValueError(event.get('say', 'nothing'))").await;
        set_on_failure(&user, name, "alert").await;
    }
    for (name, fields) in [("plain", json!({})), ("stubborn", json!({"event": {"say": "boom"}, "retries": 1}))] {
        let trigger = json!({"type": "cron", "name": name, "function": name, "schedule": once()});
        user.post("/v1/triggers").json(merged(trigger, fields)).await.expect(201);
    }
    let both = async || Some(column(&user, "/v1/jobs?phase=Succeeded", "result").await).filter(|all| all.len() == 2);
    let reports = eventually("both are reported", both).await;
    for (name, attempts, event, said) in
        [("plain", 1, Value::Null, "nothing"), ("stubborn", 2, json!({"say": "boom"}), "boom")]
    {
        let calls = column(&user, &format!("functions/{name}/invocations?source=cron"), "id").await;
        let report = reports.iter().find(|report| report["schedule"] == name).unwrap();
        assert_has(report, json!({"function": name, "source": "cron", "attempts": attempts, "event": event}));
        assert!(report["error"].as_str().unwrap().contains(said), "{report}");
        assert_eq!((calls.len(), &calls[0]), (attempts, &report["invocation_id"]));
    }
    user.post("timetriggers/stubborn/run").await;
    assert_eq!(list(&user, "/v1/jobs").await.len(), 2, "a run by hand has a caller to tell");
}

#[test]
async fn a_schedule_takes_an_event_and_retries_in_both_apis() {
    let user = shared().await.user();
    deploy(&user, "echo", "def handle(event): print(event.get('n')); return 'done'").await;
    let trigger = json!({"name": "tick", "functionName": "echo", "cron": "@every 1s", "event": {"n": 7}, "retries": 2});
    let created = user.post("timetriggers").json(trigger).await.expect(201).json();
    assert_has(&created, json!({"event": {"n": 7}, "retries": 2}));
    assert_eq!(created["next_runs"].as_array().unwrap().len(), 5);
    let printed = async |text: &str| {
        let has = async || column(&user, "functions/echo/logs?status=200", "logs").await.contains(&json!(text));
        eventually(&format!("a tick prints {text}"), async || has().await.then_some(())).await;
    };
    printed("7\n").await;

    let change = async |fields: Value| user.patch("/v1/triggers/tick").json(fields).await;
    assert_has(&change(json!({"enabled": false})).await.expect(200).json(), json!({"event": {"n": 7}, "retries": 2}));
    assert_eq!(user.read("timetriggers/tick").await["next_runs"], json!([]));
    change(json!({"retries": 11})).await.expect_error(400, "retries");
    change(json!({"event": "x".repeat(40_000)})).await.expect_error(413, "event");
    user.put("timetriggers/tick").json(json!({"method": "GET"})).await.expect_error(400, "event");
    let http = json!({"type": "http", "function": "echo", "event": {}});
    user.post("/v1/triggers").json(http).await.expect_error(400, "only a cron trigger");

    let cleared = change(json!({"enabled": true, "event": null, "retries": 0})).await.expect(200).json();
    assert_has(&cleared, json!({"event": null, "retries": 0}));
    printed("None\n").await;
    user.delete("timetriggers/tick").await.expect(200);
}
