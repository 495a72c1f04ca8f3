//! The records' background work: writing history, and deleting discarded files and old tombstones.

use std::time::Duration;

use chrono::{TimeDelta, Utc};

use super::store::{Records, STALE_AFTER};
use crate::error::Result;
use crate::sql::args;

const CLEANUP_INTERVAL: Duration = Duration::from_secs(30);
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
        tokio::join!(self.write_history(), cleanup);
    }

    pub(super) async fn clean_up(&self) -> Result<()> {
        self.delete_discarded(self.stale_before() + STALE_AFTER).await?;
        self.delete_stale_build_logs().await?;
        let sql = "DELETE FROM functions WHERE deleted_at < $1";
        self.0.database.execute(sql, args![Utc::now() - TOMBSTONE_TTL]).await.map(drop)
    }
}
