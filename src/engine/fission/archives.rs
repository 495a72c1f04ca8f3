//! Which archives in Fission's storage are ours, and when they can go.
//!
//! The service tells neither who uploaded an archive nor when. So each of ours has a receipt, a ConfigMap in the
//! tenant's namespace, and only an archive with a receipt is ever deleted.

use std::{collections::HashSet, time::Duration};

use fission_crds::Package;
use k8s_openapi::api::core::v1::ConfigMap;

use super::{FissionEngine, api, storage};
use crate::code::Blob;
use crate::error::Result;
use crate::translate::marks::{self, ARCHIVE_URL, ROLE};

const RECEIPT: &str = "archive";

impl FissionEngine {
    pub(super) async fn store_archive(&self, namespace: &str, archive: &Blob) -> Result<String> {
        let url = self.storage.upload(namespace, archive).await?;
        if let Err(error) = self.write_receipt(namespace, &url).await {
            self.storage.delete(namespace, &url).await?;
            return Err(error);
        }
        Ok(url)
    }

    /// Makes the archive ours to delete.
    pub(super) async fn write_receipt(&self, namespace: &str, url: &str) -> Result<()> {
        let mut metadata = marks::managed(namespace, &format!("archive-{}", uuid::Uuid::new_v4()), None);
        marks::set_label(&mut metadata, ROLE, RECEIPT);
        ARCHIVE_URL.set(&mut metadata, Some(url));
        self.cluster.of::<ConfigMap>(namespace).create(&ConfigMap { metadata, ..ConfigMap::default() }).await?;
        self.seen.unswept.add(namespace);
        Ok(())
    }

    /// Deletes those of at least this age that no Package names. Returns whether a younger one is waiting.
    pub(super) async fn sweep_archives(&self, namespace: &str, age: Duration) -> Result<bool> {
        let store = self.cluster.of::<ConfigMap>(namespace);
        let receipts = store.metas(&format!("{},{ROLE}={RECEIPT}", api::ours())).await?;
        if receipts.is_empty() {
            return Ok(false);
        }
        let packages = self.cluster.of::<Package>(namespace).list::<Package>("").await?;
        let archives = packages.iter().flat_map(|package| [&package.spec.source, &package.spec.deployment]).flatten();
        let named: HashSet<_> = archives.filter_map(|archive| storage::id(&archive.url)).collect();
        let mut waiting = false;
        for receipt in &receipts {
            let url = ARCHIVE_URL.get(receipt).unwrap_or_default();
            if storage::id(url).is_some_and(|id| named.contains(&id)) {
                continue;
            }
            if api::age(receipt) < age {
                waiting = true;
                continue;
            }
            self.storage.delete(namespace, url).await?;
            store.delete(receipt).await?;
        }
        Ok(waiting)
    }
}
