//! A thin layer over sqlx, so that one SQL text serves SQLite and PostgreSQL and every failure is an [`Error`].

use std::fs::OpenOptions;
use std::os::unix::{ffi::OsStrExt, fs::OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::any::{AnyArguments, AnyConnectOptions, AnyPoolOptions, AnyRow};
use sqlx::{Any, AnyConnection, AnyPool, Arguments, ConnectOptions, Executor, FromRow, SqlSafeStr};
use tokio::sync::OnceCell;

use crate::auth::Tenant;
use crate::error::{Code, Error, Result};

const DEPENDENCY: &str = "the database";
const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
const QUERY_DEADLINE: Duration = Duration::from_secs(10);
/// A local file does not go away, so a slow disk is waited for.
const DISK_DEADLINE: Duration = Duration::from_secs(60);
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
    deadline: Duration,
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
                .acquire_timeout(DISK_DEADLINE)
                .test_before_acquire(false)
                .idle_timeout(None)
                .max_lifetime(None)
                .after_connect(|connection, _| Box::pin(async { connection.execute(SQLITE_SETUP).await.map(drop) }))
                .connect_lazy_with(options.clone())
        };
        let database =
            Self { readers: pool(3), writers: pool(1), shared: false, migrations, migrated: OnceCell::new() };
        database.ready().await.with_context(failed)?;
        Ok(database)
    }

    /// A server that is down is no error yet: it is migrated when it first answers.
    pub async fn postgres(url: &str, migrations: Migrations) -> anyhow::Result<Self> {
        let pool = AnyPoolOptions::new().acquire_timeout(CONNECT_DEADLINE).connect_lazy_with(options(url)?);
        let database =
            Self { readers: pool.clone(), writers: pool, shared: true, migrations, migrated: OnceCell::new() };
        match database.ready().await {
            Err(error) if error.code != Code::Unreachable => Err(error).context("cannot use --database-url"),
            _ => Ok(database),
        }
    }

    /// Whether other servers may be using it too.
    pub fn is_shared(&self) -> bool {
        self.shared
    }

    pub async fn all<T: Row>(&self, sql: impl SqlSafeStr, args: Vec<Arg>) -> Result<Vec<T>> {
        self.ready().await?;
        let mut connection = self.readers.acquire().await?;
        fetch(&mut connection, self.deadline(), sql, args).await
    }

    pub async fn first<T: Row>(&self, sql: &'static str, args: Vec<Arg>) -> Result<Option<T>> {
        Ok(self.all(sql, args).await?.into_iter().next())
    }

    /// One durable statement. Returns how many rows it changed.
    pub async fn execute(&self, sql: &'static str, args: Vec<Arg>) -> Result<u64> {
        self.ready().await?;
        let mut connection = self.writers.acquire().await?;
        execute(&mut connection, self.deadline(), sql, args).await
    }

    /// Transactions that name the same `lock` run one after another, whichever replica began them.
    pub async fn begin(&self, lock: &str) -> Result<Transaction> {
        self.ready().await?;
        self.lock(lock).await
    }

    async fn lock(&self, lock: &str) -> Result<Transaction> {
        let deadline = self.deadline();
        // The limit frees the locks of a replica that vanished halfway.
        let begin = if self.shared {
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '20s'"
        } else {
            "BEGIN IMMEDIATE"
        };
        let mut transaction = Transaction { inner: within(deadline, self.writers.begin_with(begin)).await?, deadline };
        if self.shared {
            transaction.execute("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 0))", args![lock]).await?;
        }
        Ok(transaction)
    }

    fn deadline(&self) -> Duration {
        if self.shared { QUERY_DEADLINE } else { DISK_DEADLINE }
    }

    async fn ready(&self) -> Result<()> {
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
    pub async fn all<T: Row>(&mut self, sql: &'static str, args: Vec<Arg>) -> Result<Vec<T>> {
        fetch(&mut self.inner, self.deadline, sql, args).await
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
        execute(&mut self.inner, self.deadline, sql, args).await
    }

    /// Dropping a transaction instead undoes it.
    pub async fn commit(self) -> Result<()> {
        within(self.deadline, self.inner.commit()).await
    }

    async fn script(&mut self, sql: &'static str) -> Result<()> {
        within(DISK_DEADLINE, self.inner.execute(sql)).await.map(drop)
    }
}

fn options(url: &str) -> anyhow::Result<AnyConnectOptions> {
    sqlx::any::install_default_drivers();
    // The parser's own message could repeat a password.
    let options: AnyConnectOptions = url.parse().ok().context("the database's URL is not valid")?;
    Ok(options.disable_statement_logging())
}

async fn fetch<T: Row>(
    on: &mut AnyConnection,
    limit: Duration,
    sql: impl SqlSafeStr,
    args: Vec<Arg>,
) -> Result<Vec<T>> {
    within(limit, sqlx::query_as_with(sql, bind(args)?).fetch_all(on)).await
}

async fn execute(on: &mut AnyConnection, limit: Duration, sql: impl SqlSafeStr, args: Vec<Arg>) -> Result<u64> {
    Ok(within(limit, sqlx::query_with(sql, bind(args)?).execute(on)).await?.rows_affected())
}

async fn within<T>(deadline: Duration, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(deadline, work).await.map_err(|late| Error::unreachable(DEPENDENCY, late))??)
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{Io, PoolTimedOut, Protocol, Tls};
        let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
        // PostgreSQL's classes: connection, read-only standby, login, missing database, overload and shutdown.
        let is_outage =
            code.len() == 5 && ["08", "25", "28", "3D", "53", "57"].iter().any(|class| code.starts_with(class));
        match &*code {
            // SQLITE_FULL, SQLITE_IOERR_SHMSIZE and PostgreSQL's disk_full.
            "13" | "4874" | "53100" => Self::storage_full(),
            _ if is_outage || matches!(error, Io(_) | Tls(_) | Protocol(_) | PoolTimedOut) => {
                Self::unreachable(DEPENDENCY, &error)
            }
            _ => Self::internal(&error),
        }
    }
}

/// The value of one `$N`.
pub enum Arg {
    Text(String),
    Number(Option<i64>),
}

/// The values of `$1`, `$2`…
macro_rules! args {
    ($($value:expr),* $(,)?) => { vec![$($crate::sql::Arg::from($value)),*] };
}
pub(crate) use args;

macro_rules! arg_from {
    ($($value:ident: $type:ty => $arg:expr,)*) => {
        $(impl From<$type> for Arg {
            fn from($value: $type) -> Self {
                $arg
            }
        })*
    };
}

arg_from! {
    text: String => Self::Text(text),
    // PostgreSQL refuses a NUL, which no stored name has.
    text: &str => Self::Text(text.replace('\0', "\u{fffd}")),
    tenant: &Tenant => tenant.namespace().into(),
    id: uuid::Uuid => Self::Text(id.to_string()),
    flag: bool => Self::Number(Some(flag.into())),
    number: u32 => Self::Number(Some(number.into())),
    number: i64 => Self::Number(Some(number)),
    number: u64 => Self::Number(Some(number.try_into().unwrap_or(i64::MAX))),
    time: DateTime<Utc> => Some(time).into(),
    time: Option<DateTime<Utc>> => Self::Number(time.map(|time| time.timestamp_micros())),
}

fn bind(args: Vec<Arg>) -> Result<AnyArguments> {
    let mut bound = AnyArguments::default();
    for arg in args {
        match arg {
            Arg::Text(text) => bound.add(text),
            Arg::Number(number) => bound.add(number),
        }
        .map_err(Error::internal)?;
    }
    Ok(bound)
}

/// Times are stored as microseconds since 1970.
pub fn time(micros: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(micros).unwrap_or_default()
}

/// What no query looks into is stored as JSON, in a column named `data`.
pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

pub fn from_json<T: DeserializeOwned>((data,): (String,)) -> Result<T> {
    serde_json::from_str(&data).map_err(Error::internal)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const STEPS: Migrations = &["CREATE TABLE notes (text TEXT)", "ALTER TABLE notes ADD COLUMN size BIGINT"];

    #[tokio::test]
    async fn an_older_schema_is_upgraded_and_a_newer_one_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("odd ?#% имя.db");
        let old = Database::sqlite(&path, &STEPS[..1]).await.unwrap();
        old.execute("INSERT INTO notes VALUES ($1)", args!["kept"]).await.unwrap();

        let new = Database::sqlite(&path, STEPS).await.unwrap();
        let rows: Vec<(String, Option<i64>)> = new.all("SELECT text, size FROM notes", args![]).await.unwrap();
        assert_eq!(rows, [("kept".into(), None)]);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

        let refusal = Database::sqlite(&path, &STEPS[..1]).await.err().unwrap();
        assert!(format!("{refusal:#}").contains("schema version 2"), "{refusal:#}");
    }

    #[tokio::test]
    async fn a_full_database_says_so_and_heals() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&folder.path().join("small.db"), STEPS).await.unwrap();
        let insert = async || {
            let mut transaction = database.begin("notes").await?;
            transaction.execute("INSERT INTO notes (text) VALUES ($1)", args!["x".repeat(1 << 20)]).await?;
            transaction.commit().await
        };
        database.execute("PRAGMA max_page_count = 20", args![]).await.unwrap();
        assert_eq!(insert().await.unwrap_err().code, Code::StorageFull);
        database.execute("PRAGMA max_page_count = 2000", args![]).await.unwrap();
        insert().await.unwrap();
    }
}
