//! HTTP and cron triggers, as one list.

use actix_web::web::{Json, Path, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, delete, get, patch, post};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{
    paging::Paging,
    path_params::{ChildPath, NamePath},
};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::http::error::ApiResult;
use crate::http::fields::{self, Fields};
use crate::http::trigger_model::{all, find};
use crate::http::{AppState, State, body, caller::RateLimited};
use crate::model::{ObjectName, Schedule, input};
use crate::translate::TimerChanges;
use crate::wire::{TriggerModel, TriggerType};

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

/// A create needs `type`. A PATCH changes `enabled`, `schedule`, `event` and `retries`, and may repeat the others.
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
    /// For `cron`: any JSON up to 32 KB, which each call gets as its body. `null` removes it.
    #[serde(default, rename = "event", deserialize_with = "input::is_sent")]
    #[schema(value_type = Option<Value>)]
    has_event: bool,
    /// For `cron`: how many more attempts may follow a call that fails; none by default, 10 at most.
    #[serde(default, deserialize_with = "input::whole")]
    retries: Option<u32>,
}

impl Fields for TriggerFields {
    fn model() -> Vec<String> {
        fields::names::<TriggerModel>()
    }
}

/// A request's fields. `changes` have all but the function.
struct Sent {
    name: Option<ObjectName>,
    kind: Option<TriggerType>,
    function: Option<String>,
    changes: TimerChanges,
}

impl Sent {
    async fn read(request: &HttpRequest, payload: Payload) -> Result<Self> {
        let (fields, event) = body::json_with_raw(request, payload, "event").await?;
        let TriggerFields { name, kind, function, schedule: cron, enabled, has_event, retries } = fields;
        let changes =
            TimerChanges { cron, enabled, event: has_event.then_some(event), retries, ..TimerChanges::default() };
        Ok(Self { name, kind, function, changes })
    }
}

/// An `http` trigger's own `event` and `retries`, which are `null` and 0, may be sent back.
fn check_for_http(changes: &TimerChanges) -> Result<()> {
    let field = match changes {
        TimerChanges { cron: Some(_), .. } => "a schedule",
        TimerChanges { event: Some(Some(_)), .. } => "an event",
        TimerChanges { retries: Some(1..), .. } => "retries",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("only a cron trigger takes {field}")))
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
    let catalog = state.service.functions.triggers_of(&tenant, &path.name).await?;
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
    Ok(create(&state, &request, &tenant, Sent::read(&request, payload).await?).await?)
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
    let sent = Sent::read(&request, payload).await?;
    let function = state.service.functions.get(&tenant, &path.name).await?;
    if names_another(&state, &tenant, sent.function.as_deref(), &function.name).await? {
        return Err(Error::invalid("function is not the one in the path").into());
    }
    Ok(create(&state, &request, &tenant, Sent { function: Some(function.name), ..sent }).await?)
}

/// Read a trigger
#[utoipa::path(tag = "v1 triggers", responses((status = 200, body = TriggerModel)))]
#[get("/triggers/{name}")]
async fn get_trigger(tenant: Tenant, path: Path<NamePath>, request: HttpRequest) -> ApiResult<Json<TriggerModel>> {
    Ok(Json(find(&request, &tenant, &path.name).await?))
}

/// Enable or disable a trigger, or change its schedule, event or retries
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

async fn create(state: &AppState, request: &HttpRequest, tenant: &Tenant, sent: Sent) -> Result<HttpResponse> {
    let Sent { name, kind, function, changes } = sent;
    let kind = input::required("type", kind)?;
    let function = state.service.functions.get_permitted(tenant, &input::required("function", function)?).await?;
    let name = name.unwrap_or_else(|| ObjectName::random(&format!("{}-{kind}", function.name)));
    let created = match kind {
        TriggerType::Http => {
            check_for_http(&changes)?;
            let (id, enabled) = (function.id, changes.enabled.unwrap_or(true));
            let route = state.service.triggers.create_invoke_trigger(tenant, &name, &id.to_string(), enabled).await?;
            TriggerModel::of_route(request, &route, Some(id))
        }
        TriggerType::Cron => {
            input::required("schedule", changes.cron.as_ref())?;
            let changes = TimerChanges { function: Some(function.name), ..changes };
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
    let Sent { name, kind, function, changes } = Sent::read(request, payload).await?;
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
    match (trigger.kind, changes) {
        (TriggerType::Http, changes) => {
            check_for_http(&changes)?;
            let enabled = input::required("enabled", changes.enabled)?;
            state.service.triggers.enable_route(tenant, &trigger.name, enabled).await?;
            Ok(TriggerModel { enabled, ..trigger })
        }
        (TriggerType::Cron, TimerChanges { cron: None, enabled: None, event: None, retries: None, .. }) => {
            Err(Error::invalid("event, retries, enabled or schedule is required"))
        }
        (TriggerType::Cron, changes) => {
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
