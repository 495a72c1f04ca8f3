//! Builds the console API's responses about a function.

use actix_web::HttpRequest;

use crate::auth::Tenant;
use crate::error::Result;
use crate::http::{AppState, permissions};
use crate::service::FunctionState;
use crate::wire::{CandidateModel, CodeUpdated, FunctionCreated, FunctionDetail};

impl FunctionCreated {
    pub(super) fn of(state: &AppState, request: &HttpRequest, tenant: &Tenant, details: FunctionState) -> Self {
        let url = url(state, request, &details);
        let host_url = state.host_url(request, tenant, &details.function.name);
        let FunctionState { function, route, .. } = details;
        let environment = function.environment();
        let (httptrigger, route) = route.map(|route| (route.name, route.route)).unwrap_or_default();
        Self {
            name: function.name,
            namespace: tenant.namespace().into(),
            environment,
            package: function.package.unwrap_or_default(),
            httptrigger,
            route,
            url,
            host_url,
            source_type: function.source_type.unwrap_or_default(),
            expires_at: function.settings.expires_at,
        }
    }
}

impl FunctionDetail {
    pub(super) async fn of(
        state: &AppState,
        request: &HttpRequest,
        tenant: &Tenant,
        details: FunctionState,
    ) -> Result<Self> {
        let url = url(state, request, &details);
        let host_url = state.host_url(request, tenant, &details.function.name);
        let FunctionState { function, route, env_vars, secrets, public, uploads, advice, .. } = details;
        let (code, source_type) = state.service.functions.code(tenant, &function).await?;
        let (environment, raw) = (function.environment(), function.shown());
        let (route, methods) = route.map(|route| (route.route, route.methods)).unwrap_or_default();
        Ok(Self {
            candidate: CandidateModel::of(&function),
            id: function.id,
            name: function.name,
            namespace: tenant.namespace().into(),
            settings: function.settings,
            language: function.language,
            environment,
            package: function.package.unwrap_or_default(),
            version: function.version.map(|number| number.to_string()),
            pending_version: uploads.pending().map(|version| version.number.to_string()),
            env_vars: permissions::shown(&env_vars),
            secrets,
            created_at: function.created_at,
            updated_at: function.updated_at,
            code,
            source_type,
            archive_filename: function.archive_filename,
            route,
            methods,
            url,
            host_url,
            public,
            advice: advice.map(Into::into),
            raw,
        })
    }
}

impl From<FunctionState> for CodeUpdated {
    fn from(FunctionState { function, .. }: FunctionState) -> Self {
        let version = function.version.map(|number| number.to_string());
        let candidate = CandidateModel::of(&function);
        Self { updated: true, package: function.package.unwrap_or_default(), version, candidate }
    }
}

fn url(state: &AppState, request: &HttpRequest, details: &FunctionState) -> String {
    details.route.as_ref().and_then(|route| state.route_url(request, route)).unwrap_or_default()
}
