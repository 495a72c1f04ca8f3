//! Quotas, which must hold however many requests come together.

use futures_util::future::join_all;

use super::handlers::*;
use crate::support::*;

/// Posts ten more objects at once than the quota allows. Exactly the limit must get through.
async fn exceed_quota(user: &Client, path: &str, body: fn(Value) -> Value) -> Vec<String> {
    let resource = format!("count/{path}.fission.io");
    let limit = number(&user.read("quota").await[&resource]["limit"]);
    let post = |index| user.post(path).json(body(json!({"name": format!("n{index}")}))).into_future();
    for reply in join_all((0..limit + 10).map(post)).await.into_iter().filter(|reply| reply.status != 201) {
        let refusal = reply.expect_error(403, &resource).expect_error(403, &limit.to_string()).json();
        assert_has(&refusal, json!({"quota": resource, "limit": limit}));
    }
    let names = user.names(path).await;
    assert_eq!(names.len() as u64, limit);
    names
}

#[test]
async fn a_new_tenant_has_the_default_quotas() {
    let quota = shared().await.user().read("quota").await;
    for (resource, limit) in [
        ("count/functions.fission.io", "20"),
        ("count/packages.fission.io", "40"),
        ("count/httptriggers.fission.io", "20"),
        ("count/timetriggers.fission.io", "40"),
        ("pods", "30"),
        ("requests.cpu", "1"),
        ("limits.cpu", "12"),
        ("requests.memory", "2Gi"),
        ("limits.memory", "6Gi"),
        ("stored_bytes", "2147483648"),
        ("jobs", "200"),
        ("waiting_jobs", "10000"),
    ] {
        assert_eq!(quota[resource]["limit"].to_string().trim_matches('"'), limit, "{resource} in {quota}");
        assert_eq!(number(&quota[resource]["used"]), 0, "{resource} in {quota}");
    }
}

#[test]
async fn parallel_creates_stop_at_the_function_quota() {
    let user = shared().await.user();
    let names = exceed_quota(&user, "functions", function).await;
    let full = names.len() as u64;
    eventually("refused creates leave nothing", async || (user.usage().await == [full, full, full, 0]).then_some(()))
        .await;

    user.put(&format!("functions/{}/code", names[0])).json(json!({"code": says("new")})).await.expect(200);
    assert_eq!(user.output(&names[0]).await, "new");
    user_with_hello().await;
    user.delete(&format!("functions/{}", names[1])).await.expect(200);
    user.create("in-its-place", Python, &says("hello")).await;
}

#[test]
async fn parallel_creates_stop_at_the_time_trigger_quota() {
    exceed_quota(&user_with_hello().await, "timetriggers", trigger).await;
}

#[test]
async fn a_changed_quota_reaches_existing_tenants() {
    needs!(OwnServer);
    let mut server = Server::builder().env("QUOTA_FUNCTIONS", "1").start().await;
    let user = server.user();
    let create = |name: &str| user.post("functions").json(function(json!({"name": name})));
    create("first").await.expect(201);
    create("second").await.expect_error(403, "count/functions.fission.io");

    server.restart_with(|settings| settings.env("QUOTA_FUNCTIONS", "5").env("QUOTA_HTTPTRIGGERS", "2")).await;
    create("second").await.expect(201);
    create("third").await.expect_error(403, "count/httptriggers.fission.io");
    assert_eq!(user.names("functions").await, ["first", "second"]);
}

#[test]
async fn updates_never_use_up_the_package_quota() {
    needs!(OwnServer);
    let server = Server::builder().env("QUOTA_PACKAGES", "2").start().await;
    let user = server.user();
    user.create("hello", Python, &says("0")).await;
    for round in ["1", "2", "3", "4"] {
        user.put_code("hello", &says(round)).await.expect(200);
    }
    assert_eq!(user.output("hello").await, "4");
}
