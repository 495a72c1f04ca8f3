//! Records in a real PostgreSQL and a real S3 server: through outages, and shared by two servers.

use std::io::{Cursor, Write};

use ::zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use crate::support::*;
use crate::v1::*;

const TABLES: [&str; 6] = ["versions", "invocations", "last_runs", "jobs", "tasks", "files"];

async fn server(postgres: &Postgres, s3: &S3) -> Server {
    Server::builder().envs(postgres.settings()).envs(s3.settings()).start().await
}

/// Compressing megabytes takes a debug build seconds.
fn stored_zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in files {
        writer.start_file(path, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
async fn calls_outlive_an_outage_and_a_delete_leaves_nothing() {
    needs!(OwnServer, LocalEngine, Tool("postgres"), Tool("weed"));
    let (mut postgres, mut s3) = (Postgres::new().await, S3::new());
    let server = server(&postgres, &s3).await;
    let user = server.user();
    tokio::join!(server.check("database", false), server.check("object store", false));
    tokio::join!(postgres.start(), s3.start());
    server.check("database", true).await;

    deploy(&user, "app", "def handle(event): print('\\0'); return 'one'").await;
    // Large enough to go to S3 in parts.
    let archive = stored_zip(&[("data.bin", &random_bytes(5 << 20)), ("handler.py", ECHO.as_bytes())]);
    let queued = user.post("/v1/functions/app/upload").form(form(&[], "code", archive)).await.expect(200).json();
    assert_eq!(s3.keys().await[1..], [queued["s3_key"].as_str().unwrap()]);
    assert_eq!(settled(&user, "app").await["active_version"], "2");
    user.post("/v1/functions/app/versions/1/activate").await.expect(200);
    start_job(&user, json!({"name": "task", "function": "app"})).await;
    assert_eq!(finished(&user, "task").await["result"], "one");
    user.post("/v1/triggers")
        .json(json!({"name": "yearly", "type": "cron", "function": "app", "schedule": "@yearly"}))
        .await
        .expect(201);
    user.post("timetriggers/yearly/run").await.expect(200);
    assert_eq!(user.read("/v1/triggers/yearly").await["last_run"]["status"], 200);

    postgres.stop();
    for _ in 0..20 {
        assert_eq!(user.output("app").await, "one");
    }
    let (history, job) = tokio::join!(
        user.get("/v1/functions/app/invocations").into_future(),
        user.post("/v1/jobs").json(json!({"function": "app"})).into_future(),
    );
    history.expect_error(502, "database");
    job.expect_error(502, "database");
    user.get("/ready").await.expect(200);
    postgres.start().await;
    server.check("database", true).await;
    assert_eq!(column(&user, "/v1/functions/app/logs", "id").await.len(), 22);

    s3.stop();
    let refused = user.put_code("app", &named(Python, "handle", "three")).await;
    refused.expect_error(502, "object store");
    assert_eq!(user.output("app").await, "one");
    assert_eq!(column(&user, "/v1/functions/app/versions", "version").await, ["2", "1"]);
    s3.resume().await;

    user.delete("/v1/functions/app").await.expect(204);
    let is_empty = |table| postgres.query(&format!("SELECT COUNT(*) FROM {table}")) == "0";
    eventually("no row is left", async || TABLES.into_iter().all(is_empty).then_some(())).await;
    assert_eq!(s3.keys().await, [""; 0]);
    assert!(!server.log().contains(Postgres::PASSWORD) && !server.log().contains(S3::SECRET));
}

#[test]
async fn two_servers_share_versions_history_and_jobs() {
    // Only on Fission do two servers have the same functions.
    needs!(OwnServer, FissionEngine, Tool("postgres"), Tool("weed"));
    let (mut postgres, mut s3) = (Postgres::new().await, S3::new());
    tokio::join!(postgres.start(), s3.start());
    let (mut first, mut second) = tokio::join!(server(&postgres, &s3), server(&postgres, &s3));
    let here = first.user();
    let there = second.login(here.token());

    deploy(&here, "app", &named(Python, "handle", "one")).await;
    redeploy(&there, "app", &named(Python, "handle", "two")).await;
    there.post("/v1/functions/app/versions/1/activate").await.expect(200);
    assert_eq!(column(&here, "/v1/functions/app/versions", "active").await, [false, true]);
    let redirect = first.anonymous().get(&format!("/funcs?token={}", here.token())).await;
    second.anonymous().get(redirect.header("location").unwrap()).await.expect(200);

    for number in 0..12 {
        start_job(
            if number % 2 == 0 { &here } else { &there },
            json!({"name": format!("job-{number}"), "function": "app"}),
        )
        .await;
    }
    for number in 0..12 {
        assert_has(&finished(&there, &format!("job-{number}")).await, json!({"attempts": 1, "result": "one"}));
    }
    let calls =
        async || Some(column(&here, "/v1/functions/app/invocations", "id").await.len()).filter(|count| *count >= 12);
    assert_eq!(eventually("both have written their history", calls).await, 12);

    // With the second one away, the first is sure to be the one that holds the job.
    deploy(&here, "slow", HANGS_ON_FIRST_ATTEMPT).await;
    second.terminate();
    second.wait().await;
    start_job(&here, json!({"name": "orphan", "function": "slow"})).await;
    job_in(&here, "orphan", &["Running"]).await;
    first.kill();
    second.restart().await;
    assert_has(&finished(&there, "orphan").await, json!({"phase": "Succeeded", "attempts": 2}));
}

#[test]
async fn variables_that_are_added_through_two_servers_are_all_kept() {
    needs!(OwnServer, FissionEngine, Tool("postgres"), Tool("weed"));
    let (mut postgres, mut s3) = (Postgres::new().await, S3::new());
    tokio::join!(postgres.start(), s3.start());
    let (first, second) = tokio::join!(server(&postgres, &s3), server(&postgres, &s3));
    let here = first.user();
    let there = second.login(here.token());
    here.create("hello", Python, &says("hello")).await;

    let mut expected = json!({});
    for round in 0..8 {
        let names = [format!("HERE_{round}"), format!("THERE_{round}")];
        let add = |user: &Client, name: &str| {
            user.patch("functions/hello").json(json!({"env_vars": {name: "set"}})).into_future()
        };
        let replies: [Reply; 2] = tokio::join!(add(&here, &names[0]), add(&there, &names[1])).into();
        for (name, reply) in names.into_iter().zip(replies) {
            reply.expect(200);
            expected[name] = "set".into();
        }
    }
    assert_eq!(there.read("functions/hello").await["env_vars"], expected);
}
