//! Housekeeping, done by one replica: expired functions, idle demo tenants, and what a crash left.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{TimeDelta, Utc};

use super::{Catalog, Service, tenants};
use crate::auth::{IdentityKind, Tenant};
use crate::engine::Listener;
use crate::error::Result;
use crate::metrics::METRICS;

const EXPIRE_EVERY: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(15 * 60);
const CLOSED_TENANTS_EVERY: Duration = Duration::from_secs(5);
/// How long whoever closed a tenant has the removal to themselves. It also lets the tenant's last requests end.
const REMOVAL_TAKEOVER: TimeDelta = TimeDelta::seconds(15);

impl Service {
    pub(super) async fn reap(&self) {
        let idle_tenants = async {
            if let Some(idle) = self.limits.demo_tenant_idle {
                self.every((idle / 4).clamp(EXPIRE_EVERY, SWEEP_EVERY), || self.remove_idle_tenants(idle)).await;
            }
        };
        tokio::join!(
            self.every(EXPIRE_EVERY, || self.expire()),
            self.every(SWEEP_EVERY, || self.sweep_records()),
            self.every(CLOSED_TENANTS_EVERY, || self.finish_removals()),
            idle_tenants
        );
    }

    async fn every<F: Future<Output = Result<()>>>(&self, period: Duration, chore: impl Fn() -> F) {
        loop {
            // A failure has been logged where it arose, and the next round tries again.
            let done = self.engine.background.is_leader() && chore().await.is_ok();
            tokio::time::sleep(if done { period } else { period.min(Duration::from_secs(30)) }).await;
        }
    }

    async fn expire(&self) -> Result<()> {
        for tenant in self.engine.objects.tenants_to_reap(Utc::now()).await? {
            // One tenant's trouble must not keep the others' functions alive.
            self.purge(&tenant).await.ok();
        }
        Ok(())
    }

    async fn remove_idle_tenants(&self, idle: Duration) -> Result<()> {
        for record in self.engine.tenants.list().await? {
            let tenant = record.tenant();
            if tenant.owner().kind == IdentityKind::Demo
                && (Utc::now() - record.last_seen).to_std().is_ok_and(|unused| unused > idle)
                && self.engine.tenants.close(tenant).await.is_ok()
            {
                self.finish_removal(tenant, "removed an idle demo tenant").await;
            }
        }
        Ok(())
    }

    async fn finish_removals(&self) -> Result<()> {
        for (tenant, closed_at) in self.engine.tenants.list_closed().await? {
            if Utc::now() - closed_at > REMOVAL_TAKEOVER {
                self.finish_removal(&tenant, "finished a tenant's removal").await;
            }
        }
        Ok(())
    }

    /// After a failure the tenant stays closed, and [`Self::finish_removals`] tries again.
    async fn finish_removal(&self, tenant: &Tenant, message: &str) {
        self.tenant_removed(tenant.namespace());
        let removed = tenants::finish_removal(&self.engine, &self.records, tenant).await;
        METRICS.reaped.get_or_create(&[("kind", "tenant"), ("outcome", super::outcome(&removed))]).inc();
        tracing::info!(namespace = tenant.namespace(), ok = removed.is_ok(), "{message}");
    }

    async fn sweep_records(&self) -> Result<()> {
        let mut known: HashMap<String, Vec<_>> = HashMap::new();
        // A function's first records are written before the function is.
        for (namespace, id) in self.records.known_functions(self.records.abandoned_before()).await? {
            known.entry(namespace).or_default().push(id);
        }
        for record in self.engine.tenants.list().await? {
            let Some(ids) = known.get(record.tenant().namespace()) else { continue };
            let catalog = Catalog::load(&self.engine, &self.pod_settings, record.tenant()).await?;
            for id in ids.iter().filter(|id| catalog.functions.iter().all(|function| function.id != **id)) {
                self.records.forget(record.tenant(), *id).await?;
            }
        }
        Ok(())
    }
}
