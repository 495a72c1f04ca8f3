//! Logins cost nothing to invent, so all that they make the server keep is capped.

use futures_util::future::join_all;

use super::issuer::{Double, Key, claims};
use super::{checking, list};
use crate::support::*;

#[test]
async fn the_number_and_the_rate_of_new_tenants_are_capped() {
    // A cluster's tenants are those of all the tests.
    needs!(OwnServer, LocalEngine);
    let mut server = Server::builder().flag("--max-tenants", "3").start().await;
    let stranger = server.user();
    server.anonymous().get(&stranger.fn_path("hook")).await.expect(401);
    let logins: Vec<_> = (0..10).map(|_| unique("user")).collect();
    let replies = join_all(logins.iter().map(|login| list(&server, login))).await;
    let admitted: Vec<_> = logins.iter().zip(&replies).filter(|(_, reply)| reply.status == 200).collect();
    assert_eq!(admitted.len(), 3);
    stranger.get("functions").await.expect_error(403, "--max-tenants");

    server.restart_with(|builder| builder.flag("--max-tenants", "100").flag("--new-tenants-per-minute", "1")).await;
    stranger.get("functions").await.expect(200);
    let refusal = server.user().get("functions").await.expect_error(429, "new tenants");
    assert!(refusal.header("retry-after").is_some());
    for (login, _) in admitted {
        list(&server, login).await.expect(200);
    }
}

#[test]
async fn a_public_route_is_found_among_invented_prefixes() {
    // The rule is above the engine, and this flood would stall the API server that other tests share.
    needs!(OwnServer, LocalEngine);
    let mut server = Server::builder().flag("--tenant-cache-size", "0").start().await;
    let owner = server.user();
    owner.create_with("hook", Python, &says("found"), json!({"public": true})).await;
    server.restart().await;
    let anyone = server.anonymous();
    let paths = (0..120).map(|n| format!("/fn/{n:012x}/hook")).chain([owner.fn_path("hook")]);
    let mut replies = join_all(paths.map(|path| anyone.get(&path).into_future())).await;
    assert_eq!(replies.pop().unwrap().expect(200).text(), "found");
    assert!(replies.iter().all(|reply| reply.status == 401));
}

#[test]
async fn the_token_cache_is_bounded() {
    needs!(OwnServer, LocalEngine);
    let (key, sub) = (Key::ed(), unique("sub"));
    let tokens: Vec<_> = (0..100).map(|number| key.sign(&claims(json!({"sub": sub, "jti": number})))).collect();
    let deck = Double::deck(&Vec::from_iter(&tokens)).await;
    let server = Server::builder().flag("--deck-url-test", &deck.url).flag("--token-cache-size", "5").start().await;
    for token in tokens.iter().chain(&tokens) {
        list(&server, token).await.expect(200);
    }
    // The cache evicts in batches, so it holds more for a moment.
    let asked_again = deck.asked().iter().filter(|token| tokens.contains(token)).count() - tokens.len();
    assert!(asked_again >= 25, "only {asked_again} of 100 tokens were forgotten");
}

#[test]
async fn the_tenant_cache_is_bounded() {
    // Only a cluster shows when a tenant is looked up.
    needs!(OwnServer, FissionEngine);
    let cluster = fission::cluster().await;
    let server = cluster.server().flag("--tenant-cache-size", "1").start().await;
    let users = [server.user(), server.user()];
    let lookups_after_a_visit_of_each = async || {
        for user in &users {
            user.read("functions").await;
        }
        let requests = users.iter().flat_map(|user| cluster.kubernetes.requests_about(&user.prefix()));
        requests.filter(|request| request.starts_with("list /api/v1/namespaces?")).count()
    };
    let at_first = lookups_after_a_visit_of_each().await;
    eventually("one is looked up again", async || (lookups_after_a_visit_of_each().await > at_first).then_some(()))
        .await;
}

#[test]
async fn an_idle_demo_tenant_is_deleted_with_all_it_has() {
    // On a cluster this would take the other tests' tenants.
    needs!(OwnServer, LocalEngine);
    let key = Key::ed();
    let mut server = checking("--jwt-public-key", key.pem_file()).start().await;
    let (cloud, demo) = (server.login(&key.sign(&claims(json!({})))), server.user());
    for user in [&cloud, &demo] {
        user.create("hello", Python, &says("hello")).await;
    }
    let stored_code = server.data_dir().join("objects/contexts").join(demo.sless());
    assert!(stored_code.exists());
    server.restart_with(|server| server.flag("--demo-tenant-idle", "2s")).await;
    eventually("it is removed", async || server.log().contains("removed an idle demo tenant").then_some(())).await;
    assert!(files_under(&stored_code).is_empty());
    assert_eq!(demo.names("functions").await, [""; 0]);
    assert_eq!(cloud.output("hello").await, "hello");
}
