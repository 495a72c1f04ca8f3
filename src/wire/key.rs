//! A key, as it is returned when it is made.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::auth::Key;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct KeyCreated {
    #[serde(flatten)]
    #[schema(inline)]
    pub details: Key,
    /// Send it as a token. It is not shown again.
    pub key: String,
}
