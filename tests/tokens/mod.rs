//! Authentication: which tokens are accepted, and for which namespace.

mod caches;
mod deck;
pub mod issuer;
mod limits;
mod ownership;
mod private_server;
mod public_functions;
mod signatures;
mod stands;

use self::issuer::{AUDIENCE, ISSUER, Key, claims, in_seconds};
use crate::support::*;

/// A server that checks signatures with this setting.
pub fn checking(flag: &str, value: impl AsRef<std::ffi::OsStr>) -> Builder {
    Server::builder().flag(flag, value).flag("--jwt-issuer", ISSUER).flag("--jwt-audience", AUDIENCE)
}

/// The `name=value` of the cookie that `/funcs` gives for a token.
async fn cookie_of(server: &Server, token: &str) -> String {
    let redirect = server.anonymous().get(&format!("/funcs?token={token}")).await.expect(302);
    redirect.header("set-cookie").unwrap().split(';').next().unwrap().to_owned()
}

async fn sign_in(server: &Server, token: &str, env: &str) -> Reply {
    server.anonymous().post("auth").json(json!({"token": token, "env": env})).await
}

async fn list(server: &Server, token: &str) -> Reply {
    server.login(token).get("functions").await
}

#[test]
async fn a_jwt_that_nothing_checks_is_no_demo_login() {
    let jwt = Key::ed().sign(&claims(json!({})));
    list(shared().await, &jwt).await.expect_error(401, "JWT");
    for lookalike in ["first.middle.last", "eyJ-not-a-token"] {
        list(shared().await, lookalike).await.expect_error(401, "well-formed");
    }
}

#[test]
async fn a_public_function_never_sees_a_token_that_the_server_knows() {
    let server = shared().await;
    let (owner, visitor) = (server.user(), server.user());
    let code = "def main(event, context): return context.request.headers.get('authorization', 'nothing')";
    owner.create_with("hook", Python, code, json!({"public": true})).await;
    visitor.get("functions").await.expect(200);
    // A delivery to the wrong path must not make the secret a login.
    server.anonymous().get(&owner.fn_path("typo")).header("Authorization", "Bearer a-webhook-secret").await.expect(404);
    for (token, seen) in [(visitor.token(), "nothing"), ("a-webhook-secret", "Bearer a-webhook-secret")] {
        let call = server.anonymous().get(&owner.fn_path("hook")).header("Authorization", &format!("Bearer {token}"));
        assert_eq!(call.await.expect(200).text(), seen);
    }
}

#[test]
async fn bad_settings_stop_the_start() {
    needs!(OwnServer);
    let not_a_key = scratch("key").join("key.pem");
    std::fs::write(&not_a_key, "hello").unwrap();
    for (flag, value, cause) in [
        ("--demo-logins", "false", "nobody could sign in"),
        ("--public-url", "https://functions.example.com", "--demo-logins"),
        ("--jwt-public-key", not_a_key.to_str().unwrap(), "PEM"),
        ("--jwks-url", "ftp://127.0.0.1/keys", "--jwks-url must start with https"),
        ("--jwt-issuer", "me", "--jwks-url"),
    ] {
        let refusal = Server::builder().flag(flag, value).refusal().await;
        assert!(refusal.contains(cause), "{flag}: {refusal}");
    }
}

#[test]
async fn signatures_need_an_issuer_and_an_audience_unless_each_is_waived() {
    needs!(OwnServer);
    let key = Key::ed();
    let pem = key.pem_file();
    for (flag, value) in [("--jwt-public-key", pem.to_str().unwrap()), ("--jwks-url", "http://127.0.0.1:1/keys")] {
        for (given, value_given, named) in [
            ("--demo-logins", "true", [true, true]),
            ("--jwt-issuer", ISSUER, [false, true]),
            ("--allow-any-issuer", "true", [false, true]),
            ("--jwt-audience", AUDIENCE, [true, false]),
            ("--allow-any-audience", "true", [true, false]),
        ] {
            let refusal = Server::builder().flag(flag, value).flag(given, value_given).refusal().await;
            assert_eq!(["--jwt-issuer", "--jwt-audience"].map(|flag| refusal.contains(flag)), named, "{refusal}");
        }
    }
    let builder = Server::builder().flag("--jwt-public-key", pem).flag("--jwt-issuer", ISSUER);
    let server = builder.env("CONSOLE_ALLOW_ANY_AUDIENCE", "1").start().await;
    list(&server, &key.sign(&claims(json!({"aud": "mail"})))).await.expect(200);
    list(&server, &key.sign(&claims(json!({"iss": "elsewhere"})))).await.expect_error(401, "issuer");
}

#[test]
async fn a_checker_in_plain_http_on_another_machine_stops_the_start_unless_waived() {
    needs!(OwnServer);
    for flag in ["--jwks-url", "--deck-url-prod", "--deck-url-dev", "--deck-url-test"] {
        // It is not asked, since no JWT is sent and `/status` is not read.
        let builder = checking(flag, "http://checker.invalid/check");
        let refusal = builder.clone().refusal().await;
        assert!(refusal.contains(flag) && refusal.contains("--allow-http-checkers"), "{refusal}");
        builder.flag("--allow-http-checkers", "true").start().await.user().get("functions").await.expect(200);
    }
}

#[test]
async fn the_overviews_ticket_and_cookie_end_with_the_token() {
    needs!(OwnServer);
    let (key, sub) = (Key::ed(), unique("sub"));
    let mut server = checking("--jwt-public-key", key.pem_file()).start().await;
    let jwt = |exp: i64| key.sign(&claims(json!({"sub": sub, "exp": exp})));
    server.login(&jwt(in_seconds(3600))).create("app", Python, &says("hi")).await;
    let (anyone, source) = (server.anonymous(), format!("/funcs/{}/source/app", namespace_of(&sub)));

    let (redirect, cookie, exp) = eventually("a brief token's cookie reads source", async || {
        let exp = in_seconds(4);
        let redirect = anyone.get(&format!("/funcs?token={}", jwt(exp))).await;
        let cookie = redirect.header("set-cookie")?.split(';').next()?.to_owned();
        (anyone.get(&source).header("Cookie", &cookie).await.status == 200).then_some((redirect, cookie, exp))
    })
    .await;
    let max_age = redirect.header("set-cookie").unwrap().split("; ").find_map(|part| part.strip_prefix("Max-Age="));
    assert!(max_age.unwrap().parse::<u32>().unwrap() <= 4, "{redirect:?}");
    eventually("its time is up", async || (in_seconds(0) >= exp).then_some(())).await;
    anyone.get(&source).header("Cookie", &cookie).await.expect_error(401, "still good");
    anyone.get(redirect.header("location").unwrap()).await.expect_error(401, "still good");

    let demo = server.user();
    let (cookie, overview) = (cookie_of(&server, demo.token()).await, format!("/funcs/{}", demo.sless()));
    anyone.get(&overview).header("Cookie", &cookie).await.expect(200);
    server.restart_with(|server| server.flag("--demo-logins", "false")).await;
    anyone.get(&overview).header("Cookie", &cookie).await.expect(401);
}
