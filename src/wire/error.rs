//! The body of an error response.

use serde::{Deserialize, Serialize};

use crate::model::Amount;

/// Every error has this shape.
#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ErrorBody {
    /// A sentence that names the cause.
    pub error: String,
    /// Stable, in snake_case.
    #[schema(value_type = crate::error::Code)]
    pub code: String,
    /// A failed build's output, or a failed call's stack trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    /// The request's field that is at fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The quota that is used up, by its name in `/quota`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quota: Option<String>,
    /// The least that `field` may be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minimum: Option<u32>,
    /// The most that `field` may be, the limit of `quota`, or for `too_large` the most bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Amount>,
}
