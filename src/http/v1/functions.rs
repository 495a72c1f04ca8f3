//! The function model: list, create, read, change, call and delete.

use actix_web::web::{Json, Path, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, delete, get, post, put};
use chrono::{DateTime, Utc};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;
use uuid::Uuid;

use super::{Named, paging::Paging};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::http::invoke::{self, Invoked};
use crate::http::{Site, State, body, caller::Writer, input};
use crate::model::{EnvVars, FunctionName, HandlerStyle, Language, Runtime, Ttl};
use crate::records::Version;
use crate::service::{Edit, FunctionStatus};
use crate::translate::{FunctionChanges, FunctionView, marks};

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
    env_vars: Option<EnvVars>,
    /// `event` by default.
    #[serde(default, deserialize_with = "input::text")]
    handler_style: Option<HandlerStyle>,
    /// Whether `/invoke/{id}`, and any route under `/fn`, answers without a token.
    #[serde(default, deserialize_with = "input::flag")]
    public: Option<bool>,
    /// How long from now the function lives, such as `15m`, `12h` or `2d`. `null` removes it.
    #[serde(default, deserialize_with = "input::clearable")]
    #[schema(value_type = Option<String>)]
    ttl: Option<Option<Ttl>>,
}

impl From<FunctionSettings> for FunctionChanges {
    fn from(fields: FunctionSettings) -> Self {
        Self {
            language: fields.runtime.map(Runtime::language),
            runtime: fields.runtime.map(|runtime| runtime.name().into()),
            description: fields.description,
            entrypoint: fields.entrypoint,
            handler_style: fields.handler_style,
            timeout: fields.timeout_sec,
            memory_mb: fields.memory_mb,
            env_vars: fields.env_vars,
            public: fields.public,
            ttl: fields.ttl,
        }
    }
}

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
    pub public: bool,
    pub active_version: Option<String>,
    pub status: FunctionStatus,
    /// Why the latest upload failed.
    pub message: Option<String>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// List functions
#[utoipa::path(tag = "v1 functions", params(Paging), responses((status = 200, body = Vec<FunctionModel>)))]
#[get("/functions")]
async fn list_functions(site: State, tenant: Tenant, paging: Query<Paging>) -> Result<Json<Vec<FunctionModel>>> {
    let (catalog, awaited) = site.service.catalog_with_uploads(&tenant).await?;
    let functions = paging
        .cut(catalog.functions, |function| (marks::made_at(&function.object.metadata), &function.name, function.id))?;
    try_join_all(functions.iter().map(|function| describe(&site, &tenant, function, awaited.get(&function.id))))
        .await
        .map(Json)
}

/// Create a function, with no code yet
#[utoipa::path(
    extensions(("x-requires" = json!(["name", "runtime"]))),
    tag = "v1 functions", request_body = FunctionSettings, responses((status = 201, body = FunctionModel)),
)]
#[post("/functions")]
async fn create_function(
    site: State,
    Writer(tenant): Writer,
    request: HttpRequest,
    payload: Payload,
) -> Result<HttpResponse> {
    let mut fields: FunctionSettings = body::json(&request, payload).await?;
    let name = input::required("name", fields.name.take())?;
    let language = input::required("runtime", fields.runtime)?.language();
    fields.entrypoint.get_or_insert_with(|| if language == Language::Go { "Handle" } else { "handler.handle" }.into());
    fields.timeout_sec.get_or_insert(site.service.limits.default_timeout(DEFAULT_TIMEOUT));
    fields.handler_style.get_or_insert(HandlerStyle::Event);
    let edit = Edit { changes: fields.into(), ..Edit::default() };
    let function = site.service.create_function(&tenant, &name, language, edit).await?.function;
    Ok(HttpResponse::Created().json(describe(&site, &tenant, &function, None).await?))
}

/// Read a function
#[utoipa::path(tag = "v1 functions", responses((status = 200, body = FunctionModel)))]
#[get("/functions/{name}")]
async fn get_function(site: State, tenant: Tenant, path: Path<Named>) -> Result<Json<FunctionModel>> {
    read(&site, &tenant, &path.name).await.map(Json)
}

/// Change a function
#[utoipa::path(tag = "v1 functions", request_body = FunctionSettings, responses((status = 200, body = FunctionModel)))]
#[put("/functions/{name}")]
async fn put_function(
    site: State,
    Writer(tenant): Writer,
    path: Path<Named>,
    request: HttpRequest,
    payload: Payload,
) -> Result<Json<FunctionModel>> {
    let mut fields: FunctionSettings = body::json(&request, payload).await?;
    let old = read(&site, &tenant, &path.name).await?;
    if fields.name.as_ref().is_some_and(|name| name.as_str() != old.name) {
        return Err(Error::invalid("a function's name cannot be changed; create another function"));
    }
    // Tools send back all that they read, and a function that another tool deployed takes no change to these.
    fields.env_vars.take_if(|vars| *vars == old.env_vars);
    fields.handler_style.take_if(|style| *style == old.handler_style);
    fields.memory_mb.take_if(|megabytes| *megabytes == old.memory_mb);
    site.service
        .update_function(&tenant, &old.id.to_string(), Edit { changes: fields.into(), ..Edit::default() })
        .await?;
    read(&site, &tenant, &old.name).await.map(Json)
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
    path: Path<Named>,
    request: HttpRequest,
    payload: Payload,
) -> Result<HttpResponse> {
    invoke::invoke(&request, payload, &tenant, &path.name).await
}

/// Delete a function, with its triggers, versions, history and jobs
#[utoipa::path(tag = "v1 functions", responses((status = 204, description = "Deleted")))]
#[delete("/functions/{name}")]
async fn delete_function(site: State, Writer(tenant): Writer, path: Path<Named>) -> Result<HttpResponse> {
    site.service.delete_function(&tenant, &path.name).await?;
    Ok(HttpResponse::NoContent().finish())
}

pub(super) async fn read(site: &Site, tenant: &Tenant, key: &str) -> Result<FunctionModel> {
    let (catalog, awaited) = site.service.catalog_with_uploads(tenant).await?;
    let function = catalog.function(key)?;
    describe(site, tenant, function, awaited.get(&function.id)).await
}

async fn describe(
    site: &Site,
    tenant: &Tenant,
    function: &FunctionView,
    awaited: Option<&Version>,
) -> Result<FunctionModel> {
    let status = FunctionStatus::of(function, awaited);
    let failed = awaited.filter(|_| status == FunctionStatus::Failed);
    Ok(FunctionModel {
        id: function.id,
        name: function.name.clone(),
        description: function.description.clone(),
        runtime: function.runtime.clone(),
        runtime_version: function.language.and_then(|language| site.service.engine.runtime_version(language).ok()),
        language: function.language,
        entrypoint: function.entrypoint.clone(),
        handler_style: function.handler_style,
        memory_mb: function.memory_mb,
        timeout_sec: function.timeout,
        env_vars: site.service.env_vars(tenant, function).await?,
        public: function.public,
        active_version: function.version.map(|number| number.to_string()),
        status,
        message: failed
            .map(|version| format!("version {}: {}", version.number, Error::build_failed(&version.build_log))),
        created_at: function.created_at,
        updated_at: function.updated_at,
        expires_at: function.expires_at,
    })
}
