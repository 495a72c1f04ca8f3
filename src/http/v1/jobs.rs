//! Background runs.

use actix_web::web::{Json, Path, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, delete, get, post};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{paging::Paging, path_params::NamePath};
use crate::auth::Tenant;
use crate::http::error::ApiResult;
use crate::http::fields::{self, Fields};
use crate::http::{State, body, caller::RateLimited};
use crate::model::{ObjectName, input};
use crate::records::Job;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(list_jobs).service(create_job).service(get_job).service(delete_job);
}

#[derive(Deserialize, ToSchema)]
struct JobFields {
    /// By default, the function's with a random ending.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>, max_length = 63)]
    name: Option<ObjectName>,
    /// A name or an id.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(example = "hello")]
    function: Option<String>,
    /// Any JSON, up to the server's limit (256 KB by default); `{}` if there is none.
    #[expect(dead_code, reason = "its text is taken from the body")]
    event: Option<serde_json::Value>,
    /// How many more attempts may follow a first one that fails; none by default, 10 at most.
    #[serde(default, deserialize_with = "input::positive")]
    retries: Option<u32>,
}

impl Fields for JobFields {
    fn model() -> Vec<String> {
        fields::names::<Job>()
    }
}

/// List jobs
///
/// A result of over 64 KB is left out: read the job for it.
#[utoipa::path(tag = "jobs", params(Paging), responses((status = 200, body = Vec<Job>)))]
#[get("/jobs")]
async fn list_jobs(state: State, tenant: Tenant, paging: Query<Paging>) -> ApiResult<Json<Vec<Job>>> {
    Ok(Json(state.service.jobs.list(&tenant, paging.0.page()).await?))
}

/// Run a function in the background
///
/// An accepted job survives a crash, and runs at least once.
#[utoipa::path(
    extensions(("x-requires" = json!(["function"]))),
    tag = "jobs", request_body = JobFields, responses((status = 201, body = Job)),
)]
#[post("/jobs")]
async fn create_job(
    state: State,
    RateLimited(tenant): RateLimited,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let (JobFields { name, function, retries, .. }, event) = body::json_with_raw(&request, payload, "event").await?;
    let function = input::required("function", function)?;
    let event = event.unwrap_or_else(|| "{}".into());
    let job = state.service.jobs.create(&tenant, name, &function, event, retries.unwrap_or_default()).await?;
    Ok(HttpResponse::Created().json(job))
}

/// Read a job
#[utoipa::path(tag = "jobs", responses((status = 200, body = Job)))]
#[get("/jobs/{name}")]
async fn get_job(state: State, tenant: Tenant, path: Path<NamePath>) -> ApiResult<Json<Job>> {
    Ok(Json(state.service.jobs.get(&tenant, &path.name).await?))
}

/// Delete a job, and cancel it if it has not finished
#[utoipa::path(tag = "jobs", responses((status = 204, description = "Deleted")))]
#[delete("/jobs/{name}")]
async fn delete_job(state: State, RateLimited(tenant): RateLimited, path: Path<NamePath>) -> ApiResult<HttpResponse> {
    state.service.jobs.delete(&tenant, &path.name).await?;
    Ok(HttpResponse::NoContent().finish())
}
