//! New code is loaded before it takes traffic from a version that is serving.

use crate::support::*;
use crate::v1::{column, deploy, settled, upload};

const BROKEN: &str = "import no_such_module\ndef main(event): return 1\nhandle = main";

#[track_caller]
fn assert_load_failed(reply: Reply, cause: &str) {
    let body = reply.expect(400).json();
    assert_eq!(body["code"], "load_failed", "{body:#}");
    assert!(format!("{} {}", body["error"], body["log"]).contains(cause), "{body:#}");
}

#[test]
async fn code_that_does_not_load_changes_nothing() {
    let user = shared().await.user();
    user.create("f", Python, &says("old")).await;
    let before = user.read("functions/f").await;
    let refused = user.patch("functions/f").json(json!({"code": BROKEN, "timeout": 7, "route": "/moved"})).await;
    assert!(refused.json()["log"].as_str().is_some_and(|trace| trace.contains("main.py")), "{refused:?}");
    assert_load_failed(refused, "no_such_module");
    assert_load_failed(user.patch("functions/f").json(json!({"entrypoint": "main.absent"})).await, "absent");
    assert_load_failed(user.patch("functions/f").json(json!({"handler_style": "app"})).await, "handler_style");
    assert_eq!(user.read("functions/f").await, before);
    assert_eq!(column(&user, "functions/f/versions", "version").await, ["1"]);
    assert_eq!(user.output("f").await, "old");

    user.put("functions/f/code").json(json!({"code": BROKEN, "check": false})).await.expect(200);
    assert_eq!(user.invoke("f", json!({})).await["status"], 500);
    // It held for that change alone.
    assert_load_failed(user.put_code("f", BROKEN).await, "no_such_module");
}

#[test]
async fn every_language_is_checked() {
    let user = shared().await.user();
    for language in languages() {
        let name = language.name();
        user.create(name, language, &says_in(language, "old")).await;
        let raise = match language {
            Python => "raise RuntimeError('not today')",
            Node => "throw new Error('not today')",
            Go => "func init() { panic(\"not today\") }",
            Php => "throw new Exception('not today');",
            Ruby => "raise 'not today'",
        };
        assert_load_failed(user.put_code(name, &format!("{}{raise}\n", says_in(language, "new"))).await, "not today");
        assert_eq!(user.output(name).await, "old");
    }
}

#[test]
async fn the_process_that_passed_has_the_new_variables_and_serves_the_first_call() {
    let user = shared().await.user();
    user.create("f", Python, &says("old")).await;
    let code =
        "import os, time\nWORD, LOADED = os.environ['WORD'], time.time()\ndef main(event): return [WORD, LOADED]";
    assert_load_failed(user.put_code("f", code).await, "WORD");
    user.patch("functions/f").json(json!({"code": code, "env_vars": {"WORD": "new"}})).await.expect(200);
    let answered = chrono::Utc::now().timestamp_micros() as f64 / 1e6;
    let answer = user.call("f").await.expect(200).json();
    // Fission cannot hand a pod from one Function to another.
    assert!(answer[0] == "new" && (on_fission() || answer[1].as_f64().unwrap() < answered), "{answer}");
}

#[test]
async fn first_code_and_a_rollback_are_not_checked() {
    let user = shared().await.user();
    user.create("f", Python, BROKEN).await;
    user.put_code("f", &says("new")).await.expect(200);
    assert_eq!(user.post("functions/f/rollback").await.expect(200).json()["active_version"], "1");
}

#[test]
async fn an_upload_that_does_not_load_is_a_failed_version() {
    let user = shared().await.user();
    deploy(&user, "f", &named(Python, "handle", "old")).await;
    upload(&user, "f", &[("handler.py", BROKEN)]).await;
    let function = settled(&user, "f").await;
    assert_has(&function, json!({"status": "failed", "active_version": "1"}));
    assert!(function["message"].as_str().unwrap().contains("no_such_module"), "{function:#}");
    let version = user.read("/v1/functions/f/versions/2").await;
    assert!(
        version["status"] == "failed" && version["build_log"].as_str().unwrap().contains("handler.py"),
        "{version:#}"
    );
    assert_eq!(user.output("f").await, "old");

    let unchecked = form(&[("check", "false")], "code", zip(&[("handler.py", BROKEN)]));
    user.post("/v1/functions/f/upload").form(unchecked).await.expect(200);
    assert_has(&settled(&user, "f").await, json!({"status": "active", "active_version": "3"}));
}

#[test]
async fn a_stored_version_is_checked_when_it_is_first_activated() {
    let user = shared().await.user();
    deploy(&user, "f", &named(Python, "handle", "old")).await;
    user.post("/v1/functions/f/versions").form(form(&[], "code", zip(&[("handler.py", BROKEN)]))).await.expect(201);
    let is_ready = async || (user.read("/v1/functions/f/versions/2").await["status"] == "ready").then_some(());
    eventually("it is built", is_ready).await;
    assert_load_failed(user.post("/v1/functions/f/versions/2/activate").await, "no_such_module");
    assert_eq!(user.output("f").await, "old");
    let activated = user.post("/v1/functions/f/versions/2/activate?check=false").await.expect(200).json();
    assert_eq!(activated["active_version"], "2");
}
