//! The responses about a tenant, and to the operator.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::auth::Suspension;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SignedIn {
    pub ok: bool,
    pub env: String,
    pub namespace: String,
    /// The JWT's claim, or the demo login.
    pub email: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Account {
    pub namespace: String,
    /// While it lasts, nothing runs or changes, and all can be read.
    pub suspension: Option<Suspension>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Resumed {
    pub was_paused: bool,
}
