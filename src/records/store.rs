//! The database and the object store behind [`Records`]. The other files add the queries, one subject each.

use std::sync::{Arc, atomic::AtomicBool};
use std::{collections::HashSet, path::Path, time::Instant};

use aws_lc_rs::hmac;
use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};
use uuid::Uuid;

use super::metering::{Meter, Unwritten};
use super::moved::check_not_moved;
use super::{backlog::Backlog, bucket::Bucket, late_backlog::LateBacklog, settings::RecordsSettings};
use crate::auth::{Profiles, Tenant};
use crate::error::{Error, Result};
use crate::model::Quota;
use crate::sql::{Database, Migrations, args};
use crate::status::Check;

pub(super) const MIGRATIONS: Migrations = &[
    include_str!("schema.sql"),
    include_str!("job_results.sql"),
    include_str!("version_use.sql"),
    include_str!("worker_output.sql"),
    include_str!("layers.sql"),
    include_str!("images.sql"),
    include_str!("operators.sql"),
    include_str!("job_queue.sql"),
    include_str!("state.sql"),
    include_str!("callers.sql"),
    include_str!("kept_logs.sql"),
    include_str!("file_sums.sql"),
    include_str!("closed_functions.sql"),
    include_str!("function_sums.sql"),
];
/// In the data folder.
pub(super) const FILE: &str = "records.db";
/// How long an unfinished write, such as an unclaimed file or a hold, may belong to a server that is still running.
pub(super) const STALE_AFTER: TimeDelta = TimeDelta::minutes(15);

#[derive(Clone)]
pub struct Records(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub settings: RecordsSettings,
    pub database: Database,
    pub bucket: Bucket,
    pub profiles: Arc<Profiles>,
    pub meter: Meter,
    pub unwritten_usage: Unwritten,
    /// When all files and state were last added up, and that sum with what this replica has stored since.
    pub known_total: Mutex<Option<(Instant, u64)>>,
    pub is_paused: AtomicBool,
    pub backlog: Mutex<Backlog>,
    pub late_backlog: Mutex<LateBacklog>,
    pub flush_lock: tokio::sync::Mutex<()>,
    pub files_discarded: Notify,
    pub images_discarded: Notify,
    pub tasks_changed: Notify,
    pub task_cancelled: Notify,
    pub leases: Arc<Leases>,
    signing_key: OnceCell<hmac::Key>,
    opened_at: DateTime<Utc>,
}

/// How much of one quota a tenant uses.
pub struct Usage {
    pub used: u64,
    pub limit: u64,
}

/// The `holder` of each task that this server is working on.
pub(super) type Leases = Mutex<HashSet<Uuid>>;

impl Records {
    /// Succeeds while PostgreSQL or S3 is down.
    pub async fn open(settings: &RecordsSettings, data_dir: &Path, profiles: Arc<Profiles>) -> anyhow::Result<Self> {
        let bucket = Bucket::open(settings, data_dir)?;
        let database = match settings.postgres()? {
            None => {
                check_not_moved(&data_dir.join(FILE), "--database-url")?;
                Database::sqlite(&data_dir.join(FILE), MIGRATIONS).await?
            }
            Some((url, trust)) => Database::postgres(url, trust, settings.database_connections, MIGRATIONS).await?,
        };
        let backlog = Mutex::new(Backlog::new(settings.calls_kept, settings.failures_kept));
        let (flush_lock, files_discarded, tasks_changed, task_cancelled, leases, signing_key) = Default::default();
        let (meter, unwritten_usage, known_total, is_paused) = Default::default();
        let records = Self(Arc::new(Inner {
            settings: settings.clone(),
            database,
            bucket,
            profiles,
            meter,
            unwritten_usage,
            known_total,
            is_paused,
            backlog,
            late_backlog: Mutex::default(),
            flush_lock,
            files_discarded,
            images_discarded: Notify::new(),
            tasks_changed,
            task_cancelled,
            leases,
            signing_key,
            opened_at: Utc::now(),
        }));
        if records.0.database.is_migrated() {
            records.read_pause().await.ok();
        }
        Ok(records)
    }

    /// The tenant's limit on its versions, state and history together.
    pub(super) fn stored_bytes(&self, tenant: &Tenant) -> u64 {
        self.0.profiles.own_limit(tenant, Quota::StoredBytes).unwrap_or(self.0.settings.quota_stored_bytes)
    }

    /// History has a share of its own, so that calls cannot make a deploy fail, nor versions crowd out calls.
    pub(super) fn history_bytes(&self, tenant: &Tenant) -> u64 {
        self.stored_bytes(tenant) / 10
    }

    /// State shares it.
    pub(super) fn version_bytes(&self, tenant: &Tenant) -> u64 {
        self.stored_bytes(tenant).saturating_sub(self.history_bytes(tenant))
    }

    /// Fails for a database that `open` would refuse to connect to. It writes nothing.
    pub async fn check(settings: &RecordsSettings) -> anyhow::Result<()> {
        let Some((url, trust)) = settings.postgres()? else { return Ok(()) };
        Database::check_postgres(url, trust).await
    }

    /// Work that began before this time and is unfinished belongs to a server that died. A database that is not shared
    /// has one server, so there it includes all work from before this server started.
    pub fn stale_before(&self) -> DateTime<Utc> {
        let cutoff = Utc::now() - STALE_AFTER;
        if self.0.database.is_shared() { cutoff } else { cutoff.max(self.0.opened_at) }
    }

    /// The key that signs tickets and cookies: made once, and the same on every replica.
    pub async fn signing_key(&self) -> Result<&hmac::Key> {
        let read = async || Ok(hmac::Key::new(hmac::HMAC_SHA256, self.secret("overview").await?.as_bytes()));
        self.0.signing_key.get_or_try_init(read).await
    }

    /// The Host that our HTTPTriggers answer to: made once, and the same on every replica. Any host that nobody can
    /// guess protects them, so a server that starts while the database is down uses one of its own.
    pub async fn trigger_host(&self) -> String {
        let secret = self.secret("trigger host").await.unwrap_or_else(|_| new_secret());
        format!("{}.invalid", &secret[..32])
    }

    async fn secret(&self, purpose: &str) -> Result<String> {
        let database = &self.0.database;
        let sql = "INSERT INTO signing_keys VALUES ($1, $2) ON CONFLICT DO NOTHING";
        database.execute(sql, args![purpose, new_secret()]).await?;
        let row = database.first("SELECT secret FROM signing_keys WHERE purpose = $1", args![purpose]).await?;
        row.map(|(secret,): (String,)| secret).ok_or_else(|| Error::internal("a secret was not stored"))
    }

    pub async fn status(&self) -> Vec<Check> {
        let Inner { database, bucket, .. } = &*self.0;
        let (rows, files) =
            tokio::join!(database.all::<(i64,)>("SELECT version FROM migrations", args![]), bucket.probe());
        let kind = if database.is_shared() { "PostgreSQL" } else { "SQLite" };
        let paused = Err::<&str, _>("paused since a restore; `fission-console resume` starts them");
        [Check::new("database", rows.map(|_| kind)), Check::new("object store", files.map(|()| bucket.kind()))]
            .into_iter()
            .chain(self.is_paused().then(|| Check::new("schedules and jobs", paused)))
            .collect()
    }
}

fn new_secret() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}
