//! State: a tenant's key-value store. Its writes are data, so the rate limit on changes does not count them.

use actix_web::http::header::{self, ContentType, ETag, EntityTag};
use actix_web::web::{Json, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, delete, get, post, put};
use chrono::SecondsFormat;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_actix_web::service_config::ServiceConfig;

use super::paging::{DEFAULT_LIMIT, MAX_LIMIT};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::http::error::ApiResult;
use crate::http::fields::Fields;
use crate::http::{State, body, conditional};
use crate::model::{MAX_STATE_VALUE, StateKey, StateTtl, input};
use crate::records::{Condition, Operation, StateEntry, StateWrite, Written};
use crate::service::Precondition;
use crate::wire::StateSum;

const EXPIRES_AT: &str = "x-console-expires-at";
const ADD_BODY_LIMIT: u64 = 1024;

pub fn routes(config: &mut ServiceConfig) {
    config.service(get_state).service(add_to_state).service(put_state).service(delete_state).service(list_state);
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    /// Only the keys that begin with this.
    prefix: Option<String>,
    /// The last key of the page before.
    after: Option<String>,
    /// The most keys to return: 100 by default, and up to 1000.
    #[serde(default, deserialize_with = "super::paging::limit")]
    limit: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TtlQuery {
    /// Seconds, or such as `15m`, `12h` or `2d`. By default the key does not expire.
    #[serde(default, deserialize_with = "input::text")]
    ttl: Option<String>,
}

impl TtlQuery {
    fn parse(&self) -> Result<Option<StateTtl>> {
        self.ttl.as_deref().map(str::parse).transpose().map_err(|error: Error| error.of_field("ttl"))
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it describes the headers that `condition` reads")]
struct Conditions {
    /// The `ETag` of an earlier answer, or `*` for any value. If the key has no such value, this is 412.
    #[param(rename = "If-Match", nullable = false)]
    if_match: Option<String>,
    /// `*`. If the key exists, this is 412.
    #[param(rename = "If-None-Match", nullable = false)]
    if_none_match: Option<String>,
}

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it describes a body that is read as it is")]
struct RawValue(Vec<u8>);

#[derive(Deserialize, ToSchema)]
struct StateAddition {
    /// It may be negative.
    #[schema(value_type = i64, required = true)]
    add: Option<i64>,
}

impl Fields for StateAddition {}

/// List the keys of your state
///
/// They are in the order of their bytes. A page that is not full is the last.
#[utoipa::path(tag = "state", params(ListQuery), responses((status = 200, body = Vec<StateEntry>)))]
#[get("/kv")]
async fn list_state(state: State, tenant: Tenant, query: Query<ListQuery>) -> ApiResult<Json<Vec<StateEntry>>> {
    let ListQuery { prefix, after, limit } = query.into_inner();
    let (prefix, after, limit) =
        (prefix.unwrap_or_default(), after.unwrap_or_default(), limit.unwrap_or(DEFAULT_LIMIT));
    // A page that was cut short would look like the last.
    if limit > MAX_LIMIT {
        return Err(Error::invalid(format!("limit must be at most {MAX_LIMIT}")).into());
    }
    Ok(Json(state.service.kv.list(&tenant, &prefix, &after, limit).await?))
}

/// Read a value
///
/// The answer has its `ETag`, and `X-Console-Expires-At` if it expires.
#[utoipa::path(tag = "state", responses((status = 200, content(("application/octet-stream")))))]
#[get("/kv/{key:.+}")]
async fn get_state(state: State, tenant: Tenant, request: HttpRequest) -> ApiResult<HttpResponse> {
    let value = state.service.kv.get(&tenant, key(&request)?).await?;
    let mut response = HttpResponse::Ok();
    response.insert_header(ContentType::octet_stream()).insert_header(etag(value.etag));
    if let Some(end) = value.expires_at {
        response.insert_header((EXPIRES_AT, end.to_rfc3339_opts(SecondsFormat::Millis, true)));
    }
    Ok(response.body(value.bytes))
}

/// Store a value
#[utoipa::path(
    tag = "state", params(TtlQuery, Conditions),
    request_body(content = inline(RawValue), content_type = "application/octet-stream"),
    responses((status = 204, description = "Stored. The answer has its `ETag`")),
)]
#[put("/kv/{key:.+}")]
async fn put_state(
    state: State,
    tenant: Tenant,
    request: HttpRequest,
    query: Query<TtlQuery>,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let value = body::bytes(&request, payload, MAX_STATE_VALUE).await?;
    let written = write(&state, &tenant, &request, Operation::Put(value, query.parse()?)).await?;
    Ok(HttpResponse::NoContent().insert_header(etag(written.etag)).finish())
}

/// Add to a number
///
/// A key that does not exist counts as 0, and only such a key gets the `ttl`.
#[utoipa::path(
    tag = "state", params(TtlQuery, Conditions),
    request_body = StateAddition, responses((status = 200, body = StateSum)),
)]
#[post("/kv/{key:.+}")]
async fn add_to_state(
    state: State,
    tenant: Tenant,
    request: HttpRequest,
    query: Query<TtlQuery>,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let StateAddition { add } = body::json_within(&request, payload, ADD_BODY_LIMIT).await?;
    let written =
        write(&state, &tenant, &request, Operation::Add(input::required("add", add)?, query.parse()?)).await?;
    let value = written.number.ok_or_else(|| Error::internal("an add left no number"))?;
    Ok(HttpResponse::Ok().insert_header(etag(written.etag)).json(StateSum { value }))
}

/// Delete a value
#[utoipa::path(tag = "state", params(Conditions), responses((status = 204, description = "Deleted")))]
#[delete("/kv/{key:.+}")]
async fn delete_state(state: State, tenant: Tenant, request: HttpRequest) -> ApiResult<HttpResponse> {
    write(&state, &tenant, &request, Operation::Delete).await?;
    Ok(HttpResponse::NoContent().finish())
}

async fn write(state: &State, tenant: &Tenant, request: &HttpRequest, operation: Operation) -> Result<Written> {
    state.service.kv.write(tenant, StateWrite { key: key(request)?, operation, condition: condition(request)? }).await
}

fn key(request: &HttpRequest) -> Result<StateKey> {
    // The router has decoded all but `%25`, `%2F` and `%2B`, and has replaced what is not UTF-8.
    let decode = |text| {
        percent_decode_str(text).decode_utf8().map_err(|_| Error::invalid("a state key must be UTF-8 once decoded"))
    };
    decode(request.uri().path())?;
    decode(request.match_info().get("key").unwrap_or_default())?.parse()
}

fn condition(request: &HttpRequest) -> Result<Condition> {
    match (conditional::if_match(request)?, request.headers().get(header::IF_NONE_MATCH)) {
        (None, None) => Ok(Condition::None),
        (Some(Precondition::Any), None) => Ok(Condition::Present),
        (Some(Precondition::OneOf(etags)), None) => Ok(Condition::OneOf(etags)),
        (None, Some(value)) if value == "*" => Ok(Condition::Absent),
        (None, Some(_)) => Err(Error::invalid("If-None-Match must be * in a write")),
        (Some(_), Some(_)) => Err(Error::invalid("send If-Match or If-None-Match, not both")),
    }
}

fn etag(text: String) -> ETag {
    ETag(EntityTag::new_strong(text))
}
