//! Uploads, versions and rollback.

use actix_web::web::{Json, Path, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, get, post};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{
    paging::Paging,
    path_params::{ChildPath, NamePath},
};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::http::conditional::{IfMatch, ok_with_etag};
use crate::http::error::ApiResult;
use crate::http::{AppState, State, body, caller::RateLimited, fields::Fields};
use crate::model::{FunctionChanges, HandlerStyle, Packaging, input};
use crate::records::{Version, VersionStatus};
use crate::service::{Edit, Intent, SubmittedCode};
use crate::translate::FunctionView;
use crate::wire::{FunctionModel, RunningBuild, VersionModel};

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .service(list_versions)
        .service(get_version)
        .service(activate_version)
        .service(roll_back)
        .service(get_build_log);
}

#[derive(Deserialize, ToSchema)]
struct UploadFields {
    /// The new version's; that of the latest code by default.
    #[serde(default, deserialize_with = "input::text")]
    entrypoint: Option<String>,
    #[serde(default, deserialize_with = "input::text")]
    handler_style: Option<HandlerStyle>,
    #[serde(default, deserialize_with = "input::text")]
    packaging: Option<Packaging>,
    #[serde(default, deserialize_with = "input::text")]
    message: Option<String>,
    #[serde(default, deserialize_with = "input::flag")]
    check: Option<bool>,
    #[serde(default, deserialize_with = "input::flag")]
    reinstall: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ActivateQuery {
    /// `false` lets a version that has never served take traffic without being loaded first.
    check: Option<bool>,
}

impl Fields for UploadFields {}

/// It serves the OpenAPI document alone.
#[derive(Serialize, ToSchema)]
struct UploadForm {
    #[schema(schema_with = crate::http::schemas::zip_file)]
    code: (),
    /// The new version's; that of the latest code by default.
    entrypoint: Option<String>,
    /// Likewise.
    handler_style: Option<HandlerStyle>,
    /// Likewise.
    packaging: Option<Packaging>,
    /// What is new in it, in at most 1,000 characters. The version shows it.
    message: Option<String>,
    /// `false` lets an upload take traffic without being loaded first. A version that is only stored is loaded when it
    /// is activated.
    check: Option<bool>,
    /// `true` resolves and installs its dependencies afresh, also if an earlier version has the same manifests.
    reinstall: Option<bool>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct UploadQueued {
    #[schema(example = "build queued")]
    pub message: String,
    #[schema(example = "Pending")]
    pub phase: String,
    /// Where the code is kept in the object store, as a tar.gz with a Dockerfile and the folder `function`.
    pub s3_key: String,
    pub version: String,
}

/// Upload code, to become active once it is built
///
/// Until then, and if the build fails, the old version serves. The function's `status` says how it went.
#[utoipa::path(
    tag = "versions",
    params(IfMatch),
    request_body(content = UploadForm, content_type = "multipart/form-data"),
    responses((status = 200, body = UploadQueued)),
)]
#[post("/functions/{name}/upload")]
pub(super) async fn upload(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<NamePath>,
    IfMatch(precondition): IfMatch,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let _lock = state.service.versions.upload_lock(&tenant).await;
    let (source, edit) = receive(&state, &tenant, &path.name, &request, payload).await?;
    let edit = Edit { source: Some(source), ..edit };
    let details = state.service.deploys.update(&tenant, &path.name, edit, Intent::Upload, &precondition).await?;
    let version = details.uploads.latest().ok_or_else(|| Error::not_found("function", &path.name))?;
    let (message, phase, s3_key) = ("build queued".into(), "Pending".into(), version.source_key.clone());
    Ok(ok_with_etag(&details).json(UploadQueued { message, phase, s3_key, version: version.number.to_string() }))
}

/// Upload code, to be built but not activated
#[utoipa::path(
    tag = "versions",
    params(IfMatch),
    request_body(content = UploadForm, content_type = "multipart/form-data"),
    responses((status = 201, body = VersionModel)),
)]
#[post("/functions/{name}/versions")]
pub(super) async fn add_version(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<NamePath>,
    IfMatch(precondition): IfMatch,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let _lock = state.service.versions.upload_lock(&tenant).await;
    let (source, edit) = receive(&state, &tenant, &path.name, &request, payload).await?;
    if edit.changes.check == Some(false) {
        return Err(Error::invalid("this version is loaded only when it is activated; give check=false there").into());
    }
    let version = state.service.deploys.stage_version(&tenant, &path.name, source, &edit, &precondition).await?;
    Ok(HttpResponse::Created().json(describe(version, None)))
}

/// List a function's versions
#[utoipa::path(tag = "versions", params(Paging), responses((status = 200, body = Vec<VersionModel>)))]
#[get("/functions/{name}/versions")]
async fn list_versions(
    state: State,
    tenant: Tenant,
    path: Path<NamePath>,
    paging: Query<Paging>,
) -> ApiResult<Json<Vec<VersionModel>>> {
    let function = state.service.functions.get(&tenant, &path.name).await?;
    let versions = state.service.versions.list(&tenant, &function, paging.0.page()).await?;
    let function = read_again(&state, &tenant, &function).await?;
    Ok(Json(versions.into_iter().map(|version| describe(version, Some(&function))).collect()))
}

/// Read a version, with its build's log
#[utoipa::path(tag = "versions", responses((status = 200, body = VersionModel)))]
#[get("/functions/{name}/versions/{version}")]
async fn get_version(state: State, tenant: Tenant, path: Path<ChildPath>) -> ApiResult<Json<VersionModel>> {
    let function = state.service.functions.get(&tenant, &path.name).await?;
    let version = state.service.versions.get(&tenant, &function, number(&path.id)?).await?;
    Ok(Json(describe(version, Some(&read_again(&state, &tenant, &function).await?))))
}

/// Read the log of the function's running build
///
/// It answers by name, also while the function is being created. A build is listed from half a second after its start.
#[utoipa::path(tag = "versions", responses((status = 200, body = RunningBuild)))]
#[get("/functions/{name}/build")]
async fn get_build_log(state: State, tenant: Tenant, path: Path<NamePath>) -> ApiResult<Json<RunningBuild>> {
    let found = state.service.builder.running_log(&tenant, &path.name).await?;
    let (running, tail) = (found.is_some(), found.unwrap_or_default());
    Ok(Json(RunningBuild { running, log: tail.text, offset: tail.offset }))
}

/// Make a version the one that runs
///
/// Nothing is built, and the next call runs it. This promotes the candidate, and ends any other.
#[utoipa::path(tag = "versions", params(IfMatch, ActivateQuery), responses((status = 200, body = FunctionModel)))]
#[post("/functions/{name}/versions/{version}/activate")]
async fn activate_version(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<ChildPath>,
    query: Query<ActivateQuery>,
    IfMatch(precondition): IfMatch,
    request: HttpRequest,
) -> ApiResult<HttpResponse> {
    let (intent, edit) = (Intent::Activate(number(&path.id)?), Edit::checked(query.check.unwrap_or(true)));
    let details = state.service.deploys.update(&tenant, &path.name, edit, intent, &precondition).await?;
    Ok(ok_with_etag(&details).json(FunctionModel::of(&request, &tenant, &details)))
}

/// Go back to the last other code that served, and was not rolled back from
#[utoipa::path(tag = "versions", params(IfMatch), responses((status = 200, body = FunctionModel)))]
#[post("/functions/{name}/rollback")]
async fn roll_back(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<NamePath>,
    IfMatch(precondition): IfMatch,
    request: HttpRequest,
) -> ApiResult<HttpResponse> {
    let details =
        state.service.deploys.update(&tenant, &path.name, Edit::default(), Intent::Rollback, &precondition).await?;
    Ok(ok_with_etag(&details).json(FunctionModel::of(&request, &tenant, &details)))
}

pub(super) fn number(text: &str) -> Result<u32> {
    text.parse().map_err(|_| Error::not_found("version", text))
}

/// The code, and the edit that its form asks for beside it.
async fn receive(
    state: &AppState,
    tenant: &Tenant,
    key: &str,
    request: &HttpRequest,
    payload: Payload,
) -> Result<(SubmittedCode, Edit)> {
    // A misspelt name need not wait for the body.
    state.service.functions.get(tenant, key).await?;
    let (UploadFields { entrypoint, handler_style, packaging, message, check, reinstall }, zip) =
        body::form(request, payload, "code", state.service.limits.upload()).await?;
    let changes = FunctionChanges {
        entrypoint,
        handler_style,
        packaging,
        message,
        check,
        reinstall,
        ..FunctionChanges::default()
    };
    Ok((zip.into(), Edit { changes, ..Edit::default() }))
}

/// After the versions, so that an upload that has just become ready is not shown as inactive.
async fn read_again(state: &AppState, tenant: &Tenant, function: &FunctionView) -> Result<FunctionView> {
    state.service.functions.get(tenant, &function.name).await
}

fn describe(version: Version, function: Option<&FunctionView>) -> VersionModel {
    let Version {
        number,
        mut status,
        message,
        entrypoint,
        handler_style,
        packaging,
        image,
        sha256,
        size,
        build_log,
        created_at,
        ..
    } = version;
    // Whoever waits for an upload to be ready can then call it.
    if status == VersionStatus::Ready && function.is_some_and(|function| function.uploads.contains(&number)) {
        status = VersionStatus::Building;
    }
    VersionModel {
        version: number.to_string(),
        status,
        active: function.is_some_and(|function| function.version == Some(number)),
        candidate: function.is_some_and(|function| function.is_candidate(number)),
        message,
        entrypoint,
        handler_style: function
            .map_or(handler_style.unwrap_or_default(), |function| function.style_of_version(handler_style)),
        packaging,
        image,
        sha256,
        size,
        build_log,
        created_at,
    }
}
