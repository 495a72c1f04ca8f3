//! Moves the meter's counts into the database, and deletes old ones. During an outage they wait in a file.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use chrono::{Months, TimeDelta, Utc};
use tokio::time::sleep;

use crate::error::Result;
use crate::metrics::METRICS;
use crate::records::Records;
use crate::records::metering::{Meter, Period, Unwritten};
use crate::sql::args;

const FILE: &str = "usage.json";
const INTERVAL: Duration = Duration::from_millis(500);
/// Whole months, beside the one under way.
const KEPT: Months = Months::new(13);
/// After this, a pod's next call begins a new stretch. What it has counted before stays counted.
const AGENTS_KEPT: TimeDelta = TimeDelta::days(1);

impl Records {
    pub fn meter(&self) -> &Meter {
        &self.0.meter
    }

    /// Takes over the counts that the last server of this data folder could not store. The caller has its lock.
    pub fn recover_usage(&self, data_dir: &Path) -> anyhow::Result<()> {
        let (path, mut queue) = (data_dir.join(FILE), self.0.unwritten_usage.queue.lock());
        let unreadable = || format!("cannot read the usage in {}", path.display());
        match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            text => {
                queue.closed = serde_json::from_slice(&text.with_context(unreadable)?).with_context(unreadable)?;
                queue.is_in_file = true;
            }
        }
        queue.file = Some(path);
        Ok(())
    }

    /// Stores all that has been counted.
    pub async fn flush_usage(&self) -> Result<()> {
        let Unwritten { queue, storing, .. } = &self.0.unwritten_usage;
        let _storing = storing.lock().await;
        self.store_closed_batches().await?;
        // Only now, so that an outage makes two batches and not one for each try.
        {
            let mut queue = queue.lock();
            queue.take_from(&self.0.meter);
            queue.close_batch();
        }
        self.store_closed_batches().await
    }

    async fn store_closed_batches(&self) -> Result<()> {
        let queue = &self.0.unwritten_usage.queue;
        let oldest = || queue.lock().closed.front().cloned();
        while let Some(batch) = oldest() {
            batch.store(&self.0.database).await?;
            queue.lock().closed.pop_front();
        }
        Ok(())
    }

    /// Makes the file hold what is not stored, if that has waited this long or the file has older contents.
    pub(in crate::records) async fn save_unwritten_usage(&self, waited: Duration) {
        let _saving = self.0.unwritten_usage.saving.lock().await;
        let (path, text) = {
            let mut queue = self.0.unwritten_usage.queue.lock();
            if !self.0.meter.is_empty() {
                queue.take_from(&self.0.meter);
            }
            let delay = queue.batches().next().map(|oldest| (Utc::now() - oldest.since).to_std().unwrap_or_default());
            METRICS.usage_delay.set(delay.unwrap_or_default().as_secs() as i64);
            let Some(path) = queue.file.clone().filter(|_| queue.is_in_file || delay >= Some(waited)) else { return };
            queue.is_in_file = delay.is_some();
            (path, queue.to_json())
        };
        let save = move || {
            let Some(text) = text else { return std::fs::remove_file(&path) };
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            file.write_all(text.as_bytes()).and_then(|()| file.as_file().sync_all())?;
            Ok(file.persist(path).map(drop)?)
        };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(save).await {
            tracing::warn!(%error, "usage that is not stored yet is only in memory");
        }
    }

    /// At a shutdown, since a pod's data folder may go with it. The text is that of the file.
    pub(in crate::records) fn log_unwritten_usage(&self) {
        let mut queue = self.0.unwritten_usage.queue.lock();
        queue.take_from(&self.0.meter);
        if let Some(usage) = queue.to_json() {
            tracing::warn!(%usage, "the database has not taken this usage");
        }
    }

    /// Runs until this future is dropped. A database that hangs does not hold up the file.
    pub(in crate::records) async fn write_usage(&self) {
        let store = async {
            loop {
                // A failure has been logged.
                sleep(if self.flush_usage().await.is_ok() { INTERVAL } else { 4 * INTERVAL }).await;
            }
        };
        let save = async {
            loop {
                sleep(INTERVAL / 2).await;
                self.save_unwritten_usage(INTERVAL + INTERVAL / 4).await;
            }
        };
        tokio::join!(store, save);
    }

    pub(in crate::records) async fn delete_old_usage(&self) -> Result<()> {
        let (database, before) = (&self.0.database, Period::Month.start_of(Utc::now()) - KEPT);
        // One period at a time, so that no statement takes long.
        let sql = "DELETE FROM usage_counts WHERE period = $1 AND starts_at < $2
                   AND starts_at = (SELECT MIN(starts_at) FROM usage_counts WHERE period = $1)";
        for period in Period::ALL {
            while database.execute(sql, args![period.as_str(), before]).await? > 0 {}
        }
        database.execute("DELETE FROM usage_writers WHERE written_at < $1", args![before]).await?;
        database.execute("DELETE FROM usage_closed_functions WHERE closed_at < $1", args![before]).await?;
        database
            .execute("DELETE FROM usage_agents WHERE written_at < $1", args![Utc::now() - AGENTS_KEPT])
            .await
            .map(drop)
    }
}
