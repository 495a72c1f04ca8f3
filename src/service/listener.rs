//! What we do when the engine has news.

use std::time::Duration;

use async_trait::async_trait;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Called, Freshness, Origin, Service, calls};
use crate::auth::{Tenant, TenantRecord};
use crate::engine::{Listener, ScheduledRun};
use crate::error::{Code, Error, Result};
use crate::records::CallSource;

#[async_trait]
impl Listener for Service {
    fn changed(&self, namespace: &str) {
        self.refresh(namespace, false);
    }

    fn tenant_changed(&self, record: TenantRecord) {
        self.auth.note(record);
    }

    fn tenant_removed(&self, namespace: &str) {
        self.auth.forget(namespace);
        self.directory.remove(namespace);
        self.locks.remove(namespace);
    }

    fn delay_shutdown(&self) -> Option<TaskTrackerToken> {
        Some(self.running_calls.token()).filter(|_| !self.running_calls.is_closed())
    }

    async fn fire(&self, tenant: &Tenant, trigger: &str) -> Result<()> {
        let catalog = self.catalog(tenant).await?;
        let Some(timer) = catalog.timer(trigger).ok().filter(|timer| timer.enabled).cloned() else { return Ok(()) };
        drop(catalog);
        match self.run_timer(tenant, &timer).await {
            Ok(_) => Ok(()),
            Err(error) if error.code == Code::Draining => Err(error),
            Err(error) => self.missed(tenant, trigger, error).await,
        }
    }

    async fn missed(&self, tenant: &Tenant, trigger: &str, cause: Error) -> Result<()> {
        let catalog = self.catalog(tenant).await?;
        let Ok(timer) = catalog.timer(trigger) else { return Ok(()) };
        tracing::warn!(namespace = tenant.namespace(), trigger, error = cause.message, "a scheduled call was missed");
        if let Ok(function) = catalog.function(&timer.function)
            && let Some(function) = self.callable_by_id(tenant, function.id, Freshness::Cached).await?
        {
            let origin = Origin { source: CallSource::Cron, trigger: Some(timer.id) };
            self.record_failure(&function, origin, cause, Duration::ZERO);
        }
        Ok(())
    }

    async fn ran(&self, tenant: &Tenant, name: &str, scheduled: ScheduledRun) -> Result<()> {
        let ScheduledRun { id, trigger, started_at, duration, run } = scheduled;
        let function = self.recent_callable(tenant, name).await?.ok_or_else(|| Error::not_found("function", name))?;
        let catalog = self.catalog(tenant).await?;
        let called = Called { id, duration, logs: run.logs, response: calls::response(run.outcome, &function) };
        let trigger = catalog.timer(&trigger).ok().filter(|timer| timer.function == name).map(|timer| timer.id);
        self.record(&function, &called, Origin { source: CallSource::Cron, trigger }, started_at, run.cold);
        Ok(())
    }
}
