//! The one way to change a tenant's objects: take its lock, plan on its catalog, and plan again after a conflict.

use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

use super::audit::Audit;
use super::catalog::{Catalog, Part};
use super::catalog_reader::CatalogReader;
use super::locks::{LockKind, TenantLocks};
use super::route_cache::RouteCache;
use crate::auth::Tenant;
use crate::engine::ObjectStore;
use crate::error::{Code, Result};
use crate::metrics::{self, METRICS};
use crate::model::{HandlerStyle, Quotas, Resource};
use crate::origin::{Actor, Origin};
use crate::records::Records;
use crate::translate::{FunctionView, Kind, Object, RouteView, Translator, Write};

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
    pub had_expired: bool,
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

    pub async fn snapshot(&self, tenant: &Tenant, function: &str) -> Result<CatalogSnapshot> {
        self.audit.check_allowed(tenant)?;
        let (generation, read_at) = (self.route_cache.generation(tenant), Instant::now());
        let parts = [Part::Function(function.into()), Part::Expired];
        let mut catalog = self.reader.parts_with_expired(tenant, &parts).await?;
        Ok(CatalogSnapshot { had_expired: catalog.remove_expired(), catalog, generation, read_at })
    }

    /// Applies the writes that `plan` makes of these `parts`, and returns what it returns beside them. One tenant's
    /// changes run one at a time, and `plan` runs again if another replica came in between. A `snapshot` that is still current
    /// saves reading the catalog.
    pub async fn change<T, F>(
        &self,
        tenant: &Tenant,
        parts: &[Part],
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
                None => self.read_and_delete_expired(tenant, parts, &lock).await?,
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
        self.change(tenant, &[], None, |_| ready(Ok((Vec::new(), ())))).await
    }

    /// The writes that delete a function with all that belongs to it.
    pub async fn deletion(&self, tenant: &Tenant, catalog: &Catalog, function: &FunctionView) -> Result<Vec<Write>> {
        let (timers, others) = tokio::try_join!(
            self.reader.timers_of(tenant, &function.name),
            self.reader.sharing_package(tenant, function)
        )?;
        let routes = catalog.routes.iter().filter(|route| route.function == function.name);
        Ok(routes
            .map(|route| Write::delete(Kind::HTTPTrigger, &route.object.metadata))
            .chain(timers.iter().map(|timer| Write::delete(Kind::TimeTrigger, &timer.object.metadata)))
            .chain(self.translator(tenant).delete_function(function, others.iter()))
            .collect())
    }

    /// If the write is of a route, for a function of this style: refuses it if its name or its paths are taken.
    pub async fn check_route(&self, tenant: &Tenant, write: Option<&Write>, style: HandlerStyle) -> Result<()> {
        let (new, is_created) = match write {
            Some(Write::Create(Object::HTTPTrigger(new))) => (new, true),
            Some(Write::Update(Object::HTTPTrigger(new))) => (new, false),
            _ => return Ok(()),
        };
        let new = RouteView::read(tenant, (**new).clone());
        let mut parts = vec![Part::Stems(vec![new.stem()])];
        parts.extend(is_created.then(|| Part::Trigger(new.name.clone())));
        let others = self.reader.parts(tenant, &parts).await?;
        if is_created {
            others.check_trigger_name_free(&new.name)?;
        }
        others.check_route_free(&new, style)
    }

    /// Refuses one more function, if the quota is used up.
    pub async fn check_function_quota(&self, tenant: &Tenant) -> Result<()> {
        let quotas = self.quotas(tenant);
        match self.reader.has_functions(tenant, quotas.limit(Resource::Functions)).await? {
            true => Err(quotas.exceeded(Resource::Functions)),
            false => Ok(()),
        }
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

    async fn read_and_delete_expired(
        &self,
        tenant: &Tenant,
        parts: &[Part],
        _lock: &OwnedMutexGuard<()>,
    ) -> Result<Catalog> {
        let mut catalog = self.reader.parts_with_expired(tenant, &[parts, &[Part::Expired]].concat()).await?;
        for function in catalog.expired() {
            let deletion = self.apply(tenant, self.deletion(tenant, &catalog, &function).await?);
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
        let written = writes.iter().filter_map(|write| match write {
            Write::Create(object) | Write::Ensure(object) | Write::Update(object) => {
                Part::of_object(object.kind(), object.name())
            }
            Write::Delete { kind, name, .. } => Part::of_object(*kind, name),
            Write::Discard(..) | Write::Retire(..) | Write::DeleteIfUnused(_) => None,
        });
        let parts = written.collect();
        let applied = self.objects.apply(tenant, writes).await;
        match applied {
            Ok(()) => self.route_cache.invalidate(tenant.namespace(), parts),
            // A write that got no answer may have taken effect, but calls must not wait for a store that is down.
            Err(_) => self.route_cache.refresh(tenant.namespace(), Some(parts)),
        }
        applied
    }
}
