//! One owner for each namespace, and caps on new tenants.

use futures_util::future::join_all;

use super::issuer::{Key, claims};
use super::list;
use crate::support::*;

#[tokio::test]
async fn a_namespace_is_its_first_owners_also_after_a_restart() {
    needs!(OwnServer);
    let key = Key::ed();
    let jwt = |sub: &str| key.sign(&claims(json!({"sub": sub})));
    let mut server = Server::builder().flag("--jwt-public-key", key.pem_file()).start().await;
    let (cloud_user, demo_user) = (unique("cloud"), unique("demo"));
    list(&server, &jwt(&cloud_user)).await.expect(200);
    list(&server, &demo_user).await.expect(200);
    list(&server, &cloud_user).await.expect_error(401, "another identity");

    server.restart().await;
    for (owner, other) in [(jwt(&cloud_user), cloud_user), (demo_user.clone(), jwt(&demo_user))] {
        list(&server, &other).await.expect_error(401, "another identity");
        list(&server, &owner).await.expect(200);
    }

    let uuid = uuid::Uuid::new_v4().to_string();
    list(&server, &uuid).await.expect_error(401, "UUID");
    list(&server, &jwt(&uuid)).await.expect(200);

    let contested = unique("contested");
    let tokens = [jwt(&contested), contested];
    let replies = join_all((0..12).map(|turn| list(&server, &tokens[turn % 2]))).await;
    let statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    assert!(statuses == [200, 401].repeat(6) || statuses == [401, 200].repeat(6), "{statuses:?}");
}

#[tokio::test]
async fn a_taken_route_prefix_is_refused() {
    // Their SHA-256 hashes share the first 12 hex digits.
    let server = shared().await;
    let [first, second] = ["twin-196836decbeb", "twin-506e067bd13f"].map(|login| server.login(login));
    assert!(first.prefix() == second.prefix() && first.namespace() != second.namespace());
    first.get("functions").await.expect(200);
    second.get("functions").await.expect_error(401, "route prefix");
    first.get("functions").await.expect(200);
}

#[tokio::test]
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

#[tokio::test]
async fn a_public_route_is_found_among_invented_prefixes() {
    // The rule is above the engine, and this flood would stall the API server that other tests share.
    needs!(OwnServer, LocalEngine);
    let mut server = Server::builder().flag("--tenant-cache-size", "0").start().await;
    let owner = server.user();
    owner.create_with("hook", Python, "def main(): return 'found'", json!({"public": true})).await;
    server.restart().await;
    let anyone = server.anonymous();
    let paths = (0..120).map(|n| format!("/fn/{n:012x}/hook")).chain([owner.fn_path("hook")]);
    let mut replies = join_all(paths.map(|path| anyone.get(&path).into_future())).await;
    assert_eq!(replies.pop().unwrap().expect(200).text(), "found");
    assert!(replies.iter().all(|reply| reply.status == 401));
}
