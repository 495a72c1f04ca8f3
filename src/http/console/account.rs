//! Signing in, and a tenant's rebuilds.

use actix_web::web::{Json, Payload};
use actix_web::{HttpRequest, get, post};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use crate::auth::Tenant;
use crate::http::error::ApiResult;
use crate::http::fields::{self, Fields};
use crate::http::{State, body};
use crate::records::RebuildPayload;
use crate::wire::{Rebuild, SignedIn};

/// Anyone may send these.
const CREDENTIALS_LIMIT: u64 = 32 << 10;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(sign_in).service(list_rebuilds);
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

/// Check a token
#[utoipa::path(tag = "account", security(()), request_body = Credentials, responses((status = 200, body = SignedIn)))]
#[post("/auth")]
async fn sign_in(state: State, request: HttpRequest, payload: Payload) -> ApiResult<Json<SignedIn>> {
    fields::check_query(&request)?;
    let Credentials { token, env } = body::json_within(&request, payload, CREDENTIALS_LIMIT).await?;
    let login = state.service.tenants.login(&token.unwrap_or_default(), env.as_deref()).await?;
    Ok(Json(SignedIn { ok: true, env: login.env, namespace: login.tenant.namespace().into(), email: login.email }))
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
