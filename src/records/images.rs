//! The `images` table, which lists what may be in a registry, so that neither a crash nor an outage leaves an image behind.

use chrono::{DateTime, TimeDelta, Utc};
use uuid::Uuid;

use super::pauses::NOT_RESTORED;
use super::store::Records;
use super::version::{Version, VersionStatus};
use super::versions;
use crate::auth::Tenant;
use crate::error::Result;
use crate::sql::{Transaction, args};

/// Longer than any build, since one that was given up may still push.
const UNCLAIMED_FOR: TimeDelta = TimeDelta::days(1);

impl Records {
    /// Before an image is pushed under this name, which has a tag. It is discarded unless its version comes to have it.
    pub async fn expect_image(&self, version: &Version, name: &str) -> Result<()> {
        let sql = "INSERT INTO images VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET discard_at = $3";
        self.0.database.execute(sql, args![name, &*version.source_key, Utc::now() + UNCLAIMED_FOR]).await.map(drop)
    }

    /// Makes the version ready, with its `image` and its log. That image was pushed as `name`.
    pub async fn claim_image(&self, tenant: &Tenant, id: Uuid, version: &mut Version, name: &str) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        let stored =
            versions::read_again(&mut transaction, tenant, id, version).await?.ok_or_else(|| version.missing())?;
        let (image, build_log) = (version.image.clone(), version.build_log.clone());
        let ready = Version { status: VersionStatus::Ready, image, build_log, ..stored };
        versions::save(&mut transaction, tenant, id, &ready).await?;
        transaction.execute("UPDATE images SET discard_at = NULL WHERE name = $1", args![name]).await?;
        transaction.commit().await?;
        *version = ready;
        Ok(())
    }

    pub async fn set_base_image(&self, tenant: &Tenant, id: Uuid, version: &Version, name: String) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        if let Some(stored) = versions::read_again(&mut transaction, tenant, id, version).await? {
            versions::save(&mut transaction, tenant, id, &Version { base_image: Some(name), ..stored }).await?;
        }
        transaction.commit().await
    }

    /// Those that are to be deleted now, the oldest first, and not too many.
    pub async fn discarded_images(&self) -> Result<Vec<String>> {
        let sql =
            format!("SELECT name FROM images WHERE discard_at <= $1 AND {NOT_RESTORED} ORDER BY discard_at LIMIT 100");
        Ok(self
            .0
            .database
            .all(sqlx::AssertSqlSafe(sql), args![Utc::now()])
            .await?
            .into_iter()
            .map(|(name,)| name)
            .collect())
    }

    /// Returns after this replica has deleted versions.
    pub async fn await_discarded_images(&self) {
        self.0.images_discarded.notified().await;
    }

    pub async fn postpone_image(&self, name: &str, until: DateTime<Utc>) -> Result<()> {
        self.0.database.execute("UPDATE images SET discard_at = $2 WHERE name = $1", args![name, until]).await.map(drop)
    }

    pub async fn forget_image(&self, name: &str) -> Result<()> {
        self.0.database.execute("DELETE FROM images WHERE name = $1", args![name]).await.map(drop)
    }
}

pub(super) async fn discard(transaction: &mut Transaction, version: &Version) -> Result<()> {
    if version.image.is_some() {
        let sql = "UPDATE images SET discard_at = 0 WHERE context = $1 AND discard_at IS NULL";
        transaction.execute(sql, args![&*version.source_key]).await?;
    }
    Ok(())
}
