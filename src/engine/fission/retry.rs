//! Retrying and polling while the cluster catches up.

use std::time::Duration;

use backon::{Backoff, BackoffBuilder, ExponentialBuilder, Retryable};
use futures_util::FutureExt;
use tokio::time::{Instant, sleep};

use crate::error::Result;

/// Delays that grow from about 10 ms to about 400 ms, and end once `limit` has passed, the attempts' time included.
pub fn backoff(limit: Duration) -> impl Backoff {
    let deadline = Instant::now() + limit;
    // The jitter adds up to 100%, and keeps parallel requests from colliding again.
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(7))
        .with_factor(1.5)
        .with_max_delay(Duration::from_millis(270))
        .with_jitter()
        .without_max_times()
        .build()
        .take_while(move |_| Instant::now() < deadline)
}

/// Repeats `attempt` until it finds something or fails. `None` if the backoff ends first.
pub async fn poll<T, F>(backoff: impl Backoff, mut attempt: impl FnMut() -> F) -> Result<Option<T>>
where
    F: Future<Output = Result<Option<T>>>,
{
    // backon retries only errors, so "not yet" travels as `Err(None)`.
    let attempt = || attempt().map(|found| found.map_err(Some).and_then(|found| found.ok_or(None)));
    match attempt.retry(backoff).when(Option::is_none).await {
        Ok(found) => Ok(Some(found)),
        Err(error) => error.map_or(Ok(None), Err),
    }
}

/// Sleeps for the next delay, in a loop that keeps state between attempts. False, at once, if there is none.
pub async fn wait(backoff: &mut impl Backoff) -> bool {
    let Some(delay) = backoff.next() else { return false };
    sleep(delay).await;
    true
}
