//! Which functions have records, and erasing those of a function or a tenant.

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{Records, versions};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::sql::{Transaction, args};

impl Records {
    /// Removes a function's versions, history and jobs for good: its id takes no new ones. The files follow shortly.
    pub async fn forget(&self, tenant: &Tenant, id: Uuid) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        erase(&mut transaction, tenant, id).await?;
        self.commit_discards(transaction).await
    }

    /// Also deletes the files before it returns, since the operator's command has no background.
    pub async fn forget_tenant(&self, tenant: &Tenant) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        self.0.backlog.lock().take(tenant);
        let sql = "SELECT id FROM functions WHERE namespace = $1 AND deleted_at IS NULL";
        for (id,) in transaction.all::<(String,)>(sql, args![tenant]).await? {
            erase(&mut transaction, tenant, id.parse().map_err(Error::internal)?).await?;
        }
        transaction.execute("DELETE FROM installs WHERE namespace = $1", args![tenant]).await?;
        transaction.execute("UPDATE files SET discard_at = 0 WHERE namespace = $1", args![tenant]).await?;
        transaction.commit().await?;
        self.delete_discarded(Utc::now()).await
    }

    /// The namespace and id of each function whose first record is older than this.
    pub async fn known_functions(&self, older_than: DateTime<Utc>) -> Result<Vec<(String, Uuid)>> {
        let sql = "SELECT namespace, id FROM functions WHERE deleted_at IS NULL AND created_at < $1 ORDER BY namespace";
        let rows: Vec<(String, String)> = self.0.database.all(sql, args![older_than]).await?;
        rows.into_iter().map(|(namespace, id)| Ok((namespace, id.parse().map_err(Error::internal)?))).collect()
    }
}

/// Notes that a function has records. False if it was deleted, and must get no more.
pub(super) async fn enrol(transaction: &mut Transaction, tenant: &Tenant, id: Uuid) -> Result<bool> {
    let sql = "SELECT deleted_at FROM functions WHERE namespace = $1 AND id = $2";
    if let Some((deleted_at,)) = transaction.first::<(Option<i64>,)>(sql, args![tenant, id]).await? {
        return Ok(deleted_at.is_none());
    }
    let sql = "INSERT INTO functions (namespace, id, created_at) VALUES ($1, $2, $3)";
    transaction.execute(sql, args![tenant, id, Utc::now()]).await?;
    Ok(true)
}

async fn erase(transaction: &mut Transaction, tenant: &Tenant, id: Uuid) -> Result<()> {
    let sql = "INSERT INTO functions (namespace, id, created_at, deleted_at) VALUES ($1, $2, $3, $3)
               ON CONFLICT (namespace, id) DO UPDATE SET deleted_at = $3, history_bytes = 0";
    transaction.execute(sql, args![tenant, id, Utc::now()]).await?;
    let sql = "SELECT number FROM versions WHERE namespace = $1 AND function_id = $2";
    for (number,) in transaction.all::<(i64,)>(sql, args![tenant, id]).await? {
        versions::remove(transaction, tenant, id, number as u32).await?;
    }
    for table in ["invocations", "last_runs", "jobs", "tasks"] {
        let sql = format!("DELETE FROM {table} WHERE namespace = $1 AND function_id = $2");
        transaction.execute(sqlx::AssertSqlSafe(sql), args![tenant, id]).await?;
    }
    Ok(())
}
