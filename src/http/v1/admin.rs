//! The operator's routes.

use actix_web::web::{Json, Path, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, delete, get, patch, post};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_actix_web::service_config::ServiceConfig;

use super::paging::Paging;
use super::reports::{self, AuditFilter, UsageParams};
use crate::auth::namespace_named;
use crate::error::Result;
use crate::http::{State, body, caller::Operator, error::ApiResult, fields::Fields};
use crate::model::input;
use crate::records::{AuditEntry, Reader, UsageReport};
use crate::service::{RecordFault, TenantChanges, TenantDeleted, TenantDetails};
use crate::wire::Resumed;

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .service(list_tenants)
        .service(get_tenant)
        .service(patch_tenant)
        .service(delete_tenant)
        .service(get_all_usage)
        .service(list_all_audit)
        .service(list_faults)
        .service(resume);
}

impl Fields for TenantChanges {}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct EmailFilter {
    /// Only the tenants whose JWT has this email.
    #[serde(default, deserialize_with = "input::text")]
    email: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TenantFilter {
    /// Only this namespace, also if its tenant has been deleted.
    #[serde(default, deserialize_with = "input::text")]
    tenant: Option<String>,
}

impl TenantFilter {
    fn namespace(&self) -> Result<Option<String>> {
        self.tenant.as_deref().map(namespace_named).transpose()
    }
}

/// List tenants
///
/// By namespace, from the last. `before` is a namespace.
#[utoipa::path(tag = "admin", params(Paging, EmailFilter), responses((status = 200, body = Vec<TenantDetails>)))]
#[get("/tenants")]
async fn list_tenants(
    _: Operator,
    state: State,
    paging: Query<Paging>,
    filter: Query<EmailFilter>,
) -> ApiResult<Json<Vec<TenantDetails>>> {
    Ok(Json(state.service.admin.list(filter.email.as_deref(), paging.0.page()).await?))
}

/// Read a tenant
#[utoipa::path(tag = "admin", responses((status = 200, body = TenantDetails)))]
#[get("/tenants/{ns}")]
async fn get_tenant(_: Operator, state: State, namespace: Path<String>) -> ApiResult<Json<TenantDetails>> {
    Ok(Json(state.service.admin.get(&namespace).await?))
}

/// Set a tenant's quotas, suspend it, or end its suspension
#[utoipa::path(tag = "admin", request_body = TenantChanges, responses((status = 200, body = TenantDetails)))]
#[patch("/tenants/{ns}")]
async fn patch_tenant(
    _: Operator,
    state: State,
    namespace: Path<String>,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<Json<TenantDetails>> {
    Ok(Json(state.service.admin.change(&namespace, body::json(&request, payload).await?).await?))
}

/// Delete a tenant with all that it has, but for its usage and audit
#[utoipa::path(tag = "admin", responses((status = 200, body = TenantDeleted)))]
#[delete("/tenants/{ns}")]
async fn delete_tenant(_: Operator, state: State, namespace: Path<String>) -> ApiResult<Json<TenantDeleted>> {
    Ok(Json(state.service.admin.delete(&namespace).await?))
}

/// Read all tenants' usage
#[utoipa::path(
    tag = "admin",
    params(UsageParams, TenantFilter),
    responses((status = 200, content((UsageReport = "application/json"), (String = "text/csv")))),
)]
#[get("/usage")]
async fn get_all_usage(
    _: Operator,
    params: Query<UsageParams>,
    filter: Query<TenantFilter>,
    request: HttpRequest,
) -> ApiResult<HttpResponse> {
    Ok(reports::usage(&request, Reader::Operator(filter.namespace()?.as_deref()), &params).await?)
}

/// List all tenants' changes
#[utoipa::path(tag = "admin", params(Paging, TenantFilter, AuditFilter), responses((status = 200, body = Vec<AuditEntry>)))]
#[get("/audit")]
async fn list_all_audit(
    _: Operator,
    state: State,
    paging: Query<Paging>,
    tenant: Query<TenantFilter>,
    filter: Query<AuditFilter>,
) -> ApiResult<Json<Vec<AuditEntry>>> {
    let (namespace, name) = (tenant.namespace()?, filter.name.as_deref());
    Ok(Json(state.service.tenants.audit(Reader::Operator(namespace.as_deref()), name, paging.0.page()).await?))
}

/// Find active versions that have no record, and records that have no file
#[utoipa::path(tag = "admin", responses((status = 200, body = Vec<RecordFault>)))]
#[get("/faults")]
async fn list_faults(_: Operator, state: State) -> ApiResult<Json<Vec<RecordFault>>> {
    Ok(Json(state.service.integrity.check().await?))
}

/// Let schedules and jobs run after a restore
#[utoipa::path(tag = "admin", responses((status = 200, body = Resumed)))]
#[post("/resume")]
async fn resume(_: Operator, state: State) -> ApiResult<Json<Resumed>> {
    Ok(Json(Resumed { was_paused: state.service.admin.resume().await? }))
}
