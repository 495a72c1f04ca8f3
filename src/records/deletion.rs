//! Deleting a version, or all the records of a function or a tenant.

use chrono::Utc;
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::{built, files, images, metering, store::Records, version::Version};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::sql::{Arg, Row, Transaction, args, from_json};

impl Records {
    /// Deletes a function's versions, history and jobs, and refuses new ones. Its files are deleted in the background.
    pub async fn delete_function(&self, tenant: &Tenant, id: Uuid) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        delete_rows(&mut transaction, tenant, id).await?;
        self.commit_discards(transaction).await
    }

    /// Its usage and audit stay, for the operator alone. Also deletes the files before it returns, since the operator's
    /// command runs no background task.
    pub async fn delete_tenant(&self, tenant: &Tenant) -> Result<()> {
        self.flush_usage().await?;
        self.delete_state(tenant).await?;
        metering::close_functions(&self.0.database, tenant).await?;
        self.close_rows(tenant, "usage_counts", "starts_at", 0_i64).await?;
        self.close_rows(tenant, "audit", "id", String::new()).await?;
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        self.0.backlog.lock().take(tenant);
        self.0.late_backlog.lock().take(tenant);
        let sql = "SELECT id FROM functions WHERE namespace = $1 AND deleted_at IS NULL";
        for (id,) in transaction.all::<(String,)>(sql, args![tenant]).await? {
            delete_rows(&mut transaction, tenant, id.parse().map_err(Error::internal)?).await?;
        }
        transaction.execute("DELETE FROM build_logs WHERE namespace = $1", args![tenant]).await?;
        transaction.execute("UPDATE files SET discard_at = 0 WHERE namespace = $1", args![tenant]).await?;
        transaction.commit().await?;
        self.delete_discarded(Utc::now()).await
    }

    /// Hides them from the namespace's next owner. There may be millions, so it takes a few at a time, in this `order`.
    async fn close_rows<T>(&self, tenant: &Tenant, table: &str, order: &str, mut after: T) -> Result<()>
    where
        T: Clone + Into<Arg>,
        (T,): Row,
    {
        let (rest, now) = (format!("namespace = $1 AND {order} > $2"), Utc::now());
        loop {
            let mut transaction = self.0.database.begin(tenant.namespace()).await?;
            let sql = format!("SELECT {order} FROM {table} WHERE {rest} ORDER BY {order} LIMIT 1 OFFSET 10000");
            let last = transaction.first::<(T,)>(AssertSqlSafe(sql), vec![tenant.into(), after.clone().into()]).await?;
            let bound = last.as_ref().map(|_| format!("AND {order} <= $4")).unwrap_or_default();
            let sql = format!("UPDATE {table} SET closed_at = $3 WHERE {rest} AND closed_at = 0 {bound}");
            let values =
                [tenant.into(), after.into(), now.into()].into_iter().chain(last.clone().map(|(last,)| last.into()));
            transaction.execute(AssertSqlSafe(sql), values.collect()).await?;
            transaction.commit().await?;
            let Some((last,)) = last else { return Ok(()) };
            after = last;
        }
    }
}

async fn delete_rows(transaction: &mut Transaction, tenant: &Tenant, id: Uuid) -> Result<()> {
    let sql = "INSERT INTO functions (namespace, id, created_at, deleted_at) VALUES ($1, $2, $3, $3)
               ON CONFLICT (namespace, id) DO UPDATE SET deleted_at = $3, history_bytes = 0";
    transaction.execute(sql, args![tenant, id, Utc::now()]).await?;
    let sql = "SELECT number FROM versions WHERE namespace = $1 AND function_id = $2";
    for (number,) in transaction.all::<(i64,)>(sql, args![tenant, id]).await? {
        delete_version(transaction, tenant, id, number as u32).await?;
    }
    for table in ["invocations", "last_runs", "jobs", "tasks"] {
        let sql = format!("DELETE FROM {table} WHERE namespace = $1 AND function_id = $2");
        transaction.execute(AssertSqlSafe(sql), args![tenant, id]).await?;
    }
    Ok(())
}

pub(super) async fn delete_version(
    transaction: &mut Transaction,
    tenant: &Tenant,
    id: Uuid,
    number: u32,
) -> Result<()> {
    let sql = "DELETE FROM versions WHERE namespace = $1 AND function_id = $2 AND number = $3 RETURNING data";
    let Some(row) = transaction.first(sql, args![tenant, id, number]).await? else { return Ok(()) };
    let version: Version = from_json(row)?;
    files::discard(transaction, &version.source_key).await?;
    images::discard(transaction, &version).await?;
    built::release(transaction, tenant, &version).await
}
