//! The one way to change a tenant's objects: take its lock, plan on its catalog, and plan again after a conflict.

use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

use super::audit::Audit;
use super::catalog::Catalog;
use super::catalog_reader::CatalogReader;
use super::locks::{LockKind, TenantLocks};
use super::route_cache::RouteCache;
use crate::auth::Tenant;
use crate::engine::ObjectStore;
use crate::error::{Code, Result};
use crate::metrics::{self, METRICS};
use crate::model::Quotas;
use crate::origin::{Actor, Origin};
use crate::records::Records;
use crate::translate::{Translator, Write};

/// How often a change is tried against objects that someone else keeps changing.
const MAX_ATTEMPTS: u32 = 5;
/// Watch events lag, so reuse a catalog for one second at most.
const SNAPSHOT_TTL: Duration = Duration::from_secs(1);

/// A catalog read without the tenant's lock, so that a refusal need not wait for a build or leave a version behind.
pub(super) struct CatalogSnapshot {
    pub catalog: Catalog,
    /// The tenant's [`RouteCache::generation`], and the time, just before the read.
    generation: u64,
    read_at: Instant,
    /// Whether expired functions were left out of `catalog`.
    had_expired: bool,
}

pub(super) struct CatalogWriter {
    objects: Arc<dyn ObjectStore>,
    reader: Arc<CatalogReader>,
    route_cache: Arc<RouteCache>,
    locks: Arc<TenantLocks>,
    audit: Arc<Audit>,
    records: Records,
}

impl CatalogWriter {
    pub fn new(
        objects: Arc<dyn ObjectStore>,
        reader: Arc<CatalogReader>,
        route_cache: Arc<RouteCache>,
        locks: Arc<TenantLocks>,
        audit: Arc<Audit>,
        records: Records,
    ) -> Arc<Self> {
        Arc::new(Self { objects, reader, route_cache, locks, audit, records })
    }

    pub fn translator<'a>(&'a self, tenant: &'a Tenant) -> Translator<'a> {
        self.reader.translator(tenant)
    }

    pub fn quotas(&self, tenant: &Tenant) -> Quotas {
        self.reader.quotas(tenant)
    }

    pub async fn snapshot(&self, tenant: &Tenant) -> Result<CatalogSnapshot> {
        self.audit.check_allowed(tenant)?;
        let (generation, read_at) = (self.route_cache.generation(tenant), Instant::now());
        let mut catalog = self.reader.catalog_with_expired(tenant).await?;
        Ok(CatalogSnapshot { had_expired: catalog.remove_expired(), catalog, generation, read_at })
    }

    /// Applies the writes that `plan` makes of the catalog, and returns what it returns beside them. One tenant's
    /// changes run one at a time, and `plan` runs again if another replica came in between. A `snapshot` that is still current
    /// saves reading the catalog.
    pub async fn change<T, F>(
        &self,
        tenant: &Tenant,
        mut snapshot: Option<CatalogSnapshot>,
        plan: impl Fn(Catalog) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<(Vec<Write>, T)>>,
    {
        let lock = self.locks.lock(tenant, LockKind::Change).await;
        let mut attempt = 1;
        loop {
            let catalog = match snapshot.take().filter(|snapshot| self.is_current(tenant, snapshot)) {
                Some(snapshot) => snapshot.catalog,
                None => self.read_and_delete_expired(tenant, &lock).await?,
            };
            let outcome = match plan(catalog).await {
                Ok((writes, result)) => self.apply(tenant, writes).await.map(|()| result),
                Err(error) => Err(error),
            };
            match outcome {
                Err(error) if error.code == Code::Conflict && attempt < MAX_ATTEMPTS => attempt += 1,
                outcome => return outcome,
            }
        }
    }

    /// Deletes the functions whose TTL has ended, as every change does first.
    pub async fn delete_expired(&self, tenant: &Tenant) -> Result<()> {
        self.change(tenant, None, |_| ready(Ok((Vec::new(), ())))).await
    }

    /// The function is gone already, so records that cannot be removed now are left to the reaper's sweep.
    pub async fn delete_records(&self, tenant: &Tenant, function: Uuid) {
        self.records.delete_function(tenant, function).await.ok();
    }

    fn is_current(&self, tenant: &Tenant, snapshot: &CatalogSnapshot) -> bool {
        snapshot.generation == self.route_cache.generation(tenant)
            && snapshot.read_at.elapsed() < SNAPSHOT_TTL
            && !snapshot.had_expired
            && snapshot.catalog.expired().is_empty()
    }

    async fn read_and_delete_expired(&self, tenant: &Tenant, _lock: &OwnedMutexGuard<()>) -> Result<Catalog> {
        let mut catalog = self.reader.catalog_with_expired(tenant).await?;
        for function in catalog.expired() {
            let deletion = self.apply(tenant, catalog.deletion(&self.translator(tenant), &function));
            let deleted = Origin::of(Actor::Reaper).scope(deletion).await;
            catalog.remove(&function.name);
            // Another replica deleted it first, or nothing may be deleted for now.
            if deleted.as_ref().is_err_and(|error| matches!(error.code, Code::Conflict | Code::Suspended)) {
                continue;
            }
            METRICS.reaped.get_or_create(&[("kind", "function"), ("outcome", metrics::outcome(&deleted))]).inc();
            deleted?;
            self.delete_records(tenant, function.id).await;
        }
        Ok(catalog)
    }

    async fn apply(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        let changes = self.audit.changes_of(tenant, &writes).await?;
        self.audit.enter(tenant, changes, self.write(tenant, writes)).await
    }

    async fn write(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()> {
        let applied = self.objects.apply(tenant, writes).await;
        match applied {
            Ok(()) => self.route_cache.invalidate(tenant.namespace()),
            // A write that got no answer may have taken effect, but calls must not wait for a store that is down.
            Err(_) => self.route_cache.refresh(tenant.namespace()),
        }
        applied
    }
}
