//! Triggers of both kinds, and `/invoke/{id}`.

use super::*;

#[test]
async fn an_http_trigger_opens_the_function_while_it_is_enabled() {
    let server = shared().await;
    let (user, anyone) = (server.user(), server.anonymous());
    let invoke_path = format!("/invoke/{}", deploy(&user, "echo", ECHO).await["id"].as_str().unwrap());
    let closed = anyone.post(&invoke_path).await.expect_error(404, "not found");

    let trigger = user.post("/v1/functions/echo/triggers").json(json!({"type": "http"})).await.expect(201).json();
    assert_has(&trigger, json!({"type": "http", "function": "echo", "enabled": true}));
    assert!(trigger["url"].as_str().unwrap().ends_with(&invoke_path), "{trigger:#}");
    let answer = anyone.post(&invoke_path).json(json!({"a": 1})).await.expect(200);
    assert_eq!(answer.json(), json!({"a": 1}));
    assert_eq!(column(&user, "/v1/functions/echo/invocations", "id").await, [answer.header("x-request-id").unwrap()]);

    let path = format!("/v1/triggers/{}", trigger["name"].as_str().unwrap());
    for (enabled, status) in [(false, 404), (true, 200)] {
        assert_eq!(user.patch(&path).json(json!({"enabled": enabled})).await.expect(200).json()["enabled"], enabled);
        anyone.get(&invoke_path).await.expect(status);
    }
    user.delete(&format!("/v1/functions/echo/triggers/{}", trigger["id"].as_str().unwrap())).await.expect(204);
    anyone.post(&invoke_path).await.expect(404);
    user.delete("/v1/functions/echo").await.expect(204);
    assert_eq!(anyone.post(&invoke_path).await.text(), closed.text());
    anyone.get("/invoke/nonsense").await.expect_error(404, "not found");
}

#[test]
async fn a_console_route_is_listed_and_does_not_open_the_function() {
    let server = shared().await;
    let user = server.user();
    user.create("hello", Python, "def main(): raise ValueError('private words')").await;
    let invoke_path = format!("/invoke/{}", user.read("/v1/functions/hello").await["id"].as_str().unwrap());
    let trigger = user.read("/v1/triggers/hello-route").await;
    assert!(trigger["url"].as_str().unwrap().ends_with(&user.fn_path("hello")), "{trigger:#}");
    server.anonymous().get(&invoke_path).await.expect(404);

    user.patch("/v1/triggers/hello-route").json(json!({"enabled": false})).await.expect(200);
    user.call("hello").await.expect(404);
    user.patch("functions/hello").json(json!({"public_route": true})).await.expect(200);
    server.anonymous().get(&invoke_path).await.expect(404);
    user.patch("/v1/triggers/hello-route").json(json!({"enabled": true})).await.expect(200);
    assert!(!server.anonymous().get(&invoke_path).await.expect(500).text().contains("private words"));
}

#[test]
async fn a_cron_trigger_fires_and_shows_its_last_run() {
    let user = shared().await.user();
    deploy(&user, "tick", "def handle(event): print('tock')").await;
    let fields = json!({"name": "often", "type": "cron", "function": "tick", "schedule": "* * * * * *"});
    let trigger = user.post("/v1/triggers").json(fields).await.expect(201).json();
    assert_has(&trigger, json!({"type": "cron", "schedule": "* * * * * *", "enabled": true}));
    let last_run =
        async || user.read("/v1/triggers/often").await["last_run"]["invocation_id"].as_str().map(String::from);
    let call = eventually("the trigger has run", last_run).await;
    assert_has(
        &user.read(&format!("/v1/functions/tick/invocations/{call}")).await,
        json!({"source": "cron", "logs": "tock\n"}),
    );

    user.patch("/v1/triggers/often").json(json!({"enabled": false})).await.expect(200);
    assert_has(&user.read("timetriggers/often").await, json!({"cron": "* * * * * *", "enabled": false}));
    user.delete("/v1/triggers/often").await.expect(204);
    user.get("timetriggers/often").await.expect(404);
}

#[test]
async fn bad_triggers_are_refused() {
    let user = shared().await.user();
    declare(&user, "app").await;
    declare(&user, "other").await;
    user.post("/v1/triggers").json(json!({"name": "taken", "type": "http", "function": "app"})).await.expect(201);
    for (fields, status, named) in [
        (json!({"function": "app"}), 400, "type"),
        (json!({"type": "kafka", "function": "app"}), 400, "kafka"),
        (json!({"type": "http"}), 400, "function"),
        (json!({"type": "http", "function": "app", "schedule": "@daily"}), 400, "schedule"),
        (json!({"type": "cron", "function": "app"}), 400, "schedule"),
        (json!({"type": "cron", "function": "app", "schedule": "61 * * * *"}), 400, "61"),
        (json!({"type": "http", "function": "missing"}), 404, "missing"),
        (json!({"type": "cron", "function": "app", "schedule": "@daily", "name": "taken"}), 409, "taken"),
    ] {
        user.post("/v1/triggers").json(fields).await.expect_error(status, named);
    }
    user.patch("/v1/triggers/taken").json(json!({})).await.expect_error(400, "enabled");
    user.delete("/v1/functions/other/triggers/taken").await.expect_error(404, "taken");
    assert_eq!(column(&user, "/v1/triggers", "name").await, ["taken"]);
    assert_eq!(user.read("/v1/functions/other/triggers").await, json!([]));
}
