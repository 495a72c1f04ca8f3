//! How the console API shows a function, and what became of one.

use actix_web::HttpRequest;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::auth::Tenant;
use crate::error::Result;
use crate::http::AppState;
use crate::model::{EnvVars, HandlerStyle, Language, SourceType};
use crate::service::FunctionDetails;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FunctionCreated {
    pub name: String,
    pub namespace: String,
    pub environment: String,
    pub package: String,
    pub httptrigger: String,
    pub route: String,
    pub url: String,
    pub source_type: SourceType,
    pub expires_at: Option<DateTime<Utc>>,
}

impl FunctionCreated {
    pub(super) fn of(state: &AppState, request: &HttpRequest, tenant: &Tenant, details: FunctionDetails) -> Self {
        let url = url(state, request, &details);
        let FunctionDetails { function, route, .. } = details;
        let (httptrigger, route) = route.map(|route| (route.name, route.route)).unwrap_or_default();
        Self {
            name: function.name,
            namespace: tenant.namespace().into(),
            environment: function.object.spec.environment.name,
            package: function.package.unwrap_or_default(),
            httptrigger,
            route,
            url,
            source_type: function.source_type.unwrap_or_default(),
            expires_at: function.expires_at,
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FunctionDetail {
    pub id: Uuid,
    pub name: String,
    pub namespace: String,
    pub description: String,
    /// Where its code comes from, as `fission-console deploy` records it; else empty.
    pub project: String,
    /// `null` for a function that another tool made in an Environment that we do not know.
    pub language: Option<Language>,
    pub environment: String,
    /// Empty until it has code.
    pub package: String,
    /// The active version.
    pub version: Option<String>,
    /// The `/v1` upload that will be active once it is built.
    pub pending_version: Option<String>,
    pub entrypoint: String,
    pub handler_style: HandlerStyle,
    pub timeout: u32,
    pub memory_mb: u32,
    pub env_vars: EnvVars,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    /// The text as it was sent; empty for an archive.
    pub code: String,
    pub source_type: SourceType,
    pub archive_filename: String,
    /// Empty, as are `methods` and `url`, for a function with no route.
    pub route: String,
    pub methods: Vec<String>,
    pub url: String,
    /// Whether anyone can call it without a token, by its route or by an enabled `http` trigger.
    pub public: bool,
    /// Whether its route needs no token.
    pub public_route: bool,
    /// The `Function` object.
    #[schema(value_type = Object)]
    pub raw: fission_crds::Function,
}

impl FunctionDetail {
    pub(super) async fn of(
        state: &AppState,
        request: &HttpRequest,
        tenant: &Tenant,
        details: FunctionDetails,
    ) -> Result<Self> {
        let url = url(state, request, &details);
        let FunctionDetails { function, route, env_vars, public, uploads, .. } = details;
        let (code, source_type) = state.service.functions.code(tenant, &function).await?;
        let (route, methods) = route.map(|route| (route.route, route.methods)).unwrap_or_default();
        Ok(Self {
            id: function.id,
            name: function.name,
            namespace: tenant.namespace().into(),
            description: function.description,
            project: function.project,
            language: function.language,
            environment: function.object.spec.environment.name.clone(),
            package: function.package.unwrap_or_default(),
            version: function.version.map(|number| number.to_string()),
            pending_version: uploads.pending().map(|version| version.number.to_string()),
            entrypoint: function.entrypoint,
            handler_style: function.handler_style,
            timeout: function.timeout,
            memory_mb: function.memory_mb,
            env_vars,
            created_at: function.created_at,
            updated_at: function.updated_at,
            expires_at: function.expires_at,
            code,
            source_type,
            archive_filename: function.archive_filename,
            route,
            methods,
            url,
            public,
            public_route: function.public_route,
            raw: function.object,
        })
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct CodeUpdated {
    pub updated: bool,
    pub package: String,
    pub version: Option<String>,
}

impl From<FunctionDetails> for CodeUpdated {
    fn from(FunctionDetails { function, .. }: FunctionDetails) -> Self {
        let version = function.version.map(|number| number.to_string());
        Self { updated: true, package: function.package.unwrap_or_default(), version }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TimeoutUpdated {
    pub updated: bool,
    pub timeout: u32,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FunctionDeleted {
    pub deleted: bool,
    pub name: String,
    pub package: String,
}

fn url(state: &AppState, request: &HttpRequest, details: &FunctionDetails) -> String {
    details.route.as_ref().and_then(|route| state.route_url(request, route)).unwrap_or_default()
}
