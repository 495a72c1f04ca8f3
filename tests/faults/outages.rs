//! The API server, PostgreSQL and S3, each stopped and started under mixed traffic; and PostgreSQL hung.

use std::{cell::Cell, time::Duration};

use futures_util::future::join_all;
use tokio::time::sleep;

use super::*;

#[test]
async fn what_was_acknowledged_is_there_once_all_is_back() {
    needs!(OwnServer, FissionEngine, Tool("postgres"), Tool("weed"));
    let (mut postgres, mut s3) = (Postgres::new().await, S3::new());
    tokio::join!(postgres.start(), s3.start());
    let cluster = fission::exclusive().await;
    let mut server = cluster.server().envs(postgres.settings()).envs(s3.settings()).start().await;
    let mut tenants = traffic::tenants(&server, 2);
    traffic::step_each(&mut tenants).await;

    let over = Cell::new(false);
    let traffic = join_all(tenants.iter_mut().map(async |tenant| {
        while !over.get() {
            tenant.step().await.ok();
            sleep(Duration::from_millis(50)).await;
        }
    }));
    // Then the traffic gets a second of it.
    let until = async |check: &str, ok: bool| {
        server.check(check, ok).await;
        sleep(Duration::from_secs(1)).await;
    };
    let rounds = amount("CONSOLE_TEST_OUTAGES", 1);
    let faults = async {
        for _ in 0..rounds {
            postgres.stop();
            until("database", false).await;
            postgres.start().await;
            until("database", true).await;
            s3.stop();
            until("object store", false).await;
            s3.start().await;
            until("object store", true).await;
            cluster.kubernetes.stop();
            until("kubernetes", false).await;
            cluster.kubernetes.resume().await;
            until("kubernetes", true).await;
        }
        over.set(true);
    };
    tokio::join!(traffic, faults);

    join_all(tenants.iter_mut().map(traffic::Tenant::verify)).await;
    server.kill();
    orphans::sweep(&cluster, &tenants).await;
    server.restart().await;
    join_all(tenants.iter_mut().map(traffic::Tenant::verify)).await;
    println!("{rounds} outages of each: {}", traffic::tally(&tenants));
}

#[test]
async fn a_database_that_hangs_neither_fails_nor_holds_up_a_warm_call() {
    needs!(OwnServer, Tool("postgres"));
    let mut postgres = Postgres::new().await;
    postgres.start().await;
    let server = Server::builder().envs(postgres.settings()).start().await;
    let user = server.user();
    user.create("hello", Python, &says("hello")).await;
    user.call("hello").await.expect(200);
    user.read("functions/hello/invocations").await;

    // Calls that each waited out the server's deadline for the database would not end in time.
    let calls = async || {
        let all = async {
            for _ in 0..40 {
                assert_eq!(user.call("hello").await.expect(200).text(), "hello");
            }
        };
        tokio::time::timeout(Duration::from_secs(60), all).await.expect("calls wait for the database");
    };
    postgres.freeze();
    calls().await;
    user.get("functions/hello/invocations").await.expect_error(502, "database");
    calls().await;

    postgres.thaw();
    server.check("database", true).await;
    assert_eq!(user.read("functions/hello/invocations").await.as_array().unwrap().len(), 81);
}
