//! Keys: make, list and revoke.

use actix_web::web::{Json, Path, Payload};
use actix_web::{HttpRequest, HttpResponse, delete, get, post};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::path_params::NamePath;
use crate::auth::{Key, Scope, Tenant};
use crate::error::Result;
use crate::http::caller::{self, RateLimited};
use crate::http::error::ApiResult;
use crate::http::fields::Fields;
use crate::http::{State, body};
use crate::model::{ObjectName, Ttl, input};
use crate::service::NewKey;
use crate::wire::KeyCreated;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(list_keys).service(create_key).service(revoke_key);
}

#[derive(Deserialize, ToSchema)]
struct KeyFields {
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>, max_length = 63, example = "ci")]
    name: Option<ObjectName>,
    scopes: Option<Vec<Scope>>,
    /// The names of the only functions that it may use. By default, all.
    functions: Option<Vec<String>>,
    /// Such as `12h` or `90d`. By default it does not expire.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>)]
    ttl: Option<Ttl>,
}

impl Fields for KeyFields {}

/// List your keys
#[utoipa::path(tag = "account", responses((status = 200, body = Vec<Key>)))]
#[get("/keys")]
async fn list_keys(state: State, tenant: Tenant) -> ApiResult<Json<Vec<Key>>> {
    Ok(Json(state.service.keys.list(&tenant).await?))
}

/// Make a key
#[utoipa::path(
    extensions(("x-requires" = json!(["name", "scopes"]))),
    tag = "account", request_body = KeyFields, responses((status = 201, body = KeyCreated)),
)]
#[post("/keys")]
async fn create_key(state: State, _: RateLimited, request: HttpRequest, payload: Payload) -> ApiResult<HttpResponse> {
    let KeyFields { name, scopes, functions, ttl } = body::json(&request, payload).await?;
    let new = NewKey {
        name: input::required("name", name)?,
        scopes: input::required("scopes", scopes)?,
        functions: functions
            .map(|names| names.iter().map(|name| name.trim().parse()).collect::<Result<_>>())
            .transpose()?,
        ttl,
    };
    let maker = state.service.tenants.grant(caller::required_token(&request)?).await?;
    let (details, key) = state.service.keys.create(&maker, new).await?;
    Ok(HttpResponse::Created().json(KeyCreated { details, key }))
}

/// Revoke a key
///
/// It is not rate limited, since a stolen key could use up the rate.
#[utoipa::path(tag = "account", responses((status = 204, description = "Revoked")))]
#[delete("/keys/{name}")]
async fn revoke_key(state: State, tenant: Tenant, path: Path<NamePath>) -> ApiResult<HttpResponse> {
    state.service.keys.revoke(&tenant, &path.name).await?;
    Ok(HttpResponse::NoContent().finish())
}
