//! The response to a sign-in.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SignedIn {
    pub ok: bool,
    pub env: String,
    pub namespace: String,
    /// The JWT's claim, or the demo login.
    pub email: String,
}
