//! Applications, unchanged, beside the same files on the same server behind nginx on a Unix socket.

use crate::figures::{heading, row, verdict};
use crate::peers::{self, Peer};
use crate::support::{Node, Php, Python, json};
use crate::timing::{column, interleaved};

pub const NAMES: [&str; 5] = ["fastapi", "flask", "express", "hono", "php"];
pub const CONNECTIONS: u32 = 32;

pub async fn run(names: &[&str]) {
    heading(
        &format!("Applications, {CONNECTIONS} connections"),
        &["application", "server", "requests/s", "p99, ms", "ours, × that", "target", ""],
    );
    let mut dropped = 0;
    for name in names {
        dropped += compare(name).await;
    }
    println!("\nHistory entries dropped: {dropped}");
}

/// Returns how many history entries were dropped.
async fn compare(name: &str) -> u64 {
    // The first peer is the one of the target.
    let (language, entrypoint, target, others) = match name {
        "fastapi" => (Python, "main:app", 0.9, vec![("uvicorn", Peer::proxied_uvicorn(name, "asgi3").await)]),
        "flask" => {
            let uvicorn = Peer::proxied_uvicorn(name, "wsgi").await;
            (Python, "main:app", 0.9, vec![("uvicorn", uvicorn), ("Gunicorn", Peer::proxied_gunicorn(name).await)])
        }
        "express" => (Node, "main.cjs", 0.9, vec![("node:http", Peer::proxied_node(name).await)]),
        "hono" => (Node, "main.cjs", 0.65, vec![("node:http", Peer::proxied_node(name).await)]),
        _ => (Php, "index.php", 0.9, vec![("php-cgi", Peer::proxied_php().await)]),
    };
    let server = peers::ours().await;
    let ours = peers::application(&server, name, language, entrypoint, json!({})).await;
    let endpoints: Vec<_> = [&ours].into_iter().chain(others.iter().map(|(_, peer)| &peer.endpoint)).collect();

    let loads = interleaved(&endpoints, CONNECTIONS, 2).await;
    let (rates, tails) = (column(&loads, |load| load.per_second), column(&loads, |load| load.p99_ms));
    row(&[&name, &"ours", &rates[0], &tails[0], &"", &"", &""]);
    for (index, (peer_name, peer)) in (1..).zip(others) {
        let ratio = rates[0].over(&rates[index]);
        let (goal, met) =
            if index == 1 { (format!("{target} ×"), verdict(ratio.median() >= target)) } else { Default::default() };
        row(&[&name, &format!("nginx, {peer_name}"), &rates[index], &tails[index], &ratio, &goal, &met]);
        peer.stop().await;
    }
    peers::dropped_history(&server).await
}
