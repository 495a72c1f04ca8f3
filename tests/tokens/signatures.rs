//! JWTs checked by a public key or a JWKS.

use aws_lc_rs::hmac;
use futures_util::future::join_all;

use super::issuer::{Double, Key, assemble, base64url, claims, in_seconds};
use super::{checking, list, sign_in};
use crate::support::*;

fn signed_with_secret(secret: &[u8]) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
    assemble(json!({"alg": "HS256", "kid": "shared"}), &claims(json!({})), |text| {
        hmac::sign(&key, text).as_ref().into()
    })
}

#[test]
async fn each_kind_of_public_key_passes_its_own_tokens_alone() {
    needs!(OwnServer);
    for key in [Key::rsa(), Key::ec(), Key::ed()] {
        let pem = key.pem_file();
        let server = checking("--jwt-public-key", &pem).flag("--demo-logins", "false").start().await;
        let sub = unique("sub");
        let good = key.sign(&claims(json!({"sub": sub})));
        let login = sign_in(&server, &good, "").await.expect(200).json();
        assert_eq!(
            [&login["namespace"], &login["email"], &login["env"]],
            [namespace_of(&sub).as_str(), "user@example.com", "test"]
        );
        server.anonymous().get("functions").header("Authorization", &format!("bearer {good}")).await.expect(200);

        let parts: Vec<_> = good.split('.').collect();
        let other_claims = [parts[0], &base64url(claims(json!({})).to_string()), parts[2]].join(".");
        let key_as_secret = signed_with_secret(&std::fs::read(pem).unwrap());
        for forged in [other_claims, key_as_secret, Key::ec().sign(&claims(json!({})))] {
            list(&server, &forged).await.expect_error(401, "signature");
        }
        let unsigned = assemble(json!({"alg": "none"}), &claims(json!({})), |_| vec![]);
        list(&server, &unsigned).await.expect_error(401, "not signed");
        list(&server, "dev-user-1").await.expect_error(401, "--demo-logins");
        assert!(!server.log().contains(parts[2]) && !server.log().contains("dev-user-1"));
    }
}

#[test]
async fn claims_are_validated_and_a_cached_result_expires_with_the_token() {
    needs!(OwnServer);
    let key = Key::ed();
    let builder = Server::builder().flag("--jwt-public-key", key.pem_file());
    let server = builder.flag("--jwt-issuer", "cloud").flag("--jwt-audience", "functions").start().await;
    let token = |claim: &str, value: Value| {
        let mut changes = json!({"iss": "cloud", "aud": "functions"});
        changes[claim] = value;
        key.sign(&claims(changes))
    };
    list(&server, &token("aud", json!(["mail", "functions"]))).await.expect(200);
    for (claim, value, cause) in [
        ("exp", json!(in_seconds(-1)), "expired"),
        ("exp", Value::Null, "exp"),
        ("nbf", json!(in_seconds(3000)), "not valid yet"),
        ("sub", Value::Null, "sub"),
        ("iss", json!("elsewhere"), "issuer"),
        ("iss", Value::Null, "issuer"),
        ("aud", json!(["mail"]), "audience"),
        ("aud", Value::Null, "audience"),
    ] {
        list(&server, &token(claim, value)).await.expect_error(401, cause);
    }

    let (brief, exp) = eventually("a brief token passes", async || {
        let exp = in_seconds(3);
        let brief = token("exp", json!(exp));
        (list(&server, &brief).await.status == 200).then_some((brief, exp))
    })
    .await;
    eventually("its time is up", async || (in_seconds(0) > exp).then_some(())).await;
    list(&server, &brief).await.expect_error(401, "expired");
}

#[test]
async fn a_jwks_is_followed_through_an_outage_and_a_new_key() {
    needs!(OwnServer);
    let (old, new) = ([Key::rsa(), Key::ec()], Key::ed());
    let secret = b"a secret that was published by mistake";
    let unusable = [json!({"kty": "oct", "kid": "shared", "k": base64url(secret)}), json!({"kty": "from the future"})];
    let published = json!({"keys": [unusable[0], unusable[1], old[0].jwk(), old[1].jwk()]}).to_string();
    let jwks = Double::start(move |_| (200, published.clone())).await;
    let server = checking("--jwks-url", &jwks.url).start().await;
    for key in &old {
        list(&server, &key.sign(&claims(json!({})))).await.expect(200);
    }
    list(&server, &signed_with_secret(secret)).await.expect_error(401, "signature");
    server.check("jwks", true).await;

    let strangers: Vec<_> = (0..40).map(|_| Key::ed().sign(&claims(json!({})))).collect();
    for reply in join_all(strangers.iter().map(|token| list(&server, token))).await {
        reply.expect_error(401, "signature");
    }
    assert!(jwks.asked().len() < 20, "unknown key ids caused {} fetches", jwks.asked().len());

    jwks.always(500, "");
    let token = new.sign(&claims(json!({})));
    eventually("an unknown key is 502", async || (list(&server, &token).await.status == 502).then_some(())).await;
    list(&server, &old[1].sign(&claims(json!({})))).await.expect(200);
    server.check("jwks", false).await;

    jwks.always(200, json!({"keys": [new.jwk()]}));
    eventually("the new key passes", async || (list(&server, &token).await.status == 200).then_some(())).await;
    list(&server, &old[1].sign(&claims(json!({})))).await.expect_error(401, "signature");
    assert!(jwks.asked().iter().all(String::is_empty), "a token was sent to the JWKS URL");
}
