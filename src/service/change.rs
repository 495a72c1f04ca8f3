//! The one way to change a tenant's objects: in its turn, planned on its catalog, and again after a conflict.

use std::future::ready;
use std::time::{Duration, Instant};

use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

use super::locks::Work;
use super::{Catalog, Service};
use crate::auth::Tenant;
use crate::error::{Code, Result};
use crate::metrics::METRICS;
use crate::translate::Write;

/// How often a change is tried against objects that someone else keeps changing.
const ATTEMPTS: u32 = 5;
/// News of another replica's change may be late, so having heard of none counts only this long.
const PREVIEW_LIFE: Duration = Duration::from_secs(1);

/// A catalog read outside the tenant's turn, so that a refusal need not wait for a build or leave a version behind.
pub(super) struct Preview {
    pub catalog: Catalog,
    /// The directory's count of the tenant's changes, and the time, just before the read.
    changes: u64,
    read_at: Instant,
    hides_expired: bool,
}

impl Service {
    pub(super) async fn preview(&self, tenant: &Tenant) -> Result<Preview> {
        let (changes, read_at) = (self.directory.changes(tenant), Instant::now());
        let mut catalog = Catalog::load(&self.engine, &self.pod_settings, tenant).await?;
        Ok(Preview { hides_expired: catalog.hide_expired(), catalog, changes, read_at })
    }

    /// Applies the writes that `plan` makes of the catalog, and returns what it returns beside them. One tenant's
    /// changes take turns, and `plan` runs again if another replica came in between. A `preview` that still holds
    /// saves reading the catalog.
    pub(super) async fn change<T, F>(
        &self,
        tenant: &Tenant,
        mut preview: Option<Preview>,
        plan: impl Fn(Catalog) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<(Vec<Write>, T)>>,
    {
        let turn = self.locks.take(tenant, Work::Changing).await;
        let mut attempt = 1;
        loop {
            let catalog = match preview.take().filter(|preview| self.still_holds(tenant, preview)) {
                Some(preview) => preview.catalog,
                None => self.purged_catalog(tenant, &turn).await?,
            };
            let outcome = match plan(catalog).await {
                Ok((writes, result)) => self.apply(tenant, writes).await.map(|()| result),
                Err(error) => Err(error),
            };
            match outcome {
                Err(error) if error.code == Code::Conflict && attempt < ATTEMPTS => attempt += 1,
                outcome => return outcome,
            }
        }
    }

    /// Deletes the functions whose TTL has ended, as every change does first.
    pub(super) async fn purge(&self, tenant: &Tenant) -> Result<()> {
        self.change(tenant, None, |_| ready(Ok((Vec::new(), ())))).await
    }

    /// The function is gone already, so records that cannot be removed now are left to the reaper's sweep.
    pub(super) async fn forget(&self, tenant: &Tenant, function: Uuid) {
        self.records.forget(tenant, function).await.ok();
    }

    fn still_holds(&self, tenant: &Tenant, preview: &Preview) -> bool {
        preview.changes == self.directory.changes(tenant)
            && preview.read_at.elapsed() < PREVIEW_LIFE
            && !preview.hides_expired
            && preview.catalog.expired().is_empty()
    }

    async fn purged_catalog(&self, tenant: &Tenant, _turn: &OwnedMutexGuard<()>) -> Result<Catalog> {
        let mut catalog = Catalog::load(&self.engine, &self.pod_settings, tenant).await?;
        for function in catalog.expired() {
            let deleted = self.apply(tenant, catalog.deletion(&self.translator(tenant), &function)).await;
            catalog.remove(&function.name);
            // Another replica was quicker.
            if deleted.as_ref().is_err_and(|error| error.code == Code::Conflict) {
                continue;
            }
            METRICS.reaped.get_or_create(&[("kind", "function"), ("outcome", super::outcome(&deleted))]).inc();
            deleted?;
            tracing::info!(
                namespace = tenant.namespace(),
                function = function.name,
                "deleted a function whose TTL ended"
            );
            self.forget(tenant, function.id).await;
        }
        Ok(catalog)
    }

    async fn apply(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        let applied = self.engine.objects.apply(tenant, writes).await;
        // Whether a write that got no answer took effect is unknown, but calls must not wait for a store that is down.
        self.refresh(tenant.namespace(), applied.is_ok());
        applied
    }
}
