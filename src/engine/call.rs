//! One call of a function, and how it went.

use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::model::{Language, Quotas, Resource};
use crate::translate::FunctionView;

/// What a call needs to know of a Function object.
#[derive(Clone, Debug)]
pub struct Target {
    pub name: String,
    pub language: Option<Language>,
    pub package: String,
    /// The name of its configuration Secret, which is new after every change that a running process must not outlive.
    /// `None` for a function that someone else made: it has no adapter.
    pub revision: Option<String>,
    pub timeout: Duration,
    pub memory_mb: u32,
}

impl Target {
    /// `None` until the function has code.
    pub fn of(function: &FunctionView) -> Option<Self> {
        Some(Self {
            name: function.name.clone(),
            language: function.language,
            package: function.package.clone()?,
            revision: function.revision.clone(),
            timeout: Duration::from_secs(function.settings.timeout.into()),
            memory_mb: function.settings.memory_mb,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub id: uuid::Uuid,
    pub method: String,
    /// What lies below the route, still percent-encoded; at least `/`.
    pub path: String,
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub params: Vec<(String, String)>,
    pub body: Bytes,
    pub max_response_bytes: u64,
}

#[derive(Debug)]
pub struct Run {
    pub outcome: Outcome,
    /// What the call printed: at most [`Run::LOG_LIMIT`] bytes, then a line that says it was cut.
    pub logs: String,
    /// Whether the function had to be loaded first.
    pub cold: bool,
}

impl Run {
    pub const LOG_LIMIT: usize = 64 * 1024;
}

#[derive(Debug)]
pub enum Outcome {
    Answered(Response),
    /// It threw, could not be loaded, exited or ran out of memory.
    Failed(Failure),
    TimedOut,
    /// The function is no longer as the [`Target`] says. Nothing ran: read it again and retry.
    Stale,
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub message: String,
    pub trace: String,
}

/// A time trigger's call that did not pass through [`super::Invoker::call`].
#[derive(Debug)]
pub struct ScheduledRun {
    pub id: uuid::Uuid,
    /// The trigger's name, as the tenant's own code gave it.
    pub trigger: String,
    pub started_at: DateTime<Utc>,
    pub duration: Duration,
    /// A response has only its status.
    pub run: Run,
}

/// How many calls may run at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Concurrency {
    pub per_function: usize,
    pub per_tenant: usize,
}

impl Concurrency {
    /// Each running call takes a pod, or a worker process.
    pub(super) fn new(per_function: u32, quotas: &Quotas) -> Self {
        let per_tenant = quotas.limit(Resource::Pods).clamp(1, u32::MAX.into());
        Self { per_function: per_function as usize, per_tenant: per_tenant as usize }
    }
}
