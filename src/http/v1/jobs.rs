//! Background runs.

use actix_web::web::{Json, Path, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, delete, get, post};
use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{paging::Paging, path_params::NamePath};
use crate::auth::Tenant;
use crate::error::{Error, Result, quoted};
use crate::http::error::ApiResult;
use crate::http::fields::{self, Fields};
use crate::http::{State, body, caller::RateLimited};
use crate::model::{ObjectName, input};
use crate::records::{Attempt, Job, Phase};
use crate::service::NewJob;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(list_jobs).service(create_job).service(get_job).service(list_job_logs);
    config.service(retry_job).service(delete_job);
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
    /// It does not start before this time, which is a year ahead at most.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(format = DateTime)]
    run_at: Option<String>,
    /// In place of `run_at`: how long it waits, such as `30s`, `10m` or `2d`.
    #[serde(default, deserialize_with = "input::text")]
    delay: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct JobFilter {
    /// Only the jobs that are `Pending`, `Running`, `Succeeded` or `Failed`.
    #[serde(default, deserialize_with = "input::text")]
    phase: Option<String>,
    /// Only the jobs of the function of this name or id.
    #[serde(default, deserialize_with = "input::text")]
    function: Option<String>,
}

impl Fields for JobFields {
    fn model() -> Vec<String> {
        fields::names::<Job>()
    }
}

/// List jobs
///
/// An event or a result of over 64 KB is left out: read the job for it.
#[utoipa::path(tag = "jobs", params(Paging, JobFilter), responses((status = 200, body = Vec<Job>)))]
#[get("/jobs")]
async fn list_jobs(
    state: State,
    tenant: Tenant,
    paging: Query<Paging>,
    filter: Query<JobFilter>,
) -> ApiResult<Json<Vec<Job>>> {
    let invalid =
        |text| Error::invalid(format!("phase must be Pending, Running, Succeeded or Failed, not {}", quoted(text)));
    let phase = filter.phase.as_deref().map(|text| text.parse::<Phase>().map_err(|_| invalid(text))).transpose()?;
    Ok(Json(state.service.jobs.list(&tenant, phase, filter.function.as_deref(), paging.0.page()).await?))
}

/// Run a function in the background
///
/// An accepted job survives a crash, and runs at least once.
#[utoipa::path(
    extensions(("x-requires" = json!(["function"]))),
    tag = "jobs", request_body = JobFields, responses((status = 201, body = Job)),
)]
#[post("/jobs")]
pub(super) async fn create_job(
    state: State,
    tenant: Tenant,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    state.job_limiter.check(&tenant)?;
    let (JobFields { name, function, retries, run_at, delay, .. }, event) =
        body::json_with_raw(&request, payload, "event").await?;
    let new = NewJob {
        name,
        function: input::required("function", function)?,
        event: event.unwrap_or_else(|| "{}".into()),
        retries: retries.unwrap_or_default(),
        run_at: start_time(run_at.as_deref(), delay.as_deref())?,
    };
    Ok(HttpResponse::Created().json(state.service.jobs.create(&tenant, new).await?))
}

fn start_time(run_at: Option<&str>, delay: Option<&str>) -> Result<Option<DateTime<Utc>>> {
    let Some(delay) = delay else { return input::time("run_at", run_at) };
    if run_at.is_some() {
        return Err(Error::invalid("give run_at or delay, not both"));
    }
    let invalid = |_| {
        Error::invalid(format!("delay must be a duration such as 30s, 10m or 2d, not {}", quoted(delay)))
            .of_field("delay")
    };
    let delay = TimeDelta::from_std(humantime::parse_duration(delay).map_err(invalid)?).unwrap_or(TimeDelta::MAX);
    Ok(Some(Utc::now().checked_add_signed(delay).unwrap_or(DateTime::<Utc>::MAX_UTC)))
}

/// Read a job
#[utoipa::path(tag = "jobs", responses((status = 200, body = Job)))]
#[get("/jobs/{name}")]
async fn get_job(state: State, tenant: Tenant, path: Path<NamePath>) -> ApiResult<Json<Job>> {
    Ok(Json(state.service.jobs.get(&tenant, &path.name).await?))
}

/// List a job's attempts with their logs
///
/// The last 20 that have ended, oldest first.
#[utoipa::path(tag = "jobs", responses((status = 200, body = Vec<Attempt>)))]
#[get("/jobs/{name}/logs")]
async fn list_job_logs(state: State, tenant: Tenant, path: Path<NamePath>) -> ApiResult<Json<Vec<Attempt>>> {
    Ok(Json(state.service.jobs.attempts(&tenant, &path.name).await?))
}

/// Run a failed job again
///
/// It keeps its name and its event, and has all its retries again. Any other job is 409.
#[utoipa::path(tag = "jobs", responses((status = 200, body = Job)))]
#[post("/jobs/{name}/retry")]
async fn retry_job(state: State, RateLimited(tenant): RateLimited, path: Path<NamePath>) -> ApiResult<Json<Job>> {
    Ok(Json(state.service.jobs.retry(&tenant, &path.name).await?))
}

/// Delete a job, and cancel it if it has not finished
#[utoipa::path(tag = "jobs", responses((status = 204, description = "Deleted")))]
#[delete("/jobs/{name}")]
async fn delete_job(state: State, RateLimited(tenant): RateLimited, path: Path<NamePath>) -> ApiResult<HttpResponse> {
    state.service.jobs.delete(&tenant, &path.name).await?;
    Ok(HttpResponse::NoContent().finish())
}
