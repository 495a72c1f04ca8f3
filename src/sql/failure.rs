//! Which of a database's failures are an outage, a full disk, or a fault of ours.

use std::time::Duration;

use crate::error::{Error, Result};

const DEPENDENCY: &str = "the database";

/// Work that takes too long is an outage.
pub async fn with_timeout<T>(timeout: Duration, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    tokio::time::timeout(timeout, work)
        .await
        .map_err(|elapsed| Error::unreachable(DEPENDENCY, elapsed))?
        .map_err(classify)
}

pub fn classify(error: sqlx::Error) -> Error {
    use sqlx::Error::{Io, PoolTimedOut, Protocol, Tls};
    let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
    // PostgreSQL's classes: connection, read-only standby, login, missing database, overload and shutdown.
    let is_outage = code.len() == 5 && ["08", "25", "28", "3D", "53", "57"].iter().any(|class| code.starts_with(class));
    match &*code {
        // SQLITE_FULL, SQLITE_IOERR_SHMSIZE and PostgreSQL's disk_full.
        "13" | "4874" | "53100" => Error::storage_full(),
        _ if is_outage || matches!(error, Io(_) | Tls(_) | Protocol(_) | PoolTimedOut) => {
            Error::unreachable(DEPENDENCY, &error)
        }
        _ => Error::internal(&error),
    }
}
