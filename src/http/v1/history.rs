//! A function's calls, and what each printed.

use actix_web::get;
use actix_web::web::{Json, Path, Query};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_actix_web::service_config::ServiceConfig;
use uuid::Uuid;

use super::{
    paging::Paging,
    path_params::{ChildPath, NamePath},
};
use crate::auth::Tenant;
use crate::error::{Error, quoted};
use crate::http::State;
use crate::http::error::ApiResult;
use crate::model::input;
use crate::records::Invocation;

/// Each may hold 64 KB.
const MAX_LOGS_PER_PAGE: u32 = 100;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(list_invocations).service(get_invocation).service(list_logs);
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LogsQuery {
    /// The id of the newest entry seen so far that is not `running`.
    #[serde(default, deserialize_with = "input::text")]
    after: Option<String>,
    /// `worker` lists only what workers printed outside their calls.
    #[serde(default, deserialize_with = "input::text")]
    source: Option<String>,
}

/// List a function's calls, without their logs
#[utoipa::path(tag = "history", params(Paging), responses((status = 200, body = Vec<Invocation>)))]
#[get("/functions/{name}/invocations")]
async fn list_invocations(
    state: State,
    tenant: Tenant,
    path: Path<NamePath>,
    paging: Query<Paging>,
) -> ApiResult<Json<Vec<Invocation>>> {
    let function = state.service.functions.get(&tenant, &path.name).await?;
    Ok(Json(state.service.calls.invocations(&tenant, &function, paging.0.page()).await?))
}

/// Read a call, with what it printed and its stack trace
#[utoipa::path(tag = "history", responses((status = 200, body = Invocation)))]
#[get("/functions/{name}/invocations/{id}")]
async fn get_invocation(state: State, tenant: Tenant, path: Path<ChildPath>) -> ApiResult<Json<Invocation>> {
    let function = state.service.functions.get(&tenant, &path.name).await?;
    let missing = || Error::not_found("invocation", &path.id);
    let call = path.id.parse().map_err(|_| missing())?;
    Ok(Json(state.service.calls.invocation(&tenant, &function, call).await?.ok_or_else(missing)?))
}

/// List a function's calls with their logs
///
/// Running calls come first, and then 100 at most of the calls that ended last and of the workers' own output. To follow,
/// ask again with the id of the first one that is not `running` as `after`.
#[utoipa::path(tag = "history", params(Paging, LogsQuery), responses((status = 200, body = Vec<Invocation>)))]
#[get("/functions/{name}/logs")]
async fn list_logs(
    state: State,
    tenant: Tenant,
    path: Path<NamePath>,
    paging: Query<Paging>,
    query: Query<LogsQuery>,
) -> ApiResult<Json<Vec<Invocation>>> {
    let invalid = |text| Error::invalid(format!("after must be an invocation's id, not {}", quoted(text)));
    let after = query.after.as_deref().map(|text| Uuid::parse_str(text).map_err(|_| invalid(text))).transpose()?;
    let function = state.service.functions.get(&tenant, &path.name).await?;
    let (calls, page) = (&state.service.calls, paging.0.page_of_at_most(MAX_LOGS_PER_PAGE));
    Ok(Json(match query.source.as_deref() {
        None => calls.logs(&tenant, &function, page, after).await?,
        Some("worker") => calls.worker_output(&tenant, &function, page, after).await?,
        Some(other) => return Err(Error::invalid(format!("source can only be worker, not {}", quoted(other))).into()),
    }))
}
