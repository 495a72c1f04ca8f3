//! A connection to SQLite or to PostgreSQL, with one way to run a statement.
//!
//! PostgreSQL may be behind PgBouncer, which can change the server's connection between transactions. So every statement
//! is in a transaction, and none stays prepared.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use futures_util::{StreamExt, stream::BoxStream};
use sqlx::any::AnyRow;
use sqlx::pool::{PoolConnection, PoolOptions};
use sqlx::postgres::{PgConnectOptions, PgPool, Postgres};
use sqlx::sqlite::{Sqlite, SqliteConnectOptions, SqlitePool};
use sqlx::{ConnectOptions, Connection, Executor, SqlStr};

use super::tls::{self, Trust};
use super::values::Arg;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A local file does not go away, so a slow disk is waited for.
pub const DISK_TIMEOUT: Duration = Duration::from_secs(60);
const SQLITE_SETUP: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
                            PRAGMA journal_size_limit = 8388608; PRAGMA secure_delete = FAST";

pub enum Pool {
    /// SQLite takes one writer at a time, and a queue here is fairer than its own retries.
    Sqlite {
        readers: SqlitePool,
        writer: SqlitePool,
    },
    Postgres(PgPool),
}

/// What a session is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    OneRead,
    OneWrite,
    Transaction,
    /// Reads that all see the moment of the first.
    Snapshot,
}

pub enum Session {
    Statement(PoolConnection<Sqlite>),
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

impl Pool {
    /// Makes the file, for its owner alone, if it is not there.
    pub fn sqlite(path: &Path) -> std::io::Result<Self> {
        // Closing any descriptor of an open database would drop SQLite's locks on it.
        if !path.exists() {
            OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
        }
        let pool = |size| {
            PoolOptions::<Sqlite>::new()
                .max_connections(size)
                .acquire_timeout(DISK_TIMEOUT)
                .test_before_acquire(false)
                .idle_timeout(None)
                .max_lifetime(None)
                .after_connect(|connection, _| Box::pin(async { connection.execute(SQLITE_SETUP).await.map(drop) }))
                .connect_lazy_with(SqliteConnectOptions::new().filename(path).disable_statement_logging())
        };
        Ok(Self::Sqlite { readers: pool(3), writer: pool(1) })
    }

    /// Fails if the server answers and cannot be verified.
    pub async fn postgres(url: &str, trust: Trust<'_>, connections: u32) -> anyhow::Result<Self> {
        // The parser's own message could repeat a password.
        let options: PgConnectOptions = trust.apply(url)?.parse().ok().context("the database's URL is not valid")?;
        // PgBouncer refuses that parameter, and no column has a float.
        let options = options.extra_float_digits(None).statement_cache_capacity(0).disable_statement_logging();
        // Not through the pool, which would wait for a server that is down.
        match tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await {
            Ok(Ok(connection)) => connection.close().await.unwrap_or_default(),
            Ok(Err(error)) => tls::check(&error)?,
            Err(_) => (),
        }
        let pool = PoolOptions::new().max_connections(connections).acquire_timeout(CONNECT_TIMEOUT);
        Ok(Self::Postgres(pool.connect_lazy_with(options)))
    }

    pub async fn session(&self, purpose: Purpose) -> sqlx::Result<Session> {
        Ok(match (self, purpose) {
            (Self::Sqlite { readers, .. }, Purpose::OneRead) => Session::Statement(readers.acquire().await?),
            (Self::Sqlite { writer, .. }, Purpose::OneWrite) => Session::Statement(writer.acquire().await?),
            (Self::Sqlite { readers, .. }, Purpose::Snapshot) => Session::Sqlite(readers.begin().await?),
            (Self::Sqlite { writer, .. }, Purpose::Transaction) => {
                Session::Sqlite(writer.begin_with("BEGIN IMMEDIATE").await?)
            }
            (Self::Postgres(pool), Purpose::Snapshot) => {
                Session::Postgres(pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?)
            }
            // The timeout frees the locks of a replica that died during a transaction.
            (Self::Postgres(pool), _) => Session::Postgres(
                pool.begin_with("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '20s'").await?,
            ),
        })
    }

    /// SQLite's last connection moves the log into the file.
    pub async fn close(&self) {
        match self {
            Self::Sqlite { readers, writer } => {
                readers.close().await;
                writer.close().await;
            }
            Self::Postgres(pool) => pool.close().await,
        }
    }
}

/// The same code for each kind of connection.
macro_rules! with_connection {
    ($session:expr, $connection:ident => $run:expr) => {
        match $session {
            Session::Statement($connection) => $run,
            Session::Sqlite($connection) => $run,
            Session::Postgres($connection) => $run,
        }
    };
}

macro_rules! query {
    ($sql:expr, $args:expr) => {
        $args.into_iter().fold(sqlx::query($sql), |query, arg| match arg {
            Arg::Text(text) => query.bind(text),
            Arg::Bytes(bytes) => query.bind(bytes),
            Arg::Number(number) => query.bind(number),
        })
    };
}

impl Session {
    pub fn rows(&mut self, sql: SqlStr, args: Vec<Arg>) -> BoxStream<'_, sqlx::Result<AnyRow>> {
        with_connection!(self, it => query!(sql, args).fetch(&mut **it).map(|row| AnyRow::try_from(&row?)).boxed())
    }

    /// Returns how many rows it changed.
    pub async fn execute(&mut self, sql: SqlStr, args: Vec<Arg>) -> sqlx::Result<u64> {
        with_connection!(self, it => Ok(query!(sql, args).execute(&mut **it).await?.rows_affected()))
    }

    pub async fn script(&mut self, sql: &'static str) -> sqlx::Result<()> {
        with_connection!(self, it => it.execute(sql).await.map(drop))
    }

    pub async fn commit(self) -> sqlx::Result<()> {
        match self {
            Self::Statement(_) => Ok(()),
            Self::Sqlite(transaction) => transaction.commit().await,
            Self::Postgres(transaction) => transaction.commit().await,
        }
    }
}
