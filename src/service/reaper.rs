//! Cleanup, done by the leader: expired functions, idle demo tenants, and what a crash left.

use std::collections::{HashMap, HashSet};
use std::{sync::Arc, time::Duration};

use chrono::{TimeDelta, Utc};
use uuid::Uuid;

use super::catalog_reader::CatalogReader;
use super::catalog_writer::CatalogWriter;
use super::tenants::Tenants;
use crate::auth::{IdentityKind, Tenant, TenantStore};
use crate::engine::{Background, Engine, ObjectStore};
use crate::error::Result;
use crate::metrics::{self, METRICS};
use crate::origin::{Actor, Origin};
use crate::records::Records;

const EXPIRY_INTERVAL: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(15 * 60);
const CLOSED_TENANTS_INTERVAL: Duration = Duration::from_secs(5);
/// How long the reaper leaves a removal to the process that closed the tenant. It also lets the last requests end.
const REMOVAL_GRACE_PERIOD: TimeDelta = TimeDelta::seconds(15);

pub(super) struct Reaper {
    leadership: Arc<dyn Background>,
    tenant_store: Arc<dyn TenantStore>,
    objects: Arc<dyn ObjectStore>,
    reader: Arc<CatalogReader>,
    writer: Arc<CatalogWriter>,
    tenants: Arc<Tenants>,
    records: Records,
    demo_tenant_idle: Option<Duration>,
}

impl Reaper {
    pub fn new(
        engine: &Engine,
        reader: Arc<CatalogReader>,
        writer: Arc<CatalogWriter>,
        tenants: Arc<Tenants>,
        records: Records,
        demo_tenant_idle: Option<Duration>,
    ) -> Self {
        let (leadership, tenant_store, objects) =
            (engine.background.clone(), engine.tenants.clone(), engine.objects.clone());
        Self { leadership, tenant_store, objects, reader, writer, tenants, records, demo_tenant_idle }
    }

    pub async fn run(&self) {
        let idle_tenants = async {
            if let Some(idle) = self.demo_tenant_idle {
                self.every((idle / 4).clamp(EXPIRY_INTERVAL, SWEEP_INTERVAL), || self.remove_idle_tenants(idle)).await;
            }
        };
        tokio::join!(
            self.every(EXPIRY_INTERVAL, || self.delete_expired()),
            self.every(SWEEP_INTERVAL, || self.sweep_records()),
            self.every(CLOSED_TENANTS_INTERVAL, || self.finish_removals()),
            idle_tenants
        );
    }

    async fn every<F: Future<Output = Result<()>>>(&self, period: Duration, step: impl Fn() -> F) {
        loop {
            // A failure has been logged where it arose, and the next round tries again.
            let done = self.leadership.is_leader() && step().await.is_ok();
            tokio::time::sleep(if done { period } else { period.min(Duration::from_secs(30)) }).await;
        }
    }

    async fn delete_expired(&self) -> Result<()> {
        for tenant in self.objects.tenants_to_reap(Utc::now()).await? {
            if self.tenants.profile(&tenant).suspension.is_none() {
                // One tenant's failure must not keep the others' functions alive.
                self.writer.delete_expired(&tenant).await.ok();
            }
        }
        Ok(())
    }

    async fn remove_idle_tenants(&self, idle: Duration) -> Result<()> {
        for record in self.tenant_store.list().await? {
            let tenant = record.tenant();
            if tenant.owner().kind == IdentityKind::Demo
                && record.profile.suspension.is_none()
                && (Utc::now() - record.last_seen).to_std().is_ok_and(|unused| unused > idle)
                && Origin::of(Actor::Reaper).scope(self.tenants.close(tenant)).await.is_ok()
            {
                self.finish_removal(tenant, "removed an idle demo tenant").await;
            }
        }
        Ok(())
    }

    async fn finish_removals(&self) -> Result<()> {
        for (tenant, closed_at) in self.tenant_store.list_closed().await? {
            if Utc::now() - closed_at > REMOVAL_GRACE_PERIOD {
                self.finish_removal(&tenant, "finished a tenant's removal").await;
            }
        }
        Ok(())
    }

    /// After a failure the tenant stays closed, and [`Self::finish_removals`] tries again.
    async fn finish_removal(&self, tenant: &Tenant, message: &str) {
        let removed = self.tenants.finish_removal(tenant).await;
        METRICS.reaped.get_or_create(&[("kind", "tenant"), ("outcome", metrics::outcome(&removed))]).inc();
        tracing::info!(namespace = tenant.namespace(), ok = removed.is_ok(), "{message}");
    }

    /// Deletes the records of functions that no longer exist.
    async fn sweep_records(&self) -> Result<()> {
        let mut registered: HashMap<String, Vec<_>> = HashMap::new();
        // A function's first records are written before the function is.
        for (namespace, id) in self.records.registered_functions(self.records.stale_before()).await? {
            registered.entry(namespace).or_default().push(id);
        }
        let mut outcome = Ok(());
        for record in self.tenant_store.list().await? {
            if let Some(ids) = registered.get(record.tenant().namespace()) {
                outcome = outcome.and(self.sweep_tenant(record.tenant(), ids).await);
            }
        }
        outcome
    }

    async fn sweep_tenant(&self, tenant: &Tenant, registered: &[Uuid]) -> Result<()> {
        let catalog = self.reader.catalog_with_expired(tenant).await?;
        let existing: HashSet<_> = catalog.functions.iter().map(|function| function.id).collect();
        for id in registered.iter().filter(|id| !existing.contains(id)) {
            self.records.delete_function(tenant, *id).await?;
        }
        Ok(())
    }
}
