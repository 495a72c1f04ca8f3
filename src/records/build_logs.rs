//! The logs of running builds, so that any replica can show them. A version has its build's log once that has ended.

use chrono::{TimeDelta, Utc};

use super::store::Records;
use crate::auth::Tenant;
use crate::error::Result;
use crate::sql::args;

/// A running build writes its log more often, so an older one was left by a crash.
const STALE_AFTER: TimeDelta = TimeDelta::seconds(10);

impl Records {
    /// `offset` is how many bytes came before `log`.
    pub async fn write_build_log(&self, tenant: &Tenant, function: &str, offset: u64, log: &str) -> Result<()> {
        let sql = "INSERT INTO build_logs VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (namespace, function_name) DO UPDATE SET written_at = $3, skipped = $4, log = $5";
        // One byte for another, so that offsets hold.
        let values = args![tenant, function, Utc::now(), offset, log.replace('\0', " ")];
        self.0.database.execute(sql, values).await.map(drop)
    }

    pub async fn build_log(&self, tenant: &Tenant, function: &str) -> Result<Option<(u64, String)>> {
        let sql = "SELECT skipped, log FROM build_logs WHERE namespace = $1 AND function_name = $2 AND written_at > $3";
        let row: Option<(i64, String)> =
            self.0.database.first(sql, args![tenant, function, Utc::now() - STALE_AFTER]).await?;
        Ok(row.map(|(offset, log)| (offset as u64, log)))
    }

    pub async fn delete_build_log(&self, tenant: &Tenant, function: &str) -> Result<()> {
        let sql = "DELETE FROM build_logs WHERE namespace = $1 AND function_name = $2";
        self.0.database.execute(sql, args![tenant, function]).await.map(drop)
    }

    pub(super) async fn delete_stale_build_logs(&self) -> Result<()> {
        self.0
            .database
            .execute("DELETE FROM build_logs WHERE written_at <= $1", args![Utc::now() - STALE_AFTER])
            .await
            .map(drop)
    }
}
