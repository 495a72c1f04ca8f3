//! Signing in, and a tenant's quota and rebuilds.

use std::collections::BTreeMap;

use actix_web::web::{Json, Payload};
use actix_web::{HttpRequest, get, post};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use crate::auth::Tenant;
use crate::http::error::ApiResult;
use crate::http::fields::{self, Fields};
use crate::http::{State, body};
use crate::model::Resource;
use crate::records::{RebuildPayload, Usage};
use crate::service::RecordUsage;
use crate::wire::{Rebuild, SignedIn};

/// Anyone may send these.
const CREDENTIALS_LIMIT: u64 = 32 << 10;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(sign_in).service(get_quota).service(list_rebuilds);
}

#[derive(Deserialize, ToSchema)]
struct Credentials {
    #[schema(value_type = String, required, min_length = 6, example = "dev-user-1")]
    token: Option<String>,
    /// The stand that checks a JWT: `prod`, `dev` or `test` (the default). `auto` asks each, `prod` first.
    env: Option<String>,
}

impl Fields for Credentials {
    fn model() -> Vec<String> {
        fields::names::<SignedIn>()
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Quota {
    pub used: Amount,
    pub limit: Amount,
}

/// A count, or for CPU and memory a Kubernetes quantity such as `500m` or `6Gi`.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Amount {
    Count(u64),
    Quantity(String),
}

/// Check a token
#[utoipa::path(tag = "account", security(()), request_body = Credentials, responses((status = 200, body = SignedIn)))]
#[post("/auth")]
async fn sign_in(state: State, request: HttpRequest, payload: Payload) -> ApiResult<Json<SignedIn>> {
    fields::check_query(&request)?;
    let Credentials { token, env } = body::json_within(&request, payload, CREDENTIALS_LIMIT).await?;
    let login = state.service.tenants.login(&token.unwrap_or_default(), env.as_deref()).await?;
    Ok(Json(SignedIn { ok: true, env: login.env, namespace: login.tenant.namespace().into(), email: login.email }))
}

/// Quotas and their use
#[utoipa::path(tag = "account", responses((status = 200, body = BTreeMap<String, Quota>)))]
#[get("/quota")]
async fn get_quota(state: State, tenant: Tenant) -> ApiResult<Json<BTreeMap<&'static str, Quota>>> {
    let usage = state.service.tenants.usage(&tenant).await?;
    let quota = |resource: Resource| {
        let amount = |n| if resource.is_count() { Amount::Count(n) } else { Amount::Quantity(resource.quantity(n)) };
        let used = usage.get(&resource).copied().unwrap_or_default();
        (resource.as_str(), Quota { used: amount(used), limit: amount(state.service.limits.quotas.limit(resource)) })
    };
    let mut quotas = BTreeMap::from(Resource::ALL.map(quota));
    // The others can be read while the database is down.
    if let Ok(RecordUsage { stored_bytes, jobs }) = state.service.tenants.record_usage(&tenant).await {
        let count = |Usage { used, limit }| Quota { used: Amount::Count(used), limit: Amount::Count(limit) };
        quotas.extend([("stored_bytes", count(stored_bytes)), ("jobs", count(jobs))]);
    }
    Ok(Json(quotas))
}

/// Versions that wait for a rebuild
#[utoipa::path(tag = "account", responses((status = 200, body = Vec<Rebuild>)))]
#[get("/rebuilds")]
async fn list_rebuilds(state: State, tenant: Tenant) -> ApiResult<Json<Vec<Rebuild>>> {
    let entry = |(function, RebuildPayload { version, failure })| Rebuild {
        function,
        version,
        error: failure.map(|failure| failure.cause),
    };
    Ok(Json(state.service.rebuilds.list(&tenant).await?.into_iter().map(entry).collect()))
}
