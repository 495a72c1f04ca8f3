//! Handling the engine's events: changes made elsewhere, and time triggers.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio_util::task::task_tracker::TaskTrackerToken;
use uuid::Uuid;

use super::answer::CallResult;
use super::callable::Callable;
use super::calls::Calls;
use super::catalog::Part;
use super::catalog_reader::CatalogReader;
use super::on_failure::{FailedCall, OnFailure};
use super::retries::retry_delay;
use super::route_cache::{Freshness, RouteCache};
use super::running::{CallOrigin, Outcome, error_status};
use super::tenants::Tenants;
use super::triggers::Triggers;
use crate::auth::{self, Tenant, TenantRecord};
use crate::engine::{Busy, FunctionIdentity, LateOutput, Listener, ScheduledRun, Target};
use crate::error::{Code, Error, Result};
use crate::records::CallSource;
use crate::translate::{Kind, TimerView, VERSION_SEPARATOR};

pub(super) struct EngineListener {
    reader: Arc<CatalogReader>,
    route_cache: Arc<RouteCache>,
    calls: Arc<Calls>,
    triggers: Arc<Triggers>,
    tenants: Arc<Tenants>,
    on_failure: Arc<OnFailure>,
}

impl EngineListener {
    pub fn new(
        reader: Arc<CatalogReader>,
        route_cache: Arc<RouteCache>,
        calls: Arc<Calls>,
        triggers: Arc<Triggers>,
        tenants: Arc<Tenants>,
        on_failure: Arc<OnFailure>,
    ) -> Arc<Self> {
        Arc::new(Self { reader, route_cache, calls, triggers, tenants, on_failure })
    }

    /// The trigger as it is now, with its function. `None` if either is gone, or if schedules may not run.
    async fn schedule(&self, tenant: &Tenant, trigger: &str) -> Result<Option<(TimerView, Arc<Callable>)>> {
        if !self.may_run_schedules(tenant) {
            return Ok(None);
        }
        let Some(timer) = self.timer(tenant, trigger).await? else { return Ok(None) };
        match self.route_cache.function(tenant, &timer.function).await {
            Err(error) if error.code == Code::NotFound => {
                tracing::warn!(namespace = tenant.namespace(), trigger, "a schedule's function does not exist");
                Ok(None)
            }
            function => Ok(Some((timer, function?))),
        }
    }

    async fn function_in(&self, namespace: &str, name: &str) -> Result<Option<Arc<Callable>>> {
        let Some(prefix) = auth::prefix_of(namespace) else { return Ok(None) };
        let tenant = self.tenants.by_prefix(prefix).await?.filter(|tenant| tenant.namespace() == namespace);
        let Some(tenant) = tenant else { return Ok(None) };
        self.route_cache.function_by_name(&tenant, name, Freshness::Recent).await
    }

    async fn timer(&self, tenant: &Tenant, name: &str) -> Result<Option<TimerView>> {
        match self.reader.timer(tenant, name).await {
            Err(error) if error.code == Code::NotFound => Ok(None),
            timer => timer.map(Some),
        }
    }

    fn record_missed(&self, timer: &TimerView, function: &Callable, cause: Error) -> CallResult {
        let namespace = function.tenant.namespace();
        tracing::warn!(namespace, trigger = timer.name, error = cause.message, "a scheduled call was missed");
        let origin = CallOrigin { source: CallSource::Cron, trigger: Some(timer.id) };
        self.calls.record_failure(function, origin, cause, Duration::ZERO)
    }

    /// The tick's last attempt, `call`, has failed.
    async fn tick_failed(&self, timer: &TimerView, function: &Callable, call: Uuid, error: &str, attempts: u32) {
        let failed = FailedCall {
            function: &function.name,
            source: CallSource::Cron,
            job: None,
            schedule: Some(&timer.name),
            invocation_id: Some(call),
            error,
            attempts,
            event: timer.event.as_deref(),
        };
        self.on_failure.after_tick(function, failed).await;
    }
}

#[async_trait]
impl Listener for EngineListener {
    fn changed(&self, namespace: &str) {
        self.route_cache.refresh(namespace, None);
    }

    fn object_changed(&self, namespace: &str, kind: Kind, name: &str) {
        self.route_cache.refresh(namespace, Some(Vec::from_iter(Part::of_object(kind, name))));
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

    /// Retries are part of the tick, so they overlap no other. A shutdown between them leaves the tick due.
    async fn fire(&self, tenant: &Tenant, trigger: &str) -> Result<()> {
        let mut attempts = 0;
        while let Some((timer, function)) = self.schedule(tenant, trigger).await?.filter(|(timer, _)| timer.enabled) {
            attempts += 1;
            let result = match self.triggers.run_timer(tenant, &timer).await {
                Ok(result) => result,
                Err(error) if error.code == Code::Draining => return Err(error),
                Err(_) if !self.may_run_schedules(tenant) => break,
                Err(error) => self.record_missed(&timer, &function, error),
            };
            let Some(error) = result.failure(CallSource::Cron) else { break };
            if attempts > timer.retries {
                self.tick_failed(&timer, &function, result.id, &error, attempts).await;
                break;
            }
            self.calls.sleep(retry_delay(attempts)).await?;
        }
        Ok(())
    }

    async fn missed(&self, tenant: &Tenant, trigger: &str, cause: Error) -> Result<()> {
        if let Some((timer, function)) = self.schedule(tenant, trigger).await? {
            let call = self.record_missed(&timer, &function, cause.clone());
            self.tick_failed(&timer, &function, call.id, &cause.message, 0).await;
        }
        Ok(())
    }

    async fn target(&self, namespace: &str, name: &str) -> Result<Option<(Tenant, Target)>> {
        // A candidate's process adds its version.
        let (name, version) = name.split_once(VERSION_SEPARATOR).map_or((name, None), |(it, n)| (it, n.parse().ok()));
        let Some(function) = self.function_in(namespace, name).await? else { return Ok(None) };
        let target = function.target.clone().map(|target| Target { version: version.or(target.version), ..target });
        Ok(target.map(|target| (function.tenant.clone(), target)))
    }

    async fn identity(&self, namespace: &str, name: &str) -> Result<Option<FunctionIdentity>> {
        let function = self.function_in(namespace, name).await?;
        Ok(function.map(|function| FunctionIdentity { tenant: function.tenant.clone(), id: function.id }))
    }

    async fn ran(&self, tenant: &Tenant, name: &str, scheduled: ScheduledRun) -> Result<()> {
        let ScheduledRun { id, trigger, started_at, duration, status, logs, cold: cold_start, busy } = scheduled;
        let function = self.route_cache.function_by_name(tenant, name, Freshness::Recent).await?;
        let function = function.ok_or_else(|| Error::not_found("function", name))?;
        let timer = self.timer(tenant, &trigger).await?;
        let timer = timer.as_ref().filter(|timer| timer.function == name);
        let origin = CallOrigin { source: CallSource::Cron, trigger: timer.map(|timer| timer.id) };
        let (error, status) = (status.as_ref().err(), status.as_ref().ok().copied());
        if self.calls.is_repeated_report(&function, id).await {
            return Ok(());
        }
        function.target.as_ref().inspect(|target| self.calls.record_busy(tenant, target, busy));
        let outcome = Outcome {
            id,
            origin,
            caller: None,
            started_at,
            duration,
            status,
            error,
            logs: &logs,
            cold_start,
            bytes_sent: 0,
        };
        self.calls.record(&function, outcome);
        let bad_status = status.filter(|status| CallSource::Cron.has_failed(*status, None)).map(error_status);
        if let Some((timer, error)) = timer.zip(error.map(|error| error.message.clone()).or(bad_status)) {
            self.tick_failed(timer, &function, id, &error, 1).await;
        }
        Ok(())
    }
}
