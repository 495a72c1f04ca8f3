//! HTTP and cron triggers, as one list.

use actix_web::web::{Json, Path, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, delete, get, patch, post};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::trigger_model::{all, find};
use super::{
    paging::Paging,
    path_params::{ChildPath, NamePath},
};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::http::error::ApiResult;
use crate::http::fields::{self, Fields};
use crate::http::{AppState, State, body, caller::RateLimited};
use crate::model::{ObjectName, Schedule, input};
use crate::translate::TimerChanges;
use crate::wire::{TriggerModel, TriggerType};

const NO_SCHEDULE: &str = "only a cron trigger takes a schedule";

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .service(list_triggers)
        .service(create_trigger)
        .service(get_trigger)
        .service(patch_trigger)
        .service(delete_trigger)
        .service(list_function_triggers)
        .service(create_function_trigger)
        .service(delete_function_trigger);
}

/// A create needs `type`. A PATCH changes `enabled` and `schedule`, and may repeat the others.
#[derive(Deserialize, ToSchema)]
pub(in crate::http) struct TriggerFields {
    /// By default, the function's with the type and a random ending.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>, max_length = 63)]
    name: Option<ObjectName>,
    #[serde(default, rename = "type", deserialize_with = "input::text")]
    kind: Option<TriggerType>,
    /// A name or an id. Required unless the path has it.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(example = "hello")]
    function: Option<String>,
    /// For `cron`, written as a time trigger's is.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>)]
    schedule: Option<Schedule>,
    #[serde(default, deserialize_with = "input::flag")]
    enabled: Option<bool>,
}

impl Fields for TriggerFields {
    fn model() -> Vec<String> {
        fields::names::<TriggerModel>()
    }
}

/// List triggers
#[utoipa::path(tag = "v1 triggers", params(Paging), responses((status = 200, body = Vec<TriggerModel>)))]
#[get("/triggers")]
async fn list_triggers(
    state: State,
    tenant: Tenant,
    paging: Query<Paging>,
    request: HttpRequest,
) -> ApiResult<Json<Vec<TriggerModel>>> {
    let catalog = state.service.functions.catalog(&tenant).await?;
    Ok(Json(paging.paginate(all(&request, &tenant, &catalog).await, TriggerModel::key)?))
}

/// List a function's triggers
#[utoipa::path(tag = "v1 triggers", params(Paging), responses((status = 200, body = Vec<TriggerModel>)))]
#[get("/functions/{name}/triggers")]
async fn list_function_triggers(
    state: State,
    tenant: Tenant,
    path: Path<NamePath>,
    paging: Query<Paging>,
    request: HttpRequest,
) -> ApiResult<Json<Vec<TriggerModel>>> {
    let catalog = state.service.functions.catalog(&tenant).await?;
    let function = catalog.function(&path.name)?;
    let mut triggers = all(&request, &tenant, &catalog).await;
    triggers.retain(|trigger| trigger.function == function.name);
    Ok(Json(paging.paginate(triggers, TriggerModel::key)?))
}

/// Create a trigger
///
/// An enabled `http` trigger lets anyone call the function at `/invoke/{function id}`, with no token.
#[utoipa::path(
    extensions(("x-requires" = json!(["type", "function"]))),
    tag = "v1 triggers", request_body = TriggerFields, responses((status = 201, body = TriggerModel)),
)]
#[post("/triggers")]
async fn create_trigger(
    state: State,
    RateLimited(tenant): RateLimited,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    Ok(create(&state, &request, &tenant, body::json(&request, payload).await?).await?)
}

/// Create a trigger for a function
#[utoipa::path(
    extensions(("x-requires" = json!(["type"]))),
    tag = "v1 triggers", request_body = TriggerFields, responses((status = 201, body = TriggerModel)),
)]
#[post("/functions/{name}/triggers")]
async fn create_function_trigger(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<NamePath>,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    let fields: TriggerFields = body::json(&request, payload).await?;
    let function = state.service.functions.get(&tenant, &path.name).await?;
    if names_another(&state, &tenant, fields.function.as_deref(), &function.name).await? {
        return Err(Error::invalid("function is not the one in the path").into());
    }
    Ok(create(&state, &request, &tenant, TriggerFields { function: Some(function.name), ..fields }).await?)
}

/// Read a trigger
#[utoipa::path(tag = "v1 triggers", responses((status = 200, body = TriggerModel)))]
#[get("/triggers/{name}")]
async fn get_trigger(tenant: Tenant, path: Path<NamePath>, request: HttpRequest) -> ApiResult<Json<TriggerModel>> {
    Ok(Json(find(&request, &tenant, &path.name).await?))
}

/// Enable or disable a trigger, or change its schedule
#[utoipa::path(tag = "v1 triggers", request_body = TriggerFields, responses((status = 200, body = TriggerModel)))]
#[patch("/triggers/{name}")]
async fn patch_trigger(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<NamePath>,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<Json<TriggerModel>> {
    Ok(Json(change(&state, &request, &tenant, &path.name, payload).await?))
}

/// Delete a trigger
#[utoipa::path(tag = "v1 triggers", responses((status = 204, description = "Deleted")))]
#[delete("/triggers/{name}")]
async fn delete_trigger(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<NamePath>,
    request: HttpRequest,
) -> ApiResult<HttpResponse> {
    Ok(remove(&state, &tenant, find(&request, &tenant, &path.name).await?).await?)
}

/// Delete one of a function's triggers
#[utoipa::path(tag = "v1 triggers", responses((status = 204, description = "Deleted")))]
#[delete("/functions/{name}/triggers/{id}")]
async fn delete_function_trigger(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<ChildPath>,
    request: HttpRequest,
) -> ApiResult<HttpResponse> {
    let function = state.service.functions.get(&tenant, &path.name).await?;
    let trigger = find(&request, &tenant, &path.id).await?;
    if trigger.function != function.name {
        return Err(Error::not_found("trigger", &path.id).into());
    }
    Ok(remove(&state, &tenant, trigger).await?)
}

async fn create(
    state: &AppState,
    request: &HttpRequest,
    tenant: &Tenant,
    fields: TriggerFields,
) -> Result<HttpResponse> {
    let TriggerFields { name, kind, function, schedule, enabled } = fields;
    let kind = input::required("type", kind)?;
    let function = state.service.functions.get(tenant, &input::required("function", function)?).await?;
    let name = name.unwrap_or_else(|| ObjectName::random(&format!("{}-{kind}", function.name)));
    let created = match (kind, schedule) {
        (TriggerType::Http, Some(_)) => return Err(Error::invalid(NO_SCHEDULE)),
        (TriggerType::Http, None) => {
            let (id, enabled) = (function.id, enabled.unwrap_or(true));
            let route = state.service.triggers.create_invoke_trigger(tenant, &name, &id.to_string(), enabled).await?;
            TriggerModel::of_route(request, &route, Some(id))
        }
        (TriggerType::Cron, schedule) => {
            let cron = Some(input::required("schedule", schedule)?);
            let changes = TimerChanges { function: Some(function.name), cron, enabled, ..TimerChanges::default() };
            TriggerModel::of_timer(&state.service.triggers.create_timer(tenant, &name, changes).await?, None)
        }
    };
    Ok(HttpResponse::Created().json(created))
}

pub(in crate::http) async fn change(
    state: &AppState,
    request: &HttpRequest,
    tenant: &Tenant,
    key: &str,
    payload: Payload,
) -> Result<TriggerModel> {
    let TriggerFields { name, kind, function, schedule, enabled } = body::json(request, payload).await?;
    let trigger = find(request, tenant, key).await?;
    for (field, differs) in [
        ("name", name.is_some_and(|name| name.as_str() != trigger.name)),
        ("type", kind.is_some_and(|kind| kind != trigger.kind)),
        ("function", names_another(state, tenant, function.as_deref(), &trigger.function).await?),
    ] {
        if differs {
            return Err(Error::invalid(format!("a trigger's {field} cannot be changed; create another trigger")));
        }
    }
    match (trigger.kind, schedule, enabled) {
        (TriggerType::Http, Some(_), _) => Err(Error::invalid(NO_SCHEDULE)),
        (TriggerType::Http, None, enabled) => {
            let enabled = input::required("enabled", enabled)?;
            state.service.triggers.enable_route(tenant, &trigger.name, enabled).await?;
            Ok(TriggerModel { enabled, ..trigger })
        }
        (TriggerType::Cron, None, None) => Err(Error::invalid("enabled or schedule is required")),
        (TriggerType::Cron, cron, enabled) => {
            let changes = TimerChanges { cron, enabled, ..TimerChanges::default() };
            let timer = state.service.triggers.update_timer(tenant, &trigger.name, changes).await?;
            Ok(TriggerModel::of_timer(&timer, trigger.last_run))
        }
    }
}

/// Whether `sent`, a function's name or id, means a function other than the one called `name`.
async fn names_another(state: &AppState, tenant: &Tenant, sent: Option<&str>, name: &str) -> Result<bool> {
    let Some(key) = sent.filter(|key| *key != name) else { return Ok(false) };
    Ok(state.service.functions.get(tenant, key).await?.name != name)
}

async fn remove(state: &AppState, tenant: &Tenant, trigger: TriggerModel) -> Result<HttpResponse> {
    match trigger.kind {
        TriggerType::Http => state.service.triggers.delete_route(tenant, &trigger.name).await?,
        TriggerType::Cron => state.service.triggers.delete_timer(tenant, &trigger.name).await?,
    }
    Ok(HttpResponse::NoContent().finish())
}
