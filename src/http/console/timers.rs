//! Time triggers.

use actix_web::web::{Json, Path, Payload};
use actix_web::{HttpRequest, HttpResponse, delete, get, post, put};
use fission_crds::TimeTrigger;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::http::error::ApiResult;
use crate::http::fields::{self, Fields};
use crate::http::invoke;
use crate::http::{AppState, State, body, caller::RateLimited};
use crate::model::{Method, ObjectName, Schedule, Subpath, input};
use crate::translate::{TimerChanges, TimerView};
use crate::wire::{Invoked, TimeTriggerObject, Timer, TimerDeleted, TimerUpdated};

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .service(list_timers)
        .service(create_timer)
        .service(get_timer)
        .service(put_timer)
        .service(run_timer)
        .service(delete_timer);
}

/// A create needs `name`, `functionName` and `cron`. A PUT changes the fields that it has, and may repeat `name`.
#[derive(Deserialize, ToSchema)]
struct TimerFields {
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>, max_length = 63, example = "nightly")]
    name: Option<ObjectName>,
    #[serde(default, rename = "functionName", alias = "function", deserialize_with = "input::text")]
    #[schema(example = "hello")]
    function: Option<String>,
    /// Five fields, in UTC; also six with seconds first, `@hourly`, `@every 30s` and a `CRON_TZ=` prefix.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>, example = "0 1 * * *")]
    cron: Option<Schedule>,
    /// `POST` by default.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>)]
    method: Option<Method>,
    /// The path that the function sees.
    #[serde(default, deserialize_with = "input::text_or_empty")]
    #[schema(value_type = Option<String>)]
    subpath: Option<Subpath>,
    /// `false` pauses it.
    #[serde(default, deserialize_with = "input::flag")]
    enabled: Option<bool>,
    /// Any JSON up to 32 KB, which each call gets as its body. `null` removes it.
    #[serde(default, rename = "event", deserialize_with = "input::is_sent")]
    #[schema(value_type = Option<Value>)]
    has_event: bool,
    /// How many more attempts may follow a call that fails; none by default, 10 at most.
    #[serde(default, deserialize_with = "input::whole")]
    retries: Option<u32>,
}

impl Fields for TimerFields {
    fn model() -> Vec<String> {
        fields::names::<Timer>()
    }
}

/// The name that was sent, and the rest.
async fn read_body(request: &HttpRequest, payload: Payload) -> Result<(Option<ObjectName>, TimerChanges)> {
    let (fields, event) = body::json_with_raw(request, payload, "event").await?;
    let TimerFields { name, function, cron, method, subpath, enabled, has_event, retries } = fields;
    Ok((name, TimerChanges { function, cron, method, subpath, enabled, event: has_event.then_some(event), retries }))
}

/// List time triggers, as Kubernetes objects
#[utoipa::path(tag = "time triggers", responses((status = 200, body = Vec<TimeTriggerObject>)))]
#[get("/timetriggers")]
async fn list_timers(state: State, tenant: Tenant) -> ApiResult<Json<Vec<TimeTrigger>>> {
    Ok(Json(state.service.functions.catalog(&tenant).await?.timers.into_iter().map(|timer| timer.object).collect()))
}

/// Schedule a function
#[utoipa::path(
    extensions(("x-requires" = json!(["name", "functionName", "cron"]))),
    tag = "time triggers", request_body = TimerFields, responses((status = 201, body = Timer)),
)]
#[post("/timetriggers")]
async fn create_timer(
    state: State,
    RateLimited(tenant): RateLimited,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let (name, changes) = read_body(&request, payload).await?;
    let name = input::required("name", name)?;
    input::required("functionName", changes.function.as_ref())?;
    input::required("cron", changes.cron.as_ref())?;
    let timer = state.service.triggers.create_timer(&tenant, &name, changes).await?;
    Ok(HttpResponse::Created().json(describe(&state, &tenant, timer).await?))
}

/// Read a time trigger
#[utoipa::path(tag = "time triggers", responses((status = 200, body = Timer)))]
#[get("/timetriggers/{name}")]
async fn get_timer(state: State, tenant: Tenant, name: Path<String>) -> ApiResult<Json<Timer>> {
    let timer = state.service.functions.catalog_of_trigger(&tenant, &name).await?.timer(&name)?.clone();
    Ok(Json(describe(&state, &tenant, timer).await?))
}

/// Change, pause or resume a time trigger
#[utoipa::path(tag = "time triggers", request_body = TimerFields, responses((status = 200, body = TimerUpdated)))]
#[put("/timetriggers/{name}")]
async fn put_timer(
    state: State,
    RateLimited(tenant): RateLimited,
    name: Path<String>,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<Json<TimerUpdated>> {
    let (sent_name, changes) = read_body(&request, payload).await?;
    if sent_name.is_some_and(|sent| sent.as_str() != *name) {
        return Err(Error::invalid("a trigger's name cannot be changed; create another trigger").into());
    }
    let timer = state.service.triggers.update_timer(&tenant, &name, changes).await?;
    Ok(Json(TimerUpdated { updated: true, trigger: describe(&state, &tenant, timer).await? }))
}

/// Run a time trigger now
///
/// Makes the call that its schedule would, also while it is paused, and answers as `invoke` does.
#[utoipa::path(tag = "time triggers", responses((status = 200, body = Invoked)))]
#[post("/timetriggers/{name}/run")]
async fn run_timer(state: State, tenant: Tenant, name: Path<String>) -> ApiResult<HttpResponse> {
    let catalog = state.service.functions.catalog_of_trigger(&tenant, &name).await?;
    Ok(invoke::wrap(state.service.triggers.run_timer(&tenant, catalog.timer(&name)?).await?))
}

/// Delete a time trigger
#[utoipa::path(tag = "time triggers", responses((status = 200, body = TimerDeleted)))]
#[delete("/timetriggers/{name}")]
async fn delete_timer(
    state: State,
    RateLimited(tenant): RateLimited,
    name: Path<String>,
) -> ApiResult<Json<TimerDeleted>> {
    state.service.triggers.delete_timer(&tenant, &name).await?;
    Ok(Json(TimerDeleted { deleted: true, name: name.into_inner() }))
}

async fn describe(state: &AppState, tenant: &Tenant, timer: TimerView) -> Result<Timer> {
    let next_runs = state.service.triggers.next_runs(tenant, &timer, 5).await?;
    let last_run = state.service.triggers.last_runs(tenant, std::slice::from_ref(&timer)).await.remove(&timer.id);
    Ok(Timer {
        name: timer.name,
        namespace: tenant.namespace().into(),
        function: timer.function,
        cron: timer.cron,
        method: timer.method,
        subpath: timer.subpath,
        enabled: timer.enabled,
        event: timer.event,
        retries: timer.retries,
        next_runs,
        last_run,
        raw: timer.object,
    })
}
