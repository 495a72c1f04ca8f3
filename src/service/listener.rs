//! What we do when the engine has news.

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use tokio_util::task::task_tracker::TaskTrackerToken;
use uuid::Uuid;

use super::{Called, Freshness, Origin, Service, calls};
use crate::auth::{self, Tenant, TenantRecord};
use crate::engine::{Listener, Outcome, Report, Response};
use crate::error::{Code, Error, Result};
use crate::records::CallSource;

#[async_trait]
impl Listener for Service {
    fn changed(&self, namespace: &str) {
        self.refresh(namespace, false);
    }

    fn tenant_seen(&self, record: TenantRecord) {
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

    async fn report(&self, namespace: &str, name: &str, key: &str, report: Report) -> Result<()> {
        let refused = || Error::unauthorized("the report key is wrong");
        let tenant = self.auth.by_prefix(auth::prefix_of(namespace).ok_or_else(refused)?).await?.ok_or_else(refused)?;
        // Any pod can reach the report port, so no more than one object is read until the key has passed.
        let function = self.recent_callable(&tenant, name).await?.ok_or_else(refused)?;
        let revision = function.target.as_ref().and_then(|target| target.revision.as_deref());
        let config = self.config(&tenant, revision).await?;
        let expected = config.and_then(|config| config.report).ok_or_else(refused)?.key;
        aws_lc_rs::constant_time::verify_slices_are_equal(expected.as_bytes(), key.as_bytes())
            .map_err(|_| refused())?;

        // The rest is the word of the tenant's own code, about its own history.
        let catalog = self.catalog(&tenant).await?;
        let outcome = match report.error {
            Some(failure) => Outcome::Failed(failure),
            None => Outcome::Answered(Response {
                status: report.status.unwrap_or(200),
                headers: Vec::new(),
                body: Default::default(),
            }),
        };
        let duration = Duration::try_from_secs_f64(report.duration_ms / 1000.0)
            .unwrap_or_default()
            .min(Duration::from_secs(86_400));
        let called = Called {
            id: report.id.parse().unwrap_or_else(|_| Uuid::now_v7()),
            duration,
            logs: report.logs,
            response: calls::response(outcome, &function),
        };
        let trigger = catalog.timer(&report.trigger).ok().filter(|timer| timer.function == name).map(|timer| timer.id);
        let started_at =
            DateTime::from_timestamp_millis(report.started_at_ms as i64).unwrap_or_default().min(Utc::now());
        self.record(&function, &called, Origin { source: CallSource::Cron, trigger }, started_at, report.cold);
        Ok(())
    }
}
