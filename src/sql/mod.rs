//! A thin layer over sqlx, so that one SQL text serves SQLite and PostgreSQL and every failure is an [`Error`].

mod failure;
#[cfg(test)]
mod tests;
mod tls;
mod values;

use std::fs::OpenOptions;
use std::os::unix::{ffi::OsStrExt, fs::OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions, AnyRow};
use sqlx::{Any, AnyConnection, AnyPool, ConnectOptions, Connection, Executor, FromRow, SqlSafeStr};
use tokio::sync::OnceCell;

pub(crate) use tls::Trust;
pub(crate) use values::{Arg, args, from_json, time, to_json};

use crate::error::{Code, Error, Result};
use failure::{classify, with_timeout};
use values::bind;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
/// A local file does not go away, so a slow disk is waited for.
const DISK_TIMEOUT: Duration = Duration::from_secs(60);
const SQLITE_SETUP: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
                            PRAGMA journal_size_limit = 8388608; PRAGMA secure_delete = FAST";

/// The steps from an empty database to today's schema. A released step never changes.
pub type Migrations = &'static [&'static str];

pub struct Database {
    readers: AnyPool,
    /// SQLite takes one writer at a time, and a queue here is fairer than its own retries.
    writers: AnyPool,
    shared: bool,
    migrations: Migrations,
    migrated: OnceCell<()>,
}

pub struct Transaction {
    inner: sqlx::Transaction<'static, Any>,
    timeout: Duration,
}

pub trait Row: for<'r> FromRow<'r, AnyRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, AnyRow> + Send + Unpin> Row for T {}

impl Database {
    /// Opens or makes a file that only its owner can read.
    pub async fn sqlite(path: &Path, migrations: Migrations) -> anyhow::Result<Self> {
        let failed = || format!("cannot open {}", path.display());
        // Closing any descriptor of an open database would drop SQLite's locks on it.
        if !path.exists() {
            OpenOptions::new().create(true).append(true).mode(0o600).open(path).with_context(failed)?;
        }
        let file = percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC);
        let options = options(&format!("sqlite:{file}"))?;
        let pool = |size| {
            AnyPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(DISK_TIMEOUT)
                .test_before_acquire(false)
                .idle_timeout(None)
                .max_lifetime(None)
                .after_connect(|connection, _| Box::pin(async { connection.execute(SQLITE_SETUP).await.map(drop) }))
                .connect_lazy_with(options.clone())
        };
        let database =
            Self { readers: pool(3), writers: pool(1), shared: false, migrations, migrated: OnceCell::new() };
        database.ensure_migrated().await.with_context(failed)?;
        Ok(database)
    }

    /// A server that is down is no error yet: it is migrated when it first answers.
    pub async fn postgres(
        url: &str,
        trust: Trust<'_>,
        connections: u32,
        migrations: Migrations,
    ) -> anyhow::Result<Self> {
        let pool = verified_pool(url, trust, connections).await?;
        let database =
            Self { readers: pool.clone(), writers: pool, shared: true, migrations, migrated: OnceCell::new() };
        match database.ensure_migrated().await {
            Err(error) if error.code != Code::Unreachable => Err(error).context("cannot use --database-url"),
            _ => Ok(database),
        }
    }

    /// Fails if the server answers and cannot be verified. It migrates nothing, so an older release can go on using it.
    pub async fn check_postgres(url: &str, trust: Trust<'_>) -> anyhow::Result<()> {
        verified_pool(url, trust, 1).await.map(drop)
    }

    /// Whether other servers may be using it too.
    pub fn is_shared(&self) -> bool {
        self.shared
    }

    pub async fn all<T: Row>(&self, sql: impl SqlSafeStr, args: Vec<Arg>) -> Result<Vec<T>> {
        self.ensure_migrated().await?;
        let mut connection = self.readers.acquire().await.map_err(classify)?;
        fetch(&mut connection, self.timeout(), sql, args).await
    }

    pub async fn first<T: Row>(&self, sql: &'static str, args: Vec<Arg>) -> Result<Option<T>> {
        Ok(self.all(sql, args).await?.into_iter().next())
    }

    /// A count or a sum; 0 for no row.
    pub async fn number(&self, sql: &'static str, args: Vec<Arg>) -> Result<u64> {
        Ok(self.first::<(i64,)>(sql, args).await?.map_or(0, |(number,)| number as u64))
    }

    /// One durable statement. Returns how many rows it changed.
    pub async fn execute(&self, sql: &'static str, args: Vec<Arg>) -> Result<u64> {
        self.ensure_migrated().await?;
        let mut connection = self.writers.acquire().await.map_err(classify)?;
        execute(&mut connection, self.timeout(), sql, args).await
    }

    /// Transactions that name the same `lock` run one after another, whichever replica began them.
    pub async fn begin(&self, lock: &str) -> Result<Transaction> {
        self.ensure_migrated().await?;
        self.lock(lock).await
    }

    async fn lock(&self, lock: &str) -> Result<Transaction> {
        let timeout = self.timeout();
        // The timeout frees the locks of a replica that died during a transaction.
        let begin = if self.shared {
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '20s'"
        } else {
            "BEGIN IMMEDIATE"
        };
        let mut transaction =
            Transaction { inner: with_timeout(timeout, self.writers.begin_with(begin)).await?, timeout };
        if self.shared {
            transaction.execute("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 0))", args![lock]).await?;
        }
        Ok(transaction)
    }

    fn timeout(&self) -> Duration {
        if self.shared { QUERY_TIMEOUT } else { DISK_TIMEOUT }
    }

    async fn ensure_migrated(&self) -> Result<()> {
        // Not `get_or_try_init`: callers would queue up behind each other's attempts on a dead server.
        if !self.migrated.initialized() {
            self.migrate().await?;
            self.migrated.set(()).ok();
        }
        Ok(())
    }

    async fn migrate(&self) -> Result<()> {
        let mut transaction = self.lock("schema").await?;
        transaction.script("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)").await?;
        let found = transaction.number("SELECT COUNT(*) FROM migrations", args![]).await?;
        let known = self.migrations.len();
        let Some(steps) = self.migrations.get(found as usize..) else {
            let message = format!(
                "the database has schema version {found}, and this release knows only {known}: upgrade fission-console"
            );
            return Err(Error::new(Code::Internal, message));
        };
        for (version, step) in (found + 1..).zip(steps.iter().copied()) {
            transaction.script(step).await?;
            transaction.execute("INSERT INTO migrations VALUES ($1)", args![version]).await?;
        }
        transaction.commit().await
    }
}

impl Transaction {
    pub async fn all<T: Row>(&mut self, sql: impl SqlSafeStr, args: Vec<Arg>) -> Result<Vec<T>> {
        fetch(&mut self.inner, self.timeout, sql, args).await
    }

    pub async fn first<T: Row>(&mut self, sql: &'static str, args: Vec<Arg>) -> Result<Option<T>> {
        Ok(self.all(sql, args).await?.into_iter().next())
    }

    /// A count or a sum; 0 for no row.
    pub async fn number(&mut self, sql: &'static str, args: Vec<Arg>) -> Result<u64> {
        Ok(self.first::<(i64,)>(sql, args).await?.map_or(0, |(number,)| number as u64))
    }

    /// Returns how many rows it changed.
    pub async fn execute(&mut self, sql: impl SqlSafeStr, args: Vec<Arg>) -> Result<u64> {
        execute(&mut self.inner, self.timeout, sql, args).await
    }

    /// Dropping a transaction instead rolls it back.
    pub async fn commit(self) -> Result<()> {
        with_timeout(self.timeout, self.inner.commit()).await
    }

    async fn script(&mut self, sql: &'static str) -> Result<()> {
        with_timeout(DISK_TIMEOUT, self.inner.execute(sql)).await.map(drop)
    }
}

async fn verified_pool(url: &str, trust: Trust<'_>, connections: u32) -> anyhow::Result<AnyPool> {
    let options = options(&trust.apply(url)?)?;
    // Not through the pool, which would wait for a server that is down.
    match tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await {
        Ok(Ok(connection)) => connection.close().await.unwrap_or_default(),
        Ok(Err(error)) => tls::check(&error)?,
        Err(_) => (),
    }
    Ok(AnyPoolOptions::new().max_connections(connections).acquire_timeout(CONNECT_TIMEOUT).connect_lazy_with(options))
}

fn options(url: &str) -> anyhow::Result<AnyConnectOptions> {
    sqlx::any::install_default_drivers();
    // The parser's own message could repeat a password.
    let options: AnyConnectOptions = url.parse().ok().context("the database's URL is not valid")?;
    Ok(options.disable_statement_logging())
}

async fn fetch<T: Row>(
    connection: &mut AnyConnection,
    timeout: Duration,
    sql: impl SqlSafeStr,
    args: Vec<Arg>,
) -> Result<Vec<T>> {
    with_timeout(timeout, sqlx::query_as_with(sql, bind(args)?).fetch_all(connection)).await
}

async fn execute(
    connection: &mut AnyConnection,
    timeout: Duration,
    sql: impl SqlSafeStr,
    args: Vec<Arg>,
) -> Result<u64> {
    Ok(with_timeout(timeout, sqlx::query_with(sql, bind(args)?).execute(connection)).await?.rows_affected())
}
