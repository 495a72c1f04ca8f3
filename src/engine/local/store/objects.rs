//! Fission's objects in SQLite, and the archives that they name.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use fission_crds::{Archive, Package};
use k8s_openapi::api::core::v1::Secret;

use super::archives::Archives;
use super::selection;
use super::transaction::{self, WriteTransaction};
use crate::auth::{Profiles, Tenant};
use crate::code::Bundle;
use crate::engine::local::runner::{CodeSource, FunctionCode};
use crate::engine::{ArchiveStore, Selector, Target};
use crate::error::{Code, Error, Result};
use crate::sql::{Database, args};
use crate::translate::{Kind, Object, Stored, WorkerConfig, Write};

pub struct ObjectTable {
    database: Arc<Database>,
    archives: Arc<Archives>,
    profiles: Arc<Profiles>,
}

impl ObjectTable {
    pub fn new(database: Arc<Database>, archives: Arc<Archives>, profiles: Arc<Profiles>) -> Self {
        Self { database, archives, profiles }
    }

    pub async fn get(&self, namespace: &str, kind: Kind, name: &str) -> Result<Option<Object>> {
        let row = self.database.first(transaction::SELECT_ONE, args![namespace, kind.as_str(), name]).await?;
        row.map(|row| transaction::parse(kind, row)).transpose()
    }

    pub async fn list(&self, namespace: &str, kind: Kind) -> Result<Vec<Object>> {
        let sql = "SELECT data FROM objects WHERE namespace = $1 AND kind = $2 ORDER BY name";
        let rows = self.database.all(sql, args![namespace, kind.as_str()]).await?;
        rows.into_iter().map(|row| transaction::parse(kind, row)).collect()
    }

    pub async fn select(&self, tenant: &Tenant, kind: Kind, selector: Selector<'_>) -> Result<Vec<Object>> {
        let ((sql, more), mut values) = (selection::query(selector)?, args![tenant, kind.as_str()]);
        values.extend(more);
        let rows = self.database.all(sqlx::AssertSqlSafe(sql), values).await?;
        rows.into_iter().map(|row| transaction::parse(kind, row)).collect()
    }

    pub async fn count(&self, tenant: &Tenant, kind: Kind) -> Result<u64> {
        self.database.number(transaction::COUNT, args![tenant, kind.as_str()]).await
    }

    pub async fn apply(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()> {
        let mut transaction = WriteTransaction::begin(&self.database, tenant).await?;
        for write in writes {
            transaction.write(write).await?;
        }
        let unlinked_urls = transaction.commit(&self.profiles.quotas(tenant.namespace())).await?;
        // The change stands either way, and the sweep gets what this leaves.
        self.remove_unreferenced(tenant.namespace(), unlinked_urls, Duration::ZERO).await.ok();
        Ok(())
    }

    /// Removes the archives, of this age or more, that no Package or Secret names.
    pub async fn sweep_archives(&self, age: Duration) -> Result<()> {
        let mut outcome = Ok(());
        for (namespace, urls) in self.archives.older_than(age).await? {
            outcome = outcome.and(self.remove_unreferenced(&namespace, urls, age).await);
        }
        outcome
    }

    async fn remove_unreferenced(&self, namespace: &str, urls: Vec<String>, age: Duration) -> Result<()> {
        for url in urls {
            let sql = "SELECT name FROM objects WHERE namespace = $1 AND archives <> '' AND instr(archives, $2)";
            if self.database.first::<(String,)>(sql, args![namespace, &*url]).await?.is_none() {
                self.archives.remove(namespace, &url, age).await;
            }
        }
        Ok(())
    }

    /// The files of a Package's archive.
    pub async fn open(&self, tenant: &Tenant, archive: &Archive) -> Result<Bundle> {
        let blob = if archive.url.is_empty() {
            BASE64_STANDARD.decode(&archive.literal).map_err(Error::internal)?.into()
        } else {
            self.archives.get(tenant, &archive.url).await?
        };
        tokio::task::spawn_blocking(|| Bundle::open(blob)).await?
    }

    async fn read<T: Stored>(&self, tenant: &Tenant, name: &str) -> Result<Option<T>> {
        Ok(self.get(tenant.namespace(), T::KIND, name).await?.and_then(T::from_object))
    }
}

#[async_trait]
impl CodeSource for ObjectTable {
    async fn load(&self, tenant: &Tenant, target: &Target) -> Result<Option<FunctionCode>> {
        let secret = self.read::<Secret>(tenant, target.revision.as_deref().unwrap_or_default()).await?;
        let Some(config) = secret.as_ref().and_then(WorkerConfig::read) else { return Ok(None) };
        let package = self.read::<Package>(tenant, &target.package).await?;
        let Some(archive) = package.and_then(|package| package.spec.deployment) else { return Ok(None) };
        match self.open(tenant, &archive).await {
            Err(error) if error.code == Code::NotFound => Ok(None),
            bundle => Ok(Some(FunctionCode { bundle: bundle?, config })),
        }
    }

    async fn layer(&self, tenant: &Tenant, digest: &str) -> Result<Bundle> {
        self.open(tenant, &Archive { url: Archives::url_of_layer(digest), ..Archive::default() }).await
    }
}
