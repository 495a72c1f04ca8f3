//! A function's `on_failure`: the job that reports a job or a tick that has finally failed.

use std::{sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use uuid::Uuid;

use super::callable::Callable;
use super::calls::Calls;
use super::route_cache::RouteCache;
use crate::error::{Code, Error, Result, quoted};
use crate::records::{CallSource, Job, Records};

pub(super) struct OnFailure {
    route_cache: Arc<RouteCache>,
    calls: Arc<Calls>,
    records: Records,
}

/// The event of the job that reports it.
#[derive(Serialize)]
pub(super) struct FailedCall<'a> {
    pub function: &'a str,
    pub source: CallSource,
    pub job: Option<&'a str>,
    pub schedule: Option<&'a str>,
    pub invocation_id: Option<Uuid>,
    pub error: &'a str,
    pub attempts: u32,
    pub event: Option<&'a RawValue>,
}

impl OnFailure {
    pub fn new(route_cache: Arc<RouteCache>, calls: Arc<Calls>, records: Records) -> Arc<Self> {
        Arc::new(Self { route_cache, calls, records })
    }

    /// The job to store with a failed job's outcome, and its function's id.
    pub async fn after_job(&self, function: &Callable, job: &Job) -> Result<Option<(Uuid, Job)>> {
        // A report that fails starts no other, so there can be no loop.
        let Some(error) = job.error.as_deref().filter(|_| job.failure_of.is_none()) else { return Ok(None) };
        let failed = FailedCall {
            function: &function.name,
            source: CallSource::Job,
            job: Some(&job.name),
            schedule: None,
            invocation_id: job.invocation_id,
            error,
            attempts: job.attempts,
            event: job.event.as_deref(),
        };
        match self.report(function, &failed).await {
            Err(error) if error.code == Code::NotFound => {
                self.record_unreported(function, &failed, error);
                Ok(None)
            }
            other => other,
        }
    }

    /// Queues the job. A tick is not stored, so this cannot be tried again later.
    pub async fn after_tick(&self, function: &Callable, failed: FailedCall<'_>) {
        let queued = match self.report(function, &failed).await {
            Ok(Some((target, job))) => self.records.add_job(&function.tenant, target, &job).await,
            other => other.map(drop),
        };
        if let Err(error) = queued {
            self.record_unreported(function, &failed, error);
        }
    }

    async fn report(&self, function: &Callable, failed: &FailedCall<'_>) -> Result<Option<(Uuid, Job)>> {
        let Some(name) = &function.on_failure else { return Ok(None) };
        let target = self.route_cache.function(&function.tenant, name).await?;
        let job = Job::new(None, &target.name, to_raw_value(failed).map_err(Error::internal)?);
        Ok(Some((target.id, Job { failure_of: Some(function.name.clone()), ..job })))
    }

    /// Tells the failed function's history, the log and the metrics.
    fn record_unreported(&self, function: &Callable, failed: &FailedCall<'_>, cause: Error) {
        let name = quoted(function.on_failure.as_deref().unwrap_or_default());
        let error = Error::new(cause.code, format!("on_failure could not start {name}: {}", cause.message));
        self.calls.record_failure(function, failed.source.into(), error, Duration::ZERO);
    }
}
