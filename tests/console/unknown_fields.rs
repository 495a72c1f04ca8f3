//! Nothing sent is silently ignored: it is done, or refused by name. Our own models may be sent back.

use super::handlers::*;
use crate::support::*;

/// A tenant with the function `hello`, its time trigger `nightly` and its `http` trigger `hook`.
async fn user_with_triggers() -> Client {
    let user = user_with_hello().await;
    user.post("timetriggers").json(trigger(json!({}))).await.expect(201);
    user.post("/v1/triggers").json(json!({"name": "hook", "type": "http", "function": "hello"})).await.expect(201);
    user
}

async fn snapshot(user: &Client) -> Vec<Value> {
    let mut all = Vec::new();
    for path in ["functions", "timetriggers", "/v1/triggers", "/v1/jobs", "functions/hello/versions"] {
        all.push(user.read(path).await);
    }
    all
}

#[test]
async fn an_unknown_field_is_refused_with_the_nearest_known_one() {
    let user = user_with_triggers().await;
    let before = snapshot(&user).await;
    let cron = json!({"type": "cron", "function": "hello", "schedule": "@yearly"});
    for (method, path, good, field, nearest) in [
        ("POST", "functions", function(json!({"name": "new"})), "method", "methods"),
        ("PATCH", "functions/hello", json!({"timeout": 5}), "private", "public"),
        ("PATCH", "functions/hello", json!({}), "envVars", "env_vars"),
        ("PUT", "functions/hello/code", json!({"code": says("new")}), "entry_point", "entrypoint"),
        ("PUT", "functions/hello/timeout", json!({}), "timeout_sec", "timeout"),
        ("POST", "timetriggers", trigger(json!({"name": "new"})), "timezone", "cron"),
        ("PUT", "timetriggers/nightly", json!({}), "enable", "enabled"),
        ("POST", "auth", json!({"token": user.token()}), "Env", "env"),
        ("POST", "/v1/functions", json!({"name": "new", "runtime": "python"}), "timeout", "timeout_sec"),
        ("PUT", "/v1/functions/hello", json!({}), "memory", "memory_mb"),
        ("POST", "/v1/triggers", cron, "timezone", "schedule"),
        ("PATCH", "/v1/triggers/hook", json!({"enabled": false}), "disabled", "enabled"),
        ("POST", "/v1/jobs", json!({"function": "hello"}), "payload", "event"),
    ] {
        let named = format!("field \"{field}\"; the nearest known one is \"{nearest}\"");
        user.request(method, path).json(merged(good, json!({field: "1"}))).await.expect_error(400, &named);
    }
    for (method, path, zip_field) in [
        ("POST", "functions", "archive"),
        ("PUT", "functions/hello/archive", "archive"),
        ("POST", "ai/lint-archive", "archive"),
        ("POST", "/v1/functions/hello/upload", "code"),
        ("POST", "/v1/functions/hello/versions", "code"),
    ] {
        let body = form(&[("entry", "main.main")], zip_field, zip(&[("main.py", says("new"))]));
        let named = "field \"entry\"; the nearest known one is \"entrypoint\"";
        user.request(method, path).form(body).await.expect_error(400, named);
    }
    for (path, named) in [
        ("functions/hello/invocations?offset=10", "\"offset\"; the nearest known one is \"before\""),
        ("/v1/functions/hello/logs?limit=1&from=1h", "\"from\"; the nearest known one is \"since\""),
        ("/v1/functions/hello/source?ver=1", "\"ver\"; the nearest known one is \"version\""),
        ("functions?limit=1", "\"limit\"; this request takes none"),
    ] {
        user.get(path).await.expect_error(400, named);
    }
    user.delete("functions/hello?dry_run=true").await.expect_error(400, "dry_run");
    user.post("timetriggers/nightly/run").body("some text").await.expect_error(400, "takes no body");
    assert_eq!(snapshot(&user).await, before);
    user.post("timetriggers/nightly/run").json(json!({})).await.expect(200);
}

/// Also catches a route that is added later.
#[test]
async fn every_documented_operation_refuses_what_it_does_not_know() {
    let user = user_with_hello().await;
    let document = user.read("/openapi.json").await;
    let (admin, has_admin) = (shared().await.admin(), offered(Operator));
    let mut checked = 0;
    for (template, operations) in document["paths"].as_object().unwrap() {
        let managing = ["/console/api/", "/v1/", "/funcs"].iter().any(|root| template.starts_with(root));
        let is_operators = template.starts_with("/v1/admin/");
        if !managing || template.ends_with("/invoke") || (is_operators && !has_admin) {
            continue;
        }
        let path = template.replace("{ns}", &user.sless()).replace("{name}", "hello").replace(['{', '}'], "");
        let user = if is_operators { &admin } else { &user };
        for (method, operation) in operations.as_object().unwrap() {
            let method = method.to_uppercase();
            let reply = user.request(&method, &format!("{path}?surprise=1")).await;
            reply.expect_error(400, "unknown query parameter \"surprise\"");
            let (request, types) = (user.request(&method, &path), &operation["requestBody"]["content"]);
            // A value of state has no fields.
            if types["application/octet-stream"].is_object() {
                continue;
            }
            let request = match (types["multipart/form-data"].is_object(), path.starts_with("/v1")) {
                (true, v1) => {
                    let archive = zip(&[("main.py", says("new"))]);
                    request.form(form(&[("surprise", "1")], if v1 { "code" } else { "archive" }, archive))
                }
                (false, _) => request.json(json!({"surprise": 1})),
            };
            request.await.expect_error(400, "unknown field \"surprise\"");
            checked += 1;
        }
    }
    assert!(checked >= 60, "the document has only {checked} operations");
}

#[test]
async fn a_calls_query_is_the_functions_but_for_invokes_version() {
    let user = shared().await.user();
    user.create("hello", Python, "def main(event, context): return context.request.headers['x-fission-full-url']")
        .await;
    for path in ["functions/hello/invoke", "/v1/functions/hello/invoke"] {
        user.post(&format!("{path}?a=1&version=3")).await.expect_error(400, "version 3");
        let answer = user.post(&format!("{path}?anything=1")).json(json!({"any": "field"})).await.expect(200).json();
        assert!(answer["response_raw"].as_str().unwrap().ends_with("?anything=1"), "{answer}");
    }
    assert!(user.call("hello?version=3").await.expect(200).text().ends_with("?version=3"));
}

#[test]
async fn a_known_field_that_a_route_cannot_carry_out_is_refused() {
    let user = user_with_triggers().await;
    user.create("other", Python, &says("other")).await;
    let before = snapshot(&user).await;
    let code = |fields| merged(json!({"code": says("new")}), fields);
    for (method, path, body, named) in [
        ("POST", "functions", function(json!({"name": "new", "environment": "go-env"})), "environment"),
        ("PATCH", "functions/hello", json!({"environment": "go-env"}), "environment"),
        ("PUT", "functions/hello/code", code(json!({"name": "renamed"})), "name"),
        ("PUT", "functions/hello/code", code(json!({"language": "ruby"})), "language"),
        ("PUT", "functions/hello/timeout", json!({"timeout": 5, "name": "renamed"}), "name"),
        ("PUT", "timetriggers/nightly", json!({"name": "renamed", "enabled": false}), "name"),
        ("POST", "/v1/functions/hello/triggers", json!({"type": "http", "function": "other"}), "function"),
        ("PATCH", "/v1/triggers/hook", json!({"enabled": false, "name": "renamed"}), "name"),
        ("PATCH", "/v1/triggers/hook", json!({"enabled": false, "type": "cron"}), "type"),
        ("PATCH", "/v1/triggers/hook", json!({"enabled": false, "function": "other"}), "function"),
        ("PATCH", "/v1/triggers/hook", json!({"enabled": false, "schedule": "@daily"}), "schedule"),
    ] {
        user.request(method, path).json(body).await.expect_error(400, named);
    }
    let (archive, text) = (zip(&[("main.py", says("zipped"))]), says("text"));
    user.upload("new", Python, &archive, &[("code", &text)]).await.expect_error(400, "code or archive");
    let both = form(&[("code", &text)], "archive", archive);
    user.put("functions/hello/archive").form(both).await.expect_error(400, "code or archive");
    assert_eq!(snapshot(&user).await, before);
}

#[test]
async fn a_known_field_that_a_route_can_carry_out_is_done() {
    let user = user_with_triggers().await;
    let fields = json!({"timeout": 5, "description": "set", "public": false, "env_vars": {"A": "1"}});
    user.put("functions/hello/timeout").json(fields.clone()).await.expect(200);
    assert_has(&user.read("functions/hello").await, fields);

    for (ttl, expires) in [(json!("1d"), true), (json!(""), true), (json!(null), false)] {
        user.put("functions/hello/code").json(json!({"code": says("new"), "ttl": ttl})).await.expect(200);
        assert_eq!(user.read("functions/hello").await["expires_at"].is_string(), expires, "{ttl}");
    }

    let changed = user.patch("/v1/triggers/nightly").json(json!({"schedule": "0 4 29 2 *"})).await.expect(200).json();
    assert_has(&changed, json!({"schedule": "0 4 29 2 *", "enabled": true}));
    assert_has(&user.read("timetriggers/nightly").await, json!({"cron": "0 4 29 2 *", "enabled": true}));
}

#[test]
async fn a_model_sent_back_whole_changes_nothing() {
    let user = user_with_triggers().await;
    user.patch("functions/hello").json(json!({"ttl": "1d", "env_vars": {"A": "1"}})).await.expect(200);
    user.upload("zipped", Python, &zip(&[("main.py", says("zipped"))]), &[]).await.expect(201);
    user.post("/v1/functions").json(json!({"name": "empty", "runtime": "python3.11"})).await.expect(201);
    let mut routes = vec![("PUT", "timetriggers/nightly".to_owned(), "")];
    routes.extend(["nightly", "hook", "hello-route"].map(|name| ("PATCH", format!("/v1/triggers/{name}"), "")));
    for name in ["hello", "zipped", "empty"] {
        routes.extend(
            [("PATCH", ""), ("PUT", "/timeout")].map(|(method, below)| (method, format!("functions/{name}"), below)),
        );
        routes.push(("PUT", format!("/v1/functions/{name}"), ""));
    }
    let settings = |model| merged(model, json!({"updated_at": null, "raw": null}));
    for (method, path, below) in routes {
        let model = user.read(&path).await;
        user.request(method, &format!("{path}{below}")).json(model.clone()).await.expect(200);
        assert_eq!(settings(user.read(&path).await), settings(model), "{method} {path}{below}");
    }

    let model = user.read("/v1/functions/hello").await;
    let read_only = json!({"id": "x", "status": "failed", "active_version": "9", "expires_at": null});
    user.put("/v1/functions/hello").json(read_only).await.expect(200);
    assert_eq!(settings(user.read("/v1/functions/hello").await), settings(model));

    let edited = merged(user.read("functions/hello").await, json!({"code": says("edited")}));
    assert_eq!(user.patch("functions/hello").json(edited).await.expect(200).json()["version"], "2");
    assert_eq!(user.output("hello").await, "edited");
}

#[test]
async fn a_setting_names_further_fields_to_ignore() {
    needs!(OwnServer);
    let server = Server::builder().flag("--ignore-fields", "csrf, _,timeout").start().await;
    let user = server.user();
    user.create_with("hello", Python, &says("hello"), json!({"csrf": "x", "timeout": 7})).await;
    user.upload("zipped", Python, &zip(&[("main.py", says("zipped"))]), &[("csrf", "x")]).await.expect(201);
    // A route that knows the field still reads it.
    assert_eq!(user.read("functions/hello?_=1700000000").await["timeout"], 7);
    user.patch("functions/hello").json(json!({"csrf": "x", "private": true})).await.expect_error(400, "\"private\"");
    user.delete("functions/hello").json(json!({"csrf": "x"})).await.expect(200);
}
