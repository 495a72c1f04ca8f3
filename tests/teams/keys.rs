//! Keys: what each may do, and when it stops working.

use std::time::Duration;

use crate::support::*;

const SHOWS_HEADERS: &str = "def main(event, context): return dict(context.request.headers)";

async fn key(server: &Server, owner: &Client, fields: Value) -> Client {
    server.login(owner.post("/v1/keys").json(fields).await.expect(201).json()["key"].as_str().unwrap())
}

/// The scopes that allow an operation, as the manual gives them.
fn allowed_to(method: &str, path: &str) -> &'static [&'static str] {
    let is_call = path.ends_with("/invoke") || path.ends_with("/run");
    match method {
        _ if path.contains("/keys") || path.contains("/admin/") => &[],
        _ if path.contains("/kv") => &["state"],
        "GET" if path.ends_with("/account") => &["read", "invoke", "deploy", "state"],
        "GET" if path.contains("/jobs") && path.ends_with("/logs") => &["read", "deploy"],
        "GET" if path.contains("/jobs") => &["read", "invoke", "deploy"],
        _ if is_call || path.contains("/jobs") => &["invoke"],
        _ if method == "GET" || path.ends_with("lint-archive") => &["read", "deploy"],
        _ => &["deploy"],
    }
}

/// Also catches a route that is added later. Each request has an unknown parameter, so one that is allowed changes nothing.
#[test]
async fn every_documented_operation_against_every_kind_of_key() {
    let server = shared().await;
    let owner = server.user();
    owner.create("it", Python, &says("hello")).await;
    owner.post("timetriggers").json(json!({"name": "it", "functionName": "it", "cron": "@yearly"})).await.expect(201);
    owner.post("/v1/jobs").json(json!({"name": "it", "function": "it"})).await.expect(201);
    let mut scoped = Vec::new();
    for scope in ["read", "invoke", "deploy", "state"] {
        scoped.push((scope, key(server, &owner, json!({"name": scope, "scopes": [scope]})).await));
    }
    let limited = async |name| {
        key(server, &owner, json!({"name": name, "scopes": ["invoke", "deploy"], "functions": [name]})).await
    };
    let (of_it, of_another, revoked) = (limited("it").await, limited("another").await, limited("revoked").await);
    owner.delete("/v1/keys/revoked").await.expect(204);

    let (document, mut checked) = (owner.read("/openapi.json").await, 0);
    for (template, operations) in document["paths"].as_object().unwrap() {
        let is_managing = ["/console/api/", "/v1/", "/funcs/"].iter().any(|root| template.starts_with(root));
        if !is_managing || template == "/console/api/auth" {
            continue;
        }
        let path = template.replace("{ns}", &owner.sless()).replace("{name}", "it").replace(['{', '}'], "");
        let query = if path.ends_with("/invoke") { "version" } else { "surprise" };
        for method in operations.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let expect = async |key: &Client, is_allowed: bool| {
                let reply = key.request(&method, &format!("{path}?{query}=x")).await;
                let refusals: &[u16] = if path.contains("/admin/") { &[401, 404] } else { &[403] };
                let is_right = if is_allowed { reply.status == 400 } else { refusals.contains(&reply.status) };
                assert!(is_right, "{method} {template}, allowed: {is_allowed}: {reply:?}");
            };
            let scopes = allowed_to(&method, template);
            for (scope, key) in &scoped {
                expect(key, scopes.contains(scope)).await;
            }
            let is_about_none = template.ends_with("/account") || (method == "POST" && !template.contains("{name}"));
            let is_in_scope = scopes.iter().any(|scope| ["invoke", "deploy"].contains(scope));
            expect(&of_it, is_in_scope && (is_about_none || template.contains("{name}"))).await;
            expect(&of_another, is_in_scope && is_about_none).await;
            if !path.contains("/admin/") {
                revoked.request(&method, &path).await.expect_error(401, "revoked");
            }
            checked += 1;
        }
    }
    assert!(checked >= 60, "the document has only {checked} operations");
    for (scope, key) in &scoped {
        key.get(&owner.fn_path("it")).await.expect(if *scope == "invoke" { 200 } else { 403 });
    }
    for (key, status) in [(&of_it, 200), (&of_another, 403), (&revoked, 401)] {
        key.get("/fn/it").await.expect(status);
    }
}

#[test]
async fn a_key_for_one_function_reaches_no_other_through_a_body_or_an_id() {
    let server = shared().await;
    let owner = server.user();
    owner.create("other", Python, &says("other")).await;
    let key = key(server, &owner, json!({"name": "ci", "scopes": ["deploy", "invoke"], "functions": ["own"]})).await;
    key.create("own", Python, &says("own")).await;
    key.post("timetriggers").json(json!({"name": "t", "functionName": "own", "cron": "@yearly"})).await.expect(201);
    let id = async |name| owner.read(&format!("functions/{name}")).await["id"].as_str().unwrap().to_owned();
    let (own, other) = (id("own").await, id("other").await);
    key.get(&format!("/v1/functions/{own}")).await.expect(200);
    key.get("/v1/jobs?function=own").await.expect(200);

    let missing = "00000000-0000-8000-8000-000000000000";
    for (method, path, body) in [
        ("POST", "timetriggers", json!({"name": "u", "functionName": "missing", "cron": "@yearly"})),
        ("PUT", "timetriggers/t", json!({"functionName": "missing"})),
        ("POST", "/v1/triggers", json!({"type": "http", "function": "missing"})),
        ("POST", "/v1/triggers", json!({"type": "cron", "function": missing, "schedule": "@yearly"})),
        ("POST", "/v1/jobs", json!({"function": "missing"})),
        ("PATCH", "functions/own", json!({"on_failure": "missing"})),
        ("POST", &format!("/v1/functions/{missing}/invoke"), json!({})),
        ("POST", "functions", json!({"name": "new", "language": "python", "code": says("new")})),
        ("POST", "/v1/functions", json!({"name": "new", "runtime": "python"})),
        ("POST", "timetriggers", json!({"name": "u", "functionName": "other", "cron": "@yearly"})),
        ("PUT", "timetriggers/t", json!({"functionName": "other"})),
        ("POST", "/v1/triggers", json!({"type": "http", "function": other})),
        ("POST", "/v1/jobs", json!({"function": "other"})),
        ("PATCH", "functions/own", json!({"on_failure": "other"})),
        ("POST", &format!("/v1/functions/{other}/invoke"), json!({})),
        ("POST", "/v1/%66unctions/%6fther/invoke", json!({})),
    ] {
        key.request(method, path).json(body).await.expect_error(403, "these functions: own");
    }
    key.get("/v1/jobs?function=other").await.expect(403);
    key.get("/v1/jobs?function=own&function=other").await.expect(400);
    assert_has(&owner.read("/v1/audit").await[0], json!({"actor": "key:ci", "object": "schedule", "name": "t"}));
}

#[test]
async fn a_key_is_shown_once_and_goes_nowhere_else() {
    needs!(OwnServer);
    let mut server = Server::builder().flag("--log", "fission_console=debug").start().await;
    let owner = server.user();
    owner.create_with("f", Python, SHOWS_HEADERS, json!({"public": true, "env_vars": {"URL": "hunter2"}})).await;
    let key = key(&server, &owner, json!({"name": "ci", "scopes": ["read", "invoke"], "ttl": "1d"})).await;
    assert_has(&owner.read("keys").await[0], json!({"name": "ci", "functions": null, "last_used_at": null}));
    assert_has(&owner.read("/v1/audit").await[0], json!({"action": "create", "object": "key", "name": "ci"}));
    server.restart().await;

    for path in ["functions/f", "/v1/functions/f", "/v1/functions"] {
        let text = key.get(path).await.expect(200).text();
        assert!(text.contains(r#""URL":null"#) && !text.contains("hunter2"), "{text}");
    }
    let signed_in = server.anonymous().post("auth").json(json!({"token": key.token()})).await.expect(200).json();
    assert_has(&signed_in, json!({"namespace": owner.namespace(), "email": "key:ci"}));
    let entered = key.get("/funcs").await.expect(302);
    assert_eq!(
        (entered.header("location"), entered.header("set-cookie")),
        (Some(&*format!("/funcs/{}", owner.sless())), None)
    );
    server.anonymous().get(&format!("/funcs?token={}", key.token())).await.expect_error(403, "header");
    eventually("its use is stored", async || owner.read("keys").await[0]["last_used_at"].as_str().map(drop)).await;

    let (bearer, secret) = (format!("Bearer {}", key.token()), key.token().rsplit('_').next().unwrap());
    let called = server.anonymous().get(&owner.fn_path("f")).header("Authorization", &bearer).await.expect(200).text();
    let stored = std::process::Command::new("grep").args(["-r", "-D", "skip", secret]).arg(server.data_dir()).output();
    assert!(stored.unwrap().stdout.is_empty());
    for text in [called, key.output("f").await, owner.read("keys").await.to_string(), server.log()] {
        assert!(!text.contains(secret), "{text}");
    }
}

#[test]
async fn bad_keys_and_bad_requests_for_one_are_refused() {
    let server = shared().await;
    let owner = server.user();
    let good = key(server, &owner, json!({"name": "ci", "scopes": ["read"]})).await;
    let text = good.token();
    for mistyped in [&text[1..], &text[..text.len() - 1], &text.to_uppercase(), &format!("\"{text}\""), &text[7..]] {
        server.login(mistyped).get("functions").await.expect_error(401, "mistyped");
    }
    for (fields, status, cause) in [
        (json!({"name": "ci", "scopes": ["deploy"]}), 409, "ci"),
        (json!({"scopes": ["read"]}), 400, "name"),
        (json!({"name": "a", "scopes": []}), 400, "scopes"),
        (json!({"name": "a", "scopes": ["write"]}), 400, "write"),
        (json!({"name": "a", "scopes": ["read"], "functions": []}), 400, "functions"),
        (json!({"name": "a", "scopes": ["read"], "functions": ["*"]}), 400, "*"),
        (json!({"name": "a", "scopes": ["read"], "ttl": "soon"}), 400, "ttl"),
    ] {
        owner.post("/v1/keys").json(fields).await.expect_error(status, cause);
    }
    owner.delete("/v1/keys/a").await.expect_error(404, "key");
    server.user().delete("/v1/keys/ci").await.expect(404);
    for number in 1..50 {
        key(server, &owner, json!({"name": format!("key-{number}"), "scopes": ["read"]})).await;
    }
    owner.post("/v1/keys").json(json!({"name": "a", "scopes": ["read"]})).await.expect_error(403, "50");
    good.get("functions").await.expect(200);
}

#[test]
async fn a_key_can_be_revoked_during_a_suspension_and_goes_with_its_tenant() {
    needs!(OwnServer);
    let server = Server::builder().with_admin().start().await;
    let owner = server.user();
    let first = key(&server, &owner, json!({"name": "first", "scopes": ["read"]})).await;
    let second = key(&server, &owner, json!({"name": "second", "scopes": ["read"]})).await;
    let tenant = format!("/v1/admin/tenants/{}", owner.namespace());
    server.admin().patch(&tenant).json(json!({"suspended": "abuse"})).await.expect(200);
    owner.delete("/v1/keys/first").await.expect(204);
    first.get("functions").await.expect(401);
    second.get("functions").await.expect(200);
    server.admin().delete(&tenant).await.expect(200);
    second.get("functions").await.expect(401);
    eventually("the tenant is made again", async || (owner.get("keys").await.status == 200).then_some(())).await;
    second.get("functions").await.expect(401);
}

#[test]
async fn calls_with_a_key_need_no_database_and_another_replica_hears_of_a_revocation() {
    needs!(OwnServer, FissionEngine, Tool("postgres"), Tool("weed"));
    let (mut postgres, mut s3) = (Postgres::new().await, S3::new());
    tokio::join!(postgres.start(), s3.start());
    let start = || Server::builder().envs(postgres.settings()).envs(s3.settings()).start();
    let (first, second) = tokio::join!(start(), start());
    let owner = first.user();
    owner.create("f", Python, &says("hi")).await;
    let there = key(&second, &owner, json!({"name": "ci", "scopes": ["invoke"]})).await;
    assert_eq!(there.output("f").await, "hi");

    postgres.stop();
    assert_eq!(there.get("/fn/f").await.expect(200).text(), "hi");
    postgres.start().await;
    first.check("database", true).await;
    owner.delete("/v1/keys/ci").await.expect(204);
    let is_refused = async || (there.get("/fn/f").await.status == 401).then_some(());
    eventually_within(Duration::from_secs(5), "the other replica refuses it", is_refused).await;
}
