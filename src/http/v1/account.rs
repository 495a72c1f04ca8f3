//! What an owner reads about their own tenant: its state, quotas, usage and audit.

use std::collections::BTreeMap;

use actix_web::web::{Json, Query};
use actix_web::{HttpRequest, HttpResponse, get};
use utoipa_actix_web::service_config::ServiceConfig;

use super::paging::Paging;
use super::reports::{self, AuditFilter, UsageParams};
use crate::auth::Tenant;
use crate::http::{State, error::ApiResult};
use crate::records::{AuditEntry, Reader, UsageReport};
use crate::service::QuotaUse;
use crate::wire::Account;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(get_account).service(get_quota).service(get_usage).service(list_audit);
}

/// Read your tenant's state
#[utoipa::path(tag = "account", responses((status = 200, body = Account)))]
#[get("/account")]
async fn get_account(state: State, tenant: Tenant) -> Json<Account> {
    Json(Account {
        namespace: tenant.namespace().into(),
        suspension: state.service.tenants.profile(&tenant).suspension,
    })
}

/// Quotas and their use
#[utoipa::path(tag = "account", responses((status = 200, body = BTreeMap<String, QuotaUse>)))]
#[get("/quota")]
async fn get_quota(state: State, tenant: Tenant) -> ApiResult<Json<BTreeMap<String, QuotaUse>>> {
    Ok(Json(state.service.tenants.quotas(&tenant).await?))
}

/// Read your usage
#[utoipa::path(
    tag = "account",
    params(UsageParams),
    responses((status = 200, content((UsageReport = "application/json"), (String = "text/csv")))),
)]
#[get("/usage")]
async fn get_usage(tenant: Tenant, params: Query<UsageParams>, request: HttpRequest) -> ApiResult<HttpResponse> {
    Ok(reports::usage(&request, Reader::Owner(&tenant), &params).await?)
}

/// List the changes to your things
#[utoipa::path(tag = "account", params(Paging, AuditFilter), responses((status = 200, body = Vec<AuditEntry>)))]
#[get("/audit")]
async fn list_audit(
    state: State,
    tenant: Tenant,
    paging: Query<Paging>,
    filter: Query<AuditFilter>,
) -> ApiResult<Json<Vec<AuditEntry>>> {
    Ok(Json(state.service.tenants.audit(Reader::Owner(&tenant), filter.name.as_deref(), paging.0.page()).await?))
}
