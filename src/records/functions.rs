//! The `functions` table, which lists the functions that have records.

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::store::Records;
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::sql::{Transaction, args};

impl Records {
    /// The namespace and id of each function whose first record is older than this.
    pub async fn registered_functions(&self, older_than: DateTime<Utc>) -> Result<Vec<(String, Uuid)>> {
        let sql = "SELECT namespace, id FROM functions WHERE deleted_at IS NULL AND created_at < $1 ORDER BY namespace";
        let rows: Vec<(String, String)> = self.0.database.all(sql, args![older_than]).await?;
        rows.into_iter().map(|(namespace, id)| Ok((namespace, id.parse().map_err(Error::internal)?))).collect()
    }
}

/// Inserts the function's row if it has none. False if the function was deleted, and must get no more records.
pub(super) async fn register_function(transaction: &mut Transaction, tenant: &Tenant, id: Uuid) -> Result<bool> {
    let sql = "SELECT deleted_at FROM functions WHERE namespace = $1 AND id = $2";
    if let Some((deleted_at,)) = transaction.first::<(Option<i64>,)>(sql, args![tenant, id]).await? {
        return Ok(deleted_at.is_none());
    }
    let sql = "INSERT INTO functions (namespace, id, created_at) VALUES ($1, $2, $3)";
    transaction.execute(sql, args![tenant, id, Utc::now()]).await?;
    Ok(true)
}
