//! What an agent posts to the server's report port. A function's code can forge it, but only for that function.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::record::Failure;

pub const KEY_HEADER: &str = "x-console-report-key";
/// After a post to this path below the URL, the connection carries the requests of the function's socket.
pub const SOCKET_PATH: &str = "/socket";
/// Of one request's body: enough for a full log with every byte escaped, and a trace.
pub const BODY_LIMIT: usize = 640 * 1024;

/// Where a function reports, and the key that it shows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReportTo {
    pub url: String,
    pub key: String,
}

/// Posted to `<url>/tick`, which answers whether to run it.
#[derive(Serialize, Deserialize)]
pub struct Tick {
    pub trigger: String,
    /// When it began, if it did so unasked, since the server did not answer.
    pub started_at_ms: Option<f64>,
}

/// Posted to `<url>` when a tick's call is over.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub id: String,
    pub trigger: String,
    pub started_at_ms: f64,
    pub duration_ms: f64,
    pub status: Option<u16>,
    pub cold: bool,
    pub error: Option<Failure>,
    pub logs: String,
    /// An encoded [`crate::envelope::BusyTime`].
    pub busy: String,
}

/// A list of these is posted to `<url>/output`: what was printed where no open answer could carry it.
#[derive(Serialize, Deserialize)]
pub struct Output {
    pub call: Option<Uuid>,
    pub logs: String,
    pub error: Option<String>,
}
