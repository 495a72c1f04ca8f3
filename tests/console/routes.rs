//! Which function a path under `/fn` reaches.

use super::handlers::*;
use crate::support::*;

/// Creates a function that says its own name.
async fn route(user: &Client, name: &str, fields: Value) -> Value {
    user.create_with(name, Python, &says(name), fields).await
}

async fn reaches(user: &Client, path: &str) -> String {
    user.get(path).await.expect(200).text()
}

#[test]
async fn a_custom_route_answers_with_and_without_the_prefix() {
    let user = shared().await.user();
    let created = route(&user, "hello", json!({"route": "/api/hello"})).await;
    assert_eq!(created["route"], "/api/hello");
    for path in ["/fn/api/hello", &user.fn_path("api/hello"), created["url"].as_str().unwrap()] {
        assert_eq!(reaches(&user, path).await, "hello");
    }
    for path in ["hello", "api", "api/hello/more", "api/hellothere"] {
        user.call(path).await.expect_error(404, "");
    }
}

#[test]
async fn the_prefix_is_never_added_twice() {
    let user = shared().await.user();
    let own = format!("/{}/mine", user.prefix());
    assert_eq!(route(&user, "hello", json!({"route": own})).await["route"], own);
    assert_eq!(reaches(&user, &format!("/fn{own}")).await, "hello");
    user.post("functions").json(function(json!({"name": "twin", "route": "/mine"}))).await.expect_error(409, "/mine");
}

#[test]
async fn tenants_may_share_a_route_and_none_can_claim_anothers() {
    let (alice, bob) = (shared().await.user(), shared().await.user());
    route(&alice, "alice", json!({"route": "/hello"})).await;
    route(&bob, "bob", json!({"route": "/hello"})).await;
    let claim = json!({"name": "claim", "route": format!("/{}/hello", alice.prefix()), "public": true});
    let claimed = bob.post("functions").json(function(claim)).await;
    assert!([201, 400].contains(&claimed.status), "{claimed:?}");

    assert_eq!(reaches(&bob, "/fn/hello").await, "bob");
    assert_eq!(reaches(&alice, "/fn/hello").await, "alice");
    assert_eq!(reaches(&alice, &alice.fn_path("hello")).await, "alice");
    shared().await.anonymous().get(&alice.fn_path("hello")).await.expect_error(401, "token");
}

#[test]
async fn a_route_is_taken_method_by_method() {
    let user = shared().await.user();
    route(&user, "reader", json!({"route": "/items/{id}"})).await;
    route(&user, "writer", json!({"route": "/items/{id}", "methods": ["PUT"]})).await;
    for taken in ["/items/{id}", "/items/{other}"] {
        let third = json!({"name": "third", "route": taken, "methods": ["POST", "PUT"]});
        user.post("functions").json(function(third)).await.expect_error(409, "/items/");
    }
    assert_eq!(reaches(&user, "/fn/items/1").await, "reader");
    assert_eq!(user.put("/fn/items/1").await.expect(200).text(), "writer");
    let refused = user.delete("/fn/items/1").await.expect_error(405, "");
    let allowed = refused.header("allow").unwrap_or_default();
    assert!(allowed.contains("GET") && allowed.contains("PUT") && !allowed.contains("POST"), "{refused:?}");
}

#[test]
async fn parallel_creates_cannot_share_a_route() {
    let user = shared().await.user();
    let create = |name| user.post("functions").json(function(json!({"name": name, "route": "/one"}))).into_future();
    let replies = futures_util::future::join_all(["a", "b", "c", "d"].map(create)).await;
    let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [201, 409, 409, 409]);
}

#[test]
async fn parameters_arrive_decoded() {
    let user = shared().await.user();
    user.create_with("mirror", Python, ECHO_REQUEST, json!({"route": "/shops/{shop}/items/{id}"})).await;
    let seen = user.get("/fn/shops/%D0%B4%D0%BE%D0%BC/items/a%2Fb%20c%2541").await.expect(200).json();
    assert_eq!(seen["params"], json!({"shop": "дом", "id": "a/b c%41"}));
    user.get("/fn/shops/1/items").await.expect_error(404, "");
    user.get("/fn/shops//items/1").await.expect_error(404, "");
}

#[test]
async fn a_wildcard_takes_every_path_below_it() {
    let user = shared().await.user();
    user.create_with("mirror", Python, ECHO_REQUEST, json!({"route": "/files/*"})).await;
    // The last two are paths that Fission's images keep for themselves.
    for below in ["a", "a/b/c.txt", "v2/specialize", "healthz"] {
        let seen = user.get(&format!("/fn/files/{below}")).await.expect(200).json();
        assert_has(&seen, json!({"path": format!("/{below}"), "params": {"*": below}}));
    }
    user.get("/fn/filesystem").await.expect_error(404, "");
}

#[test]
async fn the_most_specific_route_wins() {
    let user = shared().await.user();
    for (name, path) in [("wildcard", "/a/*"), ("literal", "/a/new"), ("parameter", "/a/{id}")] {
        route(&user, name, json!({"route": path})).await;
    }
    for (path, name) in [("/fn/a/new", "literal"), ("/fn/a/7", "parameter"), ("/fn/a/7/8", "wildcard")] {
        assert_eq!(reaches(&user, path).await, name);
    }
}

#[test]
async fn a_public_wildcard_does_not_open_its_private_neighbours() {
    let (user, nobody) = (shared().await.user(), shared().await.anonymous());
    route(&user, "open", json!({"route": "/*", "public": true})).await;
    route(&user, "private", json!({})).await;
    assert_eq!(reaches(&nobody, &user.fn_path("anything")).await, "open");
    nobody.get(&user.fn_path("private")).await.expect_error(401, "token");
    nobody.get("/fn/anything").await.expect_error(401, "token");
}

#[test]
async fn a_public_route_checks_no_token() {
    let (server, user) = (shared().await, shared().await.user());
    route(&user, "open", json!({"public": true})).await;
    for caller in [server.anonymous(), server.login("short"), server.login("aaaa.bbbb.cccc"), server.user()] {
        assert_eq!(reaches(&caller, &user.fn_path("open")).await, "open");
    }
    server.anonymous().post(&user.fn_path("open")).await.expect_error(405, "");
}

#[test]
async fn a_route_that_could_escape_is_refused() {
    let user = shared().await.user();
    let long = "/a".repeat(2000);
    for route in [
        "/{",
        "/a/{x:(}",
        "/{x:a)|(.*}",
        "/a/{id:[0-9]+}",
        "/a/../b",
        "/a/%2e%2e/b",
        "/a/x{id}",
        "/a/*/b",
        "/{id}/{id}",
        "/a?b=1",
        "/a#b",
        "/a\nb",
        &long,
    ] {
        user.post("functions").json(function(json!({"route": route}))).await.expect_error(400, "route");
    }
    assert_eq!(user.usage().await, [0; 4]);
}
