//! Warm calls, beside servers that have no tokens, tenants or sandbox of ours.

use crate::figures::{Rounds, heading, row, verdict};
use crate::peers::{self, Peer};
use crate::support::{Node, Python};
use crate::timing::{Endpoint, Load};

const ROUNDS: usize = 5;

pub async fn run() {
    let server = peers::ours().await;
    let others =
        [Peer::workerd().await, Peer::functions_framework(Node).await, Peer::functions_framework(Python).await];
    let names = ["ours, Node", "ours, Python", "workerd", "Functions Framework, Node", "Functions Framework, Python"];
    let ours = [peers::greeter(&server, Node).await, peers::greeter(&server, Python).await];
    let endpoints: Vec<_> = ours.iter().chain(others.iter().map(|peer| &peer.endpoint)).collect();
    let is_ours = |index: usize| index < ours.len();
    let workerd = ours.len();

    let loads = interleaved(&endpoints, 32, 3).await;
    let (rates, tails) = (column(&loads, |load| load.per_second), column(&loads, |load| load.p99_ms));
    heading(
        "Warm calls, 32 connections",
        &["server", "requests/s", "× workerd", "p99, ms", "target: 1.25 ×, lower p99"],
    );
    for (index, name) in names.iter().enumerate() {
        let ratio = rates[index].over(&rates[workerd]);
        let met = ratio.median() >= 1.25 && tails[index].median() < tails[workerd].median();
        row(&[name, &rates[index], &ratio, &tails[index], &if is_ours(index) { verdict(met) } else { "" }]);
    }

    let medians = column(&interleaved(&endpoints, 1, 1).await, |load| load.median_ms);
    heading("Warm calls, one connection", &["server", "median, ms", "× workerd", "target: at most 1.5 ×"]);
    for (index, name) in names.iter().enumerate() {
        let ratio = medians[index].over(&medians[workerd]);
        row(&[name, &medians[index], &ratio, &if is_ours(index) { verdict(ratio.median() <= 1.5) } else { "" }]);
    }
    peers::print_dropped_history(&server).await;
    for peer in others {
        peer.stop().await;
    }
}

/// Each endpoint's rounds, interleaved with the others'.
pub async fn interleaved(endpoints: &[&Endpoint], connections: u32, seconds: u32) -> Vec<Vec<Load>> {
    let mut loads = Vec::new();
    for endpoint in endpoints {
        endpoint.check().await;
        loads.push(Vec::new());
    }
    for _ in 0..ROUNDS {
        for (endpoint, loads) in endpoints.iter().zip(&mut loads) {
            loads.push(endpoint.load(connections, seconds).await);
        }
    }
    loads
}

pub fn column(loads: &[Vec<Load>], figure: impl Fn(&Load) -> f64) -> Vec<Rounds> {
    loads.iter().map(|rounds| rounds.iter().map(&figure).collect()).collect()
}
