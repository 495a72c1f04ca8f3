//! Warm calls, beside servers that have no tokens, tenants or sandbox of ours.

use crate::figures::{heading, row, verdict};
use crate::peers::{self, GREETING, Peer};
use crate::support::{Node, Python, json, says_in};
use crate::timing::{column, interleaved};

/// Ours come first, each with its target in times workerd's rate.
const TARGETS: [f64; 4] = [1.1, 1.1, 0.8, 0.8];
const NAMES: [&str; 7] = [
    "ours, Node, with `concurrency`",
    "ours, Python, with `concurrency`",
    "ours, Node, by default",
    "ours, Python, by default",
    "workerd",
    "Functions Framework, Node",
    "Functions Framework, Python",
];

pub async fn run() {
    let server = peers::ours().await;
    let others =
        [Peer::workerd().await, Peer::functions_framework(Node).await, Peer::functions_framework(Python).await];
    let shared =
        async |language, code: &str| peers::function(&server, language, code, json!({"concurrency": 100})).await;
    let ours = [
        shared(Node, &says_in(Node, GREETING)).await,
        shared(Python, &format!("async {}", says_in(Python, GREETING))).await,
        peers::greeter(&server, Node).await,
        peers::greeter(&server, Python).await,
    ];
    let endpoints: Vec<_> = ours.iter().chain(others.iter().map(|peer| &peer.endpoint)).collect();
    let is_ours = |index: usize| index < ours.len();
    let workerd = ours.len();

    let loads = interleaved(&endpoints, 32, 3).await;
    let (rates, tails) = (column(&loads, |load| load.per_second), column(&loads, |load| load.p99_ms));
    heading("Warm calls, 32 connections", &["server", "requests/s", "× workerd", "p99, ms", "target", ""]);
    for (index, name) in NAMES.iter().enumerate() {
        let ratio = rates[index].over(&rates[workerd]);
        let judged = TARGETS.get(index).map(|target| (format!("{target} ×"), verdict(ratio.median() >= *target)));
        let (target, met) = judged.unwrap_or_default();
        row(&[name, &rates[index], &ratio, &tails[index], &target, &met]);
    }

    let medians = column(&interleaved(&endpoints, 1, 1).await, |load| load.median_ms);
    heading("Warm calls, one connection", &["server", "median, ms", "× workerd", "target: at most 1.5 ×"]);
    for (index, name) in NAMES.iter().enumerate() {
        let ratio = medians[index].over(&medians[workerd]);
        row(&[name, &medians[index], &ratio, &if is_ours(index) { verdict(ratio.median() <= 1.5) } else { "" }]);
    }
    peers::print_dropped_history(&server).await;
    for peer in others {
        peer.stop().await;
    }
}
