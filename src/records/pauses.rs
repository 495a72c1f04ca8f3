//! Background work that waits on every replica: after a restore, and during a backup.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use uuid::Uuid;

use super::store::Records;
use crate::error::Result;
use crate::sql::args;

/// A backup that was killed holds up deletions for this long.
const BACKUP_LEASE: TimeDelta = TimeDelta::minutes(5);
const RENEW_INTERVAL: Duration = Duration::from_secs(20);
const PAUSE: &str = "INSERT INTO pauses VALUES ($1, $2) ON CONFLICT (what) DO UPDATE SET ends_at = $2";

/// A condition for other queries.
pub(super) const NOT_RESTORED: &str = "NOT EXISTS (SELECT 1 FROM pauses WHERE what = 'restore')";

impl Records {
    /// Until [`Self::resume`], no schedule or job runs, and no image or file is deleted: those belong to the server that was
    /// backed up, which may still be running.
    pub async fn pause_after_restore(&self) -> Result<()> {
        self.0.database.execute("DELETE FROM pauses", args![]).await?;
        self.0.database.execute(PAUSE, args!["restore", DateTime::<Utc>::MAX_UTC]).await.map(drop)
    }

    /// Returns whether they were paused.
    pub async fn resume(&self) -> Result<bool> {
        let was_paused = self.0.database.execute("DELETE FROM pauses WHERE what = 'restore'", args![]).await? > 0;
        self.0.is_paused.store(false, Relaxed);
        self.0.tasks_changed.notify_waiters();
        Ok(was_paused)
    }

    /// From memory, so that schedules go on during an outage.
    pub fn is_paused(&self) -> bool {
        self.0.is_paused.load(Relaxed)
    }

    pub(super) async fn read_pause(&self) -> Result<()> {
        let found = self.0.database.number("SELECT COUNT(*) FROM pauses WHERE what = 'restore'", args![]).await?;
        self.0.is_paused.store(found > 0, Relaxed);
        Ok(())
    }

    /// During a backup, and after a restore.
    pub(super) async fn must_keep_files(&self) -> Result<bool> {
        Ok(self.0.database.number("SELECT COUNT(*) FROM pauses WHERE ends_at > $1", args![Utc::now()]).await? > 0)
    }

    /// No file that is in use when `work` begins is deleted from the object store before it ends.
    pub async fn keeping_files<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let (database, name) = (&self.0.database, format!("backup {}", Uuid::new_v4()));
        let renew = || database.execute(PAUSE, args![&*name, Utc::now() + BACKUP_LEASE]);
        renew().await?;
        let keep_renewing = async {
            loop {
                tokio::time::sleep(RENEW_INTERVAL).await;
                // If the lease runs out, a missing file fails the work.
                renew().await.ok();
            }
        };
        let done = tokio::select! { done = work => done, never = keep_renewing => never };
        database.execute("DELETE FROM pauses WHERE what = $1 OR ends_at < $2", args![name, Utc::now()]).await.ok();
        done
    }
}
