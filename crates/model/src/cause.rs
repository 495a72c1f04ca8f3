//! The usual ways in which a call fails without an exception of the function's own.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// What a call's `error` says, where that is not the function's own text.
// It displays as the words that begin such an error. A pod sends only that text, and old records have no more.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    VariantArray,
    strum::AsRefStr,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    #[strum(to_string = "the function timed out")]
    Timeout,
    #[strum(to_string = "the function ran out of memory")]
    OutOfMemory,
    #[strum(to_string = "the function's process")]
    ProcessEnded,
    #[strum(to_string = "the function answered with the status")]
    ErrorStatus,
}

impl Cause {
    pub fn of(error: Option<&str>) -> Option<Self> {
        let error = error?;
        Self::VARIANTS.iter().copied().find(|cause| error.starts_with(cause.as_ref()))
    }
}
