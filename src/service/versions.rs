//! Reading a function's stored versions, and deleting old ones.

use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

use super::functions::Functions;
use super::locks::{LockKind, TenantLocks};
use super::version_history::{VersionHistory, no_such_version};
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::error::{Error, Result};
use crate::model::Packaging;
use crate::records::{Built, Page, Records, StoredVersion, Version, VersionStatus};
use crate::translate::FunctionView;

pub struct Versions {
    functions: Arc<Functions>,
    locks: Arc<TenantLocks>,
    records: Records,
}

impl Versions {
    pub(super) fn new(functions: Arc<Functions>, locks: Arc<TenantLocks>, records: Records) -> Arc<Self> {
        Arc::new(Self { functions, locks, records })
    }

    /// Newest first.
    pub async fn list(&self, tenant: &Tenant, function: &FunctionView, page: Page) -> Result<Vec<Version>> {
        let mut versions = self.records.versions(tenant, function.id, page).await?;
        self.mark_abandoned(tenant, function, &mut versions).await?;
        Ok(versions)
    }

    pub async fn get(&self, tenant: &Tenant, function: &FunctionView, number: u32) -> Result<Version> {
        let mut version =
            self.records.version(tenant, function.id, number).await?.ok_or_else(|| no_such_version(number))?;
        self.mark_abandoned(tenant, function, std::slice::from_mut(&mut version)).await?;
        Ok(version)
    }

    /// A deploy that is no upload has no task, so nothing goes on with its image after a crash.
    async fn mark_abandoned(&self, tenant: &Tenant, function: &FunctionView, versions: &mut [Version]) -> Result<()> {
        if versions
            .iter()
            .any(|version| version.status == VersionStatus::Building && version.packaging == Packaging::Image)
        {
            let stored = self.records.stored_versions(tenant, Some(function.id)).await?;
            let is_abandoned =
                |number| stored.iter().any(|stored| stored.version.number == number && stored.is_abandoned());
            for version in versions.iter_mut().filter(|version| is_abandoned(version.number)) {
                version.status = VersionStatus::Failed;
                version.build_log += Error::build_refused("the server stopped before its image was made").log();
            }
        }
        Ok(())
    }

    /// The user's own files in that version.
    pub async fn files(&self, tenant: &Tenant, function: &FunctionView, number: u32) -> Result<Bundle> {
        self.records.source_of(&self.get(tenant, function, number).await?).await
    }

    /// Reading an upload, or repacking stored source, takes disk and CPU, so a tenant does one at a time.
    pub async fn upload_lock(&self, tenant: &Tenant) -> OwnedMutexGuard<()> {
        self.locks.lock(tenant, LockKind::Upload).await
    }

    /// Likewise for making a Package of a version.
    pub(super) async fn package_lock(&self, tenant: &Tenant) -> OwnedMutexGuard<()> {
        self.locks.lock(tenant, LockKind::Package).await
    }

    pub(super) async fn rollback_lock(&self, tenant: &Tenant, function: &str) -> OwnedMutexGuard<()> {
        self.locks.lock_rollbacks(tenant, function).await
    }

    /// Deletes the function's versions beyond the number that is kept.
    pub(super) async fn prune(&self, tenant: &Tenant, function: &FunctionView) -> Result<()> {
        let kept = self.records.versions_kept();
        if self.records.count_versions(tenant, function.id).await? <= kept {
            return Ok(());
        }
        let stored = self.deletion_candidates(tenant, Some(function.id)).await?;
        let function = self.functions.get(tenant, &function.name).await?;
        self.records.delete_versions(tenant, &VersionHistory::of(&function, &stored).surplus(kept)).await
    }

    /// Deletes old versions, if the tenant's quota needs that to take source of this size, and what was built from it.
    pub(super) async fn evict_to_fit(&self, tenant: &Tenant, source_bytes: u64, built: &Built) -> Result<()> {
        let excess = self.records.bytes_over_quota(tenant, source_bytes + built.new_bytes()).await?;
        if excess == 0 {
            return Ok(());
        }
        let stored = self.deletion_candidates(tenant, None).await?;
        let functions = self.functions.catalog(tenant).await?.functions;
        let evictable = functions.iter().flat_map(|function| VersionHistory::of(function, &stored).evictable());
        let mut evictable: Vec<_> = evictable.collect();
        // A layer goes with its last version, so one that is to be shared needs a version that stays.
        let shared = built.dependencies.as_ref().map(|dependencies| &dependencies.layer);
        let has_it = |stored: &StoredVersion| shared.is_some() && stored.version.layer.as_ref() == shared;
        if stored.iter().filter(|stored| has_it(stored)).count()
            == evictable.iter().filter(|stored| has_it(stored)).count()
            && let Some(last) = evictable.iter().rposition(|stored| has_it(stored))
        {
            evictable.remove(last);
        }
        self.records.evict_versions(tenant, excess, evictable).await
    }

    /// Must be read before their functions are, so that a version which becomes active meanwhile is not deleted.
    async fn deletion_candidates(&self, tenant: &Tenant, function: Option<Uuid>) -> Result<Vec<StoredVersion>> {
        self.records.flush_tenant(tenant).await?;
        self.records.stored_versions(tenant, function).await
    }
}
