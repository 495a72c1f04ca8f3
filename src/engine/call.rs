//! What a call is aimed at, and how long it may wait.

use std::time::Duration;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::agent::envelope::BusyTime;
use crate::error::{Code, Detail, Error, Result};
use crate::model::Language;
use crate::translate::FunctionView;

/// A function whose calls wait this long is stuck in slow ones. A shorter wait is a busy machine.
pub const LONG_WAIT: Duration = Duration::from_millis(100);
/// After this many long waits, the owner is told what would help.
pub const WAITS_FOR_ADVICE: u32 = 10;
/// For a Function that names no limit.
const FISSIONS_MAX_PODS: u32 = 500;

/// What a call needs to know of a Function object.
#[derive(Clone, Debug)]
pub struct Target {
    pub id: Uuid,
    /// The object's, which for a candidate is not that of its `function`.
    pub name: String,
    /// The name that its owner knows.
    pub function: String,
    pub version: Option<u32>,
    pub language: Option<Language>,
    pub package: String,
    /// The name of its configuration Secret, which is new after every change that a running process must not outlive.
    /// `None` for a function that someone else made.
    pub revision: Option<String>,
    /// `None` where Fission's own server runs it.
    pub agent: Option<AgentTarget>,
    /// Of its spec.
    pub generation: i64,
    pub max_pods: u32,
    pub concurrency: u32,
    pub timeout: Duration,
    pub memory_mb: u32,
}

/// How Fission reaches a function's agent.
#[derive(Clone, Debug)]
pub struct AgentTarget {
    pub placement: Placement,
    /// False where the cluster has dropped `spec.streaming`.
    pub is_streaming: bool,
}

/// Where its pods come from.
#[derive(Clone, Debug)]
pub enum Placement {
    /// The pool of this Environment.
    Pool(String),
    /// A Deployment of this image.
    Image(String),
}

impl Target {
    /// `None` until the function has code.
    pub fn of(function: &FunctionView) -> Option<Self> {
        let spec = &function.object.spec;
        Some(Self {
            id: function.id,
            name: function.object.metadata.name.clone()?,
            function: function.name.clone(),
            version: function.version,
            language: function.language,
            package: function.package.clone()?,
            revision: function.revision.clone(),
            agent: (!function.has_stock_server()).then(|| AgentTarget {
                placement: match function.image() {
                    Some(image) => Placement::Image(image.into()),
                    None => Placement::Pool(spec.environment.name.clone()),
                },
                is_streaming: spec.streaming.is_some(),
            }),
            generation: function.object.metadata.generation.unwrap_or_default(),
            max_pods: spec.concurrency.filter(|pods| *pods > 0).unwrap_or(FISSIONS_MAX_PODS),
            concurrency: function.settings.concurrency,
            timeout: Duration::from_secs(function.settings.timeout.into()),
            memory_mb: function.settings.memory_mb,
        })
    }

    pub fn runs_image(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| matches!(agent.placement, Placement::Image(_)))
    }

    /// Whether Fission counts a call until its answer has ended, and leaves its timeout to the agent.
    pub fn is_streaming(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.is_streaming)
    }
}

/// Time in which a process had at least one call.
#[derive(Clone, Copy, Debug)]
pub enum Busy {
    /// Time that nobody else reports.
    For(Duration),
    /// Time that other reports may overlap.
    Shared(BusyTime),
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
    pub busy: Busy,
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
