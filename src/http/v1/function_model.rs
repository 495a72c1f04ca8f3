//! How `/v1` shows a function.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::error::Error;
use crate::http::AppState;
use crate::model::{EnvVars, HandlerStyle, Language};
use crate::service::{FunctionDetails, FunctionStatus};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FunctionModel {
    pub id: Uuid,
    pub name: String,
    pub description: String,
    pub runtime: String,
    /// The version of the language that really runs it.
    pub runtime_version: Option<String>,
    pub language: Option<Language>,
    pub entrypoint: String,
    pub handler_style: HandlerStyle,
    pub memory_mb: u32,
    pub timeout_sec: u32,
    pub env_vars: EnvVars,
    /// Whether anyone can call it without a token, by its route or by an enabled `http` trigger.
    pub public: bool,
    /// Whether its route needs no token.
    pub public_route: bool,
    pub active_version: Option<String>,
    /// The upload that will be active once it is built.
    pub pending_version: Option<String>,
    pub status: FunctionStatus,
    /// Why the latest upload failed.
    pub message: Option<String>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
}

impl FunctionModel {
    pub(super) fn of(state: &AppState, details: &FunctionDetails) -> Self {
        let FunctionDetails { function, uploads, .. } = details;
        let status = uploads.status(function);
        let failed = uploads.latest().filter(|_| status == FunctionStatus::Failed);
        Self {
            id: function.id,
            name: function.name.clone(),
            description: function.description.clone(),
            runtime: function.runtime.clone(),
            runtime_version: function
                .language
                .and_then(|language| state.service.languages.runtime_version(language).ok()),
            language: function.language,
            entrypoint: function.entrypoint.clone(),
            handler_style: function.handler_style,
            memory_mb: function.memory_mb,
            timeout_sec: function.timeout,
            env_vars: details.env_vars.clone(),
            public: details.public,
            public_route: function.public_route,
            active_version: function.version.map(|number| number.to_string()),
            pending_version: uploads.pending().map(|version| version.number.to_string()),
            status,
            message: failed
                .map(|version| format!("version {}: {}", version.number, Error::build_failed(&version.build_log))),
            created_at: function.created_at,
            updated_at: function.updated_at,
            expires_at: function.expires_at,
        }
    }
}
