//! Errors that the web framework would answer in its own words all have the API's shape.

use reqwest::multipart::Form;

use super::handlers::*;
use crate::support::*;

#[test]
async fn an_unknown_path_is_404() {
    let user = user_with_hello().await;
    for path in
        ["nothing", "functions/hello/nothing", "functions/Not_A_Name", "functions/%FF", "/v1/nothing", "/nothing"]
    {
        user.get(path).await.expect_error(404, "");
    }
    user.get("functions/absent").await.expect_error(404, "absent");
}

#[test]
async fn a_wrong_method_is_405_with_the_right_ones() {
    let user = user_with_hello().await;
    for (method, path, allowed) in [
        ("DELETE", "functions", &["GET", "POST"][..]),
        ("POST", "functions/hello", &["DELETE", "GET", "PATCH"]),
        ("GET", "functions/hello/invoke", &["POST"]),
        ("POST", "functions/hello/code", &["PUT"]),
        ("GET", "functions/hello/archive", &["PUT"]),
        ("GET", "functions/hello/timeout", &["PUT"]),
        ("PUT", "timetriggers", &["GET", "POST"]),
        ("POST", "timetriggers/nightly", &["DELETE", "GET", "PUT"]),
        ("GET", "ai/lint-archive", &["POST"]),
        ("POST", "quota", &["GET"]),
        ("POST", "/health", &["GET"]),
    ] {
        let reply = user.request(method, path).await.expect_error(405, "");
        let header = reply.header("allow").unwrap_or_default();
        let mut listed: Vec<_> = header.split(',').map(str::trim).filter(|method| *method != "HEAD").collect();
        listed.sort_unstable();
        assert_eq!(listed, allowed, "{reply:?}");
    }
}

#[test]
async fn a_body_that_is_not_a_json_object_is_400() {
    let user = user_with_hello().await;
    user.post("timetriggers").json(trigger(json!({}))).await.expect(201);
    let deep = "[".repeat(100_000);
    for (method, path) in [
        ("POST", "functions"),
        ("PATCH", "functions/hello"),
        ("PUT", "functions/hello/code"),
        ("PUT", "functions/hello/timeout"),
        ("POST", "timetriggers"),
        ("PUT", "timetriggers/nightly"),
    ] {
        for body in [&b""[..], b"{\"name\": ", b"{} {}", b"[]", b"null", b"\"text\"", b"{\"a\xff\": 1", deep.as_bytes()]
        {
            let request = user.request(method, path).header("Content-Type", "application/json");
            request.body(body.to_vec()).await.expect_error(400, "");
        }
    }
}

#[test]
async fn a_field_of_the_wrong_type_is_named() {
    let user = shared().await.user();
    for fields in [
        json!({"name": ["hello"]}),
        json!({"code": {"text": "x"}}),
        json!({"methods": 7}),
        json!({"timeout": [30]}),
        json!({"public": "perhaps"}),
        json!({"env_vars": ["A=1"]}),
    ] {
        let field = fields.as_object().unwrap().keys().next().unwrap().clone();
        let reply = user.post("functions").json(function(fields)).await.expect_error(400, &field);
        assert_eq!(reply.json()["field"], field);
    }
}

#[test]
async fn a_refused_value_comes_with_its_field_and_its_range() {
    let user = user_with_hello().await;
    for (change, members) in [
        (json!({"ttl": "soon"}), json!({"field": "ttl"})),
        (json!({"route": "/*/x"}), json!({"field": "route"})),
        (json!({"entrypoint": "nowhere.main"}), json!({"field": "entrypoint"})),
        (json!({"description": "x".repeat(1001)}), json!({"field": "description"})),
        (json!({"on_failure": "hello"}), json!({"field": "on_failure"})),
        (json!({"memory_mb": 1}), json!({"field": "memory_mb", "minimum": 32})),
        (json!({"concurrency": 0}), json!({"field": "concurrency", "minimum": 1, "limit": 1000})),
    ] {
        assert_has(&user.patch("functions/hello").json(change).await.expect(400).json(), members);
    }
    for (job, members) in [
        (json!({"function": "hello", "retries": 11}), json!({"field": "retries", "minimum": 0, "limit": 10})),
        (json!({"function": "hello", "delay": "soon"}), json!({"field": "delay"})),
        (json!({}), json!({"field": "function"})),
    ] {
        assert_has(&user.post("/v1/jobs").json(job).await.expect(400).json(), members);
    }
    assert_eq!(user.put("/v1/kv/visits?ttl=soon").json(json!(1)).await.expect(400).json()["field"], "ttl");
}

#[test]
async fn a_broken_form_is_400() {
    let user = user_with_hello().await;
    let unfinished = "--x\r\nContent-Disposition: form-data; name=\"name\"\r\n\r\nhalf";
    for content_type in ["multipart/form-data", "multipart/form-data; boundary=x", "multipart/form-data; boundary=y"] {
        user.post("functions").header("Content-Type", content_type).body(unfinished).await.expect_error(400, "");
    }
    let no_file = || Form::new().text("name", "other").text("language", "python");
    user.post("functions").form(no_file()).await.expect_error(400, "archive");
    user.put("functions/hello/archive").form(no_file()).await.expect_error(400, "archive");
    user.put("functions/hello/archive").json(json!({})).await.expect_error(400, "multipart");
}

#[test]
async fn a_huge_body_is_413() {
    let user = shared().await.user();
    let body = function(json!({"padding": " ".repeat(9 << 20)}));
    let refusal = user.post("functions").json(body).await.expect_error(413, "limit").json();
    assert!(refusal["limit"].as_u64().is_some_and(|bytes| bytes < 9 << 20), "{refusal}");
    assert_eq!(user.usage().await, [0; 4]);
}
