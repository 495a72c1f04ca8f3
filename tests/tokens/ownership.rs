//! One owner for each namespace.

use futures_util::future::join_all;

use super::issuer::{Key, claims};
use super::{checking, list};
use crate::support::*;

#[test]
async fn a_namespace_is_its_first_owners_also_after_a_restart() {
    needs!(OwnServer);
    let key = Key::ed();
    let jwt = |sub: &str| key.sign(&claims(json!({"sub": sub})));
    let mut server = checking("--jwt-public-key", key.pem_file()).start().await;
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
    let replies = join_all((0..12).map(|index| list(&server, &tokens[index % 2]))).await;
    let statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    assert!(statuses == [200, 401].repeat(6) || statuses == [401, 200].repeat(6), "{statuses:?}");
}

#[test]
async fn a_taken_route_prefix_is_refused() {
    // Their SHA-256 hashes share the first 12 hex digits.
    let server = shared().await;
    let [first, second] = ["twin-196836decbeb", "twin-506e067bd13f"].map(|login| server.login(login));
    assert!(first.prefix() == second.prefix() && first.namespace() != second.namespace());
    first.get("functions").await.expect(200);
    second.get("functions").await.expect_error(401, "route prefix");
    first.get("functions").await.expect(200);
}
