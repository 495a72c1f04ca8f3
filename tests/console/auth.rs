//! Tokens, and the tenants that they name.

use super::handlers::*;
use crate::support::*;

async fn sign_in(body: Value) -> Reply {
    shared().await.anonymous().post("auth").json(body).await
}

#[test]
async fn a_login_names_its_namespace() {
    let answer = sign_in(json!({"token": "myuser@example.com", "env": "test"})).await.expect(200).json();
    let namespace = "fission-d3df7a9a9cf0a75a";
    assert_has(&answer, json!({"ok": true, "env": "test", "namespace": namespace, "email": "myuser@example.com"}));
}

#[test]
async fn the_stand_defaults_to_test_and_matters_only_for_a_jwt() {
    let token = unique("user");
    for body in [json!({"token": token}), json!({"token": token, "env": ""}), json!({"token": token, "env": null})] {
        assert_has(&sign_in(body).await.expect(200).json(), json!({"env": "test"}));
    }
    let elsewhere = sign_in(json!({"token": token, "env": "staging"})).await.expect(200).json();
    assert_eq!(elsewhere["namespace"], namespace_of(&token));
    sign_in(json!({"token": "aaaa.bbbb.cccc", "env": "staging"})).await.expect_error(400, "staging");
}

#[test]
async fn a_bad_login_is_refused() {
    sign_in(json!({"token": ""})).await.expect_error(400, "token");
    sign_in(json!({})).await.expect_error(400, "token");
    sign_in(json!({"token": "12345"})).await.expect_error(401, "6");
    let nobody = shared().await.anonymous();
    nobody.post("auth").body("token=dev-user-1").await.expect_error(400, "JSON");
    assert_eq!(nobody.get("auth").await.expect_error(405, "GET").header("allow"), Some("POST"));
}

#[test]
async fn what_looks_like_a_jwt_is_never_a_demo_login() {
    for token in ["aaaa.bbbb.cccc", "eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.", "eyJ-and-no-dots"] {
        sign_in(json!({"token": token})).await.expect_error(401, "");
        shared().await.login(token).get("functions").await.expect_error(401, "");
    }
}

#[test]
async fn any_other_six_characters_are_a_demo_login() {
    for token in ["abc123", "first.last@example.com", "a.b.c.d", "two words", "пользователь"] {
        let answer = sign_in(json!({"token": token})).await.expect(200).json();
        assert_has(&answer, json!({"namespace": namespace_of(token), "email": token}));
        shared().await.login(token).get("functions").await.expect(200);
    }
}

#[test]
async fn both_headers_name_the_same_tenant() {
    let user = user_with_hello().await;
    let (token, nobody) = (user.token(), shared().await.anonymous());
    for (header, value) in [
        ("X-Auth-Token", format!("  {token} ")),
        ("Authorization", format!("Bearer {token}")),
        ("Authorization", format!("bearer {token}")),
        ("Authorization", format!("BEARER   {token}  ")),
    ] {
        nobody.get("functions/hello").header(header, &value).await.expect(200);
        assert_eq!(nobody.get(&user.fn_path("hello")).header(header, &value).await.expect(200).text(), "hello");
    }
    nobody.get("functions").header("Authorization", &format!("Basic {token}")).await.expect_error(401, "token");
    nobody.get("functions").header("Authorization", "Bearer").await.expect_error(401, "token");
    nobody.get(&format!("functions?token={token}")).await.expect_error(401, "token");
}

#[test]
async fn a_new_tenant_can_create_and_call_at_once() {
    assert_eq!(user_with_hello().await.call("hello").await.expect(200).text(), "hello");
}

#[test]
async fn a_new_tenants_first_requests_may_be_concurrent() {
    let user = shared().await.user();
    let lists = futures_util::future::join_all((0..10).map(|_| user.read("functions"))).await;
    assert_eq!(lists, vec![json!([]); 10]);
}
