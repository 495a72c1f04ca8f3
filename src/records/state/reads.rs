//! Reading values, and listing keys.

use std::collections::BTreeMap;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;
use utoipa::ToSchema;

use super::batches::{Answers, Request};
use super::{change::no_such_key, rows};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::model::StateKey;
use crate::records::Records;
use crate::sql::{ROWS_PER_STATEMENT, args, time};

/// With the time in `$2`.
const NOT_EXPIRED: &str = "(expires_at IS NULL OR expires_at > $2)";

#[derive(Clone)]
pub struct StateValue {
    pub bytes: Bytes,
    pub etag: String,
    pub expires_at: Option<DateTime<Utc>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StateEntry {
    pub key: String,
    /// Of its value, in bytes.
    pub size: u64,
    /// Without its quotes.
    pub etag: String,
    pub expires_at: Option<DateTime<Utc>>,
}

pub(super) struct StateRead(pub StateKey);

impl Request for StateRead {
    type Answer = StateValue;

    /// Each may bring a value of the largest size into memory.
    const BATCH_WEIGHT: usize = 2 * ROWS_PER_STATEMENT;

    fn weight(&self) -> usize {
        1
    }

    fn run<'a>(records: &'a Records, tenant: &'a Tenant, batch: &'a [Self]) -> BoxFuture<'a, Answers<Self>> {
        Box::pin(records.read_batch(tenant, batch))
    }
}

impl Records {
    async fn read_batch(&self, tenant: &Tenant, batch: &[StateRead]) -> Answers<StateRead> {
        let (keys, mut found) = (rows::distinct(batch.iter().map(|read| &read.0)), BTreeMap::new());
        for keys in keys.chunks(ROWS_PER_STATEMENT) {
            let (of_keys, values) = rows::of_keys(args![tenant, Utc::now()], keys);
            let sql = format!("SELECT key, etag, expires_at, value FROM state WHERE {of_keys} AND {NOT_EXPIRED}");
            let rows = self.0.database.all::<(Vec<u8>, String, Option<i64>, Vec<u8>)>(AssertSqlSafe(sql), values);
            for (key, etag, expires_at, value) in rows.await? {
                found.insert(key, StateValue { bytes: value.into(), etag, expires_at: expires_at.map(time) });
            }
        }
        Ok(batch
            .iter()
            .map(|StateRead(key)| found.get(key.as_bytes()).cloned().ok_or_else(|| no_such_key(key)))
            .collect())
    }

    /// In the order of the keys' bytes. It reads one range of the primary key.
    pub async fn list_state(&self, tenant: &Tenant, prefix: &str, after: &str, limit: u32) -> Result<Vec<StateEntry>> {
        // No key has either of these bytes.
        let from = [after.as_bytes(), b"\0"].concat().max(prefix.into());
        let to = [prefix.as_bytes(), b"\xff"].concat();
        let sql = format!(
            "SELECT key, size, etag, expires_at FROM state
             WHERE namespace = $1 AND {NOT_EXPIRED} AND key >= $3 AND key < $4 ORDER BY key LIMIT $5"
        );
        let values = args![tenant, Utc::now(), &from[..], &to[..], limit];
        let rows: Vec<(Vec<u8>, i64, String, Option<i64>)> = self.0.database.all(AssertSqlSafe(sql), values).await?;
        let entries = rows.into_iter().map(|(key, size, etag, expires_at)| {
            let key = String::from_utf8(key).map_err(Error::internal)?;
            Ok(StateEntry { key, size: size as u64, etag, expires_at: expires_at.map(time) })
        });
        entries.collect()
    }
}
