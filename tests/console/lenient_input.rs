//! Requests and source files as people and their tools really write them.

use super::handlers::*;
use crate::support::*;

#[test]
async fn json_is_read_however_it_is_labelled() {
    let user = shared().await.user();
    for (name, content_type, bom) in [
        ("bom", Some("application/json"), "\u{feff}"),
        ("charset", Some("Application/JSON; charset=utf-8"), ""),
        ("curl", Some("application/x-www-form-urlencoded"), ""),
        ("text", Some("text/plain"), "\r\n "),
        ("bare", None, ""),
    ] {
        let send = |path: &str, body: Value| {
            let request = user.post(path).body(format!("{bom}{body}"));
            content_type.into_iter().fold(request, |request, kind| request.header("Content-Type", kind))
        };
        send("functions", function(json!({"name": name, "code": "def main(event): return event['q']"})))
            .await
            .expect(201);
        let answer = send(&format!("functions/{name}/invoke"), json!({"q": "a+b&c=%20"})).await.expect(200).json();
        assert_has(&answer, json!({"status": 200, "response_raw": "a+b&c=%20"}));
    }
}

#[test]
async fn fields_are_normalised() {
    let user = shared().await.user();
    let untidy =
        json!({"language": "Python", "methods": ["get", "Post"], "timeout": "30", "ttl": "", "route": "api/hi"});
    user.post("functions").json(function(untidy)).await.expect(201);
    assert_has(
        &user.read("functions/hello").await,
        json!({"environment": "python-env", "methods": ["GET", "POST"],
        "timeout": 30, "expires_at": null, "route": "/api/hi"}),
    );
    assert_eq!(user.post("/fn/api/hi").await.expect(200).text(), "hello");
}

#[test]
async fn null_and_empty_fields_take_their_defaults() {
    let user = shared().await.user();
    let optional = ["entrypoint", "route", "methods", "timeout", "ttl", "public", "env_vars", "memory_mb"];
    for (name, fields) in [
        ("null", Value::from_iter(optional.map(|field| (field, Value::Null)))),
        ("empty", json!({"entrypoint": "", "route": "", "methods": [], "timeout": "", "ttl": ""})),
        ("zero", json!({"timeout": 0})),
    ] {
        user.create_with(name, Python, &says("hello"), fields).await;
    }
    let blank_form = optional.map(|field| (field, ""));
    user.upload("form", Python, &zip(&[("main.py", says("hello"))]), &blank_form).await.expect(201);
    for name in ["null", "empty", "zero", "form"] {
        assert_has(
            &user.read(&format!("functions/{name}")).await,
            json!({"entrypoint": "main.main", "timeout": 60,
            "route": format!("/{}/{name}", user.prefix()), "methods": ["GET"], "expires_at": null, "public": false}),
        );
    }
}

#[test]
async fn source_runs_however_it_was_saved_and_reads_back_unchanged() {
    let user = shared().await.user();
    for language in languages() {
        let tidy = says_in(language, "привет ✓");
        let from_windows = format!("\u{feff}{}", tidy.trim_end().replace('\n', "\r\n"));
        let as_a_script = (language != Go).then(|| format!("#!/usr/bin/env {language}\n{tidy}"));
        for (name, code) in [("windows", Some(from_windows)), ("script", as_a_script)] {
            let (name, Some(code)) = (format!("{name}-{language}"), code) else { continue };
            user.create(&name, language, &code).await;
            assert_eq!(user.output(&name).await, "привет ✓", "{name}");
            assert_eq!(user.read(&format!("functions/{name}")).await["code"], code);
        }
    }
}

#[test]
async fn names_in_the_code_need_not_be_ascii() {
    let user = shared().await.user();
    user.create_with("hello", Python, &named(Python, "привет", "ok"), json!({"entrypoint": "main.привет"})).await;
    assert_eq!(user.output("hello").await, "ok");
}

#[test]
async fn zipped_source_that_powershell_saved_as_utf16_runs() {
    let user = shared().await.user();
    for language in languages() {
        let text = format!("\u{feff}{}", says_in(language, "привет"));
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let archive = zip(&[(&format!("main.{}", language.extension()), utf16)]);
        user.upload(language.name(), language, &archive, &[]).await.expect(201);
        assert_eq!(user.output(language.name()).await, "привет", "{language}");
    }
    user.upload("cut", Python, &zip(&[("main.py", b"\xff\xfed\0e")]), &[]).await.expect_error(400, "UTF-16");
}

#[test]
async fn json_in_another_encoding_is_refused_as_such() {
    let user = shared().await.user();
    for body in [&b"\xff\xfe{\0}\0"[..], b"{\"code\": \"# \xef\xf0\xe8\xe2\xe5\xf2\"}"] {
        user.post("functions").body(body).await.expect_error(400, "UTF-8");
    }
}
