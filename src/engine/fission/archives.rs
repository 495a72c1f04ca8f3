//! Which archives in Fission's storage are ours, and when they can go.
//!
//! The service tells neither who uploaded an archive nor when. So each of ours has a record, a ConfigMap in the
//! tenant's namespace, and only an archive with a record is ever deleted.
//!
//! The service chooses an archive's URL, and a crash may lose its answer. So before the upload there is a record with
//! the archive's hash, which one with the URL then replaces. The sweep finds the archive of a hash that was left.

use std::{collections::HashSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use fission_crds::Package;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::ObjectMeta;
use tokio::task::spawn_blocking;

use super::api::{self, Cluster};
use super::cache::WatchCache;
use super::storage::{self, Storage};
use crate::auth::Tenant;
use crate::code::Blob;
use crate::engine::ArchiveStore;
use crate::error::{Code, Result};
use crate::translate::annotations::{self, ARCHIVE_SHA256, ARCHIVE_URL, Annotation, ROLE};

const RECORD_ROLE: &str = "archive";

pub struct Archives {
    pub cluster: Cluster,
    pub cache: Arc<WatchCache>,
    pub storage: Arc<Storage>,
}

#[async_trait]
impl ArchiveStore for Archives {
    async fn put(&self, tenant: &Tenant, archive: &Blob) -> Result<String> {
        let namespace = tenant.namespace();
        let by_hash = self.new_record(namespace, ARCHIVE_SHA256, &hash(archive.clone()).await?).await?;
        let url = self.storage.upload(namespace, archive).await?;
        // A new one, so that however long the upload took, the deploy has all of `--orphan-age` to name the archive.
        if let Err(error) = self.record_archive(namespace, &url).await {
            self.storage.delete(namespace, &url).await?;
            return Err(error);
        }
        self.cluster.of::<ConfigMap>(namespace).delete(&by_hash).await?;
        Ok(url)
    }

    async fn get(&self, tenant: &Tenant, url: &str) -> Result<Blob> {
        self.storage.download(tenant.namespace(), url).await
    }
}

impl Archives {
    /// Makes the archive ours to delete.
    pub async fn record_archive(&self, namespace: &str, url: &str) -> Result<()> {
        self.new_record(namespace, ARCHIVE_URL, url).await.map(drop)
    }

    async fn new_record(&self, namespace: &str, annotation: Annotation, value: &str) -> Result<ObjectMeta> {
        let mut metadata = annotations::managed(namespace, &format!("archive-{}", uuid::Uuid::new_v4()), None);
        annotations::set_label(&mut metadata, ROLE, RECORD_ROLE);
        annotation.set(&mut metadata, Some(value));
        let record = ConfigMap { metadata, ..ConfigMap::default() };
        let created = self.cluster.of::<ConfigMap>(namespace).create(&record).await?;
        self.cache.to_sweep.add(namespace);
        Ok(created.metadata)
    }

    /// Deletes those of at least this age that no Package names. Returns whether a younger one is waiting.
    pub async fn sweep(&self, namespace: &str, age: Duration) -> Result<bool> {
        let (store, selector) =
            (self.cluster.of::<ConfigMap>(namespace), format!("{},{ROLE}={RECORD_ROLE}", api::ours()));
        let (due, young): (Vec<_>, Vec<_>) =
            store.metas(&selector).await?.into_iter().partition(|record| api::age(record) >= age);
        if due.is_empty() && young.is_empty() {
            return Ok(false);
        }
        // Read after the ages were, so that the deploy of each that is due has had its time.
        let packages = self.cluster.of::<Package>(namespace).list::<Package>("").await?;
        let archives = packages.iter().flat_map(|package| [&package.spec.source, &package.spec.deployment]).flatten();
        let referenced: HashSet<_> = archives.filter_map(|archive| storage::id(&archive.url)).collect();
        let is_referenced = |url: &str| storage::id(url).is_some_and(|id| referenced.contains(&id));

        let mut hash_only = Vec::new();
        for record in &due {
            match ARCHIVE_URL.get(record) {
                Some(url) if is_referenced(url) => {}
                Some(url) => {
                    self.storage.delete(namespace, url).await?;
                    store.delete(record).await?;
                }
                None => hash_only.push(record),
            }
        }
        if !hash_only.is_empty() {
            self.recover(namespace, &hash_only, is_referenced).await?;
        }
        Ok(!hash_only.is_empty() || young.iter().any(|record| !ARCHIVE_URL.get(record).is_some_and(is_referenced)))
    }

    /// Replaces records that have only a hash with new ones for the archives that match them. Those start young,
    /// since a match may be a deploy of the same code that is still under way.
    async fn recover(
        &self,
        namespace: &str,
        hash_only: &[&ObjectMeta],
        is_referenced: impl Fn(&str) -> bool,
    ) -> Result<()> {
        for url in self.storage.list(namespace).await?.into_iter().filter(|url| !is_referenced(url)) {
            let found = match self.storage.download(namespace, &url).await {
                // Gone meanwhile, or larger than any of ours.
                Err(error) if matches!(error.code, Code::NotFound | Code::TooLarge) => continue,
                archive => hash(archive?).await?,
            };
            if hash_only.iter().any(|record| ARCHIVE_SHA256.get(record) == Some(&found)) {
                self.record_archive(namespace, &url).await?;
            }
        }
        for record in hash_only {
            self.cluster.of::<ConfigMap>(namespace).delete(record).await?;
        }
        Ok(())
    }
}

async fn hash(archive: Blob) -> Result<String> {
    Ok(spawn_blocking(move || archive.sha256()).await??)
}
