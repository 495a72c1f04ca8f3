//! Waiting for the cluster to catch up.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// Pauses that grow, up to a deadline.
pub struct Patience {
    deadline: Instant,
    pause: Duration,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        Self { deadline: Instant::now() + limit, pause: Duration::from_millis(10) }
    }

    /// Pauses before another try; false, at once, when the time is up.
    pub async fn wait(&mut self) -> bool {
        if Instant::now() >= self.deadline {
            return false;
        }
        // The jitter keeps parallel requests from colliding again.
        sleep(self.pause.mul_f64(rand::random_range(0.75..1.25))).await;
        self.pause = self.pause.mul_f64(1.5).min(Duration::from_millis(400));
        true
    }
}
