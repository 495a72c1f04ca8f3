//! The response of `/status`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::Language;
use crate::status::Check;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Status {
    /// Whether every check passed.
    pub ok: bool,
    pub version: String,
    pub demo_logins: bool,
    /// The languages that functions can be written in here.
    pub languages: Vec<Language>,
    /// The version of Python that functions get, whose syntax lint holds them to.
    #[serde(default)]
    pub python_version: Option<String>,
    pub checks: Vec<Check>,
}
