//! A job, as it is stored and shown.

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

use super::tasks::TaskPayload;
use crate::model::{Cause, ObjectName};
use crate::origin::Origin;
use crate::trace::TraceContext;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

/// One background run of a function.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: Uuid,
    pub name: String,
    pub function: String,
    pub phase: Phase,
    /// How many more attempts may follow a first one that fails.
    pub retries: u32,
    pub attempts: u32,
    /// What the function gets. A list leaves out one of over 64 KB: read the job for it.
    #[schema(value_type = Value)]
    pub event: Option<Box<RawValue>>,
    /// It does not start before this time.
    pub run_at: Option<DateTime<Utc>>,
    /// For a job that `on_failure` started: the function that failed.
    pub failure_of: Option<String>,
    /// The body of the last answer: as it was sent if it is JSON, else its text.
    #[schema(value_type = Value)]
    pub result: Option<Box<RawValue>>,
    /// The exact body, when it is not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result_base64: Option<String>,
    /// Why `result` is a string, when the answer said that it is JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result_note: Option<String>,
    /// Whether `result` is incomplete. A list leaves out one of over 64 KB: read the job for it.
    pub result_truncated: bool,
    /// Why the last attempt failed, or why the job is waiting.
    pub error: Option<String>,
    /// The last attempt's entry in the function's history.
    pub invocation_id: Option<Uuid>,
    pub created_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
}

impl Job {
    /// With no `name`, it gets the function's with a random ending.
    pub fn new(name: Option<ObjectName>, function: &str, event: Box<RawValue>) -> Self {
        Self {
            id: Uuid::now_v7(),
            name: name.unwrap_or_else(|| ObjectName::random(function)).to_string(),
            function: function.into(),
            event: Some(event),
            created_at: Utc::now().trunc_subsecs(3),
            ..Self::default()
        }
    }

    /// The same job, as if it had not begun. Its attempts count on, so that a function can tell them apart.
    pub(super) fn restarted(self) -> Self {
        let Self { id, name, function, retries, attempts, event, run_at, failure_of, created_at, .. } = self;
        Self { id, name, function, retries, attempts, event, run_at, failure_of, created_at, ..Self::default() }
    }
}

/// A job's attempt that has ended. It is kept as long as the job, also once its call has left history.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    /// From 1, as in `X-Job-Attempt`.
    pub attempt: u32,
    pub invocation_id: Uuid,
    pub started_at: DateTime<Utc>,
    pub duration_ms: f64,
    pub status: u16,
    /// Why it failed, if it did.
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// What it printed until its answer ended, and its stack trace.
    pub logs: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct JobPayload {
    /// JSON text.
    pub event: String,
    /// Attempts that ran to their end and failed. One that a crash cut short is not among them.
    pub failures: u32,
    /// That of the request which made the job.
    #[serde(default)]
    pub trace: TraceContext,
}

impl TaskPayload for JobPayload {
    const KIND: &'static str = "job";
    const WAITS_AFTER_RESTORE: bool = true;

    fn origin(&self) -> Origin {
        Origin { trace: self.trace.clone(), ..Origin::default() }
    }
}
