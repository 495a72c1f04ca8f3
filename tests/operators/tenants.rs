//! `/v1/admin/tenants` and `tenants`: reading tenants, their own quotas, suspension and deletion.

use std::time::Duration;

use chrono::TimeDelta;

use super::{change, path_of};
use crate::cli::Shell;
use crate::support::*;
use crate::tokens::{checking, issuer};
use crate::v1::{column, finished, start_job};

const FUNCTIONS: &str = "count/functions.fission.io";

#[test]
async fn only_the_operators_token_opens_the_operators_routes() {
    needs!(Operator);
    let server = shared().await;
    let user = server.user();
    user.create("f", Python, &says("hi")).await;
    let tenant = path_of(&user);
    for (method, path) in [
        ("GET", "/v1/admin/tenants"),
        ("GET", &tenant),
        ("PATCH", &tenant),
        ("DELETE", &tenant),
        ("GET", "/v1/admin/usage"),
        ("GET", "/v1/admin/audit"),
        ("GET", "/v1/admin/faults"),
        ("POST", "/v1/admin/resume"),
    ] {
        user.request(method, path).await.expect_error(401, "operator");
        server.anonymous().request(method, path).await.expect(401);
    }
    server.admin().get("functions").await.expect_error(401, "/v1/admin");
    assert_eq!(user.output("f").await, "hi");
    if offered(OwnServer) {
        assert!(!server.log().contains(ADMIN_TOKEN));
    }
}

#[test]
async fn without_an_operators_token_the_routes_do_not_exist() {
    needs!(OwnServer, LocalEngine);
    Server::builder().start().await.admin().get("/v1/admin/tenants").await.expect_error(404, "no such path");
    let refusal = Server::builder().env("CONSOLE_ADMIN_TOKEN", "guessable").refusal().await;
    assert!(refusal.contains("24") && !refusal.contains("guessable"), "{refusal}");
}

#[test]
async fn a_tenant_is_found_by_its_email_and_a_demo_login_is_not_stored() {
    needs!(OwnServer);
    let key = issuer::Key::ed();
    let server = checking("--jwt-public-key", key.pem_file()).env("CONSOLE_DEMO_LOGINS", "true").with_admin();
    let (server, email) = (server.start().await, format!("{}@example.com", unique("ada")));
    let claims = issuer::claims(json!({"email": email}));
    fission::end_with_test(namespace_of(claims["sub"].as_str().unwrap()));
    let (ada, demo, admin) = (server.login(&key.sign(&claims)), server.user(), server.admin());
    ada.create("f", Python, &says("hi")).await;
    demo.create("f", Python, &says("hi")).await;

    let path = format!("/v1/admin/tenants?email={}", email.to_uppercase());
    let found = eventually("it is listed", async || admin.read(&path).await.get(0).cloned()).await;
    assert_has(&found, json!({"email": email, "state": "active", "functions": 1, "quotas": {FUNCTIONS: {"used": 1}}}));
    assert_eq!(ada.read("/v1/audit").await[0]["actor"], email);
    assert_has(&admin.read(&path_of(&demo)).await, json!({"kind": "demo", "email": null}));

    let newest = column(&admin, "/v1/admin/tenants?limit=1", "namespace").await;
    let next = format!("/v1/admin/tenants?limit=1&before={}", newest[0].as_str().unwrap());
    assert!(column(&admin, &next, "namespace").await[0].as_str() < newest[0].as_str());
    for file in files_under(&server.data_dir()) {
        let text = String::from_utf8_lossy(&std::fs::read(&file).unwrap_or_default()).into_owned();
        assert!(!text.contains(demo.token()) && !text.contains(ADMIN_TOKEN), "{}", file.display());
    }
}

#[test]
async fn a_tenants_own_quota_holds_for_it_alone_until_it_is_reset() {
    needs!(Operator);
    let server = shared().await;
    let (user, other) = (server.user(), server.user());
    user.create("a", Python, &says("a")).await;
    other.create("a", Python, &says("a")).await;
    let default = user.read("/v1/quota").await;
    let limit = |quotas: &Value, kind: &str| number(&quotas[format!("count/{kind}.fission.io")]["limit"]);

    change(server, &user, json!({"quotas": {"functions": 1, "jobs": 0}})).await;
    user.post_code("b", &says("b")).await.expect_error(403, "quota");
    user.post("/v1/jobs").json(json!({"function": "a"})).await.expect_error(403, "jobs");
    other.create("b", Python, &says("b")).await;

    let quotas = json!({"functions": 3 * limit(&default, "functions"), "httptriggers": 7, "limits.memory": "48Gi"});
    let changed = change(server, &user, json!({"quotas": quotas})).await;
    assert_eq!(limit(&changed["quotas"], "packages"), 3 * limit(&default, "packages"));
    assert_has(&changed["own_quotas"], json!({"count/httptriggers.fission.io": 7, "limits.memory": "48Gi", "jobs": 0}));
    assert_has(&user.read("/v1/quota").await, json!({"limits.memory": {"limit": "48Gi"}}));
    user.create("b", Python, &says("b")).await;
    if on_fission() && offered(OwnServer) {
        let path = format!("/api/v1/namespaces/{}/resourcequotas", user.namespace());
        let hard = &fission::contract_cluster().await.kubernetes.api().list(&path).await[0]["spec"]["hard"];
        assert_has(hard, json!({"count/httptriggers.fission.io": "7", "limits.memory": "48Gi"}));
    }

    change(server, &user, json!({"quotas": {"stored_bytes": 1}})).await;
    user.put_code("b", &says("more")).await.expect_error(403, "stored");

    let names = ["functions", "httptriggers", "limits.memory", "jobs", "stored_bytes"];
    let reset = change(server, &user, json!({"quotas": Value::from_iter(names.map(|name| (name, Value::Null)))})).await;
    assert_eq!(reset["own_quotas"], json!({}));
    for (name, quota) in user.read("/v1/quota").await.as_object().unwrap() {
        assert_eq!(quota["limit"], default[name]["limit"], "{name}");
    }
}

#[test]
async fn a_wrong_change_names_its_cause_and_changes_nothing() {
    needs!(Operator);
    let server = shared().await;
    let (user, admin) = (server.user(), server.admin());
    user.create("f", Python, &says("hi")).await;
    for (body, cause) in [
        (json!({}), "required"),
        (json!({"quota": {}}), "quota"),
        (json!({"quotas": {"jobs": 5, "fnuctions": 1}}), "fnuctions"),
        (json!({"quotas": {"functions": -1}}), "whole number"),
        (json!({"quotas": {"limits.memory": "512m"}}), "Mi"),
        (json!({"quotas": {"jobs": 5}, "suspended": " "}), "reason"),
    ] {
        admin.patch(&path_of(&user)).json(body).await.expect_error(400, cause);
    }
    let tenant = admin.read(&path_of(&user)).await;
    assert_eq!((&tenant["state"], &tenant["own_quotas"]), (&json!("active"), &json!({})));
    admin.get(&path_of(&server.user())).await.expect_error(404, "tenant");
}

#[test]
async fn a_suspended_tenant_can_read_and_nothing_of_it_runs() {
    needs!(Operator);
    let server = shared().await;
    let (user, other) = (server.user(), server.user());
    let code = "import uuid\nprocess = uuid.uuid4().hex\ndef main(event): return process";
    user.create_with("f", Python, code, json!({"public": true, "ttl": "1h"})).await;
    other.create("f", Python, &says("hi")).await;
    let (process, expiry) = (user.output("f").await, instant(&user.read("functions/f").await["expires_at"]));
    let schedule = json!({"name": "often", "type": "cron", "function": "f", "schedule": "@every 1s"});
    user.post("/v1/triggers").json(schedule).await.expect(201);

    assert_eq!(change(server, &user, json!({"suspended": "Unpaid bill"})).await["state"], "suspended");
    for request in [
        user.post("functions/f/invoke").json(json!({})),
        user.post("timetriggers/often/run"),
        user.post("/v1/jobs").json(json!({"function": "f"})),
        user.post_code("g", &says("new")),
        user.put_code("f", &says("new")),
        user.delete("functions/f"),
    ] {
        assert_eq!(request.await.expect_error(403, "Unpaid bill").json()["code"], "suspended");
    }
    let stranger = server.anonymous().get(&user.fn_path("f")).await.expect(403);
    assert!(!stranger.text().contains("Unpaid"), "{stranger:?}");
    assert_eq!(user.read("/v1/account").await["suspension"]["reason"], "Unpaid bill");
    assert_eq!(user.read("/v1/functions/f/source").await[0]["content"], code);
    assert_eq!(other.output("f").await, "hi");

    let has_no_workers = async || (number(&user.read("quota").await["pods"]["used"]) == 0).then_some(());
    eventually("its workers are gone", has_no_workers).await;
    let quiet = async || {
        let before = user.used().await["calls"].take();
        tokio::time::sleep(Duration::from_secs(3)).await;
        (user.used().await["calls"] == before).then_some(before)
    };
    let calls = eventually("its schedule has stopped", quiet).await;

    change(server, &user, json!({"suspended": null})).await;
    eventually("its schedule runs again", async || (user.used().await["calls"] != calls).then_some(())).await;
    assert_ne!(user.output("f").await, process);
    assert!(instant(&user.read("functions/f").await["expires_at"]) >= expiry + TimeDelta::seconds(3));
    start_job(&user, json!({"name": "after", "function": "f"})).await;
    assert_eq!(finished(&user, "after").await["phase"], "Succeeded");
}

#[test]
async fn a_suspension_and_a_quota_outlive_a_restart() {
    needs!(OwnServer);
    let mut server = Server::builder().with_admin().start().await;
    let user = server.user();
    user.create("f", Python, &says("hi")).await;
    change(&server, &user, json!({"suspended": "Abuse", "quotas": {"functions": 77}})).await;
    server.restart().await;
    user.call("f").await.expect_error(403, "Abuse");
    assert_eq!(number(&user.read("quota").await[FUNCTIONS]["limit"]), 77);
}

#[test]
async fn replicas_agree_on_a_suspension() {
    needs!(OwnServer, FissionEngine);
    let first = fission::cluster().await.server().with_admin().start().await;
    let here = first.user();
    here.create("f", Python, &says("hi")).await;
    let there = fission::replica().await.login(here.token());
    there.until_warm("f").await;
    change(&first, &here, json!({"suspended": "Abuse"})).await;
    eventually("the other replica refuses", async || (there.call("f").await.status == 403).then_some(())).await;
    change(&first, &here, json!({"suspended": null})).await;
    there.until_warm("f").await;
}

#[test]
async fn the_command_line_does_the_same_on_a_remote_server() {
    needs!(Operator);
    let server = shared().await;
    let user = server.user();
    user.create("f", Python, &says("hi")).await;
    user.output("f").await;
    let (namespace, owner) = (user.namespace(), Shell::of(server, &user));
    let token = server.admin().token().into();
    let operator = Shell::with([("CONSOLE_ADMIN_URL", server.url()), ("CONSOLE_ADMIN_TOKEN", token)]);

    let changed = operator.json(&format!("tenants quota {namespace} functions=50 pods=default")).await;
    assert_eq!(changed["own_quotas"], json!({FUNCTIONS: 50}));
    operator.fails(&format!("tenants quota {namespace} functions"), &["functions=100"]).await;
    operator.ok(&format!("tenants suspend {namespace} 'Unpaid bill'")).await;
    assert!(operator.ok(&format!("tenants get {namespace}")).await.contains("Unpaid bill"));
    owner.fails("delete f --yes", &["Unpaid bill"]).await;
    operator.ok(&format!("tenants unsuspend {namespace}")).await;
    assert_eq!(owner.json("usage --from 2000-01-01 --to 2999-01-01").await["total"]["calls"], 1);
    assert!(owner.ok("audit").await.contains("create function f"));

    assert!(operator.ok(&format!("tenants delete {namespace}")).await.contains("1 function"));
    let bill = operator.ok(&format!("tenants usage --tenant {namespace} --from 2000-01-01 --csv")).await;
    assert!(bill.contains(&format!("\n{namespace},1,0,")), "{bill}");
    let audit = operator.json(&format!("tenants audit --tenant {namespace}")).await;
    assert_has(&audit[0], json!({"actor": "operator", "action": "delete", "object": "tenant"}));
}

#[test]
async fn a_nearly_full_store_refuses_only_those_above_an_equal_share() {
    needs!(OwnServer, LocalEngine);
    let server = Server::builder().env("CONSOLE_STORE_BUDGET", "100000").start().await;
    let (large, small) = (server.user(), server.user());
    let upload = async |user: &Client, name, size| {
        let archive = zip(&[("main.py", says("hi").into_bytes()), ("data", random_bytes(size))]);
        user.upload(name, Python, &archive, &[]).await
    };
    upload(&small, "a", 1_000).await.expect(201);
    upload(&large, "a", 84_000).await.expect(201);
    upload(&large, "b", 9_000).await.expect_error(507, "equal share");
    upload(&small, "b", 9_000).await.expect(201);
    upload(&small, "c", 30_000).await.expect(507);
    assert_eq!(large.names("functions").await, ["a"]);
}
