//! Removing the keys that have expired, and all of a deleted tenant's.

use std::collections::BTreeMap;

use chrono::Utc;
use sqlx::AssertSqlSafe;

use super::rows;
use crate::auth::Tenant;
use crate::error::Result;
use crate::records::Records;
use crate::sql::{ROWS_PER_STATEMENT, args};

/// There may be millions, and other writes wait for each transaction.
const KEYS_AT_ONCE: u32 = 1000;

impl Records {
    /// No request sees these keys any more. This frees their quota.
    pub(in crate::records) async fn delete_expired_state(&self) -> Result<()> {
        loop {
            let sql = "SELECT namespace, key FROM state WHERE expires_at <= $1 ORDER BY expires_at LIMIT $2";
            let expired = self.0.database.all::<(String, Vec<u8>)>(sql, args![Utc::now(), KEYS_AT_ONCE]).await?;
            let is_last = expired.len() < KEYS_AT_ONCE as usize;
            let mut by_tenant = BTreeMap::<_, Vec<_>>::new();
            for (namespace, key) in expired {
                by_tenant.entry(namespace).or_default().push(key);
            }
            let mut outcome = Ok(());
            for (namespace, keys) in by_tenant {
                outcome = outcome.and(self.delete_if_expired(&namespace, &keys).await);
            }
            if is_last || outcome.is_err() {
                return outcome;
            }
        }
    }

    /// A key may have been written again since it was found.
    async fn delete_if_expired(&self, namespace: &str, keys: &[Vec<u8>]) -> Result<()> {
        let (mut transaction, mut freed) = (self.0.database.begin(namespace).await?, 0);
        for keys in keys.chunks(ROWS_PER_STATEMENT) {
            let (of_keys, values) = rows::of_keys(args![namespace, Utc::now()], keys);
            // The sum keeps the planner from the index of expiry, which may have every tenant's keys.
            let sql = format!("DELETE FROM state WHERE {of_keys} AND expires_at + 0 <= $2 RETURNING key, size");
            for (key, size) in transaction.all::<(Vec<u8>, i64)>(AssertSqlSafe(sql), values).await? {
                freed += rows::charge(&key, size as u64);
            }
        }
        rows::add_to_total(&mut transaction, namespace, -freed).await?;
        transaction.commit().await
    }

    /// Its total goes first, so that a write which is still under way, on any replica, leaves no key behind.
    pub(in crate::records) async fn delete_state(&self, tenant: &Tenant) -> Result<()> {
        loop {
            let mut transaction = self.0.database.begin(tenant.namespace()).await?;
            transaction.execute("DELETE FROM state_totals WHERE namespace = $1", args![tenant]).await?;
            let sql = "DELETE FROM state WHERE namespace = $1 AND key <= (
                           SELECT key FROM (SELECT key FROM state WHERE namespace = $1 ORDER BY key LIMIT $2) AS first_keys
                           ORDER BY key DESC LIMIT 1)";
            let deleted = transaction.execute(sql, args![tenant, KEYS_AT_ONCE]).await?;
            transaction.commit().await?;
            if deleted < u64::from(KEYS_AT_ONCE) {
                return Ok(());
            }
        }
    }
}
