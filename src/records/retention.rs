//! Deleting versions, except those that have been held since they were read.

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::deletion::delete_version;
use super::holds::{self, Hold};
use super::store::{Records, Usage};
use super::tasks::{self, TaskPayload};
use super::version::{Version, VersionStatus};
use super::{files::STORED_BYTES, history_rows::HISTORY_BYTES, uploads::BuildPayload};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::sql::{Transaction, args, from_json, time};

/// A version, with what decides whether it may be deleted.
pub struct StoredVersion {
    pub function: Uuid,
    pub version: Version,
    pub is_held: bool,
    /// Whether any upload of its function is still to be built.
    has_task: bool,
    /// Whether it is known to have been active.
    pub has_served: bool,
    /// Its latest call that did not fail.
    pub answered_at: Option<DateTime<Utc>>,
    held_at: i64,
}

impl StoredVersion {
    /// Whether it is building, and neither a request nor a task will finish that.
    pub fn is_abandoned(&self) -> bool {
        self.version.status == VersionStatus::Building && !self.is_held && !self.has_task
    }
}

type Row = (String, String, i64, i64, i64, Option<i64>, i64);

impl Records {
    pub fn versions_kept(&self) -> usize {
        self.0.settings.versions_kept as usize
    }

    /// Fills in `answered_at` from history for versions of format 1, a few at a time so that no statement takes long.
    pub async fn backfill_answered_at(&self) -> Result<()> {
        let sql = r#"UPDATE versions SET answered_at = (
                         SELECT MAX(ended_at) FROM invocations i
                         WHERE i.namespace = versions.namespace AND i.function_id = versions.function_id
                         AND i.failed = 0 AND i.of_worker = 0
                         AND i.data LIKE '%"version":"' || versions.number || '"%')
                     WHERE (namespace, function_id, number) IN (
                         SELECT namespace, function_id, number FROM versions WHERE answered_at = 0 LIMIT 200)"#;
        while self.0.database.execute(sql, args![]).await? > 0 {}
        Ok(())
    }

    /// Deletes a new version whose change was refused, unless another change has held it since.
    pub async fn discard_version(&self, tenant: &Tenant, hold: Hold) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        if remove_unless_held_since(&mut transaction, tenant, hold.function, hold.number, hold.at).await? {
            let sql = "UPDATE functions SET last_version = last_version - 1
                       WHERE namespace = $1 AND id = $2 AND last_version = $3";
            transaction.execute(sql, args![tenant, hold.function, hold.number]).await?;
            if let Some(task) = hold.task {
                tasks::delete(&mut transaction, task).await?;
            }
        } else {
            holds::release(&mut transaction, tenant, &hold).await?;
        }
        self.commit_discards(transaction).await
    }

    pub async fn count_versions(&self, tenant: &Tenant, id: Uuid) -> Result<usize> {
        let sql = "SELECT COUNT(*) FROM versions WHERE namespace = $1 AND function_id = $2";
        Ok(self.0.database.number(sql, args![tenant, id]).await? as usize)
    }

    /// Of one function, or of all the tenant's. Newest first.
    pub async fn stored_versions(&self, tenant: &Tenant, function: Option<Uuid>) -> Result<Vec<StoredVersion>> {
        // One statement, so that a build which ends meanwhile is seen either with its task or finished.
        let select = "SELECT function_id, data, holds, held_at, served, answered_at,
                          (SELECT COUNT(*) FROM tasks t WHERE t.kind = $2 AND t.function_id = v.function_id)
                      FROM versions v WHERE namespace = $1";
        let (sql, values) = match function {
            Some(id) => {
                (format!("{select} AND function_id = $3 ORDER BY number DESC"), args![tenant, BuildPayload::KIND, id])
            }
            None => (format!("{select} ORDER BY number DESC"), args![tenant, BuildPayload::KIND]),
        };
        let rows: Vec<Row> = self.0.database.all(sqlx::AssertSqlSafe(sql), values).await?;
        let stale_before = self.stale_before();
        let read = |(function, data, holds, held_at, served, answered_at, has_task): Row| {
            Ok(StoredVersion {
                has_task: has_task > 0,
                function: function.parse().map_err(Error::internal)?,
                version: from_json((data,))?,
                is_held: holds > 0 && time(held_at) > stale_before,
                has_served: served > 0 || answered_at.is_some(),
                answered_at: answered_at.map(time),
                held_at,
            })
        };
        rows.into_iter().map(read).collect()
    }

    pub async fn delete_versions(&self, tenant: &Tenant, old: &[&StoredVersion]) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        for stored in old {
            remove_unless_held(&mut transaction, tenant, stored).await?;
        }
        self.commit_discards(transaction).await
    }

    /// Deletes the oldest of the `evictable` versions, but only if that frees enough.
    pub async fn evict_versions(&self, tenant: &Tenant, bytes: u64, mut evictable: Vec<&StoredVersion>) -> Result<()> {
        // A key ends in the time at which it was written.
        evictable.sort_by_key(|stored| stored.version.source_key.rsplit('/').next());
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        let before = transaction.number(STORED_BYTES, args![tenant, Utc::now()]).await?;
        for stored in evictable {
            remove_unless_held(&mut transaction, tenant, stored).await?;
            if before.saturating_sub(transaction.number(STORED_BYTES, args![tenant, Utc::now()]).await?) >= bytes {
                return self.commit_discards(transaction).await;
            }
        }
        Ok(())
    }

    /// How many bytes must go before the tenant can store this many more.
    pub async fn bytes_over_quota(&self, tenant: &Tenant, bytes: u64) -> Result<u64> {
        let used = self.0.database.number(STORED_BYTES, args![tenant, Utc::now()]).await?;
        Ok((used + bytes).saturating_sub(self.version_bytes(tenant)))
    }

    /// The bytes that the tenant's versions, state and history take, and may take.
    pub async fn byte_usage(&self, tenant: &Tenant) -> Result<Usage> {
        let versions = self.0.database.number(STORED_BYTES, args![tenant, Utc::now()]).await?;
        let history = self.0.database.number(HISTORY_BYTES, args![tenant]).await?;
        Ok(Usage { used: versions + history, limit: self.stored_bytes(tenant) })
    }
}

async fn remove_unless_held(transaction: &mut Transaction, tenant: &Tenant, stored: &StoredVersion) -> Result<bool> {
    remove_unless_held_since(transaction, tenant, stored.function, stored.version.number, time(stored.held_at)).await
}

async fn remove_unless_held_since(
    transaction: &mut Transaction,
    tenant: &Tenant,
    id: Uuid,
    number: u32,
    held_at: DateTime<Utc>,
) -> Result<bool> {
    let sql =
        "SELECT COUNT(*) FROM versions WHERE namespace = $1 AND function_id = $2 AND number = $3 AND held_at = $4";
    let is_unchanged = transaction.number(sql, args![tenant, id, number, held_at]).await? > 0;
    if is_unchanged {
        delete_version(transaction, tenant, id, number).await?;
    }
    Ok(is_unchanged)
}
