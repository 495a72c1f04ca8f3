//! How an [`Error`] looks over HTTP.

use serde::{Deserialize, Serialize};

use crate::error::{Code, Detail, Error};

/// Every error has this shape.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct ErrorBody {
    /// A sentence that names the cause.
    pub error: String,
    /// Stable, in snake_case.
    pub code: String,
    /// A failed build's output, or a failed call's stack trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}

pub fn wrong_method(method: &str, allow: &[impl std::borrow::Borrow<str>]) -> Error {
    let allow = allow.join(", ");
    Error::new(Code::MethodNotAllowed, format!("the method {method} is not allowed here; use {allow}"))
        .with(Detail::Allow(allow))
}
