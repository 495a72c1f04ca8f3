//! The API server, PostgreSQL and S3, each stopped and started in the middle of mixed traffic.

use std::{cell::Cell, time::Duration};

use futures_util::future::join_all;
use tokio::time::sleep;

use super::*;

#[tokio::test]
async fn what_was_acknowledged_is_there_once_all_is_back() {
    needs!(OwnServer, FissionEngine, Tool("postgres"), Tool("weed"));
    let (mut postgres, mut s3) = (Postgres::new().await, S3::new());
    tokio::join!(postgres.start(), s3.start());
    let cluster = fission::exclusive().await;
    let builder = cluster.server().env("CONSOLE_DATABASE_URL", postgres.url());
    let mut server =
        s3.settings().into_iter().fold(builder, |builder, (name, value)| builder.env(name, value)).start().await;
    let mut tenants = traffic::tenants(&server, 2);
    traffic::step_each(&mut tenants).await;

    let (client, over) = (server.anonymous(), Cell::new(false));
    let traffic = join_all(tenants.iter_mut().map(async |tenant| {
        while !over.get() {
            tenant.step().await.ok();
            sleep(Duration::from_millis(50)).await;
        }
    }));
    let until = async |ok: bool| {
        eventually("/status tells of it", async || (client.read("/status").await["ok"] == ok).then_some(())).await;
        sleep(Duration::from_secs(1)).await;
    };
    let rounds = amount("CONSOLE_TEST_OUTAGES", 1);
    let faults = async {
        for _ in 0..rounds {
            until(true).await;
            postgres.stop();
            until(false).await;
            postgres.start().await;
            until(true).await;
            s3.stop();
            until(false).await;
            s3.start().await;
            until(true).await;
            cluster.kubernetes.stop_api_server();
            until(false).await;
            cluster.kubernetes.start_api_server().await;
        }
        until(true).await;
        over.set(true);
    };
    tokio::join!(traffic, faults);

    // What an outage cut short is the sweep's to finish.
    server.restart_with(|server| server.sweeping("1s")).await;
    for tenant in &mut tenants {
        tenant.verify().await;
        eventually("only whole functions count", async || tenant.is_counted_right().await.then_some(())).await;
    }
    println!("{rounds} outages of each: {}", traffic::tally(&tenants));
}
