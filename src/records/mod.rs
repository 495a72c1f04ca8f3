//! What Fission has no object for: versions, call history and jobs. They live in SQL and an object store, the same on
//! both engines. Everything is found by its tenant and its function's id. `docs/storage.md` describes the formats.

mod backlog;
mod bucket;
mod files;
mod functions;
mod history;
mod history_writer;
mod installs;
mod jobs;
mod retention;
mod settings;
mod tasks;
#[cfg(test)]
mod tests;
mod uploads;
mod versions;

use std::{path::Path, str::FromStr, sync::Arc, time::Duration};

use aws_lc_rs::hmac;
use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};

pub use history::{CallSource, Entry, Invocation, LastRun};
pub use jobs::{Job, JobWork, Phase};
pub use retention::{Hold, StoredVersion};
pub use settings::RecordsSettings;
pub use tasks::{Task, Work};
pub use uploads::{BuildWork, too_many_builds};
pub use versions::{NewVersion, Version, VersionStatus};

use crate::auth::Tenant;
use crate::error::{Error, Result, quoted};
use crate::sql::{Database, Migrations, args};
use crate::status::Check;

const MIGRATIONS: Migrations =
    &[include_str!("schema.sql"), include_str!("job_results.sql"), include_str!("version_use.sql")];
const TIDY_EVERY: Duration = Duration::from_secs(30);
/// Longer than any call or build that was under way when its function was deleted.
const DELETION_REMEMBERED: TimeDelta = TimeDelta::days(1);

#[derive(Clone)]
pub struct Records(Arc<Inner>);

struct Inner {
    settings: RecordsSettings,
    database: Database,
    bucket: bucket::Bucket,
    backlog: Mutex<backlog::Backlog>,
    flushing: tokio::sync::Mutex<()>,
    discarded: Notify,
    tasks_changed: Notify,
    task_cancelled: Notify,
    leases: Arc<tasks::Leases>,
    signing_key: OnceCell<hmac::Key>,
    opened_at: DateTime<Utc>,
}

/// A part of a list that runs from the newest to the oldest.
#[derive(Clone, Debug)]
pub struct Page {
    pub limit: u32,
    /// The last item of the page before.
    pub before: Option<String>,
}

impl Page {
    fn before<T: FromStr>(&self, expected: &str) -> Result<Option<T>> {
        let invalid = |text| Error::invalid(format!("before must be {expected}, not {}", quoted(text)));
        self.before.as_deref().map(|text| text.parse().map_err(|_| invalid(text))).transpose()
    }
}

/// The tenant's name in the `/v1` API and in the object store.
pub fn v1_namespace(tenant: &Tenant) -> String {
    format!("sless-{}", tenant.digits())
}

impl Records {
    /// Succeeds while PostgreSQL or S3 is down.
    pub async fn open(settings: &RecordsSettings, data_dir: &Path) -> anyhow::Result<Self> {
        let bucket = bucket::Bucket::open(settings, data_dir)?;
        let database = match settings.database_url.as_ref().map(|url| url.0.trim()) {
            None => Database::sqlite(&data_dir.join("records.db"), MIGRATIONS).await?,
            Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
                Database::postgres(url, settings.database_connections, MIGRATIONS).await?
            }
            Some(_) => anyhow::bail!("--database-url must look like postgres://user:password@host/database"),
        };
        let backlog = Mutex::new(backlog::Backlog::new(settings.calls_kept, settings.failures_kept));
        let (flushing, discarded, tasks_changed, task_cancelled, leases, signing_key) = Default::default();
        Ok(Self(Arc::new(Inner {
            settings: settings.clone(),
            database,
            bucket,
            backlog,
            flushing,
            discarded,
            tasks_changed,
            task_cancelled,
            leases,
            signing_key,
            opened_at: Utc::now(),
        })))
    }

    /// Whatever was begun before this time and is not finished never will be. A database that is not shared has one
    /// server, so that is true of all that is older than this one.
    pub fn abandoned_before(&self) -> DateTime<Utc> {
        let long_ago = Utc::now() - files::UNCLAIMED_FOR;
        if self.0.database.is_shared() { long_ago } else { long_ago.max(self.0.opened_at) }
    }

    /// Writes history and deletes unwanted files, until this future is dropped.
    pub async fn run(&self) {
        let tidy = async {
            loop {
                // A failure has been logged, and the next round tries again.
                self.tidy().await.ok();
                tokio::time::timeout(TIDY_EVERY, self.0.discarded.notified()).await.ok();
            }
        };
        tokio::join!(self.write_history(), tidy);
    }

    async fn tidy(&self) -> Result<()> {
        self.delete_discarded(self.abandoned_before() + files::UNCLAIMED_FOR).await?;
        let sql = "DELETE FROM functions WHERE deleted_at < $1";
        self.0.database.execute(sql, args![Utc::now() - DELETION_REMEMBERED]).await.map(drop)
    }

    /// The key that signs tickets and cookies: made once, and the same on every replica.
    pub async fn signing_key(&self) -> Result<&hmac::Key> {
        let database = &self.0.database;
        let read = async || {
            let sql = "INSERT INTO signing_keys VALUES ('overview', $1) ON CONFLICT DO NOTHING";
            database.execute(sql, args![hex::encode(rand::random::<[u8; 32]>())]).await?;
            let row = database.first("SELECT secret FROM signing_keys WHERE purpose = 'overview'", args![]).await?;
            let (secret,): (String,) = row.ok_or_else(|| Error::internal("the signing key was not stored"))?;
            Ok(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()))
        };
        self.0.signing_key.get_or_try_init(read).await
    }

    pub async fn status(&self) -> Vec<Check> {
        let Inner { database, bucket, .. } = &*self.0;
        let (rows, files) =
            tokio::join!(database.all::<(i64,)>("SELECT version FROM migrations", args![]), bucket.probe());
        let kind = if database.is_shared() { "PostgreSQL" } else { "SQLite" };
        vec![Check::new("database", rows.map(|_| kind)), Check::new("object store", files.map(|()| bucket.kind()))]
    }
}
