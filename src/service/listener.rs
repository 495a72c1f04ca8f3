//! Handling the engine's events: changes made elsewhere, and time triggers.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::calls::Calls;
use super::catalog_reader::CatalogReader;
use super::route_cache::{Freshness, RouteCache};
use super::running::{CallOrigin, Outcome};
use super::tenants::Tenants;
use super::triggers::Triggers;
use crate::auth::{self, Tenant, TenantRecord};
use crate::engine::{Busy, LateOutput, Listener, ScheduledRun, Target};
use crate::error::{Code, Error, Result};
use crate::records::CallSource;

pub(super) struct EngineListener {
    reader: Arc<CatalogReader>,
    route_cache: Arc<RouteCache>,
    calls: Arc<Calls>,
    triggers: Arc<Triggers>,
    tenants: Arc<Tenants>,
}

impl EngineListener {
    pub fn new(
        reader: Arc<CatalogReader>,
        route_cache: Arc<RouteCache>,
        calls: Arc<Calls>,
        triggers: Arc<Triggers>,
        tenants: Arc<Tenants>,
    ) -> Arc<Self> {
        Arc::new(Self { reader, route_cache, calls, triggers, tenants })
    }
}

#[async_trait]
impl Listener for EngineListener {
    fn changed(&self, namespace: &str) {
        self.route_cache.refresh(namespace);
    }

    fn tenant_changed(&self, record: TenantRecord) {
        self.tenants.cache(record);
    }

    fn tenant_removed(&self, namespace: &str) {
        self.tenants.evict(namespace);
    }

    fn printed(&self, tenant: &Tenant, target: &Target, output: LateOutput) {
        self.calls.record_late(tenant, target, output);
    }

    fn was_busy(&self, tenant: &Tenant, target: &Target, busy: Busy) {
        self.calls.record_busy(tenant, target, busy);
    }

    fn may_run_schedules(&self, tenant: &Tenant) -> bool {
        self.calls.may_run_schedules(tenant)
    }

    fn delay_shutdown(&self) -> Option<TaskTrackerToken> {
        Some(self.calls.delay_shutdown()).filter(|_| !self.calls.is_draining())
    }

    async fn fire(&self, tenant: &Tenant, trigger: &str) -> Result<()> {
        if !self.may_run_schedules(tenant) {
            return Ok(());
        }
        let catalog = self.reader.catalog(tenant).await?;
        let Some(timer) = catalog.timer(trigger).ok().filter(|timer| timer.enabled).cloned() else { return Ok(()) };
        drop(catalog);
        match self.triggers.run_timer(tenant, &timer).await {
            Ok(_) => Ok(()),
            Err(error) if error.code == Code::Draining => Err(error),
            Err(error) => self.missed(tenant, trigger, error).await,
        }
    }

    async fn missed(&self, tenant: &Tenant, trigger: &str, cause: Error) -> Result<()> {
        let catalog = self.reader.catalog(tenant).await?;
        let Some(timer) = catalog.timer(trigger).ok().filter(|_| self.may_run_schedules(tenant)) else { return Ok(()) };
        tracing::warn!(namespace = tenant.namespace(), trigger, error = cause.message, "a scheduled call was missed");
        if let Ok(function) = catalog.function(&timer.function)
            && let Some(function) = self.route_cache.function_by_id(tenant, function.id, Freshness::Cached).await?
        {
            let origin = CallOrigin { source: CallSource::Cron, trigger: Some(timer.id) };
            self.calls.record_failure(&function, origin, cause, Duration::ZERO);
        }
        Ok(())
    }

    async fn target(&self, namespace: &str, name: &str) -> Result<Option<(Tenant, Target)>> {
        let Some(prefix) = auth::prefix_of(namespace) else { return Ok(None) };
        let tenant = self.tenants.by_prefix(prefix).await?.filter(|tenant| tenant.namespace() == namespace);
        let Some(tenant) = tenant else { return Ok(None) };
        let function = self.route_cache.function_by_name(&tenant, name, Freshness::Recent).await?;
        Ok(function.and_then(|function| function.target.clone()).map(|target| (tenant, target)))
    }

    async fn ran(&self, tenant: &Tenant, name: &str, scheduled: ScheduledRun) -> Result<()> {
        let ScheduledRun { id, trigger, started_at, duration, status, logs, cold: cold_start, busy } = scheduled;
        let function = self.route_cache.function_by_name(tenant, name, Freshness::Recent).await?;
        let function = function.ok_or_else(|| Error::not_found("function", name))?;
        let catalog = self.reader.catalog(tenant).await?;
        let trigger = catalog.timer(&trigger).ok().filter(|timer| timer.function == name).map(|timer| timer.id);
        let origin = CallOrigin { source: CallSource::Cron, trigger };
        let (error, status) = (status.as_ref().err(), status.as_ref().ok().copied());
        if self.calls.is_repeated_report(&function, id).await {
            return Ok(());
        }
        function.target.as_ref().inspect(|target| self.calls.record_busy(tenant, target, busy));
        let outcome =
            Outcome { id, origin, started_at, duration, status, error, logs: &logs, cold_start, bytes_sent: 0 };
        self.calls.record(&function, outcome);
        Ok(())
    }
}
