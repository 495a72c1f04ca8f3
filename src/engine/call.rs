//! What a call is aimed at, and how long it may wait.

use std::time::Duration;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::error::{Code, Detail, Error, Result};
use crate::model::Language;
use crate::translate::FunctionView;

/// What a call needs to know of a Function object.
#[derive(Clone, Debug)]
pub struct Target {
    pub id: Uuid,
    pub name: String,
    pub version: Option<u32>,
    pub language: Option<Language>,
    pub package: String,
    /// The name of its configuration Secret, which is new after every change that a running process must not outlive.
    /// `None` for a function that someone else made: it has no adapter.
    pub revision: Option<String>,
    pub concurrency: u32,
    pub timeout: Duration,
    pub memory_mb: u32,
}

impl Target {
    /// `None` until the function has code.
    pub fn of(function: &FunctionView) -> Option<Self> {
        Some(Self {
            id: function.id,
            name: function.name.clone(),
            version: function.version,
            language: function.language,
            package: function.package.clone()?,
            revision: function.revision.clone(),
            concurrency: function.settings.concurrency,
            timeout: Duration::from_secs(function.settings.timeout.into()),
            memory_mb: function.settings.memory_mb,
        })
    }
}

/// A time trigger's call that did not pass through [`super::Invoker::call`].
#[derive(Debug)]
pub struct ScheduledRun {
    pub id: Uuid,
    /// The trigger's name, as the tenant's own code gave it.
    pub trigger: String,
    pub started_at: DateTime<Utc>,
    pub duration: Duration,
    pub status: Result<u16>,
    pub logs: String,
    pub cold: bool,
}

/// The bounds of a tenant's queue of calls.
#[derive(Clone, Copy, Debug)]
pub struct QueueLimits {
    pub length: usize,
    pub wait: Duration,
}

impl QueueLimits {
    pub(super) fn full(self) -> Error {
        refusal(format!("too many calls are waiting: the queue holds {}", self.length))
    }

    pub(super) fn timed_out(self) -> Error {
        refusal(format!("the call found no free worker in {}", humantime::format_duration(self.wait)))
    }
}

fn refusal(why: String) -> Error {
    Error::new(Code::QueueFull, why).with(Detail::RetryAfter(1))
}
