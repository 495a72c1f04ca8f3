//! A version's stored tar.gz: reading the user's files from it, and putting another in its place.

use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::files::{self, File};
use super::store::Records;
use super::version::{Layout, Version};
use super::versions;
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::error::{Error, Result};
use crate::images::Context;
use crate::sql::args;

impl Records {
    pub async fn source_of(&self, version: &Version) -> Result<Bundle> {
        let packed = self.0.bucket.get(&version.source_key).await?.ok_or_else(|| version.missing())?;
        let (layout, sha256) = (version.layout, version.sha256.clone());
        spawn_blocking(move || {
            // A migration replaces the file before the record.
            let is_flat = layout == Layout::Files && packed.sha256()? == sha256;
            Bundle::from_tar_gz(&packed, if is_flat { "" } else { Context::SOURCE })
        })
        .await?
    }

    /// Keeps the key, which the upload's answer has named. The quota does not refuse a migration.
    pub async fn replace_context(&self, tenant: &Tenant, id: Uuid, version: &mut Version, new: Context) -> Result<()> {
        let file = File { path: version.source_key.clone(), blob: new.blob, charged: true };
        let growth = file.blob.size().saturating_sub(version.size);
        if version.layout == Layout::Context && self.bytes_over_quota(tenant, growth).await? > 0 {
            return Err(self.quota_exceeded(tenant));
        }
        self.0.bucket.put(&file.path, &file.blob).await?;
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        let Some(stored) = versions::read_again(&mut transaction, tenant, id, version).await? else {
            drop(transaction);
            self.0.bucket.delete(&file.path).await?;
            return Err(version.missing());
        };
        let (sha256, size, source_digest) = (new.sha256, file.blob.size(), Some(new.source_digest));
        let replaced = Version { layout: Layout::Context, sha256, size, source_digest, ..stored };
        versions::save(&mut transaction, tenant, id, &replaced).await?;
        files::charge(&mut transaction, &file).await?;
        transaction.commit().await?;
        *version = replaced;
        Ok(())
    }

    /// The namespace and the id of each function that has a version in the layout of format 1.
    pub async fn functions_with_flat_versions(&self) -> Result<Vec<(String, Uuid)>> {
        let sql = r#"SELECT DISTINCT namespace, function_id FROM versions WHERE data NOT LIKE '%"layout":"context"%'"#;
        let rows = self.0.database.all::<(String, String)>(sql, args![]).await?;
        rows.into_iter().map(|(namespace, id)| Ok((namespace, id.parse().map_err(Error::internal)?))).collect()
    }
}
