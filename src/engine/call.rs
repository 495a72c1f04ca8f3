//! One call of a function, and how it went.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::model::Language;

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

/// Whether a header, named in lower case, is about one connection or its framing, and so is not passed on.
pub fn is_hop_by_hop(name: &str) -> bool {
    let of_proxies = matches!(name, "proxy-authenticate" | "proxy-authorization" | "proxy-connection");
    let of_framing = matches!(name, "content-length" | "te" | "trailer" | "transfer-encoding");
    of_proxies || of_framing || matches!(name, "connection" | "keep-alive" | "upgrade")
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

/// A call that did not pass through us, as the function's adapter tells it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Report {
    pub id: String,
    pub trigger: String,
    pub started_at_ms: f64,
    pub duration_ms: f64,
    pub status: Option<u16>,
    pub cold: bool,
    pub error: Option<Failure>,
    /// The engine has cut them, as it does a [`Run`]'s.
    pub logs: String,
}
