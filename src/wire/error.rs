//! The body of an error response.

use serde::{Deserialize, Serialize};

/// Every error has this shape.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct ErrorBody {
    /// A sentence that names the cause.
    pub error: String,
    /// Stable, in snake_case.
    #[schema(value_type = crate::error::Code)]
    pub code: String,
    /// A failed build's output, or a failed call's stack trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}
