//! A pool whose pod is slow to start. A call that Fission gives up on costs the pod that it was waiting for, and the
//! next one starts from nothing.

use std::time::{Duration, Instant};

use super::Fission;

const POD_START: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct SlowPool {
    ready_at: Option<Instant>,
    pub pods_lost: u32,
}

impl SlowPool {
    /// From here on pods start at once, so that a caller who never pauses is detected soon.
    pub const MAX_PODS_LOST: u32 = 6;

    fn is_starting(&self) -> bool {
        self.pods_lost < Self::MAX_PODS_LOST && self.ready_at.is_none_or(|at| Instant::now() < at)
    }
}

impl Fission {
    /// Whether the call found its namespace's pod still starting, and timed out waiting for it.
    pub(super) async fn times_out_waiting(&self, namespace: &str, timeout: Duration) -> bool {
        if !self.slow_pools.lock().get(namespace).is_some_and(SlowPool::is_starting) {
            return false;
        }
        tokio::time::sleep(timeout).await;
        self.slow_pools.lock().entry(namespace.into()).and_modify(|pool| {
            (pool.ready_at, pool.pods_lost) = (Some(Instant::now() + POD_START), pool.pods_lost + 1);
        });
        true
    }
}
