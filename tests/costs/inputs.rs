//! Input past a limit is refused cheaply, and the answer names that limit.

use super::*;
use crate::v1::{ECHO, declare, deploy, finished};

#[test]
async fn a_zip_with_too_many_entries_is_refused_from_its_count() {
    needs!(OwnServer);
    let (archive, server) = (empty_entries(300_000), Server::builder().start().await);
    let user = server.user();
    declare(&user, "f").await;
    let before = server.memory_mb("VmHWM");
    // With data before it, and with a comment that looks like the end of an empty zip.
    let shifted = [b"#!/bin/sh\n", &archive[..]].concat();
    let commented = [&archive[..archive.len() - 2], &[22, 0], b"PK\x05\x06", &[0; 18]].concat();
    for archive in [archive, shifted, commented] {
        user.post("/v1/functions/f/upload").form(form(&[], "code", archive)).await.expect_error(413, "20000 entries");
    }
    let grown = server.memory_mb("VmHWM") - before;
    assert!(grown < 30, "it took {grown} MB");
}

#[test]
async fn json_that_is_too_deep_is_refused_with_the_limit() {
    let user = shared().await.user();
    deploy(&user, "echo", ECHO).await;
    let event = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let job = |depth| format!(r#"{{"name": "deep", "function": "echo", "event": {}}}"#, event(depth));
    for depth in [126, 127, 40_000] {
        user.post("/v1/jobs").body(job(depth)).await.expect_error(400, "more than 125 levels");
        let timer = format!(r#"{{"name": "t", "function": "echo", "cron": "@daily", "event": {}}}"#, event(depth));
        user.post("timetriggers").body(timer).await.expect_error(400, "more than 125 levels");
    }
    user.post("/v1/jobs").body(job(125)).await.expect(201);
    assert_eq!(finished(&user, "deep").await["result"].to_string(), event(125));
    assert_eq!(user.read("/v1/jobs").await[0]["event"].to_string(), event(125));
}

#[test]
async fn lint_names_the_limit_that_a_file_met() {
    needs!(OwnServer);
    let server = Server::builder().flag("--max-archive-unpacked", "16Mi").start().await;
    let archive = zip(&[("deep.js", "(".repeat(400_000)), ("flat.js", "x=1;\n".repeat(2_000_000))]);
    let report = server.user().post("ai/lint-archive").form(form(&[], "archive", archive)).await.expect(200).json();
    let [deep, flat] = [0, 1].map(|index| report["results"][index]["output"].as_str().unwrap());
    assert!(deep.contains("nested too deeply"), "{deep}");
    // A busy machine meets the limit on time first.
    assert!(flat.contains("more than 512 MB of memory") || flat.contains("more than 15 s"), "{flat}");
}
