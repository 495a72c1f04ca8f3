//! The function model and its addresses. `console::tenants` has who may reach it.

use super::*;

#[test]
async fn a_function_is_declared_filled_changed_and_deleted() {
    let user = shared().await.user();
    let created = declare(&user, "hello").await;
    let defaults = json!({"name": "hello", "description": "", "runtime": "python3.11", "entrypoint": "handler.handle",
        "memory_mb": 256, "timeout_sec": 30, "env_vars": {}, "active_version": null, "status": "pending"});
    assert_has(&created, defaults);
    user.post("/v1/functions/hello/invoke").await.expect_error(409, "no code");
    user.post("/v1/functions").json(json!({"name": "hello", "runtime": "python"})).await.expect_error(409, "exists");

    let code = "import os\ndef handle(event, context): return os.environ.get('WORD', 'unset') + event.get('end', '')";
    let queued = upload(&user, "hello", &[("handler.py", code)]).await;
    assert_has(&queued, json!({"message": "build queued", "phase": "Pending", "version": "1"}));
    let key = queued["s3_key"].as_str().unwrap();
    assert!(key.starts_with(&format!("contexts/{}/hello/", user.sless())) && key.ends_with(".tar.gz"), "{key}");
    let mut model = settled(&user, "hello").await;
    assert_has(&model, json!({"status": "active", "active_version": "1", "id": created["id"]}));
    assert_eq!(user.output("hello").await, "unset");

    // Tools send back the whole model that they read.
    (model["env_vars"], model["description"]) = (json!({"WORD": "s3cret"}), json!("Привет"));
    let by_id = format!("/v1/namespaces/{}/functions/{}", user.sless(), created["id"].as_str().unwrap());
    let changed = user.put(&by_id).json(model).await.expect(200).json();
    assert_has(&changed, json!({"env_vars": {"WORD": "s3cret"}, "description": "Привет", "active_version": "1"}));
    let answer = user.post(&format!("{by_id}/invoke")).json(json!({"end": "!"})).await.expect(200);
    assert_has(&answer.json(), json!({"status": 200, "response_raw": "s3cret!", "id": answer.header("x-request-id")}));
    assert!(!user.read("functions").await.to_string().contains("s3cret"));

    assert_eq!(user.delete(&by_id).await.expect(204).text(), "");
    user.get("functions/hello").await.expect_error(404, "hello");
    assert_eq!(user.usage().await, [0; 4]);
}

#[test]
async fn both_apis_see_the_same_functions_newest_first() {
    let user = shared().await.user();
    user.create("b-console", Python, &says("from the console")).await;
    declare(&user, "c-v1").await;
    declare(&user, "a-v1").await;
    assert_eq!(column(&user, "/v1/functions", "name").await, ["a-v1", "c-v1", "b-console"]);
    assert_eq!(column(&user, "/v1/functions?limit=1&before=a-v1", "name").await, ["c-v1"]);
    assert_has(&user.read("/v1/functions/b-console").await, json!({"status": "active", "active_version": "1"}));
    assert_has(&user.read("functions/a-v1").await, json!({"name": "a-v1", "code": ""}));
    let answer = user.post("/v1/functions/b-console/invoke").await.expect(200).json();
    assert_eq!(answer["response_raw"], "from the console");
}

#[test]
async fn node_and_go_handlers_take_the_event() {
    let node = "exports.handle = async (event, context) => ({ sum: event.a + 1 });";
    let go = "package main\nfunc Handle(event map[string]any) (any, error) {\n\treturn map[string]any{\"sum\": event[\"a\"].(float64) + 1}, nil\n}";
    for (language, runtime, file, code) in [(Node, "nodejs20", "handler.js", node), (Go, "go1.23", "handler.go", go)] {
        if !offered(language) {
            continue;
        }
        let user = shared().await.user();
        user.post("/v1/functions").json(json!({"name": "sum", "runtime": runtime})).await.expect(201);
        upload(&user, "sum", &[(file, code)]).await;
        assert_has(&settled(&user, "sum").await, json!({"status": "active", "runtime": runtime}));
        let answer = user.invoke("sum", json!({"a": 1})).await;
        assert_eq!(answer["response_raw"].as_str().unwrap().trim(), r#"{"sum":2}"#, "{language}");
    }
}

#[test]
async fn bad_fields_are_named_and_nothing_is_made() {
    let user = shared().await.user();
    for (field, value, named) in [
        ("name", json!("Bad_Name"), "name"),
        ("name", json!(null), "name"),
        ("runtime", json!("cobol85"), "runtime"),
        ("runtime", json!(null), "runtime"),
        ("memory_mb", json!(1), "memory_mb"),
        ("timeout_sec", json!(-1), "timeout"),
        ("timeout_sec", json!(100_000), "timeout"),
        ("env_vars", json!({"1A": "x"}), "1A"),
        ("entrypoint", json!("../x.y"), "entrypoint"),
    ] {
        let mut fields = json!({"name": "hello", "runtime": "python3.11"});
        fields[field] = value;
        user.post("/v1/functions").json(fields).await.expect_error(400, named);
    }
    assert_eq!(user.read("/v1/functions").await, json!([]));
    user.get("/v1/functions?limit=none").await.expect_error(400, "limit");
    user.patch("/v1/functions").await.expect_error(405, "PATCH");
    declare(&user, "hello").await;
    user.put("/v1/functions/hello").json(json!({"name": "other"})).await.expect_error(400, "name");
}
