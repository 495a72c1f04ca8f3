//! Who gets in, and into which namespace.

mod caps;
mod deck;
mod issuer;
mod ownership;
mod signatures;

use crate::support::*;

async fn sign_in(server: &Server, token: &str, env: &str) -> Reply {
    server.anonymous().post("auth").json(json!({"token": token, "env": env})).await
}

async fn list(server: &Server, token: &str) -> Reply {
    server.login(token).get("functions").await
}

#[tokio::test]
async fn a_jwt_that_nothing_checks_is_no_demo_login() {
    let jwt = issuer::Key::ed().sign(&issuer::claims(json!({})));
    list(shared().await, &jwt).await.expect_error(401, "JWT");
    for lookalike in ["first.middle.last", "eyJ-not-a-token"] {
        list(shared().await, lookalike).await.expect_error(401, "well-formed");
    }
}

#[tokio::test]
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

#[tokio::test]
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
