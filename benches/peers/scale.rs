//! A server with 10,000 functions beside one with 1,000, and the memory of each.

use std::time::Duration;

use futures_util::{StreamExt, stream};

use crate::figures::{Rounds, heading, row, verdict};
use crate::peers::{self, GREETING};
use crate::support::{Python, Server, json, says_in};
use crate::timing::{Connection, Endpoint, time};

const FUNCTIONS_EACH: usize = 10;
const ROUNDS: usize = 5;
const TRIES: usize = 100;

pub async fn run() {
    let (small, mut large) = (peers::ours().await, peers::ours().await);
    tokio::time::sleep(Duration::from_secs(3)).await;
    let idle = large.memory_mb("VmRSS");
    fill(&small, 100).await;
    fill(&large, 1000).await;
    let full = large.memory_mb("VmRSS");
    heading("The server's own memory", &["", "resident, MB", "target", ""]);
    for (what, used, target) in [("idle", idle, 30), ("1,000 tenants of 10 functions, all in use", full, 150)] {
        row(&[&what, &used, &target, &verdict(used <= target)]);
    }

    heading("10,000 functions beside 1,000", &["", "at 1,000, ms", "at 10,000, ms", "ratio", "target: 1.2 ×"]);
    for operation in ["call", "list", "create"] {
        let (mut few, mut many) = (Rounds::default(), Rounds::default());
        for _ in 0..ROUNDS {
            let (connection, mut times) = (Connection::new(), [Rounds::default(), Rounds::default()]);
            for _ in 0..TRIES {
                for (server, times) in [&small, &large].into_iter().zip(&mut times) {
                    times.0.push(perform(operation, &connection, server).await);
                }
            }
            few.0.push(times[0].median());
            many.0.push(times[1].median());
        }
        let ratio = many.over(&few);
        row(&[&operation, &few, &many, &ratio, &verdict(ratio.median() <= 1.2)]);
    }
    let mut starts = Rounds::default();
    for _ in 0..ROUNDS {
        starts.0.push(time(large.restart()).await);
    }
    row(&[&"ready after kill -9 (target: 2,000 ms)", &"", &starts, &"", &verdict(starts.median() <= 2000.0)]);
}

fn login(tenant: usize) -> String {
    format!("tenant-{tenant}")
}

async fn create(connection: &Connection, server: &Server, token: &str, name: &str) {
    let function = json!({"name": name, "language": "python", "code": says_in(Python, GREETING)});
    connection.send("POST", &format!("{}/console/api/functions", server.url()), token, Some(function)).await;
}

/// Each tenant also calls a function, which brings all its routes into memory.
async fn fill(server: &Server, tenants: usize) {
    let connection = &Connection::new();
    let each = |tenant| async move {
        for function in 0..FUNCTIONS_EACH {
            create(connection, server, &login(tenant), &format!("f{function}")).await;
        }
        connection.greet(&Endpoint { url: format!("{}/fn/f0", server.url()), token: login(tenant) }).await;
    };
    stream::iter(0..tenants).for_each_concurrent(4, each).await;
}

async fn perform(operation: &str, connection: &Connection, server: &Server) -> f64 {
    let (token, functions) = (login(50), format!("{}/console/api/functions", server.url()));
    match operation {
        "call" => time(connection.greet(&Endpoint { url: format!("{}/fn/f0", server.url()), token })).await,
        "list" => time(connection.send("GET", &functions, &token, None)).await,
        _ => {
            let took = time(create(connection, server, &token, "extra")).await;
            connection.send("DELETE", &format!("{functions}/extra"), &token, None).await;
            took
        }
    }
}
