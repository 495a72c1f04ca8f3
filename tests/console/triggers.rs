//! Time triggers: keeping them, and their firing, as the function's history shows it.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::handlers::*;
use crate::support::*;

const EVERY_SECOND: &str = "* * * * * *";

async fn schedule(user: &Client, fields: Value) -> Value {
    user.post("timetriggers").json(trigger(fields)).await.expect(201).json()
}

async fn update(user: &Client, fields: Value) -> Value {
    let answer = user.put("timetriggers/nightly").json(fields).await.expect(200).json();
    assert_eq!(answer["updated"], true);
    answer["trigger"].clone()
}

/// The scheduled calls of `function` begun from `since` on, oldest first, once there are `count` of them.
async fn firings(user: &Client, function: &str, since: DateTime<Utc>, count: usize) -> Vec<Value> {
    eventually("the trigger fires", async || {
        let history = user.read(&format!("/v1/functions/{function}/invocations")).await;
        let counts = |call: &&Value| call["source"] == "cron" && instant(&call["started_at"]) >= since;
        let calls: Vec<_> = history.as_array().unwrap().iter().rev().filter(counts).cloned().collect();
        (calls.len() >= count).then_some(calls)
    })
    .await
}

#[test]
async fn a_trigger_is_created_read_listed_and_deleted() {
    let user = user_with_hello().await;
    assert_eq!(user.read("timetriggers").await, json!([]));
    let object = json!({"apiVersion": "fission.io/v1", "kind": "TimeTrigger",
        "metadata": {"name": "nightly", "namespace": user.namespace()},
        "spec": {"cron": "0 1 29 2 *", "functionref": {"type": "name", "name": "hello"}}});
    let shape = json!({"name": "nightly", "namespace": user.namespace(), "cron": "0 1 29 2 *", "method": "POST",
        "subpath": "", "function": "hello", "raw": object});
    assert_has(&schedule(&user, json!({"cron": "0 1 29 2 *"})).await, shape.clone());
    assert_has(&user.read("timetriggers/nightly").await, shape);
    assert_has(&user.read("timetriggers").await[0], object);

    let deleted = user.delete("timetriggers/nightly").await.expect(200).json();
    assert_has(&deleted, json!({"deleted": true, "name": "nightly"}));
    user.delete("timetriggers/nightly").await.expect_error(404, "nightly");
    assert_eq!(user.usage().await, [1, 1, 1, 0]);
}

#[test]
async fn an_update_keeps_the_fields_that_it_leaves_out() {
    let user = user_with_hello().await;
    user.create("other", Python, &says("other")).await;
    schedule(&user, json!({"method": "get", "subpath": "/daily"})).await;
    let mut expected = json!({"cron": "0 9 29 2 *", "method": "GET", "subpath": "/daily", "function": "hello"});
    assert_has(&update(&user, json!({"cron": "0 9 29 2 *"})).await, expected.clone());
    expected["function"] = "other".into();
    assert_has(&update(&user, json!({"functionName": "other"})).await, expected.clone());
    expected["subpath"] = "".into();
    assert_has(&update(&user, json!({"subpath": "", "cron": null})).await, expected.clone());

    user.delete("functions/hello").await.expect(200);
    assert_has(&user.read("timetriggers/nightly").await, expected);
    user.delete("functions/other").await.expect(200);
    user.get("timetriggers/nightly").await.expect_error(404, "nightly");
}

#[test]
async fn a_bad_trigger_is_refused_and_changes_nothing() {
    let user = user_with_hello().await;
    let before = schedule(&user, json!({})).await;
    user.post("timetriggers").json(trigger(json!({}))).await.expect_error(409, "nightly");
    for (field, value) in [("name", json!("Not A Name")), ("name", json!(null)), ("functionName", json!(null))] {
        user.post("timetriggers").json(trigger(json!({field: value}))).await.expect_error(400, field);
    }
    for (fields, status, cause) in [
        (json!({"functionName": "absent"}), 404, "absent"),
        (json!({"cron": "61 * * * *"}), 400, "61"),
        (json!({"method": "FETCH"}), 400, "FETCH"),
        (json!({"subpath": "/../other"}), 400, "subpath"),
        (json!({"subpath": "/%2e%2e/other"}), 400, "subpath"),
    ] {
        let second = merged(fields.clone(), json!({"name": "second"}));
        user.post("timetriggers").json(trigger(second)).await.expect_error(status, cause);
        user.put("timetriggers/nightly").json(fields).await.expect_error(status, cause);
    }
    assert_eq!(user.names("timetriggers").await, ["nightly"]);
    assert_eq!(user.read("timetriggers/nightly").await["raw"]["spec"], before["raw"]["spec"]);
}

/// Fission's timer appends the subpath to the function's name, so a bare `-2` would call `hello-2`.
#[test]
async fn a_subpath_cannot_name_another_function() {
    let created = schedule(&user_with_hello().await, json!({"subpath": "-2"})).await;
    assert_eq!(created["raw"]["spec"]["subpath"], "/-2");
}

#[test]
async fn a_trigger_fires_with_its_method_and_subpath() {
    let user = shared().await.user();
    user.create("hello", Python, "def main(event, context): print(context.request.method, context.request.path)").await;
    schedule(&user, json!({"cron": EVERY_SECOND, "method": "PUT", "subpath": "daily"})).await;
    let id = firings(&user, "hello", DateTime::UNIX_EPOCH, 2).await[0]["id"].as_str().unwrap().to_owned();
    let call = user.read(&format!("/v1/functions/hello/invocations/{id}")).await;
    assert!(call["logs"].to_string().contains("PUT /daily"), "{call}");
    eventually("last_run is shown", async || user.read("timetriggers/nightly").await["last_run"].as_object().cloned())
        .await;
    user.delete("functions/hello").await.expect(200);
}

#[test]
async fn a_trigger_can_be_run_now() {
    let user = user_with_hello().await;
    schedule(&user, json!({})).await;
    let answer = user.post("timetriggers/nightly/run").await.expect(200).json();
    assert_has(&answer, json!({"status": 200, "response_raw": "hello"}));
    firings(&user, "hello", DateTime::UNIX_EPOCH, 1).await;
}

#[test]
async fn a_paused_or_deleted_trigger_does_not_fire() {
    let user = user_with_hello().await;
    user.create("clock", Python, &says("tick")).await;
    schedule(&user, json!({"name": "clock", "functionName": "clock", "cron": EVERY_SECOND})).await;
    schedule(&user, json!({"name": "deleted", "cron": EVERY_SECOND})).await;
    schedule(&user, json!({"cron": EVERY_SECOND})).await;
    firings(&user, "hello", DateTime::UNIX_EPOCH, 1).await;

    user.delete("timetriggers/deleted").await.expect(200);
    assert_has(&update(&user, json!({"enabled": false})).await, json!({"enabled": false, "cron": EVERY_SECOND}));
    // Ticks already under way get two of the clock's to finish.
    firings(&user, "clock", Utc::now(), 2).await;
    let stopped = Utc::now();
    firings(&user, "clock", stopped, 3).await;
    assert_eq!(firings(&user, "hello", stopped, 0).await, [] as [Value; 0]);

    update(&user, json!({"enabled": true})).await;
    firings(&user, "hello", stopped, 1).await;
    for name in ["hello", "clock"] {
        user.delete(&format!("functions/{name}")).await.expect(200);
    }
}

#[test]
async fn one_triggers_calls_never_overlap() {
    let user = shared().await.user();
    user.create("hello", Python, "import time\ndef main(): time.sleep(3)").await;
    schedule(&user, json!({"cron": EVERY_SECOND})).await;
    let calls = firings(&user, "hello", DateTime::UNIX_EPOCH, 3).await;
    let gap = |pair: &[Value]| instant(&pair[1]["started_at"]) - instant(&pair[0]["started_at"]);
    assert!(calls.windows(2).all(|pair| gap(pair) >= TimeDelta::seconds(3)), "{calls:#?}");
    user.delete("functions/hello").await.expect(200);
}

#[test]
async fn a_trigger_survives_a_restart_and_its_missed_ticks_make_one_call() {
    needs!(OwnServer, LocalEngine);
    let mut server = Server::builder().start().await;
    let user = server.user();
    user.create("hello", Python, &says("hello")).await;
    schedule(&user, json!({"cron": EVERY_SECOND})).await;
    firings(&user, "hello", DateTime::UNIX_EPOCH, 1).await;
    server.kill();
    tokio::time::sleep(Duration::from_secs(6)).await;

    let back = Utc::now();
    server.restart().await;
    let mut calls = firings(&user, "hello", back, 4).await;
    calls.retain(|call| call["status"] == 200);
    let ticks_since = (Utc::now() - back).num_seconds() as usize + 1;
    assert!(calls.len() <= ticks_since + 1, "{} calls in {ticks_since} s", calls.len());
}
