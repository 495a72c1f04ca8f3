//! A tenant's stored bytes, and the old versions that give way to new ones when those run out.

use std::collections::HashMap;

use chrono::Utc;
use uuid::Uuid;

use super::{Records, Version, VersionStatus, files::STORED_BYTES, versions};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::sql::{args, from_json};

impl Records {
    /// How many bytes must go before the tenant can store this many more.
    pub async fn shortfall(&self, tenant: &Tenant, bytes: u64) -> Result<u64> {
        let used = self.0.database.number(STORED_BYTES, args![tenant, Utc::now()]).await?;
        Ok((used + bytes).saturating_sub(self.0.settings.version_bytes()))
    }

    /// The bytes that the tenant's versions and history take, and may take.
    pub async fn byte_usage(&self, tenant: &Tenant) -> Result<(u64, u64)> {
        let versions = self.0.database.number(STORED_BYTES, args![tenant, Utc::now()]).await?;
        let sql = "SELECT CAST(COALESCE(SUM(history_bytes), 0) AS BIGINT) FROM functions WHERE namespace = $1";
        Ok((versions + self.0.database.number(sql, args![tenant]).await?, self.0.settings.quota_stored_bytes))
    }

    /// Deletes the oldest versions that failed or that the `active` ones have replaced, but only if that frees enough.
    pub async fn evict_versions(&self, tenant: &Tenant, mut bytes: u64, active: &HashMap<Uuid, u32>) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        let sql = "SELECT function_id, data FROM versions WHERE namespace = $1";
        let mut spare = Vec::new();
        for (id, data) in transaction.all::<(String, String)>(sql, args![tenant]).await? {
            let (id, version): (Uuid, Version) = (id.parse().map_err(Error::internal)?, from_json((data,))?);
            let is_replaced = active.get(&id).is_some_and(|active| version.number < *active);
            if version.status == VersionStatus::Failed || (version.status == VersionStatus::Ready && is_replaced) {
                spare.push((id, version));
            }
        }
        // A key ends in the time at which it was written.
        spare.sort_by_cached_key(|(_, version)| version.source_key.rsplit('/').next().map(String::from));
        for (id, version) in spare {
            let sql = "SELECT charged_bytes FROM files WHERE path = $1";
            let built = transaction.number(sql, args![version.built_key.unwrap_or_default()]).await?;
            versions::remove(&mut transaction, tenant, id, version.number).await?;
            bytes = bytes.saturating_sub(version.size + built);
            if bytes == 0 {
                return self.commit_discards(transaction).await;
            }
        }
        Ok(())
    }
}
