//! A call, as it is recorded and as history shows it.

use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::auth::Tenant;
use crate::model::Cause;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = Source)]
pub enum CallSource {
    Invoke,
    Http,
    Cron,
    Job,
    /// No call: what a worker printed outside its calls.
    Worker,
}

impl CallSource {
    /// The one rule for whether a call failed: a 5xx, for a job a 4xx too, or an `error` such as a crash or a timeout.
    pub fn has_failed(self, status: u16, error: Option<&str>) -> bool {
        match self {
            Self::Worker => false,
            Self::Job => error.is_some() || status >= 400,
            Self::Invoke | Self::Http | Self::Cron => error.is_some() || status >= 500,
        }
    }
}

/// A call that has ended.
#[derive(Clone, Debug)]
pub struct CallRecord {
    pub id: Uuid,
    pub tenant: Tenant,
    pub function: Uuid,
    pub started_at: DateTime<Utc>,
    pub duration: Duration,
    pub status: u16,
    pub source: CallSource,
    pub version: Option<u32>,
    pub cold_start: bool,
    pub error: Option<String>,
    pub logs: String,
    pub trigger: Option<Uuid>,
    pub caller: Option<CallLink>,
}

/// One call of a function or, among the logs, a second of its workers' own output.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Invocation {
    /// The call's `X-Request-Id`.
    pub id: Uuid,
    pub started_at: DateTime<Utc>,
    pub duration_ms: f64,
    /// 0 for a running call that has not begun its answer, and for a worker's output.
    pub status: u16,
    pub source: CallSource,
    pub version: Option<String>,
    pub cold_start: bool,
    /// It has not ended: its duration and its log are those so far. Its id is no cursor for `before` or `after`.
    #[serde(default)]
    pub running: bool,
    /// It gave a 5xx, timed out, crashed or did not run. A job's attempt also fails on a 4xx.
    #[serde(default)]
    pub failed: bool,
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// When late output was last added to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amended_at: Option<DateTime<Utc>>,
    /// What the call printed, and its stack trace. Absent from a list of invocations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<String>,
    /// The function that invoked it, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<CallLink>,
    /// The first 100 calls that it has made of other functions, and that have ended. Absent from lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub callees: Vec<CallLink>,
}

/// Another call in history.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CallLink {
    pub function: String,
    /// `null` for a caller whose process had several calls or none, and did not say which it was.
    pub invocation_id: Option<Uuid>,
}

/// A trigger's latest call, which can be read by its id also once it has left history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LastRun {
    /// The function that ran, which may no longer be the trigger's.
    #[serde(default)]
    #[schema(required)]
    pub function: String,
    pub started_at: DateTime<Utc>,
    pub status: u16,
    pub invocation_id: Uuid,
}

impl Invocation {
    /// A call that is running now, with no status and no log: set those that it has.
    pub fn running(id: Uuid, started_at: DateTime<Utc>, source: CallSource, version: Option<u32>) -> Self {
        Self {
            id,
            started_at: started_at.trunc_subsecs(3),
            duration_ms: milliseconds((Utc::now() - started_at).to_std().unwrap_or_default()),
            status: 0,
            source,
            version: version.map(|number| number.to_string()),
            cold_start: false,
            running: true,
            failed: false,
            error: None,
            cause: None,
            amended_at: None,
            logs: None,
            caller: None,
            callees: Vec::new(),
        }
    }
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

impl CallRecord {
    pub fn failed(&self) -> bool {
        self.source.has_failed(self.status, self.error.as_deref())
    }

    pub(super) fn to_invocation(&self) -> Invocation {
        Invocation {
            id: self.id,
            started_at: self.started_at.trunc_subsecs(3),
            duration_ms: milliseconds(self.duration),
            status: self.status,
            source: self.source,
            version: self.version.map(|number| number.to_string()),
            cold_start: self.cold_start,
            running: false,
            failed: self.failed(),
            error: self.error.clone(),
            cause: Cause::of(self.error.as_deref()),
            amended_at: None,
            logs: None,
            caller: self.caller.clone(),
            callees: Vec::new(),
        }
    }
}
