//! The records' background work: writing history and usage, measuring, and deleting what is discarded or old.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures_util::TryFutureExt;

use super::rebuilds::{RebuildPayload, Urgency};
use super::store::{Records, STALE_AFTER};
use super::{job::JobPayload, tasks::TaskPayload, uploads::BuildPayload};
use crate::error::Result;
use crate::metrics::METRICS;
use crate::sql::{args, time};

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

    /// A suspended tenant's tasks wait by design, and are left out.
    async fn measure_queue(&self) -> Result<()> {
        let sql = "SELECT kind, COUNT(*), MIN(CASE WHEN holder = '' AND due_at > $2 THEN due_at END) FROM tasks
                   WHERE REPLACE($1, namespace, '') = $1 GROUP BY kind";
        // A rebuild has its urgency in place of a time.
        let values = args![self.0.profiles.suspended().join(" "), Urgency::Inactive as u32];
        let rows: Vec<(String, i64, Option<i64>)> = self.0.database.all(sql, values).await?;
        for kind in [JobPayload::KIND, BuildPayload::KIND, RebuildPayload::KIND] {
            let (count, due) = rows.iter().find(|row| row.0 == kind).map_or((0, None), |row| (row.1, row.2));
            METRICS.tasks.get_or_create(&[("kind", kind)]).set(count);
            let delay = due.map_or(0, |due| (Utc::now() - time(due)).num_seconds().max(0));
            METRICS.task_delay.get_or_create(&[("kind", kind)]).set(delay);
        }
        Ok(())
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
