//! An entry of `/console/api/rebuilds`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A version whose stored build no longer runs on this server, and is queued to be built again.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Rebuild {
    pub function: String,
    pub version: u32,
    /// Why the latest attempt failed, if one did.
    pub error: Option<String>,
}
