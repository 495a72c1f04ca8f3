//! A function's response, wrapped in JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Invoked {
    /// The call's entry in history.
    pub id: Uuid,
    /// The function's own status; 500 if it threw.
    pub status: u16,
    pub latency_ms: u64,
    /// The body as text; for a function that threw, the cause and the stack trace.
    pub response_raw: String,
    /// The exact body, when it is not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response_base64: Option<String>,
    /// Names are lower-case, and repeated headers are joined by commas.
    pub headers: BTreeMap<String, String>,
    /// What the call printed.
    pub logs: String,
    /// Why the function failed, in one line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
