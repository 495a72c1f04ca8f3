//! What a tenant is billed for.

use std::time::Instant;

use futures_util::{StreamExt, future::join_all, stream};

use super::path_of;
use crate::faults::amount;
use crate::support::*;
use crate::v1::{finished, start_job};

/// Makes this many calls over kept connections, to each of the clients in turn.
async fn call_often(clients: &[&Client], name: &str, count: u64) {
    let http = &reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let call = |client: &Client| {
        let request = client.call(name).into_builder().build().unwrap();
        async move {
            let answer = http.execute(request).await.unwrap();
            assert_eq!((answer.status().as_u16(), &*answer.text().await.unwrap()), (200, "hi"));
        }
    };
    stream::iter(clients.iter().copied().cycle().take(count as usize)).for_each_concurrent(16, call).await;
}

#[test]
async fn every_kind_of_call_is_counted_and_stays_so_after_a_delete() {
    needs!(Operator);
    let server = shared().await;
    let (user, other) = (server.user(), server.user());
    user.create("greet", Python, &says("hi")).await;
    user.create("broken", Python, "def main(event): raise ValueError()").await;
    call_often(&[&user], "greet", 20).await;
    assert_has(&user.used().await, json!({"calls": 20, "failures": 0, "bytes_sent": 40}));
    user.output("greet").await;
    start_job(&user, json!({"name": "job", "function": "greet"})).await;
    finished(&user, "job").await;
    user.call("broken").await;
    user.call("absent").await.expect(404);
    user.delete("functions/greet").await.expect(200);

    let rows = &user.read(&format!("/v1/usage?{ALL_TIME}&by=function")).await["rows"];
    assert_has(&rows[0], json!({"namespace": user.namespace(), "function": "broken", "calls": 1, "failures": 1}));
    assert_has(&rows[1], json!({"function": "greet", "calls": 22, "failures": 0}));
    for by in ["day", "hour"] {
        let report = user.read(&format!("/v1/usage?{ALL_TIME}&by={by}")).await;
        assert_eq!(report["total"]["calls"], 23);
        assert_eq!(instant(&report["rows"][0]["start"]).timestamp() % 3600, 0);
    }
    assert_eq!(user.read("/v1/usage?from=2000-01-01&to=2001-01-01").await["rows"], json!([]));
    assert_eq!(other.used().await["calls"], 0);

    server.admin().delete(&path_of(&user)).await.expect(200);
    let path = format!("/v1/admin/usage?{ALL_TIME}&tenant={}&by=function", user.namespace());
    let csv = server.admin().get(&path).header("Accept", "text/csv").await.expect(200).text();
    let lines: Vec<_> = csv.lines().collect();
    assert_eq!(lines[0], "namespace,function,calls,failures,call_seconds,gb_seconds,bytes_sent,build_seconds");
    assert!(lines[2].starts_with(&format!("{},greet,22,0,", user.namespace())), "{csv}");
    // The same login is now another tenant.
    assert_eq!(user.used().await["calls"], 0);
}

#[test]
async fn calls_that_share_a_process_share_its_cost() {
    let code = "import asyncio
arrived = []
async def main(event):
    arrived.append(1)
    while 1 < len(arrived) < 5: await asyncio.sleep(0.01)
    if len(arrived) > 1: await asyncio.sleep(1)";
    let user = shared().await.user();
    user.create_with("f", Python, code, json!({"concurrency": 10, "memory_mb": 256})).await;
    user.output("f").await;
    let (before, started) = (user.used().await, Instant::now());
    join_all([(); 4].map(|()| user.output("f"))).await;
    let (elapsed, after) = (started.elapsed().as_secs_f64(), user.used().await);
    let [call_seconds, gb_seconds] =
        ["call_seconds", "gb_seconds"].map(|name| after[name].as_f64().unwrap() - before[name].as_f64().unwrap());
    assert!((4.0..=4.0 * elapsed).contains(&call_seconds), "{call_seconds} in {elapsed}");
    assert!((0.249..=0.251 * elapsed).contains(&gb_seconds), "{gb_seconds} in {elapsed}");
}

#[test]
async fn a_cancelled_job_is_counted_once() {
    let user = shared().await.user();
    user.create("f", Python, "import time\ndef main(event):\n    print('started', flush=True)\n    time.sleep(25)")
        .await;
    start_job(&user, json!({"name": "job", "function": "f"})).await;
    let path = "/v1/functions/f/invocations";
    eventually("it runs", async || user.read(path).await.get(0).cloned()).await;
    user.delete("/v1/jobs/job").await.expect(204);
    eventually("it has ended", async || user.read(path).await.to_string().contains("cancelled").then_some(())).await;
    assert_has(&user.used().await, json!({"calls": 1, "failures": 1}));
}

#[test]
async fn a_build_is_counted() {
    needs!(OwnServer, LocalEngine, Tool("npm"));
    let user = shared().await.user();
    user.upload("f", Node, &with_install_script(&says_in(Node, "hi"), "sleep 1"), &[]).await.expect(201);
    assert!(user.used().await["build_seconds"].as_f64().unwrap() >= 1.0);
}

#[test]
async fn a_wrong_period_names_its_cause() {
    let user = shared().await.user();
    for (query, cause) in [
        ("from=yesterday", "2026-12-01"),
        ("from=2026-12-01T09:30:00Z", "by the hour"),
        ("from=2026-12-02&to=2026-12-01", "before"),
        ("by=week", "week"),
        ("tenant=another", "tenant"),
    ] {
        user.get(&format!("/v1/usage?{query}")).await.expect_error(400, cause);
    }
}

#[test]
async fn neither_a_shutdown_nor_an_outage_loses_a_count() {
    needs!(OwnServer, LocalEngine, Tool("postgres"));
    let mut postgres = Postgres::new().await;
    postgres.start().await;
    let mut server = Server::builder().envs(postgres.settings()).start().await;
    let user = server.user();
    user.create("f", Python, &says("hi")).await;
    let call_and_restart = async |server: &mut Server| {
        call_often(&[&user], "f", 50).await;
        server.terminate();
        server.wait().await;
        server.restart().await;
    };
    call_and_restart(&mut server).await;
    assert_eq!(user.used().await["calls"], 50);

    postgres.stop();
    call_and_restart(&mut server).await;
    call_often(&[&user], "f", 50).await;
    postgres.start().await;
    server.check("database", true).await;
    assert_eq!(user.used().await["calls"], 150);
    server.restart().await;
    assert_eq!(user.used().await["calls"], 150);
}

#[test]
async fn two_replicas_count_each_call_once() {
    needs!(OwnServer, FissionEngine, Tool("postgres"), Tool("weed"));
    let (mut postgres, mut s3) = (Postgres::new().await, S3::new());
    tokio::join!(postgres.start(), s3.start());
    let replica = Server::builder().envs(postgres.settings()).envs(s3.settings());
    let (mut first, second) = tokio::join!(replica.clone().data_dir(scratch("data")).start(), replica.start());
    let here = first.user();
    let there = second.login(here.token());
    here.create_with("f", Python, &format!("async {}", says("hi")), json!({"concurrency": 100, "memory_mb": 512}))
        .await;
    eventually("the other replica has it", async || there.names("functions").await.pop()).await;

    let (count, started) = (amount("CONSOLE_TEST_CALLS", 400), Instant::now());
    call_often(&[&here, &there], "f", count).await;
    let elapsed = started.elapsed().as_secs_f64();
    here.delete("functions/f").await.expect(200);
    first.terminate();
    first.wait().await;
    let used = there.used().await;
    assert_has(&used, json!({"calls": count, "failures": 0, "bytes_sent": 2 * count}));
    // One pod served both, and its time is not counted for each.
    let gb_seconds = used["gb_seconds"].as_f64().unwrap();
    assert!(gb_seconds > 0.0 && gb_seconds <= 0.5 * elapsed, "{gb_seconds} in {elapsed}");
    println!("{count} calls in {elapsed:.0} s: {used}");
}
