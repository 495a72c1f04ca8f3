//! What a call carries to the function and back, through `invoke` and `/fn`.

use std::io::Read;

use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use futures_util::{future::join_all, stream};

use super::handlers::*;
use crate::support::*;

const BODY_LIMIT: usize = 32 << 20;

async fn user_with(name: &str, code: &str) -> Client {
    let user = shared().await.user();
    user.create_with(name, Python, code, json!({"methods": ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"]})).await;
    user
}

#[test]
async fn invoke_wraps_the_functions_own_answer() {
    let user = user_with("teapot", "def main(): return 'short and stout', 418, {'X-Kind': 'teapot'}").await;
    let answer = user.post("functions/teapot/invoke").await.expect(200).json();
    assert_has(&answer, json!({"status": 418, "response_raw": "short and stout", "headers": {"x-kind": "teapot"}}));
    assert!(answer["latency_ms"].is_u64() && answer.get("response_base64").is_none(), "{answer}");
}

#[test]
async fn invoke_posts_its_body_whatever_the_functions_methods() {
    let user = shared().await.user();
    user.create("mirror", Python, ECHO_REQUEST).await;
    for (body, event) in [("{\"n\": [1]}", json!({"n": [1]})), ("", json!({})), ("not json", json!("not json"))] {
        let answer = user.post("functions/mirror/invoke").body(body).await.expect(200).json();
        let seen: Value = serde_json::from_str(answer["response_raw"].as_str().unwrap()).unwrap();
        assert_has(&seen, json!({"method": "POST", "function_name": "mirror"}));
        assert_eq!(seen["event"], event);
        assert!(!answer.to_string().contains(user.token()), "{answer}");
    }
}

#[test]
async fn a_direct_call_answers_unwrapped() {
    let code = "def main(event): return event['body'], event['status'], \
                [('Location', '/elsewhere'), ('Set-Cookie', 'a=1'), ('Set-Cookie', 'b=2')]";
    let user = user_with("any", code).await;
    for (status, body) in
        [(201, "made"), (204, ""), (302, "moved"), (404, "no such item"), (500, "mine"), (503, "busy")]
    {
        let reply = user.post(&user.fn_path("any")).json(json!({"status": status, "body": body})).await.expect(status);
        assert_eq!((reply.text().as_str(), reply.header("location")), (body, Some("/elsewhere")));
        assert_eq!(reply.headers.get_all("set-cookie").iter().collect::<Vec<_>>(), ["a=1", "b=2"]);
    }
}

#[test]
async fn method_and_headers_arrive_unchanged() {
    let user = user_with("mirror", ECHO_REQUEST).await;
    for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
        let reply = user.request(method, &user.fn_path("mirror")).header("X-Mine", "a, \"b\"").await.expect(200);
        let id = reply.header("x-request-id").unwrap();
        assert_has(&reply.json(), json!({"method": method, "headers": {"x-mine": "a, \"b\""}, "request_id": id}));
    }
    assert!(user.request("HEAD", &user.fn_path("mirror")).await.expect(200).bytes.is_empty());
}

#[test]
async fn the_token_and_the_platforms_headers_are_not_passed_on() {
    let (user, nobody) = (user_with("mirror", ECHO_REQUEST).await, shared().await.anonymous());
    let (path, bearer) = (user.fn_path("mirror"), format!("Bearer {}", user.token()));
    let with_both = user.get(&path).header("Authorization", &bearer);
    for request in [user.get(&path), nobody.get(&path).header("Authorization", &bearer), with_both] {
        let request =
            ["X-Fission-Function-Namespace", "X-Fission-Timer-Name", "Proxy-Authorization", "Keep-Alive", "X-Hop"]
                .into_iter()
                .fold(request.header("Connection", "X-Hop"), |request, name| request.header(name, "forged"));
        let seen = request.await.expect(200).text();
        assert!(!seen.contains(user.token()) && !seen.contains("forged"), "{seen}");
    }
}

#[test]
async fn the_whole_query_arrives() {
    let code = "from flask import request\n\
                def main(): return {'raw': request.query_string.decode(), 'parsed': request.args.to_dict(flat=False)}";
    let user = user_with("query", code).await;
    let seen = user.call("query?x=1&x=2&y=&z=%26").await.expect(200).json();
    assert_eq!(seen, json!({"raw": "x=1&x=2&y=&z=%26", "parsed": {"x": ["1", "2"], "y": [""], "z": ["&"]}}));
}

#[test]
async fn every_byte_survives() {
    let user = user_with("echo", ECHO).await;
    let bytes: Vec<u8> = (0..=255).collect();
    assert_eq!(user.post(&user.fn_path("echo")).body(bytes.clone()).await.expect(200).bytes, bytes);
    let answer = user.post("functions/echo/invoke").body(bytes.clone()).await.expect(200).json();
    assert_eq!(answer["response_base64"], BASE64_STANDARD.encode(bytes));
    assert!(answer["response_raw"].is_string(), "{answer}");
}

#[test]
async fn head_on_a_get_route_is_a_get_without_its_body() {
    let user = shared().await.user();
    let code = "def main(event, context): return 'body', 200, {'X-Seen': context.function_name + ' ' + context.request.method}";
    let create = async |name, route, method| {
        user.create_with(name, Python, code, json!({"route": route, "methods": [method], "public": true})).await
    };
    let seen = async |path: &str| {
        let reply = user.request("HEAD", path).await.expect(200);
        assert!(reply.bytes.is_empty(), "{reply:?}");
        reply.header("x-seen").unwrap().to_owned()
    };
    create("page", "/page", "GET").await;
    create("rest", "/*", "HEAD").await;
    let by_id = format!("/invoke/{}", user.read("functions/page").await["id"].as_str().unwrap());
    for path in [&user.fn_path("page"), "/fn/page", &by_id] {
        assert_eq!(seen(path).await, "page GET");
    }
    create("probe", "/page", "HEAD").await;
    assert_eq!(seen("/fn/page").await, "probe HEAD");

    user.delete("functions/rest").await.expect(200);
    create("hook", "/hook", "POST").await;
    user.request("HEAD", "/fn/hook").await.expect(405);
}

fn packed(mut encoder: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    packed(GzEncoder::new(bytes, Compression::fast()))
}

#[test]
async fn a_compressed_body_reaches_a_handler_decoded() {
    let user = user_with("mirror", ECHO_REQUEST).await;
    let text = &br#"{"n": 21}"#[..];
    for (encoding, body) in [
        ("gzip", gzip(text)),
        ("X-GZIP", [gzip(&text[..4]), gzip(&text[4..])].concat()),
        ("deflate", packed(ZlibEncoder::new(text, Compression::fast()))),
        ("deflate", packed(DeflateEncoder::new(text, Compression::fast()))),
        ("identity", text.into()),
    ] {
        let send = |path: &str| user.post(path).header("Content-Encoding", encoding).body(body.clone());
        let invoked = send("functions/mirror/invoke").await.expect(200).json();
        let invoked = serde_json::from_str(invoked["response_raw"].as_str().unwrap()).unwrap();
        for seen in [send(&user.fn_path("mirror")).await.expect(200).json(), invoked] {
            assert_has(&seen, json!({"event": {"n": 21}, "headers": {"content-length": "9"}}));
            assert_eq!(seen["headers"].get("content-encoding"), None);
        }
    }
    user.call("mirror").header("Content-Encoding", "gzip").await.expect(200);
}

#[test]
async fn an_app_gets_a_compressed_body_as_it_was_sent() {
    let code = r#"
def app(environ, start_response):
    start_response("200 OK", [("X-Seen", environ["HTTP_CONTENT_ENCODING"])])
    return [environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))]
"#;
    let user = shared().await.user();
    let fields = json!({"handler_style": "app", "entrypoint": "main.app", "methods": ["POST"]});
    user.create_with("echo", Python, code, fields).await;
    for encoding in ["gzip", "br"] {
        let request = user.post(&user.fn_path("echo")).header("Content-Encoding", encoding);
        let reply = request.body(gzip(b"some text")).await.expect(200);
        assert_eq!((reply.header("x-seen"), &reply.bytes), (Some(encoding), &gzip(b"some text")));
    }
}

#[test]
async fn a_body_that_cannot_be_decoded_is_refused_before_the_call() {
    let user = user_with("echo", ECHO).await;
    let (whole, zlib) = (gzip(b"some text"), packed(ZlibEncoder::new(&b"some text"[..], Compression::fast())));
    for (encoding, body, status, cause) in [
        ("br", whole.clone(), 415, "\"br\""),
        ("gzip, gzip", gzip(&whole), 415, "\"gzip, gzip\""),
        ("gzip", b"not compressed".into(), 400, "not the gzip"),
        ("gzip", whole[..whole.len() - 3].into(), 400, "not the gzip"),
        ("deflate", zlib[..zlib.len() - 6].into(), 400, "not the deflate"),
        ("deflate", [&zlib[..], b"more"].concat(), 400, "more bytes"),
        ("gzip", gzip(&vec![0; 1 << 20]).repeat((BODY_LIMIT >> 20) + 1), 413, "32 MB"),
    ] {
        let request = user.post(&user.fn_path("echo")).header("Content-Encoding", encoding);
        request.body(body).await.expect_error(status, cause);
    }
    assert_eq!(user.read("functions/echo/invocations").await, json!([]));
}

#[test]
async fn a_form_takes_a_photo_of_8_mb() {
    let code = "import flask\ndef main(): return str(len(flask.request.files['photo'].read()))";
    let user = user_with("album", code).await;
    let reply = user.post(&user.fn_path("album")).form(form(&[], "photo", random_bytes(8 << 20))).await;
    assert_eq!(reply.expect(200).text(), (8 << 20).to_string());
}

#[test]
async fn bodies_pass_up_to_the_limit_and_not_a_byte_more() {
    let user = user_with("echo", ECHO).await;
    let document = json!({"text": "x".repeat(2 << 20)});
    assert!(user.post(&user.fn_path("echo")).json(document.clone()).await.expect(200).json() == document);

    let chunked = |length: usize| {
        let chunks = [length - 1, 1].map(|size| std::io::Result::Ok(vec![b'x'; size]));
        reqwest::Body::wrap_stream(stream::iter(chunks))
    };
    assert_eq!(user.post(&user.fn_path("echo")).body(chunked(BODY_LIMIT)).await.expect(200).bytes.len(), BODY_LIMIT);
    for path in [&user.fn_path("echo"), "functions/echo/invoke"] {
        user.post(path).body(chunked(BODY_LIMIT + 1)).await.expect_error(413, "32 MB");
    }
}

#[test]
async fn a_webhook_can_check_its_own_authorization_and_signature() {
    let code = r#"
import hashlib, hmac
def main(event, context):
    headers = context.request.headers
    signature = hmac.new(b"key", context.request.body, hashlib.sha256).hexdigest()
    return {"signed": headers["x-signature"] == signature, "authorization": headers["authorization"]}
"#;
    let user = shared().await.user();
    user.create_with("hook", Python, code, json!({"public": true, "methods": ["POST"]})).await;
    let body = "{ \"b\":1.0,\r\n\t\"a\": \"\\u00e9é\" }\n";
    let signature = hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"key"), body.as_bytes()));
    for authorization in ["Bearer aaaa.bbbb.cccc", "Bearer the-senders-own", "Basic dXNlcjpwYXNz"] {
        let request = shared().await.anonymous().post(&user.fn_path("hook")).header("Content-Type", "application/json");
        let reply = request.header("Authorization", authorization).header("X-Signature", &signature).body(body).await;
        assert_eq!(reply.expect(200).json(), json!({"signed": true, "authorization": authorization}));
    }
}

#[test]
async fn a_public_function_never_sees_the_console_token() {
    let user = shared().await.user();
    user.create_with("mirror", Python, ECHO_REQUEST, json!({"public": true})).await;
    let visitor = shared().await.user();
    assert!(!visitor.get(&user.fn_path("mirror")).await.expect(200).text().contains(visitor.token()));
}

#[test]
async fn twenty_first_calls_at_once_each_get_their_own_answer() {
    let user = user_with("echo", ECHO).await;
    let call = |index: usize| user.post(&user.fn_path("echo")).body(index.to_string()).into_future();
    for (index, reply) in join_all((0..20).map(call)).await.into_iter().enumerate() {
        assert_eq!(reply.expect(200).text(), index.to_string());
    }
}
