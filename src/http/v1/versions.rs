//! Uploads, versions and rollback.

use actix_web::web::{Json, Path, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, get, post};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::function_model::FunctionModel;
use super::{Named, Within, paging::Paging};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::http::{Site, State, body, caller::Writer, fields::Fields, input};
use crate::records::{Version, VersionStatus};
use crate::translate::FunctionView;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(list_versions).service(get_version).service(activate_version);
}

#[derive(Deserialize, ToSchema)]
struct UploadFields {
    /// The new version's; the function's present one by default.
    #[serde(default, deserialize_with = "input::text")]
    entrypoint: Option<String>,
}

impl Fields for UploadFields {}

/// It serves the OpenAPI document alone.
#[derive(Serialize, ToSchema)]
struct UploadForm {
    /// A zip.
    #[schema(value_type = String, format = Binary)]
    code: (),
    /// The new version's; the function's present one by default.
    entrypoint: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct UploadQueued {
    #[schema(example = "build queued")]
    pub message: String,
    #[schema(example = "Pending")]
    pub phase: String,
    /// Where the code is kept in the object store, as tar.gz.
    pub s3_key: String,
    pub version: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct VersionModel {
    pub version: String,
    pub status: VersionStatus,
    pub active: bool,
    pub entrypoint: String,
    /// Of the stored tar.gz, as is `size`.
    pub sha256: String,
    pub size: u64,
    pub build_log: String,
    pub created_at: DateTime<Utc>,
}

/// Upload code, to become active once it is built
///
/// Until then, and if the build fails, the old version serves. The function's `status` says how it went.
#[utoipa::path(
    tag = "versions",
    request_body(content = UploadForm, content_type = "multipart/form-data"),
    responses((status = 200, body = UploadQueued)),
)]
#[post("/functions/{name}/upload")]
pub(super) async fn upload(
    site: State,
    Writer(tenant): Writer,
    path: Path<Named>,
    request: HttpRequest,
    payload: Payload,
) -> Result<Json<UploadQueued>> {
    let version = receive(&site, &tenant, &path.name, &request, payload, true).await?;
    let (message, phase) = ("build queued".into(), "Pending".into());
    Ok(Json(UploadQueued { message, phase, s3_key: version.source_key, version: version.number.to_string() }))
}

/// Upload code, to be built but not activated
#[utoipa::path(
    tag = "versions",
    request_body(content = UploadForm, content_type = "multipart/form-data"),
    responses((status = 201, body = VersionModel)),
)]
#[post("/functions/{name}/versions")]
pub(super) async fn add_version(
    site: State,
    Writer(tenant): Writer,
    path: Path<Named>,
    request: HttpRequest,
    payload: Payload,
) -> Result<HttpResponse> {
    let version = receive(&site, &tenant, &path.name, &request, payload, false).await?;
    Ok(HttpResponse::Created().json(describe(version, None)))
}

/// List a function's versions
#[utoipa::path(tag = "versions", params(Paging), responses((status = 200, body = Vec<VersionModel>)))]
#[get("/functions/{name}/versions")]
async fn list_versions(
    site: State,
    tenant: Tenant,
    path: Path<Named>,
    paging: Query<Paging>,
) -> Result<Json<Vec<VersionModel>>> {
    let function = site.service.function(&tenant, &path.name).await?;
    let versions = site.service.records.versions(&tenant, function.id, paging.0.page()).await?;
    let active = active_now(&site, &tenant, &function).await?;
    Ok(Json(versions.into_iter().map(|version| describe(version, active)).collect()))
}

/// Read a version, with its build's log
#[utoipa::path(tag = "versions", responses((status = 200, body = VersionModel)))]
#[get("/functions/{name}/versions/{version}")]
async fn get_version(site: State, tenant: Tenant, path: Path<Within>) -> Result<Json<VersionModel>> {
    let function = site.service.function(&tenant, &path.name).await?;
    let version = site.service.version(&tenant, &function, number(&path.id)?).await?;
    Ok(Json(describe(version, active_now(&site, &tenant, &function).await?)))
}

/// Make a version the one that runs
///
/// This is rollback. Nothing is built, and the next call runs it.
#[utoipa::path(tag = "versions", responses((status = 200, body = FunctionModel)))]
#[post("/functions/{name}/versions/{version}/activate")]
async fn activate_version(site: State, Writer(tenant): Writer, path: Path<Within>) -> Result<Json<FunctionModel>> {
    let function = site.service.activate(&tenant, &path.name, number(&path.id)?).await?;
    FunctionModel::of(&site, &tenant, &function, None).await.map(Json)
}

pub(super) fn number(text: &str) -> Result<u32> {
    text.parse().map_err(|_| Error::not_found("version", text))
}

async fn receive(
    site: &Site,
    tenant: &Tenant,
    key: &str,
    request: &HttpRequest,
    payload: Payload,
    activate: bool,
) -> Result<Version> {
    let _turn = site.service.upload_turn(tenant).await;
    let function = site.service.function(tenant, key).await?;
    let (UploadFields { entrypoint }, zip) = body::form(request, payload, "code", site.service.limits.upload()).await?;
    site.service.upload(tenant, &function, zip.into(), entrypoint, activate).await
}

/// Read after the versions, so that an upload that has just become ready is not shown as inactive.
async fn active_now(site: &Site, tenant: &Tenant, function: &FunctionView) -> Result<Option<u32>> {
    Ok(site.service.function(tenant, &function.name).await?.version)
}

fn describe(version: Version, active: Option<u32>) -> VersionModel {
    let Version { number, status, entrypoint, sha256, size, build_log, created_at, .. } = version;
    VersionModel {
        version: number.to_string(),
        status,
        active: active == Some(number),
        entrypoint,
        sha256,
        size,
        build_log,
        created_at,
    }
}
