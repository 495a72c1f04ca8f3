//! Functions: list, create, read, change, call and delete.

use actix_web::web::{Json, Path, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, delete, get, http::StatusCode, post, put};
use futures_util::future::try_join_all;
use serde::{Deserialize, de::IgnoredAny};
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{paging::Paging, path_params::NamePath};
use crate::auth::Tenant;
use crate::http::conditional::{IfMatch, ok_with_etag};
use crate::http::error::ApiResult;
use crate::http::fields::{self, Fields};
use crate::http::invoke::{self, CallAs};
use crate::http::{State, body, caller::RateLimited};
use crate::model::{FunctionChanges, FunctionName, Runtime, V1_DEFAULT_TIMEOUT, input};
use crate::service::{Edit, Intent};
use crate::wire::{Dialect, FunctionModel, Invoked, V1};

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .service(invoke_function)
        .service(list_functions)
        .service(create_function)
        .service(get_function)
        .service(put_function)
        .service(delete_function);
}

/// A create needs `name` and `runtime`. A PUT changes the fields that it has.
#[derive(Deserialize, ToSchema)]
#[schema(as = FunctionSettings)]
struct FunctionFields {
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>, max_length = 57, example = "hello")]
    name: Option<FunctionName>,
    /// `python3.11`, `nodejs20`, `go1.23`, or a language's name.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(example = "python3.11")]
    runtime: Option<Runtime>,
    /// Only a model that is sent back has one. Its `message` is then why an upload failed, and not a deploy's.
    #[schema(ignore, value_type = Option<String>)]
    status: Option<IgnoredAny>,
    #[serde(flatten, with = "V1")]
    #[schema(schema_with = V1::schema_of::<FunctionChanges>)]
    changes: FunctionChanges,
}

impl Fields for FunctionFields {
    fn model() -> Vec<String> {
        fields::names::<FunctionModel>()
    }
}

impl FunctionFields {
    fn into_edit(self) -> Edit {
        let Self { name, runtime, status, mut changes } = self;
        changes.message.take_if(|_| status.is_some());
        changes.language = runtime.map(Runtime::language);
        changes.runtime = runtime.map(|runtime| runtime.name().into());
        Edit { name, changes, ..Edit::default() }
    }
}

/// List functions
#[utoipa::path(tag = "v1 functions", params(Paging), responses((status = 200, body = Vec<FunctionModel>)))]
#[get("/functions")]
async fn list_functions(
    state: State,
    tenant: Tenant,
    paging: Query<Paging>,
    request: HttpRequest,
) -> ApiResult<Json<Vec<FunctionModel>>> {
    let catalog = state.service.functions.page(&tenant, paging.before.as_deref(), paging.limit).await?;
    let functions = paging
        .paginate(catalog.functions.iter().collect(), |function| (function.made_at(), &function.name, function.id))?;
    let details =
        try_join_all(functions.iter().map(|function| state.service.functions.details_in(&tenant, &catalog, function)));
    Ok(Json(details.await?.iter().flatten().map(|details| FunctionModel::of(&request, &tenant, details)).collect()))
}

/// Create a function, with no code yet
#[utoipa::path(
    extensions(("x-requires" = json!(["name", "runtime"]))),
    tag = "v1 functions", request_body = FunctionFields, responses((status = 201, body = FunctionModel)),
)]
#[post("/functions")]
async fn create_function(
    state: State,
    RateLimited(tenant): RateLimited,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let mut fields: FunctionFields = body::json(&request, payload).await?;
    let name = input::required("name", fields.name.take())?;
    let language = input::required("runtime", fields.runtime)?.language();
    fields.changes.set_v1_defaults(language, state.service.limits.default_timeout(V1_DEFAULT_TIMEOUT));
    let edit = fields.into_edit();
    let details = state.service.deploys.create(&tenant, &name, language, edit).await?;
    Ok(ok_with_etag(&details).status(StatusCode::CREATED).json(FunctionModel::of(&request, &tenant, &details)))
}

/// Read a function
#[utoipa::path(tag = "v1 functions", responses((status = 200, body = FunctionModel)))]
#[get("/functions/{name}")]
async fn get_function(
    state: State,
    tenant: Tenant,
    path: Path<NamePath>,
    request: HttpRequest,
) -> ApiResult<HttpResponse> {
    let details = state.service.functions.details(&tenant, &path.name).await?;
    Ok(ok_with_etag(&details).json(FunctionModel::of(&request, &tenant, &details)))
}

/// Change a function
#[utoipa::path(tag = "v1 functions", params(IfMatch), request_body = FunctionFields, responses((status = 200, body = FunctionModel)))]
#[put("/functions/{name}")]
async fn put_function(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<NamePath>,
    IfMatch(precondition): IfMatch,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let edit = body::json::<FunctionFields>(&request, payload).await?.into_edit();
    let details = state.service.deploys.update(&tenant, &path.name, edit, Intent::Deploy, &precondition).await?;
    Ok(ok_with_etag(&details).json(FunctionModel::of(&request, &tenant, &details)))
}

/// Call a function
///
/// The body goes to the function as a POST. A function that throws is 200 with `"status": 500`; a timeout is 502.
#[utoipa::path(
    tag = "v1 functions",
    params(CallAs, ("version" = Option<u32>, Query, nullable = false, description = "As `X-Console-Version`.")),
    request_body = Option<serde_json::Value>,
    responses((status = 200, body = Invoked)),
)]
#[post("/functions/{name}/invoke")]
pub(super) async fn invoke_function(
    tenant: Tenant,
    path: Path<NamePath>,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    Ok(invoke::invoke(&request, payload, &tenant, &path.name).await?)
}

/// Delete a function, with its triggers, versions, history and jobs
#[utoipa::path(tag = "v1 functions", params(IfMatch), responses((status = 204, description = "Deleted")))]
#[delete("/functions/{name}")]
async fn delete_function(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<NamePath>,
    IfMatch(precondition): IfMatch,
) -> ApiResult<HttpResponse> {
    state.service.functions.delete(&tenant, &path.name, &precondition).await?;
    Ok(HttpResponse::NoContent().finish())
}
