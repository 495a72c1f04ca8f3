//! Waiting for something to become true. Deadlines are generous: they end a failure, and measure nothing.

use std::fmt::Debug;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(180);

/// Asks `probe` until it answers `Some`, for up to three minutes.
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    eventually_within(TIMEOUT, what, probe).await
}

pub async fn eventually_within<T>(timeout: Duration, what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    poll(timeout, probe).await.unwrap_or_else(|| panic!("timed out after {timeout:?} waiting for this: {what}"))
}

/// Asks `probe` until it finds nothing. A failure shows what it still finds.
pub async fn until_none<T: Debug>(what: &str, mut probe: impl AsyncFnMut() -> Vec<T>) {
    let mut found = Vec::new();
    let is_empty = async || {
        found = probe().await;
        found.is_empty().then_some(())
    };
    poll(TIMEOUT, is_empty).await.unwrap_or_else(|| panic!("after {TIMEOUT:?}, {what}: {found:#?}"));
}

async fn poll<T>(timeout: Duration, mut probe: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    let mut pause = Duration::from_millis(10);
    loop {
        let found = probe().await;
        if found.is_some() || started.elapsed() >= timeout {
            return found;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(400));
    }
}
