//! One tenant's slowest calls while another takes all that it can.

use std::time::Duration;

use tokio::time::sleep;

use crate::figures::{Rounds, heading, row, verdict};
use crate::peers;
use crate::support::Python;
use crate::timing::{Endpoint, finish};

const ROUNDS: usize = 3;
const SPIN: &str = "import time\ndef main(event, context):\n    end = time.time() + 0.5\n    while time.time() < end: pass\n    return 'done'";

pub async fn run() {
    let server = peers::ours().await;
    let (quiet, flood) = (peers::greeter(&server, Python).await, peers::greeter(&server, Python).await);
    let spinner = server.user();
    spinner.create("spin", Python, SPIN).await;
    let noises = [
        ("floods its own function", flood),
        ("spins the CPU in every worker", peers::route(&server, &spinner, "spin")),
    ];

    let (mut alone, mut beside) = (Rounds::default(), [Rounds::default(), Rounds::default()]);
    for _ in 0..ROUNDS {
        alone.0.push(p99(&quiet).await);
        for ((_, noise), rounds) in noises.iter().zip(&mut beside) {
            let wrk = noise.wrk(64, 6, "");
            sleep(Duration::from_millis(1500)).await;
            rounds.0.push(p99(&quiet).await);
            finish(wrk).await;
            // The calls that wrk left in the queue.
            sleep(Duration::from_secs(3)).await;
        }
    }
    heading(
        "A tenant's p99 beside a noisy one",
        &["the other tenant", "p99, ms", "× quiet", "target: 5 ×, or under 20 ms"],
    );
    row(&[&"is quiet", &alone, &"", &""]);
    for ((what, _), rounds) in noises.iter().zip(&beside) {
        let ratio = rounds.over(&alone);
        row(&[what, rounds, &ratio, &verdict(ratio.median() <= 5.0 || rounds.median() < 20.0)]);
    }
}

async fn p99(endpoint: &Endpoint) -> f64 {
    // In a block, so that the four seconds begin after the first call.
    endpoint.times_during(async { sleep(Duration::from_secs(4)).await }).await.quantile(0.99)
}
