//! Who changed what.

use super::{change, path_of};
use crate::support::*;
use crate::v1::column;

/// `update function f`, the oldest first.
async fn changes(user: &Client, path: &str) -> Vec<String> {
    let line = |entry: &Value| ["action", "object", "name"].map(|field| entry[field].as_str().unwrap()).join(" ");
    user.read(path).await.as_array().unwrap().iter().rev().map(line).collect()
}

#[test]
async fn each_change_has_an_entry_with_its_fields_and_no_value() {
    needs!(Operator);
    let server = shared().await;
    let (user, other) = (server.user(), server.user());
    user.create("f", Python, &says("hi")).await;
    let patch = json!({"timeout": 7, "env_vars": {"API_KEY": "hunter2"}});
    let patched = user.patch("functions/f").json(patch).await.expect(200);
    let entry = &user.read("/v1/audit?limit=1").await[0];
    let request_id = patched.header("x-request-id").unwrap();
    assert_has(entry, json!({"actor": "demo", "address": "127.0.0.1", "request_id": request_id, "confirmed": true}));
    assert_eq!(entry["fields"], json!(["env_vars.API_KEY", "timeout"]));

    user.post_code("f", &says("again")).await.expect(409);
    user.post("timetriggers").json(json!({"name": "t", "functionName": "f", "cron": "@yearly"})).await.expect(201);
    user.delete("timetriggers/t").await.expect(200);
    change(server, &user, json!({"quotas": {"functions": 5}})).await;
    let by_operator = json!({"actor": "operator", "address": null, "fields": ["quotas.functions"]});
    assert_has(&user.read("/v1/audit").await[0], by_operator);
    user.delete("functions/f").await.expect(200);

    assert_eq!(changes(&user, "/v1/audit?name=t").await, ["create schedule t", "delete schedule t"]);
    let mut of_function = changes(&user, "/v1/audit?name=f").await;
    of_function.retain(|line| line.contains("function"));
    assert_eq!(of_function, ["create function f", "update function f", "delete function f"]);
    let ids = column(&user, "/v1/audit", "id").await;
    let page = format!("/v1/audit?limit=2&before={}", ids[0].as_str().unwrap());
    assert_eq!(column(&user, &page, "id").await, ids[1..3]);
    assert_eq!(other.read("/v1/audit").await, json!([]));
    user.delete("/v1/audit").await.expect(405);

    server.admin().delete(&path_of(&user)).await.expect(200);
    let kept = server.admin().read(&format!("/v1/admin/audit?tenant={}", user.namespace())).await;
    assert_eq!(kept.as_array().unwrap().len(), ids.len() + 1);
    assert!(!kept.to_string().contains("hunter2"));
    assert_eq!(user.read("/v1/audit").await, json!([]));
    let is_logged = |line: &str| [request_id, &user.namespace(), "API_KEY"].iter().all(|part| line.contains(part));
    if offered(OwnServer) {
        assert!(server.log().lines().any(is_logged) && !server.log().contains("hunter2"));
    }
}

#[test]
async fn no_change_is_made_while_its_entry_cannot_be_written() {
    needs!(OwnServer, LocalEngine, Tool("postgres"));
    let mut postgres = Postgres::new().await;
    postgres.start().await;
    let server = Server::builder().envs(postgres.settings()).start().await;
    let user = server.user();
    user.create("f", Python, &says("hi")).await;
    postgres.stop();
    user.delete("functions/f").await.expect_error(502, "database");
    assert_eq!(user.output("f").await, "hi");
}

#[test]
async fn a_tenant_cannot_fill_the_audit() {
    needs!(OwnServer, LocalEngine);
    let server = Server::builder().flag("--max-daily-changes", "5").start().await;
    let user = server.user();
    user.create("f", Python, &says("hi")).await;
    let mut answers = Vec::new();
    for timeout in 1..=6 {
        answers.push(user.patch("functions/f").json(json!({"timeout": timeout})).await);
    }
    assert_eq!(answers[0].status, 200);
    assert!(answers.pop().unwrap().expect_error(429, "5 a day").header("retry-after").is_some());

    // The last change that is allowed is an upload, which must still become active.
    let user = server.user();
    user.post("/v1/functions").json(json!({"name": "f", "runtime": "python"})).await.expect(201);
    for timeout in 1..=3 {
        user.patch("functions/f").json(json!({"timeout": timeout})).await.expect(200);
    }
    let code = zip(&[("handler.py", "def handle(event): return 'hi'")]);
    user.post("/v1/functions/f/upload").form(form(&[], "code", code)).await.expect(200);
    assert_eq!(crate::v1::settled(&user, "f").await["active_version"], "1");
    user.patch("functions/f").json(json!({"timeout": 9})).await.expect(429);
}
