//! JWTs checked by asking Deck.

use futures_util::future::join_all;

use super::issuer::{Double, Key, claims};
use super::{list, sign_in};
use crate::support::*;

fn jwt() -> String {
    Key::ed().sign(&claims(json!({})))
}

#[test]
async fn a_login_asks_its_stand_and_a_header_asks_each() {
    needs!(OwnServer);
    let (of_prod, of_test, of_neither) = (jwt(), jwt(), jwt());
    let (prod, test) = (Double::deck(&[&of_prod]).await, Double::deck(&[&of_test]).await);
    let server = Server::builder().flag("--deck-url-prod", &prod.url).flag("--deck-url-test", &test.url).start().await;

    assert_eq!(sign_in(&server, &of_test, "").await.expect(200).json()["env"], "test");
    assert!(!prod.asked().contains(&of_test));
    sign_in(&server, &of_test, "prod").await.expect_error(401, "refused");
    sign_in(&server, &of_test, "dev").await.expect_error(401, "--deck-url-dev");
    sign_in(&server, &of_test, "staging").await.expect_error(400, "staging");
    list(&server, &of_test).await.expect(200);
    list(&server, &of_neither).await.expect_error(401, "refused");

    for reply in join_all((0..20).map(|_| list(&server, &of_prod))).await {
        reply.expect(200);
    }
    assert_eq!(prod.asked().iter().filter(|token| **token == of_prod).count(), 1);
    assert!(!test.asked().contains(&of_prod));

    prod.always(503, "");
    list(&server, &of_neither).await.expect_error(502, "prod");
    list(&server, &of_test).await.expect(200);
}

#[test]
async fn one_refusal_is_retried() {
    needs!(OwnServer);
    let token = jwt();
    let (good, mut times) = (token.clone(), 0);
    let deck = Double::start(move |token| {
        times += usize::from(token == good);
        (if token == good && times > 1 { 204 } else { 403 }, String::new())
    })
    .await;
    let server = Server::builder().flag("--deck-url-test", &deck.url).start().await;
    list(&server, &token).await.expect(200);
    server.check("deck-test", true).await;
}

#[test]
async fn a_url_that_accepts_any_token_authenticates_nobody() {
    needs!(OwnServer);
    let token = jwt();
    let (deck, elsewhere) = (Double::start(|_| (200, "Welcome".into())).await, Double::deck(&[&token]).await);
    let server = Server::builder().flag("--deck-url-test", &deck.url).start().await;
    list(&server, &token).await.expect_error(502, "made-up token");
    server.check("deck-test", false).await;

    for status in [302, 404, 500] {
        deck.always(status, &elsewhere.url);
        list(&server, &token).await.expect_error(502, "cannot be reached");
    }
    assert!(elsewhere.asked().is_empty(), "a redirect was followed");
    assert!(!server.log().contains(token.rsplit('.').next().unwrap()));
}
