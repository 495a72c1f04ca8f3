//! The answer to an add.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StateSum {
    /// The key's new value.
    pub value: i64,
}
