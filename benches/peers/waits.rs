//! Handlers that mostly wait, as for a database, with `concurrency` set. Each peer is one process.

use std::time::Duration;

use tokio::time::sleep;

use crate::figures::{Rounds, heading, row, verdict};
use crate::peers::{self, GREETING, Peer};
use crate::support::{Language, Node, Python, Server, json};
use crate::timing::{Endpoint, column, interleaved, outcome};
use crate::{memory, pace};

const ROUNDS: u32 = 3;
const SECONDS: u32 = 5;

/// What one server did in each round.
#[derive(Clone, Default)]
struct Results {
    rates: Rounds,
    tails: Rounds,
    memory_mb: Rounds,
    refused: u64,
    broken: u64,
}

pub async fn long() {
    const WAIT_MS: u32 = 50;
    let connections = pace::size(1000);
    // A server for each language, so that each has its own memory.
    let servers = [peers::ours().await, peers::ours().await];
    let ours = [waiter(&servers[0], Node, WAIT_MS).await, waiter(&servers[1], Python, WAIT_MS).await];
    let others = [
        Peer::waiting_workerd(WAIT_MS).await,
        Peer::waiting_uvicorn(WAIT_MS).await,
        Peer::waiting_granian(WAIT_MS).await,
    ];
    let names = ["ours, Node", "ours, Python", "workerd", "uvicorn", "Granian"];
    let measured: Vec<_> = (ours.iter().zip(servers.iter().map(Server::pid)))
        .chain(others.iter().map(|peer| (&peer.endpoint, peer.pid())))
        .collect();

    for (endpoint, _) in &measured {
        endpoint.check().await;
    }
    let mut results = vec![Results::default(); measured.len()];
    for _ in 0..pace::rounds(ROUNDS) {
        for ((endpoint, pid), results) in measured.iter().zip(&mut results) {
            add_round(endpoint, *pid, connections, results).await;
        }
    }

    let peer_rates = results[ours.len()..].iter().map(|results| &results.rates);
    let best = peer_rates.max_by(|one, other| one.median().total_cmp(&other.median())).unwrap();
    let target = "target: 0.95 ×; no refusal or break; 200 MB";
    heading(
        &format!("A {WAIT_MS} ms wait, {connections} connections"),
        &["server", "requests/s", "× the best peer", "p99, ms", "refused", "broken", "memory in all, MB", target],
    );
    for (index, Results { rates, tails, memory_mb, refused, broken }) in results.iter().enumerate() {
        let ratio = rates.over(best);
        let met = [ratio.median() >= 0.95, refused + broken == 0, memory_mb.quantile(1.0) <= 200.0];
        let verdicts = if index < ours.len() { met.map(verdict).join("; ") } else { String::new() };
        row(&[&names[index], rates, &ratio, tails, refused, broken, memory_mb, &verdicts]);
    }
    for server in &servers {
        peers::print_dropped_history(server).await;
    }
    for peer in others {
        peer.stop().await;
    }
}

pub async fn short() {
    let server = peers::ours().await;
    let (ours, workerd) = (waiter(&server, Node, 1).await, Peer::waiting_workerd(1).await);
    let loads = interleaved(&[&ours, &workerd.endpoint], 64, 3).await;
    let (rates, tails) = (column(&loads, |load| load.per_second), column(&loads, |load| load.p99_ms));
    let ratio = rates[0].over(&rates[1]);
    heading("A 1 ms wait, 64 connections", &["server", "requests/s", "× workerd", "p99, ms", "target: 1.25 ×"]);
    row(&[&"ours, Node", &rates[0], &ratio, &tails[0], &verdict(ratio.median() >= 1.25)]);
    row(&[&"workerd", &rates[1], &"", &tails[1], &""]);
    peers::print_dropped_history(&server).await;
    workerd.stop().await;
}

async fn add_round(endpoint: &Endpoint, pid: u32, connections: u32, results: &mut Results) {
    let seconds = pace::rounds(SECONDS);
    let wrk = endpoint.wrk(connections, seconds, "");
    // While every connection is still open.
    sleep(Duration::from_secs(seconds.into()).mul_f64(0.9)).await;
    results.memory_mb.0.push(memory::in_all_mb(pid));
    let load = outcome(wrk).await;
    results.rates.0.push(load.per_second);
    results.tails.0.push(load.p99_ms);
    results.refused += load.refused;
    results.broken += load.broken;
    // The calls that wrk left running.
    sleep(Duration::from_millis(300)).await;
}

async fn waiter(server: &Server, language: Language, wait_ms: u32) -> Endpoint {
    let code = match language {
        Python => format!(
            "import asyncio\nasync def main(event, context):\n    await asyncio.sleep({wait_ms} / 1000)\n    \
             return '{GREETING}'"
        ),
        _ => format!(
            "module.exports = async () => {{\n  await new Promise((resolve) => setTimeout(resolve, {wait_ms}));\n  \
             return {{ status: 200, body: '{GREETING}' }};\n}};"
        ),
    };
    peers::function(server, language, &code, json!({"concurrency": 1000})).await
}
