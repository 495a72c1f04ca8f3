//! What usage costs: a month's report for 10,000 tenants, and warm calls beside an earlier build.

use std::process::Command;

use crate::figures::{Rounds, heading, row, verdict};
use crate::peers::{self, GREETING, program};
use crate::support::{self, ADMIN_TOKEN, Node, Python, Server, json, says_in};
use crate::timing::{Connection, column, interleaved, time};

const ROUNDS: usize = 5;

pub async fn run() {
    report().await;
    match std::env::var_os("CONSOLE_BENCH_BASELINE") {
        Some(binary) => warm_calls(binary.as_ref()).await,
        None => println!("\nSet CONSOLE_BENCH_BASELINE to another build's binary to compare warm calls with it."),
    }
}

async fn report() {
    let mut server = Server::builder().with_admin().start().await;
    server.kill();
    let month = chrono::Utc::now().format("%Y-%m").to_string();
    support::run(
        Command::new("python3").arg(program("fill_usage.py")).arg(server.data_dir().join("records.db")).arg(&month),
    );
    server.restart().await;
    heading("A month's report for 10,000 tenants", &["", "rows", "ms", "target: 2,000 ms"]);
    for by in ["", "&by=function", "&by=day"] {
        let url = format!("{}/v1/admin/usage?format=csv&from={month}-01{by}", server.url());
        let (connection, mut times, mut csv) = (Connection::new(), Rounds::default(), String::new());
        for _ in 0..ROUNDS {
            times.0.push(time(async { csv = connection.send("GET", &url, ADMIN_TOKEN, None).await }).await);
        }
        let name = by.strip_prefix('&').unwrap_or("a row for each");
        row(&[&name, &(csv.lines().count() - 1), &times, &verdict(times.median() <= 2000.0)]);
    }
}

async fn warm_calls(baseline: &std::path::Path) {
    let mut instead = Command::new("sh");
    instead.args(["-c", r#"shift; exec "$0" "$@""#]).arg(baseline);
    let servers = [peers::ours().await, peers::builder().through(&instead).start().await];
    heading("Warm calls beside the baseline", &["", "requests/s", "baseline", "ratio", "target: 0.95 ×"]);
    let shared = json!({"concurrency": 100});
    for (name, language, settings) in
        [("Node, with `concurrency`", Node, shared), ("Python, by default", Python, json!({}))]
    {
        let function =
            async |server| peers::function(server, language, &says_in(language, GREETING), settings.clone()).await;
        let endpoints = [&function(&servers[0]).await, &function(&servers[1]).await];
        let rates = column(&interleaved(&endpoints, 32, 3).await, |load| load.per_second);
        let ratio = rates[0].over(&rates[1]);
        row(&[&name, &rates[0], &rates[1], &ratio, &verdict(ratio.median() >= 0.95)]);
    }
}
