//! A tenant belongs to the highest stand that has signed in to it.

use futures_util::future::join_all;
use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, Connection, Executor, SqliteConnection};

use super::issuer::{Double, Key, claims};
use super::{checking, cookie_of, list, sign_in};
use crate::support::*;

/// Two stands that each have a user with the same `sub`.
struct Cloud {
    sub: String,
    of_prod: String,
    of_test: String,
    prod: Double,
    test: Double,
}

impl Cloud {
    async fn new() -> Self {
        let sub = unique("sub");
        let [of_prod, of_test] = [(); 2].map(|()| Key::ed().sign(&claims(json!({"sub": sub}))));
        let (prod, test) = (Double::deck(&[&of_prod]).await, Double::deck(&[&of_test]).await);
        Self { sub, of_prod, of_test, prod, test }
    }

    fn server(&self) -> Builder {
        Server::builder().flag("--deck-url-prod", &self.prod.url).flag("--deck-url-test", &self.test.url)
    }

    /// What release 0.1.0 stored for this user. Returns the data folder.
    async fn stored_by_the_release(&self) -> std::path::PathBuf {
        let (namespace, hash) = (namespace_of(&self.sub), hex::encode(Sha256::digest(&self.sub)));
        let (folder, prefix) = (scratch("data"), &hash[..12]);
        if on_fission() {
            let labels = json!({"fission-console/prefix": prefix, "app.kubernetes.io/managed-by": "fission-console"});
            let annotations = json!({"fission-console/owner-kind": "jwt", "fission-console/owner-hash": hash});
            let object = json!({"metadata": {"name": namespace, "labels": labels, "annotations": annotations}});
            fission::cluster().await.kubernetes.api().create(&kubernetes::path("namespaces", ""), object).await;
        } else {
            let (schema, owner) =
                (include_str!("../../src/engine/local/store/schema.sql"), json!({"kind": "jwt", "hash": hash}));
            let script = format!(
                "{schema} CREATE TABLE migrations (version BIGINT PRIMARY KEY); INSERT INTO migrations VALUES (1); \
                 INSERT INTO tenants VALUES ('{namespace}', '{prefix}', '{owner}', 1, 1)"
            );
            let url = format!("sqlite:{}?mode=rwc", folder.join("engine.db").display());
            let mut database = SqliteConnection::connect(&url).await.unwrap();
            database.execute(AssertSqlSafe(script)).await.unwrap();
            database.close().await.unwrap();
        }
        folder
    }
}

#[test]
async fn a_lower_stand_cannot_enter_a_higher_ones_tenant_unless_that_is_waived() {
    needs!(OwnServer);
    let cloud = Cloud::new().await;
    let mut server = cloud.server().start().await;
    server.login(&cloud.of_prod).create_with("app", Python, &says("hi"), json!({"env_vars": {"KEY": "prod"}})).await;
    for _ in 0..2 {
        list(&server, &cloud.of_test).await.expect_error(401, "belongs to the prod stand");
        sign_in(&server, &cloud.of_test, "test").await.expect_error(401, "--allow-lower-stands");
        server.anonymous().get(&format!("/funcs?token={}", cloud.of_test)).await.expect(401);
        server.restart().await;
    }

    server.restart_with(|server| server.flag("--allow-lower-stands", "true")).await;
    assert_eq!(server.login(&cloud.of_test).read("functions/app").await["env_vars"]["KEY"], "prod");
    server.restart_with(|server| server.flag("--allow-lower-stands", "false")).await;
    list(&server, &cloud.of_test).await.expect(401);
}

#[test]
async fn a_higher_stand_always_gets_in_and_ends_the_lower_ones_token_key_and_cookie() {
    needs!(OwnServer);
    let cloud = Cloud::new().await;
    let mut server = cloud.server().start().await;
    let cookie = cookie_of(&server, &cloud.of_test).await;
    let (anyone, overview) = (server.anonymous(), format!("/funcs/{}", namespace_of(&cloud.sub)));
    anyone.get(&overview).header("Cookie", &cookie).await.expect(200);
    let made = server.login(&cloud.of_test).post("keys").json(json!({"name": "ci", "scopes": ["read"]})).await;
    let key = made.expect(201).json()["key"].as_str().unwrap().to_owned();
    list(&server, &key).await.expect(200);

    list(&server, &cloud.of_prod).await.expect(200);
    for _ in 0..2 {
        list(&server, &key).await.expect_error(401, "no longer accepted");
        list(&server, &cloud.of_test).await.expect_error(401, "prod stand");
        anyone.get(&overview).header("Cookie", &cookie).await.expect(401);
        server.restart().await;
    }
}

#[test]
async fn the_higher_of_two_stands_that_arrive_together_has_the_tenant() {
    needs!(OwnServer);
    let cloud = Cloud::new().await;
    let mut server = cloud.server().start().await;
    let tokens = [&cloud.of_test, &cloud.of_prod];
    let replies = join_all((0..12).map(|index| list(&server, tokens[index % 2]))).await;
    replies.into_iter().skip(1).step_by(2).for_each(|reply| drop(reply.expect(200)));
    server.restart().await;
    list(&server, &cloud.of_test).await.expect(401);
}

#[test]
async fn a_replica_learns_that_a_higher_stand_has_entered() {
    needs!(OwnServer, FissionEngine);
    let cloud = Cloud::new().await;
    let (one, other) = (cloud.server().start().await, cloud.server().start().await);
    list(&other, &cloud.of_test).await.expect(200);
    list(&one, &cloud.of_prod).await.expect(200);
    eventually("the other refuses", async || (list(&other, &cloud.of_test).await.status == 401).then_some(())).await;
}

#[test]
async fn a_tenant_from_the_release_belongs_to_the_highest_configured_stand() {
    needs!(OwnServer);
    let cloud = Cloud::new().await;
    let folder = cloud.stored_by_the_release().await;
    let only_test = Server::builder().flag("--deck-url-test", &cloud.test.url);
    let mut server = cloud.server().data_dir(&folder).start().await;
    list(&server, &cloud.of_test).await.expect_error(401, "prod stand");
    list(&server, &cloud.of_prod).await.expect(200);
    server.restart_with(|_| only_test.data_dir(&folder)).await;
    list(&server, &cloud.of_test).await.expect_error(401, "prod stand");

    let cloud = Cloud::new().await;
    let only_test = Server::builder().flag("--deck-url-test", &cloud.test.url);
    let mut server = only_test.data_dir(cloud.stored_by_the_release().await).start().await;
    list(&server, &cloud.of_test).await.expect(200);
    server.restart_with(|server| server.flag("--deck-url-prod", &cloud.prod.url)).await;
    list(&server, &cloud.of_test).await.expect(200);
}

#[test]
async fn a_namespace_that_others_made_belongs_to_the_highest_configured_stand() {
    needs!(OwnServer, FissionEngine);
    let cloud = Cloud::new().await;
    let object = json!({"metadata": {"name": namespace_of(&cloud.sub)}});
    fission::cluster().await.kubernetes.api().create(&kubernetes::path("namespaces", ""), object).await;
    let server = cloud.server().start().await;
    list(&server, &cloud.of_test).await.expect_error(401, "prod stand");
    list(&server, &cloud.of_prod).await.expect(200);
}

#[test]
async fn a_signature_counts_as_prod() {
    needs!(OwnServer);
    let (cloud, key) = (Cloud::new().await, Key::ed());
    let server = checking("--jwt-public-key", key.pem_file()).flag("--deck-url-test", &cloud.test.url).start().await;
    list(&server, &key.sign(&claims(json!({"sub": cloud.sub})))).await.expect(200);
    list(&server, &cloud.of_test).await.expect_error(401, "prod stand");
}

#[test]
async fn login_finds_the_stand_and_a_prod_token_is_never_shown_to_test() {
    needs!(OwnServer);
    let cloud = Cloud::new().await;
    let mut server = cloud.server().start().await;
    assert_eq!(sign_in(&server, &cloud.of_test, "auto").await.expect(200).json()["env"], "test");
    for token in [&cloud.of_test, &cloud.of_prod] {
        let mut login = tokio::process::Command::from(binary());
        login.args(["login", token, "--url", &server.url(), "--logins-file"]).arg(scratch("login").join("logins.json"));
        let output = login.output().await.unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(&namespace_of(&cloud.sub)), "{output:?}");
    }
    sign_in(&server, &cloud.of_prod, "").await.expect_error(401, "prod stand");
    cloud.prod.always(503, "");
    server.restart().await;
    list(&server, &cloud.of_prod).await.expect_error(502, "prod");
    assert!(!cloud.test.asked().contains(&cloud.of_prod));
}
