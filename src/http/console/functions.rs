//! Functions: create, read, call, change and delete.

use actix_web::web::{Json, Path, Payload};
use actix_web::{HttpRequest, HttpResponse, delete, get, http::StatusCode, patch, post, put};
use fission_crds::Function;
use utoipa_actix_web::service_config::ServiceConfig;

use super::function_fields::{Archive, FunctionFields, TtlField};
use crate::auth::Tenant;
use crate::error::{Error, Result, quoted};
use crate::http::conditional::{IfMatch, ok_with_etag};
use crate::http::error::ApiResult;
use crate::http::invoke::{self, CallAs};
use crate::http::{AppState, State, body, caller::RateLimited};
use crate::model::{EnvChanges, input::required};
use crate::service::Intent;
use crate::wire::{
    CodeUpdated, FunctionCreated, FunctionDeleted, FunctionDetail, FunctionObject, Invoked, TimeoutUpdated,
};

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .service(invoke_function)
        .service(list_functions)
        .service(create_function)
        .service(get_function)
        .service(patch_function)
        .service(put_code)
        .service(put_archive)
        .service(put_timeout)
        .service(delete_function);
}

/// List functions, as Kubernetes objects
#[utoipa::path(tag = "functions", responses((status = 200, body = Vec<FunctionObject>)))]
#[get("/functions")]
async fn list_functions(state: State, tenant: Tenant) -> ApiResult<Json<Vec<Function>>> {
    Ok(Json(
        state.service.functions.catalog(&tenant).await?.functions.iter().map(|function| function.shown()).collect(),
    ))
}

/// Create a function from code or from a zip
///
/// Answers after any build. A failed build is 400 `build_failed`, and changes nothing.
#[utoipa::path(
    extensions(("x-requires" = json!(["name", "language", "code"]))),
    tag = "functions",
    request_body(content((FunctionFields = "application/json"), (Archive<FunctionFields> = "multipart/form-data"))),
    responses((status = 201, body = FunctionCreated)),
)]
#[post("/functions")]
async fn create_function(
    state: State,
    RateLimited(tenant): RateLimited,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let (mut fields, zip) = json_or_form(&state, &request, payload).await?;
    let name = required("name", fields.name.take())?;
    let language = match (fields.language, &fields.environment) {
        (language, None) => required("language", language)?,
        (sent, Some(environment)) => {
            let language = state.service.languages.of_environment(&tenant, environment).await?;
            if let Some(sent) = sent.filter(|sent| *sent != language) {
                return Err(Error::invalid(format!("the environment {} is not for {sent}", quoted(environment))).into());
            }
            language
        }
    };
    let mut edit = fields.into_edit(zip)?;
    required("code", edit.source.as_ref())?;
    edit.route.get_or_insert_default();

    let details = state.service.deploys.create(&tenant, &name, language, edit).await?;
    Ok(ok_with_etag(&details).status(StatusCode::CREATED).json(FunctionCreated::of(&state, &request, &tenant, details)))
}

/// Read a function
#[utoipa::path(tag = "functions", responses((status = 200, body = FunctionDetail)))]
#[get("/functions/{name}")]
async fn get_function(
    state: State,
    tenant: Tenant,
    name: Path<String>,
    request: HttpRequest,
) -> ApiResult<HttpResponse> {
    let details = state.service.functions.details(&tenant, &name).await?;
    Ok(ok_with_etag(&details).json(FunctionDetail::of(&state, &request, &tenant, details).await?))
}

/// Call a function
///
/// The body goes to the function as a POST. A function that throws is 200 with `"status": 500`; a timeout is 502.
#[utoipa::path(
    tag = "functions",
    params(CallAs, ("version" = Option<u32>, Query, nullable = false, description = "As `X-Console-Version`.")),
    request_body = Option<serde_json::Value>,
    responses((status = 200, body = Invoked)),
)]
#[post("/functions/{name}/invoke")]
async fn invoke_function(
    tenant: Tenant,
    name: Path<String>,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    Ok(invoke::invoke(&request, payload, &tenant, &name).await?)
}

/// Change a function's settings, and with them its code
#[utoipa::path(
    tag = "functions",
    params(IfMatch),
    request_body(content((FunctionFields = "application/json"), (Archive<FunctionFields> = "multipart/form-data"))),
    responses((status = 200, body = FunctionDetail)),
)]
#[patch("/functions/{name}")]
async fn patch_function(
    state: State,
    RateLimited(tenant): RateLimited,
    name: Path<String>,
    IfMatch(precondition): IfMatch,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let (mut fields, zip) = json_or_form(&state, &request, payload).await?;
    let intent = fields.activate.take().map_or(Intent::Amend, Intent::Activate);
    let mut edit = fields.into_edit(zip)?;
    let has_code = edit.source.is_some()
        || edit.changes.entrypoint.is_some()
        || edit.changes.handler_style.is_some()
        || edit.changes.reinstall == Some(true);
    if intent != Intent::Amend && has_code {
        return Err(Error::invalid(
            "a version has its own code, dependencies, entrypoint and handler_style; send none with activate",
        )
        .into());
    }
    edit.changes.env_vars = edit.changes.env_vars.map(EnvChanges::merging);
    let details = state.service.deploys.update(&tenant, &name, edit, intent, &precondition).await?;
    Ok(ok_with_etag(&details).json(FunctionDetail::of(&state, &request, &tenant, details).await?))
}

/// Replace a function's code
///
/// `code` is required. The next call runs it.
#[utoipa::path(
    extensions(("x-requires" = json!(["code"]))),
    tag = "functions", params(IfMatch), request_body = FunctionFields, responses((status = 200, body = CodeUpdated)),
)]
#[put("/functions/{name}/code")]
async fn put_code(
    state: State,
    RateLimited(tenant): RateLimited,
    name: Path<String>,
    IfMatch(precondition): IfMatch,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let fields: FunctionFields = body::json(&request, payload).await?;
    required("code", fields.code.as_ref())?;
    let edit = keeping_ttl(fields).into_edit(None)?;
    let details = state.service.deploys.update(&tenant, &name, edit, Intent::Deploy, &precondition).await?;
    Ok(ok_with_etag(&details).json(CodeUpdated::from(details)))
}

/// Replace a function's code with a zip
#[utoipa::path(
    tag = "functions",
    params(IfMatch),
    request_body(content = Archive<FunctionFields>, content_type = "multipart/form-data"),
    responses((status = 200, body = CodeUpdated)),
)]
#[put("/functions/{name}/archive")]
async fn put_archive(
    state: State,
    RateLimited(tenant): RateLimited,
    name: Path<String>,
    IfMatch(precondition): IfMatch,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let (fields, zip) = body::form(&request, payload, "archive", state.service.limits.archive()).await?;
    let edit = keeping_ttl(fields).into_edit(Some(zip))?;
    let details = state.service.deploys.update(&tenant, &name, edit, Intent::Deploy, &precondition).await?;
    Ok(ok_with_etag(&details).json(CodeUpdated::from(details)))
}

/// Change a function's timeout, and any other setting
#[utoipa::path(
    tag = "functions",
    params(IfMatch),
    request_body = FunctionFields,
    responses((status = 200, body = TimeoutUpdated)),
)]
#[put("/functions/{name}/timeout")]
async fn put_timeout(
    state: State,
    RateLimited(tenant): RateLimited,
    name: Path<String>,
    IfMatch(precondition): IfMatch,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let edit = keeping_ttl(body::json(&request, payload).await?).into_edit(None)?;
    let details = state.service.deploys.update(&tenant, &name, edit, Intent::Amend, &precondition).await?;
    Ok(ok_with_etag(&details).json(TimeoutUpdated { updated: true, timeout: details.function.settings.timeout }))
}

/// Delete a function, with its triggers, versions and history
#[utoipa::path(tag = "functions", params(IfMatch), responses((status = 200, body = FunctionDeleted)))]
#[delete("/functions/{name}")]
async fn delete_function(
    state: State,
    RateLimited(tenant): RateLimited,
    name: Path<String>,
    IfMatch(precondition): IfMatch,
) -> ApiResult<Json<FunctionDeleted>> {
    let function = state.service.functions.delete(&tenant, &name, &precondition).await?;
    Ok(Json(FunctionDeleted { deleted: true, name: function.name, package: function.package.unwrap_or_default() }))
}

/// A front end may send its whole form with new code, blank fields and all, so on a PUT only `null` removes a TTL.
fn keeping_ttl(fields: FunctionFields) -> FunctionFields {
    FunctionFields { ttl: fields.ttl.filter(|ttl| !matches!(ttl, TtlField::Blank)), ..fields }
}

async fn json_or_form(
    state: &AppState,
    request: &HttpRequest,
    payload: Payload,
) -> Result<(FunctionFields, Option<body::Zip>)> {
    if !body::is_form(request) {
        return Ok((body::json(request, payload).await?, None));
    }
    let (fields, zip) = body::form(request, payload, "archive", state.service.limits.archive()).await?;
    Ok((fields, Some(zip)))
}
