//! Fission's objects in SQLite, and the archives that they name.

use std::{path::Path, time::Duration};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use fission_crds::Package;
use k8s_openapi::api::core::v1::Secret;

use super::archives::Archives;
use super::batch::{self, Batch};
use super::runner::{Code, CodeSource};
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::engine::{Kind, Object, Stored, Target, Write};
use crate::error::{self, Error, Result};
use crate::model::Quotas;
use crate::sql::{Database, Migrations, args};
use crate::translate::annotations::CONFIG_KEY;

pub const FILE: &str = "engine.db";
const MIGRATIONS: Migrations = &[
    include_str!("schema.sql"),
    "ALTER TABLE tenants ADD COLUMN stand TEXT NOT NULL DEFAULT ''",
    include_str!("timers.sql"),
    "ALTER TABLE tenants ADD COLUMN closed_at BIGINT",
];

pub struct Store {
    pub(super) database: Database,
    pub(super) archives: Archives,
    quotas: Quotas,
}

impl Store {
    pub async fn open(data_dir: &Path, quotas: Quotas) -> anyhow::Result<Self> {
        let database = Database::sqlite(&data_dir.join(FILE), MIGRATIONS).await?;
        Ok(Self { database, archives: Archives::new(data_dir), quotas })
    }

    pub async fn get(&self, namespace: &str, kind: Kind, name: &str) -> Result<Option<Object>> {
        let row = self.database.first(batch::SELECT_ONE, args![namespace, kind.as_str(), name]).await?;
        row.map(|row| batch::parse(kind, row)).transpose()
    }

    pub async fn list(&self, namespace: &str, kind: Kind) -> Result<Vec<Object>> {
        let sql = "SELECT data FROM objects WHERE namespace = $1 AND kind = $2 ORDER BY name";
        let rows = self.database.all(sql, args![namespace, kind.as_str()]).await?;
        rows.into_iter().map(|row| batch::parse(kind, row)).collect()
    }

    pub async fn count(&self, tenant: &Tenant, kind: Kind) -> Result<u64> {
        self.database.number(batch::COUNT, args![tenant, kind.as_str()]).await
    }

    pub async fn apply(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()> {
        let mut batch = Batch::begin(&self.database, tenant).await?;
        for write in writes {
            batch.write(write).await?;
        }
        let released = batch.commit(&self.quotas).await?;
        // The change stands either way, and the sweep gets what this leaves.
        self.remove_unnamed(tenant.namespace(), released).await.ok();
        Ok(())
    }

    /// Removes the archives, of this age or more, that no Package names.
    pub async fn sweep_archives(&self, age: Duration) -> Result<()> {
        for (namespace, urls) in self.archives.older_than(age).await? {
            self.remove_unnamed(&namespace, urls).await?;
        }
        Ok(())
    }

    async fn remove_unnamed(&self, namespace: &str, urls: Vec<String>) -> Result<()> {
        for url in urls {
            let sql = "SELECT name FROM objects WHERE namespace = $1 AND kind = 'Package' AND instr(archives, $2)";
            if self.database.first::<(String,)>(sql, args![namespace, &*url]).await?.is_none() {
                self.archives.remove(namespace, &url).await;
            }
        }
        Ok(())
    }

    async fn read<T: Stored>(&self, tenant: &Tenant, name: &str) -> Result<Option<T>> {
        Ok(self.get(tenant.namespace(), T::KIND, name).await?.and_then(T::from_object))
    }
}

#[async_trait]
impl CodeSource for Store {
    async fn load(&self, tenant: &Tenant, target: &Target) -> Result<Option<Code>> {
        let secret = self.read::<Secret>(tenant, target.revision.as_deref().unwrap_or_default()).await?;
        let Some(config) = secret.and_then(|secret| secret.data?.remove(CONFIG_KEY)) else { return Ok(None) };
        let package = self.read::<Package>(tenant, &target.package).await?;
        let Some(archive) = package.and_then(|package| package.spec.deployment) else { return Ok(None) };
        let blob = if archive.url.is_empty() {
            BASE64_STANDARD.decode(archive.literal).map_err(Error::internal)?.into()
        } else {
            match self.archives.get(tenant.namespace(), &archive.url).await {
                Err(error) if error.code == error::Code::NotFound => return Ok(None),
                found => found?,
            }
        };
        let bundle = tokio::task::spawn_blocking(|| Bundle::open(blob)).await??;
        Ok(Some(Code { bundle, config: config.0.into() }))
    }
}
