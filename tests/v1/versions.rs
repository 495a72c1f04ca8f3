//! Uploads, builds, rollback and source.

use std::io::{Cursor, Read};

use super::*;

#[test]
async fn a_broken_version_is_rolled_back() {
    let user = shared().await.user();
    deploy(&user, "app", &named(Python, "handle", "one")).await;
    redeploy(&user, "app", "def handle(event):\n    raise ValueError('two is broken')").await;
    assert_eq!(user.invoke("app", json!({})).await["status"], 500);

    let function = user.post("/v1/functions/app/versions/1/activate").await.expect(200).json();
    assert_has(&function, json!({"active_version": "1", "status": "active"}));
    assert_eq!(user.output("app").await, "one");
    assert_eq!(column(&user, "/v1/functions/app/versions", "version").await, ["2", "1"]);
    assert_eq!(column(&user, "functions/app/versions", "active").await, [false, true]);
    assert_eq!(column(&user, "/v1/functions/app/source", "content").await, [named(Python, "handle", "one")]);
    for missing in ["3", "0", "latest", "99999999999"] {
        user.post(&format!("/v1/functions/app/versions/{missing}/activate")).await.expect_error(404, "version");
    }
}

#[test]
async fn a_version_can_wait_to_be_activated_and_brings_its_entrypoint() {
    let user = shared().await.user();
    deploy(&user, "app", &named(Python, "handle", "one")).await;
    let code = form(&[("entrypoint", "other.run")], "code", zip(&[("other.py", "def run(event): return 'two'")]));
    let version = user.post("/v1/functions/app/versions").form(code).await.expect(201).json();
    assert_has(&version, json!({"version": "2", "active": false}));
    assert_eq!(version["sha256"].as_str().unwrap().len(), 64);
    let ready = async || (user.read("/v1/functions/app/versions/2").await["status"] == "ready").then_some(());
    eventually("version 2 is ready", ready).await;
    assert_eq!(user.output("app").await, "one");

    user.post("functions/app/versions/2/activate").await.expect(200);
    assert_eq!(user.output("app").await, "two");
    assert_eq!(user.read("/v1/functions/app").await["entrypoint"], "other.run");
}

#[test]
async fn the_last_of_many_uploads_serves_and_ten_are_kept() {
    let user = shared().await.user();
    declare(&user, "app").await;
    for number in 1..=12 {
        upload(&user, "app", &[("handler.py", &named(Python, "handle", &number.to_string()))]).await;
    }
    assert_eq!(settled(&user, "app").await["active_version"], "12");
    assert_eq!(user.output("app").await, "12");
    assert_eq!(column(&user, "/v1/functions/app/versions", "version").await.len(), 10);
    assert_eq!(column(&user, "/v1/functions/app/versions?limit=2&before=5", "version").await, ["4", "3"]);
}

#[test]
async fn a_failed_build_shows_its_log_and_the_old_version_serves() {
    needs!(Go);
    let user = shared().await.user();
    let code =
        |result| format!("package main\nfunc Handle(event map[string]any) (any, error) {{\n\treturn {result}, nil\n}}");
    user.post("/v1/functions").json(json!({"name": "app", "runtime": "go1.23"})).await.expect(201);
    upload(&user, "app", &[("handler.go", &code("1"))]).await;
    assert_eq!(settled(&user, "app").await["status"], "active");
    upload(&user, "app", &[("handler.go", &code("nowhere"))]).await;
    let function = settled(&user, "app").await;
    assert_has(&function, json!({"status": "failed", "active_version": "1"}));
    assert!(function["message"].as_str().unwrap().contains("handler.go:3"), "{function:#}");
    let version = user.read("/v1/functions/app/versions/2").await;
    assert!(version["status"] == "failed" && version["build_log"].as_str().unwrap().contains("nowhere"), "{version:#}");
    assert_eq!(user.output("app").await.trim(), "1");

    user.post("/v1/functions/app/versions/2/activate").await.expect_error(409, "failed to build");
    assert_eq!(user.post("/v1/functions/app/versions/1/activate").await.expect(200).json()["status"], "active");
}

#[test]
async fn a_large_upload_runs_and_its_source_comes_back_whole() {
    let user = shared().await.user();
    declare(&user, "big").await;
    let (data, code) = (
        random_bytes(1100 << 10),
        "import os\ndef handle(event): return os.path.getsize(os.path.dirname(__file__) + '/data.bin')",
    );
    let archive = zip(&[("data.bin", &data[..]), ("handler.py", code.as_bytes())]);
    user.post("/v1/functions/big/upload").form(form(&[], "code", archive)).await.expect(200);
    assert_eq!(settled(&user, "big").await["status"], "active");
    assert_eq!(user.output("big").await, data.len().to_string());

    let files = user.read("/v1/functions/big/source").await;
    assert_has(&files[0], json!({"name": "data.bin", "size": data.len(), "binary": true, "content": null}));
    assert_has(&files[1], json!({"name": "handler.py", "binary": false, "content": code}));
    let download = user.get("/v1/functions/big/source?format=zip").await.expect(200);
    let (mut download, mut read) = (::zip::ZipArchive::new(Cursor::new(download.bytes)).unwrap(), Vec::new());
    download.by_name("data.bin").unwrap().read_to_end(&mut read).unwrap();
    assert!(download.len() == 2 && read == data);
}

#[test]
async fn a_bad_upload_says_why_and_makes_no_version() {
    let user = shared().await.user();
    declare(&user, "app").await;
    let send = |field, archive: Vec<u8>| user.post("/v1/functions/app/upload").form(form(&[], field, archive));
    send("code", b"not a zip".to_vec()).await.expect_error(400, "zip");
    send("file", zip(&[("handler.py", ECHO)])).await.expect_error(400, "code");
    send("code", zip(&[("../handler.py", ECHO)])).await.expect_error(400, "../handler.py");
    send("code", zip(&[("notes.txt", "")])).await.expect_error(400, "handler");
    send("code", vec![0; (32 << 20) + 1]).await.expect_error(413, "32 MB");
    user.post("/v1/functions/app/upload").json(json!({})).await.expect_error(400, "multipart");
    assert_eq!(user.read("/v1/functions/app/versions").await, json!([]));
    assert_eq!(user.read("/v1/functions/app").await["status"], "pending");
}

#[test]
async fn old_versions_are_evicted_at_the_byte_quota() {
    needs!(OwnServer);
    let server = Server::builder().env("QUOTA_STORED_BYTES", "50Ki").start().await;
    let user = server.user();
    declare(&user, "app").await;
    let send = |size| {
        let archive = zip(&[("data.bin", random_bytes(size)), ("handler.py", ECHO.into())]);
        user.post("/v1/functions/app/upload").form(form(&[], "code", archive))
    };
    for _ in 0..4 {
        send(20_000).await.expect(200);
        settled(&user, "app").await;
    }
    send(40_000).await.expect_error(403, "stored bytes");
    assert_eq!(column(&user, "/v1/functions/app/versions", "version").await, ["4", "3"]);
}

#[test]
async fn a_rollback_is_not_undone_by_an_upload_that_came_before_it() {
    let user = shared().await.user();
    deploy(&user, "app", &named(Python, "handle", "one")).await;
    for text in ["two", "three", "four"] {
        upload(&user, "app", &[("handler.py", &named(Python, "handle", text))]).await;
    }
    user.post("/v1/functions/app/versions/1/activate").await.expect(200);
    let ready = async || (user.read("/v1/functions/app/versions/4").await["status"] == "ready").then_some(());
    eventually("version 4 is ready", ready).await;
    assert_eq!(user.output("app").await, "one");
}
