//! Installed dependencies, by the hash of their manifests, so that a tenant installs each set once.

use chrono::Utc;
use uuid::Uuid;

use super::files::{self, File};
use super::store::Records;
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::error::Result;
use crate::sql::args;

/// For each tenant. Their sizes also add up to no more than its quota, which they do not count towards.
const INSTALLS_KEPT: usize = 20;

impl Records {
    pub async fn cached_install(&self, tenant: &Tenant, key: &str) -> Result<Option<Bundle>> {
        let database = &self.0.database;
        let sql = "SELECT path FROM installs WHERE namespace = $1 AND manifest = $2";
        let Some((path,)) = database.first::<(String,)>(sql, args![tenant, key]).await? else { return Ok(None) };
        let sql = "UPDATE installs SET used_at = $3 WHERE namespace = $1 AND manifest = $2";
        database.execute(sql, args![tenant, key, Utc::now()]).await?;
        let Some(blob) = self.0.bucket.get(&path).await? else { return Ok(None) };
        tokio::task::spawn_blocking(|| Bundle::open(blob)).await?.map(Some)
    }

    pub async fn cache_install(&self, tenant: &Tenant, key: &str, installed: &Bundle) -> Result<()> {
        let path = format!("installs/{}/{}.zip", tenant.v1_namespace(), Uuid::now_v7());
        let written = [File { path: path.clone(), blob: installed.blob().clone(), charged: false }];
        self.write_files(tenant, &written).await?;

        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        files::claim(&mut transaction, &written).await?;
        let sql = "SELECT manifest, path, size FROM installs WHERE namespace = $1 ORDER BY used_at DESC";
        let older: Vec<(String, String, i64)> = transaction.all(sql, args![tenant]).await?;
        let mut total = installed.blob().size();
        for (rank, (manifest, path, size)) in (1..).zip(older) {
            total += size as u64;
            if manifest == key || rank >= INSTALLS_KEPT || total > self.0.settings.quota_stored_bytes {
                files::discard(&mut transaction, &path).await?;
                let sql = "DELETE FROM installs WHERE namespace = $1 AND manifest = $2";
                transaction.execute(sql, args![tenant, manifest]).await?;
            }
        }
        let values = args![tenant, key, path, installed.blob().size(), Utc::now()];
        transaction.execute("INSERT INTO installs VALUES ($1, $2, $3, $4, $5)", values).await?;
        self.commit_discards(transaction).await
    }
}
