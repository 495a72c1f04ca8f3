//! Builds `/v1`'s response about a function.

use actix_web::HttpRequest;

use crate::auth::Tenant;
use crate::error::failure_in;
use crate::http::{AppState, permissions};
use crate::service::{FunctionState, FunctionStatus};
use crate::wire::{CandidateModel, FunctionModel};

impl FunctionModel {
    pub(super) fn of(request: &HttpRequest, tenant: &Tenant, details: &FunctionState) -> Self {
        let state = AppState::of(request);
        let FunctionState { function, uploads, .. } = details;
        let status = uploads.status(function);
        let failed = uploads.latest().filter(|_| status == FunctionStatus::Failed);
        Self {
            id: function.id,
            name: function.name.clone(),
            settings: function.settings.clone(),
            runtime: function.runtime.clone(),
            runtime_version: function
                .language
                .and_then(|language| state.service.languages.runtime_version(language).ok()),
            language: function.language,
            env_vars: permissions::shown(&details.env_vars),
            secrets: details.secrets.clone(),
            public: details.public,
            host_url: state.host_url(request, tenant, &function.name),
            active_version: function.version.map(|number| number.to_string()),
            pending_version: uploads.pending().map(|version| version.number.to_string()),
            candidate: CandidateModel::of(function),
            status,
            message: failed.map(|version| format!("version {}: {}", version.number, failure_in(&version.build_log))),
            advice: details.advice.map(Into::into),
            created_at: function.created_at,
            updated_at: function.updated_at,
        }
    }
}
