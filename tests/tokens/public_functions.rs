//! A caller's token is kept from someone else's public function, and a webhook's own token is not.

use super::issuer::{Double, ISSUER, Key, claims, in_seconds};
use super::{checking, list};
use crate::support::*;

const ECHO_AUTHORIZATION: &str =
    "def main(event, context): return context.request.headers.get('authorization', 'nothing')";

/// The two paths of a public function that answers with its `Authorization` header.
struct Webhook {
    caller: Client,
    paths: [String; 2],
}

impl Webhook {
    async fn on(server: &Server) -> Self {
        let owner = server.user();
        owner.create_with("hook", Python, ECHO_AUTHORIZATION, json!({"public": true})).await;
        let id = owner.read("/v1/functions/hook").await["id"].as_str().unwrap().to_owned();
        Self { caller: server.anonymous(), paths: [owner.fn_path("hook"), format!("/invoke/{id}")] }
    }

    async fn gets(&self, token: &str) -> bool {
        let (header, mut received) = (format!("bearer  {token}"), Vec::new());
        for path in &self.paths {
            received.push(self.caller.get(path).header("Authorization", &header).await.expect(200).text());
        }
        assert!(received[0] == received[1] && [&header, "nothing"].contains(&received[0].as_str()), "{received:?}");
        received[0] == header
    }
}

fn of_a_webhook() -> String {
    Key::ed().sign(&claims(json!({"iss": "https://payments.example.com"})))
}

#[test]
async fn a_tenants_token_is_removed_though_the_server_has_not_seen_it_since_its_start() {
    needs!(OwnServer);
    let (key, sub) = (Key::ed(), unique("sub"));
    let jwt = |exp: i64| key.sign(&claims(json!({"sub": sub, "exp": in_seconds(exp)})));
    let (used, unused, expired) = (jwt(3600), jwt(7200), jwt(-60));
    let deck = Double::deck(&[&used, &unused]).await;
    let mut server = Server::builder().flag("--deck-url-prod", &deck.url).start().await;
    let (hook, demo) = (Webhook::on(&server).await, unique("user"));
    for token in [&used, &demo] {
        list(&server, token).await.expect(200);
    }
    let of_a_colleague = key.sign(&claims(json!({})));
    assert!(!hook.gets(&of_a_colleague).await, "Deck has passed a token of this issuer");

    server.restart().await;
    let asked = deck.asked().len();
    for token in [&used, &unused, &expired, &demo] {
        assert!(!hook.gets(token).await, "{token}");
    }
    for token in [&of_a_webhook(), "a-webhook-secret", "not.a.jwt", "short"] {
        assert!(hook.gets(token).await, "{token}");
    }
    assert_eq!(deck.asked().len(), asked);
}

#[test]
async fn a_token_of_our_issuer_is_removed_before_its_users_first_request() {
    needs!(OwnServer);
    let key = Key::ed();
    let server = checking("--jwt-public-key", key.pem_file()).start().await;
    let hook = Webhook::on(&server).await;
    assert!(!hook.gets(&key.sign(&claims(json!({"iss": ISSUER, "aud": "mail"})))).await);
    assert!(hook.gets(&of_a_webhook()).await);

    let any_issuer = Server::builder().flag("--jwt-public-key", key.pem_file()).flag("--allow-any-issuer", "true");
    let server = any_issuer.flag("--allow-any-audience", "true").start().await;
    let hook = Webhook::on(&server).await;
    assert!(!hook.gets(&key.sign(&claims(json!({"iss": null})))).await);
    assert!(hook.gets(&of_a_webhook()).await);
}

#[test]
async fn another_users_token_is_removed_beside_the_owners_own() {
    let server = shared().await;
    let (owner, other) = (server.user(), server.user());
    owner.create("hook", Python, ECHO_AUTHORIZATION).await;
    other.read("functions").await;
    for (token, received) in [(other.token(), "nothing"), ("a-webhook-secret", "Bearer a-webhook-secret")] {
        let header = format!("Bearer {token}");
        assert_eq!(owner.call("hook").header("Authorization", &header).await.expect(200).text(), received);
        for path in ["functions/hook/invoke", "/v1/functions/hook/invoke"] {
            let answer = owner.post(path).header("Authorization", &header).await.expect(200).json();
            assert_eq!(answer["response_raw"], received);
        }
    }
}

#[test]
async fn a_replica_knows_the_tenants_that_another_made() {
    needs!(OwnServer, FissionEngine);
    let replica = Server::builder().start().await;
    let (hook, user) = (Webhook::on(&replica).await, fission::replica().await.user());
    assert!(hook.gets(user.token()).await);
    user.read("functions").await;
    eventually("its token is removed", async || (!hook.gets(user.token()).await).then_some(())).await;
}

#[test]
async fn recognising_a_tenants_token_makes_no_kubernetes_request() {
    needs!(OwnServer, FissionEngine);
    let cluster = fission::exclusive().await;
    let mut server = cluster.server().start().await;
    let (hook, user) = (Webhook::on(&server).await, server.user());
    user.read("functions").await;
    server.restart().await;
    assert!(hook.gets("a-webhook-secret").await);
    // A tenant is its Namespace. Requests inside one are left out: the sweep visits every other test's after a start.
    let is_inside = |request: &String| request.split_once("/namespaces/").is_some_and(|(_, rest)| rest.contains('/'));
    let asked =
        || cluster.kubernetes.requests_about("/namespaces").iter().filter(|request| !is_inside(request)).count();
    assert!(asked() > 0, "the audit log shows the server's requests");
    let is_quiet = async || {
        let before = asked();
        assert!(!hook.gets(user.token()).await);
        assert!(hook.gets(&unique("secret")).await && hook.gets(&of_a_webhook()).await);
        (asked() == before).then_some(())
    };
    eventually("calls with new tokens go by without a request", is_quiet).await;
}
