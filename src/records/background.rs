//! The records' background work: writing history and usage, measuring, and deleting what is discarded or old.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures_util::TryFutureExt;

use super::store::{Records, STALE_AFTER};
use crate::error::Result;
use crate::sql::args;

const CLEANUP_INTERVAL: Duration = Duration::from_secs(30);
/// For the queue's metrics, and for a pause that another replica has ended.
const POLL_INTERVAL: Duration = Duration::from_secs(3);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(5);
const MEASURE_INTERVAL: Duration = Duration::from_secs(60);
const RETENTION_INTERVAL: Duration = Duration::from_secs(3600);
/// How long a deleted function's row stays: longer than any call or build that was running when it was deleted.
const TOMBSTONE_TTL: TimeDelta = TimeDelta::days(1);

impl Records {
    /// Runs until this future is dropped.
    pub async fn run(&self) {
        let cleanup = async {
            loop {
                // A failure has been logged, and the next round tries again.
                self.clean_up().await.ok();
                tokio::time::timeout(CLEANUP_INTERVAL, self.0.files_discarded.notified()).await.ok();
            }
        };
        tokio::join!(
            self.write_history(),
            self.write_usage(),
            cleanup,
            every(POLL_INTERVAL, || self.read_pause().and_then(|()| self.measure_queue())),
            every(EXPIRY_INTERVAL, || self.delete_expired_state()),
            every(MEASURE_INTERVAL, || self.measure_store()),
            every(RETENTION_INTERVAL, || self.delete_old_usage().and_then(|()| self.delete_old_audit())),
        );
    }

    pub(super) async fn clean_up(&self) -> Result<()> {
        self.delete_discarded(self.stale_before() + STALE_AFTER).await?;
        self.delete_stale_build_logs().await?;
        let sql = "DELETE FROM functions WHERE deleted_at < $1";
        self.0.database.execute(sql, args![Utc::now() - TOMBSTONE_TTL]).await.map(drop)
    }
}

async fn every<T, F: Future<Output = Result<T>>>(period: Duration, step: impl Fn() -> F) {
    loop {
        // A failure has been logged, and the next round tries again.
        step().await.ok();
        tokio::time::sleep(period).await;
    }
}
