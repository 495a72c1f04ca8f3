//! A thin layer over sqlx, so that one SQL text serves SQLite and PostgreSQL and every failure is an [`Error`].

mod copy;
mod failure;
mod session;
#[cfg(test)]
mod tests;
mod tls;
mod values;

use std::future::ready;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use futures_util::TryStreamExt;
use sqlx::{FromRow, SqlSafeStr, any::AnyRow};
use tokio::sync::OnceCell;

pub(crate) use tls::Trust;
pub(crate) use values::{Arg, ROWS_PER_STATEMENT, args, from_json, placeholders, time, to_json};

use crate::error::{Code, Error, Result};
use failure::with_timeout;
use session::{DISK_TIMEOUT, Pool, Purpose, Session};

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

/// The steps from an empty database to today's schema. A released step never changes.
pub type Migrations = &'static [&'static str];

pub struct Database {
    pool: Pool,
    migrations: Migrations,
    migrated: OnceCell<()>,
}

pub struct Transaction {
    session: Session,
    timeout: Duration,
}

pub trait Row: for<'r> FromRow<'r, AnyRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, AnyRow> + Send + Unpin> Row for T {}

impl Database {
    /// Opens or makes a file that only its owner can read.
    pub async fn sqlite(path: &Path, migrations: Migrations) -> anyhow::Result<Self> {
        let failed = || format!("cannot open {}", path.display());
        let database = Self { pool: Pool::sqlite(path).with_context(failed)?, migrations, migrated: OnceCell::new() };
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
        let database =
            Self { pool: Pool::postgres(url, trust, connections).await?, migrations, migrated: OnceCell::new() };
        match database.ensure_migrated().await {
            Err(error) if error.code != Code::Unreachable => Err(error).context("cannot use --database-url"),
            _ => Ok(database),
        }
    }

    /// Fails if the server answers and cannot be verified. It migrates nothing, so an older release can go on using it.
    pub async fn check_postgres(url: &str, trust: Trust<'_>) -> anyhow::Result<()> {
        Pool::postgres(url, trust, 1).await.map(drop)
    }

    /// Fails if an earlier release has used it last. It migrates nothing.
    pub async fn check_current_sqlite(path: &Path, migrations: Migrations) -> anyhow::Result<()> {
        if path.exists() { Self::check_current(Pool::sqlite(path)?, migrations).await } else { Ok(()) }
    }

    /// As [`Self::check_current_sqlite`].
    pub async fn check_current_postgres(url: &str, trust: Trust<'_>, migrations: Migrations) -> anyhow::Result<()> {
        Self::check_current(Pool::postgres(url, trust, 1).await?, migrations).await
    }

    async fn check_current(pool: Pool, migrations: Migrations) -> anyhow::Result<()> {
        let database = Self { pool, migrations, migrated: OnceCell::new_with(Some(())) };
        let found = database.number("SELECT COUNT(*) FROM migrations", args![]).await;
        database.close().await;
        anyhow::ensure!(
            found.context("cannot read the records")? >= migrations.len() as u64,
            "the data is an earlier release's, and this command would upgrade it: stop that server, and copy its data instead"
        );
        Ok(())
    }

    /// False until it has first answered.
    pub fn is_migrated(&self) -> bool {
        self.migrated.initialized()
    }

    /// Afterwards, a SQLite database is whole in its one file.
    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// Whether other servers may be using it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.pool, Pool::Postgres(_))
    }

    pub async fn all<T: Row>(&self, sql: impl SqlSafeStr, args: Vec<Arg>) -> Result<Vec<T>> {
        self.ensure_migrated().await?;
        let mut session = self.session(Purpose::OneRead).await?;
        let rows = session.all(sql, args).await?;
        session.commit().await.map(|()| rows)
    }

    pub async fn first<T: Row>(&self, sql: impl SqlSafeStr, args: Vec<Arg>) -> Result<Option<T>> {
        Ok(self.all(sql, args).await?.into_iter().next())
    }

    /// A count or a sum; 0 for no row.
    pub async fn number(&self, sql: &'static str, args: Vec<Arg>) -> Result<u64> {
        Ok(self.first::<(i64,)>(sql, args).await?.map_or(0, |(number,)| number as u64))
    }

    /// One durable statement. Returns how many rows it changed.
    pub async fn execute(&self, sql: &'static str, args: Vec<Arg>) -> Result<u64> {
        self.ensure_migrated().await?;
        let mut session = self.session(Purpose::OneWrite).await?;
        let changed = session.execute(sql, args).await?;
        session.commit().await.map(|()| changed)
    }

    /// Transactions that name the same `lock` run one after another, whichever replica began them.
    pub async fn begin(&self, lock: &str) -> Result<Transaction> {
        self.ensure_migrated().await?;
        self.lock(lock).await
    }

    /// For reads that all see this moment. It holds up no write.
    pub async fn snapshot(&self) -> Result<Transaction> {
        self.ensure_migrated().await?;
        let mut snapshot = self.session(Purpose::Snapshot).await?;
        // Its moment is that of its first read.
        snapshot.number("SELECT COUNT(*) FROM migrations", args![]).await?;
        Ok(snapshot)
    }

    async fn lock(&self, lock: &str) -> Result<Transaction> {
        let mut transaction = self.session(Purpose::Transaction).await?;
        if self.is_shared() {
            transaction.execute("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 0))", args![lock]).await?;
        }
        Ok(transaction)
    }

    async fn session(&self, purpose: Purpose) -> Result<Transaction> {
        let timeout = if self.is_shared() { QUERY_TIMEOUT } else { DISK_TIMEOUT };
        Ok(Transaction { session: with_timeout(timeout, self.pool.session(purpose)).await?, timeout })
    }

    async fn ensure_migrated(&self) -> Result<()> {
        // Not `get_or_try_init`: callers would queue up behind each other's attempts on a dead server.
        if !self.is_migrated() {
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
        let rows = self.session.rows(sql.into_sql_str(), args).and_then(|row| ready(T::from_row(&row)));
        with_timeout(self.timeout, rows.try_collect()).await
    }

    pub async fn first<T: Row>(&mut self, sql: impl SqlSafeStr, args: Vec<Arg>) -> Result<Option<T>> {
        Ok(self.all(sql, args).await?.into_iter().next())
    }

    /// A count or a sum; 0 for no row.
    pub async fn number(&mut self, sql: &'static str, args: Vec<Arg>) -> Result<u64> {
        Ok(self.first::<(i64,)>(sql, args).await?.map_or(0, |(number,)| number as u64))
    }

    /// Returns how many rows it changed.
    pub async fn execute(&mut self, sql: impl SqlSafeStr, args: Vec<Arg>) -> Result<u64> {
        with_timeout(self.timeout, self.session.execute(sql.into_sql_str(), args)).await
    }

    /// Dropping a transaction instead rolls it back.
    pub async fn commit(self) -> Result<()> {
        with_timeout(self.timeout, self.session.commit()).await
    }

    async fn script(&mut self, sql: &'static str) -> Result<()> {
        with_timeout(DISK_TIMEOUT, self.session.script(sql)).await
    }
}
