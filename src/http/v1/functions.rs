//! Functions: list, create, read, change, call and delete.

use actix_web::web::{Json, Path, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, delete, get, http::StatusCode, post, put};
use futures_util::future::try_join_all;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{paging::Paging, path_params::NamePath};
use crate::auth::Tenant;
use crate::error::Result;
use crate::http::conditional::{IfMatch, ok_with_etag};
use crate::http::fields::{self, Fields};
use crate::http::invoke;
use crate::http::{State, body, caller::Writer, input};
use crate::model::{EnvChanges, FunctionName, HandlerStyle, Language, Runtime, Ttl};
use crate::service::{Edit, Intent};
use crate::translate::{FunctionChanges, annotations};
use crate::wire::{FunctionModel, Invoked};

/// Seconds.
const DEFAULT_TIMEOUT: u32 = 30;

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
struct FunctionSettings {
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>, max_length = 57, example = "hello")]
    name: Option<FunctionName>,
    /// `python3.11`, `nodejs20`, `go1.23`, or a language's name.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>, example = "python3.11")]
    runtime: Option<Runtime>,
    description: Option<String>,
    /// `handler.handle` by default; for Go, `Handle`.
    #[serde(default, deserialize_with = "input::text")]
    entrypoint: Option<String>,
    #[serde(default, deserialize_with = "input::positive")]
    memory_mb: Option<u32>,
    /// 30 by default.
    #[serde(default, deserialize_with = "input::positive")]
    timeout_sec: Option<u32>,
    /// Replaces all of them.
    #[serde(default, deserialize_with = "input::json")]
    #[schema(value_type = Option<BTreeMap<String, Option<String>>>)]
    env_vars: Option<EnvChanges>,
    /// `event` by default.
    #[serde(default, deserialize_with = "input::text")]
    handler_style: Option<HandlerStyle>,
    /// `false` closes the route and disables the `http` triggers. `true` opens the route, unless a trigger is open already.
    #[serde(default, deserialize_with = "input::flag")]
    public: Option<bool>,
    /// Whether the route needs no token, whatever the triggers do.
    #[serde(default, deserialize_with = "input::flag")]
    public_route: Option<bool>,
    /// How long from now the function lives, such as `15m`, `12h` or `2d`. `null` removes it.
    #[serde(default, deserialize_with = "input::clearable")]
    #[schema(value_type = Option<String>)]
    ttl: Option<Option<Ttl>>,
}

impl Fields for FunctionSettings {
    fn model() -> Vec<String> {
        fields::names::<FunctionModel>()
    }
}

impl From<FunctionSettings> for FunctionChanges {
    fn from(fields: FunctionSettings) -> Self {
        Self {
            language: fields.runtime.map(Runtime::language),
            runtime: fields.runtime.map(|runtime| runtime.name().into()),
            description: fields.description,
            project: None,
            entrypoint: fields.entrypoint,
            handler_style: fields.handler_style,
            timeout: fields.timeout_sec,
            memory_mb: fields.memory_mb,
            env_vars: fields.env_vars,
            public: fields.public,
            public_route: fields.public_route,
            ttl: fields.ttl,
        }
    }
}

/// List functions
#[utoipa::path(tag = "v1 functions", params(Paging), responses((status = 200, body = Vec<FunctionModel>)))]
#[get("/functions")]
async fn list_functions(state: State, tenant: Tenant, paging: Query<Paging>) -> Result<Json<Vec<FunctionModel>>> {
    let catalog = state.service.functions.catalog(&tenant).await?;
    let functions = paging.paginate(catalog.functions.iter().collect(), |function| {
        (annotations::made_at(&function.object.metadata), &function.name, function.id)
    })?;
    let details =
        try_join_all(functions.iter().map(|function| state.service.functions.details_in(&tenant, &catalog, function)));
    Ok(Json(details.await?.iter().flatten().map(|details| FunctionModel::of(&state, details)).collect()))
}

/// Create a function, with no code yet
#[utoipa::path(
    extensions(("x-requires" = json!(["name", "runtime"]))),
    tag = "v1 functions", request_body = FunctionSettings, responses((status = 201, body = FunctionModel)),
)]
#[post("/functions")]
async fn create_function(
    state: State,
    Writer(tenant): Writer,
    request: HttpRequest,
    payload: Payload,
) -> Result<HttpResponse> {
    let mut fields: FunctionSettings = body::json(&request, payload).await?;
    let name = input::required("name", fields.name.take())?;
    let language = input::required("runtime", fields.runtime)?.language();
    fields.entrypoint.get_or_insert_with(|| if language == Language::Go { "Handle" } else { "handler.handle" }.into());
    fields.timeout_sec.get_or_insert(state.service.limits.default_timeout(DEFAULT_TIMEOUT));
    fields.handler_style.get_or_insert(HandlerStyle::Event);
    let edit = Edit { changes: fields.into(), ..Edit::default() };
    let details = state.service.deploys.create(&tenant, &name, language, edit).await?;
    Ok(ok_with_etag(&details).status(StatusCode::CREATED).json(FunctionModel::of(&state, &details)))
}

/// Read a function
#[utoipa::path(tag = "v1 functions", responses((status = 200, body = FunctionModel)))]
#[get("/functions/{name}")]
async fn get_function(state: State, tenant: Tenant, path: Path<NamePath>) -> Result<HttpResponse> {
    let details = state.service.functions.details(&tenant, &path.name).await?;
    Ok(ok_with_etag(&details).json(FunctionModel::of(&state, &details)))
}

/// Change a function
#[utoipa::path(tag = "v1 functions", params(IfMatch), request_body = FunctionSettings, responses((status = 200, body = FunctionModel)))]
#[put("/functions/{name}")]
async fn put_function(
    state: State,
    Writer(tenant): Writer,
    path: Path<NamePath>,
    IfMatch(precondition): IfMatch,
    request: HttpRequest,
    payload: Payload,
) -> Result<HttpResponse> {
    let mut fields: FunctionSettings = body::json(&request, payload).await?;
    let edit = Edit { name: fields.name.take(), changes: fields.into(), ..Edit::default() };
    let details = state.service.deploys.update(&tenant, &path.name, edit, Intent::Deploy, &precondition).await?;
    Ok(ok_with_etag(&details).json(FunctionModel::of(&state, &details)))
}

/// Call a function
///
/// The body goes to the function as a POST. A function that throws is 200 with `"status": 500`; a timeout is 502.
#[utoipa::path(
    tag = "v1 functions",
    request_body = Option<serde_json::Value>,
    responses((status = 200, body = Invoked)),
)]
#[post("/functions/{name}/invoke")]
async fn invoke_function(
    tenant: Tenant,
    path: Path<NamePath>,
    request: HttpRequest,
    payload: Payload,
) -> Result<HttpResponse> {
    invoke::invoke(&request, payload, &tenant, &path.name).await
}

/// Delete a function, with its triggers, versions, history and jobs
#[utoipa::path(tag = "v1 functions", params(IfMatch), responses((status = 204, description = "Deleted")))]
#[delete("/functions/{name}")]
async fn delete_function(
    state: State,
    Writer(tenant): Writer,
    path: Path<NamePath>,
    IfMatch(precondition): IfMatch,
) -> Result<HttpResponse> {
    state.service.functions.delete(&tenant, &path.name, &precondition).await?;
    Ok(HttpResponse::NoContent().finish())
}
