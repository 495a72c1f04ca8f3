//! A function's candidate. Activating its version promotes it.

use actix_web::web::{Path, Payload};
use actix_web::{HttpRequest, HttpResponse, delete, put};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::path_params::NamePath;
use crate::http::conditional::{IfMatch, ok_with_etag};
use crate::http::error::ApiResult;
use crate::http::{State, body, caller::RateLimited, fields::Fields};
use crate::model::input;
use crate::service::{Edit, Intent};
use crate::wire::FunctionModel;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(set_candidate).service(remove_candidate);
}

#[derive(Deserialize, ToSchema)]
struct CandidateFields {
    /// A version that is `ready`, and not the active one.
    #[serde(default, deserialize_with = "input::whole")]
    #[schema(example = 2)]
    version: Option<u32>,
    /// Its share of the route's calls, from 0 to 100; 0 by default.
    #[serde(default, deserialize_with = "input::percent")]
    #[schema(maximum = 100, example = 10)]
    percent: Option<u32>,
    /// `false` lets it take traffic without being loaded first.
    #[serde(default, deserialize_with = "input::flag")]
    check: Option<bool>,
}

impl Fields for CandidateFields {}

/// Run a version beside the active one, with a share of the route's calls
///
/// It replaces any other candidate. Schedules and jobs go on running the active version.
#[utoipa::path(
    extensions(("x-requires" = json!(["version"]))),
    tag = "versions", params(IfMatch), request_body = CandidateFields, responses((status = 200, body = FunctionModel)),
)]
#[put("/functions/{name}/candidate")]
async fn set_candidate(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<NamePath>,
    IfMatch(precondition): IfMatch,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let CandidateFields { version, percent, check } = body::json(&request, payload).await?;
    let (intent, mut edit) = (Intent::Activate(input::required("version", version)?), Edit::default());
    (edit.changes.candidate_percent, edit.changes.check) = (Some(percent.unwrap_or_default()), check);
    let details = state.service.deploys.update(&tenant, &path.name, edit, intent, &precondition).await?;
    Ok(ok_with_etag(&details).json(FunctionModel::of(&request, &tenant, &details)))
}

/// Give all calls to the active version again
///
/// The candidate's version stays among the others.
#[utoipa::path(tag = "versions", params(IfMatch), responses((status = 204, description = "Removed")))]
#[delete("/functions/{name}/candidate")]
async fn remove_candidate(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<NamePath>,
    IfMatch(precondition): IfMatch,
) -> ApiResult<HttpResponse> {
    state.service.functions.remove_candidate(&tenant, &path.name, &precondition).await?;
    Ok(HttpResponse::NoContent().finish())
}
